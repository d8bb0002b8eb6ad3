//! The path of a call: shape, admit, execute, settle.
//!
//! Every way in builds a [`Call`] and hands it to this file. MCP and `/v1/call` take the whole path, in [`Gate::run`].
//! Hooks and AuthZEN take its first half, [`Gate::judge`], since the harness runs their tools. So does the egress
//! proxy, whose answers stream (`streamed.rs`). Each step has a file of its own name beside this one.

use std::sync::Arc;

use toolgate_core::call::{Call, CallId, Code, Decision, Refusal};
use toolgate_core::json::Object;
use toolgate_core::policy::{Rulebook, Shaped};

use super::admit::Judgment;
use super::careful::{CarefulWrite, KeyClaim};
use super::hold::ApprovalWait;
use super::link::ServerLink;
use super::playbook::RunningPlaybook;
use super::{Answer, EarlyRefusal, Gate};
use crate::ledger::{AnnouncedCall, Cleared, OpenCall};
use crate::mcp::Peer;
use crate::telemetry::{InboundRequest, Span};

/// A call on its way to a decision.
pub(super) struct CallContext<'a> {
    pub id: CallId,
    pub call: Arc<Call>,
    /// Set when a harness's hook has asked about this same call before, so that it is counted only once.
    pub announced: Option<AnnouncedCall>,
    /// The client, when the gateway is to run the call for it.
    pub peer: Option<&'a Peer>,
    pub span: &'a Span,
    pub wait: ApprovalWait,
    pub early_refusal: Option<EarlyRefusal>,
    /// Whether it goes on with an unfinished playbook that has no write in doubt.
    pub resumes_playbook: bool,
}

/// A call that may run.
pub(super) struct AdmittedCall {
    pub cleared: Cleared,
    pub pending: PendingCall,
    /// The call's server, or why it cannot be reached.
    pub link: Result<Arc<ServerLink>, Refusal>,
}

/// An admitted call whose outcome is not recorded yet. Dropping it records the call as cancelled.
pub(super) struct PendingCall {
    pub decision: Decision,
    pub code: Option<Code>,
    pub open: OpenCall,
    pub shaped: Shaped,
    pub rulebook: Arc<Rulebook>,
    /// Its hold on an idempotency key.
    pub claim: Option<Box<KeyClaim>>,
}

impl Gate {
    /// The whole path. An error is the answer to a call that was not sent to its server.
    async fn run(&self, mut context: CallContext<'_>, peer: &Peer) -> Result<Answer, Answer> {
        let span = context.span;
        // Only for a playbook: whether this call continues an unfinished one.
        let attempt = self.find_playbook(&mut context, peer).await;
        let admitted = self.judge(context).await?;
        // A repeat of an earlier write, or a call whose server cannot be reached, is answered here.
        let (cleared, mut pending, link) = admitted.for_upstream()?;
        // Only for a write that has an idempotency key, or that is read back afterwards to verify it.
        let mut careful = CarefulWrite::begin(&mut pending);
        let mut playbook = attempt.and_then(|attempt| RunningPlaybook::of(self, attempt, &pending));
        let executed = match &mut playbook {
            // Each of its steps takes this same path.
            Some(playbook) => playbook.execute(cleared, &pending, peer, span).await,
            // The upstream acts only on a `Cleared` that names it. An operator's stop cancels the call there.
            None => self.execute(cleared, &pending, &link, peer, span).await,
        };
        if let Some(careful) = &mut careful {
            careful.note_answer(&executed.body, &self.redactor);
        }
        // Masks the answer, and records the outcome and what the run learns from it, before the caller sees anything.
        let mut answer = self.settle(pending, executed).await;
        if let Some(playbook) = &playbook {
            playbook.conclude(&mut answer);
        }
        if let Some(careful) = careful {
            Box::pin(self.finish_careful(careful, &mut answer, peer, span)).await;
        }
        Ok(answer)
    }

    /// The first half of the path. An error is the answer to a call that is refused.
    pub(super) async fn judge(&self, mut context: CallContext<'_>) -> Result<AdmittedCall, Answer> {
        loop {
            // Finds the pinned tool, checks the arguments and derives the resources, under the rules of this moment.
            let call = self.shape(&mut context).await?;
            // Decides, counts and records in one step. This is the only maker of `Cleared`.
            match self.admit(&mut context, call).await? {
                Judgment::Cleared(admitted) => return Ok(admitted),
                // Waits for a person. Rules and files may change meanwhile, so the call is then shaped again.
                Judgment::Held(held) => Box::pin(self.hold(&mut context, held)).await?,
                Judgment::Outdated => {}
            }
        }
    }

    /// Judges a call and runs it. Dropping the future cancels the call, and that is recorded.
    pub async fn call(&self, mut call: Call, peer: Peer, span: &Span) -> Answer {
        match self.take_announced(&mut call).await {
            Ok(announced) => self.call_as(CallId::generate(), call, announced, peer, span).await,
            Err(answer) => answer,
        }
    }

    /// The same for a call that the gateway makes on behalf of the one in `parent`.
    pub(super) async fn call_under(&self, call: Call, peer: Peer, parent: &Span) -> Answer {
        let mut meta = Object::new();
        parent.inject(&mut meta);
        let (method, target) = (call.method(), Some(call.target()));
        let request = InboundRequest { method, target, meta: Some(&meta), ..InboundRequest::default() };
        let span = Span::inbound(&self.redactor, request);
        let answer = self.call(call, peer, &span).await;
        span.end(answer.code.map(|code| code.as_str()));
        answer
    }

    /// The same as `call`, for a caller that has asked `take_announced` itself.
    pub async fn call_as(
        &self,
        id: CallId,
        call: Call,
        announced: Option<AnnouncedCall>,
        peer: Peer,
        span: &Span,
    ) -> Answer {
        let context = CallContext { announced, peer: Some(&peer), ..CallContext::new(id, call, span) };
        let (Ok(answer) | Err(answer)) = self.run(context, &peer).await;
        answer
    }
}

impl<'a> CallContext<'a> {
    pub(crate) fn new(id: CallId, call: impl Into<Arc<Call>>, span: &'a Span) -> Self {
        Self {
            id,
            call: call.into(),
            announced: None,
            peer: None,
            span,
            wait: ApprovalWait::default(),
            early_refusal: None,
            resumes_playbook: false,
        }
    }
}
