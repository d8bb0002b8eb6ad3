//! The proof that a call was judged and recorded.

use std::sync::Arc;

use toolgate_core::call::{Call, Caller, Effect};
use toolgate_core::json::{Object, Raw};
use toolgate_core::policy::ShapedCall;

use super::HarnessPrompt;

/// The proof that a call was judged and recorded. An upstream acts on nothing else, and only on one that names it.
///
/// [`Ledger::admit`](crate::ledger::Ledger::admit) is the only maker. Other code can read one:
///
/// ```
/// # use toolgate_gateway::ledger::Cleared;
/// fn upstream(cleared: &Cleared) -> &str { cleared.server() }
/// ```
///
/// It cannot make one, by the constructor or from fields:
///
/// ```compile_fail,E0624
/// # use toolgate_gateway::ledger::Cleared;
/// fn forge(call: &toolgate_core::policy::ShapedCall) -> Cleared { Cleared::new(call, None) }
/// ```
///
/// ```compile_fail,E0451
/// # use toolgate_gateway::ledger::Cleared;
/// fn forge(cleared: Cleared) -> Cleared { Cleared { definition: None, ..cleared } }
/// ```
///
/// It cannot edit or copy one:
///
/// ```compile_fail,E0616
/// # use toolgate_gateway::ledger::Cleared;
/// fn edit(cleared: &mut Cleared) { cleared.params.remove("arguments"); }
/// ```
///
/// ```compile_fail,E0599
/// # use toolgate_gateway::ledger::Cleared;
/// fn twice(cleared: Cleared) -> (Cleared, Cleared) { (cleared.clone(), cleared) }
/// ```
#[derive(Debug)]
pub struct Cleared {
    call: Arc<Call>,
    params: Object,
    effect: Effect,
    definition: Option<Raw>,
    prompt: Option<HarnessPrompt>,
}

impl Cleared {
    pub(super) fn new(call: &ShapedCall, definition: Option<Raw>) -> Self {
        Self {
            call: call.call().clone(),
            params: call.forwarded_params(),
            effect: call.shaped().effect,
            definition,
            prompt: None,
        }
    }

    pub(super) fn subject_to(self, prompt: Option<HarnessPrompt>) -> Self {
        Self { prompt, ..self }
    }

    /// What the harness must ask first. Only a call that its caller runs itself has this.
    pub(crate) fn prompt(&self) -> Option<&HarnessPrompt> {
        self.prompt.as_ref()
    }

    pub fn caller(&self) -> &Caller {
        &self.call.caller
    }

    /// The one upstream that may run the call.
    pub fn server(&self) -> &str {
        &self.call.server
    }

    pub fn method(&self) -> &str {
        self.call.method()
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
