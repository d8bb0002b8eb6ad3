//! One suite for both back ends. The PostgreSQL half runs with `--ignored`, on the server in `TOOLGATE_TEST_POSTGRES`.

mod both;
mod replicas;
mod state;

use std::time::Instant;

use serde_json::Value;
use tempfile::TempDir;
use toolgate_core::call::{
    CallId, CallSummary, Code, Decided, DecisionKind, EventDetail, EventKind, Executed, Outcome,
};
use toolgate_core::json::Object;

use super::*;

/// An empty store.
struct Site {
    folder: TempDir,
    url: Option<String>,
}

impl Site {
    fn sqlite() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), url: None }
    }

    async fn postgres() -> Self {
        let server = std::env::var("TOOLGATE_TEST_POSTGRES").expect("run it through .ci/postgres");
        let name = format!("test{}", rand::random::<u64>());
        let create = format!("CREATE DATABASE {name} TEMPLATE template0");
        connect(&server).await.batch_execute(&create).await.unwrap();
        Self { url: Some(format!("{}/{name}", server.rsplit_once('/').unwrap().0)), ..Self::sqlite() }
    }

    /// Each replica has a state folder of its own.
    fn location(&self, replica: u8) -> StoreLocation {
        let folder = self.folder.path().join(replica.to_string());
        self.url.as_ref().map_or_else(|| (&folder).into(), |url| StoreLocation::shared(&folder, url).unwrap())
    }

    async fn open(&self) -> Store {
        self.replica(0).await
    }

    async fn replica(&self, number: u8) -> Store {
        Store::open(self.location(number)).await.unwrap()
    }

    async fn client(&self) -> tokio_postgres::Client {
        connect(self.url.as_ref().unwrap()).await
    }

    /// Runs the statements for its kind of database.
    async fn sql(&self, sqlite: &str, postgres: &str) {
        if self.url.is_some() {
            return self.client().await.batch_execute(postgres).await.unwrap();
        }
        rusqlite::Connection::open(self.location(0).folder.join("journal.db")).unwrap().execute_batch(sqlite).unwrap();
    }

    async fn fault(&self) -> Option<String> {
        self.verdict(&Trust::default()).await.fault.map(|fault| fault.to_string())
    }

    async fn verdict(&self, trust: &Trust) -> Verdict {
        verify(self.location(0), trust, |_, _| Ok(())).await.unwrap()
    }

    /// All replicas have the first one's key.
    fn upkeep(&self, store: &Store) -> Upkeep {
        Upkeep::new(store.clone(), Signer::open(&self.location(0).folder, None).unwrap(), Default::default())
    }

    fn trust(&self) -> Trust {
        Trust {
            keys: vec![PublicKey::read(&self.location(0).folder.join("checkpoint.pub")).unwrap()],
            checkpoints: vec![],
        }
    }
}

async fn connect(url: &str) -> tokio_postgres::Client {
    let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

fn about(run: &str, enforced: bool) -> Arc<CallSummary> {
    let known = serde_json::json!({
        "call": CallId::generate(), "run": run, "agent": "a", "server": "s", "tool": "t",
        "resources": [], "enforced": enforced, "rulebook": "r",
    });
    serde_json::from_value(known).unwrap()
}

fn entry(about: &Arc<CallSummary>, detail: EventDetail) -> Entry {
    Entry { events: vec![Event { time: Timestamp::now(), about: about.clone(), detail }], ..Entry::default() }
}

fn permitted() -> EventDetail {
    EventDetail::Decided(Decided { kind: DecisionKind::Permitted, ..Decided::default() })
}

fn denied(message: String) -> EventDetail {
    EventDetail::Decided(Decided { code: Some(Code::NoPermit), message: Some(message), ..Decided::default() })
}

fn executed() -> EventDetail {
    EventDetail::Executed(Executed { outcome: Outcome::Ok, ..Executed::default() })
}

fn notes(count: usize, time: Timestamp, run: &str) -> Entry {
    let notice = Notice { time, event: EventKind::Other, fields: Object::new().with("run", Raw::of(run)) };
    Entry { notices: vec![notice; count], ..Entry::default() }
}

fn put(space: &'static str, key: &str, value: u32) -> StateChange {
    StateChange::Put { space, key: key.into(), value: Raw::of(&value) }
}

fn changing(state: Vec<StateChange>) -> Entry {
    Entry { state, ..Entry::default() }
}

/// The records, and how many pages it took to find them.
async fn read(store: &Store, mut query: Query) -> (Vec<Value>, usize) {
    store.catch_up().await.unwrap();
    let (mut found, mut pages) = (Vec::new(), 0);
    while let Some(page) = store.reader().page(&mut query).await.unwrap() {
        found.extend(page.iter().map(|record| serde_json::from_slice::<Value>(&record.json).unwrap()));
        pages += 1;
    }
    (found, pages)
}

/// Each record as its run, event and outcome.
async fn story(store: &Store) -> Vec<String> {
    let told = |record: &Value| {
        ["run", "event", "outcome"].iter().filter_map(|key| record[key].as_str()).collect::<Vec<_>>().join(" ")
    };
    read(store, Query::new(1..i64::MAX)).await.0.iter().map(told).collect()
}

async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !holds().await {
        assert!(started.elapsed() < Duration::from_secs(90), "waited for {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

#[test]
fn the_queue_is_full_by_bytes_until_they_are_on_disk() {
    let queue = Queue::default();
    for _ in 0..4 {
        assert_eq!(queue.has_room(), Ok(true));
        queue.push(entry(&about("r", true), denied("x".repeat(1 << 20))), None);
    }
    let group = queue.take(None);
    assert_eq!(queue.has_room(), Ok(false));
    queue.committed(group.bytes, group.waiters);
    assert_eq!(queue.has_room(), Ok(true));
}
