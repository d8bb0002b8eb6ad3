//! Cursor shows one call to several hooks. They share one decision, so that the call counts once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::OnceCell;
use toolgate_core::digest;
use toolgate_core::json::Raw;

/// The hooks of one call start within moments of each other, but the first may wait for a person.
const LIFETIME: Duration = Duration::from_secs(30);
/// Past a bound the oldest is forgotten, and that call is at worst decided and counted twice.
const MAX_FOR_ONE_CALLER: usize = 64;
const MAX_CALLS: usize = 4096;
const MAX_SOURCES: usize = 4;

/// What one hook says of the call that it sees.
#[derive(Deserialize)]
pub struct Sighting {
    /// The settings and the event that started the hook. Each source sees a call once.
    source: String,
    /// Equal for all the events of one call.
    subject: String,
    /// Whether the event comes after the general one, and lacks the call's id.
    #[serde(default)]
    follows: bool,
}

#[derive(Default)]
pub struct Sightings(Mutex<Vec<SightedCall>>);

struct SightedCall {
    principal: String,
    subject: [u8; 32],
    alias: String,
    sources: Vec<[u8; 32]>,
    since: Instant,
    answer: Arc<OnceCell<Raw>>,
}

impl Sightings {
    /// Where the call's answer is kept, for whichever of its hooks asks first. `scope` names the session and the rules.
    pub fn answer_for(&self, principal: String, scope: [&str; 2], alias: &str, seen: &Sighting) -> Arc<OnceCell<Raw>> {
        let subject = digest::of_parts(scope.into_iter().chain([seen.subject.as_str()]));
        let source = digest::of_parts([&seen.source]);
        let mut calls = self.0.lock();
        calls.retain(|call| call.since.elapsed() < LIFETIME);
        let known = calls.iter_mut().rfind(|call| {
            call.principal == principal
                && call.subject == subject
                && (seen.follows || call.alias == alias)
                && call.sources.len() < MAX_SOURCES
                && !call.sources.contains(&source)
        });
        if let Some(call) = known {
            call.sources.push(source);
            return call.answer.clone();
        }
        let answer = Arc::<OnceCell<Raw>>::default();
        if seen.follows {
            return answer;
        }
        let is_own = |call: &SightedCall| call.principal == principal;
        if calls.len() >= MAX_CALLS || calls.iter().filter(|call| is_own(call)).count() >= MAX_FOR_ONE_CALLER {
            let oldest = calls.iter().position(is_own).unwrap_or(0);
            calls.remove(oldest);
        }
        let (alias, since) = (alias.to_owned(), Instant::now());
        calls.push(SightedCall { principal, subject, alias, sources: vec![source], since, answer: answer.clone() });
        answer
    }

    /// Forgets a call that has ended.
    pub fn end(&self, principal: &str, alias: &str) {
        self.0.lock().retain(|call| call.alias != alias || call.principal != principal);
    }
}
