use std::sync::{Arc, Barrier};

use super::*;

#[test]
fn overwritten_and_renamed_files_apply_to_open_sessions_and_a_broken_one_does_not() {
    let mock = Mock::stdio(Era::Legacy);
    let gateway = Gateway::start(&mock.config(), "");
    let client = gateway.client(Era::Legacy, "mock");
    let code = |tool: &str| code_of(&client.call(tool, json!({}))).to_owned();
    let is_allowed = |tool: &str| client.call(tool, json!({}))["result"]["isError"] != true;
    assert_eq!(code("echo"), "no_permit");

    gateway.write("policies/team/new.cedar", "permit (principal in Group::\"all\", action, resource);");
    gateway.write(
        "policies/.draft",
        r#"[{"uid": {"type": "Agent", "id": "local"}, "parents": [{"type": "Group", "id": "all"}]}]"#,
    );
    std::fs::rename(gateway.path("policies/.draft"), gateway.path("policies/entities.json")).unwrap();
    wait_until("the new files apply", || is_allowed("echo"));
    gateway.write_config(&format!("{}\nallow_writes: true", mock.config()));
    wait_until("the config applies", || is_allowed("save"));
    assert_eq!(mock.seen("initialize").len(), 1, "the child was restarted");

    gateway.write("policies/team/new.cedar", "\npermit (principal, action resource);");
    gateway.wait_for_log("policies/team/new.cedar:2:");
    assert!(is_allowed("save"));
    std::fs::remove_file(gateway.path("policies/team/new.cedar")).unwrap();
    wait_until("the removal applies", || !is_allowed("echo"));
}

/// A server whose tool `slow` answers only when the barrier is passed.
fn slow() -> (Mock, Arc<Barrier>) {
    let barrier = Arc::new(Barrier::new(2));
    let held = barrier.clone();
    let mock = Mock::stdio(Era::Modern).tool(read_tool("slow"), move |_| {
        held.wait();
        text("finished")
    });
    (mock, barrier)
}

#[test]
fn a_call_that_waits_for_a_server_is_not_sent_there_under_the_rules_for_its_replacement() {
    let with_save = || Mock::stdio(Era::Legacy).tool(write_tool("save"), |_| text("saved"));
    let (old, new) = (with_save(), with_save());
    let gateway = Gateway::start(&old.config(), PERMIT_ALL);
    assert_eq!(gateway.call("mock", "save", json!({})).outcome(), "writes_off");
    let (listings, barrier) = (old.seen("tools/list").len(), Arc::new(Barrier::new(2)));
    let held = barrier.clone();
    old.on("tools/list", move |_| {
        held.wait();
        Reply::Result(json!({ "tools": [write_tool("save")] }))
    });
    old.notify("notifications/tools/list_changed", json!({}));
    wait_until("the tools are listed again", || old.seen("tools/list").len() > listings);
    std::thread::scope(|scope| {
        let call = scope.spawn(|| gateway.call("mock", "save", json!({})));
        std::thread::sleep(std::time::Duration::from_millis(300));
        gateway.write_config(&format!("{}\nallow_writes: true", new.config()));
        new.wait_for("tools/list");
        barrier.wait();
        call.join().unwrap();
    });
    assert!(old.seen("tools/call").is_empty());
    wait_until("the new server takes writes", || gateway.call("mock", "save", json!({})).outcome() == "allow");
}

#[test]
fn a_server_that_a_reload_replaces_finishes_its_calls() {
    let ((old, barrier), new) = (slow(), Mock::http(Era::Legacy).tool(read_tool("echo"), |_| text("from the new one")));
    let gateway = Gateway::start(&old.config(), PERMIT_ALL);
    std::thread::scope(|scope| {
        let call = scope.spawn(|| gateway.call("mock", "slow", json!({})));
        old.wait_for("tools/call");
        gateway.write_config(&new.config());
        wait_until("the new server answers", || {
            gateway.call("mock", "echo", json!({})).text.contains("from the new one")
        });
        barrier.wait();
        assert!(call.join().unwrap().text.contains("finished"));
    });
    wait_until("the old child has ended", || old.links() == 0);
}

#[test]
fn shutdown_lets_calls_finish_and_records_them() {
    let (mock, barrier) = slow();
    let mut gateway = Gateway::start(&mock.config(), PERMIT_ALL);
    std::thread::scope(|scope| {
        let call = scope.spawn(|| gateway.call("mock", "slow", json!({})));
        mock.wait_for("tools/call");
        gateway.signal(rustix::process::Signal::TERM);
        wait_until("new connections are refused", || {
            std::net::TcpStream::connect(gateway.url.trim_start_matches("http://")).is_err()
        });
        barrier.wait();
        assert!(call.join().unwrap().text.contains("finished"));
    });
    assert!(gateway.wait().success());
    assert_eq!(gateway.records().last().unwrap()["outcome"], "ok");
}

const NO_ECHO: &str = r#"forbid (principal, action == Action::"mock/echo", resource);"#;

