//! A template's id splits back into the arguments that made it, so one resource cannot pass for another. Arguments that
//! were rewritten are judged the same when they come again.
#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use serde_json::{Value, json};
use toolgate_core::json::Raw;
use toolgate_core::policy::Rulebook;
use toolgate_fuzz::{rulebook, shape, text_of};

const SEPARATORS: [&str; 5] = ["/", ".", ":", "--", "/-/"];
const PIECES: &[&str] = &["a", "b", "/", ".", "..", ":", "-", "{b}", "{", "}", "%2e", "%2f", "~", " ", "\t", "?", ","];

static RULEBOOK: LazyLock<Rulebook> = LazyLock::new(|| {
    let templates = SEPARATORS.map(|between| format!("a: {{ type: Thing, template: '{{a}}{between}{{b}}' }}"));
    let others = ["a: { type: Path, relative_to: b }", "a: { type: Path, split: ',' }, b: Path", "a: Host, b: Path"];
    let bindings: Vec<_> = templates.iter().map(String::as_str).chain(others).collect();
    let schema = json!({"properties": {"a": {"type": "string"}, "b": {"type": "string"}}});
    let tool = |index| Raw::of(&json!({"name": format!("t{index}"), "inputSchema": schema}));
    let tools: Vec<_> = (0..bindings.len()).map(tool).collect();
    let settings =
        bindings.iter().enumerate().map(|(index, bound)| format!("t{index}: {{ resources: {{ {bound} }} }}"));
    rulebook(&format!("root: /root, tools: {{ {} }}", settings.collect::<Vec<_>>().join(", ")), &tools, "")
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = check(&mut Unstructured::new(input));
});

fn check(input: &mut Unstructured<'_>) -> Result<()> {
    let index = input.choose_index(SEPARATORS.len() + 3)?;
    let (tool, a, b) = (format!("t{index}"), text_of(input, PIECES, 6)?, text_of(input, PIECES, 6)?);
    let shaped = shape(&RULEBOOK, &tool, &json!({"a": a, "b": b}));
    if !shaped.faults.is_empty() {
        let is_plain = |text: &str| !text.is_empty() && text.bytes().all(|byte| b"ab".contains(&byte));
        assert!(!is_plain(&a) || !is_plain(&b), "{tool} {a:?} {b:?}: {:?}", shaped.faults);
        return Ok(());
    }
    // An absolute path may hold anything, and no other id starts as it does.
    if let Some(between) = SEPARATORS.get(index).filter(|_| !a.starts_with('/')) {
        let [resource] = shaped.resources.as_slice() else { panic!("{:?}", shaped.resources) };
        assert_eq!(resource.id().split_once(between), Some((a.as_str(), b.as_str())));
    }
    if let Some(forwarded) = shaped.rewritten_arguments() {
        let again = shape(&RULEBOOK, &tool, &forwarded.decode::<Value>().expect("we wrote JSON"));
        assert_eq!(again.resources, shaped.resources, "{tool} {a:?} {b:?} as {forwarded:?}");
        assert!(again.rewritten_arguments().is_none(), "{tool} {a:?} {b:?} as {forwarded:?}");
    }
    Ok(())
}
