//! Idempotency keys, which tell a write from its repeats.

use std::time::Duration;

use jiff::Timestamp;

use super::pick;
use crate::call::{CallId, Code, Effect, Refusal, call_digest};
use crate::digest;
use crate::json::Json;
use crate::policy::state::{AdmitContext, Delta, Receipt};
use crate::policy::{Rulebook, Run, Shaped};

const MAX_KEY_BYTES: usize = 255;
const KEEP: Duration = Duration::from_secs(24 * 3600);
/// What a server's `timeout` is by default.
const LONGEST_CALL: Duration = Duration::from_secs(600);
const TOO_MANY_KEYS: &str = "This run holds as many idempotency keys as it may. Wait until the oldest have expired.";

/// A write that may act only once, with its idempotency key.
#[derive(Debug)]
pub struct IdempotentWrite {
    /// Names its receipt in its run. The caller is part of it.
    pub key: u128,
    /// How long the receipt is kept after the call has ended.
    pub keep: Duration,
    /// Equal for calls of the same tool with the same arguments.
    digest: String,
    longest_call: Duration,
    /// The receipt that was found under the key.
    pub first: Option<Receipt>,
}

impl Rulebook {
    /// `sent` is the key that came beside the arguments. One among them goes first, and any key before the window.
    pub fn once(&self, shaped: &Shaped, sent: Option<Json>) -> Result<Option<IdempotentWrite>, Refusal> {
        let Some(action) = shaped.action.as_ref().filter(|_| shaped.effect != Effect::Read) else { return Ok(None) };
        let settings = action.idempotency().cloned().unwrap_or_default();
        let invalid = || {
            let message = format!("An idempotency key must be a number, or text of 1 to {MAX_KEY_BYTES} bytes.");
            Refusal::new(Code::InvalidArguments, message)
        };
        let text = |key: Json| match key {
            Json::String(text) if (1..=MAX_KEY_BYTES).contains(&text.len()) => Ok(text),
            Json::Number(number) => Ok(number.canonical()),
            _ => Err(invalid()),
        };
        let named = settings.argument.as_ref().map(|selector| pick(selector, &shaped.arguments));
        let named = named.transpose().map_err(|_| invalid())?.flatten();
        // Many servers have "" for "not given".
        let named = named.filter(|key| *key != Json::Null && key.as_str() != Some(""));
        let call = hex::encode(call_digest(&[&action.id], &[&shaped.arguments]));
        let keep = settings.keep.map_or(KEEP, |keep| keep.0);
        let (space, name, keep) = match (named, sent, settings.window) {
            (Some(key), ..) => (action.id.as_str(), text(key)?, keep),
            (None, Some(key), _) => ("key", text(key)?, keep),
            (None, None, Some(window)) => ("window", call.clone(), window.0),
            (None, None, None) => return Ok(None),
        };
        let key = digest::of_parts([&shaped.caller.principal(), &shaped.caller.run, space, name.as_str()]);
        let timeout = self.config().servers.get(action.server.as_str()).and_then(|server| server.timeout);
        Ok(Some(IdempotentWrite {
            key: u128::from_be_bytes(key.first_chunk().copied().unwrap_or_default()),
            keep,
            digest: call,
            longest_call: timeout.map_or(LONGEST_CALL, |timeout| timeout.0),
            first: None,
        }))
    }
}

impl IdempotentWrite {
    pub fn repeat_of(&self) -> Option<CallId> {
        self.first.as_ref().filter(|first| first.digest == self.digest).map(|first| first.call)
    }

    pub fn in_progress() -> Refusal {
        let message = "The same call is already under way, so this one was not made. Send it again for the outcome.";
        Refusal::new(Code::InProgress, message).retry_after(Some(Duration::from_secs(1)))
    }

    /// Under the run's lock: refuses the call unless the key stands as it was found, and there is room for it.
    pub(in crate::policy) fn refusal(&self, run: &mut Run, now: Timestamp, deltas: &mut Vec<Delta>) -> Option<Refusal> {
        run.receipts.expire(now, deltas);
        let holder = run.receipts.get(self.key, now).map(|receipt| receipt.call);
        match (holder, self.first.as_ref().map(|first| first.call)) {
            (Some(_), found) if found != holder => Some(Self::in_progress()),
            (None, None) if !run.receipts.make_room(deltas) => Some(Refusal::new(Code::RateLimited, TOO_MANY_KEYS)),
            _ => None,
        }
    }

    /// Takes the key for a call that goes ahead.
    pub(crate) fn claim(&self, shaped: &Shaped, run: &mut Run, moment: AdmitContext, deltas: &mut Vec<Delta>) {
        if self.first.is_some() || run.receipts.get(self.key, moment.now).is_some() || !run.receipts.make_room(deltas) {
            return;
        }
        let due = moment.now.checked_add(self.longest_call).unwrap_or(Timestamp::MAX);
        let receipt = Receipt {
            call: moment.call.unwrap_or_else(CallId::generate),
            digest: self.digest.clone(),
            due,
            expires: due.checked_add(self.keep).unwrap_or(Timestamp::MAX),
            precheck: shaped.stored_precheck(),
            ending: None,
            progress: None,
        };
        deltas.push(run.receipts.set(self.key, Some(receipt)));
    }
}

impl Shaped {
    /// When only logging, a repeat is noted and made like any call.
    pub fn take_once(&mut self, once: IdempotentWrite, enforced: bool) {
        match &once.first {
            Some(first) if first.digest != once.digest => {
                let message = format!(
                    "This idempotency key was used by the call {}, for another tool or other arguments. \
                     Give a new call a new key.",
                    first.call
                );
                self.faults.push(Refusal::new(Code::IdempotencyConflict, message));
            }
            Some(first) if enforced => {
                self.make_repeat();
                // The write has changed what its precheck read, so a repeat is judged by the values from before it.
                // One that was redacted may no longer fit its type, which matters only to a rule that reads it.
                self.precheck = first.precheck.as_ref().map(|values| Box::new(Json::read(values).0));
            }
            _ => {}
        }
        self.once = Some(Box::new(once));
    }

    /// It is judged again, spends nothing, and does not reach its server.
    pub fn make_repeat(&mut self) {
        (self.is_repeat, self.continues) = (true, true);
    }
}
