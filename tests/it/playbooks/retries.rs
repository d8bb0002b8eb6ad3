use super::*;

/// Starts the playbook, and gives its client once this tool has been called.
fn mend_until(gateway: &Gateway, switch: &Switch, tool: &'static str) -> std::thread::JoinHandle<()> {
    *switch.stuck.lock() = tool;
    let body = json!({ "server": "ops", "tool": "mend", "arguments": { "path": "p1" } });
    let request = http().post(format!("{}/v1/call", gateway.url)).json(&body);
    let client = std::thread::spawn(move || drop(request.send()));
    wait_until("the step", || !switch.calls(tool).is_empty());
    client
}

#[test]
fn after_an_approval_a_retry_reads_again_and_repeats_no_write() {
    let switch = Switch::new();
    let mut gateway = switch.start(&format!("{PERMIT_ALL}\n{ASK_BOUNCE}"));
    let held = mend(&gateway);
    assert_eq!((ending(&held), switch.counts()), ((202, "approval_required"), [1, 1, 1, 0]));
    assert_eq!(mend(&gateway).json["approval"], held.json["approval"]);
    let shown = gateway.run(&["approvals", "show", held.json["approval"].as_str().unwrap()]).stdout;
    assert!(
        ["step 6 of 6", "ops/mend", r#""state":"down""#, "Still to come"].iter().all(|it| shown.contains(it)),
        "{shown}"
    );

    approve(&gateway, &held);
    gateway.kill();
    gateway.restart();
    // The approval is for the step, and not for the same call on its own.
    assert_eq!(gateway.call("mock", "bounce", json!({ "path": "p1", "text": "ticket 1" })).status, 202);
    let done = mend(&gateway);
    assert_eq!(done.json["result"]["structuredContent"], json!({ "ticket": 1 }), "{done:?}");
    assert_eq!(switch.counts(), [1, 1, 3, 1]);
    // That call is finished, so the next starts from the top.
    assert_eq!((mend(&gateway).status, switch.counts()), (202, [2, 2, 4, 1]));
}

#[test]
fn what_changed_while_it_waited_ends_it() {
    let switch = Switch::new();
    let gateway = switch.start(&format!("{PERMIT_ALL}\n{ASK_BOUNCE}"));
    approve(&gateway, &mend(&gateway));
    switch.set("load", json!(50));
    assert_eq!((ending(&mend(&gateway)), switch.counts()), ((403, "requirement_failed"), [1, 1, 2, 0]));
}

#[test]
fn a_playbook_that_was_changed_is_not_continued() {
    let switch = Switch::new();
    let mut gateway = switch.start(&format!("{PERMIT_ALL}\n{ASK_BOUNCE}"));
    approve(&gateway, &mend(&gateway));
    gateway.write_config(&switch.config(&MEND.replace("< 10", "< 20"), ""));
    gateway.restart();
    assert_eq!((mend(&gateway).json["code"].as_str(), switch.counts()), (Some("tool_changed"), [1, 1, 1, 0]));
}

#[test]
fn the_playbook_and_each_of_its_writes_need_one_approval_each() {
    let ask = r#"forbid (principal, action in Action::"write", resource) unless { context.approved };"#;
    let switch = Switch::new();
    let gateway = switch.start(&format!("{PERMIT_ALL}\n{ask}"));
    for _ in 0..3 {
        approve(&gateway, &mend(&gateway));
    }
    assert_eq!((mend(&gateway).status, switch.counts()), (200, [2, 1, 2, 1]));
}

#[test]
fn killing_the_gateway_at_any_step_never_repeats_a_write() {
    let cases = [
        ("show", "", [2, 1, 1, 1]),
        ("save", "outcome_unknown", [1, 1, 0, 0]),
        ("load", "", [1, 1, 2, 1]),
        ("bounce", "outcome_unknown", [1, 1, 1, 1]),
    ];
    for (tool, code, counts) in cases {
        let switch = Switch::new();
        let mut gateway = Project::new(&switch.config(MEND, ""), ONLY_INSIDE).on_sqlite().serve();
        let client = mend_until(&gateway, &switch, tool);
        gateway.kill();
        client.join().unwrap();
        *switch.stuck.lock() = "";
        let before = switch.counts();
        gateway.restart();
        let records = gateway.records();
        let made = |step: u64| records.iter().any(|record| record["step"] == step && record["event"] == "permitted");
        assert_eq!((switch.counts(), made(3), made(6)), (before, tool != "show", tool == "bounce"), "{tool}");
        for _ in 0..if code.is_empty() { 1 } else { 2 } {
            let retried = mend(&gateway);
            assert_eq!((ending(&retried).1, switch.counts()), (code, counts), "{tool}: {retried:?}");
        }
        let anew = gateway.run(&["call", "ops/mend", "{ path: p1 }", "--idempotency-key", "anew"]);
        assert_eq!((anew.code, switch.calls("save").len()), (0, 2), "{anew:?}");
    }
}

#[test]
fn a_twin_is_refused_and_a_stop_ends_the_step() {
    let switch = Switch::new();
    let gateway = switch.start(ONLY_INSIDE);
    let client = mend_until(&gateway, &switch, "load");
    assert_eq!(ending(&mend(&gateway)), (409, "in_progress"));
    assert_eq!(gateway.run(&["stop"]).code, 0);
    client.join().unwrap();
    *switch.stuck.lock() = "";
    assert_eq!(gateway.run(&["resume"]).code, 0);
    assert_eq!((mend(&gateway).status, switch.counts()), (200, [1, 1, 2, 1]));
}

#[test]
fn with_a_key_the_whole_playbook_acts_once() {
    let switch = Switch::new();
    let gateway = switch.start(&format!("{PERMIT_ALL}\n{ASK_BOUNCE}"));
    let call = || gateway.run(&["call", "ops/mend", "{ path: p1 }", "--idempotency-key", "k", "--format", "json"]);
    let held: Value = serde_json::from_str(&call().stdout).unwrap();
    assert_eq!(gateway.run(&["approvals", "approve", held["approval"].as_str().unwrap()]).code, 0);
    assert_eq!(([call().code, call().code], switch.counts()), ([0, 0], [1, 1, 2, 1]));
}

#[test]
fn a_secret_among_the_values_is_not_stored() {
    let (switch, secret) = (Switch::new(), "correct-horse-battery-staple");
    switch.set("password", json!(secret));
    let playbook = MEND.replace("result: owner", "result: password");
    let gateway = Gateway::start(&switch.config(&playbook, ""), &format!("{PERMIT_ALL}\n{ASK_BOUNCE}"));
    approve(&gateway, &mend(&gateway));
    assert!(mend(&gateway).text.contains("held a secret") && !gateway.stored_text().contains(secret));
    assert_eq!(switch.counts(), [1, 1, 1, 0]);
}

#[test]
fn a_retry_goes_on_once_the_budget_is_renewed() {
    let playbook = r#"
        parameters: { paths: { type: array, items: { type: string }, required: true } }
        steps: [{ call: mock/save, for_each: paths, arguments: { path: item } }]"#;
    let switch = Switch::new();
    let config = format!("other_agents: {{ budget: {{ writes: 3, idle: 2s }} }}\n{}", switch.config(playbook, ""));
    let gateway = Gateway::start(&config, PERMIT_ALL);
    let paths = ["a", "b", "c", "d", "e"];
    let call = || gateway.call("ops", "mend", json!({ "paths": paths }));
    assert_eq!(ending(&call()).1, "budget_exhausted");
    std::thread::sleep(std::time::Duration::from_millis(2500));
    assert_eq!(ending(&call()), (200, ""));
    assert_eq!(switch.calls("save"), paths.map(|path| json!({ "path": path })));
}

#[test]
fn a_retry_goes_on_after_a_failed_precheck() {
    let switch = Switch::new();
    let tools = "bounce: { precheck: { call: show, values: { ready: { result: ready, type: integer } } } }";
    let gateway = Gateway::start(&switch.config(MEND, tools), PERMIT_ALL);
    switch.set("ready", json!("no"));
    assert_eq!(ending(&mend(&gateway)).1, "precheck_failed");
    switch.set("ready", json!(1));
    assert_eq!((ending(&mend(&gateway)), switch.counts()), ((200, ""), [3, 1, 2, 1]));
}

#[test]
fn with_a_key_a_call_that_was_cut_off_outside_a_write_goes_on() {
    let cases = [("show", 0, [2, 1, 1, 1]), ("load", 0, [1, 1, 2, 1]), ("save", 4, [1, 1, 0, 0])];
    for ((tool, code, counts), kills_gateway) in cases.into_iter().flat_map(|case| [(case, true), (case, false)]) {
        let switch = Switch::new();
        let mut gateway = Project::new(&switch.config(MEND, ""), ONLY_INSIDE).on_sqlite().serve();
        *switch.stuck.lock() = tool;
        let mut client = gateway.command(&["call", "ops/mend", "{ path: p1 }", "--idempotency-key", "k"]);
        let mut client = client.stderr(std::process::Stdio::null()).spawn().unwrap();
        wait_until("the step", || !switch.calls(tool).is_empty());
        if kills_gateway {
            gateway.kill();
        }
        client.kill().unwrap();
        client.wait().unwrap();
        *switch.stuck.lock() = "";
        if kills_gateway {
            gateway.restart();
        }
        for _ in 0..2 {
            let retried = mend_with_key(&gateway, "k");
            assert_eq!((retried.code, switch.counts()), (code, counts), "{tool} {kills_gateway}: {retried:?}");
        }
    }
}

#[test]
fn a_step_that_repeats_an_earlier_write_has_not_acted() {
    let switch = Switch::new();
    let gateway = Gateway::start(&switch.config(MEND, "save: { idempotency: { window: 1m } }"), PERMIT_ALL);
    let acted = |step: u8, tool: &str| json!({ "step": step, "tool": tool, "succeeded": 1, "in_doubt": false });
    assert_eq!(mend(&gateway).json["acted"], json!([acted(3, "mock/save"), acted(6, "mock/bounce")]));
    assert_eq!(mend(&gateway).json["acted"], json!([acted(6, "mock/bounce")]));
    assert_eq!(switch.counts(), [2, 1, 2, 2]);
}
