//! Runs a playbook: each of its steps takes the whole path of a call.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::{Instant, timeout, timeout_at};
use toolgate_core::approval::ApprovalState;
use toolgate_core::call::{
    Call, CallId, CallTarget, Code, Decision, Effect, ProgressChange, Refusal, Verification, Verified,
};
use toolgate_core::json::{Object, Raw};
use toolgate_core::policy::playbook::{PlaybookProgress, PlaybookRun};

use super::careful::{IDEMPOTENCY_HEADER, KeyLock, sent_key};
use super::execute::ExecutedCall;
use super::path::{CallContext, PendingCall};
use super::{Answer, EarlyRefusal, Gate, WriteRemarks};
use crate::ledger::Cleared;
use crate::mcp::Peer;
use crate::telemetry::Span;

/// How long a retry waits for an identical call, which may just have been cancelled. It does not wait for one that is
/// at work: it would then start over, and repeat that one's writes.
const PATIENCE: Duration = Duration::from_secs(1);
/// A held step gives up waiting this long before the playbook's time is over.
const HOLD_MARGIN: Duration = Duration::from_millis(250);
/// The refusals of a step that end a playbook's call for good. After any other, a retry goes on after the last write.
const FINAL_CODES: [Code; 5] =
    [Code::NoPermit, Code::Forbidden, Code::InvalidArguments, Code::ProtectedPath, Code::SecretFound];

/// What is known of a playbook's call before it is judged.
pub(super) struct PlaybookAttempt {
    /// Names the record of its progress.
    key: u128,
    /// The record's version, while there is one.
    version: Option<CallId>,
    earlier: Option<PlaybookProgress>,
    max_wait: Option<Duration>,
    _lock: Option<KeyLock>,
}

/// A playbook whose call has been cleared.
pub(super) struct RunningPlaybook<'a> {
    gate: &'a Gate,
    run: PlaybookRun,
    attempt: PlaybookAttempt,
    /// The id of the caller's run.
    run_id: String,
    /// The decision on the step that ended it, if that was not `allow`.
    decision: Option<Decision>,
    /// Whether a retry must find the record: a step awaits a person, was interrupted, or has an unknown outcome.
    stays_unfinished: bool,
    /// Whether this call has come to a step. One that has not leaves an unfinished record, and its expiry, as it is.
    has_begun: bool,
    /// Whether a read since the last write has waited for a person.
    has_held_read: bool,
}

impl Gate {
    /// Absent unless the call is of a playbook. A retry of an unfinished call continues that one, so it is judged
    /// again, and spends neither budget nor a second approval.
    pub(super) async fn find_playbook(&self, context: &mut CallContext<'_>, peer: &Peer) -> Option<PlaybookAttempt> {
        let CallTarget::Tool(tool) = context.call.target() else { return None };
        let effect = {
            let snapshot = self.snapshot.load();
            snapshot.rulebook.catalog().tool(&context.call.server, tool).filter(|action| action.is_playbook)?.effect
        };
        let key = PlaybookProgress::key_of(&context.call, sent_key(&context.call, peer).as_ref());
        let mut lock = None;
        if effect != Effect::Read {
            lock = timeout(PATIENCE, self.key_locks.take(key)).await.ok();
        }
        let receipt = self.ledger.receipt(&context.call.caller.run, key).await;
        let earlier = receipt.as_ref().and_then(PlaybookProgress::of);
        let may_run_elsewhere = self.store.is_shared() && receipt.as_ref().is_some_and(|it| it.due > self.ledger.now());
        if (effect != Effect::Read && lock.is_none()) || may_run_elsewhere {
            context.early_refusal =
                Some(EarlyRefusal { refusal: PlaybookProgress::in_progress(), in_every_mode: true });
        } else if let Some(earlier) = &earlier {
            context.resumes_playbook = !earlier.is_in_doubt();
            if !context.call.is_announced {
                Arc::make_mut(&mut context.call).continues = Some(earlier.first);
            }
        }
        let (version, max_wait) = (receipt.map(|receipt| receipt.call), context.call.max_wait);
        Some(PlaybookAttempt { key, version, earlier, max_wait, _lock: lock })
    }
}

