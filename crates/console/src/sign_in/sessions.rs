//! Sessions of the console.
//!
//! Browsers send a cookie to every port of its host, so a server that an agent starts on `localhost` would receive it.
//! A session therefore has two secrets: the cookie, which scripts cannot read, and a key that only pages of this very
//! origin can read, and send in a header. Neither works alone.
//!
//! Sessions are notes in the store, each encrypted with its own secrets. While the store is away, a replica goes by the
//! sessions that it has cached, so that its stop button can be reached.

use std::time::{Duration, Instant};

use http::HeaderMap;
use http::header::{COOKIE, HOST};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use toolgate_core::digest;
use toolgate_gateway::identity::Cipher;
use toolgate_store::{Note, NoteSpace, NoteTable, Notes, Store};

use super::{Base, SessionCredential, secret};

const KEY_HEADER: &str = "toolgate-session";
const LASTS: Duration = Duration::from_secs(12 * 60 * 60);
const IDLE: Duration = Duration::from_secs(2 * 60 * 60);
const SPACE: NoteSpace = NoteSpace { name: "session", max_per_owner: 16, max_weight: 4096 };
const STORE_TIMEOUT: Duration = Duration::from_secs(2);

/// The console sessions that this process knows, by id.
pub(crate) struct Sessions {
    stored: Notes,
    cache: SessionCache,
    /// Held for each search of the store. Anyone can make up a cookie or a link, and must not take the database
    /// connections that calls need.
    pub lookups: Semaphore,
}

#[derive(Serialize, Deserialize)]
struct StoredSession {
    operator: String,
    proof: SessionCredential,
    opened: Timestamp,
}

struct SessionCache(Mutex<NoteTable<CachedSession>>);

#[derive(Clone)]
struct CachedSession {
    proof: SessionCredential,
    ends: Instant,
    /// Whether the store had it, so that it has ended if the store no longer does.
    was_stored: bool,
}

impl Sessions {
    pub(crate) fn new(store: &Store) -> Self {
        Self { stored: store.notes(SPACE), cache: SessionCache::new(), lookups: Semaphore::new(1) }
    }

    /// Returns the cookie and the key. If the store is away, the session holds only on this replica.
    pub(super) async fn open(&self, operator: &str, proof: SessionCredential) -> (String, String) {
        let (cookie, key) = (secret(), secret());
        let id = digest::of_parts([&cookie, &key]);
        let session = StoredSession { operator: operator.to_owned(), proof, opened: Timestamp::now() };
        let was_stored = self.store(id, &session).await.is_some();
        let now = Instant::now();
        self.cache.put(id, operator, CachedSession { proof: session.proof, ends: now + LASTS, was_stored }, now);
        (cookie, key)
    }

    async fn store(&self, id: [u8; 32], session: &StoredSession) -> Option<()> {
        let sealed = Cipher::derived(SPACE.name, id)?.seal_json(session)?;
        let note = Note::new(&session.operator, digest::hex(id), sealed, IDLE);
        timeout(STORE_TIMEOUT, self.stored.put(note)).await.ok()?.ok()
    }

    /// Brings the cache up to date on the request's session, which may have begun or ended on another replica.
    pub(crate) async fn refresh(&self, headers: &HeaderMap) {
        for id in ids(headers) {
            let renewed = async {
                let _permit = self.lookups.acquire().await;
                self.stored.renew(&digest::hex(id), IDLE).await
            };
            let Ok(Ok(sealed)) = timeout(STORE_TIMEOUT, renewed).await else { return };
            let session = sealed.and_then(|sealed| Cipher::derived(SPACE.name, id)?.open_json(&sealed));
            let now = Instant::now();
            if let Some(StoredSession { operator, proof, opened }) = session {
                let age = Duration::try_from(Timestamp::now().duration_since(opened)).unwrap_or_default();
                let ends = now + LASTS.saturating_sub(age);
                self.cache.put(id, &operator, CachedSession { proof, ends, was_stored: true }, now);
            } else {
                self.cache.remove_if(id, now, |cached| cached.was_stored);
            }
        }
    }

    /// What the request's session stands on, as of the last `refresh`.
    pub(super) fn find(&self, headers: &HeaderMap) -> Option<SessionCredential> {
        self.cache.find(headers, Instant::now())
    }

