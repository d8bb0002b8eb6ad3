//! The text that a precheck's digest is made of, in version 1.
//!
//! Journals hold these digests, and `replay` trusts recorded values only when the digest is that of today's settings.
//! So every word here stays as it is, whatever the types come to be called.

use serde_json::Value;

use crate::config::{Precheck, PrecheckType, PrecheckValue, Source};

pub(super) fn text_of(Precheck { call, arguments, values, .. }: &Precheck) -> String {
    let arguments = map(arguments.iter().map(|(name, from)| (name, source(from))));
    let values = map(values.iter().map(|(name, wanted)| (name, value(wanted))));
    format!("({}, {arguments}, {values})", quoted(call))
}

fn source(source: &Source) -> String {
    match source {
        Source::Argument(selector) => format!("Argument({})", quoted(selector.as_str())),
        Source::Result(selector) => format!("Result({})", quoted(selector.as_str())),
        Source::Template(template) => format!("Template({})", quoted(template)),
        Source::Value(fixed) => format!("Value({})", json(fixed)),
    }
}

fn value(PrecheckValue { result, value_type, optional }: &PrecheckValue) -> String {
    let value_type = match value_type {
        PrecheckType::String => "String",
        PrecheckType::Integer => "Integer",
        PrecheckType::Number => "Number",
        PrecheckType::Boolean => "Boolean",
        PrecheckType::Json => "Json",
        PrecheckType::Count => "Count",
        PrecheckType::Strings => "Strings",
        PrecheckType::Integers => "Integers",
    };
    format!("PrecheckValue {{ result: {}, value_type: {value_type}, optional: {optional} }}", quoted(result.as_str()))
}

fn json(value: &Value) -> String {
    match value {
        Value::Null => "Null".to_owned(),
        Value::Bool(flag) => format!("Bool({flag})"),
        Value::Number(number) => format!("Number({number})"),
        Value::String(text) => format!("String({})", quoted(text)),
        Value::Array(items) => format!("Array [{}]", items.iter().map(json).collect::<Vec<_>>().join(", ")),
        Value::Object(members) => format!("Object {}", map(members.iter().map(|(key, value)| (key, json(value))))),
    }
}

fn map<'a>(entries: impl Iterator<Item = (&'a String, String)>) -> String {
    let entries: Vec<_> = entries.map(|(key, value)| format!("{}: {value}", quoted(key))).collect();
    format!("{{{}}}", entries.join(", "))
}

fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}