impl<'a> RunningPlaybook<'a> {
    /// Absent unless the call was judged as a playbook's.
    pub(super) fn of(gate: &'a Gate, attempt: PlaybookAttempt, pending: &PendingCall) -> Option<Box<Self>> {
        let run = PlaybookRun::start(&pending.rulebook, &pending.shaped, pending.open.call())?;
        let run_id = pending.shaped.caller.run.clone();
        Some(Box::new(Self {
            gate,
            run,
            attempt,
            run_id,
            decision: None,
            stays_unfinished: false,
            has_begun: false,
            has_held_read: false,
        }))
    }

    /// Takes the place of the upstream. Dropping the future cancels the present step, and leaves the record for a retry.
    pub(super) fn execute<'b>(
        &'b mut self,
        cleared: Cleared,
        pending: &'b PendingCall,
        peer: &Peer,
        span: &'b Span,
    ) -> BoxFuture<'b, ExecutedCall> {
        // Nothing that a step's server says reaches the caller, and the caller's key is the playbook's alone.
        let mut peer = Peer { interim: None, log_level: None, capabilities: Object::new(), ..peer.clone() };
        peer.headers.remove(IDEMPOTENCY_HEADER);
        let steps = async move {
            let outbound = span.outbound(cleared.server(), None);
            let ended = match self.run.check_arguments(&pending.shaped) {
                Ok(()) => self.take_steps(pending.shaped.once.is_some(), &peer, &outbound).await,
                Err(refusal) => Err(refusal),
            };
            let body = self.finish(ended).await.map(Ok);
            ExecutedCall { body, outbound }
        };
        steps.boxed()
    }

    async fn take_steps(&mut self, has_key: bool, peer: &Peer, span: &Span) -> Result<(), Refusal> {
        if let Some(earlier) = self.attempt.earlier.take() {
            self.run.resume(earlier).inspect_err(|_| self.stays_unfinished = true)?;
        }
        self.has_begun = true;
        if has_key && self.attempt.version.is_none() {
            // Without a record, a retry could not tell that a call which was cut off had written nothing.
            self.store(self.progress(), true).await?;
        }
        let deadline = Instant::now() + self.run.playbook().timeout.0;
        let mut follows_write = false;
        while let Some(mut call) = self.next_call()? {
            if follows_write {
                // The admission of a write waits for the disk, and so for this too.
                let stored = self.store(self.progress(), !self.run.is_at_write()).await;
                stored.inspect_err(|_| self.stays_unfinished = true)?;
            }
            follows_write = self.run.is_at_write();
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Err(self.unanswered(self.out_of_time(), None).await);
            }
            // A held step waits outside its call, since what was read before it is out of date by the approval.
            call.max_wait = Some(Duration::ZERO);
            let mark = follows_write.then(|| self.run.to_store_in_doubt(self.attempt.key, self.attempt.version, left));
            let marked = mark.as_ref().map(|mark| mark.version);
            if let Some(step) = &mut call.step {
                Arc::make_mut(step).mark = mark;
            }
            let Ok(mut answer) = timeout_at(deadline, self.gate.call_under(call.clone(), peer.clone(), span)).await
            else {
                return Err(self.unanswered(self.out_of_time(), marked).await);
            };
            if self.await_approval(call, &mut answer, deadline, span).await {
                // To go back at each of several held reads would double the approvals with each.
                if follows_write || !self.has_held_read {
                    self.run.rewind();
                }
                self.has_held_read |= !follows_write;
                follows_write = false;
                continue;
            }
            self.has_held_read &= !follows_write;
            self.take_answer(answer, marked).await?;
        }
        Ok(())
    }

    /// Waits if the step was held. Says whether it should be judged again.
    async fn await_approval(&mut self, mut call: Call, answer: &mut Answer, deadline: Instant, span: &Span) -> bool {
        let (Decision::Hold, Err(refusal)) = (answer.decision, &mut answer.body) else { return false };
        let ledger = &self.gate.ledger;
        let Some(held) = refusal.approval.and_then(|id| ledger.approval(id)) else { return false };
        // The approval is bound to this call, so a retry must find the record even if the wait is cut off.
        let _ = self.store(self.progress(), true).await;
        let left = deadline.saturating_duration_since(Instant::now()).saturating_sub(HOLD_MARGIN);
        call.max_wait = Some(left.min(self.attempt.max_wait.unwrap_or(Duration::MAX)));
        let mut context = CallContext::new(answer.call, call, span);
        if !self.gate.await_answer(&mut context, held.id, held.effect).await {
            return false;
        }
        // A call that has waited in vain asks no second time.
        let state = ledger.approval(held.id).map(|it| it.state(&self.gate.config(), ledger.now()));
        let has_lapsed = matches!(state, Some(ApprovalState::Expired | ApprovalState::Withdrawn));
        if has_lapsed {
            refusal.message = format!("The approval {} is no longer open. Send the call again to ask anew.", held.id);
        }
        !has_lapsed
    }

    fn next_call(&mut self) -> Result<Option<Call>, Refusal> {
        let next = self.run.next_call(&self.gate.rulebook());
        self.decision = next.as_ref().err().map(PlaybookRun::decision_of).filter(|it| *it != Decision::Allow);
        next
    }

    /// `marked` is the version that the record has if the step is a write, and was admitted.
    async fn take_answer(&mut self, answer: Answer, marked: Option<CallId>) -> Result<(), Refusal> {
        if answer.remarks.as_ref().is_some_and(|remarks| remarks.repeat_of.is_some()) {
            self.run.note_repeat();
        }
        let reply = match answer.body {
            Ok(reply) => reply,
            Err(mut refusal) => {
                self.decision = Some(answer.decision).filter(|decision| *decision != Decision::Allow);
                refusal.message += &format!(" That step is the call {}.", answer.call);
                return Err(self.unanswered(refusal, marked).await);
            }
        };
        self.attempt.version = marked.or(self.attempt.version);
        let verification = answer.remarks.and_then(|remarks| remarks.verify);
        let cause = match (reply, verification) {
            (_, Some(Verification { verdict: Verified::Mismatch, .. })) => {
                "was made, but reading back shows that it did not have its effect"
            }
            (Ok(result), _) => return self.run.take_result(&result),
            (Err(_), _) => "gave an error",
        };
        self.run.note_sent(false);
        Err(self.run.failed(cause))
    }

    /// Finds out what became of a step that has no answer from its server.
    async fn unanswered(&mut self, refusal: Refusal, marked: Option<CallId>) -> Refusal {
        self.stays_unfinished = refusal.approval.is_some()
            || refusal.code == Code::InProgress
            || (self.attempt.version.is_some() && !FINAL_CODES.contains(&refusal.code));
        if marked.is_some()
            && self.gate.ledger.receipt(&self.run_id, self.attempt.key).await.map(|it| it.call) == marked
        {
            self.attempt.version = marked;
            if !refusal.never_sent {
                self.run.note_sent(false);
                self.stays_unfinished = true;
            }
        }
        refusal
    }

    fn out_of_time(&self) -> Refusal {
        Refusal::new(Code::UpstreamTimeout, format!("It has used up its time of {}.", self.run.playbook().timeout))
    }

    fn progress(&self) -> ProgressChange {
        self.run.to_store(self.attempt.key, self.attempt.version)
    }

    async fn store(&mut self, change: ProgressChange, durable: bool) -> Result<(), Refusal> {
        self.gate.ledger.change_progress(&self.run_id, &change, durable).await?;
        self.attempt.version = change.progress.map(|_| change.version);
        Ok(())
    }

    async fn finish(&mut self, ended: Result<(), Refusal>) -> Result<Raw, Refusal> {
        // If a change is lost, the record still has the last write as in doubt or as done, and so no retry repeats it.
        if !self.stays_unfinished && self.attempt.version.is_some() {
            let _ = self.store(ProgressChange { progress: None, ..self.progress() }, false).await;
        } else if self.stays_unfinished && self.has_begun {
            let _ = self.store(self.progress(), true).await;
        }
        match ended {
            Ok(()) => Ok(self.run.result()),
            Err(refusal) => {
                // That frees the call's idempotency key. The record keeps a retry from repeating a write.
                let never_sent = self.stays_unfinished || self.run.acted().is_empty();
                Err(Refusal { never_sent, ..self.run.explain(refusal) })
            }
        }
    }

    /// Adds which steps acted, and the decision that ended the playbook.
    pub(super) fn conclude(&self, answer: &mut Answer) {
        answer.decision = self.decision.unwrap_or(answer.decision);
        let acted = Some(self.run.acted().to_vec());
        answer.remark(WriteRemarks { acted, ..WriteRemarks::default() }, false);
    }
}
