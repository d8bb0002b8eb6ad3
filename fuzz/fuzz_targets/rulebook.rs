//! Whatever a server calls its tool and arguments, and whatever else its schema holds, the Cedar schema compiles, and a
//! policy sees exactly the value that was sent.
#![no_main]

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use serde_json::{Value, json};
use toolgate_core::call::Decision;
use toolgate_core::catalog::{ToolDefinition, quoted};
use toolgate_core::json::Raw;
use toolgate_core::policy::{Facts, Run};
use toolgate_fuzz::{rulebook, shape, text_of};

const NAMES: &[&str] =
    &["a", "\"", "\\", "\\u{41}", "\n", "\0", "*", "::", "//", "}", "__cedar", "__entity", "__extn", "in", "\u{202e}"];
const KEYWORDS: &[&str] = &[
    "type",
    "properties",
    "items",
    "prefixItems",
    "required",
    "default",
    "enum",
    "const",
    "anyOf",
    "allOf",
    "oneOf",
    "additionalProperties",
    "nullable",
    "$ref",
    "a",
    "b",
    "x-mcp-header",
];
const WORDS: &[&str] =
    &["object", "array", "string", "integer", "number", "null", "a", "b", "#/properties/other", "#/properties/none"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = check(&mut Unstructured::new(input));
});

fn check(input: &mut Unstructured<'_>) -> Result<()> {
    let (tool, key) = (format!("t{}", text_of(input, NAMES, 3)?), text_of(input, NAMES, 3)?);
    let (schema, sent, literal, different) = match input.int_in_range(0..=2)? {
        0 => {
            let text = text_of(input, NAMES, 6)?;
            ("string", json!(text), quoted(&text), json!(text + "\0"))
        }
        1 => {
            let whole: i64 = input.arbitrary()?;
            ("integer", json!(whole), whole.to_string(), json!(whole ^ 1))
        }
        _ => {
            let scaled: i32 = input.arbitrary()?;
            let number = f64::from(scaled) / 1e4;
            ("number", json!(number), format!("decimal(\"{number:.4}\")"), json!(number + 0.00001))
        }
    };
    let properties = json!({"other": anything(input, 4)?, &key: {"type": schema}});
    let definition = Raw::of(&json!({"name": tool, "inputSchema": {"properties": properties, "required": [key]}}));
    if ToolDefinition::parse(&definition).is_err() || tool.contains('*') {
        return Ok(());
    }
    let (action, key_literal) = (quoted(&format!("s/{tool}")), quoted(&key));
    let policy = format!(
        "@id(\"p\") permit (principal, action == Action::{action}, resource) \
         when {{ context.input[{key_literal}] == {literal} }};"
    );
    let rulebook = rulebook("", std::slice::from_ref(&definition), &policy);
    let run = Run::default();
    let facts = || Facts { run: &run, now: Default::default(), approved: false };
    let decide = |value: &Value| rulebook.decide(&shape(&rulebook, &tool, &json!({&key: value})), facts());
    assert_eq!(decide(&sent).decision, Decision::Allow, "{definition:?} {sent} {:?}", decide(&sent));
    assert_eq!(decide(&different).decision, Decision::Deny, "{definition:?} {different}");
    // The server's own schema is run on what the model sends, and may refer to itself.
    shape(&rulebook, &tool, &json!({&key: sent, "other": anything(input, 3)?}));
    Ok(())
}

/// JSON with the words of a schema in any arrangement.
fn anything(input: &mut Unstructured<'_>, depth: usize) -> Result<Value> {
    let count = input.int_in_range(0..=3)?;
    Ok(match input.int_in_range(0..=if depth == 0 { 3 } else { 7 })? {
        0 | 1 => json!(input.choose(WORDS)?),
        2 => json!(input.arbitrary::<Option<bool>>()?),
        3 => json!(f64::from(input.arbitrary::<i8>()?) / 2.0),
        4 => (0..count).map(|_| anything(input, depth - 1)).collect::<Result<_>>()?,
        _ => (0..count).map(|_| Ok((*input.choose(KEYWORDS)?, anything(input, depth - 1)?))).collect::<Result<_>>()?,
    })
}
