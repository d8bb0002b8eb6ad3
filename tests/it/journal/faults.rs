//! Crashes, disks that fail, and stores that are not ours to write.

use std::collections::HashSet;
use std::sync::{Arc, Barrier};

use super::*;

fn writing(mock: &Mock) -> Gateway {
    Project::new(&format!("allow_writes: true\n{}", mock.config()), PERMIT_ALL).on_sqlite().serve()
}

#[test]
fn after_sigkill_under_load_every_write_seen_upstream_has_its_record() {
    let mock = Mock::http(Era::Modern);
    let mut gateway = writing(&mock);
    for round in 1..=3 {
        let url = format!("{}/v1/call", gateway.url);
        std::thread::scope(|scope| {
            for caller in 0..8 {
                let save = |n| json!({ "server": "mock", "tool": "save", "arguments": { "text": format!("{n:?}") } });
                let url = &url;
                scope.spawn(move || (0..).find(|n| http().post(url).json(&save((round, caller, *n))).send().is_err()));
            }
            wait_until("load", || mock.seen("tools/call").len() >= round * 150);
            gateway.kill();
        });
        assert_intact(&gateway);
        gateway.restart();
    }

    let records = gateway.records();
    let requested = records.iter().filter(|record| record["event"] == "requested");
    let mut recorded = HashSet::new();
    for request in requested {
        assert_eq!(story(&records, &request["call"]), ["requested", "permitted", "executed"]);
        recorded.insert(request["arguments"]["text"].as_str().unwrap());
    }
    for seen in mock.seen("tools/call") {
        assert!(recorded.contains(seen.message["params"]["arguments"]["text"].as_str().unwrap()), "{}", seen.text);
    }
    assert_intact(&gateway);
}

#[test]
fn a_call_cut_off_by_a_crash_is_settled_as_unknown() {
    let mock = Mock::http(Era::Modern).tool(write_tool("hang"), |call| {
        call.until_cancelled();
        Reply::Nothing
    });
    let mut gateway = writing(&mock);
    let request = http().post(format!("{}/v1/call", gateway.url)).json(&json!({ "server": "mock", "tool": "hang" }));
    let caller = std::thread::spawn(move || request.send());
    mock.wait_for("tools/call");
    gateway.kill();
    assert!(caller.join().unwrap().is_err());
    gateway.restart();

    let records = gateway.records();
    let last = records.iter().rfind(|record| record["tool"] == "hang").unwrap();
    assert_eq!(story(&records, &last["call"]), ["requested", "permitted", "executed"]);
    assert_eq!(last["outcome"], "unknown");
}

/// `fail` makes the journal unwritable, and returns what mends it.
fn refuses_then_recovers<Mend: FnOnce()>(fail: impl FnOnce(&Gateway) -> Mend) {
    let release = Arc::new(Barrier::new(2));
    let held = release.clone();
    let mock = Mock::http(Era::Modern).tool(write_tool("slow"), move |_| {
        held.wait();
        text("done")
    });
    let gateway = writing(&mock);
    let request = http().post(format!("{}/v1/call", gateway.url)).json(&json!({ "server": "mock", "tool": "slow" }));
    let slow = std::thread::spawn(move || Response::of(request));
    mock.wait_for("tools/call");

    let mend = fail(&gateway);
    for tool in ["save", "echo"] {
        assert_eq!(gateway.call("mock", tool, json!({})).json["code"], "journal_unavailable", "{tool}");
    }
    assert_eq!(mock.seen("tools/call").len(), 1);
    assert_eq!(gateway.get("/readyz", None).status, 503);
    assert!(metrics(&gateway).contains("toolgate_journal_healthy 0\n"));
    release.wait();
    let slow = slow.join().unwrap();
    assert_eq!(slow.status, 200);

    mend();
    wait_until("recovery", || gateway.get("/readyz", None).status == 200);
    assert_eq!(gateway.call("mock", "save", json!({})).status, 200);
    let records = gateway.records_after(3, "executed");
    assert_eq!(record(&records, &slow.json["call"], "executed")["outcome"], "ok");
    let saves = records.iter().filter(|record| record["tool"] == "save" && record["event"] == "executed");
    assert_eq!(saves.map(|record| &record["outcome"]).collect::<Vec<_>>(), ["failed", "ok"]);
    assert_intact(&gateway);
}

