//! Careful writes: the reads before and after a call, and the answer to a repeat.

mod claim;
mod remarks;

use std::sync::Arc;
use std::time::Duration;

pub(super) use claim::{IDEMPOTENCY_HEADER, KeyClaim, KeyLock, KeyLocks, sent_key};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
pub(crate) use remarks::WriteRemarks;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use toolgate_core::call::{
    Call, CallId, Caller, Code, Decision, Effect, EventKind, Mode, Notice, Refusal, Verification, Verified,
};
use toolgate_core::config::{Period, Verify};
use toolgate_core::json::Raw;
use toolgate_core::policy::ShapedCall;
use toolgate_core::policy::careful::{CheckedWrite, ReadResult};
use toolgate_core::redact::Redactor;
use toolgate_store::Entry;

use super::path::{CallContext, PendingCall};
use super::{Answer, Gate};
use crate::mcp::{Peer, Reply};
use crate::telemetry::Span;

const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// The pause before `verify` reads a second time. It doubles after that.
const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// Whether a call needs more than its own text to be decided. Only one with a `peer` is run by the gateway.
pub(super) fn needs_preparing(call: &ShapedCall, peer: Option<&Peer>) -> bool {
    let (call, shaped) = (call.call(), call.shaped());
    shaped.action.as_ref().is_some_and(|action| action.precheck().is_some() || action.idempotency().is_some())
        || (shaped.effect != Effect::Read && peer.is_some_and(|peer| sent_key(call, peer).is_some()))
}

/// A write in flight that holds an idempotency key or is to be verified.
pub(super) struct CarefulWrite {
    claim: Option<Box<KeyClaim>>,
    to_verify: Option<CheckedWrite>,
    caller: Arc<Caller>,
    enforced: bool,
}

impl CarefulWrite {
    /// Notes that the call is about to be sent. Most calls need no care, and give `None`.
    pub(crate) fn begin(pending: &mut PendingCall) -> Option<Box<Self>> {
        let (mut claim, shaped) = (pending.claim.take(), &pending.shaped);
        let action = shaped.action.as_ref().filter(|_| claim.is_some() || shaped.is_verified())?;
        if let Some(claim) = &mut claim {
            claim.note_sent();
        }
        let enforced = pending.rulebook.config().mode_for(&shaped.caller, &action.server) == Mode::Enforce;
        let to_verify = CheckedWrite::to_verify(shaped);
        Some(Box::new(Self { claim, to_verify, caller: shaped.caller.clone(), enforced }))
    }

    /// Takes the answer before it is masked, since a verification must compare the real values.
    pub(crate) fn note_answer(&mut self, body: &Result<Reply, Refusal>, redactor: &Redactor) {
        let result = body.as_ref().ok().and_then(|reply| reply.as_ref().ok());
        self.to_verify.take_if(|write| !result.is_some_and(|result| write.succeeded_with(&redactor.json(result))));
    }
}

impl Gate {
    /// Finds out whether the call is a repeat, and makes its precheck.
    pub(super) async fn prepare(&self, context: &CallContext<'_>, call: &mut ShapedCall) -> Option<Box<KeyClaim>> {
        let claim = match context.peer.filter(|_| call.shaped().faults.is_empty()) {
            Some(peer) => self.claim(context, call, peer).await,
            None => None,
        };
        if let Some(read) = call.shaped().precheck_read(context.id) {
            let limit = call.shaped().action.as_ref().and_then(|action| action.precheck()?.timeout);
            let (reading, denial) = self.read(read, limit, context.peer, context.span).await;
            call.take_precheck(reading);
            if let Some(denial) = denial.filter(|_| !call.shaped().lacks_precheck()) {
                // It was made all the same, in log-only mode, so its values are recorded for a replay.
                call.take_precheck(Err(denial));
            }
        }
        claim
    }

