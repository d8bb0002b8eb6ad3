//! How each database compares names, and the tables that are not what they seem.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::touched::dotted;
use super::{SqlDialect, SqlObjectKind};
use crate::text::{fold_case, prefix};

/// In an id, it stands for every column of a table, or every table of a schema.
pub const EVERY_NAME: &str = "*";
/// PostgreSQL silently drops the rest of a name.
pub(super) const MAX_POSTGRES_NAME_BYTES: usize = 63;
pub(super) const MAX_NAME_BYTES: usize = 256;

/// One form for all the names that some database may take for the same. MySQL can ignore accents and trailing spaces.
pub fn loose_name(name: &str) -> Cow<'_, str> {
    let name = name.trim_end_matches(' ');
    if name.is_ascii() {
        return ascii_lower(name);
    }
    let letters: String = name.replace('ß', "s").nfd().filter(|c| !is_combining_mark(*c)).collect();
    Cow::Owned(fold_case(&letters))
}

pub(super) fn are_loosely_equal(first: &str, second: &str) -> bool {
    let is_plain = |name: &str| name.is_ascii() && !name.ends_with(' ');
    first.eq_ignore_ascii_case(second)
        || (!(is_plain(first) && is_plain(second)) && loose_name(first) == loose_name(second))
}

pub(super) fn ascii_lower(name: &str) -> Cow<'_, str> {
    match name.bytes().any(|byte| byte.is_ascii_uppercase()) {
        true => Cow::Owned(name.to_ascii_lowercase()),
        false => Cow::Borrowed(name),
    }
}

/// A column's name as it stands in an id. The lexer has folded those of the other dialects.
pub(super) fn column_name(dialect: SqlDialect, name: &str) -> Cow<'_, str> {
    match dialect {
        SqlDialect::Mysql if name.is_ascii() => ascii_lower(name),
        SqlDialect::Mysql => Cow::Owned(name.to_lowercase()),
        _ => Cow::Borrowed(name),
    }
}

/// The one id of a table that has several names.
pub(super) fn table_id(dialect: SqlDialect, schema: &str, table: &str) -> String {
    match (dialect, table) {
        (SqlDialect::Mysql, _) if are_loosely_equal(schema, "information_schema") => {
            dotted("information_schema", &loose_name(table))
        }
        (SqlDialect::Sqlite, "sqlite_schema") => dotted(schema, "sqlite_master"),
        (SqlDialect::Sqlite, "sqlite_temp_schema" | "sqlite_temp_master") => dotted("temp", "sqlite_master"),
        _ => dotted(schema, table),
    }
}

/// Whether a table holds values from other tables, as samples for the planner or as raw pages.
pub(super) fn shows_other_tables(dialect: SqlDialect, id: &str) -> bool {
    let (schema, table) = id.split_once('.').unwrap_or_default();
    match dialect {
        SqlDialect::Postgres => {
            schema.starts_with("pg_toast")
                || (schema == "pg_catalog" && (table.starts_with("pg_stats") || table.starts_with("pg_statistic")))
        }
        SqlDialect::Mysql => {
            ["mysql.column_stats", "information_schema.column_statistics"].iter().any(|it| are_loosely_equal(it, id))
        }
        SqlDialect::Sqlite => matches!(table, "sqlite_stat3" | "sqlite_stat4" | "sqlite_dbpage" | "sqlite_dbdata"),
    }
}

/// Whether writing to a table changes what names mean, as `UPDATE pg_settings` does.
pub(super) fn is_catalogue(dialect: SqlDialect, id: &str) -> bool {
    let (schema, table) = id.split_once('.').unwrap_or_default();
    match dialect {
        SqlDialect::Postgres => schema.starts_with("pg_"),
        SqlDialect::Mysql => are_loosely_equal(schema, "mysql"),
        SqlDialect::Sqlite => schema == "temp" || (table.starts_with("sqlite_") && table != "sqlite_sequence"),
    }
}

/// Whether the database may give this name to a column that is called something else, such as a table's key.
pub(super) fn is_made_up_column(dialect: SqlDialect, column: &str) -> bool {
    match dialect {
        SqlDialect::Postgres => false,
        SqlDialect::Mysql => are_loosely_equal(column, "_rowid"),
        // In a join in brackets, the second column with a name becomes `name:1`.
        SqlDialect::Sqlite => matches!(column, "rowid" | "oid" | "_rowid_") || column.contains(':'),
    }
}

/// The id under which this dialect's queries are judged when they name what a policy's id can have meant.
pub fn normal_sql_id(dialect: SqlDialect, kind: SqlObjectKind, id: &str) -> Result<String, String> {
    let id = if dialect == SqlDialect::Sqlite { ascii_lower(id) } else { Cow::Borrowed(id) };
    let most = if dialect == SqlDialect::Postgres { MAX_POSTGRES_NAME_BYTES } else { usize::MAX };
    let parts: Vec<_> = id.splitn(3, '.').map(|part| prefix(part, most)).collect();
    let own_name = parts.last().copied().unwrap_or_default();
    if parts.iter().any(|part| part.is_empty() || part.starts_with(['"', '`'])) {
        return Err("write each name without quotes, with one dot between names".to_owned());
    }
    if id.contains(EVERY_NAME) && kind != SqlObjectKind::Column {
        return Err("a name is no pattern: `resource in` a schema covers all of its tables".to_owned());
    }
    match (kind, parts.as_slice()) {
        (SqlObjectKind::Column, [schema, table, _]) if own_name == EVERY_NAME || table.contains(EVERY_NAME) => {
            Err(format!("a name is no pattern: `resource in` a table of `{schema}` covers all of its columns"))
        }
        (SqlObjectKind::Column, [schema, table, column]) => {
            Ok(dotted(&table_id(dialect, schema, table), &column_name(dialect, column)))
        }
        (SqlObjectKind::Table, [schema, table]) => Ok(table_id(dialect, schema, table)),
        (SqlObjectKind::Schema, [schema]) => Ok(table_id(dialect, schema, "").trim_end_matches('.').to_owned()),
        (SqlObjectKind::Function, [name]) => Ok(column_name(dialect, name).into_owned()),
        (SqlObjectKind::Function, ["pg_catalog", name]) if dialect == SqlDialect::Postgres => Ok((*name).to_owned()),
        (SqlObjectKind::Function, [schema, name]) => Ok(dotted(schema, &column_name(dialect, name))),
        (SqlObjectKind::Column, _) => Err("a column's id is SCHEMA.TABLE.COLUMN".to_owned()),
        (SqlObjectKind::Table, _) => Err("a table's id is SCHEMA.TABLE".to_owned()),
        (SqlObjectKind::Schema, _) => Err("a schema's id is its name alone".to_owned()),
        (SqlObjectKind::Function, _) => Err("a function's id is NAME or SCHEMA.NAME".to_owned()),
    }
}
