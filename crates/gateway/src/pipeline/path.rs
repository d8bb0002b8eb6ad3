//! Shape, hold, admit, execute, settle.

use std::pin::{Pin, pin};
use std::sync::Arc;

use toolgate_core::call::{Call, CallId, Code, Decision, Outcome, Refusal, Target};
use toolgate_core::policy::{Rulebook, Shaped};
use toolgate_core::redact;
use toolgate_core::text::excerpt;

use super::Gate;
use super::careful::{Claim, Remarks, needs_preparing};
use super::hold::Wait;
use super::link::Link;
use super::lists::misfit;
use crate::ledger::{Admission, AnnouncedCall, Application, Cleared, OpenCall};
use crate::mcp::{Peer, Reply, error, meta};
use crate::telemetry::Span;
use crate::upstream::Watch;

/// How a call ended, for its caller.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct Answer {
    pub call: CallId,
    pub decision: Decision,
    /// Why it was refused or failed. In log-only mode, also why it would have been refused.
    pub code: Option<Code>,
    /// What the server said, or why it said nothing.
    pub body: Result<Reply, Refusal>,
    pub remarks: Option<Box<Remarks>>,
}

/// A call that may run.
pub(super) struct Pass {
    cleared: Cleared,
    pub ticket: Ticket,
    pub link: Arc<Link>,
}

/// What is needed to settle a call and answer its caller.
pub(super) struct Ticket {
    pub call: CallId,
    pub decision: Decision,
    pub code: Option<Code>,
    pub open: OpenCall,
    pub shaped: Shaped,
    pub rulebook: Arc<Rulebook>,
    pub claim: Option<Box<Claim>>,
}

impl Answer {
    pub(super) fn refused(call: CallId, decision: Decision, refusal: Refusal) -> Self {
        let refusal = refusal.redacted();
        Self { call, decision, code: Some(refusal.code), body: Err(refusal), remarks: None }
    }
}

impl Gate {
    /// Dropping the future cancels the call, and that is recorded.
    pub async fn call(&self, mut call: Call, peer: Peer, span: &Span) -> Answer {
        match self.take_announced(&mut call).await {
            Ok(announced) => self.call_as(CallId::generate(), call, announced, peer, span).await,
            Err(answer) => answer,
        }
    }

    /// The same, for a caller that has asked `take_announced` itself.
    pub async fn call_as(
        &self,
        id: CallId,
        call: Call,
        announced: Option<AnnouncedCall>,
        peer: Peer,
        span: &Span,
    ) -> Answer {
        let pass = match self.admit(id, call, announced, Some(&peer), span).await {
            Ok(pass) => pass,
            Err(answer) => return answer,
        };
        if pass.ticket.claim.is_some() || pass.ticket.shaped.is_verified() {
            return Box::pin(self.execute_carefully(pass, peer, span)).await;
        }
        self.execute(pass, peer, span).await
    }

    pub(super) async fn execute(&self, Pass { cleared, ticket, link }: Pass, peer: Peer, span: &Span) -> Answer {
        let outbound = span.outbound(&link.name, link.upstream.address());
        let mut meta = cleared.params().object(meta::KEY).unwrap_or_default();
        outbound.inject(&mut meta);
        let body = self.unless_stopped(&ticket, pin!(link.upstream.execute(cleared, meta, peer))).await;
        self.settle(ticket, body, &outbound).await
    }

    /// Judges a later round of a request whose first round is still running.
    pub async fn rejudge(&self, call: Call, span: &Span) -> Result<(), Answer> {
        self.admit(CallId::generate(), call, None, None, span).await?.ticket.open.close(Outcome::Ok);
        Ok(())
    }

    /// Subscribes to a resource, which is judged as reading it.
    pub async fn watch(
        &self,
        id: CallId,
        call: Call,
        session: Option<&Arc<str>>,
        span: &Span,
    ) -> Result<Watch, Answer> {
        let Pass { cleared, ticket, link } = self.admit(id, call, None, None, span).await?;
        let outbound = span.outbound(&link.name, link.upstream.address());
        let watched = self.unless_stopped(&ticket, pin!(link.upstream.watch(cleared, session))).await;
        match watched {
            Ok(Ok(watch)) => {
                outbound.end(None);
                ticket.open.close(Outcome::Ok);
                Ok(watch)
            }
            Ok(Err(error)) => Err(self.settle(ticket, Ok(Err(error)), &outbound).await),
            Err(refusal) => Err(self.settle(ticket, Err(refusal), &outbound).await),
        }
    }

