//! What `decide_only` does with a shared store, where the next word on a call may reach another replica.

use std::sync::Arc;

use super::Gate;
use super::decide_only::{ANNOUNCEMENT, Reference};
use super::path::Ticket;
use super::snapshot::Snapshot;
use crate::admit::{Cleared, Handed, Handle, Witness};
use crate::call::{Call, Caller, Code, Refusal};
use crate::policy::Shaped;

impl Gate {
    pub(super) async fn hand_over(
        &self,
        call: &Call,
        Ticket { call: id, decision, code, open, shaped, rulebook, .. }: Ticket,
        alias: Option<&str>,
        announced: Option<[u8; 32]>,
    ) -> Result<(), Refusal> {
        let handles = [Some(Handle::Call(id)), alias.map(Handle::Alias), announced.map(Handle::Announced)];
        let (handles, lasts) = (Vec::from_iter(handles.into_iter().flatten()), rulebook.config().runs.outcome_wait.0);
        self.ledger.hand_over(open, (call, &shaped), (decision, code), &handles, lasts).await
    }

    pub(super) async fn take_over(&self, caller: &Caller, of: Reference<'_>) -> Option<Result<Ticket, Refusal>> {
        let handle = match of {
            Reference::Call(call) => Handle::Call(call),
            Reference::Alias(alias) => Handle::Alias(alias),
        };
        let Ok(handed) = self.ledger.take_over(caller, handle).await else {
            let message = "The gateway cannot record outcomes at the moment. Report it again later.";
            return Some(Err(Refusal::new(Code::JournalUnavailable, message)));
        };
        let (handed, snapshot) = (handed?, self.snapshot.load_full());
        let shaped = self.shape_settled(&snapshot, &handed.call).await;
        Some(Ok(snapshot.ticket(handed, shaped)))
    }

    pub(super) async fn take_over_announced(&self, call: &mut Call, digest: [u8; 32]) -> Option<(Cleared, Ticket)> {
        let mut handed = self.ledger.take_over(&call.caller, Handle::Announced(digest)).await.ok()??;
        Arc::make_mut(&mut call.caller).run.clone_from(&handed.call.caller.run);
        handed.open.witnessed_by(Witness::Gateway);
        let snapshot = self.snapshot.load_full();
        let (shaped, definition) = (self.shape(&snapshot, call).await, snapshot.definition(&call.server, call.name()));
        let cleared = handed.clear((call, &shaped), &snapshot.rulebook, definition, ANNOUNCEMENT)?;
        Some((cleared, snapshot.ticket(handed, shaped)))
    }
}

impl Snapshot {
    fn ticket(&self, Handed { open, decision, code, .. }: Handed, shaped: Shaped) -> Ticket {
        Ticket { call: open.call(), decision, code, open, shaped, rulebook: self.rulebook.clone(), claim: None }
    }
}