    /// Ends the request's session, and says whether it has ended on every replica.
    pub(crate) async fn close(&self, headers: &HeaderMap) -> bool {
        let mut has_ended = true;
        for id in ids(headers) {
            has_ended &= matches!(timeout(STORE_TIMEOUT, self.stored.take(&digest::hex(id))).await, Ok(Ok(_)));
            self.cache.remove_if(id, Instant::now(), |_| true);
        }
        has_ended
    }
}

impl SessionCache {
    fn new() -> Self {
        Self(Mutex::new(NoteTable::new(SPACE)))
    }

    /// Adds or replaces a session. Its end never moves later, even if the clock is set back.
    fn put(&self, id: [u8; 32], operator: &str, mut session: CachedSession, now: Instant) {
        let (name, mut table) = (digest::hex(id), self.0.lock());
        if let Some(earlier) = table.take(&name, now) {
            session.ends = session.ends.min(earlier.value.ends);
        }
        table.put(Note::new(operator, name, session, IDLE), now);
    }

    fn find(&self, headers: &HeaderMap, now: Instant) -> Option<SessionCredential> {
        let session = ids(headers).into_iter().find_map(|id| self.0.lock().renew(&digest::hex(id), IDLE, now))?;
        (now < session.ends).then_some(session.proof)
    }

    fn remove_if(&self, id: [u8; 32], now: Instant, has_ended: impl Fn(&CachedSession) -> bool) {
        let (name, mut table) = (digest::hex(id), self.0.lock());
        if table.find(&name, now, has_ended).is_some() {
            table.take(&name, now);
        }
    }
}

/// A page on another port can add a cookie of the same name, so each is tried.
fn ids(headers: &HeaderMap) -> Vec<[u8; 32]> {
    let Some(key) = headers.get(KEY_HEADER) else { return Vec::new() };
    let start = format!("{}=", cookie_name(headers));
    let cookies = headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    let ours = cookies.filter_map(|cookie| cookie.trim_ascii().strip_prefix(start.as_bytes()));
    ours.take(8).map(|cookie| digest::of_parts([cookie, key.as_bytes()])).collect()
}

/// The name of the session cookie. It differs between two gateways on one host.
fn cookie_name(headers: &HeaderMap) -> String {
    let port = headers.get(HOST).and_then(|host| host.to_str().ok()?.rsplit_once(':')?.1.parse::<u16>().ok());
    port.map_or_else(|| "toolgate".to_owned(), |port| format!("toolgate-{port}"))
}

/// Without a value, it removes the cookie.
pub(super) fn set_cookie(value: Option<&str>, headers: &HeaderMap, base: &Base) -> String {
    let (name, seconds) = (cookie_name(headers), value.map_or(0, |_| LASTS.as_secs()));
    let secure = if base.0.starts_with("https:") { "; Secure" } else { "" };
    format!("{name}={}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Strict{secure}", value.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(sessions: &SessionCache, operator: &str, now: Instant) -> HeaderMap {
        let (cookie, key) = (secret(), secret());
        let session = CachedSession { proof: SessionCredential::Token([0; 32]), ends: now + LASTS, was_stored: false };
        sessions.put(digest::of_parts([&cookie, &key]), operator, session, now);
        let mut headers = HeaderMap::new();
        headers.insert(COOKIE, format!("toolgate=planted; toolgate={cookie}").parse().unwrap());
        headers.insert(KEY_HEADER, key.parse().unwrap());
        headers
    }

    #[test]
    fn a_session_ends_when_idle_and_when_old() {
        let (sessions, start) = (SessionCache::new(), Instant::now());
        let (idle, busy) = (open(&sessions, "a", start), open(&sessions, "a", start));
        assert!(sessions.find(&idle, start + IDLE).is_none());
        let hours = (1..=13).filter(|hour| sessions.find(&busy, start + Duration::from_secs(hour * 3600)).is_some());
        assert_eq!(hours.count(), 11);
    }

    #[test]
    fn one_operator_cannot_push_another_out() {
        let (sessions, now) = (SessionCache::new(), Instant::now());
        let other = open(&sessions, "other", now);
        (0..SPACE.max_weight).for_each(|_| drop(open(&sessions, "busy", now)));
        assert_eq!(sessions.0.lock().values().count(), SPACE.max_per_owner + 1);
        assert!(sessions.find(&other, now).is_some());
    }
}
