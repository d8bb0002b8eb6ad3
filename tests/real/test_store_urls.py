"""The URLs that hosting providers hand out: libpq's parameters, and PgBouncer between the gateway and PostgreSQL."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from rig.collector import Tls
from rig.postgres import PASSWORD, USER, program
from test_store import configure, refusal, write


def start_pgbouncer(processes, postgres, url, mode, more=""):
    """Gives the URL of the same database through the pooler."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (postgres.folder / "users.txt").write_text(f'"{USER}" "{PASSWORD}"\n')
    (postgres.folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\npool_mode = {mode}\n"
        f"auth_type = scram-sha-256\nauth_file = {postgres.folder}/users.txt\n{more}\n"
    )
    account = ["--user=postgres"] if os.geteuid() == 0 else []
    processes.start(["/usr/sbin/pgbouncer", *account, postgres.folder / "pgbouncer.ini"]).expect("process up")
    return url.replace(f":{postgres.port}/", f":{port}/")


@pytest.mark.parametrize(
    ("mode", "more", "idle_sessions"),
    [
        ("transaction", "", 1),
        ("transaction", "", 4),
        ("transaction", "server_round_robin = 1", 2),
        ("transaction", "default_pool_size = 1", 1),
        ("statement", "", 1),
    ],
)
def test_a_pooler_that_shares_sessions_is_refused_before_a_setting_reaches_its_other_clients(
    project, processes, postgres, mode, more, idle_sessions
):
    pooled = start_pgbouncer(processes, postgres, postgres.fresh(), mode, more)

    def state_of_each_session():
        query = """SELECT (SELECT count(*) FROM pg_settings WHERE source = 'session' AND name <> 'application_name'),
            (SELECT count(*) FROM pg_prepared_statements), (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory')
            FROM pg_sleep(0.5)"""
        command = [program("psql"), "--no-psqlrc", "-At", f"--command={query}", pooled]
        with ThreadPoolExecutor(idle_sessions) as threads:
            return set(threads.map(lambda _: processes.run(command).stdout, range(idle_sessions)))

    before = state_of_each_session()
    configure(project, pooled)
    for command in (["audit", "verify"], ["serve"]):
        said = project.run(*command, status=2).stderr
        assert "pooler in transaction" in said and "PgBouncer" in said, said
    assert state_of_each_session() == before


def test_a_pooler_in_session_mode_serves(project, processes, postgres):
    configure(project, start_pgbouncer(processes, postgres, postgres.fresh(), "session"))
    gateway = project.serve()
    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(lambda _: write(gateway).status_code, range(200))) == {200}
    assert gateway.process.stop() == 0
    project.run("audit", "verify")


def test_the_usual_parameters_of_libpq_are_accepted(project, postgres, tmp_path):
    tls = Tls.generate(tmp_path)
    postgres.use_tls(tls.certificate, tls.key)
    postgres.restart()
    url = postgres.fresh()
    configure(project, f"{url}?fallback_application_name=ours&ssl_max_protocol_version=TLSv1.2&gssencmode=disable")
    gateway = project.serve()
    sessions = f"FROM pg_stat_activity JOIN pg_stat_ssl USING (pid) WHERE usename = '{USER}'"
    assert postgres.sql(f"SELECT DISTINCT application_name, version {sessions}") == [["ours", "TLSv1.2"]]
    gateway.process.stop()

    elsewhere = url.replace(f"127.0.0.1:{postgres.port}", "localhost:1")
    for store in [
        f"{url}?sslmode=require&channel_binding=require&options=-c%20search_path%3Dpublic&connect_timeout=10",
        f"{url}?keepalives=1&keepalives_idle=30&keepalives_interval=10&keepalives_count=5&tcp_user_timeout=9000",
        f"{url}?gssencmode=prefer&krbsrvname=postgres&sslcompression=0&sslsni=1&client_encoding=utf8",
        f"{url}?target_session_attrs=primary&ssl_min_protocol_version=TLSv1.3&application_name=a&sslcert=&sslkey=",
        f"{url}?ssl=true&supa=base-pooler.x&sslmode=no-verify",
        f"{elsewhere}?host=127.0.0.1,127.0.0.1&port=1,{postgres.port}",
        f"{elsewhere}?port={postgres.port}",
    ]:
        configure(project, store)
        project.run("audit", "verify")
    for parameter in ["gssencmode=require", "sslcrl=revoked.pem", "require_auth=scram-sha-256"]:
        configure(project, f"{url}?{parameter}")
        assert parameter.partition("=")[0] in refusal(project)
