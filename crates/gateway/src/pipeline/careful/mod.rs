//! Careful writes: the reads before and after a call, and the answer to a repeat.

mod claim;
mod remarks;

use std::time::Duration;

pub(super) use claim::{Claim, Turns};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
pub use remarks::Remarks;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use toolgate_core::call::{Call, CallId, Decision, Effect, Mode, Notice, Outcome, Verification, Verified};
use toolgate_core::config::{Period, Verify};
use toolgate_core::json::{Object, Raw};
use toolgate_core::policy::careful::{Reading, Write};
use toolgate_core::policy::state::Ending;
use toolgate_core::policy::{Rulebook, Shaped};
use toolgate_core::redact;
use toolgate_store::Entry;

use super::path::{Pass, Ticket};
use super::{Answer, Gate};
use crate::mcp::Peer;
use crate::telemetry::{Inbound, Span};

const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// The pause before `verify` reads a second time. It doubles after that.
const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// Whether a call needs more than its own text to be decided. Only one with a `peer` is run by the gateway.
pub(super) fn needs_preparing(call: &Call, peer: Option<&Peer>, shaped: &Shaped) -> bool {
    shaped.action.as_ref().is_some_and(|action| action.precheck().is_some() || action.idempotency().is_some())
        || (shaped.effect != Effect::Read && peer.is_some_and(|peer| claim::sent_key(call, peer).is_some()))
}

impl Gate {
    /// Finds out whether the call is a repeat, and makes its precheck.
    pub(super) async fn prepare(
        &self,
        id: CallId,
        call: &Call,
        peer: Option<&Peer>,
        shaped: &mut Shaped,
        rulebook: &Rulebook,
        span: &Span,
    ) -> Option<Box<Claim>> {
        let claim = match peer.filter(|_| shaped.faults.is_empty()) {
            Some(peer) => self.claim(id, call, peer, shaped, rulebook).await,
            None => None,
        };
        if let Some(read) = shaped.precheck_read(id) {
            let limit = shaped.action.as_ref().and_then(|action| action.precheck()?.timeout);
            let (reading, denial) = self.read(read, limit, peer, span).await;
            shaped.take_precheck(reading);
            if let Some(denial) = denial.filter(|_| !shaped.lacks_precheck()) {
                // It was made all the same, in log-only mode, so its values are recorded for a replay.
                shaped.take_precheck(Err(denial));
            }
        }
        claim
    }

    /// Executes a call that holds a key or is to be verified.
    pub(super) async fn execute_carefully(&self, mut pass: Pass, peer: Peer, span: &Span) -> Answer {
        let (mut claim, shaped) = (pass.ticket.claim.take(), &pass.ticket.shaped);
        let enforced = pass.ticket.rulebook.config().mode_for(&shaped.caller, &pass.link.name) == Mode::Enforce;
        let (write, caller) = (Write::to_verify(shaped), shaped.caller.clone());
        claim.iter_mut().for_each(|claim| claim.note_sent());
        let mut answer = self.execute(pass, peer.clone(), span).await;
        claim.iter_mut().for_each(|claim| claim.note(&answer.body));

        let mut verification = None;
        if let (Some(mut write), Ok(Ok(result))) = (write, &answer.body)
            && write.succeeded_with(result)
            && let Some(verify) = write.action.verify()
        {
            let about = json!({
                "call": answer.call, "run": caller.run, "agent": caller.name(),
                "server": write.action.server, "tool": write.action.name,
            });
            let found = Verification::unknown("the caller left before the read was answered");
            let mut record = Verifying { gate: self, about: Raw::of(&about), found };
            claim.iter_mut().for_each(|claim| claim.note_verified(&record.found));
            record.found = self.verify(answer.call, &write, verify, &peer, span).await;
            claim.iter_mut().for_each(|claim| claim.note_verified(&record.found));
            verification = Some(record.found.clone());
        }
        if let Some(claim) = claim {
            claim.end().await;
        }
        if verification.is_some() {
            answer.remark(Remarks { verify: verification, repeat_of: None }, enforced);
        }
        answer
    }

    async fn verify(&self, id: CallId, write: &Write, verify: &Verify, peer: &Peer, span: &Span) -> Verification {
        let deadline = Instant::now() + verify.within.map_or(Duration::ZERO, |within| within.0);
        let mut pause = FIRST_PAUSE;
        loop {
            let (reading, _) = self.read(write.verify_read(verify, id), verify.timeout, Some(peer), span).await;
            let (was_answered, left) = (reading.is_ok(), deadline.saturating_duration_since(Instant::now()));
            let found = write.compare(verify, reading);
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
    ) -> BoxFuture<'a, (Reading, Option<String>)> {
        let peer = Peer { interim: None, log_level: None, ..peer.cloned().unwrap_or_default() };
        let limit = limit.map_or(READ_TIMEOUT, |limit| limit.0);
        let reading = async move {
            let (read, mut meta) = (read?, Object::new());
            write.inject(&mut meta);
            let span = Span::inbound(Inbound {
                method: read.method(),
                target: Some(read.target()),
                meta: Some(&meta),
                ..Inbound::default()
            });
            let answer = timeout(limit, self.call(read, peer, &span)).await;
            let Answer { call, decision, code, body, .. } =
                answer.map_err(|_| format!("did not answer within {}", Period(limit)))?;
            span.end(code.map(|code| code.as_str()));
            let which = code.map_or_else(|| format!("call {call}"), |code| format!("{code}, call {call}"));
            let denial = (decision != Decision::Allow).then(|| format!("was denied ({which})"));
            let reading = body.map(|reply| reply.unwrap_or_else(|error| as_tool_error(&error)));
            Ok((reading.map_err(|_| denial.clone().unwrap_or_else(|| format!("failed ({which})"))), denial))
        };
        reading.map(|read: Result<_, String>| read.unwrap_or_else(|cause| (Err(cause), None))).boxed()
    }

    /// The first call's outcome, for a repeat that was admitted.
    pub(super) fn repeat(&self, ticket: Ticket) -> Answer {
        let first = ticket.shaped.once.and_then(|once| once.first);
        let repeat_of = first.as_ref().map(|first| first.call);
        let ending = first.and_then(|first| first.ending).unwrap_or(Ending::unanswered(Outcome::Unknown));
        let body = remarks::first_outcome(&ending);
        ticket.open.close(Outcome::Repeated);
        let code = body.as_ref().err().map(|refusal| refusal.code);
        let mut answer = Answer { call: ticket.call, decision: ticket.decision, code, body, remarks: None };
        answer.remark(Remarks { verify: ending.verification, repeat_of }, true);
        answer
    }
}

/// Some servers say "not found" with a JSON-RPC error, and some with a result.
fn as_tool_error(error: &Raw) -> Raw {
    let message = error.to_object().ok().and_then(|error| error.string("message"));
    Raw::of(&json!({ "isError": true, "content": [{ "type": "text", "text": message }] }))
}

/// Records `verified` when it is dropped, so that a cancelled check is recorded too.
struct Verifying<'a> {
    gate: &'a Gate,
    about: Raw,
    found: Verification,
}

impl Drop for Verifying<'_> {
    fn drop(&mut self) {
        let members = |value: &Raw| redact::record(value).to_object().unwrap_or_default();
        let mut fields = members(&self.about);
        members(&Raw::of(&self.found)).iter().for_each(|(key, value)| fields.set(key, value.clone()));
        let notices = vec![Notice { time: Timestamp::now(), event: "verified", fields }];
        self.gate.store.settle(Entry { notices, ..Entry::default() });
    }
}
