use super::*;

fn typed(schema: Value, condition: &str) -> Rulebook {
    let project = Project::new([tool("t", true, json!({"x": schema, "other": {"type": "number"}}))]);
    project.compile(&format!(
        "permit (principal, action == Action::\"s/t\", resource) when {{ context.input has x && {condition} }};"
    ))
}

#[test]
fn a_policy_reads_each_type_exactly() {
    let record = json!({"type": "object", "properties": {"__entity": {"type": "string"}, "n": {"type": "integer", "default": 7}}});
    let cases = [
        (json!({"type": "integer"}), "context.input.x == 1000", "1e3", "999"),
        (json!({"type": "integer"}), "context.input.x == 9007199254740993", "9007199254740993", "9007199254740992"),
        (json!({"type": "number"}), "context.input.x.lessThanOrEqual(decimal(\"-0.5\"))", "-0.5", "-0.4999"),
        (
            json!({"type": "array", "items": {"type": "string"}}),
            "[\"a\", \"b\"].containsAll(context.input.x)",
            r#"["a","a"]"#,
            r#"["a","c"]"#,
        ),
        (record, "context.input.x.n == 7 && context.input.x has __entity", r#"{"__entity":"a"}"#, r#"{"n":7}"#),
        (
            json!({"type": "object"}),
            r#"context.input.x == "{\"a\":1,\"b\":2}""#,
            r#"{"b":2.0, "\u0061":1}"#,
            r#"{"a":1}"#,
        ),
        (
            json!({"type": "object"}),
            "!context.keys.contains(\"x.filter.$where\")",
            r#"{"filter":{"a":1}}"#,
            r#"{"filter":[{"$where":1}]}"#,
        ),
        (json!({"type": "string"}), "true", r#""""#, "null"),
    ];
    for (schema, condition, allowed, denied) in cases {
        let rulebook = typed(schema, condition);
        assert_eq!(rulebook.code("t", format!(r#"{{"x":{allowed}}}"#)), None, "{condition}");
        assert_eq!(rulebook.code("t", format!(r#"{{"x":{denied}}}"#)), Some(Code::NoPermit), "{condition}");
    }
}

#[test]
fn an_inexact_value_denies_only_where_a_policy_reads_it() {
    let rulebook = typed(json!({"type": "number"}), "true");
    let verdict = rulebook.verdict("t", r#"{"x":50.00001}"#);
    assert_eq!(verdict.code(), Some(Code::InvalidArguments));
    assert!(verdict.refusal().unwrap().message.contains("`x` has more than four decimal places"));
    assert_eq!(rulebook.code("t", r#"{"x":50,"other":1e400}"#), None);
}

#[test]
fn an_inexact_value_cannot_hide_from_a_forbid() {
    let inner = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    let project = Project::new([tool("t", true, json!({"x": inner, "list": {"type": "array", "items": inner}}))]);
    let conditions = [
        "context.input has x.n",
        "context.input has x && context.input.x == context.input.x",
        "(if principal is Agent then context.input else context.input) has x.n",
        "context.input has list && context.input.list.isEmpty()",
    ];
    for condition in conditions {
        let rulebook = project.compile(&format!(
            "{PERMIT_ALL} forbid (principal, action == Action::\"s/t\", resource) when {{ {condition} }};"
        ));
        assert_eq!(
            rulebook.code("t", r#"{"x":{"n":1e30},"list":[{"n":1e30}]}"#),
            Some(Code::InvalidArguments),
            "{condition}"
        );
    }
}

#[test]
fn a_default_is_judged_and_not_forwarded_and_null_cannot_stand_in_for_it() {
    let rulebook = typed(json!({"type": ["integer", "null"], "default": 10}), "context.input.x <= 10");
    assert_eq!((rulebook.code("t", "{}"), rulebook.shaped("t", "{}").rewritten_arguments()), (None, None));
    assert_eq!(rulebook.code("t", r#"{"x":null}"#), Some(Code::InvalidArguments));
}

#[test]
fn what_a_server_could_read_otherwise_is_refused() {
    let nested = json!({"type": "object", "properties": {"force": {"type": "boolean"}}, "additionalProperties": true});
    let rulebook =
        Project::new([tool("t", true, json!({"path": {"type": "string"}, "options": nested}))]).compile(PERMIT_ALL);
    let cases = [
        (r#"{"path":"a","path":"b"}"#, "appears twice"),
        (r#"{"PATH":"a"}"#, "only in case"),
        (r#"{"options":{"Force":true}}"#, "only in case"),
        (r#"{"pth":"a"}"#, "did you mean `path`"),
        (r#"{"path":7}"#, "`path` is not of type \"string\""),
        (r#"{"path":"\ud800"}"#, "surrogate"),
        ("[]", "must be an object"),
    ];
    for (arguments, cause) in cases {
        let refusal = rulebook.verdict("t", arguments).refusal().cloned().unwrap();
        assert!(refusal.code == Code::InvalidArguments && refusal.message.contains(cause), "{arguments}: {refusal:?}");
    }
    assert_eq!(rulebook.code("t", r#"{"path":null,"options":{"more":1}}"#), None);
}

#[test]
fn odd_names_are_plain_data_and_an_odd_tool_breaks_no_other() {
    let names = ["dry-run", "in", "$filter", "__entity", "__extn", "__cedar", "a\"b\\c\n"];
    let properties: serde_json::Map<_, _> =
        names.iter().map(|name| (name.to_string(), json!({"type": "string", "default": "v"}))).collect();
    let odd = [
        json!({"name": "bare"}),
        json!({"name": "x\"]; action \"y", "inputSchema": {"type": "object"}}),
        json!({"name": "broken", "inputSchema": {"type": 7, "properties": {"a": {"pattern": "(?<=x"}, "b": {"$ref": "https://example.com/b"}}}}),
        json!({"name": "draft4", "inputSchema": {"$schema": "http://json-schema.org/draft-04/schema#", "properties": {"n": {"maximum": 5, "exclusiveMaximum": true}}}}),
    ];
    let reads: Vec<_> =
        names.iter().map(|name| format!("context.input[{}] == \"v\"", crate::catalog::quoted(name))).collect();
    let policy = format!(
        "{PERMIT_ALL} forbid (principal, action == Action::\"s/get-sum\", resource) unless {{ {} }};",
        reads.join(" && ")
    );
    let rulebook = Project::new(odd.into_iter().chain([tool("get-sum", true, properties.into())])).compile(&policy);
    assert_eq!(rulebook.code("get-sum", "{}"), None);
    for name in names {
        assert_eq!(rulebook.code("get-sum", json!({name: "w"})), Some(Code::Forbidden), "{name}");
    }
    for tool in ["bare", "x\"]; action \"y", "broken"] {
        assert_eq!(rulebook.code(tool, r#"{"a":"x"}"#), None, "{tool}");
    }
    assert_eq!(
        (rulebook.code("draft4", r#"{"n":4}"#), rulebook.code("draft4", r#"{"n":5}"#)),
        (None, Some(Code::InvalidArguments))
    );
}

#[test]
fn types_and_write_if_override_what_a_tool_says() {
    let properties = json!({"head": {"type": "number"}, "save_to": {"type": "string"}});
    let project = Project::new([tool("t", true, properties)])
        .config("")
        .server("tools: { t: { types: { head: integer }, write_if: [save_to] } }");
    let rulebook = project.compile("permit (principal, action == Action::\"s/t\", resource) when { context.input has head && context.input.head < 9 };");
    assert_eq!(rulebook.code("t", r#"{"head":5.0}"#), None);
    assert_eq!(rulebook.code("t", r#"{"head":5.5}"#), Some(Code::InvalidArguments));
    assert_eq!(rulebook.code("t", r#"{"head":5,"save_to":"x"}"#), Some(Code::WritesOff));
}
