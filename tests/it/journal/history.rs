//! Records of reads and of rule changes.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use super::*;

#[test]
fn a_read_is_recorded_whether_or_not_a_gateway_runs() {
    let mock = Mock::http(Era::Modern);
    let mut gateway = Project::new(&mock.config(), PERMIT_ALL).env("USER", "ada").serve();
    assert!(exported(&gateway, &["--agent", "nobody"]).is_empty());
    gateway.terminate();
    assert_intact(&gateway);
    let reads = exported(&gateway, &["--event", "journal_read"]);
    let details: Vec<_> = reads.iter().map(|read| &read["detail"]).collect();
    assert_eq!(details, ["audit export --agent nobody", "audit verify", "audit export --event journal_read"]);
    assert!(reads.iter().all(|read| read["by"] == "admin (ada)") && gateway.records().is_empty());
}

#[test]
fn a_read_that_ends_a_block_seals_it() {
    let project = Project::new("", "");
    append_aged(&project, 1022, 0);
    (0..4).for_each(|_| assert_intact(&project));
    assert_eq!(notices(&project, 1, "journal_read").len(), 5);
}

#[test]
fn a_copy_or_a_read_only_journal_is_read_and_left_as_it_is() {
    let project = Project::new("", "");
    append_aged(&project, 3, 0);
    let file = project.beside("state/journal.db");
    let bytes = std::fs::read(&file).unwrap();
    std::fs::create_dir(project.beside("copy")).unwrap();
    std::fs::write(project.beside("copy/journal.db"), &bytes).unwrap();
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o400)).unwrap();
    for (state, cause) in [("../copy", "a copy"), ("../state", "read-only")] {
        assert_verify(&project, &["--state", state], 0, cause);
        assert_eq!(exported(&project, &["--all", "--state", state]).len(), 3);
        assert!(std::fs::read(project.path(state).join("journal.db")).unwrap() == bytes);
    }
    assert_eq!(project.beside("copy").read_dir().unwrap().count(), 1);
}

#[test]
fn a_gateway_that_hangs_does_not_keep_a_reader_out() {
    let mock = Mock::http(Era::Modern);
    let gateway = Project::new(&mock.config(), PERMIT_ALL).on_sqlite().serve();
    gateway.signal(Signal::STOP);
    assert_verify(&gateway, &[], 0, "does not answer");
}

#[test]
fn each_version_of_the_rules_is_recorded_with_what_changed() {
    let mock = Mock::http(Era::Modern);
    let mut gateway = Gateway::start(&mock.config(), &format!("{PERMIT_ALL}\n{ONLY_ECHO}"));
    let loads = notices(&gateway, 2, "rules_loaded");
    assert_eq!([&loads[0]["cause"], &loads[1]["cause"]], ["start", "pins"]);
    assert!(loads[1]["added"].as_array().unwrap().contains(&json!("tool mock/echo")));

    let ban = "@id(\"ban\") @mode(\"log-only\") forbid (principal, action, resource);";
    gateway.write("policies/main.cedar", &format!("{}\n{ban}", ONLY_ECHO.replace("==", "in")));
    let load = notices(&gateway, 3, "rules_loaded").remove(2);
    let lists = ["added", "removed", "changed", "log_only_policies"].map(|list| &load[list]);
    assert_eq!(json!(lists), json!([["policy ban"], ["policy all"], ["policy echo"], ["ban"]]));
    let call = gateway.call("mock", "echo", json!({})).json["call"].clone();
    assert_eq!(record(&gateway.records_after(1, "executed"), &call, "permitted")["rulebook"], load["rulebook"]);
    assert_eq!(load["previous"], loads[1]["rulebook"]);

    gateway.write_config(&format!("mode: not-yet-a-known-secret\n{}", mock.config()));
    let refused =
        wait_for("the refusal", || exported(&gateway, &["--state", "../state", "--event", "rules_refused"]).pop());
    let error = refused["error"].as_str().unwrap();
    assert!(error.contains("toolgate.yaml:1") && !error.contains("secret") && refused["rulebook"] == load["rulebook"]);

    gateway.terminate();
    gateway.write_config(&format!("mode: log-only\n{}", mock.config()));
    gateway.restart();
    let load = notices(&gateway, 4, "rules_loaded").remove(3);
    assert_eq!(json!([load["cause"], load["added"], load["changed"]]), json!(["start", [], ["setting mode"]]));
}

#[test]
fn a_changed_key_is_recorded_by_its_agent_alone() {
    let mock = Mock::http(Era::Modern);
    let config = |key| format!("agents: {{ a: {{ key: {key} }} }}\n{}", mock.config());
    let gateway = Gateway::start(&config("the-first-key"), PERMIT_ALL);
    gateway.write_config(&config("the-other-key"));
    assert_eq!(notices(&gateway, 3, "rules_loaded")[2]["changed"], json!(["agent a"]));
}
