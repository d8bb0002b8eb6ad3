//! Which database is behind a tool that takes SQL. A query that is read in the wrong dialect or schema could slip past a
//! rule, so any doubt gives no binding.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use toolgate_core::catalog::ToolDefinition;

/// The words that name a database, with its dialect if a binding can read it.
const DATABASES: [(&str, Option<&str>); 12] = [
    ("postgres", Some("postgres")),
    ("postgresql", Some("postgres")),
    ("mysql", Some("mysql")),
    ("mariadb", Some("mysql")),
    ("sqlite", Some("sqlite")),
    ("bigquery", None),
    ("clickhouse", None),
    ("duckdb", None),
    ("mssql", None),
    ("oracle", None),
    ("snowflake", None),
    ("sqlserver", None),
];

/// The binding for a query of this tool. `connection` holds the server's command line and its variables as `NAME=VALUE`.
/// `usual` is the dialect of a server that is known to have only one.
pub(super) fn sql_binding(definition: Option<&ToolDefinition>, connection: &str, usual: Option<&str>) -> Option<Value> {
    let tool = definition.map(|definition| definition.json().to_value()).unwrap_or_default();
    let own_words = ["/annotations/title", "/description"].into_iter().filter_map(|at| tool.pointer(at)?.as_str());
    let mut named = own_words.chain([connection]).map(dialects_in).filter(|dialects| !dialects.is_empty());
    let dialect = usual.or_else(|| only(named.next()?)?)?;
    let schema = match dialect {
        "mysql" => Some(mysql_database(connection)?),
        "postgres" if connection.contains("search_path") => Some(search_path(connection)?),
        _ => None,
    };
    Some(schema.map_or_else(|| json!({ "sql": dialect }), |schema| json!({ "sql": dialect, "schema": schema })))
}

fn dialects_in(text: &str) -> BTreeSet<Option<&'static str>> {
    let words = text.split(|c: char| !c.is_ascii_alphabetic());
    let known = words.filter_map(|word| DATABASES.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)));
    known.map(|(_, dialect)| *dialect).collect()
}

/// The database that the connection starts in, from a URL or a variable.
fn mysql_database(connection: &str) -> Option<&str> {
    let names = connection.split_whitespace().filter_map(|word| match word.split_once('=') {
        Some(("MYSQL_DATABASE" | "MYSQL_DB" | "DB_NAME", name)) => Some(name),
        _ => {
            let (_, address) = word.split_once("mysql://").or_else(|| word.split_once("mariadb://"))?;
            Some(address.split('?').next()?.rsplit('@').next()?.split_once('/')?.1)
        }
    });
    only(names.collect()).filter(|name| is_plain_name(name))
}

/// With several schemas in the path, a table's name does not say which of them holds it.
fn search_path(connection: &str) -> Option<&str> {
    let (_, rest) = connection.split_once("search_path=")?;
    rest.split(['&', ' ']).next().filter(|name| is_plain_name(name))
}

fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-')
}

fn only<T: Ord>(mut values: BTreeSet<T>) -> Option<T> {
    values.pop_first().filter(|_| values.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_doubt_about_the_dialect_or_the_schema_gives_no_binding() {
        let in_schema = |dialect, schema| Some(json!({ "sql": dialect, "schema": schema }));
        for (connection, expected) in [
            ("dbhub --dsn sqlite:///a.db", Some(json!({ "sql": "sqlite" }))),
            ("dbhub DSN=postgres://u:${P}@h/shop", Some(json!({ "sql": "postgres" }))),
            ("dbhub DSN=postgres://h/shop?search_path=sales&a=b", in_schema("postgres", "sales")),
            ("dbhub --dsn=mariadb://u:a/b@h:3306/shop?a=b", in_schema("mysql", "shop")),
            ("mysql_mcp_server MYSQL_DATABASE=shop", in_schema("mysql", "shop")),
            ("dbhub DSN=postgres://h/shop?search_path=sales,public", None),
            ("dbhub DSN=postgres://h/shop?options=-csearch_path%3Dsales", None),
            ("mysql_mcp_server MYSQL_DATABASE=${NAME}", None),
            ("dbhub --dsn mysql://h/", None),
            ("dbhub --dsn oracle://h/postgres", None),
            ("dbhub DSN=${DSN}", None),
        ] {
            assert_eq!(sql_binding(None, connection, None), expected, "{connection}");
        }
    }
}
