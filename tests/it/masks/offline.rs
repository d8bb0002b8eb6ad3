//! `check`, `test` and `explain`.

use super::*;

const CONFIG: &str = r#"servers:
  harness: { builtin: true }
  crm: { command: absent, tools: { get: { remember: { mails: { result: email } } } } }
agents:
  support: { key: "${KEY}", groups: [support] }"#;

const GET: &str = r#"@id("get") @mask("MASKS") permit (principal, action == Action::"crm/get", resource);"#;

fn project(policy: &str, steps: &[&str]) -> Project {
    let fields = json!({ "email": { "type": "string" }, "salary": { "type": "number" } });
    let tool = json!({
        "name": "get", "annotations": { "readOnlyHint": true }, "inputSchema": { "type": "object" },
        "outputSchema": { "type": "object", "properties": fields },
    });
    let project = Project::new(CONFIG, policy);
    project.write(
        "schemas/tools.lock.json",
        &json!({ "version": 1, "servers": { "crm": { "tools": [tool] } } }).to_string(),
    );
    let steps: String = steps.iter().map(|step| format!("    - {{ call: crm/get, {step} }}\n")).collect();
    project.write("test-vectors/a.yaml", &format!("- name: a case\n  steps:\n{steps}"));
    project
}

#[test]
fn check_finds_a_mask_that_would_not_hold() {
    says(&project(&GET.replace("MASKS", "email, $..salary"), &[]), &["check", "--strict"], 0, &[]);
    for (policy, cause) in [
        (GET.replace("MASKS", "emial"), "did you mean `email`?"),
        (GET.replace("MASKS", "$..salary["), "is not a JSONPath"),
        (GET.replace("MASKS", "$..salery"), "did you mean `salary`?"),
        (GET.replace("MASKS", ""), "is empty"),
        (GET.replace("@mask(\"MASKS\")", "@masks(\"email\")"), "did you mean `@mask`?"),
        (GET.replace("MASKS", "email").replace("permit", "forbid"), "only a permit"),
        (GET.replace("MASKS", "email").replace("crm/get", "harness/read"), "never applies"),
    ] {
        says(&project(&policy, &[]), &["check"], 1, &[cause]);
    }
}

#[test]
fn a_vector_asserts_on_the_masks_and_on_what_they_leave() {
    let policy = GET.replace("MASKS", "email, $..salary");
    let steps = [
        "expect: allow, masks: [email, $..salary], result: { email: ann@example.com, salary: 5, id: 7 }, \
         masked_result: { id: 7, email: '[masked]', salary: '[masked]' }",
        "expect: allow, result: Ask ann@example.com., masked_result: 'Ask [masked].'",
        "expect: allow, result: 'id,salary', code: result_withheld",
        "expect: deny, decide_only: true, message: masks the result",
    ];
    says(&project(&policy, &steps), &["test"], 0, &[]);
    for (step, difference) in [
        ("expect: allow, masks: [email]", "masking `$..salary`, `email`"),
        ("expect: allow, result: ann@example.com, masked_result: ann@example.com", "returning \"[masked]\""),
        ("expect: allow, masked_result: a", "no `result`"),
    ] {
        says(&project(&policy, &[step]), &["test"], 1, &[difference]);
    }
}

#[test]
fn a_simulated_run_remembers_the_masked_value() {
    let forbid = r#"forbid (principal, action, resource) when { context.run.seen.mails.contains("ann@example.com") };"#;
    let steps = ["expect: allow, result: { email: ann@example.com }", "expect: allow"];
    says(&project(&format!("{}{forbid}", GET.replace("MASKS", "email")), &steps), &["test"], 0, &[]);
    says(&project(&format!("{}{forbid}", GET.replace("MASKS", "iban")), &steps), &["test"], 1, &["step 2"]);
}

#[test]
fn mutation_finds_a_mask_that_no_vector_needs() {
    let step = "expect: allow, result: ann@example.com, masked_result: '[masked]'";
    let output = project(&GET.replace("MASKS", "email, iban"), &[step]).run(&["test", "--mutate"]);
    assert!(output.stdout.contains("mask `iban` left out") && !output.stdout.contains("`email` left"), "{output:?}");
}

#[test]
fn explain_shows_the_masks_and_lists_no_tool_that_only_a_masking_permit_covers() {
    let project = project(POLICY.lines().take(2).collect::<String>().as_str(), &[]);
    says(&project, &["explain", "crm/get", "{}"], 0, &["masks     $..salary, card_number, email"]);
    let rows: Value = serde_json::from_str(&project.run(&["explain", "--format", "json"]).stdout).unwrap();
    let access = |tool: &str| {
        rows["tools"].as_array().unwrap().iter().find(|row| row["tool"] == tool).unwrap()["access"].clone()
    };
    assert_eq!([access("crm/get"), access("harness/read")], ["allowed", "denied"]);
}

#[test]
fn a_permit_that_masks_applies_neither_to_the_network_nor_to_a_harness() {
    let permit = r#"permit (principal, action in [Action::"net:read", Action::"harness/*"], resource);"#;
    for (annotation, expected) in [("", "allow"), ("@mask(\"email\")", "deny")] {
        let project = project(&format!("{annotation} {permit}"), &[]);
        let step = |call: &str, arguments: Value| json!({ "call": call, "arguments": arguments, "expect": expected });
        let steps = [
            step("net:read", json!({ "host": "example.com", "method": "GET", "path": "/" })),
            step("harness/read", json!({ "paths": ["/srv/a"] })),
        ];
        project.write(
            "test-vectors/a.yaml",
            &json!([{ "name": "confined", "confined": true, "steps": steps }]).to_string(),
        );
        says(&project, &["test"], 0, &["0 failed"]);
    }
}

#[test]
fn a_mask_on_a_tool_with_a_sql_binding_does_not_load() {
    let config = "servers:\n  db:\n    command: absent\n    tools: { query: { resources: { sql: { sql: sqlite } } } }";
    let input = json!({ "type": "object", "required": ["sql"], "properties": { "sql": { "type": "string" } } });
    let tools = ["query", "status"].map(|name| json!({ "name": name, "inputSchema": input }));
    for (scope, loads) in
        [("action", false), (r#"action == Action::"db/query""#, false), (r#"action == Action::"db/status""#, true)]
    {
        let project = Project::new(config, &format!("@mask(\"email\") permit (principal, {scope}, resource);"));
        project.write(
            "schemas/tools.lock.json",
            &json!({ "version": 1, "servers": { "db": { "tools": tools } } }).to_string(),
        );
        let output = project.run(&["explain"]);
        assert_eq!((output.code == 0, output.stderr.contains("forbid the column")), (loads, !loads), "{output:?}");
    }
}
