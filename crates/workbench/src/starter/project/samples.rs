//! Plausible arguments for a tool, to start its vectors from.

use serde_json::{Map, Value, json};
use toolgate_core::catalog::{Action, InputType, Record};

/// A value for each required argument. `path` is what those that name a file get.
pub(crate) fn arguments(action: &Action, path: &str) -> Value {
    let tool = action.definition.as_ref().map(|definition| definition.json().to_value()).unwrap_or_default();
    let text_for = |name: &str| {
        let mut bindings = action.bindings.iter().filter(|(selector, _)| selector.argument() == Some(name));
        let binding = bindings.next().map(|(_, binding)| binding);
        match binding.map(|binding| binding.entity_type.as_str()) {
            _ if binding.is_some_and(|binding| binding.sql.is_some() && binding.template.is_none()) => "SELECT 1",
            Some("Path") => path,
            Some("Host") => "https://example.com/",
            Some("Email") => "ann@example.com",
            Some("Issue") => "ABC-1",
            Some("Project") => "ABC",
            Some("Page") => "1",
            _ => "example",
        }
    };
    record(&action.input, tool.get("inputSchema").unwrap_or(&Value::Null), &text_for)
}

fn record<'a>(record: &Record, schema: &Value, text_for: &dyn Fn(&str) -> &'a str) -> Value {
    let required = record.fields.iter().filter(|(_, field)| field.required).map(|(name, field)| {
        let schema = schema.get("properties").and_then(|all| all.get(name)).unwrap_or(&Value::Null);
        (name.clone(), value(&field.value, schema, text_for(name)))
    });
    required.collect::<Map<_, _>>().into()
}

fn value(kind: &InputType, schema: &Value, text: &str) -> Value {
    let suggested = ["/const", "/enum/0", "/minimum"].into_iter().find_map(|place| schema.pointer(place));
    suggested.cloned().unwrap_or_else(|| match kind {
        InputType::Bool => json!(false),
        InputType::Long | InputType::Decimal => json!(1),
        InputType::String | InputType::Json => json!(text),
        InputType::Set(item) => json!([value(item, schema.get("items").unwrap_or(&Value::Null), text)]),
        InputType::Record(inner) => record(inner, schema, &|_| text),
    })
}
