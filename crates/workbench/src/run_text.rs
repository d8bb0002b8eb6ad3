//! Arguments whose text a server runs, as a query or as a command. A permit that ignores one permits anything.

use serde_json::Value;
use toolgate_core::sql::{SqlDialect, analyse_query};
use toolgate_core::text::{is_among, words_of};

const QUERY_WORDS: &str = "query queries statement statements";
const SQL_WORDS: &str = "sql sqlite postgres postgresql mysql mariadb";
const OTHER_LANGUAGES: &str = "cypher graphql sparql gremlin soql";
const COMMAND_WORDS: &str = "command commands cmd cmdline script";

/// The language of a text that a server runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RunText {
    Sql,
    /// A command, a script, or a query in another language.
    Other,
}

impl RunText {
    /// By the argument's name, and by what the tool's definition says.
    pub(crate) fn of_argument(tool: &Value, name: &str) -> Option<Self> {
        let schema =
            tool.pointer("/inputSchema/properties")?.get(name).filter(|schema| schema.get("enum").is_none())?;
        let texts = [tool.get("name"), tool.get("description"), schema.get("description")];
        let said =
            words_of(&texts.into_iter().filter_map(|text| text?.as_str()).collect::<Vec<_>>().join(" ").to_lowercase());
        let says = |words: &str| said.iter().any(|word| is_among(word, words));
        let own = words_of(name);
        match own.last()?.as_str() {
            "sql" => Some(Self::Sql),
            last if is_among(last, QUERY_WORDS) && (says(SQL_WORDS) || own.iter().any(|word| word == "sql")) => {
                Some(Self::Sql)
            }
            last if is_among(last, QUERY_WORDS) && says(OTHER_LANGUAGES) => Some(Self::Other),
            "code" if says("execute executes run runs evaluate evaluates") => Some(Self::Other),
            last => (is_among(last, COMMAND_WORDS) || is_among(last, OTHER_LANGUAGES)).then_some(Self::Other),
        }
    }

    /// By a value that a call gave, where the definition says nothing.
    pub(crate) fn of_value(name: &str, value: &str) -> Option<Self> {
        let may_be_query = words_of(name).last().is_some_and(|last| last == "q" || is_among(last, QUERY_WORDS));
        let names_a_table = |dialect| {
            analyse_query(value, dialect, "s")
                .is_ok_and(|analysis| analysis.objects.iter().any(|it| it.kind.parent().is_some()))
        };
        (may_be_query && [SqlDialect::Postgres, SqlDialect::Mysql].into_iter().any(names_a_table)).then_some(Self::Sql)
    }
}