    /// After a stop the caller drops the work, which cancels it at the server. It is lent, since it is large to move.
    async fn unless_stopped<T>(
        &self,
        Ticket { shaped, .. }: &Ticket,
        work: Pin<&mut impl Future<Output = Result<T, Refusal>>>,
    ) -> Result<T, Refusal> {
        tokio::select! {
            biased;
            refusal = self.ledger.until_stopped(&shaped.caller, shaped.effect) => Err(refusal),
            done = work => done,
        }
    }

    async fn admit(
        &self,
        id: CallId,
        mut call: Call,
        announced: Option<AnnouncedCall>,
        peer: Option<&Peer>,
        span: &Span,
    ) -> Result<Pass, Answer> {
        let mut link = self.reach(&call).await;
        call.delivery = self.link(&call.server).ok().zip(peer).map(|(link, peer)| link.delivery(&call, peer));
        let (cleared, ticket) = self.judge(id, &call, announced, &mut link, peer, span).await?;
        if ticket.shaped.is_repeat {
            return Err(self.repeat(ticket));
        }
        match link {
            Ok(link) => Ok(Pass { cleared, ticket, link }),
            Err(refusal) => {
                ticket.open.fail(&refusal);
                Err(Answer::refused(ticket.call, ticket.decision, refusal))
            }
        }
    }

    /// The call's server, once its tools have been held against their pins.
    pub(super) async fn reach(&self, call: &Call) -> Result<Arc<Link>, Refusal> {
        let link = self.link(&call.server)?;
        if let Target::Tool(tool) = call.target() {
            self.ensure_known(&link, tool).await?;
        }
        Ok(link)
    }

    /// Shapes and admits a call, whoever is to run it. `link` is renewed after a hold, which may outlast it.
    pub(super) async fn judge(
        &self,
        id: CallId,
        call: &Call,
        mut announced: Option<AnnouncedCall>,
        link: &mut Result<Arc<Link>, Refusal>,
        peer: Option<&Peer>,
        span: &Span,
    ) -> Result<(Cleared, Ticket), Answer> {
        self.await_late_reports(&call.caller).await.map_err(|refusal| Answer::refused(id, Decision::Deny, refusal))?;
        let (mut wait, mut waited_for) = (Wait::new(self, call, peer), None);
        loop {
            let (Admission { verdict, pass, held }, shaped, rulebook, claim) =
                self.apply(id, (call, announced.take()), peer, link.as_ref().err(), waited_for, span).await?;
            let (decision, code) = (verdict.decision, verdict.code());
            let refusal = match pass {
                Ok((cleared, open)) => {
                    return Ok((cleared, Ticket { call: open.call(), decision, code, open, shaped, rulebook, claim }));
                }
                Err(refusal) => refusal,
            };
            drop(claim);
            let Some(approval) = held else { return Err(Answer::refused(id, decision, refusal).of_repeat(&shaped)) };
            if !Box::pin(wait.for_answer(approval, &shaped)).await {
                return Err(Answer::refused(id, decision, wait.unanswered(approval, refusal)));
            }
            (waited_for, *link) = (held, self.reach(call).await);
        }
    }

