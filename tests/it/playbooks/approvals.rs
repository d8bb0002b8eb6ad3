use super::*;

fn asking(action: &str) -> String {
    format!("{PERMIT_ALL}\n{}", ASK_BOUNCE.replace("mock/bounce", action))
}

/// Calls the playbook, and approves its held step after `meanwhile`, while the caller waits.
fn approved_in_time(gateway: &Gateway, meanwhile: impl FnOnce()) -> Response {
    std::thread::scope(|scope| {
        let caller = scope.spawn(|| mend(gateway));
        let approval = || gateway.records().iter().find_map(|record| record["approval"].as_str().map(str::to_owned));
        wait_until("the approval", || approval().is_some());
        meanwhile();
        assert_eq!(gateway.run(&["approvals", "approve", &approval().unwrap()]).code, 0);
        caller.join().unwrap()
    })
}

#[test]
fn an_approval_during_the_wait_makes_the_reads_again() {
    let cases = [
        ("mock/save", "state", json!("up"), "requirement_failed", [2, 0, 0, 0]),
        ("mock/bounce", "load", json!(50), "requirement_failed", [1, 1, 2, 0]),
        ("mock/bounce", "load", json!(2), "", [1, 1, 2, 1]),
        ("mock/load", "load", json!(2), "", [1, 1, 1, 1]),
    ];
    for (held, field, value, code, counts) in cases {
        let switch = Switch::new();
        let config = format!("approvals: {{ wait: 20s }}\n{}", switch.config(MEND, ""));
        let gateway = Gateway::start(&config, &asking(held));
        let answer = approved_in_time(&gateway, || switch.set(field, value));
        assert_eq!((ending(&answer).1, switch.counts()), (code, counts), "{held}: {answer:?}");
    }
}

#[test]
fn a_playbook_that_changes_between_two_writes_does_not_start_over() {
    let switch = Switch::new();
    let config = |playbook: &str| format!("approvals: {{ wait: 20s }}\n{}", switch.config(playbook, ""));
    let gateway = Gateway::start(&config(MEND), &asking("mock/bounce"));
    let answer = approved_in_time(&gateway, || {
        gateway.write_config(&config(&format!("{}\n        description: Revised.", MEND.replace("< 10", "< 20"))));
        wait_until("the reload", || gateway.get("/v1/tools", None).text.contains("Revised."));
    });
    assert_eq!([ending(&answer).1, ending(&mend(&gateway)).1], ["tool_changed"; 2]);
    assert_eq!(switch.counts(), [1, 1, 1, 0]);
}

#[test]
fn a_playbooks_approval_shows_its_steps_and_covers_no_others() {
    let playbook = "\n        steps: [{ call: mock/save, arguments: { text: { value: gentle } } }]";
    let switch = Switch::new();
    let mut gateway = Gateway::start(&switch.config(playbook, ""), &asking("ops/mend"));
    let call = |gateway: &Gateway| gateway.call("ops", "mend", json!({}));
    let held = call(&gateway);
    let shown = gateway.run(&["approvals", "show", held.json["approval"].as_str().unwrap()]).stdout;
    assert!(shown.contains("mock/save") && shown.contains("gentle"), "{shown}");
    approve(&gateway, &held);
    gateway.write_config(&switch.config(&playbook.replace("gentle", "harsh"), ""));
    gateway.restart();
    let anew = call(&gateway);
    assert_eq!((anew.status, switch.counts()), (202, [0; 4]));
    approve(&gateway, &anew);
    assert_eq!((call(&gateway).status, switch.calls("save")), (200, vec![json!({ "text": "harsh" })]));
}

#[test]
fn a_steps_approval_is_not_spent_by_another_call() {
    let switch = Switch::new();
    let gateway = switch.start(&asking("mock/save"));
    approve(&gateway, &mend(&gateway));
    assert_eq!((mend_with_key(&gateway, "other").code, switch.calls("save").len()), (3, 0));
    assert_eq!(mend(&gateway).status, 200);

    // Nor by a later call, once the approved one has ended.
    approve(&gateway, &mend(&gateway));
    switch.set("state", json!("up"));
    assert_eq!(ending(&mend(&gateway)).1, "requirement_failed");
    switch.set("state", json!("down"));
    assert_eq!((mend(&gateway).status, switch.calls("save").len()), (202, 1));
}

#[test]
fn an_approval_for_the_run_ends_when_the_playbook_changes() {
    let switch = Switch::new();
    let config = |playbook: &str| switch.config(playbook, "save: { resources: { path: { type: Port } } }");
    let mut gateway = Gateway::start(&config(MEND), &asking("mock/save"));
    let held = mend(&gateway);
    let given = gateway.run(&["approvals", "approve", held.json["approval"].as_str().unwrap(), "--for", "run"]);
    assert_eq!(given.code, 0, "{given:?}");
    gateway.restart();
    assert_eq!([mend(&gateway).status, mend(&gateway).status], [200, 200]);
    gateway.write_config(&config(&MEND.replace("for {result", "by {result")));
    gateway.restart();
    assert_eq!(mend(&gateway).status, 202);
}
