//! Tells the person of each hold as it happens, and at the end of what was refused and held.

use std::collections::BTreeSet;
use std::sync::Arc;

use toolgate_core::approval::{Approval, ApprovalState};
use toolgate_core::call::CallLine;
use toolgate_gateway::pipeline::Gate;
use toolgate_workbench::call_log::RunTally;

use super::notices::SessionNotices;

/// It ends only with the gateway.
pub async fn announce_holds(gate: &Arc<Gate>, run: &str, notices: &SessionNotices) -> anyhow::Result<()> {
    let (ledger, redactor) = (gate.ledger(), gate.redactor());
    let (mut changes, mut announced) = (ledger.approval_changes(), BTreeSet::new());
    loop {
        let (config, now) = (gate.config(), ledger.now());
        let waits = |held: &Approval| held.subject.run == run && held.state(&config, now) == ApprovalState::Pending;
        let waiting = ledger.approvals(waits);
        for Approval { subject: call, .. } in waiting.iter().rev().filter(|held| !announced.contains(&held.id)) {
            let call = CallLine::brief(&call.server, &call.tool, &call.resources, &call.arguments, redactor);
            notices.show(&format!(
                "{call} is held. To answer, run `toolgate approvals approve` or `reject` in another terminal"
            ));
        }
        announced = waiting.iter().map(|held| held.id).collect();
        changes.changed().await?;
    }
}

/// A session in which nothing was refused, held or approved ends silently.
pub fn show_tally(tally: &RunTally, notices: &SessionNotices) {
    let counts = [
        (tally.refused, "refused"),
        (tally.held, "held and not approved"),
        (tally.approved, "approved by a person"),
        (tally.would_refuse, "would have been refused or held"),
    ];
    let counts: Vec<_> = counts.iter().filter(|(count, _)| *count > 0).map(|(n, what)| format!("{n} {what}")).collect();
    if counts.is_empty() {
        return;
    }
    let calls = if tally.calls == 1 { "1 call".to_owned() } else { format!("{} calls", tally.calls) };
    let mut lines = tally.lines();
    if !lines.is_empty() {
        lines.push("`toolgate explain ID` says why, and how to allow it.".to_owned());
    }
    notices.show_list(&format!("{calls}: {}", counts.join(", ")), &lines);
}
