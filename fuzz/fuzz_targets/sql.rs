//! No quoting, comment or nesting hides a column that a query reads. The queries are built so that what a database
//! would read is known. None is run.
#![no_main]

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use toolgate_core::sql::{SqlDialect, analyse_query};
use toolgate_fuzz::text_of;

const PIECES: &[&str] =
    &["a", " ", "'", "\"", "`", "\\", "\n", "\r", "$$", "--", "#", "/*", "*/", "!", ";", "(", ")", "[", "]", "é"];
/// `@` stands for an expression, and `^` for any string.
const SETTINGS: &[&str] = &[
    "(@)",
    "NOT @",
    "- @",
    "coalesce(^, @)",
    "@ || ^",
    "^ = @",
    "1 BETWEEN 0 AND (@)",
    "1 IN (^, @)",
    "CASE WHEN @ THEN ^ END",
    "CAST(@ AS char)",
    "max(1) OVER (ORDER BY @)",
    "(SELECT @)",
    "(SELECT 1 FROM u WHERE @)",
    "(SELECT 1 FROM u JOIN v ON @)",
    "EXISTS (SELECT ^ UNION SELECT @)",
    "(WITH w AS (SELECT ^ AS a) SELECT @ FROM w)",
];
const STATEMENTS: &[&str] = &[
    "SELECT @ FROM t",
    "SELECT ^; SELECT 1 FROM t WHERE @",
    "EXPLAIN SELECT 1 FROM t ORDER BY @",
    "UPDATE t SET a = @",
    "DELETE FROM t RETURNING @",
    "INSERT INTO u (a) SELECT @ FROM t",
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for dialect in [SqlDialect::Postgres, SqlDialect::Mysql, SqlDialect::Sqlite] {
        let text = String::from_utf8_lossy(data);
        if let Err(error) = analyse_query(&text, dialect, "s") {
            assert!(error.line <= text.split('\n').count(), "{error}");
        }
        if let Ok(query) = hiding(dialect, &mut Unstructured::new(data))
            && let Ok(analysis) = analyse_query(&query, dialect, "s")
        {
            assert!(analysis.objects.iter().any(|object| object.id == "s.t.secret"), "{query}");
        }
    }
});

fn hiding(dialect: SqlDialect, input: &mut Unstructured<'_>) -> Result<String> {
    let mut query = (*input.choose(&["secret", "SECRET", "t.secret", "s.t . secret", "\"secret\""])?).to_owned();
    for _ in 0..input.int_in_range(0..=8)? {
        let setting = input.choose(SETTINGS)?;
        query = filled(setting, &query, dialect, input)?;
    }
    let statement = input.choose(STATEMENTS)?;
    filled(statement, &query, dialect, input)
}

fn filled(setting: &str, inner: &str, dialect: SqlDialect, input: &mut Unstructured<'_>) -> Result<String> {
    let text = text_of(input, PIECES, 6)?;
    let escaped = if dialect == SqlDialect::Mysql { text.replace('\\', "\\\\") } else { text.clone() };
    let string = format!("'{}'", escaped.replace('\'', "''"));
    let comment = match input.arbitrary()? {
        true => format!("-- {}\n", text.replace('\n', "")),
        false => format!("/* {} */", text.replace('*', "")),
    };
    Ok(setting.replace('^', &string).replace('@', &format!(" {comment} {inner}")))
}
