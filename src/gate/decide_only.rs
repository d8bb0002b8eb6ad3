//! Calls that the caller runs itself: they are shaped and admitted like any other, and settled on the caller's word.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::awaited::Waiting;
use super::path::Ticket;
use super::{Answer, Gate};
use crate::admit::{Cleared, Witness};
use crate::call::{Call, CallId, Caller, Decision, Json, Outcome, Raw, Refusal, Target, digest, redact};
use crate::policy::state::whole_result;
use crate::telemetry::Span;

/// How long a hook's decision stands for the proxy. A harness may ask its user between the two.
pub(super) const ANNOUNCEMENT: Duration = Duration::from_secs(300);

/// How long a held call waits when its caller does not say how long it can.
const MAX_WAIT: Duration = Duration::from_secs(15);

/// A caller's word on how its call went.
pub struct Report {
    pub outcome: Outcome,
    pub result: Option<Raw>,
    pub duration_ms: Option<f64>,
}

/// How a report names its call.
#[derive(Clone, Copy)]
pub enum Reference<'a> {
    Call(CallId),
    Alias(&'a str),
}

impl Gate {
    /// Decides and counts a call without running it. The body is empty when the caller may go ahead.
    /// A hook gives the `alias` under which it will report.
    pub async fn decide(&self, mut call: Call, alias: Option<String>, span: &Span) -> Answer {
        call.decide_only = true;
        call.max_wait.get_or_insert(MAX_WAIT);
        let mut link = self.reach(&call).await;
        let (cleared, mut ticket) = match self.judge(CallId::generate(), &call, &mut link, None, span).await {
            Ok(admitted) => admitted,
            Err(answer) => return answer,
        };
        let body = Ok(Ok(Raw::EMPTY_OBJECT));
        let mut answer =
            Answer { call: ticket.call, decision: ticket.decision, code: ticket.code, body, remarks: None };
        ticket.open.witnessed_by(Witness::Nobody);
        let may_reach_the_proxy = alias.is_some() && self.link(&call.server).is_ok();
        let announced = may_reach_the_proxy.then(|| digest_of(&call)).flatten();
        if self.store.is_shared() {
            if let Err(refusal) = Box::pin(self.hand_over(&call, ticket, alias.as_deref(), announced)).await {
                (answer.decision, answer.code, answer.body) = (Decision::Deny, Some(refusal.code), Err(refusal));
            }
            return answer;
        }
        self.awaited.add(Waiting {
            since: Instant::now(),
            patience: ticket.rulebook.config().runs.outcome_wait.0,
            size: call.params().size_hint(),
            announced: announced.map(|digest| (digest, cleared)),
            alias,
            ticket,
        });
        answer
    }

    /// Settles one of this caller's open calls, and gives its id. `None` means that it has no such call.
    pub async fn report(&self, caller: &Caller, of: Reference<'_>, report: Report) -> Option<Result<CallId, Refusal>> {
        let is_this = |waiting: &Waiting| match of {
            Reference::Call(call) => waiting.ticket.call == call,
            Reference::Alias(alias) => waiting.alias.as_deref() == Some(alias),
        };
        let ticket = match self.store.is_shared() {
            true => Box::pin(self.take_over(caller, of)).await?,
            false => Ok(self.awaited.take(caller, is_this)?.ticket),
        };
        let Ticket { call, mut open, shaped, rulebook, .. } = match ticket {
            Ok(ticket) => ticket,
            Err(refusal) => return Some(Err(refusal)),
        };
        let Report { outcome, result, duration_ms } = report;
        open.witnessed_by(Witness::Caller { duration_ms, has_result: result.is_some() });
        let answer = result.map_or(Raw::EMPTY_OBJECT, |result| whole_result(&redact::json(&result)));
        Some(self.ledger.settle(open, &shaped, &rulebook, outcome, &answer).await.map(|_| call))
    }

    /// The admission of a call that a hook has announced, so that it counts once.
    /// If that no longer stands, the call is only moved to the hook's run, to be judged again.
    pub(super) async fn take_announced(&self, call: &mut Call) -> Option<(Cleared, Ticket)> {
        if self.ledger.may_be_announced(&call.caller) {
            let digest = digest_of(call)?;
            return Box::pin(self.take_over_announced(call, digest)).await;
        }
        let digest = self.awaited.has_announced().then(|| digest_of(call)).flatten()?;
        let is_this = |waiting: &Waiting| waiting.announced.as_ref().is_some_and(|(other, _)| *other == digest);
        let Waiting { mut ticket, since, announced, .. } = self.awaited.take(&call.caller, is_this)?;
        Arc::make_mut(&mut call.caller).run.clone_from(&ticket.shaped.caller.run);
        let snapshot = self.snapshot.load_full();
        let now = self.shape(&snapshot, call).await;
        let stands = since.elapsed() < ANNOUNCEMENT
            && Arc::ptr_eq(&ticket.rulebook, &snapshot.rulebook)
            && now.faults == ticket.shaped.faults
            && now.findings.kinds().eq(ticket.shaped.findings.kinds())
            && now.resources.iter().all(|resource| ticket.shaped.resources.contains(resource));
        ticket.open.witnessed_by(Witness::Gateway);
        announced.filter(|_| stands).map(|(_, cleared)| (cleared.sent_as(call), ticket))
    }
}

fn digest_of(call: &Call) -> Option<[u8; 32]> {
    let Target::Tool(tool) = call.target() else { return None };
    let arguments = call.params().get("arguments").filter(|arguments| !arguments.is_null());
    let arguments = Json::parse(arguments.unwrap_or(&Raw::EMPTY_OBJECT)).ok().filter(|_| call.continues.is_none())?;
    Some(digest::of_parts([call.server.as_str(), tool, &arguments.canonical()]))
}
