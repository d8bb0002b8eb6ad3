//! A call that a hook has announced is decided again when it arrives, and charged once.

use super::*;

/// A gateway for the agent `coder`, in front of a server with the reads `echo` and `browse` and the write `save`.
struct Bench {
    gateway: Gateway,
    mock: Mock,
}

impl Bench {
    fn start(agent: &str, policy: &str) -> Self {
        let mock = Mock::http(Era::Modern).tool(read_tool("browse"), |_| text("a page"));
        let gateway = Gateway::start(&Self::config(&mock, agent), &format!("{PERMIT_ALL}{policy}"));
        Self { gateway, mock }
    }

    fn config(mock: &Mock, agent: &str) -> String {
        format!(
            "allow_writes: true\nagents:\n  coder: {{ key: {KEY}, names_runs: true, {agent} }}\n  other: {{ key: other }}\n\
             servers:\n  mock: {{ {}, tools: {{ browse: {{ labels: [untrusted] }} }} }}",
            mock.reach()
        )
    }

    fn reload(&self, config: &str) {
        let before = self.gateway.stderr().matches("reloaded").count();
        self.gateway.write_config(config);
        wait_until("the reload", || self.gateway.stderr().matches("reloaded").count() > before);
    }

    fn set_agent(&self, agent: &str) {
        self.reload(&Self::config(&self.mock, agent));
    }

    fn hook(&self, key: &str, tool: &str, number: u8) -> Value {
        let event = json!({
            "phase": "before", "session": "session", "id": format!("{tool}-{number}"), "mcp": true,
            "server": "mock", "tool": tool, "arguments": { "number": number },
        });
        self.gateway.post("/v1/hook", Some(key), event.to_string()).json
    }

    #[track_caller]
    fn announce(&self, tool: &str, number: u8) {
        let answer = self.hook(KEY, tool, number);
        assert_eq!(answer["decision"], true, "{answer}");
    }

    fn arrive(&self, tool: &str, number: u8) -> String {
        self.gateway.call_as(KEY, "mock", tool, json!({ "number": number })).outcome()
    }

    fn made(&self) -> usize {
        self.mock.seen("tools/call").len()
    }

    fn counted(&self) -> Value {
        let listed = self.gateway.run(&["runs", "--format", "json"]).stdout;
        let listed: Value = serde_json::from_str(&listed).unwrap();
        listed["runs"].as_array().unwrap().iter().find(|run| run["run"] == "session").unwrap()["calls"].clone()
    }

    /// Ends the gateway, and checks that a replay comes to the same decisions.
    #[track_caller]
    fn replay(mut self) {
        self.gateway.terminate();
        let replayed = self.gateway.run(&["replay"]);
        assert_eq!(replayed.code, 0, "{replayed:?}");
    }
}

