//! Filters, following and OCSF.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::*;

#[test]
fn filters_combine_and_an_export_can_go_on() {
    let mock = Mock::http(Era::Modern);
    let config = format!("{}agents:\n  a: {{ key: key-of-a, user: u }}\n  b: {{ key: key-of-b }}", mock.config());
    let gateway = Gateway::start(&config, ONLY_ECHO);
    for (key, tool) in [("key-of-a", "save"), ("key-of-a", "echo"), ("key-of-b", "echo")] {
        gateway.call_as(key, "mock", tool, json!({}));
    }
    let records = gateway.records_after(2, "executed");
    let after = records[5]["seq"].to_string();
    for (options, count) in [
        (&["--user", "u"][..], 5),
        (&["--user", "u", "--tool", "echo", "--server", "mock"], 3),
        (&["--server", "other"], 0),
        (&["--event", "denied,permitted"], 3),
        (&["--policy", "echo"], 2),
        (&["--after", &after], 2),
    ] {
        assert_eq!(exported(&gateway, options).len(), count, "{options:?}");
    }
    assert_eq!(gateway.run(&["audit", "export", "--after", "9000"]).code, 2);
}

#[test]
fn following_prints_each_record_once_across_a_restart() {
    let mock = Mock::http(Era::Modern);
    let mut gateway = Project::new(&mock.config(), PERMIT_ALL).on_sqlite().serve();
    let mut command = gateway.command(&["audit", "export", "--follow", "--agent", "local"]);
    let mut follower = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (sender, lines) = std::sync::mpsc::channel();
    let pipe = BufReader::new(follower.stdout.take().unwrap());
    std::thread::spawn(move || pipe.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    let mut followed = Vec::new();
    for _ in 0..2 {
        gateway.call("mock", "echo", json!({}));
        followed.extend((0..3).map(|_| serde_json::from_str::<Value>(&lines.recv_timeout(PATIENCE).unwrap()).unwrap()));
        gateway.restart();
    }
    assert_eq!(followed, gateway.records());
    std::fs::remove_file(gateway.beside("state/journal.db")).unwrap();
    assert_eq!(wait_for("the follower to end", || follower.try_wait().unwrap()).code(), Some(2));
}

#[test]
fn ocsf_events_have_what_their_class_requires() {
    let mock = Mock::http(Era::Modern);
    let gateway = Gateway::start(&format!("{}agents:\n  a: {{ key: key-of-a, user: u }}", mock.config()), ONLY_ECHO);
    gateway.call_as("key-of-a", "mock", "save", json!({}));
    gateway.call_as("key-of-a", "mock", "echo", json!({ "text": "\u{202e}" }));
    gateway.records_after(1, "executed");
    let events = exported(&gateway, &["--all", "--format", "ocsf"]);
    for (event, seq) in events.iter().zip(1..) {
        let texts =
            ["/metadata/version", "/metadata/product/name", "/actor/app_name", "/api/operation", "/src_endpoint/name"];
        assert!(texts.iter().all(|path| event.pointer(path).is_some_and(Value::is_string)), "{event}");
        assert!(event["time"].is_i64() && event["severity_id"].is_i64() && !event.to_string().contains(":null"));
        assert_eq!([&event["category_uid"], &event["class_uid"], &event["metadata"]["sequence"]], [6, 6003, seq]);
        assert_eq!(event["type_uid"], 600_300 + event["activity_id"].as_i64().unwrap());
    }
    let last = |name: &str| events.iter().rfind(|event| event["metadata"]["event_code"] == name).unwrap();
    let denied = last("denied");
    assert_eq!([&denied["action_id"], &denied["disposition_id"], &denied["status_id"]], [2, 2, 2]);
    assert_eq!([&denied["actor"]["user"]["name"], &denied["api"]["operation"]], ["u", "save"]);
    assert_eq!(last("permitted")["authorizations"][0]["policy"]["uid"], "echo");
    assert!(last("requested")["unmapped"]["arguments"].is_string() && last("executed")["status_id"] == 1);
    assert!(gateway.run(&["audit", "export", "--format", "ocsf"]).stdout.is_ascii());
}
