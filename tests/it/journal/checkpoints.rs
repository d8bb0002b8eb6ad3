//! Signed checkpoints, and what each way of verifying catches.

use super::collector::{Collector, Health, attribute};
use super::*;

const KEY: &str = "../state/checkpoint.pub";

/// A gateway that has made a call and ended, with its last checkpoint as the collector got it.
fn signed() -> (Gateway, String, i64) {
    let (mock, collector) = (Mock::http(Era::Modern), Collector::start(Health::Up));
    let config = format!("journal: {{ checkpoint_every: 1s }}\n{}", mock.config());
    let mut gateway = collector.project(&config, PERMIT_ALL).on_sqlite().serve();
    gateway.call("mock", "echo", json!({}));
    let ended = gateway.records_after(1, "executed").pop().unwrap()["seq"].as_i64().unwrap();
    let (statement, through) = wait_for("a checkpoint of the call", || {
        let log = collector.logs().into_iter().rfind(|log| log["eventName"] == "toolgate.checkpoint")?;
        let through: i64 = attribute(&log, "toolgate.through")?.parse().ok()?;
        (through >= ended).then(|| (attribute(&log, "toolgate.statement").unwrap().to_owned(), through))
    });
    gateway
        .write("collector.log", &format!("\u{feff}{}\r\ntool toolgate-checkpoint-made-up\r\n", collector.everything()));
    gateway.terminate();
    (gateway, statement, through)
}

#[test]
fn a_checkpoint_from_the_collector_catches_a_cut_or_rewritten_end() {
    let (mut gateway, statement, through) = signed();
    let outside = ["--public-key", KEY, "--checkpoint", &statement];
    assert_verify(&gateway, &outside, 0, "checkpoints from elsewhere that match: 1");
    assert_verify(&gateway, &["--public-key", KEY, "--checkpoint", "collector.log"], 0, "that match");

    cut_after(&gateway, through - 1);
    assert_verify(&gateway, &outside, 1, &format!("record {through} is missing"));
    // The gateway signs the new end, so only the checkpoint from outside can tell.
    gateway.restart();
    gateway.terminate();
    assert_verify(&gateway, &["--public-key", KEY], 0, "is not noticed");
    assert_verify(&gateway, &outside, 1, &format!("record {through} or one before it was rewritten"));
}

#[test]
fn a_chain_that_was_computed_again_does_not_fit_its_checkpoints() {
    let (gateway, ..) = signed();
    let (database, mut hash) = (database(&gateway), [0; 32]);
    let mut all = database.prepare("SELECT seq, record FROM journal ORDER BY seq").unwrap();
    let rows: Vec<(i64, String)> = all.query_map([], |row| row.try_into()).unwrap().map(Result::unwrap).collect();
    for (seq, record) in rows {
        let record = record.replace("\"permitted\"", "\"denied\"");
        hash = toolgate_core::digest::bytes([&hash, record.as_bytes()].concat());
        database.execute("UPDATE journal SET record = ?, hash = ? WHERE seq = ?", (record, hash, seq)).unwrap();
        database.execute("UPDATE head SET hash = ?", [hash]).unwrap();
    }
    assert_verify(&gateway, &[], 1, "is a checkpoint of other records");
    cut_after(&gateway, 1);
    assert_verify(&gateway, &["--public-key", KEY], 1, "covered by no checkpoint");
}

#[test]
fn other_keys_and_false_checkpoints_prove_nothing() {
    let (mut gateway, statement, through) = signed();
    std::fs::rename(gateway.path(KEY), gateway.path("old.pub")).unwrap();
    std::fs::remove_file(gateway.beside("state/checkpoint.key")).unwrap();
    gateway.restart();
    gateway.terminate();
    assert_verify(&gateway, &["--public-key", "old.pub"], 1, "no key that was given signed it");
    assert_verify(
        &gateway,
        &["--public-key", "old.pub", "--public-key", KEY, "--checkpoint", &statement],
        0,
        "match: 1",
    );
    let moved = statement.replace(&format!(".{through}."), ".1.");
    for (key, checkpoint, cause) in [
        (KEY, statement.as_str(), "not signed"),
        ("old.pub", &moved, "not signed"),
        ("old.pub", statement.get(..60).unwrap(), "incomplete"),
        ("old.pub", "toolgate.yaml", "holds no checkpoint"),
        ("toolgate.yaml", &statement, "no Ed25519 public key"),
    ] {
        assert_verify(&gateway, &["--public-key", key, "--checkpoint", checkpoint], 2, cause);
    }
}

#[test]
fn a_configured_key_signs_and_is_kept_from_agents() {
    let (earlier, ..) = signed();
    let mut tool = read_tool("look");
    tool["inputSchema"] = json!({ "type": "object", "properties": { "path": { "type": "string" } } });
    let mock = Mock::stdio(Era::Modern).tool(tool, |_| text("seen"));
    let project = Project::new(&format!("journal: {{ signing_key: keys/sign.pem }}\n{}", mock.config()), PERMIT_ALL);
    project.write("keys/sign.pem", "no key");
    let refused = project.run(&["serve"]);
    assert!(refused.code == 2 && refused.stderr.contains("no unencrypted Ed25519 key"), "{refused:?}");

    let pem = std::fs::read_to_string(earlier.beside("state/checkpoint.key")).unwrap();
    project.write("keys/sign.pem", &format!("\u{feff}{}", pem.replace('\n', "\r\n")));
    let mut gateway = project.serve();
    let look = |file| gateway.call("mock", "look", json!({ "path": gateway.path(file) }));
    assert_eq!((look("keys/other").status, look("keys/sign.pem").json["code"].as_str()), (200, Some("protected_path")));
    gateway.terminate();
    assert_verify(&gateway, &["--public-key", earlier.path(KEY).to_str().unwrap()], 0, "signed through");
    assert!(!gateway.beside("state/checkpoint.key").exists());
}