#[cfg(target_os = "linux")]
#[test]
fn a_file_is_not_loaded_while_it_is_open_for_writing() {
    use std::io::Write;

    let mock = Mock::http(Era::Modern);
    let project = Project::new(&mock.config(), PERMIT_ALL);
    project.write("policies/forbids.cedar", NO_ECHO);
    let gateway = project.serve();
    let mut file = std::fs::File::create(gateway.path("policies/forbids.cedar")).unwrap();
    gateway.signal(rustix::process::Signal::HUP);
    wait_until("the gateway says why it waits", || {
        assert_eq!(outcome(&gateway, "echo", json!({})), "forbidden");
        gateway.stderr().contains("forbids.cedar is still open for writing")
    });
    file.write_all(NO_ECHO.replace("echo", "save").as_bytes()).unwrap();
    drop(file);
    wait_until("the closed file applies", || outcome(&gateway, "echo", json!({})) == "allow");
    assert_eq!(gateway.run(&["ready", "--strict", "--wait", "60s"]).stdout, "ready\n");
}

#[cfg(target_os = "linux")]
#[test]
fn the_config_the_entities_and_the_pins_are_not_loaded_while_they_are_open_for_writing() {
    use std::io::Write;

    let check = |name: &str| {
        let mock = Mock::http(Era::Modern);
        let project = Project::new(&mock.config(), PERMIT_ALL);
        project.write("policies/entities.json", "[]");
        assert_eq!(project.run(&["sync"]).code, 0);
        let gateway = project.serve();
        let mut file = std::fs::File::options().append(true).open(gateway.path(name)).unwrap();
        file.write_all(b"\n").unwrap();
        gateway.write("policies/forbids.cedar", NO_ECHO);
        gateway.wait_for_log(&format!("{name} is still open for writing"));
        assert_eq!(outcome(&gateway, "echo", json!({})), "allow");
        drop(file);
        wait_until("the reload", || outcome(&gateway, "echo", json!({})) == "forbidden");
    };
    // Each waits ten seconds for the message.
    std::thread::scope(|scope| {
        for name in ["toolgate.yaml", "policies/entities.json", "schemas/tools.lock.json"] {
            scope.spawn(move || check(name));
        }
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_gateway_does_not_start_on_a_file_that_is_open_for_writing() {
    let project = Project::new(&Mock::http(Era::Modern).config(), PERMIT_ALL);
    let _file = std::fs::File::create(project.path("policies/forbids.cedar")).unwrap();
    let mut serve = project.command(&["serve"]).stderr(std::process::Stdio::piped()).spawn().unwrap();
    let mut first_line = String::new();
    std::io::BufRead::read_line(&mut std::io::BufReader::new(serve.stderr.take().unwrap()), &mut first_line).unwrap();
    serve.kill().unwrap();
    serve.wait().unwrap();
    assert!(first_line.contains("forbids.cedar is still open for writing"), "{first_line}");
}

#[test]
fn a_link_or_an_open_file_that_is_no_rule_holds_up_no_reload() {
    let mock = Mock::http(Era::Modern);
    let gateway = Gateway::start(&mock.config(), PERMIT_ALL);
    let _notes = std::fs::File::create(gateway.path("policies/notes.txt")).unwrap();
    gateway.write("elsewhere.cedar", NO_ECHO);
    std::fs::hard_link(gateway.path("elsewhere.cedar"), gateway.path("policies/linked.cedar")).unwrap();
    wait_until("the link applies", || outcome(&gateway, "echo", json!({})) == "forbidden");
}

#[test]
fn a_reload_never_turns_authentication_off_and_its_refusal_shows_until_it_is_mended() {
    let mock = Mock::http(Era::Modern);
    let whole = format!("{}\nagents: {{ one: {{ key: key-of-agent-one }} }}", mock.config());
    let gateway = Gateway::start(&whole, PERMIT_ALL);
    let admin = |path: &str| {
        let token = std::fs::read_to_string(gateway.beside("state/admin.token")).unwrap();
        Response::of(http().get(format!("{}{path}", gateway.admin_url)).bearer_auth(token))
    };
    gateway.write_config(&mock.config());
    gateway.wait_for_log("reloaded");
    assert_eq!(gateway.call("mock", "echo", json!({})).status, 401);
    let ready = gateway.run(&["ready"]);
    assert!(ready.code == 0 && ready.stdout.contains("the last reload was refused"), "{ready:?}");
    assert_eq!(gateway.run(&["ready", "--strict"]).code, 1);
    assert!(admin("/metrics").text.contains("toolgate_reload_refused 1\n"));
    let error = admin("/api/status").json["refused_reload"]["error"].to_string();
    assert!(error.contains("never turns authentication off"), "{error}");

    gateway.write_config(&whole);
    gateway.wait_for_log("reloaded: the rulebook");
    assert_eq!(gateway.run(&["ready", "--strict"]).stdout, "ready\n");
    assert!(admin("/metrics").text.contains("toolgate_reload_refused 0\n"));
    assert_eq!(admin("/api/status").json["refused_reload"], Value::Null);
}
