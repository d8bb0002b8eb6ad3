//! A program's start, its output and its end.

use super::*;

const SCRIPT: &str = "command: sh, args: [-c, '{script}'], parameters: { script: { type: string, required: true } }";
const READ: &str = "tools: { t: { effect: read } }";

fn run(gateway: &Gateway, script: &str) -> Value {
    gateway.call("cli", "t", json!({ "script": script })).json
}

fn texts(answer: &Value) -> Vec<&str> {
    let content = answer["result"]["content"].as_array().unwrap_or_else(|| panic!("{answer}"));
    content.iter().map(|item| item["text"].as_str().unwrap()).collect()
}

#[cfg(target_os = "linux")]
fn wait_for_end(gateway: &Gateway, pid_file: &str) {
    let pid: u32 = std::fs::read_to_string(gateway.path(pid_file)).unwrap().trim().parse().unwrap();
    wait_until("the straggler to be killed", || {
        let state = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        state.rsplit_once(") ").is_none_or(|(_, state)| state.starts_with('Z'))
    });
}

#[test]
fn it_is_listed_called_and_journalled_like_any_tool() {
    let gateway = serve(SCRIPT, "");
    for era in Era::BOTH {
        let client = gateway.client(era, "");
        assert_eq!(client.tool_names(), ["cli__t"]);
        assert_eq!(text_of(&client.call("cli__t", json!({ "script": "echo hello" }))), "hello\n");
    }
    let records = gateway.records_after(2, "executed");
    let call = &records.iter().find(|record| record["tool"] == "t").unwrap()["call"];
    let events: Vec<_> =
        records.iter().filter(|record| record["call"] == *call).map(|record| &record["event"]).collect();
    assert_eq!(events, ["requested", "permitted", "executed"]);
}

#[test]
fn it_is_a_write_until_the_operator_says_otherwise() {
    let read_only = |server| Gateway::start(&config(SCRIPT, server).replace("allow_writes: true", ""), PERMIT_ALL);
    assert_eq!(run(&read_only(""), "echo")["code"], "writes_off");
    assert_eq!(texts(&run(&read_only(READ), "echo")), ["\n"]);
}

#[test]
fn the_exit_status_decides_whether_it_is_an_error() {
    let gateway = serve(&format!("{SCRIPT}, success: [1]"), "");
    let failed = run(&gateway, "echo out; echo why >&2; exit 3");
    assert_eq!(texts(&failed), ["out\n", "The command failed (exit status: 3).", "Standard error:\nwhy\n"]);
    assert_eq!(failed["result"]["isError"], true);
    assert_eq!(failed["result"]["_meta"]["toolgate/command"], json!({ "status": 3, "signal": null, "cut": false }));
    assert_eq!(run(&gateway, "exit 1")["result"]["isError"], false);
    let killed = &run(&gateway, "kill -9 $$")["result"];
    assert_eq!((&killed["isError"], &killed["_meta"]["toolgate/command"]["signal"]), (&json!(true), &json!(9)));
    assert_eq!(texts(&run(&gateway, r"printf 'a\377b'")), ["a\u{fffd}b"]);

    let missing = serve("command: ./not-there", "").call("cli", "t", json!({}));
    assert!(missing.json["code"] == "upstream_failed" && missing.text.contains("not-there"), "{missing:?}");
}

#[test]
#[cfg(target_os = "linux")]
fn nothing_outlives_the_program_or_its_time_limit() {
    let straggler = "trap '' TERM; sleep 600 & echo $! > straggler";
    let gateway = serve(SCRIPT, "");
    assert_eq!(texts(&run(&gateway, &format!("{straggler}; echo done"))), ["done\n"]);
    wait_for_end(&gateway, "straggler");

    for gateway in [serve(&format!("{SCRIPT}, timeout: 2s"), ""), serve(SCRIPT, "timeout: 2s")] {
        // On a loaded machine, the time may be up before the script has begun.
        wait_until("the script to start", || {
            assert_eq!(run(&gateway, &format!("{straggler}; : > begun; wait"))["code"], "upstream_timeout");
            gateway.path("begun").exists()
        });
        wait_for_end(&gateway, "straggler");
    }
}

