//! Sessions of the console.
//!
//! Browsers send a cookie to every port of its host, so a server that an agent starts on `localhost` would receive it.
//! A session therefore has two secrets: the cookie, which scripts cannot read, and a key that only pages of this very
//! origin can read, and send in a header. Neither works alone.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use http::HeaderMap;
use http::header::{COOKIE, HOST};
use parking_lot::Mutex;
use toolgate_core::digest;

use super::{Base, Proof, secret};

const KEY_HEADER: &str = "toolgate-session";
pub const LASTS: Duration = Duration::from_secs(12 * 60 * 60);
pub const IDLE: Duration = Duration::from_secs(2 * 60 * 60);
pub const MAX_FOR_OPERATOR: usize = 16;
const MAX_SESSIONS: usize = 4096;

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<[u8; 32], Session>>);

struct Session {
    operator: String,
    proof: Proof,
    opened: Instant,
    used: Instant,
    /// Whether the store had it, so that it has ended if the store no longer does.
    is_shared: bool,
}

impl Session {
    fn is_live(&self, now: Instant) -> bool {
        now.duration_since(self.opened) < LASTS && now.duration_since(self.used) < IDLE
    }
}

impl Sessions {
    /// Gives the cookie, the key, and the id that they make together.
    pub(super) fn open(&self, operator: &str, proof: Proof, now: Instant) -> (String, String, [u8; 32]) {
        let (cookie, key) = (secret(), secret());
        let id = digest::of_parts([&cookie, &key]);
        self.keep(id, operator, proof, now, now);
        (cookie, key, id)
    }

    /// At a limit, the session that was used longest ago ends.
    pub(super) fn keep(&self, id: [u8; 32], operator: &str, proof: Proof, opened: Instant, now: Instant) {
        let mut sessions = self.0.lock();
        sessions.retain(|other, session| *other != id && session.is_live(now));
        let has_most = sessions.values().filter(|session| session.operator == operator).count() >= MAX_FOR_OPERATOR;
        if has_most || sessions.len() >= MAX_SESSIONS {
            let candidates = sessions.iter().filter(|(_, session)| !has_most || session.operator == operator);
            if let Some(stalest) = candidates.min_by_key(|(_, session)| session.used).map(|(id, _)| *id) {
                sessions.remove(&stalest);
            }
        }
        sessions.insert(id, Session { operator: operator.to_owned(), proof, opened, used: now, is_shared: false });
    }

    pub fn mark_shared(&self, id: &[u8; 32]) {
        self.0.lock().get_mut(id).into_iter().for_each(|session| session.is_shared = true);
    }

    pub fn end_if_shared(&self, id: &[u8; 32]) {
        self.0.lock().retain(|other, session| other != id || !session.is_shared);
    }

    pub(super) fn find(&self, headers: &HeaderMap, now: Instant) -> Option<Proof> {
        let (ids, mut sessions) = (ids(headers), self.0.lock());
        let id = ids.iter().find(|id| sessions.contains_key(*id))?;
        let session = sessions.get_mut(id).filter(|session| session.is_live(now))?;
        session.used = now;
        Some(session.proof.clone())
    }

    pub fn close(&self, headers: &HeaderMap) {
        for id in ids(headers) {
            self.0.lock().remove(&id);
        }
    }
}

/// A page on another port can add a cookie of the same name, so each is tried.
pub fn ids(headers: &HeaderMap) -> Vec<[u8; 32]> {
    let Some(key) = headers.get(KEY_HEADER) else { return Vec::new() };
    let start = format!("{}=", cookie_name(headers));
    let cookies = headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    let ours = cookies.filter_map(|cookie| cookie.trim_ascii().strip_prefix(start.as_bytes()));
    ours.take(8).map(|cookie| digest::of_parts([cookie, key.as_bytes()])).collect()
}

/// Two gateways on one host each keep their own.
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

    fn open(sessions: &Sessions, operator: &str, now: Instant) -> HeaderMap {
        let (cookie, key, _) = sessions.open(operator, Proof::Token([0; 32]), now);
        let mut headers = HeaderMap::new();
        headers.insert(COOKIE, format!("toolgate=planted; toolgate={cookie}").parse().unwrap());
        headers.insert(KEY_HEADER, key.parse().unwrap());
        headers
    }

    #[test]
    fn a_session_ends_when_idle_and_when_old() {
        let (sessions, start) = (Sessions::default(), Instant::now());
        let (idle, busy) = (open(&sessions, "a", start), open(&sessions, "a", start));
        assert!(sessions.find(&idle, start + IDLE).is_none());
        let hours = (1..=13).filter(|hour| sessions.find(&busy, start + Duration::from_secs(hour * 3600)).is_some());
        assert_eq!(hours.count(), 11);
    }

    #[test]
    fn one_operator_cannot_push_another_out() {
        let (sessions, now) = (Sessions::default(), Instant::now());
        let other = open(&sessions, "other", now);
        (0..MAX_SESSIONS).for_each(|_| drop(open(&sessions, "busy", now)));
        assert_eq!(sessions.0.lock().len(), MAX_FOR_OPERATOR + 1);
        assert!(sessions.find(&other, now).is_some());
    }
}
