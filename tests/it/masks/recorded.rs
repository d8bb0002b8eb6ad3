//! `record_result`.

use super::*;

fn results(gateway: &Gateway, count: usize) -> Vec<Value> {
    let records = gateway.records_after(count, "executed");
    records.into_iter().filter(|record| record["event"] == "executed").collect()
}

#[test]
fn a_result_is_recorded_as_the_agent_got_it_and_only_where_that_is_asked_for() {
    let mock = crm(Mock::http(Era::Legacy));
    for (tools, more, recorded) in [
        ("", "", [false, false]),
        ("get: { record_result: true }", "", [true, false]),
        ("get: { record_result: false }", "journal: { record_result: true }", [false, true]),
    ] {
        let gateway = Gateway::start(&config(&mock, tools, more), POLICY);
        for tool in ["get", "save"] {
            call(&gateway, "support", tool);
        }
        for (record, is_recorded) in results(&gateway, 2).iter().zip(recorded) {
            assert_eq!(record["result"], if is_recorded { result_of(&masked_customer()) } else { Value::Null });
        }
        assert_hidden(&gateway.stored_text());
    }
}

#[test]
fn secrets_are_taken_out_and_a_long_result_is_cut() {
    let token = format!("ghp_{}", "a1B2".repeat(9));
    let secrets = json!({ "password": "opens-the-door", "note": token });
    let mock = Mock::http(Era::Legacy).tool(read_tool("keys"), move |_| Reply::Result(result_of(&secrets)));
    mock.tool(read_tool("long"), |_| text("é ".repeat(100_000)));
    let gateway = Gateway::start(&config(&mock, "", "journal: { record_result: true }"), POLICY);
    assert!(call(&gateway, "finance", "keys").text.contains("opens-the-door"));
    call(&gateway, "finance", "long");
    let [keys, long] = results(&gateway, 2).try_into().unwrap();
    let clean = json!({ "password": "[redacted]", "note": "[redacted]" });
    assert_eq!([&keys["result"], &keys["result_redacted"]], [&result_of(&clean), &json!(true)]);
    let start = long["result"].as_str().unwrap();
    assert!(long["result_cut"] == true && start.starts_with("{\"content\"") && start.len() <= 32 << 10);
}

#[test]
fn log_explain_and_the_admin_api_show_it() {
    let gateway = Gateway::start(&config(&crm(Mock::http(Era::Legacy)), "get: { record_result: true }", ""), POLICY);
    let id = call(&gateway, "support", "get").json["call"].as_str().unwrap().to_owned();
    results(&gateway, 1);
    let shown = masked_customer().to_string();
    says(&gateway, &["log", "--results"], 0, &[&shown]);
    says(&gateway, &["explain", &id], 0, &[&shown, "masked `$..salary`, `card_number`, `email`"]);
    assert!(!gateway.run(&["log"]).stdout.contains("[masked]"));
    let token = std::fs::read_to_string(gateway.beside("state").join("admin.token")).unwrap();
    let detail = Response::of(http().get(format!("{}/api/calls/{id}", gateway.admin_url)).bearer_auth(token.trim()));
    assert_eq!(detail.json["result"], result_of(&masked_customer()).to_string(), "{detail:?}");
}

#[test]
fn replay_and_explain_rebuild_remembered_values_from_it() {
    let forbid = r#"@id("unseen") forbid (principal, action == Action::"mock/save", resource)
        unless { context.run.seen.mails.contains("ann@example.com") };"#;
    let replayed = |gateway: &Gateway| {
        let replay: Value = serde_json::from_str(&gateway.run(&["replay", "--format", "json"]).stdout).unwrap();
        (replay["flipped"].as_u64().unwrap(), replay["inexact"].as_u64().unwrap())
    };
    let session = |records: bool, agent: &str| {
        let tools = format!("get: {{ remember: {{ mails: {{ result: email }} }}, record_result: {records} }}");
        let gateway = Gateway::start(&config(&crm(Mock::http(Era::Legacy)), &tools, ""), &format!("{POLICY}{forbid}"));
        call(&gateway, agent, "get");
        let last = call(&gateway, agent, "save").json;
        gateway.records_after(2, "requested");
        (gateway, last["call"].as_str().unwrap().to_owned())
    };
    assert_eq!(replayed(&session(false, "finance").0), (0, 1));

    let (gateway, save) = session(true, "finance");
    assert_eq!(replayed(&gateway), (0, 0));
    says(&gateway, &["explain", &save], 0, &["judged again: allow"]);
    gateway.write("policies/main.cedar", &format!("@mask(\"email\") {PERMIT_ALL}{forbid}"));
    assert_eq!(replayed(&gateway), (1, 0));

    // What a mask took out is not in the record.
    let (gateway, _) = session(true, "support");
    assert_eq!(replayed(&gateway), (0, 0));
    gateway.write("policies/main.cedar", &format!("{PERMIT_ALL}{forbid}"));
    assert_eq!(replayed(&gateway), (0, 1));
}
