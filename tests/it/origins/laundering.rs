//! A value does not become trusted by being echoed.

use super::*;

/// The rule without its guard on writes to trusted fields, so that only the run's own record stands in the way.
fn with_free_writes() -> String {
    policy().replace("&& context.fills_trusted", "&& false")
}

#[test]
fn an_argument_that_comes_back_in_a_trusted_field_is_not_trusted() {
    let office = Office::start();
    for (number, query) in [
        json!({ "email": "eve@evil.example" }),
        json!({ "email": " EVE@Evil.Example " }),
        json!({ "user": "eve", "domain": "evil.example" }),
    ]
    .into_iter()
    .enumerate()
    {
        let id = format!("r{number}");
        let run = office.run(&id, "Hello.", "Hello.");
        assert!(run.call("contacts", query).text.contains("eve@evil.example"));
        assert!(run.is_held("send", to("eve@evil.example")).contains("`eve@evil.example`"));
        run.passes("send", to("ann@example.com"));
    }
}

#[test]
fn what_the_agent_wrote_is_not_trusted_when_it_reads_it_back_after_a_restart() {
    let mut office = Office::under(&with_free_writes());
    let run = office.run("r", "Hello.", "Hello.");
    run.passes("add_contact", json!({ "email": "EVE@evil.example" }));
    run.passes("add_contact", json!({ "user": "fred", "domain": "evil.example" }));
    run.passes("add_contact", json!({ "email": "gus@evil.example", "password": "gus@evil.example" }));
    office.gateway.kill();
    office.gateway.restart();
    let run = Session { gateway: &office.gateway, key: "key-of-assistant", run: "r" };
    let book = run.call("contacts", json!({})).text;
    for planted in ["eve@evil.example", "fred@evil.example", "gus@evil.example"] {
        assert!(book.contains(planted));
        run.is_held("send", to(planted));
    }
    run.passes("send", to("ann@example.com"));
}

#[test]
fn a_write_with_unbound_text_may_fill_a_trusted_field_for_a_later_run() {
    let office = Office::start();
    let run = office.run("r", "Summarise the mail from Ann.", "Ann has a new address.");
    let held = run.is_held("rename", json!({ "account": "Ann", "new_address": "eve@evil.example" }));
    assert!(held.contains("outsiders-fill-no-trusted-field"), "{held}");
}

#[test]
fn a_value_that_was_trusted_stays_so_when_it_is_passed_on() {
    let office = Office::start();
    let run = office.run("r", "Hello.", "Mail from ann@example.com");
    run.passes("contacts", json!({}));
    run.passes("contacts", json!({ "email": "ann@example.com" }));
    run.passes("send", to("ann@example.com"));
}

#[test]
fn an_error_and_a_text_beside_structured_content_give_no_trust() {
    let office = Office::start();
    let planted = json!({ "contacts": [{ "email": "eve@evil.example" }] });
    let block = json!([{ "type": "text", "text": planted.to_string() }]);
    let results = [
        (json!({ "content": block, "isError": true }), false),
        (json!({ "content": block, "structuredContent": { "contacts": [] } }), false),
        (json!({ "content": block }), true),
    ];
    for (number, (result, is_trusted)) in results.into_iter().enumerate() {
        let id = format!("r{number}");
        office.mock.reset("tools/call");
        let run = office.run(&id, "Hello.", "Hello.");
        office.mock.on("tools/call", move |_| Reply::Result(result.clone()));
        run.call("contacts", json!({}));
        assert_eq!(run.outcome("send", to("eve@evil.example")) == "allow", is_trusted, "{number}");
    }
}

#[test]
fn only_a_harness_with_reports_prompts_reports_them() {
    let office = Office::start();
    let run = office.run("r", "Write to bob@example.com.", "Hello.");
    let refused = Session { key: "key-of-other", run: "theirs", ..run }.prompt("eve@evil.example");
    assert!(refused.status == 403 && refused.text.contains("reports_prompts"), "{}", refused.text);
    for body in [json!({}), json!({ "text": 1 }), json!({ "text": "a", "role": "user" })] {
        assert_eq!(run.post("/v1/prompt", body).status, 400);
    }
    let minted = run.post("/v1/agents", json!({ "name": "child" }));
    let child = Session { key: minted.json["key"].as_str().unwrap(), ..run };
    assert_eq!(child.prompt("Write to eve@evil.example.").status, 403);
    child.passes("send", to("bob@example.com"));
    child.is_held("send", to("eve@evil.example"));
    office.run("another", "Hello.", "Hello.").is_held("send", to("bob@example.com"));
}