#[test]
fn a_journal_locked_by_a_stranger_refuses_calls_until_it_is_free() {
    refuses_then_recovers(|gateway| {
        let stranger = database(gateway);
        stranger.execute_batch("BEGIN IMMEDIATE").unwrap();
        move || drop(stranger)
    });
}

#[test]
fn no_read_gets_labelled_data_before_a_parallel_read_has_its_label_on_disk() {
    let tools = "tools: { echo: { labels: [sensitive] }, save: { carries_labels: true } }";
    for tool in ["echo", "stamped"] {
        let mock = Mock::http(Era::Modern).tool(read_tool("stamped"), |_| text("secret"));
        let agents = "agents: { writer: { key: key-of-writer }, reader: { key: key-of-reader } }";
        let config = format!("allow_writes: true\n{agents}\nservers:\n  mock: {{ {}, {tools} }}\n", mock.reach());
        let gateway = Project::new(&config, PERMIT_ALL).on_sqlite().serve();
        let url = format!("{}/v1/call", gateway.url);
        let call = |key, tool| http().post(&url).bearer_auth(key).json(&json!({ "server": "mock", "tool": tool }));
        for stamping in ["echo", "save"] {
            assert_eq!(Response::of(call("key-of-writer", stamping)).status, 200);
        }
        gateway.records_after(2, "executed");

        let stranger = database(&gateway);
        stranger.execute_batch("BEGIN IMMEDIATE").unwrap();
        let reads: Vec<_> = (0..4).map(|_| call("key-of-reader", tool)).collect();
        std::thread::scope(|scope| {
            for read in reads {
                scope.spawn(move || assert_eq!(Response::of(read).json["code"], "journal_unavailable", "{tool}"));
            }
        });
        assert_eq!(mock.seen("tools/call").len(), 2);
    }
}

#[test]
fn a_journal_that_was_moved_away_refuses_calls_until_it_is_back() {
    refuses_then_recovers(|gateway| {
        let (home, away) = (gateway.beside("state/journal.db"), gateway.beside("away.db"));
        std::fs::rename(&home, &away).unwrap();
        move || std::fs::rename(away, home).unwrap()
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_disk_that_takes_no_more_refuses_calls_until_it_does() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    refuses_then_recovers(|gateway| {
        let (pid, usual) = (Pid::from_raw(gateway.pid() as i32), getrlimit(Resource::Fsize));
        prlimit(pid, Resource::Fsize, Rlimit { current: Some(0), ..usual }).unwrap();
        move || _ = prlimit(pid, Resource::Fsize, usual).unwrap()
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_gateway_that_loses_records_at_its_end_says_so_in_its_status() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    let mock = Mock::http(Era::Modern);
    let mut gateway = writing(&mock);
    let full = Rlimit { current: Some(0), ..getrlimit(Resource::Fsize) };
    prlimit(Pid::from_raw(gateway.pid() as i32), Resource::Fsize, full).unwrap();
    assert_eq!(gateway.call("mock", "save", json!({})).json["code"], "journal_unavailable");
    assert_eq!(gateway.terminate().code(), Some(2));
    gateway.wait_for_log("records could not be written to the journal");
}

#[test]
fn a_second_gateway_cannot_have_the_state() {
    let mock = Mock::http(Era::Modern);
    let gateway = writing(&mock);
    let second = gateway.run(&["serve"]);
    assert!(second.code == 2 && second.stderr.contains("another toolgate is using"), "{second:?}");
    assert_eq!(gateway.call("mock", "save", json!({})).status, 200);
}

#[test]
fn a_newer_or_foreign_store_is_refused_and_left_untouched() {
    let mock = Mock::http(Era::Modern);
    let mut gateway = writing(&mock);
    gateway.terminate();
    for (change, cause) in [("user_version = 2", "a newer toolgate"), ("application_id = 7", "not a toolgate journal")]
    {
        database(&gateway).execute_batch(&format!("PRAGMA {change}")).unwrap();
        let before = std::fs::read(gateway.beside("state/journal.db")).unwrap();
        for command in [&["serve"][..], &["audit", "export"], &["audit", "verify"]] {
            let output = gateway.run(command);
            assert!(output.code == 2 && output.stderr.contains(cause), "{output:?}");
        }
        assert!(std::fs::read(gateway.beside("state/journal.db")).unwrap() == before);
    }
}