fn forbid(tool: &str, condition: &str) -> String {
    format!(r#"forbid (principal, action == Action::"mock/{tool}", resource) {condition};"#)
}

#[test]
fn an_announcement_waits_in_the_store_that_the_suite_runs_on() {
    let bench = Bench::start("", "");
    bench.announce("save", 1);
    assert_eq!(bench.gateway.beside("state").join("journal.db").exists(), !Database::is_default());
    assert_eq!(bench.gateway.stored_text().contains("awaited"), Database::is_default());
    assert_eq!((bench.arrive("save", 1).as_str(), bench.counted()), ("allow", json!(1)));
}

#[test]
fn what_was_only_logged_is_refused_once_the_mode_enforces() {
    let cases = [
        ("", forbid("save", ""), "forbidden"),
        ("", forbid("save", "unless { context.approved }"), "approval_required"),
        ("budget: { calls: 1 }", String::new(), "budget_exhausted"),
        ("budget: { sums: { all: { tools: ['*'], argument: number, max: 2 } } }", String::new(), "budget_exhausted"),
        ("rate: 1/1h", String::new(), "rate_limited"),
    ];
    for (limit, policy, refusal) in cases {
        let bench = Bench::start(&format!("mode: log-only, {limit}"), &policy);
        bench.announce("echo", 1);
        bench.announce("save", 2);
        bench.set_agent(limit);
        assert_eq!((bench.arrive("save", 2).as_str(), bench.made()), (refusal, 0), "{limit}{policy}");
    }
}

#[test]
fn a_sub_agent_s_announcement_ends_with_its_run() {
    let bench = Bench::start("", "");
    let child = bench.gateway.post("/v1/agents", Some(KEY), r#"{"name":"child"}"#).json;
    let key = child["key"].as_str().unwrap();
    assert_eq!(bench.hook(key, "save", 1)["decision"], true);
    assert_eq!(bench.gateway.run(&["runs", "end", child["run"].as_str().unwrap()]).code, 0);
    assert_eq!(bench.gateway.call_as(key, "mock", "save", json!({ "number": 1 })).outcome(), "stopped");
    assert_eq!(bench.made(), 0);
}

#[test]
fn a_label_that_the_run_has_gained_since_applies() {
    let bench = Bench::start("", &forbid("save", r#"when { context.run.labels.contains("untrusted") }"#));
    bench.announce("save", 1);
    bench.announce("browse", 2);
    assert_eq!((bench.arrive("save", 1).as_str(), bench.made()), ("forbidden", 0));

    let records = bench.gateway.records_after(1, "executed");
    let (first, again) = (records.iter().find(|it| it["tool"] == "save").unwrap(), last(&records, "requested"));
    assert_eq!((&again["continues"], &again["announced"]), (&first["call"], &json!(true)));
    assert_eq!(last(&records, "executed")["outcome"], "cancelled");
    bench.replay();
}

#[test]
fn time_that_has_passed_since_applies() {
    let cases = [
        ("", forbid("save", "when { context.run.seconds >= 1 }"), "forbidden"),
        ("budget: { duration: 1s }", String::new(), "budget_exhausted"),
    ];
    for (limit, policy, refusal) in cases {
        let bench = Bench::start(limit, &policy);
        bench.announce("save", 1);
        std::thread::sleep(std::time::Duration::from_millis(1100));
        assert_eq!(bench.arrive("save", 1), refusal);
    }
}

#[test]
fn an_agent_that_was_removed_since_is_refused() {
    let bench = Bench::start("", "");
    bench.announce("save", 1);
    bench.reload(&Bench::config(&bench.mock, "").replace("coder: { key: ", "successor: { key: new-"));
    assert_eq!((bench.gateway.call_as(KEY, "mock", "save", json!({ "number": 1 })).status, bench.made()), (401, 0));
}

#[test]
fn it_is_not_refused_for_what_its_own_announcement_has_spent_or_brought() {
    let sums = "sums: { all: { tools: ['*'], argument: number, max: 5 } }";
    let limits = format!("rate: 1/1h, budget: {{ calls: 1, repeats: 0, {sums} }}");
    let own = "when { context.run.calls > 0 || context.run.repeats > 0 || !context.run.labels.isEmpty() \
        || !context.run.called.isEmpty() }";
    let bench = Bench::start(&limits, &forbid("browse", own));
    bench.announce("browse", 5);
    bench.set_agent(&format!("{limits}, owner: ann"));
    assert_eq!((bench.arrive("browse", 5).as_str(), bench.counted()), ("allow", json!(1)));
    bench.replay();
}

#[test]
fn calls_that_were_announced_together_keep_their_places_in_a_budget() {
    let bench = Bench::start("rate: 3/1h, budget: { calls: 2, except: { mock/save: 1 } }", "");
    let calls = [("echo", 1), ("echo", 2), ("save", 3)];
    for (tool, number) in calls {
        bench.announce(tool, number);
    }
    assert_eq!(calls.map(|(tool, number)| bench.arrive(tool, number)), ["allow"; 3]);
    assert_eq!((bench.counted(), &bench.hook(KEY, "save", 4)["decision"]), (json!(3), &json!(false)));
    assert_eq!(events(&bench.gateway.records_after(3, "executed")).iter().filter(|it| **it == "requested").count(), 4);
}

#[test]
fn the_approval_that_the_hook_spent_covers_the_call_until_another_policy_holds_it() {
    let ask = format!(r#"@id("ask") {}"#, forbid("save", "unless { context.approved }"));
    let again = forbid("save", r#"when { context.run.labels.contains("untrusted") } unless { context.approved }"#);
    let bench = Bench::start("", &format!("{ask}{again}"));
    for number in [1, 2] {
        let held = bench.hook(KEY, "save", number);
        let approved = bench.gateway.run(&["approvals", "approve", held["context"]["approval"].as_str().unwrap()]);
        assert_eq!(approved.code, 0, "{approved:?}");
        bench.announce("save", number);
    }
    assert_eq!([bench.arrive("save", 1), bench.arrive("save", 1)], ["allow", "approval_required"]);
    bench.announce("browse", 3);
    assert_eq!((bench.arrive("save", 2).as_str(), bench.made()), ("approval_required", 1));
}

#[test]
fn a_secret_in_the_result_of_a_call_that_is_no_longer_open_labels_the_run() {
    let bench = Bench::start("", &forbid("save", r#"when { context.run.labels.contains("sensitive") }"#));
    bench.announce("echo", 1);
    let token = format!("ghp_{}", "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6");
    let after = json!({ "phase": "after", "session": "session", "id": "given-up", "outcome": "ok", "result": token });
    assert_eq!(bench.gateway.post("/v1/hook", Some(KEY), after.to_string()).status, 200);
    assert_eq!(bench.hook(KEY, "save", 2)["context"]["code"], "forbidden");
    bench.replay();
}
