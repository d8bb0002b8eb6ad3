use super::*;

#[test]
fn a_write_is_permitted_inside_the_playbook_and_nowhere_else() {
    let switch = Switch::new();
    let gateway = switch.start(ONLY_INSIDE);
    let done = mend(&gateway);
    assert_eq!(done.json["result"]["structuredContent"], json!({ "ticket": 1 }), "{done:?}");
    assert!(!done.text.contains("not for the agent") && !done.text.contains("ann@"), "{done:?}");
    assert_eq!(switch.calls("save"), [json!({ "path": "p1", "text": "for ann@example.com" })]);
    assert_eq!(switch.calls("bounce"), [json!({ "path": "p1", "text": "ticket 1" })]);

    let records = gateway.records_after(5, "executed");
    let mut steps: Vec<_> = records.iter().filter(|record| record["step_of"] == done.json["call"]).collect();
    // On PostgreSQL a step's outcome may be written after the next step's decision.
    steps.sort_by_key(|record| record["step"].as_u64());
    let events: Vec<_> = steps.iter().map(|record| (record["step"].clone(), record["event"].clone())).collect();
    let expected = [1, 3, 4, 6].map(|step| ["requested", "permitted", "executed"].map(|it| (json!(step), json!(it))));
    assert_eq!(events, expected.concat());
    assert!(steps.iter().all(|record| record["playbook"] == "ops/mend"));

    let claimed = json!({ "path": "p1", "playbook": "ops/mend" });
    assert_eq!(ending(&gateway.call("mock", "bounce", claimed)), (403, "no_permit"));
    for era in Era::BOTH {
        let client = gateway.client(era, "ops");
        let listed = client.request("tools/list", json!({}));
        assert_eq!(listed["result"]["tools"][0]["annotations"]["destructiveHint"], false, "{listed}");
        let answer = client.call("mend", json!({ "path": "p2" }));
        assert!(answer["result"]["structuredContent"]["ticket"].is_number(), "{answer}");
    }
    gateway.records_after(15, "executed");
    let replay: Value = serde_json::from_str(&gateway.run(&["replay", "--format", "json"]).stdout).unwrap();
    assert_eq!((&replay["flipped"], &replay["inexact"]), (&json!(0), &json!(0)), "{replay}");

    // A draft from this journal must not turn the steps into permits for the bare writes.
    assert_eq!(gateway.run(&["suggest", "--out", "../draft"]).code, 0);
    let drafted = std::fs::read_to_string(gateway.beside("draft/policies/suggested.cedar")).unwrap();
    let writes: Vec<_> = drafted.split("@id").filter(|permit| permit.contains("mock/bounce")).collect();
    assert!(
        !writes.is_empty() && writes.iter().all(|it| it.contains(r#"context.playbook == "ops/mend""#)),
        "{drafted}"
    );
}

#[test]
fn has_playbook_is_false_outside_one() {
    let rule = r#"forbid (principal, action == Action::"mock/save", resource) unless { context has playbook };"#;
    let gateway = Switch::new().start(&format!("{PERMIT_ALL}\n{rule}"));
    assert_eq!(ending(&gateway.call("mock", "save", json!({}))), (403, "forbidden"));
    assert_eq!([gateway.run(&["sync"]).code, gateway.run(&["check"]).code], [0, 0]);
    assert_eq!(ending(&mend(&gateway)), (200, ""));
}

#[test]
fn the_first_failure_ends_it_and_the_answer_says_which_steps_acted() {
    let switch = Switch::new();
    let gateway = switch.start(ONLY_INSIDE);
    let saved = json!([{ "step": 3, "tool": "mock/save", "succeeded": 1, "in_doubt": false }]);
    let cases = [
        (
            "state",
            json!("up"),
            (403, "requirement_failed"),
            "step 2 of 6. The port is not down. No step wrote",
            json!([]),
        ),
        ("state", json!(7), (502, "step_failed"), "`state` that does not fit its type", json!([])),
        ("load", json!(50), (403, "requirement_failed"), "Step 3 (`mock/save`) acted.", saved.clone()),
        ("load", json!(1.5), (502, "step_failed"), "step 4 of 6 (`mock/load`)", saved),
    ];
    for (field, value, expected, words, acted) in cases {
        let before = switch.answer.lock().clone();
        switch.set(field, value);
        let ended = mend(&gateway);
        assert_eq!((ending(&ended), &ended.json["acted"]), (expected, &acted), "{ended:?}");
        assert!(ended.text.contains(words), "{ended:?}");
        *switch.answer.lock() = before;
    }
    assert_eq!(switch.counts(), [4, 2, 2, 0]);
}

#[test]
fn log_only_mode_still_keeps_to_the_parameters_and_the_requires() {
    let switch = Switch::new();
    let gateway = Gateway::start(&format!("mode: log-only\n{}", switch.config(MEND, "")), "");
    assert_eq!(gateway.call("ops", "mend", json!({ "path": 5 })).json["code"], "invalid_arguments");
    assert_eq!(mend(&gateway).status, 200);
    switch.set("state", json!("up"));
    assert_eq!(mend(&gateway).json["code"], "requirement_failed");
    assert_eq!(switch.counts(), [2, 1, 1, 1]);
}

#[test]
fn a_step_is_repeated_over_a_bounded_list_and_left_out_by_when() {
    let playbook = r#"
        steps:
          - { call: mock/show, values: { ports: { result: ports, type: strings } } }
          - call: mock/save
            for_each: { result: ports }
            as: port
            max: 3
            when: 'context.input.port != "uplink"'
            arguments: { path: port }
            values: { numbers: { result: number, type: integer } }
        result: [numbers]"#;
    let switch = Switch::new();
    let gateway = Gateway::start(&switch.config(playbook, ""), ONLY_INSIDE);
    let with = |ports: Value| {
        switch.set("ports", ports);
        gateway.call("ops", "mend", json!({}))
    };
    assert_eq!(with(json!(["a", "uplink", "b"])).json["result"]["structuredContent"], json!({ "numbers": [1, 2] }));
    assert_eq!(with(json!([])).json["result"]["structuredContent"], json!({ "numbers": [] }));
    assert!(with(json!(["a", "b", "c", "d"])).text.contains("has 4 items, and takes at most 3"));
    assert_eq!(switch.calls("save"), [json!({ "path": "a" }), json!({ "path": "b" })]);
}

#[test]
fn budgets_masks_and_time_hold_for_steps() {
    let switch = Switch::new();
    let masking = ONLY_INSIDE.replace("@id(\"reads\")", "@mask(\"email\")");
    let config = format!("other_agents: {{ budget: {{ writes: 3 }} }}\n{}", switch.config(MEND, ""));
    let gateway = Gateway::start(&config, &masking);
    assert_eq!(ending(&mend(&gateway)), (200, ""));
    assert_eq!(switch.calls("save")[0]["text"], "for [masked]");
    assert_eq!((ending(&mend(&gateway)), switch.counts()), ((403, "budget_exhausted"), [2, 2, 2, 1]));

    let gateway = Gateway::start(&switch.config(&format!("{MEND}\n        timeout: 1s"), ""), ONLY_INSIDE);
    *switch.stuck.lock() = "show";
    assert_eq!(ending(&mend(&gateway)), (504, "upstream_timeout"));
}

#[test]
fn a_steps_label_reaches_the_run_and_the_result_launders_nothing() {
    let rule = include_str!("../../../crates/workbench/src/starter/outsiders/policy.cedar");
    let playbook = r#"
        parameters: { send: { type: boolean, required: true } }
        steps:
          - { call: mock/show, values: { owner: { result: owner, type: string } } }
          - { call: mock/bounce, when: context.input.send, arguments: { text: { result: owner } } }
        result: [owner]"#;
    for (show, status) in [("labels: [untrusted]", 202), ("labels: [untrusted], trusted: [$.owner]", 200)] {
        let switch = Switch::new();
        let tools =
            format!("show: {{ {show} }}, bounce: {{ external: true, resources: {{ text: {{ email: true }} }} }}");
        let gateway = Gateway::start(&switch.config(playbook, &tools), &format!("{PERMIT_ALL}\n{rule}"));
        let found = gateway.call("ops", "mend", json!({ "send": false }));
        assert_eq!(found.json["result"]["structuredContent"]["owner"], "ann@example.com", "{found:?}");
        assert_eq!(gateway.call("mock", "bounce", json!({ "text": "ann@example.com" })).status, status);
        switch.set("owner", json!("bob@example.com"));
        assert_eq!(gateway.call("ops", "mend", json!({ "send": true })).status, status);
    }
}

#[test]
fn call_gives_the_result_and_a_status_for_each_ending() {
    let switch = Switch::new();
    let gateway = switch.start(&format!("{ONLY_INSIDE}\n{ASK_BOUNCE}"));
    let call = |tool, arguments| gateway.run(&["call", tool, arguments]);
    let echoed = call("mock/echo", "{ path: a }");
    assert_eq!((echoed.code, echoed.stdout.as_str()), (0, "{\"path\":\"a\"}\n"), "{echoed:?}");
    assert_eq!([call("mock/save", "{}").code, call("echo", "{}").code, call("mock/echo", "[1]").code], [1, 2, 2]);
    assert_eq!(call("ops/mend", r#"{"path": "p1"}"#).code, 3);
    switch.set("load", json!(50));
    assert_eq!(call("ops/mend", "{ path: p3 }").code, 4, "a `require` failed after a write");
    let denying = Switch::new().start(&ONLY_INSIDE.replace(r#"in Action::"write""#, r#"== Action::"mock/save""#));
    let denied = denying.run(&["call", "ops/mend", "{ path: p1 }"]);
    assert!(denied.code == 4 && denied.stderr.contains("no_permit"), "{denied:?}");
    switch.set("state", json!(1));
    assert_eq!(call("ops/mend", "{ path: p2 }").code, 4);
    switch.set("state", json!("up"));
    let healthy = call("ops/mend", "{ path: p2 }");
    assert!(healthy.code == 5 && healthy.stderr.contains("The port is not down."), "{healthy:?}");
}
