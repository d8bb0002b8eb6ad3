//! Shared rows and notes.

use futures_util::future::join_all;

use super::*;

/// A row's lock key is what stands before the slash in its key.
fn shared_rows(store: &Store) -> SharedRows {
    store.shared_rows(|_, key| key.split_once('/').map(|(lock_key, _)| lock_key.to_owned())).unwrap()
}

fn known(lock_key: &str, version: Option<i64>) -> [CachedVersion; 1] {
    [CachedVersion { lock_key: lock_key.to_owned(), version }]
}

/// Its version, whether it is whole, and its rows.
async fn changes(shared_rows: &SharedRows, lock_key: &str, version: Option<i64>) -> (i64, bool, Vec<String>) {
    let RowChanges { version, is_whole, rows, .. } =
        shared_rows.read(&known(lock_key, version)).await.unwrap().remove(0);
    let shown = |row: Row| format!("{}={}", row.key, row.value.as_ref().map_or("gone", Raw::as_str));
    let mut rows: Vec<_> = rows.into_iter().map(shown).collect();
    rows.sort();
    (version, is_whole, rows)
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn no_change_to_a_lane_is_lost_and_the_chain_has_their_order() {
    let site = Site::postgres().await;
    let stores = [site.replica(0).await, site.replica(1).await];
    let count = async |store: &Store| {
        let (shared_rows, mut version, mut value) = (shared_rows(store), None, 0);
        for _ in 0..25 {
            let (transaction, changes) = shared_rows.begin(&known("a", version), &known("b", None)).await.unwrap();
            value = changes[0].rows.first().map_or(value, |row| row.value.as_ref().unwrap().decode().unwrap()) + 1;
            let entry = Entry { state: vec![put("s", "a/n", value)], ..notes(1, Timestamp::now(), &value.to_string()) };
            version = Some(transaction.commit(vec![entry]).await.unwrap()[0].1);
        }
    };
    join_all(stores.iter().chain(&stores).map(count)).await;
    assert_eq!(story(&stores[0]).await, (1..=100).map(|value| format!("{value} other")).collect::<Vec<_>>());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn news_tell_of_changes_and_deletions_even_after_those_are_purged() {
    let site = Site::postgres().await;
    let store = site.open().await;
    let shared_rows = shared_rows(&store);
    assert_eq!(changes(&shared_rows, "a", None).await, (0, true, vec![]));
    assert_eq!(changes(&shared_rows, "a", Some(0)).await, (0, false, vec![]));
    let keys = ["a/1", "a/2", "a/x1", "b/1", "plain"];
    store.settle(changing(keys.iter().map(|key| put("s", key, 1)).collect()));
    store.flush().await.unwrap();
    let (first, is_whole, rows) = changes(&shared_rows, "a", Some(0)).await;
    assert!(is_whole && rows == ["a/1=1", "a/2=1", "a/x1=1"]);

    let (transaction, _) = shared_rows.begin(&known("a", None), &[]).await.unwrap();
    let gone = |prefix: &str| StateChange::DeletePrefix { space: "s", prefix: prefix.into() };
    let state = vec![put("s", "a/1", 2), gone("a/x"), gone("b/"), gone("plain")];
    let second = transaction.commit(vec![changing(state)]).await.unwrap()[0].1;
    assert_eq!(
        changes(&shared_rows, "a", Some(first)).await,
        (second, false, vec!["a/1=2".into(), "a/x1=gone".into()])
    );
    assert_eq!(changes(&shared_rows, "a", Some(second)).await, (second, false, vec![]));
    assert_eq!(shared_rows.count_by_start("s", ",", 1).await.unwrap(), (2, vec![(Vec::new(), 2)]));
    assert_eq!(shared_rows.page("s", "a/1", 5).await.unwrap(), [("a/2".into(), Raw::of(&1))]);

    // Tombstones are aged by moving the clock that the purge reads.
    let later = "CREATE OR REPLACE FUNCTION toolgate.microseconds(timestamptz) RETURNS bigint LANGUAGE sql STABLE AS $$
        SELECT (date_part('epoch', $1) * 1e6)::bigint + CASE WHEN $1 = pg_postmaster_start_time() THEN 0 ELSE 1e8 END $$";
    site.sql("", later).await;
    let client = site.client().await;
    until("the purge", async || client.query("SELECT FROM toolgate.state", &[]).await.unwrap().len() == 2).await;
    assert_eq!(changes(&shared_rows, "a", Some(first)).await, (second, true, vec!["a/1=2".into(), "a/2=1".into()]));
    assert_eq!(changes(&shared_rows, "a", Some(second)).await, (second, false, vec![]));
    assert_eq!(changes(&shared_rows, "b", Some(first)).await, (0, true, vec![]));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_transaction_that_is_dropped_or_stalls_frees_its_lane() {
    let site = Site::postgres().await;
    let store = site.open().await;
    let (shared_rows, lock_key) = (shared_rows(&store), known("a", None));
    drop(shared_rows.begin(&lock_key, &[]).await.unwrap());
    let (stalled, _) = shared_rows.begin(&lock_key, &[]).await.unwrap();
    until("the lane", async || shared_rows.begin(&lock_key, &[]).await.is_ok()).await;
    assert_eq!(stalled.commit(vec![changing(vec![put("s", "a/n", 1)])]).await, Err(Unavailable));
    assert_eq!(store.state("s", "").await.unwrap(), []);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_end_of_a_call_does_not_overtake_a_commit_that_got_no_answer() {
    let site = Site::postgres().await;
    let (store, other, call) = (site.open().await, site.client().await, about("r", true));
    let shared_rows = shared_rows(&store);
    store.settle(changing(vec![put("s", "a/n", 0)]));
    store.flush().await.unwrap();
    let (transaction, _) = shared_rows.begin(&known("a", None), &[]).await.unwrap();
    other.batch_execute("BEGIN; SELECT FROM toolgate.state FOR UPDATE").await.unwrap();
    let waiting = async |count| {
        other
            .query(
                "SELECT FROM pg_locks WHERE NOT granted AND pid IN (
        SELECT pid FROM pg_locks JOIN pg_database ON database = oid WHERE datname = current_database())",
                &[],
            )
            .await
            .unwrap()
            .len()
            >= count
    };
    tokio::select! {
        _ = transaction.commit(vec![Entry { state: vec![put("s", "a/n", 1)], ..entry(&call, permitted()) }]) => unreachable!(),
        () = until("the commit to wait", async || waiting(1).await) => {}
    }
    store.settle(entry(&call, executed()));
    until("the queue to wait for it", async || waiting(2).await).await;
    other.batch_execute("COMMIT").await.unwrap();
    until("the queue", async || store.flush().await.is_ok()).await;
    assert_eq!(story(&store).await, ["r permitted", "r executed ok"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_note_is_taken_once_and_gives_way_to_newer_ones() {
    let site = Site::postgres().await;
    let stores = [site.replica(0).await, site.replica(1).await];
    let [one, other] = stores.each_ref().map(|store| store.notes(NOTE_SPACE));
    check_notes(&one, &other, &stores[1]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_owner_s_oldest_notes_give_way_when_they_take_too_many_bytes() {
    let site = Site::postgres().await;
    let store = site.replica(0).await;
    let (replica, space) = (store.0.replica.as_ref().unwrap(), NoteSpace { max_per_owner: 100, ..NOTE_SPACE });
    let put = |owner, value: &str| {
        replica.put_note(space, Note::new(owner, value.to_owned(), value.into(), Duration::from_secs(3600)), 6)
    };
    for (owner, value) in [("x", "aa"), ("y", "yyyyyy"), ("x", "bb"), ("x", "cc")] {
        assert_eq!(put(owner, value).await, Ok(Vec::new()));
    }
    assert_eq!(put("x", "d").await, Ok(vec![b"aa".to_vec()]));
    assert_eq!(put("x", "larger than all").await.unwrap().len(), 3);
}

#[tokio::test]
async fn notes_in_memory_behave_like_those_in_postgres() {
    let site = Site::sqlite();
    let store = site.open().await;
    let notes = store.notes(NOTE_SPACE);
    check_notes(&notes, &notes, &store).await;
}

const NOTE_SPACE: NoteSpace = NoteSpace { name: "s", max_per_owner: 2, max_weight: 100 };

async fn check_notes(one: &Notes, other: &Notes, store: &Store) {
    let hour = Duration::from_secs(3600);
    for (owner, value, lifetime) in
        [("x", 1_u8, hour), ("x", 2, hour), ("x", 3, hour), ("y", 4, hour), ("y", 5, Duration::ZERO)]
    {
        let mut note = Note::new(owner, owner.to_owned(), vec![value], lifetime);
        note.names.push(value.to_string());
        one.put(note).await.unwrap();
    }
    let elsewhere: Notes = store.notes(NoteSpace { name: "other", ..NOTE_SPACE });
    assert_eq!(elsewhere.take("x").await, Ok(None));
    let mut taken = join_all([one, other, one, other].map(|notes| notes.take("x"))).await;
    taken.sort_by_key(|taken| taken.clone().unwrap());
    assert_eq!(taken, [Ok(None), Ok(None), Ok(Some(vec![2])), Ok(Some(vec![3]))]);
    assert_eq!(other.renew("y", Duration::ZERO).await, Ok(Some(vec![4])));
    assert_eq!(other.take("4").await, Ok(None));
}
