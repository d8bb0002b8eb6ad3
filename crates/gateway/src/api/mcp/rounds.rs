//! The state between the rounds of a modern client's multi-round request.
//!
//! The client gets a random ticket, followed by the server's own state. What the ticket stands for stays here, with
//! a digest of the whole text, so the state cannot be forged, altered, used by someone else or used twice.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use toolgate_core::call::{Call, CallId};
use toolgate_core::digest;
use toolgate_core::json::{Json, Object, Raw};

use super::Holder;
use super::elsewhere::Place;
use super::running::Parked;

pub const STATE: &str = "requestState";
pub const RESPONSES: &str = "inputResponses";

pub const LIFETIME: Duration = Duration::from_secs(60 * 60);
const MAX_ROUNDS: usize = 10_000;
/// A parked call holds its request, and keeps a server waiting.
const MAX_PARKED: usize = 1_000;

#[derive(Default)]
pub struct Rounds(Mutex<HashMap<[u8; 32], Round>>);

pub struct Round {
    pub holder: Holder,
    pub request: [u8; 32],
    pub issued: Instant,
    /// The call that the first round was judged as.
    pub first: CallId,
    /// The run of the first round, which may be that of a hook's session. Tickets of toolgate 0.1.0 have none.
    pub run: Option<String>,
    pub waiting: Waiting,
}

/// What awaits the client's answers.
pub enum Waiting {
    /// A modern server, which is sent the request again.
    Server,
    /// A legacy server, in the middle of the call.
    Call(Parked),
    /// The same, on another replica.
    Elsewhere(Place),
    /// A legacy server that refused the call until the user has been to a URL.
    Visit,
    /// Nothing: the call was held and not made, and the user was sent to its approval.
    Approval,
}

impl Round {
    pub fn new(call: &Call, first: CallId, waiting: Waiting) -> Self {
        Self {
            holder: Holder::of(&call.caller),
            request: request_digest(call),
            issued: Instant::now(),
            first,
            run: Some(call.caller.run.clone()),
            waiting,
        }
    }

    /// Whether the call asks for just what the first round did.
    pub fn is_continued_by(&self, call: &Call) -> bool {
        self.request == request_digest(call)
    }
}

impl Rounds {
    /// Gives the `requestState` for the client.
    pub fn seal(&self, call: &Call, first: CallId, waiting: Waiting, of_server: Option<String>) -> Raw {
        let (round, state) = (Round::new(call, first, waiting), new_state(of_server));
        self.keep(key_of(&round.holder.principal, &state), round);
        Raw::of(&state)
    }

    pub fn keep(&self, key: [u8; 32], round: Round) {
        let mut rounds = self.0.lock();
        let is_parked = |waiting: &Waiting| matches!(waiting, Waiting::Call(_));
        let crowded = is_parked(&round.waiting)
            && rounds.values().filter(|round| is_parked(&round.waiting)).count() >= MAX_PARKED;
        if crowded || rounds.len() >= MAX_ROUNDS {
            let candidates = rounds.iter().filter(|(_, round)| !crowded || is_parked(&round.waiting));
            let holdings = super::holdings_of(candidates.clone().map(|(_, round)| &round.holder));
            let evicted =
                super::to_evict(&holdings, candidates.map(|(key, round)| (*key, &round.holder, round.issued)));
            evicted.and_then(|key| rounds.remove(&key));
        }
        rounds.insert(key, Round { issued: Instant::now(), ..round });
    }

    /// Spends the state, and gives its round and the server's own state.
    pub fn open(&self, principal: &str, state: &Raw) -> Option<(Round, Option<Raw>)> {
        let state: String = state.decode().ok()?;
        Some((self.take(&key_of(principal, &state))?, of_server_in(&state)))
    }

    pub fn take(&self, key: &[u8; 32]) -> Option<Round> {
        self.0.lock().remove(key)
    }

    pub fn take_where(&self, fits: impl Fn(&[u8; 32]) -> bool) -> Option<([u8; 32], Round)> {
        self.0.lock().extract_if(|key, _| fits(key)).next()
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    /// Whether a server is in the middle of a call that is parked here.
    pub fn has_running(&self) -> bool {
        self.0.lock().values().any(|round| matches!(&round.waiting, Waiting::Call(parked) if !parked.is_over()))
    }

    pub fn sweep(&self) {
        self.0.lock().retain(|_, round| round.issued.elapsed() < LIFETIME);
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

pub fn new_state(of_server: Option<String>) -> String {
    let mut state = hex::encode(rand::random::<[u8; 16]>());
    state.extend(of_server.iter().flat_map(|of_server| [".", of_server]));
    state
}

pub fn of_server_in(state: &str) -> Option<Raw> {
    state.split_once('.').map(|(_, of_server)| Raw::of(of_server))
}

pub fn key_of(principal: &str, state: &str) -> [u8; 32] {
    digest::of_parts([principal, state])
}

/// A client may write the same arguments differently when it repeats them.
fn request_digest(call: &Call) -> [u8; 32] {
    let params: &Object = call.params();
    let canonical = |key: &str| {
        let value = params.get(key).filter(|value| !value.is_null()).cloned().unwrap_or(Raw::EMPTY_OBJECT);
        Json::parse(&value).map_or_else(|_| value.as_str().to_owned(), |value| value.canonical())
    };
    digest::of_parts([&call.server, call.method(), &canonical("name"), &canonical("uri"), &canonical("arguments")])
}
