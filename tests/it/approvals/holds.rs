use super::*;

const WAITS: &str = "approvals: { wait: 100s }";

#[test]
fn a_call_that_waits_runs_when_it_is_approved() {
    let mock = bank();
    let gateway = start(&mock, WAITS);
    std::thread::scope(|scope| {
        let call = scope.spawn(|| pay(&gateway, json!({ "sum": 5 })));
        let id = first_pending(&gateway);
        assert!(gateway.run(&["approvals", "list"]).stdout.contains(r#"{"sum":5}"#));
        assert_eq!(made(&mock), 0);
        assert_eq!(gateway.run(&["approvals", "approve", &id]).code, 0);
        let answer = call.join().unwrap();
        assert_eq!(text_of(&answer.json), r#"{"sum":5}"#);
        let records = gateway.records_after(1, "executed");
        assert_eq!(
            events_of(&records, &answer.json["call"]),
            ["requested", "held", "approved", "permitted", "executed"]
        );
        assert_eq!(records.iter().filter(|record| record["approval"] == id).count(), 3);
        refused(&approve(&gateway, "admin", &id), 410, "was spent by the call");
    });
    let metrics = Response::of(http().get(format!("{}/metrics", gateway.admin_url)).bearer_auth("token-of-admin"));
    assert!(metrics.text.contains(r#"toolgate_tool_held_total{server="mock",tool="pay"} 1"#), "{}", metrics.text);
}

#[test]
fn twenty_retries_at_once_execute_once() {
    let mock = bank();
    let gateway = start(&mock, "");
    let id = id_of(&pay(&gateway, json!({ "sum": 5, "to": "x" })));
    assert_eq!(id_of(&pay(&gateway, json!({ "to": "x", "sum": 5 }))), id);
    assert_eq!(approve(&gateway, "admin", &id).json["state"], "approved");
    let answers: Vec<_> = std::thread::scope(|scope| {
        let calls: Vec<_> = (0..20).map(|_| scope.spawn(|| pay(&gateway, json!({ "sum": 5, "to": "x" })))).collect();
        calls.into_iter().map(|call| call.join().unwrap()).collect()
    });
    let (ran, held): (Vec<_>, Vec<_>) = answers.iter().partition(|answer| answer.status == 200);
    assert_eq!((ran.len(), made(&mock)), (1, 1));
    let next = id_of(held[0]);
    assert!(next != id && held.iter().all(|answer| id_of(answer) == next));
    assert_eq!(shown(&gateway, &next)["repeats"], ran[0].json["call"]);
}

#[test]
fn twins_that_wait_share_one_approval_and_ask_no_second() {
    let mock = bank();
    let gateway = start(&mock, WAITS);
    let mut statuses: Vec<_> = std::thread::scope(|scope| {
        let calls: Vec<_> = (0..5).map(|_| scope.spawn(|| pay(&gateway, json!({})))).collect();
        gateway.records_after(5, "held");
        approve(&gateway, "admin", &first_pending(&gateway));
        calls.into_iter().map(|call| call.join().unwrap().status).collect()
    });
    statuses.sort();
    assert_eq!((statuses, made(&mock)), (vec![200, 202, 202, 202, 202], 1));
    assert_eq!(api(&gateway, "admin", "approvals?state=all", None).json["total"], 1);
}

#[test]
fn an_approval_covers_no_other_call() {
    let mock = bank();
    let gateway = start(&mock, "");
    let id = id_of(&pay(&gateway, json!({ "sum": 5, "password": "one" })));
    approve(&gateway, "admin", &id);
    let same = json!({ "sum": 5, "password": "one" });
    let body = json!({ "server": "mock", "tool": "pay", "arguments": same });
    let in_run = http().post(format!("{}/v1/call", gateway.url)).bearer_auth("key-of-bot").header("Toolgate-Run", "r2");
    for other in [
        pay(&gateway, json!({ "sum": 6, "password": "one" })),
        pay(&gateway, json!({ "sum": 5, "password": "two" })),
        gateway.call_as("key-of-bot", "mock", "wipe", same.clone()),
        gateway.call_as("key-of-other", "mock", "pay", same.clone()),
        Response::of(in_run.json(&body)),
    ] {
        assert_ne!(id_of(&other), id);
    }
    assert_eq!((made(&mock), pay(&gateway, same).status), (0, 200));
}

#[test]
fn a_link_that_is_turned_needs_a_new_approval() {
    let mock = bank().tool(crate::rules::on_path(write_tool("write")), |_| text("written"));
    let gateway = Gateway::start(&config(&mock, "resources: { path: Path }", ""), ASK);
    let link = gateway.beside("link");
    let write = |target: &str| {
        std::fs::write(gateway.beside(target), "").unwrap();
        let _ = std::fs::remove_file(&link);
        std::os::unix::fs::symlink(gateway.beside(target), &link).unwrap();
        gateway.call_as("key-of-bot", "mock", "write", json!({ "path": link }))
    };
    let id = id_of(&write("draft.txt"));
    approve(&gateway, "admin", &id);
    assert_ne!(id_of(&write("ledger.txt")), id);
    assert_eq!(write("draft.txt").status, 200);
}

#[test]
fn it_runs_once_across_crashes() {
    let mock = bank();
    let mut gateway = start(&mock, "");
    let id = id_of(&pay(&gateway, json!({})));
    gateway.kill();
    assert_eq!(gateway.run(&["approvals", "approve", &id]).code, 0);
    gateway.restart();
    assert_eq!(pay(&gateway, json!({})).status, 200);
    gateway.kill();
    gateway.restart();
    assert_ne!(id_of(&pay(&gateway, json!({}))), id);
    assert_eq!((made(&mock), &shown(&gateway, &id)["state"]), (1, &json!("spent")));
    assert_eq!(gateway.run(&["audit", "verify"]).code, 0);
}

#[test]
fn a_stop_or_a_tighter_rule_still_wins() {
    let mock = bank();
    let gateway = start(&mock, "");
    let id = id_of(&pay(&gateway, json!({})));
    approve(&gateway, "admin", &id);
    gateway.run(&["stop", "--writes"]);
    assert_eq!(pay(&gateway, json!({})).outcome(), "stopped");
    gateway.run(&["resume"]);
    let reload = |rule: &str, code: &str| {
        gateway.write("policies/main.cedar", &format!("{ASK}{rule}"));
        wait_until("the reload", || gateway.call_as("key-of-bot", "mock", "echo", json!({})).outcome() == code);
    };
    reload("forbid (principal, action, resource);", "forbidden");
    assert_eq!(pay(&gateway, json!({})).outcome(), "forbidden");
    reload("@id(\"also\") forbid (principal, action, resource) unless { context.approved };", "approval_required");
    assert_ne!(id_of(&pay(&gateway, json!({}))), id);
    assert_eq!((made(&mock), &shown(&gateway, &id)["state"]), (0, &json!("withdrawn")));
}

#[test]
fn a_call_that_outgrows_its_approval_while_it_waits_leaves_a_journal_that_verifies() {
    let mock = bank();
    let gateway = start(&mock, WAITS);
    let first = std::thread::scope(|scope| {
        let call = scope.spawn(|| pay(&gateway, json!({})));
        let id = first_pending(&gateway);
        gateway.call_as("key-of-bot", "mock", "echo", json!({}));
        let also = "@id(\"also\") forbid (principal, action, resource) unless { context.approved };";
        gateway.write("policies/main.cedar", &format!("{ASK}{also}"));
        gateway.wait_for_log("reloaded");
        approve(&gateway, "admin", &id);
        refused(&call.join().unwrap(), 202, "no longer covers");
        id
    });
    std::thread::scope(|scope| {
        let call = scope.spawn(|| pay(&gateway, json!({})));
        approve(&gateway, "admin", &first_pending(&gateway));
        assert_eq!(call.join().unwrap().status, 200);
    });
    assert_eq!((made(&mock), &shown(&gateway, &first)["state"]), (1, &json!("withdrawn")));
    assert_eq!(gateway.run(&["audit", "verify"]).code, 0);
}

#[test]
fn a_stop_a_rejection_and_the_end_of_the_run_or_the_gateway_end_the_wait() {
    let mock = bank();
    let mut gateway = start(&mock, WAITS);
    let reject = ["approvals", "reject", "ID", "--reason", "Use the test account."];
    let cases: [(&[&str], _, _); 3] = [
        (&["runs", "end", "@bot/ann"], "approval_required", "was withdrawn"),
        (&reject, "approval_rejected", "Use the test account."),
        (&["stop"], "stopped", "stopped"),
    ];
    for (number, (command, code, message)) in cases.into_iter().enumerate() {
        std::thread::scope(|scope| {
            let call = scope.spawn(|| pay(&gateway, json!({ "number": number })));
            let id = first_pending(&gateway);
            let command: Vec<_> = command.iter().map(|word| if *word == "ID" { id.as_str() } else { word }).collect();
            assert_eq!(gateway.run(&command).code, 0);
            let answer = call.join().unwrap();
            assert!(answer.json["code"] == code && answer.text.contains(message), "{}", answer.text);
        });
    }
    gateway.run(&["resume"]);
    std::thread::scope(|scope| {
        let call = scope.spawn(|| pay(&gateway, json!({})));
        gateway.records_after(4, "held");
        gateway.signal(rustix::process::Signal::TERM);
        id_of(&call.join().unwrap());
    });
    gateway.wait();
    gateway.restart();
    refused(&pay(&gateway, json!({ "number": 1 })), 403, "Use the test account.");
    assert_eq!(made(&mock), 0);
}

#[test]
fn a_rejected_approval_keeps_the_digest_that_was_recorded() {
    let gateway = start(&bank(), "");
    let id = id_of(&pay(&gateway, json!({})));
    let before = shown(&gateway, &id);
    assert_eq!(gateway.run(&["approvals", "reject", &id]).code, 0);
    let after = shown(&gateway, &id);
    assert_eq!((&after["digest"], &after["expires"]), (&before["digest"], &before["expires"]));
    refused(&pay(&gateway, json!({})), 403, "approval_rejected");
}

#[test]
fn an_expired_or_unknown_approval_says_so() {
    let mock = bank();
    let gateway = start(&mock, "approvals: { wait: 100s, expire: 1s }");
    let answer = pay(&gateway, json!({}));
    refused(&answer, 202, "has expired");
    let late = gateway.run(&["approvals", "approve", &id_of(&answer)]);
    assert!(late.code == 2 && late.stderr.contains("expired at"), "{late:?}");
    assert!(gateway.records_after(1, "approval_closed").iter().any(|record| record["cause"] == "expired"));
    for id in ["01ARZ3NDEKTSV4RRFFQ69G5FAV", "nonsense"] {
        assert!(gateway.run(&["approvals", "reject", id]).stderr.contains("there is no approval"));
    }
}

#[test]
fn the_inbox_cannot_be_flooded() {
    let mock = bank();
    let gateway = start(&mock, "approvals: { wait: 0s, max_per_run: 2, max_per_agent: 3, max_open: 4 }");
    let ask = |agent: &str, run: Option<&str>, number: u8| {
        let request = http().post(format!("{}/v1/call", gateway.url)).bearer_auth(format!("key-of-{agent}"));
        let request = run.into_iter().fold(request, |request, run| request.header("Toolgate-Run", run));
        Response::of(request.json(&json!({ "server": "mock", "tool": "pay", "arguments": { "number": number } })))
    };
    let first = id_of(&ask("bot", None, 1));
    id_of(&ask("bot", None, 2));
    refused(&ask("bot", None, 3), 403, "this run has as many");
    assert_eq!(id_of(&ask("bot", None, 1)), first);
    id_of(&ask("bot", Some("second"), 1));
    refused(&ask("bot", Some("third"), 1), 403, "this agent has as many");
    id_of(&ask("other", None, 1));
    refused(&ask("other", None, 2), 403, "the gateway has as many");
    gateway.run(&["approvals", "reject", &first]);
    id_of(&ask("other", None, 2));
}

#[test]
fn log_only_mode_opens_none() {
    let mock = bank();
    let gateway = start(&mock, &format!("mode: log-only\n{WAITS}"));
    let answer = pay(&gateway, json!({}));
    assert_eq!((answer.status, &answer.json["decision"]), (200, &json!("hold")));
    assert_eq!(api(&gateway, "admin", "approvals?state=all", None).json["total"], 0);
}

#[test]
fn arguments_are_shown_whole_and_secrets_are_not_stored() {
    let mock = bank();
    let mut gateway = start(&mock, "");
    let long = format!("{}\u{202e}\u{1b}[2J the end", "x".repeat(200_000));
    let arguments = json!({ "password": "hunter2-in-clear", "note": "key-of-other", "text": long });
    let id = id_of(&pay(&gateway, arguments.clone()));
    let view = shown(&gateway, &id);
    let whole: Value = serde_json::from_str(view["arguments"].as_str().unwrap()).unwrap();
    assert_eq!(whole, json!({ "password": "hunter2-in-clear", "note": "[redacted]", "text": long }));
    assert_eq!((&view["whole"], &view["has_secret"]), (&json!(true), &json!(true)));
    let printed = gateway.run(&["approvals", "show", &id]).stdout;
    assert!(printed.contains(r"x\u202e\u001b[2J the end") && printed.len() > 200_000);

    gateway.terminate();
    assert!(!gateway.stored_text().contains("hunter2"));
    gateway.restart();
    // Replicas keep the arguments encrypted, for each other.
    if gateway.database().is_none() {
        refused(&approve(&gateway, "admin", &id), 409, "once the agent has sent it again");
    }
    assert_eq!(id_of(&pay(&gateway, arguments.clone())), id);
    assert_eq!(approve(&gateway, "admin", &id).status, 200);
    assert_eq!(pay(&gateway, arguments).status, 200);
    assert_eq!(gateway.run(&["audit", "verify"]).code, 0);
}
