//! The proof that a call was judged and recorded.

use std::sync::Arc;

use toolgate_core::call::{Call, Caller, Effect};
use toolgate_core::json::{Object, Raw};
use toolgate_core::policy::Shaped;

/// What an executor needs in order to act. Only `Ledger::admit` makes one, and it cannot be copied.
#[derive(Debug)]
pub struct Cleared {
    caller: Arc<Caller>,
    server: String,
    method: String,
    params: Object,
    effect: Effect,
    definition: Option<Raw>,
}

impl Cleared {
    pub(super) fn new(call: &Call, shaped: &Shaped, enforcing: bool, definition: Option<Raw>) -> Self {
        let mut params = call.params().clone();
        if let Some(arguments) = enforcing.then(|| shaped.rewritten_arguments()).flatten() {
            params.set("arguments", arguments);
        }
        let (server, method) = (call.server.clone(), call.method().to_owned());
        Self { caller: Arc::clone(&call.caller), server, method, params, effect: shaped.effect, definition }
    }

    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    pub fn server(&self) -> &str {
        &self.server
    }

    pub fn method(&self) -> &str {
        &self.method
    }

    /// The params as judged, with the caller's `_meta`.
    pub fn params(&self) -> &Object {
        &self.params
    }

    pub fn effect(&self) -> Effect {
        self.effect
    }

    /// The tool's definition, which says what arguments are mirrored in headers.
    pub fn definition(&self) -> Option<&Raw> {
        self.definition.as_ref()
    }
}
