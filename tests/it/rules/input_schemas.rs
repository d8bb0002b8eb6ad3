//! A tool's schema is enforced, whatever else it holds.

use super::*;

/// Each tool has `op`, which is `send` or `draft`, and beside it `value` with one of these schemas.
fn mock_with(schemas: &[Value]) -> Mock {
    let mock = Mock::http(Era::Modern);
    for (number, schema) in schemas.iter().enumerate() {
        let mut tool = read_tool(&format!("t{number}"));
        tool["inputSchema"]["properties"] = json!({ "op": { "enum": ["send", "draft"] }, "value": schema });
        tool["inputSchema"]["$defs"] = json!({ "a remote": { "$ref": "https://example.com/a.json" } });
        if !schema.to_string().contains("a%20remote") {
            tool["inputSchema"].as_object_mut().unwrap().remove("$defs");
        }
        mock.tool(tool, |_| text("done"));
    }
    mock
}

fn accepts(gateway: &Gateway, number: usize, value: &Value) -> bool {
    match outcome(gateway, &format!("t{number}"), json!({ "op": "draft", "value": value })).as_str() {
        "allow" => true,
        "invalid_arguments" => false,
        other => panic!("{other}"),
    }
}

#[track_caller]
fn assert_enforced(gateway: &Gateway, cases: &[(Value, Value, Value)]) {
    for (number, (schema, good, bad)) in cases.iter().enumerate() {
        assert_eq!(outcome(gateway, &format!("t{number}"), json!({ "op": "SEND" })), "invalid_arguments", "{schema}");
        assert_eq!([accepts(gateway, number, good), accepts(gateway, number, bad)], [true, false], "{schema}");
    }
}

