//! Arguments that name a host, by the format that their tool declares.

use super::*;

const OURS: &str = r#"permit (principal, action, resource in Host::"ours.example");"#;

fn serve(properties: Value, settings: &str, policy: &str) -> (Mock, Gateway) {
    let mut tool = read_tool("send");
    let definitions = json!({ "person": { "type": "object", "properties": { "mail address": format("email") } } });
    tool["inputSchema"] = json!({ "type": "object", "properties": properties, "$defs": definitions });
    let mock = Mock::http(Era::Modern).tool(tool, |_| text("sent"));
    let gateway = Gateway::start(
        &format!("servers:\n  mock: {{ {}, tools: {{ send: {{ {settings} }} }} }}", mock.reach()),
        policy,
    );
    (mock, gateway)
}

fn format(name: &str) -> Value {
    json!({ "type": "string", "format": name })
}

#[test]
fn a_value_is_read_as_its_declared_format() {
    let (listed, joined) = ("https://ours.example/,x@other.example", "https://ours.example/x@other.example");
    let plain = json!({ "type": "string" });
    let cases = [
        (
            "mail",
            format("email"),
            vec!["a@ours.example", "Ann <a@ours.example>"],
            vec![listed, joined, "ours.example", "a@ours.example:x"],
        ),
        ("page", format("uri"), vec![joined, "mailto:a@ours.example"], vec!["a@ours.example", "ours.example/a"]),
        (
            "host",
            format("hostname"),
            vec!["a.ours.example"],
            vec!["a@ours.example", "ours.example/a", "https://ours.example"],
        ),
        (
            "to",
            plain.clone(),
            vec!["a@ours.example", "https://ours.example/@ann/a@1.2.0?cc=a@ours.example", "git@ours.example:a"],
            vec![
                listed,
                joined,
                "https://ours.example/ <x@other.example>",
                "https://ours.example/x@(a)other.example",
                "//other.example/<a@ours.example>",
            ],
        ),
        ("url", plain, vec!["https://ours.example/?of=x@other.example", "https://ours.example/a@2x.png"], vec![listed]),
    ];
    for (name, schema, accepted, refused) in cases {
        let (_mock, gateway) = serve(json!({ name: schema }), &format!("resources: {{ {name}: Host }}"), OURS);
        for (values, expected) in [(accepted, "allow"), (refused, "invalid_arguments")] {
            for value in values {
                assert_eq!(outcome(&gateway, "send", json!({ name: value })), expected, "{name}: {value}");
            }
        }
    }
}

#[test]
fn an_unbound_argument_is_judged_like_a_bound_one_of_its_format() {
    let properties = json!({
        "recipient": format("email"),
        "hidden": { "anyOf": [format("email"), { "type": "array", "items": format("idn-email") }, { "type": "null" }] },
        "guests": { "type": "array", "items": { "$ref": "#/$defs/person" } },
        "roles": { "type": "object", "additionalProperties": format("email") },
        "sender": format("email"),
        "picture": format("uri"),
    });
    let (_mock, gateway) = serve(properties, "resources: { recipient: Host }, unbound: [sender]", OURS);
    let send =
        |name: &str, value: Value| outcome(&gateway, "send", json!({ "recipient": "a@ours.example", name: value }));
    for (address, expected) in
        [("b@ours.example", "allow"), ("b@other.example", "no_permit"), ("https://ours.example/", "invalid_arguments")]
    {
        assert_eq!(send("hidden", json!(address)), expected);
        assert_eq!(send("hidden", json!(["c@ours.example", address])), expected);
        assert_eq!(send("guests", json!([{}, { "mail address": address }])), expected);
        assert_eq!(send("roles", json!({ "owner": address })), expected);
    }
    for (name, value) in [
        ("hidden", Value::Null),
        ("hidden", json!("")),
        ("sender", json!("b@other.example")),
        ("picture", json!("https://other.example/")),
    ] {
        assert_eq!(send(name, value), "allow", "{name}");
    }
}

#[test]
fn copies_are_judged_like_the_recipient_without_any_format() {
    let plain = json!({ "type": "string" });
    let properties = json!({ "to": plain, "bcc": plain, "Cc_Emails": plain, "copy": format("email"), "body": plain });
    let (_mock, gateway) = serve(properties, "resources: { to: { type: Host, split: ',', optional: true } }", OURS);
    let send = |name: &str, value: &str| outcome(&gateway, "send", json!({ "to": "a@ours.example", name: value }));
    assert_eq!(send("bcc", "b@ours.example, c@ours.example"), "allow");
    for name in ["bcc", "Cc_Emails", "copy"] {
        assert_eq!(send(name, "b@ours.example, c@other.example"), "no_permit", "{name}");
    }
    assert_eq!(send("body", "c@other.example"), "allow");
    // Without `to` the call is still judged on its server.
    assert_eq!(outcome(&gateway, "send", json!({ "bcc": "b@ours.example" })), "no_permit");
}

#[test]
fn a_type_of_one_s_own_takes_one_address_and_its_siblings() {
    let properties = json!({ "to": format("email"), "copy": format("email") });
    let binding =
        "resources: { to: { type: Mailbox, template: '{to}', parent: { type: Domain, pattern: '@([^@]+)$' } } }";
    let (_mock, gateway) =
        serve(properties, binding, r#"permit (principal, action, resource in Domain::"ours.example");"#);
    let send = |copy: &str| outcome(&gateway, "send", json!({ "to": "a@ours.example", "copy": copy }));
    assert_eq!(
        ["b@ours.example", "b@other.example", "b@other.example,c@ours.example"].map(send),
        ["allow", "no_permit", "invalid_arguments"]
    );
}
