//! Deleting old records.

use toolgate_core::config::{Journal, Period};
use toolgate_store::{Signer, Upkeep};

use super::*;

const KEY: [&str; 2] = ["--public-key", "../state/checkpoint.pub"];

/// Prunes all that is older than a day, up to record `limit`, and gives the last record that is gone.
fn prune(project: &Project, limit: i64) -> anyhow::Result<i64> {
    block_on(async {
        let state = project.beside("state");
        let store = Store::open(&state).await?;
        let upkeep = Upkeep::new(store.clone(), Signer::open(&state, None)?, Journal::default());
        let pruned = async {
            while upkeep.prune(Period::seconds(86_400), limit).await? {}
            Ok(store.reader().extent().await?.start.seq)
        };
        let pruned = pruned.await;
        store.close().await;
        pruned
    })
}

#[test]
fn a_gateway_removes_only_whole_old_blocks_and_only_when_told_to() {
    let mock = Mock::http(Era::Modern);
    let project = Project::new(&mock.config(), PERMIT_ALL).on_sqlite();
    append_aged(&project, 6000, 48);
    append_aged(&project, 1500, 1);
    let mut gateway = project.serve();
    gateway.terminate();
    assert_eq!(gateway.records().len(), 7500);

    gateway.write_config(&format!("journal: {{ keep: 1d }}\n{}", mock.config()));
    gateway.restart();
    assert_intact(&gateway);
    let removals = notices(&gateway, 2, "pruned");
    assert_eq!(removals.iter().map(|record| &record["through"]).collect::<Vec<_>>(), [4096, 5120]);
    assert_eq!(gateway.call("mock", "echo", json!({})).status, 200);
    gateway.terminate();
    assert_eq!(exported(&gateway, &["--agent", "alice"])[0]["seq"], 5121);
    assert_verify(&gateway, &KEY, 0, "retention has removed records 1 to 5120");
    assert!(gateway.run(&["audit", "export", "--after", "7"]).stderr.contains("records 8 to 5120 are no longer"));
    let file = std::fs::read(gateway.beside("state/journal.db")).unwrap();
    let holds = |seq| String::from_utf8_lossy(&file).contains(&format!("{{\"seq\":{seq},"));
    assert!(!holds(3000) && holds(5121));
}

#[test]
fn what_the_collector_lacks_or_an_open_call_needs_is_kept() {
    let project = Project::new("", "");
    append_aged(&project, 3500, 48);
    assert_eq!(prune(&project, 2047).unwrap(), 1024);
    block_on(async {
        let store = Store::open(&project.beside("state")).await.unwrap();
        database(&project).execute_batch("INSERT INTO open_calls VALUES (3072)").unwrap();
        let signer = Signer::open(&project.beside("state"), None).unwrap();
        let upkeep = Upkeep::new(store.clone(), signer, Journal::default());
        while upkeep.prune(Period::seconds(60), i64::MAX).await.unwrap() {}
        assert_eq!(store.reader().extent().await.unwrap().start.seq, 2048);
        store.close().await;
    });
    assert_intact(&project);
}

#[test]
fn retention_removes_no_sign_of_tampering() {
    let project = Project::new("", "");
    append_aged(&project, 2100, 48);
    database(&project).execute_batch("DELETE FROM journal WHERE seq = 9").unwrap();
    assert!(prune(&project, i64::MAX).unwrap_err().to_string().contains("breaks at record 9"));
    assert_verify(&project, &[], 1, "record 9 is missing");
}

#[test]
fn a_removal_that_the_gateway_did_not_sign_is_found() {
    let project = Project::new("", "").on_sqlite();
    append_aged(&project, 1100, 48);
    append_aged(&project, 1100, 0);
    let file = project.beside("state/journal.db");
    assert_eq!(prune(&project, i64::MAX).unwrap(), 1024);
    let sound = std::fs::read(&file).unwrap();
    let remove = "UPDATE state SET value = (SELECT json_array(seq, lower(hex(hash))) FROM journal WHERE seq = 2048)
        WHERE space = 'journal'; DELETE FROM journal WHERE seq <= 2048";
    database(&project).execute_batch(remove).unwrap();
    assert_verify(&project, &[], 1, "record 2048 and those before it are missing");

    // The removal was signed with a key that the next gateway, and the auditor, do not have.
    std::fs::write(&file, sound).unwrap();
    std::fs::remove_file(project.beside("state/checkpoint.key")).unwrap();
    project.write_config(&Mock::http(Era::Modern).config());
    let mut gateway = project.serve();
    gateway.terminate();
    assert_intact(&gateway);
    assert_verify(&gateway, &KEY, 1, "that a given key signed");
}
