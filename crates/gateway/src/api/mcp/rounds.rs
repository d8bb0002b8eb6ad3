//! The state between the rounds of a modern client's multi-round request.
//!
//! The client gets a random ticket, followed by the server's own state. What the ticket stands for is kept as a note,
//! found by and encrypted with a digest of the whole text. So the state cannot be forged, altered, used by someone else
//! or used twice, and any replica can continue from it.

use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use toolgate_core::call::{Call, CallId, Caller};
use toolgate_core::digest;
use toolgate_core::json::Raw;
use toolgate_store::{Note, NoteSpace, NoteTable, Notes, Unavailable};

use super::running::ParkedCall;
use crate::identity::Cipher;
use crate::ledger::Ledger;

pub(crate) const STATE: &str = "requestState";
pub(crate) const RESPONSES: &str = "inputResponses";

const STATE_PURPOSE: &str = "state of a server";
const LIFETIME: Duration = Duration::from_secs(60 * 60);
const TICKETS: NoteSpace = NoteSpace { name: "round", max_per_owner: 1_000, max_weight: 10_000 };
/// A parked call holds its request, and keeps a server waiting.
const PARKED: NoteSpace = NoteSpace { name: "parked", max_per_owner: 1_000, max_weight: 1_000 };

/// The rounds that wait for a client's answers, by the digest of their state.
pub(crate) struct Rounds {
    tickets: Notes,
    /// The calls that wait in this process, each with its key and named by the digest of that.
    parked: Mutex<NoteTable<([u8; 32], ParkedCall)>>,
    /// Zero for a lone gateway.
    replica: u64,
}

/// What the gateway remembers of a request between two of its rounds.
#[derive(Serialize, Deserialize)]
pub(crate) struct Round {
    request: [u8; 32],
    /// The call that the first round was judged as.
    pub first: CallId,
    /// The run of the first round, which may be that of a hook's session. Tickets of toolgate 0.1.0 have none.
    pub run: Option<String>,
    pub waiting: RoundWaiter,
    /// Set when the client gets the server's state encrypted. That state may hold what a mask hides, and must stay whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    state_key: Option<[u8; 32]>,
    /// The call that waits, if it is parked in this process.
    #[serde(skip)]
    pub parked: Option<ParkedCall>,
}

/// What waits for the client's answers to a round.
#[derive(Serialize, Deserialize)]
pub(crate) enum RoundWaiter {
    /// A modern server, which is sent the request again.
    Server,
    /// A legacy server, in the middle of the call.
    Call(ParkedAddress),
    /// A legacy server that refused the call until the user has been to a URL.
    Visit,
    /// Nothing: the call was held and not made, and the user was sent to its approval.
    Approval,
    /// Nothing: the call was not made, and the user was sent to connect their account.
    Connection,
}

/// Where a call is parked.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ParkedAddress {
    pub replica: u64,
    pub key: [u8; 32],
}

impl Round {
    pub(crate) fn new(call: &Call, first: CallId, waiting: RoundWaiter, hides_state: bool) -> Self {
        let request = call.request_digest(&[&call.server, call.method()]);
        Self {
            request,
            first,
            run: Some(call.caller.run.clone()),
            waiting,
            state_key: hides_state.then(rand::random),
            parked: None,
        }
    }

    /// Returns the `requestState`, and the ticket that must be passed to `Rounds::keep` before the client gets that.
    pub(crate) fn seal(&self, caller: &Caller, mut of_server: Option<String>) -> Option<(Raw, Note<Vec<u8>>)> {
        if let (Some(key), Some(state)) = (&self.state_key, &mut of_server) {
            *state = URL_SAFE_NO_PAD.encode(Cipher::new(STATE_PURPOSE, key)?.seal(std::mem::take(state).into())?);
        }
        let mut state = hex::encode(rand::random::<[u8; 16]>());
        state.extend(of_server.iter().flat_map(|of_server| [".", of_server]));
        let key = key_of(caller, &state);
        let sealed = Cipher::derived(TICKETS.name, key)?.seal_json(self)?;
        Some((Raw::of(&state), Note::of_caller(caller, vec![digest::hex(key)], sealed, LIFETIME)))
    }

    /// The server's state as it sent it.
    fn open_state(&self, given: &str) -> Option<Raw> {
        let Some(key) = &self.state_key else { return Some(Raw::of(given)) };
        let opened = Cipher::new(STATE_PURPOSE, key)?.open(&URL_SAFE_NO_PAD.decode(given).ok()?)?;
        Some(Raw::of(str::from_utf8(&opened).ok()?))
    }

    /// Whether the call asks for just what the first round did.
    pub(crate) fn is_continued_by(&self, call: &Call) -> bool {
        self.request == call.request_digest(&[&call.server, call.method()])
    }
}

impl Rounds {
    pub(crate) fn new(ledger: &Ledger) -> Self {
        let replica = ledger.replica_id().unwrap_or_default();
        Self { tickets: ledger.store().notes(TICKETS), parked: Mutex::new(NoteTable::new(PARKED)), replica }
    }

    pub(crate) async fn keep(&self, ticket: Note<Vec<u8>>) -> Result<(), Unavailable> {
        self.tickets.put(ticket).await
    }

    /// Spends the state, and returns its round and the server's own state.
    pub(crate) async fn open(&self, caller: &Caller, state: &Raw) -> Result<Option<(Round, Option<Raw>)>, Unavailable> {
        let Ok(state) = state.decode::<String>() else { return Ok(None) };
        let key = key_of(caller, &state);
        let Some(sealed) = self.tickets.take(&digest::hex(key)).await? else { return Ok(None) };
        let Some(round) = self.unseal(key, &sealed) else { return Ok(None) };
        let of_server = state.split_once('.').and_then(|(_, of_server)| round.open_state(of_server));
        Ok(Some((round, of_server)))
    }

    fn unseal(&self, key: [u8; 32], sealed: &[u8]) -> Option<Round> {
        let mut round: Round = Cipher::derived(TICKETS.name, key)?.open_json(sealed)?;
        if let RoundWaiter::Call(address) = &round.waiting
            && address.replica == self.replica
        {
            round.parked = Some(self.unpark(&digest::bytes(address.key))?.value.1);
        }
        Some(round)
    }

    pub(crate) fn park(&self, caller: &Caller, call: ParkedCall) -> ParkedAddress {
        let key: [u8; 32] = rand::random();
        self.park_note(Note::of_caller(caller, vec![digest::hex(key)], (key, call), LIFETIME));
        ParkedAddress { replica: self.replica, key }
    }

    pub(crate) fn park_note(&self, call: Note<([u8; 32], ParkedCall)>) {
        self.parked.lock().put(call, Instant::now());
    }

    pub(crate) fn unpark(&self, key_digest: &[u8; 32]) -> Option<Note<([u8; 32], ParkedCall)>> {
        self.parked.lock().take(&hex::encode(key_digest), Instant::now())
    }

    pub(crate) fn has_parked(&self) -> bool {
        self.parked.lock().values().next().is_some()
    }

    /// Whether a server is in the middle of a call that is parked here.
    pub(crate) fn has_running(&self) -> bool {
        self.parked.lock().values().any(|(_, parked)| !parked.is_over())
    }

    /// Cancels the calls that have been parked for too long.
    pub(crate) fn sweep(&self) {
        self.parked.lock().remove_expired(Instant::now());
    }

    /// Cancels all parked calls.
    pub(crate) fn clear(&self) {
        self.parked.lock().clear();
    }
}

fn key_of(caller: &Caller, state: &str) -> [u8; 32] {
    digest::of_parts([caller.principal().as_str(), state])
}
