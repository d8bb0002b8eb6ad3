//! The challenges that browsers are given to sign. Each is answered once, to any replica.

use toolgate_core::approval::webauthn::CHALLENGE_TIMEOUT;
use toolgate_core::call::CallId;
use toolgate_core::digest;
use toolgate_store::{Note, NoteSpace};

use super::ApprovalError;
use crate::ledger::Ledger;

/// Each challenge is its own owner, so a new one replaces the one before.
pub(super) const SPACE: NoteSpace = NoteSpace { name: "challenge", max_per_owner: 1, max_weight: 4096 };

impl Ledger {
    /// Keeps the challenge for an approval, or with no `approval` the one for a new passkey.
    pub(super) async fn keep_challenge(
        &self,
        operator: &str,
        approval: Option<CallId>,
        value: Vec<u8>,
    ) -> Result<(), ApprovalError> {
        let name = name(operator, approval);
        let note = Note { owner: name.clone(), ..Note::new(operator, name, value, CHALLENGE_TIMEOUT) };
        Ok(self.approvals.challenges.put(note).await?)
    }

    pub(super) async fn take_challenge(&self, operator: &str, id: Option<CallId>) -> Result<Vec<u8>, ApprovalError> {
        let challenge = self.approvals.challenges.take(&name(operator, id)).await?;
        challenge.ok_or_else(|| ApprovalError::Conflict("the challenge is used or has expired: try again".to_owned()))
    }
}

fn name(operator: &str, approval: Option<CallId>) -> String {
    hex::encode(digest::of_parts([operator, &approval.map(|id| id.to_string()).unwrap_or_default()]))
}
