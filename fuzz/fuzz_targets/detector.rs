//! A secret is found and removed however JSON or a URL spells it, and what is left is the same JSON without it.
#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use serde_json::Value;
use toolgate_core::json::Raw;
use toolgate_core::redact::{Detector, Findings};
use toolgate_fuzz::text_of;

const CANARY: &str = "planted/Value+0123=é";
/// Each is joined to enough of `TAIL` for its kind. None is a real credential.
const KINDS: [(&str, &str, usize); 4] =
    [("github_token", "ghp_", 36), ("aws_access_key", "AKIA", 16), ("npm_token", "npm_", 36), ("canary", CANARY, 0)];
const TAIL: &str = "Q7W2E9R4T6Y1U8I3O5P0A7S2D9F4G6H1J8K3";
const PIECES: &[&str] = &[
    "a",
    " ",
    "\\",
    "\\n",
    "\\u00",
    "\"",
    "%",
    "%2",
    "%25",
    "\n",
    "é",
    "😀",
    "ghp_",
    "AKIA",
    "planted/",
    "-----BEGIN ",
];

static DETECTOR: LazyLock<Detector> =
    LazyLock::new(|| Detector::new(|_| true, Vec::new(), vec![("bait".to_owned(), CANARY.to_owned())]));

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Ok(raw) = Raw::parse(input.to_vec().into(), 64) {
        assert_eq!(DETECTOR.remove(&raw).is_none(), found_in(&raw).is_empty());
    }
    let _ = check(&mut Unstructured::new(input));
});

fn found_in(value: &Raw) -> Vec<String> {
    let mut findings = Findings::default();
    DETECTOR.scan(value, &mut findings);
    findings.to_vec()
}

fn check(input: &mut Unstructured<'_>) -> Result<()> {
    let (kind, start, length) = *input.choose(&KINDS)?;
    let mut spelled = format!("{start}{}", &TAIL[..length]);
    if input.arbitrary()? {
        let escape = |letter: char| letter.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect();
        spelled = respelled(input, &spelled, escape)?;
    }
    let mut text = format!("{} {spelled} {}", text_of(input, PIECES, 5)?, text_of(input, PIECES, 5)?);
    // A string may hold JSON that holds the secret.
    for _ in 0..input.int_in_range(1..=2)? {
        let escape =
            |letter: char| letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
        text = format!("\"{}\"", respelled(input, &text, escape)?);
    }
    let shape = input.choose(&[r#"{"a":[1.10,@],"z":true}"#, r#"{@:1.10,"z":true}"#])?;
    let raw = Raw::parse(shape.replace('@', &text).into(), 64).expect("it is JSON");
    assert!(found_in(&raw).iter().any(|found| found == kind), "{kind} is missed in {raw:?}");

    let clean = DETECTOR.remove(&raw).unwrap_or_else(|| panic!("{kind} stays in {raw:?}"));
    let (before, after) = shape.split_once('@').unwrap_or_default();
    let left = clean.as_str().strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
    let left: Option<Value> = left.and_then(|left| serde_json::from_str(left).ok());
    let left = left.as_ref().and_then(Value::as_str).unwrap_or_else(|| panic!("{raw:?} becomes {clean:?}"));
    assert!(left.contains("[redacted]") && !left.contains(&spelled), "{raw:?} becomes {clean:?}");
    assert!(!found_in(&clean).iter().any(|found| found == kind), "{raw:?} becomes {clean:?}");
    Ok(())
}

/// Escapes the characters that JSON's strings cannot hold, and any others that the input chooses.
fn respelled(input: &mut Unstructured<'_>, text: &str, escape: impl Fn(char) -> String) -> Result<String> {
    let chosen: u64 = input.arbitrary()?;
    let spell = |(position, letter): (usize, char)| match chosen >> (position % 64) & 1 == 1 {
        false if letter >= ' ' && !"\"\\".contains(letter) => letter.to_string(),
        _ => escape(letter),
    };
    Ok(text.chars().enumerate().map(spell).collect())
}
