//! Our JSON accepts what serde_json accepts, reads the same values, and writes them back unchanged.
#![no_main]

use std::collections::HashSet;

use bytes::Bytes;
use serde::de::IgnoredAny;
use serde_json::Value;
use toolgate_core::json::{Json, JsonError, Number, Raw};
use toolgate_core::text::visible_json;
use toolgate_fuzz::value_of;

const MAX_DEPTH: usize = 12;

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let is_json = std::str::from_utf8(text).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
    let raw = match Raw::parse(Bytes::copy_from_slice(text), MAX_DEPTH) {
        Ok(raw) => raw,
        Err(_) if !is_json => return,
        Err(error) => {
            let (tree, fault) = Json::read(&Raw::parse(Bytes::copy_from_slice(text), usize::MAX).expect("it is JSON"));
            assert!(depth(&tree) > MAX_DEPTH || matches!(fault, Some(JsonError::TooDeep(_))), "{error}");
            return;
        }
    };
    assert!(is_json);
    assert_eq!(raw.as_str().as_bytes(), text.trim_ascii());

    let (tree, fault) = Json::read(&raw);
    assert!(depth(&tree) <= MAX_DEPTH);
    if let Some(fault) = fault {
        assert!(repeats_a_key(&tree) || value_of(text).is_none(), "{fault}");
        return;
    }
    assert!(!repeats_a_key(&tree));
    assert!(value_of(text).is_none_or(|value| agrees(&tree, &value)), "{tree:?}");
    for copy in [tree.to_raw().as_str(), raw.on_one_line().as_str(), &visible_json(raw.as_str())] {
        assert_eq!(parse(copy), tree);
    }
    assert_eq!(parse(&tree.canonical()).canonical(), tree.canonical());
    check_parts(&raw, &tree);
});

fn parse(text: &str) -> Json {
    Json::parse(&Raw::parse(text.to_owned().into(), MAX_DEPTH).expect("we wrote JSON")).expect("we wrote a tree")
}

fn children(tree: &Json) -> impl Iterator<Item = &Json> {
    tree.items().iter().chain(tree.members().iter().map(|(_, value)| value))
}

fn depth(tree: &Json) -> usize {
    usize::from(matches!(tree, Json::Array(_) | Json::Object(_))) + children(tree).map(depth).max().unwrap_or(0)
}

fn repeats_a_key(tree: &Json) -> bool {
    let keys: HashSet<_> = tree.members().iter().map(|(key, _)| key).collect();
    keys.len() < tree.members().len() || children(tree).any(repeats_a_key)
}

fn agrees(tree: &Json, value: &Value) -> bool {
    match (tree, value) {
        (Json::Null, Value::Null) => true,
        (Json::Bool(ours), Value::Bool(theirs)) => ours == theirs,
        (Json::String(ours), Value::String(theirs)) => ours == theirs,
        (Json::Number(ours), Value::Number(theirs)) => ours.as_str().parse().ok().as_ref() == Some(theirs),
        (Json::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| agrees(ours, theirs))
        }
        (Json::Object(ours), Value::Object(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|((a, x), (b, y))| a == b && agrees(x, y))
        }
        _ => false,
    }
}

/// Splitting a level at a time, as the relay does, finds what the tree holds.
fn check_parts(raw: &Raw, tree: &Json) {
    match tree {
        Json::Array(items) => {
            let parts = raw.to_array().expect("it is an array");
            assert_eq!(parts.len(), items.len());
            parts.iter().zip(items).for_each(|(part, item)| check_parts(part, item));
        }
        Json::Object(members) => {
            let object = raw.to_object().expect("it is an object");
            assert!(object.iter().map(|(key, _)| key).eq(members.iter().map(|(key, _)| key.as_str())));
            assert_eq!(&parse(object.to_raw().as_str()), tree);
            for (key, value) in members {
                assert_eq!(object.string(key).as_deref(), value.as_str());
                check_parts(object.get(key).expect("it is a member"), value);
            }
        }
        Json::Number(number) => {
            assert_eq!(number.as_str(), raw.as_str());
            check_number(number);
        }
        _ => assert_eq!(&parse(raw.as_str()), tree),
    }
}

/// The standard library rounds correctly, so equal numbers give it equal floats.
fn check_number(number: &Number) {
    let float = |text: &str| text.parse::<f64>().expect("it is a number");
    assert_eq!(float(&number.canonical()), float(number.as_str()));
    for places in [0, 4] {
        if let Some(scaled) = number.scaled(places) {
            assert_eq!(parse(&format!("{scaled}e-{places}")).canonical(), number.canonical());
        }
    }
    if let Ok(whole) = number.canonical().parse::<i64>() {
        assert!(number.is_whole() && number.scaled(0) == Some(whole));
    }
}
