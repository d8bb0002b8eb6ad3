//! One journal, written by several replicas.

use futures_util::future::join_all;
use jiff::SignedDuration;

use super::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_that_start_together_write_one_chain() {
    let site = Site::postgres().await;
    let stores = join_all((0..4).map(|number| site.replica(number))).await;
    let write = async |(number, store): (usize, &Store)| {
        for round in 0..30 {
            let calls: Vec<_> = (0..10).map(|call| about(&format!("{number}-{round:02}-{call}"), true)).collect();
            calls.iter().for_each(|call| store.settle(entry(call, permitted())));
            store.flush().await.unwrap();
            calls.iter().for_each(|call| store.settle(entry(call, executed())));
        }
        site.upkeep(store).checkpoint();
        store.catch_up().await.unwrap();
    };
    join_all(stores.iter().enumerate().map(write)).await;
    let story = story(&stores[0]).await;
    for number in 0..4 {
        let told: Vec<_> = story.iter().filter(|line| line.starts_with(&format!("{number}-"))).cloned().collect();
        let round = |round| {
            let calls = |event| (0..10).map(move |call| format!("{number}-{round:02}-{call} {event}"));
            calls("permitted").chain(calls("executed ok")).collect::<Vec<_>>()
        };
        assert_eq!(told, (0..30).flat_map(round).collect::<Vec<_>>());
    }
    let Verdict { sound, signed, fault, .. } = site.verdict(&site.trust()).await;
    assert!(fault.is_none() && signed.unwrap().link.seq == sound.seq - 1, "{fault:?}");
    assert_eq!(stores[0].reader().first_open_call().await.unwrap(), None);
    let shown = site.client().await.query_one("SELECT count(*), max(seq) FROM toolgate.records", &[]).await.unwrap();
    assert_eq!((shown.get(0), shown.get(1)), (sound.seq, sound.seq));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn only_the_calls_of_a_replica_that_is_gone_are_settled() {
    let site = Site::postgres().await;
    let [watching, living, dying] = [site.replica(0).await, site.replica(1).await, site.replica(2).await];
    let [lost, reported, forgotten] = ["lost", "reported", "forgotten"].map(|run| about(run, true));
    let open_for = |call, seconds| {
        let open_until = Some(Timestamp::now() + SignedDuration::from_secs(seconds));
        Entry { open_until, ..entry(call, permitted()) }
    };
    living.settle(entry(&about("slow", true), permitted()));
    living.flush().await.unwrap();
    dying.settle(entry(&lost, permitted()));
    dying.settle(open_for(&reported, 3600));
    dying.settle(open_for(&forgotten, -1));
    dying.close().await;
    until("the call to be settled", async || story(&watching).await.contains(&"lost executed unknown".into())).await;

    // Any replica may end a call, once. One that was never opened has no end.
    for call in [&reported, &reported, &lost, &lost, &about("never opened", true)] {
        watching.settle(entry(call, executed()));
    }
    let ends = ["forgotten executed unknown", "lost executed unknown", "reported executed ok", "lost settled_late ok"];
    let mut told = story(&watching).await.split_off(4);
    told[..2].sort();
    assert_eq!(told, ends);
    assert_eq!(site.fault().await, None);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn no_commit_waits_for_the_chain_and_a_reader_finds_what_was_left() {
    let site = Site::postgres().await;
    let (store, other) = (site.open().await, site.client().await);
    other.batch_execute("BEGIN; SELECT FROM toolgate.head FOR UPDATE").await.unwrap();
    store.settle(notes(3, Timestamp::now(), "r"));
    store.flush().await.unwrap();
    assert_eq!(store.reader().extent().await.unwrap().head.seq, 0);
    store.close().await;
    other.batch_execute("INSERT INTO toolgate.inbox (replica, lines) VALUES (0, 'damaged'); COMMIT").await.unwrap();
    assert_eq!(Reader::open(site.location(1)).await.unwrap().extent().await.unwrap().head.seq, 4);
    assert_eq!(story(&site.replica(1).await).await, ["unreadable", "r other", "r other", "r other"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_chain_that_was_cut_under_a_replica_is_not_signed_in_silence() {
    let site = Site::postgres().await;
    let store = site.open().await;
    store.settle(notes(1, Timestamp::now(), "kept"));
    store.catch_up().await.unwrap();
    site.sql("", "CREATE TABLE public.backup AS TABLE toolgate.head").await;
    store.settle(notes(1, Timestamp::now(), "cut"));
    store.catch_up().await.unwrap();
    let restore = "UPDATE toolgate.head SET (seq, hash, earliest, latest, names)
        = (SELECT seq, hash, earliest, latest, names FROM public.backup); DELETE FROM toolgate.journal WHERE first > 1";
    site.sql("", restore).await;
    site.upkeep(&store).checkpoint();
    assert_eq!(story(&store).await, ["kept other", "rewound", "checkpoint"]);
    assert!(site.fault().await.unwrap().starts_with("record 2 says that records before it were lost"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_replica_stops_writing_when_a_newer_one_changes_the_format() {
    let site = Site::postgres().await;
    let store = site.open().await;
    site.sql("", "UPDATE toolgate.format SET version = 2").await;
    store.settle(notes(1, Timestamp::now(), "kept"));
    until("calls to be refused", async || store.reserve().await.is_err()).await;
    let written = "SELECT FROM toolgate.inbox UNION ALL SELECT FROM toolgate.journal";
    assert!(site.client().await.query(written, &[]).await.unwrap().is_empty());
    site.sql("", "UPDATE toolgate.format SET version = 1").await;
    until("calls to be let in", async || store.is_healthy()).await;
    assert_eq!(story(&store).await, ["kept other"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_pruned_journal_is_imported_with_its_open_calls_and_cursor() {
    let site = Site::postgres().await;
    let folder = site.location(0).folder;
    let old = Store::open(&folder).await.unwrap();
    old.settle(notes(2100, Timestamp::UNIX_EPOCH, "r"));
    old.settle(Entry { state: vec![put("telemetry", "exported", 1500)], ..entry(&about("open", true), permitted()) });
    let upkeep = site.upkeep(&old);
    assert!(upkeep.prune(toolgate_core::config::Period::seconds(60), 1500).await.unwrap());
    upkeep.checkpoint();
    old.close().await;
    let before = verify(&folder, &site.trust(), |_, _| Ok(())).await.unwrap().sound;

    let store = site.open().await;
    assert_eq!(store.import(&folder, |_, _| ()).await.unwrap().records, 1079);
    let Verdict { start, matched, fault, .. } =
        site.verdict(&Trust { checkpoints: vec![before], ..site.trust() }).await;
    assert!(fault.is_none() && (start.seq, matched) == (1024, 1), "{fault:?}");
    assert_eq!(story(&store).await.last().unwrap(), "open executed unknown");
    assert_eq!(store.export_duty().unwrap().exported().await.unwrap(), 1500);
    assert!(!site.location(0).has_file());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_schema_of_the_same_name_is_not_taken_over() {
    let site = Site::postgres().await;
    site.sql("", "CREATE SCHEMA toolgate; CREATE TABLE toolgate.orders ()").await;
    let error = Store::open(site.location(0)).await.err().unwrap();
    assert!(format!("{error:#}").contains("tables that are not toolgate's"), "{error:#}");
    site.sql("", "DROP TABLE toolgate.orders").await;
    site.open().await.close().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn one_replica_at_a_time_exports_and_the_next_goes_on_from_there() {
    let site = Site::postgres().await;
    let stores = [site.replica(0).await, site.replica(1).await];
    stores[0].settle(notes(9, Timestamp::now(), "r"));
    stores[0].catch_up().await.unwrap();
    let [one, other] = stores.each_ref().map(|store| store.export_duty().unwrap());
    assert_eq!(one.claim(None).await.unwrap(), (0, true));
    assert_eq!(one.claim(Some(4)).await.unwrap(), (4, true));
    assert_eq!(one.claim(None).await.unwrap(), (4, true));
    assert_eq!(other.claim(None).await.unwrap(), (4, false));
    one.release().await.unwrap();
    assert_eq!(other.claim(Some(7)).await.unwrap(), (7, true));
    assert_eq!(one.claim(None).await.unwrap(), (7, false));
    stores[1].close().await;
    until("the duty to be free", async || one.claim(None).await.unwrap() == (7, true)).await;
}
