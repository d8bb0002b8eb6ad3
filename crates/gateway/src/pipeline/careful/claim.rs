//! A call's claim on its idempotency key, from before its admission until its ending is stored.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use toolgate_core::call::{Call, CallId, Outcome, Refusal, ResultStatus, Verification};
use toolgate_core::json::Json;
use toolgate_core::policy::ShapedCall;
use toolgate_core::policy::careful::IdempotentWrite;
use toolgate_core::policy::state::{Receipt, WriteEnding};
use toolgate_core::redact::Redactor;

use crate::ledger::Ledger;
use crate::mcp::{Peer, Reply, meta};
use crate::pipeline::Gate;
use crate::pipeline::path::CallContext;

pub(in crate::pipeline) const IDEMPOTENCY_HEADER: &str = "idempotency-key";
const META_KEY: &str = "toolgate/idempotency-key";
/// How long a duplicate waits for the first call to end. Clients commonly give up after 30 or 60 seconds.
const PATIENCE: Duration = Duration::from_secs(25);
const POLL: Duration = Duration::from_millis(100);

/// The key beside a call's arguments. An MCP client sends the same headers with every call, so there it is in `_meta`.
pub(in crate::pipeline) fn sent_key(call: &Call, peer: &Peer) -> Option<Json> {
    if peer.revision.is_none() {
        let key = String::from_utf8_lossy(peer.headers.get(IDEMPOTENCY_HEADER)?.as_bytes());
        let unquoted = key.strip_prefix('"').and_then(|key| key.strip_suffix('"'));
        return Some(Json::String(unquoted.unwrap_or(&key).to_owned()));
    }
    let meta = call.params().get(meta::KEY).filter(|meta| meta.as_str().contains(IDEMPOTENCY_HEADER))?;
    Some(Json::read(meta.to_object().ok()?.get(META_KEY)?).0).filter(|key| *key != Json::Null)
}

/// The locks on the idempotency keys of calls in flight.
/// They only spare duplicates a refusal: the ledger makes them act once.
#[derive(Default)]
pub(in crate::pipeline) struct KeyLocks(Mutex<HashMap<u128, CancellationToken>>);

/// The lock on one idempotency key. Dropping it wakes the duplicates that wait.
pub(in crate::pipeline) struct KeyLock {
    key_locks: Arc<KeyLocks>,
    key: u128,
}

impl KeyLocks {
    pub(in crate::pipeline) async fn take(self: &Arc<Self>, key: u128) -> KeyLock {
        loop {
            let ended = match self.0.lock().entry(key) {
                Entry::Occupied(taken) => taken.get().clone(),
                Entry::Vacant(free) => {
                    free.insert(CancellationToken::new());
                    return KeyLock { key_locks: self.clone(), key };
                }
            };
            ended.cancelled().await;
        }
    }
}

impl Drop for KeyLock {
    fn drop(&mut self) {
        let ended = self.key_locks.0.lock().remove(&self.key);
        ended.iter().for_each(CancellationToken::cancel);
    }
}

/// A call's claim on its idempotency key.
/// Dropping it stores what is known by then, so a cancelled call is not taken for one that never ran.
pub(in crate::pipeline) struct KeyClaim(Option<ClaimState>);

/// The content of a `KeyClaim` whose ending has not been stored yet.
struct ClaimState {
    ledger: Arc<Ledger>,
    call: CallId,
    run: String,
    key: u128,
    keep: Duration,
    /// Absent while nothing can have happened at the server.
    ending: Option<WriteEnding>,
    key_lock: Option<KeyLock>,
}

impl Gate {
    /// Adds what is known of the call's key to the call. There is a claim if the call would be the key's first.
    pub(super) async fn claim(
        &self,
        context: &CallContext<'_>,
        call: &mut ShapedCall,
        peer: &Peer,
    ) -> Option<Box<KeyClaim>> {
        let once = call.rulebook().once(call.shaped(), sent_key(call.call(), peer));
        let mut once = once.map_err(|fault| call.refuse(fault)).ok()??;
        let (run, key, keep) = (call.call().caller.run.clone(), once.key, once.keep);
        let mut key_lock = None;
        if call.is_enforced() {
            let waited =
                timeout(PATIENCE, async { (self.key_locks.take(key).await, self.ended_receipt(&run, key).await) });
            let (taken, first) = waited.await.map_err(|_| call.refuse(IdempotentWrite::in_progress())).ok()?;
            (key_lock, once.first) = (Some(taken), first);
            // The playbook's own record knows how far the call that was cut off got, and lets no write be repeated.
            let takes_over = context.resumes_playbook && once.repeat_of().is_some();
            if let Some(cut_off) = once.first.take_if(|first| takes_over && !first.is_answered()) {
                self.ledger.end_receipt(&run, key, cut_off.call, None, keep).await;
            }
        } else {
            once.first = self.ledger.receipt(&run, key).await;
        }
        let is_first = once.first.is_none();
        call.take_once(once);
        let held = ClaimState { ledger: self.ledger.clone(), call: context.id, run, key, keep, ending: None, key_lock };
        is_first.then(|| Box::new(KeyClaim(Some(held))))
    }

    /// No call here has the key. So a receipt without an ending is a crash's, unless another replica may still be at it.
    async fn ended_receipt(&self, run: &str, key: u128) -> Option<Receipt> {
        loop {
            let receipt = self.ledger.receipt(run, key).await?;
            if receipt.ending.is_some() || !self.store.is_shared() || receipt.due <= self.ledger.now() {
                return Some(receipt);
            }
            sleep(POLL).await;
        }
    }
}

impl KeyClaim {
    pub(super) fn note_sent(&mut self) {
        self.set(Some(WriteEnding::unanswered(Outcome::Cancelled)));
    }

    pub(super) fn note(&mut self, body: &Result<Reply, Refusal>, redactor: &Redactor) {
        self.set(match body {
            // The server has yet to act, and the round that answers it takes the key anew.
            Ok(Ok(result)) if ResultStatus::of(result).asks_for_input() => None,
            Ok(reply) => Some(WriteEnding::answered(reply, redactor)),
            Err(refusal) if refusal.never_sent => None,
            Err(refusal) => Some(WriteEnding::unanswered(Outcome::of_failure(refusal.code))),
        });
    }

    pub(super) fn note_verified(&mut self, found: &Verification) {
        if let Some(ending) = self.0.as_mut().and_then(|held| held.ending.as_mut()) {
            ending.verification = Some(found.clone());
        }
    }

    fn set(&mut self, ending: Option<WriteEnding>) {
        if let Some(held) = &mut self.0 {
            held.ending = ending;
        }
    }

    pub(super) async fn end(mut self) {
        if let Some(held) = self.0.take() {
            // In a task of its own, so that a caller who leaves now loses nothing.
            let _ = tokio::spawn(held.store()).await;
        }
    }
}

impl ClaimState {
    async fn store(self) {
        self.ledger.end_receipt(&self.run, self.key, self.call, self.ending, self.keep).await;
        drop(self.key_lock);
    }
}

impl Drop for KeyClaim {
    fn drop(&mut self) {
        if let (Some(held), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(held.store());
        }
    }
}
