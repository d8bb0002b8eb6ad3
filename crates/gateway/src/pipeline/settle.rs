//! The last step: the outcome is recorded, and the run learns from it.

use toolgate_core::call::Outcome;

use super::execute::ExecutedCall;
use super::path::PendingCall;
use super::{Answer, Gate};
use crate::mcp::error;

impl Gate {
    pub(super) async fn settle(&self, pending: PendingCall, ExecutedCall { body, outbound }: ExecutedCall) -> Answer {
        let PendingCall { decision, code, open, shaped, rulebook, .. } = pending;
        let call = open.call();
        let body = match body {
            Ok(reply) => {
                let reply = reply.map(|result| self.redactor.json(&result)).map_err(|error| self.redactor.json(&error));
                let (Ok(answer) | Err(answer)) = &reply;
                let error_type = error::error_type(&reply);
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
                // It may quote the server.
                let mut refusal = refusal.redacted(&self.redactor);
                let masked = open.masks.apply_to_text(&refusal.message);
                refusal.message = masked.unwrap_or_else(|_| "The server gave no answer.".to_owned());
                open.fail(&refusal);
                Err(refusal)
            }
        };
        Answer { call, decision, code: body.as_ref().err().map(|refusal| refusal.code).or(code), body, remarks: None }
    }
}
