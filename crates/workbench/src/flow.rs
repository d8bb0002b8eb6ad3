//! YAML on one line, as a person would write it. Text stays text, and numbers keep the digits that a library would round.

use toolgate_core::json::Json;
use toolgate_core::text::visible;

pub fn value(json: &Json) -> String {
    match json {
        Json::String(string) => text(string),
        Json::Array(items) => format!("[{}]", items.iter().map(value).collect::<Vec<_>>().join(", ")),
        Json::Object(members) if !members.is_empty() => {
            let members = members.iter().map(|(key, value)| member(key, value));
            format!("{{ {} }}", members.collect::<Vec<_>>().join(", "))
        }
        plain => plain.to_raw().as_str().to_owned(),
    }
}

pub fn member(key: &str, json: &Json) -> String {
    format!("{}: {}", text(key), value(json))
}

/// Quoted, unless every version of YAML takes it for text as it is.
pub fn text(text: &str) -> String {
    const KEYWORDS: [&str; 12] =
        ["true", "false", "null", "yes", "no", "on", "off", "y", "n", "nan", "inf", "infinity"];
    let is_plain = text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '/')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" /._-@'".contains(&byte))
        && !text.ends_with(' ')
        && !KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(text));
    if is_plain { text.to_owned() } else { format!("\"{}\"", text.chars().map(escaped).collect::<String>()) }
}

fn escaped(character: char) -> String {
    let plain = character.to_string();
    match (character, u32::from(character)) {
        ('"' | '\\', _) => format!("\\{character}"),
        ('\n' | '\t', _) => visible(&plain).into_owned(),
        (_, code) if visible(&plain) == plain && !matches!(code, 0xfffe | 0xffff) => plain,
        (_, code @ ..=0xffff) => format!("\\u{code:04x}"),
        (_, code) => format!("\\U{code:08x}"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_reads_back(text in prop_oneof![".*", "[ -~\n\u{85}\u{2028}\u{e0041}]{0,6}", "on|Null|1e3|<<|a: b|a #b"]) {
            let written = serde_json::json!({ "list": [text], "map": { format!("{text}."): text } });
            let read: serde_json::Value = toolgate_core::config::yaml::parse(&value(&Json::from(&written)), "file".as_ref()).unwrap();
            prop_assert_eq!(read, written);
        }
    }
}
