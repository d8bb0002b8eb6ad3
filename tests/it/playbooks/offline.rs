use super::*;

#[test]
fn a_mistake_is_an_error_at_its_line() {
    let cases = [
        ("mock/show", "mock/shows", 8, "did you mean `show`"),
        ("mock/show", "ops/mend", 8, "calls the playbook itself"),
        ("mock/show", "show", 8, "as SERVER/TOOL"),
        ("{ path: path }", "{ path: { result: ticket } }", 9, "`ticket` comes from a later step"),
        ("{ path: path }", "{ path: pat }", 9, "no parameter `pat`"),
        ("{ path: path }", "{ path: { value: 5 } }", 9, "takes text for `path`, and is given a number"),
        ("values.state ==", "values.ticket ==", 11, "`ticket` comes from a later step"),
        ("== \"down\"", "== 5", 11, "not compatible"),
        ("== \"down\"", "= \"down\"", 11, "'='"),
        ("context.values.state == \"down\"", "context.run.calls > 0", 11, "`run`"),
        ("load: { result", "state: { result", 16, "has a value `state` too"),
        ("[ticket]", "[tickets]", 21, "no step has a value `tickets`"),
        ("- call: mock/load", "- for_each: path\n            call: mock/load", 16, "needs a list"),
    ];
    let switch = Switch::new();
    let project = switch.project(MEND, ONLY_INSIDE);
    let check = |config: &str| {
        project.write_config(config);
        let output = project.run(&["check", "--format", "json"]);
        assert_eq!(output.code, 1, "{output:?}");
        output.stdout
    };
    for (right, wrong, line, words) in cases {
        let found = check(&switch.config(&MEND.replacen(right, wrong, 1), ""));
        assert!(found.contains(words) && found.contains(&format!("\"line\":{line},")), "{wrong}: {found}");
    }
    let long = format!("\n        steps: [{}]", "{ call: mock/show },".repeat(51));
    assert!(check(&switch.config(&long, "")).contains("at most 50 steps"));
    for (setting, words) in [("trusted: [$.ticket]", "cannot be `trusted`"), ("effect: read", "cannot be `read`")] {
        let tools = format!("{MEND}\n    tools: {{ mend: {{ {setting} }} }}");
        assert!(check(&switch.config(&tools, "")).contains(words));
    }
    project.write("policies/main.cedar", &ONLY_INSIDE.replace("== \"ops/mend\"", "== \"ops/mends\""));
    assert!(check(&switch.config(MEND, "")).contains("there is no playbook `ops/mends`"));
}

#[test]
fn vectors_supply_each_result_and_expect_exactly_the_calls() {
    let project = Switch::new().project(MEND, &format!("{ONLY_INSIDE}\n{ASK_BOUNCE}"));
    let vectors = "
- name: mends
  steps:
    - call: ops/mend
      arguments: { path: p1 }
      steps:
        - { call: mock/show, result: { state: down, owner: ann }, expect: allow }
        - { call: mock/save, arguments: { path: p1, text: for ann }, result: { number: 7 }, expect: allow, policies: [inside] }
        - { call: mock/load, result: { load: 1 }, expect: allow }
        - { call: mock/bounce, approved: true, expect: allow }
      returns: { ticket: 7 }
      expect: allow
    - call: ops/mend
      arguments: { path: p1 }
      steps: [{ call: mock/show, result: { state: up, owner: ann }, expect: allow }]
      expect: deny
      code: requirement_failed
    - { call: mock/save, expect: deny }
    - { call: mock/save, playbook: ops/mend, expect: allow }
";
    let test = |vectors: &str| {
        project.write("test-vectors/mend.yaml", vectors);
        project.run(&["test"])
    };
    let passed = test(vectors);
    assert_eq!(passed.code, 0, "{passed:?}");
    let cases = [
        ("text: for ann", "text: for bob", "calling mock/save with"),
        ("ticket: 7", "ticket: 8", "returning {\"ticket\":7}"),
        ("approved: true, ", "", "got hold"),
        ("state: up", "state: down", "with no further call"),
        ("load: 1", "load: high", "step_failed"),
    ];
    for (right, wrong, words) in cases {
        let failed = test(&vectors.replace(right, wrong));
        assert!(failed.code == 1 && failed.stdout.contains(words), "{wrong}: {failed:?}");
    }
}

#[test]
fn suggest_tells_constants_parameters_and_earlier_results_apart() {
    let switch = Switch::new();
    let config =
        format!("mode: log-only\nallow_writes: true\njournal: {{ record_result: true }}\n{}", switch.mock.config());
    let gateway = Gateway::start(&config, "");
    for number in 0..5 {
        let (port, owner) = (format!("p{number}"), format!("owner-{number}"));
        gateway.call("mock", "echo", json!({ "text": format!("unrelated {number}") }));
        for (state, path) in [("up", "healthy"), ("do\"wn", port.as_str())] {
            *switch.answer.lock() = json!({ "state": state, "speed": "1G", "contacts": [{ "name": owner }] });
            gateway.call("mock", "show", json!({ "path": path }));
        }
        gateway.call("mock", "save", json!({ "path": port, "text": owner, "urgent": true }));
    }
    gateway.records_after(20, "executed");
    let output = gateway.run(&["suggest", "--out", "../draft", "--format", "json"]);
    let drafts = serde_json::from_str::<Value>(&output.stdout).unwrap()["draft"]["playbooks"].clone();
    assert_eq!((&drafts[0]["calls"], &drafts[0]["times"]), (&json!(["mock/show", "mock/save"]), &json!(5)), "{drafts}");
    let evidence = drafts[0]["evidence"].as_array().unwrap();
    let expected = [
        "`path` varied, and is the parameter `path`.",
        "Afterwards this always held: context.values.state == \"do\\\"wn\"",
        "`text` came from `name` in the result of call 1.",
        "`urgent` was always true.",
    ];
    assert!(expected.iter().all(|line| evidence.iter().any(|it| it.as_str().unwrap().trim() == *line)), "{drafts}");
    let vectors = std::fs::read_to_string(gateway.beside("draft/playbooks/checked_save/checked_save.yaml")).unwrap();
    assert_eq!(vectors.matches("- name:").count(), 3, "{vectors}");
}