    /// Puts a call to the ledger, under the rules and with the links of this moment.
    async fn apply(
        &self,
        id: CallId,
        (call, announced): (&Call, Option<AnnouncedCall>),
        peer: Option<&Peer>,
        unreached: Option<&Refusal>,
        waited_for: Option<CallId>,
        span: &Span,
    ) -> Result<(Admission, Shaped, Arc<Rulebook>, Option<Box<Claim>>), Answer> {
        let snapshot = self.snapshot.load_full();
        let rulebook = &*snapshot.rulebook;
        let served = snapshot.servers.get(&call.server);
        let mut shaped = self.shape(&snapshot, call).await;
        let in_headers = served.map(|served| served.link.findings_in_headers(peer, rulebook));
        if let Some(findings) = in_headers.filter(|findings| !findings.is_empty()) {
            rulebook.assume_findings(&call.server, &mut shaped, findings.kinds());
        }
        let is_tool_call = matches!(call.target(), Target::Tool(_));
        if is_tool_call && rulebook.catalog().server(&call.server).is_some_and(|server| server.tools.is_none()) {
            // Without pins, whether the tool exists cannot be told.
            let cause = unreached.cloned().unwrap_or_else(|| misfit(&call.server));
            shaped
                .faults
                .iter_mut()
                .filter(|fault| fault.code == Code::UnknownTool)
                .for_each(|fault| *fault = cause.clone());
        }
        if shaped.action.is_some() && !call.decide_only && served.is_none() {
            let message =
                format!("The tools of `{}` are run by the harness. The gateway only decides on them.", call.server);
            shaped.faults.push(Refusal::new(Code::UnknownTool, message));
        }
        let mut claim = None;
        if needs_preparing(call, peer, &shaped) {
            claim = Box::pin(self.prepare(id, call, peer, &mut shaped, rulebook, span)).await;
        }
        let definition = is_tool_call.then(|| snapshot.definition(&call.server, call.name())).flatten();
        let application =
            Application { id, call, shaped: &shaped, rulebook, trace: span.ids(), definition, waited_for };
        let refused = |decision, refusal| Answer::refused(id, decision, refusal);
        let admission =
            self.ledger.admit(application, announced).await.map_err(|refusal| refused(Decision::Deny, refusal))?;
        if self.settings.announces {
            announce(call, &shaped, &admission);
        }
        Ok((admission, shaped, snapshot.rulebook.clone(), claim))
    }

    /// A tool that is not on the last listing may be newer than that.
    async fn ensure_known(&self, link: &Link, tool: &str) -> Result<(), Refusal> {
        link.ensure_listed().await?;
        let is_known =
            self.snapshot.load().servers.get(&*link.name).and_then(|served| served.offer.as_ref()?.get(tool)).is_some();
        if !is_known {
            link.renew_if_old().await;
        }
        Ok(())
    }

    async fn settle(&self, ticket: Ticket, body: Result<Reply, Refusal>, outbound: &Span) -> Answer {
        let Ticket { call, decision, code, open, shaped, rulebook, .. } = ticket;
        let body = match body {
            Ok(reply) => {
                let reply = reply.map(|result| redact::json(&result)).map_err(|error| redact::json(&error));
                let (Ok(answer) | Err(answer)) = &reply;
                let error_type = match &reply {
                    Ok(result) => result
                        .to_object()
                        .is_ok_and(|result| result.is_true("isError"))
                        .then(|| "tool_error".to_owned()),
                    Err(fault) => Some(error::code_of(fault).unwrap_or(error::INTERNAL_ERROR).to_string()),
                };
                outbound.end(error_type.as_deref());
                let outcome = if error_type.is_some() { Outcome::ToolError } else { Outcome::Ok };
                let settled = self.ledger.settle(open, &shaped, &rulebook, outcome, answer).await;
                settled.map(|redacted| match redacted {
                    Some(clean) if reply.is_ok() => Ok(clean),
                    Some(clean) => Err(clean),
                    None => reply,
                })
            }
            Err(refusal) => {
                outbound.end(Some(refusal.code.as_str()));
                open.fail(&refusal);
                Err(refusal.redacted())
            }
        };
        Answer { call, decision, code: body.as_ref().err().map(|refusal| refusal.code).or(code), body, remarks: None }
    }
}

/// One line for a person who watches the gateway run.
fn announce(call: &Call, shaped: &Shaped, admission: &Admission) {
    let (verdict, would) = (&admission.verdict, if admission.is_only_logged() { "would " } else { "" });
    let named: Vec<_> = shaped
        .resources
        .iter()
        .filter(|resource| resource.type_name() != "Server")
        .map(|resource| resource.id())
        .collect();
    let subject = if named.is_empty() {
        redact::arguments(call.params().get("arguments")).arguments.as_str().to_owned()
    } else {
        shaped.findings.scrub(&named.join(", ")).into_owned()
    };
    let why = verdict.refusal().map_or_else(
        || format!("by {}", verdict.policies.join(", ")),
        |refusal| format!("{}: {}", refusal.code, refusal.message),
    );
    let answer = admission.held.map(|id| format!(": see `toolgate approvals show {id}`")).unwrap_or_default();
    let (agent, subject) = (call.caller.name(), excerpt(&redact::text(&subject)));
    tracing::info!(
        "{would}{:<5} {agent} {}/{} {subject} ({why}){answer}",
        verdict.decision,
        excerpt(&call.server),
        excerpt(call.name())
    );
}
