//! Cursor shows one call to several hooks. They share one decision, so that the call counts once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::OnceCell;
use toolgate_core::call::Caller;
use toolgate_core::digest;
use toolgate_core::json::Raw;
use toolgate_store::{Note, NoteSpace, NoteTable};

/// The hooks of one call start within moments of each other, but the first may wait for a person.
const LIFETIME: Duration = Duration::from_secs(30);
/// A call that is evicted is at worst decided and counted twice.
const SPACE: NoteSpace = NoteSpace { name: "sighting", max_per_owner: 64, max_weight: 4096 };
const MAX_SOURCES: usize = 4;

/// What one hook says of the call that it sees, so that the call's other hooks can be matched to it.
#[derive(Deserialize)]
pub(crate) struct HookSighting {
    /// The settings and the event that started the hook. Each source sees a call once.
    source: String,
    /// Equal for all the events of one call.
    subject: String,
    /// Whether the event comes after the general one, and lacks the call's id.
    #[serde(default)]
    follows: bool,
}

/// The recent decisions that further hooks of the same call may still ask for.
pub(crate) struct SharedDecisions(Mutex<NoteTable<SharedDecision>>);

/// An answer that the first hook to ask for it works out.
type AnswerCell = Arc<OnceCell<Raw>>;

/// The decision that all the hooks of one call share.
struct SharedDecision {
    alias: String,
    sources: Vec<[u8; 32]>,
    answer: AnswerCell,
}

impl Default for SharedDecisions {
    fn default() -> Self {
        Self(Mutex::new(NoteTable::new(SPACE)))
    }
}

impl SharedDecisions {
    /// Where the call's answer is kept, for whichever of its hooks asks first. `scope` names the session and the rules.
    pub(crate) fn answer_for(&self, caller: &Caller, scope: [&str; 2], alias: &str, seen: &HookSighting) -> AnswerCell {
        let [session, rules] = scope;
        let subject = hex::encode(digest::of_parts([caller.principal().as_str(), session, rules, &seen.subject]));
        let source = digest::of_parts([&seen.source]);
        let is_same_call = |call: &SharedDecision| {
            (seen.follows || call.alias == alias) && call.sources.len() < MAX_SOURCES && !call.sources.contains(&source)
        };
        let mut calls = self.0.lock();
        if let Some(call) = calls.find(&subject, Instant::now(), is_same_call) {
            call.sources.push(source);
            return call.answer.clone();
        }
        let answer = AnswerCell::default();
        if !seen.follows {
            let call = SharedDecision { alias: alias.to_owned(), sources: vec![source], answer: answer.clone() };
            calls
                .put(Note::of_caller(caller, vec![subject, alias_name(caller, alias)], call, LIFETIME), Instant::now());
        }
        answer
    }

    /// Forgets a call that has ended.
    pub(crate) fn end(&self, caller: &Caller, alias: &str) {
        let name = alias_name(caller, alias);
        let mut calls = self.0.lock();
        while calls.take(&name, Instant::now()).is_some() {}
    }
}

fn alias_name(caller: &Caller, alias: &str) -> String {
    hex::encode(digest::of_parts([caller.principal().as_str(), alias]))
}
