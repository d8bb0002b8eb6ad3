//! The challenges that browsers are given to sign. Each is answered once, to any replica.

use std::time::Instant;

use toolgate_core::approval::webauthn::PATIENCE;
use toolgate_core::call::CallId;
use toolgate_core::digest;
use toolgate_store::Note;

use super::Declined;
use crate::ledger::Ledger;

const SPACE: &str = "challenge";
const MAX_CHALLENGES: usize = 4096;

impl Ledger {
    /// It replaces the one before. A new passkey has no `approval`.
    pub(super) async fn keep_challenge(
        &self,
        operator: &str,
        approval: Option<CallId>,
        value: Vec<u8>,
    ) -> Result<(), Declined> {
        let name = name(operator, approval);
        if let Some(notes) = self.store.notes() {
            let note = Note { space: SPACE, owner: name.clone(), names: vec![name], value, lasts: PATIENCE, most: 1 };
            return Ok(notes.put(note).await?);
        }
        let mut challenges = self.approvals.challenges.lock();
        if challenges.len() >= MAX_CHALLENGES {
            let oldest = challenges.iter().min_by_key(|(_, (_, made))| *made).map(|(key, _)| key.clone());
            oldest.and_then(|key| challenges.remove(&key));
        }
        challenges.insert(name, (value, Instant::now()));
        Ok(())
    }

    pub(super) async fn take_challenge(&self, operator: &str, approval: Option<CallId>) -> Result<Vec<u8>, Declined> {
        let name = name(operator, approval);
        let fresh = match self.store.notes() {
            Some(notes) => notes.take(SPACE, &name).await?,
            None => {
                let taken = self.approvals.challenges.lock().remove(&name);
                taken.filter(|(_, made)| made.elapsed() < PATIENCE).map(|(challenge, _)| challenge)
            }
        };
        fresh.ok_or_else(|| Declined::Conflict("the challenge is used or has expired: try again".to_owned()))
    }
}

fn name(operator: &str, approval: Option<CallId>) -> String {
    hex::encode(digest::of_parts([operator, &approval.map(|id| id.to_string()).unwrap_or_default()]))
}