#[test]
fn patterns_match_as_in_javascript() {
    let long = "word ".repeat(100_000);
    let patterns = [
        (r"^(?!\.)[a-z.]+$", "a.b", ".a"),
        (r"^(?!\.)[a-z.]+$", "a", "a\n"),
        (r"^(?=.*\d)\w+$", "a1", "a\u{661}"),
        (r"^\d+$", "12", "\u{661}"),
        (r"^a.$", "ab", "a\r"),
        (r"(?<!\.git)$", "api", "api.git"),
        (r#"^(['"]).*\1$"#, "'a'", "'a\""),
        (r"^(?<q>a|b)\k<q>$", "aa", "ab"),
        (r"^(?:(?!\.\.).)*$", &"a/b.c".repeat(700), "a/../b"),
        (r"^(?!\s*$).+", &long, " "),
        (r"^[\d-z]{2}\_{x}]$", "1-_{x}]", "1y_{x}]"),
        (r"^(?!\:)\<\p{Lu}\b", "<A", "<a"),
        (r"^\<a\>$", "<a>", "a"),
        (r"^(?!-)[\w-.]+$", "a-b.c", "-a"),
        (
            r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$",
            "a.b@c.de",
            "a..b@c.de",
        ),
    ];
    let mut cases =
        patterns.map(|(pattern, good, bad)| (json!({ "pattern": pattern }), json!(good), json!(bad))).to_vec();
    let keyed = json!({ "patternProperties": { r"^(?!\$)": { "type": "integer" } }, "additionalProperties": false });
    cases.push((keyed, json!({ "a": 1 }), json!({ "$where": 1 })));
    cases.push((json!({ "items": { "pattern": "^(?!-)" } }), json!(vec!["a"; 20_000]), json!(["a", "-b"])));
    let mock = mock_with(&Vec::from_iter(cases.iter().map(|(schema, ..)| schema.clone())));
    let gateway = Gateway::start(&mock.config(), PERMIT_ALL);
    assert_enforced(&gateway, &cases);
    assert!(!gateway.stderr().contains("cannot be used"));
}

#[test]
fn a_match_that_would_cost_too_much_refuses_the_call() {
    let slow = r"^(a|a?)+(?!x)\1c$";
    let cases = [
        (json!({ "pattern": slow }), json!("a".repeat(60))),
        (json!({ "not": { "pattern": slow } }), json!("a".repeat(60))),
        (json!({ "items": { "not": { "pattern": slow } } }), json!(vec!["a".repeat(9); 20_000])),
        (json!({ "pattern": "^(?:(?=.*z).)*$" }), json!("a".repeat(1 << 20) + "z")),
        (json!({ "patternProperties": { slow: true } }), json!({ "a".repeat(60): 1 })),
    ];
    let mock = mock_with(&cases.clone().map(|(schema, _)| schema));
    let gateway = Gateway::start(&mock.config(), PERMIT_ALL);
    for (number, (schema, value)) in cases.into_iter().enumerate() {
        let answer = gateway.call("mock", &format!("t{number}"), json!({ "value": value }));
        assert!(answer.text.contains("too long or too repetitive"), "{schema}: {}", answer.outcome());
    }
    assert!(accepts(&gateway, 1, &json!("b")));
}

#[test]
fn a_keyword_that_cannot_be_used_is_skipped_alone_and_reported() {
    let remote = json!({ "$ref": "#/$defs/a%20remote" });
    let cases = [
        (json!({ "$ref": "https://example.com/a.json", "maxLength": 1 }), json!("a"), json!("ab")),
        (json!({ "$ref": "#/$defs/absent", "maxLength": 1 }), json!("a"), json!("ab")),
        (json!({ "pattern": "(", "maxLength": 1 }), json!("a"), json!("ab")),
        (json!({ "type": "str", "maxLength": 1 }), json!("a"), json!("ab")),
        (json!({ "type": "string", "required": true, "minLength": "1" }), json!("a"), json!(1)),
        (json!({ "minimum": 0, "exclusiveMinimum": true }), json!(1), json!(-1)),
        (json!({ "items": [{ "type": "string" }], "maxItems": 1 }), json!(["a"]), json!(["a", "b"])),
        (json!({ "properties": { "a": "string", "b": { "const": 1 } } }), json!({ "a": 1, "b": 1 }), json!({ "b": 2 })),
        (json!({ "not": remote, "maxLength": 1 }), json!("a"), json!("ab")),
        (json!({ "oneOf": [{ "allOf": [remote], "type": "string" }, { "const": "a" }] }), json!("a"), json!(1)),
        (
            json!({ "patternProperties": { "(": true }, "additionalProperties": false, "maxProperties": 1 }),
            json!({ "a": 1 }),
            json!({ "a": 1, "b": 1 }),
        ),
    ];
    let mock = mock_with(&cases.clone().map(|(schema, ..)| schema));
    let mut dialect = read_tool("dialect");
    dialect["inputSchema"]["$schema"] = json!("https://example.com/dialect");
    mock.tool(dialect, |_| text("done"));
    let project = Project::new(&mock.config(), PERMIT_ALL);
    let (synced, checked) = (project.run(&["sync"]), project.run(&["check"]));
    assert_eq!((synced.code, checked.code, project.run(&["check", "--strict"]).code), (0, 0, 1));
    let gateway = project.serve();
    assert_enforced(&gateway, &cases);
    assert_eq!(outcome(&gateway, "dialect", json!({ "path": 1 })), "invalid_arguments");
    for report in [synced.stderr, checked.stdout, gateway.stderr()] {
        assert!((0..cases.len()).all(|number| report.contains(&format!("mock/t{number},"))), "{report}");
        assert!(report.contains("`#/properties/value/pattern`") && report.contains("`#/$schema`"), "{report}");
    }
}

#[test]
fn a_declared_tool_may_have_a_pattern_that_looks_ahead() {
    let schema = json!({ "type": "object", "properties": { "name": { "pattern": "^(?!-)" } } });
    let config =
        format!("servers:\n  own: {{ declare: {{ t: {{ schema: {schema} }} }}, tools: {{ t: {{ effect: read }} }} }}");
    let project = Project::new(&config, PERMIT_ALL);
    let refusal = project.run(&["explain", "own/t", "{ name: '-a' }"]);
    assert!(refusal.stdout.contains("`name` does not match"), "{refusal:?}");
}
