//! Calls that the caller runs itself: they are shaped and admitted like any other, and settled on the caller's word.

use std::sync::Arc;
use std::time::{Duration, Instant};

use toolgate_core::call::{Call, CallId, Caller, Decision, Outcome, Refusal, Target};
use toolgate_core::json::{Json, Raw};
use toolgate_core::policy::state::whole_result;
use toolgate_core::{digest, redact};

use super::awaited::Waiting;
use super::path::{CallContext, PendingCall};
use super::{Answer, Gate};
use crate::ledger::{AnnouncedCall, Witness};
use crate::telemetry::Span;

/// How long a held call waits when its caller does not say how long it can.
const MAX_WAIT: Duration = Duration::from_secs(15);

/// A caller's word on how its call went.
pub struct Report {
    pub outcome: Outcome,
    pub result: Option<Raw>,
    pub duration_ms: Option<f64>,
}

/// How a report names its call.
#[derive(Clone)]
pub enum Reference {
    Call(CallId),
    Alias(String),
}

/// The id of the call that a report has settled. `None` means that its caller has no such open call.
pub type Settled = Option<Result<CallId, Refusal>>;

/// A report that has yet to be settled.
pub(super) struct PendingReport {
    pub caller: Arc<Caller>,
    of: Reference,
    outcome: Outcome,
    witness: Witness,
    pub result: Raw,
    /// The call, if an earlier try has taken it from the store.
    pending: Option<PendingCall>,
}

impl Gate {
    /// Decides and counts a call without running it. The body is empty when the caller may go ahead.
    /// A hook gives the `alias` under which it will report.
    pub async fn decide(&self, mut call: Call, alias: Option<String>, span: &Span) -> Answer {
        call.decide_only = true;
        call.max_wait.get_or_insert(MAX_WAIT);
        let call = Arc::new(call);
        let mut pending = match self.judge(CallContext::new(CallId::generate(), call.clone(), span)).await {
            Ok(admitted) => admitted.pending,
            Err(answer) => return answer,
        };
        let body = Ok(Ok(Raw::EMPTY_OBJECT));
        let mut answer =
            Answer { call: pending.open.call(), decision: pending.decision, code: pending.code, body, remarks: None };
        pending.open.witnessed_by(Witness::Nobody);
        let may_reach_the_proxy = alias.is_some() && self.link(&call.server).is_ok();
        let announced = may_reach_the_proxy.then(|| digest_of(&call)).flatten();
        if self.store.is_shared() {
            if let Err(refusal) = Box::pin(self.hand_over(&call, pending, alias.as_deref(), announced)).await {
                (answer.decision, answer.code, answer.body) = (Decision::Deny, Some(refusal.code), Err(refusal));
            }
            return answer;
        }
        self.awaited.add(Waiting {
            since: Instant::now(),
            patience: pending.rulebook.config().runs.outcome_wait.0,
            size: call.params().size_hint(),
            announced,
            alias,
            pending,
        });
        answer
    }

    /// Settles one of this caller's open calls.
    pub async fn report(self: &Arc<Self>, caller: &Arc<Caller>, of: Reference, report: Report) -> Settled {
        let Report { outcome, result, duration_ms } = report;
        let witness = Witness::Caller { duration_ms, has_result: result.is_some() };
        let result = result.map_or(Raw::EMPTY_OBJECT, |result| whole_result(&redact::json(&result)));
        let mut report = PendingReport { caller: caller.clone(), of, outcome, witness, result, pending: None };
        if self.store.is_shared() { self.settle_or_retry(report).await } else { self.settle_report(&mut report).await }
    }

    /// After an error it can be called again with the same report.
    pub(super) async fn settle_report(&self, report: &mut PendingReport) -> Settled {
        let found = match report.pending.take() {
            Some(pending) => Some(Ok(pending)),
            None => self.take_reported(&report.caller, &report.of).await,
        };
        let mut pending = match (found, &report.of) {
            (Some(Ok(pending)), _) => pending,
            (Some(Err(refusal)), _) => return Some(Err(refusal)),
            (None, Reference::Call(_)) => return None,
            // The model has seen the result, even if its call was given up on.
            (None, Reference::Alias(_)) => {
                return self.ledger.learn_from(&report.caller, &self.rulebook(), &report.result).await.err().map(Err);
            }
        };
        pending.open.witnessed_by(report.witness);
        let for_retry = pending.open.without_record();
        let open = std::mem::replace(&mut pending.open, for_retry);
        let settled =
            self.ledger.settle(open, &pending.shaped, &pending.rulebook, report.outcome, &report.result).await;
        let call = report.pending.insert(pending).open.call();
        Some(settled.map(|_| call))
    }

    async fn take_reported(&self, caller: &Caller, of: &Reference) -> Option<Result<PendingCall, Refusal>> {
        if self.store.is_shared() {
            return Box::pin(self.take_over(caller, of)).await;
        }
        let is_this = |waiting: &Waiting| match of {
            Reference::Call(call) => waiting.pending.open.call() == *call,
            Reference::Alias(alias) => waiting.alias.as_ref() == Some(alias),
        };
        Some(Ok(self.awaited.take(caller, is_this)?.pending))
    }

    /// Finds the hook's call that announced this one, and makes this one continue it in the hook's run.
    pub async fn take_announced(&self, call: &mut Call) -> Result<Option<AnnouncedCall>, Answer> {
        let may_be_announced = self.awaited.has_announced() || self.ledger.may_be_announced(&call.caller);
        let Some(digest) = may_be_announced.then(|| digest_of(call)).flatten() else { return Ok(None) };
        let announced = if self.store.is_shared() {
            let taken = Box::pin(self.take_over_announced(&call.caller, digest)).await;
            taken.map_err(|refusal| Answer::refused(CallId::generate(), Decision::Deny, refusal))?
        } else {
            let waiting = self.awaited.take(&call.caller, |waiting| waiting.announced == Some(digest));
            waiting.map(|Waiting { pending, .. }| AnnouncedCall::new(pending.open, pending.decision, pending.code))
        };
        if let Some(announced) = &announced {
            announced.run().clone_into(&mut Arc::make_mut(&mut call.caller).run);
            (call.continues, call.is_announced) = (Some(announced.call()), true);
        }
        Ok(announced)
    }
}

/// Equal for a hook's call and the request that it announces. The gateway's own reads and later rounds have none.
fn digest_of(call: &Call) -> Option<[u8; 32]> {
    if call.continues.is_some() || call.errand.is_some() {
        return None;
    }
    match call.target() {
        Target::Tool(tool) => {
            let arguments = call.params().get("arguments").filter(|arguments| !arguments.is_null());
            let arguments = Json::parse(arguments.unwrap_or(&Raw::EMPTY_OBJECT)).ok()?;
            Some(digest::of_parts([call.server.as_str(), tool, &arguments.canonical()]))
        }
        Target::Resource(uri) if call.method() == "resources/read" => Some(digest::of_parts([&call.server, uri])),
        _ => None,
    }
}
