//! What `decide_only` does with a shared store, where the next word on a call may reach another replica.

use toolgate_core::call::{Call, Caller, Code, Refusal};

use super::Gate;
use super::decide_only::Reference;
use super::path::PendingCall;
use crate::ledger::{AnnouncedCall, Handed, Handle, journal_unavailable};

impl Gate {
    pub(super) async fn hand_over(
        &self,
        call: &Call,
        PendingCall { decision, code, open, rulebook, .. }: PendingCall,
        alias: Option<&str>,
        announced: Option<[u8; 32]>,
    ) -> Result<(), Refusal> {
        let handles = [Some(Handle::Call(open.call())), alias.map(Handle::Alias), announced.map(Handle::Announced)];
        let (handles, lasts) = (Vec::from_iter(handles.into_iter().flatten()), rulebook.config().runs.outcome_wait.0);
        self.ledger.hand_over(open, call, (decision, code), &handles, lasts).await
    }

    pub(super) async fn take_over(&self, caller: &Caller, of: &Reference) -> Option<Result<PendingCall, Refusal>> {
        let handle = match of {
            Reference::Call(call) => Handle::Call(*call),
            Reference::Alias(alias) => Handle::Alias(alias),
        };
        let Ok(handed) = self.ledger.take_over(caller, handle).await else {
            let message = "The gateway cannot record outcomes at the moment. Report it again later.";
            return Some(Err(Refusal::new(Code::JournalUnavailable, message)));
        };
        let (Handed { open, decision, code, call }, snapshot) = (handed?, self.snapshot.load_full());
        let (shaped, rulebook) = (self.shape_settled(&snapshot, &call.into()).await, snapshot.rulebook.clone());
        Some(Ok(PendingCall { decision, code, open, shaped, rulebook, claim: None }))
    }

    /// A call that may have been announced is refused when that cannot be told, or it would leave its hook's run.
    pub(super) async fn take_over_announced(
        &self,
        caller: &Caller,
        digest: [u8; 32],
    ) -> Result<Option<AnnouncedCall>, Refusal> {
        let handed = self.ledger.take_over(caller, Handle::Announced(digest)).await.map_err(journal_unavailable)?;
        Ok(handed.map(|Handed { open, decision, code, .. }| AnnouncedCall::new(open, decision, code)))
    }
}
