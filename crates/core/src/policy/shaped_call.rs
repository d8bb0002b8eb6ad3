//! A call together with the form in which it is judged.

use std::sync::Arc;

use super::careful::{IdempotentWrite, ReadResult};
use super::{Rulebook, Shaped};
use crate::call::{Call, Code, Mode, Refusal};
use crate::catalog::Offer;
use crate::json::Object;
use crate::paths::Links;
use crate::redact::Findings;

/// A call, the form in which policies see it, and the rules that gave it that form.
///
/// The fields are private, so what is forwarded cannot differ from what is judged. The methods that change it only add
/// facts and refusals.
pub struct ShapedCall {
    call: Arc<Call>,
    shaped: Shaped,
    rulebook: Arc<Rulebook>,
}

impl ShapedCall {
    /// `offer` is what the server lists now. Without it, the pins are taken as they are.
    pub fn new(rulebook: Arc<Rulebook>, call: Arc<Call>, offer: Option<&Offer>, links: Links<'_>) -> Self {
        Self { shaped: rulebook.shape(&call, offer, links), call, rulebook }
    }

    pub fn call(&self) -> &Arc<Call> {
        &self.call
    }

    /// What policies judge.
    pub fn shaped(&self) -> &Shaped {
        &self.shaped
    }

    pub fn rulebook(&self) -> &Rulebook {
        &self.rulebook
    }

    /// Whether the mode for this caller and server is `enforce`.
    pub fn is_enforced(&self) -> bool {
        self.rulebook.config().mode_for(&self.call.caller, &self.call.server) == Mode::Enforce
    }

    /// What the server is to get. When enforcing, each bound path and address has the form that was judged.
    pub fn forwarded_params(&self) -> Object {
        let mut params = self.call.params().clone();
        if self.is_enforced()
            && let Some(arguments) = self.shaped.rewritten_arguments()
        {
            params.set("arguments", arguments);
        }
        params
    }

    /// Denies the call, whatever the policies say.
    pub fn refuse(&mut self, refusal: Refusal) {
        self.shaped.faults.push(refusal);
    }

    /// Denies the call in log-only mode too, with this as its first cause.
    pub fn refuse_in_every_mode(&mut self, refusal: Refusal) {
        self.shaped.faults.insert(0, refusal);
        self.shaped.names_own_files = true;
    }

    /// Gives the real cause for a tool that was not found because its server's tools are not known.
    pub fn explain_unknown_tool(&mut self, cause: &Refusal) {
        for fault in self.shaped.faults.iter_mut().filter(|fault| fault.code == Code::UnknownTool) {
            fault.clone_from(cause);
        }
    }

    /// Adds the secrets that travel beside the call's params, such as in a header.
    pub fn add_findings(&mut self, findings: &Findings) {
        if !findings.is_empty() {
            self.rulebook.assume_findings(&self.call.server, &mut self.shaped, findings.kinds());
        }
    }

    /// Adds what is known of the call's idempotency key.
    pub fn take_once(&mut self, once: IdempotentWrite) {
        self.shaped.take_once(once, self.is_enforced());
    }

    /// Adds the answer to the call's precheck.
    pub fn take_precheck(&mut self, reading: ReadResult) {
        self.shaped.take_precheck(reading);
    }

    /// What settling the call needs. The params are dropped, since they can be large.
    pub fn into_parts(self) -> (Shaped, Arc<Rulebook>) {
        (self.shaped, self.rulebook)
    }
}