#[test]
fn a_read_is_stopped_at_the_cap_and_a_write_runs_to_its_end() {
    let tool = format!("{SCRIPT}, max_output: 10");
    let endless = run(&serve(&tool, READ), r#"yes € | tr -d '\n'"#);
    assert_eq!(texts(&endless), ["€€€", "The output was cut, since it is over 10 bytes."]);
    assert_eq!(endless["result"]["_meta"]["toolgate/command"]["cut"], true);

    let gateway = serve(&tool, "");
    assert_eq!(texts(&run(&gateway, "printf 0123456789")), ["0123456789"]);
    let long = run(&gateway, "yes | head -c 300000; yes | head -c 300000 >&2; exit 4");
    assert_eq!(long["result"]["_meta"]["toolgate/command"], json!({ "status": 4, "signal": null, "cut": true }));
    assert_eq!(texts(&long)[3], "Standard error, cut:\ny\ny\ny\ny\ny\n");
}

#[test]
fn a_credential_is_read_for_each_run_and_no_part_of_it_comes_back() {
    let tool = format!("{SCRIPT}, max_output: 40, credentials: {{ PASS: {{ file: ../pass }} }}");
    let project = Project::new(&config(&tool, ""), PERMIT_ALL).env("OF_THE_GATEWAY", "1");
    project.write("../pass", "first-Qx7vK2mZ9pLw4RtY\n");
    let gateway = project.serve();
    assert_eq!(texts(&run(&gateway, "echo $PASS ${#PASS} $OF_THE_GATEWAY")), ["[redacted] 22\n"]);

    gateway.write("../pass", "second-Hn3bV8cJ5dFs6GaE1u");
    assert_eq!(texts(&run(&gateway, "echo $PASS ${#PASS}")), ["[redacted] 25\n"]);
    for padding in [16, 20, 28] {
        for stream in [1, 2] {
            let answer = run(&gateway, &format!("printf '%{padding}s%s' '' \"$PASS\" >&{stream}"));
            assert!(answer["result"].is_object() && !answer.to_string().contains("second-"), "{answer}");
        }
    }
}

#[test]
fn a_cut_neither_leaves_nor_confirms_the_start_of_a_secret() {
    let tool = format!("{SCRIPT}, max_output: 20, credentials: {{ PASS: 'right!Qx7v!K2mZ!9pLw!4RtY' }}");
    let gateway = serve(&tool, "");
    let shown =
        |word: &str| texts(&run(&gateway, &format!("printf '%14s%s' '' {word}; yes | head -c 99999")))[0].to_owned();
    assert!(!shown("$PASS").contains("right"));
    assert_eq!([shown("right!").trim(), shown("wrong!").trim()], ["right!", "wrong!"]);
}

#[test]
fn no_more_run_at_once_than_max_instances() {
    let gateway = serve(SCRIPT, "max_instances: 1");
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope
                .spawn(|| assert_eq!(output(&gateway, json!({ "script": "mkdir one && sleep 0.2 && rmdir one" })), ""));
        }
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_that_the_gateway_inherited_is_not_passed_on() {
    let project = Project::new(&config(SCRIPT, ""), PERMIT_ALL);
    project.write("left-open", "");
    // Unlike the original, this copy stays open in a child.
    let _inherited = rustix::io::dup(std::fs::File::open(project.path("left-open")).unwrap()).unwrap();
    let gateway = project.serve();
    let own = output(&gateway, json!({ "script": "cd /proc/$$ && ls -l fd; true" }));
    assert!(own.contains("pipe") && !own.contains("left-open"), "{own}");
    let links = std::fs::read_dir(format!("/proc/{}/fd", gateway.pid())).unwrap();
    assert!(links.filter_map(|link| link.ok()?.path().read_link().ok()).any(|file| file.ends_with("left-open")));
}
