//! One agent cannot use up a pool that others need.

use toolgate_core::policy::state::PoolUsage;

use super::*;

/// How many the owner gets of a pool in which one alone gets 96.
fn take_all(holdings: &mut PoolUsage, owner: &str) -> usize {
    let mut taken = 0;
    while holdings.has_room(owner, 96) {
        holdings.add(owner, 1);
        taken += 1;
    }
    taken
}

#[test]
fn each_greedy_owner_leaves_room_for_the_next() {
    let holdings = &mut PoolUsage::default();
    assert_eq!(["@a", "@b", "@c"].map(|owner| take_all(holdings, owner)), [96, 48, 24]);
    holdings.remove("@a", 96);
    assert_eq!((holdings.total(), holdings.held_by("@a")), (72, (0, 0)));

    let holdings = &mut PoolUsage::default();
    let by_users: Vec<_> = (0..100).map(|user| take_all(holdings, &format!("@a/{user}"))).collect();
    assert_eq!((&by_users[..2], holdings.total()), (&[96, 32][..], 144));
    assert_eq!(take_all(holdings, "@b"), 24);
}

#[test]
fn an_agent_that_names_runs_with_denied_calls_leaves_room_for_others() {
    let mock = Mock::http(Era::Modern);
    let agents = "agents: { greedy: { key: key-of-greedy, names_runs: true }, b: { key: key-of-b, names_runs: true } }";
    let mut gateway = Gateway::start(&format!("runs: {{ max: 10 }}\n{agents}\n{}", mock.config()), PERMIT_ALL);
    let outcomes: Vec<_> = (0..11).map(|run| gateway.outcome(&format!("greedy in run-{run}"), "save")).collect();
    assert_eq!(outcomes[9..], ["writes_off", "rate_limited"]);
    assert_eq!(["b in first", "b", "greedy"].map(|who| gateway.outcome(who, "echo")), ["allow"; 3]);

    gateway.restart();
    assert_eq!(["greedy in more", "b in second"].map(|who| gateway.outcome(who, "echo")), ["rate_limited", "allow"]);
    for run in 0..6 {
        assert_eq!(gateway.run(&["runs", "end", &format!("run-{run}")]).code, 0);
    }
    wait_until("room for a run", || gateway.outcome("greedy in more", "echo") == "allow");
}

#[test]
fn an_agent_that_leaves_its_share_of_stamps_leaves_room_for_others() {
    let paths = json!({ "paths": { "type": "array", "items": { "type": "string" } } });
    let mock = Mock::http(Era::Modern);
    mock.tool(with_arguments(write_tool("write"), paths.clone()), |_| text("written"));
    mock.tool(with_arguments(read_tool("read"), paths), |_| text("read"));
    let labels: Vec<_> = (0..50).map(|number| format!("label-{number}")).collect();
    let tools = format!("echo: {{ labels: {} }}, write: {{ carries_labels: true }}", json!(labels));
    let server = format!("local: false, resources: {{ paths: Path }}, tools: {{ {tools} }}");
    let gateway = start(&mock, &server, &[("greedy", "names_runs: true"), ("b", ""), ("reader", "")], PERMIT_ALL);
    let write = |who: &str, paths: &[String]| gateway.by(who, "write", json!({ "paths": paths })).outcome();
    assert_eq!(["greedy", "b"].map(|who| gateway.outcome(who, "echo")), ["allow"; 2]);
    for folder in 0..25 {
        let paths: Vec<_> = (0..200).map(|file| format!("/{folder}/{file}")).collect();
        assert_eq!(write("greedy", &paths), "allow");
    }

    let (old, new) = ("/0/0".to_owned(), "/new".to_owned());
    assert_eq!(write("greedy", std::slice::from_ref(&new)), "budget_exhausted");
    assert_eq!(write("greedy", std::slice::from_ref(&old)), "allow");
    // A run with no labels yet would inherit them from the first path, and stamp the second.
    assert_eq!(write("greedy in fresh", &[old.clone(), new]), "budget_exhausted");
    assert_eq!(write("b", &["/of-b".to_owned()]), "allow");
    assert_eq!(gateway.by("reader", "read", json!({ "paths": [old] })).outcome(), "allow");
    let reader = gateway.command_json(&["runs", "--agent", "reader"]);
    assert_eq!(reader["runs"][0]["labels"].as_array().unwrap().len(), 50);
}

#[test]
#[ignore = "slow: it sends 137 MB"]
fn an_agent_that_leaves_calls_open_through_sub_agents_costs_no_other_its_call() {
    let gateway = start(&Mock::http(Era::Modern), "", &[("greedy", ""), ("b", "")], PERMIT_ALL);
    let hook = |key: &str, phase: &str, id: usize, megabytes: usize| {
        let event = json!({
            "phase": phase, "session": "session", "id": id.to_string(), "outcome": "ok", "mcp": true,
            "server": "mock", "tool": "echo", "arguments": { "text": " ".repeat(megabytes << 20) },
        });
        gateway.post("/v1/hook", Some(key), event.to_string()).json
    };
    let call = hook("key-of-b", "before", 0, 9)["context"]["call"].clone();
    for number in 0..16 {
        let name = json!({ "name": format!("child-{number}") }).to_string();
        let child = gateway.post("/v1/agents", Some("key-of-greedy"), name).json;
        assert_eq!(hook(child["key"].as_str().unwrap(), "before", number, 8)["decision"], true);
    }
    assert_eq!(hook("key-of-b", "after", 0, 0), json!({ "call": call }));
}
