//! Keeping and forgetting the approvals that were given for a run or a workspace.

use jiff::Timestamp;
use serde_json::json;
use toolgate_core::approval::{ApprovalState, StandingApproval, StandingTerms};
use toolgate_core::call::{ApprovalScope, CallId, EventKind};
use toolgate_core::config::Config;
use toolgate_core::json::Raw;
use toolgate_store::{Entry, StateChange};

use super::{ApprovalError, ApprovalTable, STANDING, lapse, notice};
use crate::ledger::replica::LockKey;
use crate::ledger::{Ledger, OperatorAction};

const MAX_STANDING: usize = 1000;

impl Ledger {
    /// The newest first.
    pub fn standing_approvals(&self) -> Vec<StandingApproval> {
        self.approvals.table.lock().standing.values().rev().cloned().collect()
    }

    /// Set if this approval also covers later calls.
    pub fn approval_scope(&self, id: CallId) -> Option<ApprovalScope> {
        self.approvals.table.lock().standing.get(&id).map(|standing| standing.scope)
    }

    /// From now on, the calls that it covered need a person again.
    pub async fn forget_approval(&self, id: CallId, act: OperatorAction) -> Result<StandingApproval, ApprovalError> {
        let transaction = self.begin(|| vec![LockKey::Approvals]).await?;
        let (forgotten, written) = {
            let (mut table, mut entry) = (self.approvals.table.lock(), Entry { durable: true, ..Entry::default() });
            let forgotten = table.remove_standing(id, &mut entry).ok_or(ApprovalError::NotStanding(id))?;
            let more = json!({ "cause": "forgotten", "for": forgotten.scope });
            entry.notices.push(notice(&self.redactor, &act, EventKind::ApprovalClosed, &forgotten.approval, more));
            (forgotten, transaction.write(entry))
        };
        written.on_disk().await?;
        Ok(forgotten)
    }

    /// Whether any approval would end with this run.
    pub(in crate::ledger) fn has_approvals_for_run(&self, run: &str) -> bool {
        self.approvals.table.lock().standing.values().any(|standing| standing.is_of_run(run))
    }
}

impl ApprovalTable {
    /// The terms on which this approval can be given for a scope now.
    pub(super) fn terms_for(
        &self,
        id: CallId,
        scope: ApprovalScope,
        config: &Config,
    ) -> Result<StandingTerms, ApprovalError> {
        let approval = self.all.get(&id).ok_or_else(|| ApprovalError::Unknown(id.to_string()))?;
        let terms = approval.standing_terms(scope, config).map_err(|cause| {
            let is_fit_for_run = approval.standing_terms(ApprovalScope::Run, config).is_ok();
            let instead = if is_fit_for_run { "for the run, or once" } else { "once" };
            ApprovalError::Invalid(format!(
                "this call cannot be approved for the {scope}: {cause}. Approve it {instead}"
            ))
        })?;
        if self.standing.len() >= MAX_STANDING {
            return Err(ApprovalError::Conflict(format!(
                "{MAX_STANDING} approvals stand for runs and workspaces already: end some with `toolgate approvals forget`"
            )));
        }
        Ok(terms.clone())
    }

    /// Also closes the other open approvals whose calls it covers, so that those calls are decided again.
    pub(super) fn add_standing(
        &mut self,
        standing: StandingApproval,
        config: &Config,
        now: Timestamp,
        entry: &mut Entry,
    ) {
        let id = standing.approval.id;
        for approval in self.all.values_mut().filter(|approval| approval.id != id && approval.is_open(now)) {
            if approval.coverage_request().is_some_and(|call| standing.covers(&call, config)) {
                lapse(approval, ApprovalState::Covered, now, entry, &config.redactor);
            }
        }
        entry.state.push(StateChange::Put { space: STANDING, key: id.to_string(), value: Raw::of(&standing) });
        self.standing.insert(id, standing);
    }

    pub(super) fn remove_standing(&mut self, id: CallId, entry: &mut Entry) -> Option<StandingApproval> {
        let removed = self.standing.remove(&id)?;
        entry.state.push(StateChange::Delete { space: STANDING, key: id.to_string() });
        Some(removed)
    }

    pub(super) fn remove_standing_of_run(&mut self, run: &str, entry: &mut Entry) {
        let ended: Vec<_> = self.standing.iter().filter(|(_, it)| it.is_of_run(run)).map(|(id, _)| *id).collect();
        for id in ended {
            self.remove_standing(id, entry);
        }
    }
}
