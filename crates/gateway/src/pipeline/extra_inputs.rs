//! Judging what a server gets besides params: forwarded headers, and a legacy client's answers to its questions.

use toolgate_core::call::{Call, CallId, Delivery};
use toolgate_core::json::Object;
use toolgate_core::policy::Rulebook;
use toolgate_core::redact::Findings;

use super::Gate;
use super::link::ServerLink;
use crate::mcp::{Peer, Reply, error};
use crate::telemetry::{InboundRequest, Span};

impl ServerLink {
    pub(super) fn delivery(&self, call: &Call, peer: &Peer) -> Delivery {
        Delivery {
            headers: self.upstream.forwarded(peer).unwrap_or_default(),
            is_later_round: call.continues.is_some() && !call.is_announced,
        }
    }

    /// The secrets in those of the caller's headers that would go to the server.
    pub(super) fn findings_in_headers(&self, peer: Option<&Peer>, rulebook: &Rulebook) -> Findings {
        let mut findings = Findings::default();
        if let Some(headers) = peer.and_then(|peer| self.upstream.forwarded(peer)) {
            for value in headers.values() {
                rulebook.detector().scan_text(&String::from_utf8_lossy(value.as_bytes()), &mut findings);
            }
        }
        findings
    }
}

impl Gate {
    /// What the server gets for an answer that a legacy client gives during `call`.
    /// One that holds a secret is judged as a modern client's would be: as a further round of the call.
    pub(crate) async fn screen_answer(&self, (call, first): (Call, CallId), reply: Reply) -> Reply {
        let (Ok(answer) | Err(answer)) = &reply;
        let mut findings = Findings::default();
        self.rulebook().detector().scan(answer, &mut findings);
        if findings.is_empty() {
            return reply;
        }
        let withheld = |cause: &str| error::new(error::INTERNAL_ERROR, &format!("toolgate withheld it: {cause}"));
        let params = call.params().clone().with("inputResponses", Object::new().with("answer", answer.clone()));
        let mut round = Call::new(call.caller.clone(), call.server.clone(), call.method(), params)
            .map_err(|cause| withheld(&cause.to_string()))?;
        round.continues = Some(first);
        let request = InboundRequest { method: call.method(), target: Some(call.target()), ..Default::default() };
        let span = Span::inbound(&self.redactor, request);
        let refused = self.rejudge(round, &span).await.err();
        let code = refused.map(|answer| answer.code.map_or("denied", |code| code.as_str()));
        span.end(code);
        code.map_or(reply, |code| Err(withheld(code)))
    }
}
