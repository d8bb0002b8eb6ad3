//! Two projects on one port, of which only the first is serving.

use super::*;

fn assert_turned_away(second: &Project) {
    let event = second.event("codex", "Bash", json!({"command": "true"}));
    assert!(second.verdict("codex", &event).contains("serves another project"));
    assert_eq!(second.hook_with(&["codex"], event.to_string().as_bytes()).code, 2);

    let mut bridge = second.command(&["stdio"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    writeln!(bridge.stdin.take().unwrap(), "{}", Client::new("", Era::Modern).message("tools/list", json!({})))
        .unwrap();
    let answer = String::from_utf8(bridge.wait_with_output().unwrap().stdout).unwrap();
    assert!(answer.contains("serves another project"), "{answer}");
    assert_eq!(second.run(&["ready"]).code, 1);
}

#[test]
fn a_client_with_a_config_is_answered_only_by_that_configs_gateway() {
    let first = workshop("", "").serve();
    let second = workshop(&format!("listen: {}", first.url.trim_start_matches("http://")), "");
    assert_turned_away(&second);

    // The second once served on these ports, and its state folder still says so.
    std::fs::create_dir_all(second.beside("state")).unwrap();
    std::fs::copy(first.beside("state/addresses.json"), second.beside("state/addresses.json")).unwrap();
    assert_turned_away(&second);
    assert_eq!(events(&first.records()), [""; 0]);

    let event = second.event("codex", "Bash", json!({"command": "true"})).to_string();
    assert_eq!(second.hook_with(&["codex", "--url", &first.url], event.as_bytes()).code, 0);
}

#[test]
fn an_operators_command_reaches_no_other_projects_gateway() {
    let admin = "admin: { listen: 127.0.0.1:0, token: the-same-admin-token }";
    let [first, second] = [(); 2].map(|()| workshop(admin, "").serve());
    let file = second.beside("state/addresses.json");
    let mut addresses: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    addresses["admin"] = json!(first.admin_url);
    std::fs::write(file, addresses.to_string()).unwrap();
    second.run(&["stop"]);
    assert_eq!(first.before("codex", "Bash", json!({"command": "true"})), "allow");
}

#[test]
fn a_gateway_with_another_state_folder_is_still_its_configs_own() {
    let gateway = workshop("", "").serve_with(&["--state", "../elsewhere"]);
    std::fs::create_dir_all(gateway.beside("state")).unwrap();
    std::fs::copy(gateway.beside("elsewhere/addresses.json"), gateway.beside("state/addresses.json")).unwrap();
    assert_eq!(gateway.before("codex", "Bash", json!({"command": "true"})), "allow");
}
