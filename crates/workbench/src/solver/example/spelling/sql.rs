//! Queries that touch what the solver chose.

use toolgate_core::sql::{SqlAccess, SqlDialect, SqlObjectKind};

use crate::solver::model::{Choice, ChosenUse, ResourceSlot};

/// The plainest first.
pub(super) fn queries(dialect: SqlDialect, schema: &str, slot: &ResourceSlot, choice: &Choice) -> Vec<String> {
    let [first, second] = choice.uses(slot).map(|chosen| statement(dialect, schema, &chosen));
    let both = format!("{first}; {second}");
    vec![first, second, both]
}

fn statement(dialect: SqlDialect, schema: &str, chosen: &ChosenUse<'_>) -> String {
    let parts: Vec<_> = chosen.id.splitn(3, '.').collect();
    // The solver leaves a part empty where any name would do.
    let name = |position: usize, usual| {
        let name = parts.get(position).copied().filter(|name| name.contains(char::is_alphanumeric)).unwrap_or(usual);
        let quote = if dialect == SqlDialect::Mysql { "`" } else { "\"" };
        format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
    };
    let (table, column) = (format!("{}.{}", name(0, schema), name(1, "some_table")), name(2, "some_column"));
    match (chosen.kind, chosen.access) {
        (SqlObjectKind::Schema, _) => "SELECT 1".to_owned(),
        (SqlObjectKind::Function, _) if parts.len() > 1 => format!("SELECT {table}()"),
        (SqlObjectKind::Function, _) => format!("SELECT {}()", name(0, "some_function")),
        (SqlObjectKind::Table, SqlAccess::Select) => format!("SELECT count(*) FROM {table}"),
        (SqlObjectKind::Column, SqlAccess::Select) => format!("SELECT {column} FROM {table}"),
        (_, SqlAccess::Insert) => format!("INSERT INTO {table} ({column}) VALUES (1)"),
        (_, SqlAccess::Update) => format!("UPDATE {table} SET {column} = 1"),
        (_, SqlAccess::Delete) => format!("DELETE FROM {table}"),
        (SqlObjectKind::Column, SqlAccess::Define) => format!("ALTER TABLE {table} DROP COLUMN {column}"),
        (SqlObjectKind::Table, SqlAccess::Define) if chosen.destroys => format!("DROP TABLE {table}"),
        (SqlObjectKind::Table, SqlAccess::Define) => format!("CREATE TABLE {table} (a int)"),
    }
}
