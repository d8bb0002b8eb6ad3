"""The same rights as a Cedar policy, as roles in PostgreSQL and MariaDB, and as an authorizer in SQLite."""

import contextlib
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import psycopg
import pymysql
from pymysql.constants import CLIENT

from rig.mariadb import MariaDb
from rig.postgres import PASSWORD, Postgres
from rig.sql_queries import TABLES

Answer = Literal["allowed", "refused", "invalid"]
Session = Callable[[str], Answer]

# By access and table, the columns that are left out.
RIGHTS: dict[str, dict[str, list[str]]] = {
    "select": {"customers": ["email"], "orders": ["remark"], "leads": [], "notes": []},
    "insert": {"notes": ["author"], "leads": []},
    "update": {"notes": ["id", "author"], "orders": ["id", "customer_id", "total", "remark"]},
    "delete": {"notes": []},
}
DEFINITIONS = "".join(
    f"CREATE TABLE {table} ({', '.join(f'{name} varchar(99)' for name in columns)});"
    for table, columns in TABLES.items()
)


@dataclass
class Database:
    dialect: str
    schema: str
    owner: Session
    # The role's sessions: with the default settings, and then with each that changes how text is read.
    sessions: list[Session]

    def answer(self, query: str) -> Answer:
        """An error can hide a missing right, and MariaDB reports a missing column as one. So the owner tries it too."""
        answer = self.sessions[0](query)
        return "invalid" if answer == "refused" and self.owner(query) != "allowed" else answer


def policies(database: Database, action: str) -> str:
    schema = database.schema
    rules = [f'permit (principal, action == {action}, resource == Schema::"{schema}");']
    for access, tables in RIGHTS.items():
        when = f'when {{ context.access == "{access}" }};'
        for table, left_out in tables.items():
            rules.append(f'permit (principal, action == {action}, resource in Table::"{schema}.{table}") {when}')
            # SQLite does not tell an authorizer which columns an `INSERT` names.
            left_out = [] if (database.dialect, access) == ("sqlite", "insert") else left_out
            rules += [
                f'forbid (principal, action, resource == Column::"{schema}.{table}.{name}") {when}' for name in left_out
            ]
    return "\n".join(rules)


def grants(role: str) -> str:
    statements = []
    for access, tables in RIGHTS.items():
        for table, left_out in tables.items():
            columns = f"({', '.join(name for name in TABLES[table] if name not in left_out)})" if left_out else ""
            statements.append(f"GRANT {access} {columns} ON {table} TO {role};")
    return "".join(statements)


@contextlib.contextmanager
def postgres() -> Iterator[Database]:
    with Postgres({"fsync": "off", "jit": "off"}) as server, contextlib.ExitStack() as connections:
        url = server.fresh()
        server.sql(f"SET ROLE toolgate; {DEFINITIONS} RESET ROLE; CREATE ROLE agent; {grants('agent')}", url)
        server.sql("GRANT agent TO toolgate")

        def session(options: str) -> Session:
            connection = connections.enter_context(psycopg.connect(url, options=options, prepare_threshold=None))

            def run(query: str) -> Answer:
                try:
                    connection.execute(query.encode())
                except psycopg.errors.InsufficientPrivilege:
                    return "refused"
                except psycopg.DatabaseError:
                    return "invalid"
                finally:
                    connection.rollback()
                return "allowed"

            return run

        others = [session("-c role=agent"), session("-c role=agent -c standard_conforming_strings=off")]
        yield Database("postgres", "public", session(""), others)


@contextlib.contextmanager
def mysql() -> Iterator[Database]:
    with MariaDb() as server, contextlib.ExitStack() as connections:
        server.fresh("shop")
        role = "agent@'127.0.0.1'"
        server.sql(f"{DEFINITIONS} CREATE USER {role} IDENTIFIED BY '{PASSWORD}'; {grants(role)}", "shop")

        def session(user: str, mode: str = "") -> Session:
            connection = pymysql.connect(
                host="127.0.0.1", port=server.port, user=user, password=PASSWORD, database="shop",
                client_flag=CLIENT.MULTI_STATEMENTS, sql_mode=mode or None,
            )  # fmt: skip
            cursor = connections.enter_context(connection).cursor()

            def run(query: str) -> Answer:
                try:
                    cursor.execute(query)
                    while cursor.nextset():
                        pass
                except pymysql.DatabaseError as error:
                    return "refused" if error.args[0] in (1044, 1045, 1142, 1143, 1227, 1370) else "invalid"
                finally:
                    connection.rollback()
                return "allowed"

            return run

        others = [session("agent", mode) for mode in ("", "ANSI_QUOTES", "NO_BACKSLASH_ESCAPES")]
        yield Database("mysql", "shop", session("shop"), others)


def authorize(operation: int, table: str | None, column: str | None, schema: str | None, _: str | None) -> int:
    if operation in (
        sqlite3.SQLITE_SELECT,
        sqlite3.SQLITE_FUNCTION,
        sqlite3.SQLITE_TRANSACTION,
        sqlite3.SQLITE_RECURSIVE,
    ):
        return sqlite3.SQLITE_OK
    names = {sqlite3.SQLITE_READ: "select", sqlite3.SQLITE_INSERT: "insert", sqlite3.SQLITE_UPDATE: "update"}
    access = (names | {sqlite3.SQLITE_DELETE: "delete"}).get(operation, "")
    table = (table or "").lower()
    # It also asks about a common table of which no column is read.
    if access == "select" and not column and not schema and table not in TABLES:
        return sqlite3.SQLITE_OK
    left_out = RIGHTS.get(access, {}).get(table)
    is_allowed = left_out is not None and column not in left_out
    return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY


@contextlib.contextmanager
def sqlite() -> Iterator[Database]:
    with contextlib.ExitStack() as connections:

        def session(is_limited: bool) -> Session:
            connection = connections.enter_context(contextlib.closing(sqlite3.connect(":memory:")))
            connection.executescript(DEFINITIONS)
            connection.set_authorizer(authorize if is_limited else None)

            def run(query: str) -> Answer:
                try:
                    connection.executescript(f"BEGIN; {query}")
                except sqlite3.DatabaseError as error:
                    return "refused" if error.sqlite_errorcode == sqlite3.SQLITE_AUTH else "invalid"
                finally:
                    connection.rollback()
                return "allowed"

            return run

        yield Database("sqlite", "main", session(False), [session(True)])