    /// Verifies a write that has been answered, and stores its outcome under its key.
    pub(super) async fn finish_careful(&self, write: Box<CarefulWrite>, answer: &mut Answer, peer: &Peer, span: &Span) {
        let CarefulWrite { mut claim, to_verify, caller, enforced } = *write;
        if let Some(claim) = &mut claim {
            claim.note(&answer.body, &self.redactor);
        }
        let mut verification = None;
        if let Some(write) = to_verify
            && (answer.body.is_ok() || answer.code == Some(Code::ResultWithheld))
            && let Some(verify) = write.action.verify()
        {
            let about = json!({
                "call": answer.call, "run": caller.run, "agent": caller.name(),
                "server": write.action.server, "tool": write.action.name,
            });
            let mut note = |found: &Verification| claim.as_mut().map(|claim| claim.note_verified(found));
            let found = Verification::unknown("the caller left before the read was answered");
            let mut record = VerifyGuard { gate: self, about: Raw::of(&about), found };
            note(&record.found);
            record.found = self.verify(answer.call, &write, verify, peer, span).await;
            note(&record.found);
            verification = Some(record.found.clone());
        }
        if let Some(claim) = claim {
            claim.end().await;
        }
        if verification.is_some() {
            answer.remark(WriteRemarks { verify: verification, ..WriteRemarks::default() }, enforced);
        }
    }

    async fn verify(&self, id: CallId, write: &CheckedWrite, rule: &Verify, peer: &Peer, span: &Span) -> Verification {
        let deadline = Instant::now() + rule.within.map_or(Duration::ZERO, |within| within.0);
        let mut pause = FIRST_PAUSE;
        loop {
            let (reading, _) = self.read(write.verify_read(rule, id), rule.timeout, Some(peer), span).await;
            let (was_answered, left) = (reading.is_ok(), deadline.saturating_duration_since(Instant::now()));
            let found = write.compare(rule, reading);
            if found.verdict == Verified::Match || !was_answered || left.is_zero() {
                return found;
            }
            sleep(pause.min(left)).await;
            pause = pause.saturating_mul(2);
        }
    }

    /// Takes a read down the path of every call. Nothing that its server says meanwhile reaches the caller.
    /// Gives its answer, and why the rules refused it if they did.
    fn read<'a>(
        &'a self,
        read: Result<Call, String>,
        limit: Option<Period>,
        peer: Option<&Peer>,
        write: &'a Span,
    ) -> BoxFuture<'a, (ReadResult, Option<String>)> {
        let peer = Peer { interim: None, log_level: None, ..peer.cloned().unwrap_or_default() };
        let limit = limit.map_or(READ_TIMEOUT, |limit| limit.0);
        let reading = async move {
            let answer = timeout(limit, self.call_under(read?, peer, write)).await;
            let Answer { call, decision, code, body, .. } =
                answer.map_err(|_| format!("did not answer within {}", Period(limit)))?;
            let which = code.map_or_else(|| format!("call {call}"), |code| format!("{code}, call {call}"));
            let denial = (decision != Decision::Allow).then(|| format!("was denied ({which})"));
            let reading = body.map(|reply| reply.unwrap_or_else(|error| as_tool_error(&error)));
            Ok((reading.map_err(|_| denial.clone().unwrap_or_else(|| format!("failed ({which})"))), denial))
        };
        reading.map(|read: Result<_, String>| read.unwrap_or_else(|cause| (Err(cause), None))).boxed()
    }
}

/// Some servers say "not found" with a JSON-RPC error, and some with a result.
fn as_tool_error(error: &Raw) -> Raw {
    let message = error.to_object().ok().and_then(|error| error.string("message"));
    Raw::of(&json!({ "isError": true, "content": [{ "type": "text", "text": message }] }))
}

/// A verification in progress. Dropping it records `verified`, so that a cancelled check is recorded too.
struct VerifyGuard<'a> {
    gate: &'a Gate,
    about: Raw,
    found: Verification,
}

impl Drop for VerifyGuard<'_> {
    fn drop(&mut self) {
        let mut fields = self.gate.redactor.fields(&self.about);
        self.gate.redactor.fields(&Raw::of(&self.found)).iter().for_each(|(key, value)| fields.set(key, value.clone()));
        let notices = vec![Notice { time: Timestamp::now(), event: EventKind::Verified, fields }];
        self.gate.store.settle(Entry { notices, ..Entry::default() });
    }
}
