//! Taking a prompt that a person wrote into its run. Only digests of its words are kept.

use serde_json::json;
use toolgate_core::call::{Caller, EventKind, Refusal};
use toolgate_core::policy::Rulebook;
use toolgate_core::policy::origin::FoundValues;

use super::{Ledger, OperatorAction};

impl Ledger {
    /// Says whether the run's record of values is full.
    pub async fn take_prompt(&self, rulebook: &Rulebook, caller: &Caller, text: &str) -> Result<bool, Refusal> {
        let found = FoundValues::in_prompt(&caller.run, &self.redactor.text(text));
        let user = caller.user.as_ref().map(|user| &user.id);
        let about = json!({ "run": caller.run, "agent": caller.name(), "user": user, "bytes": text.len() });
        let act = OperatorAction { by: caller.name(), reason: None };
        let notice = act.notice(&self.redactor, EventKind::PromptReported, &about);
        self.change_run(
            rulebook,
            caller,
            notice,
            |_| None,
            |run, deltas| {
                deltas.extend(run.take_values(&found, "a prompt", None));
                run.values.is_full()
            },
        )
        .await
    }
}
