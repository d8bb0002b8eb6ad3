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
        announced.retain(|id| waiting.iter().any(|held| held.id == *id));
        // A package install sends many requests to one host, and one notice at a time stands for them all.
        let shown = waiting.iter().filter(|held| announced.contains(&held.id));
        let mut groups: BTreeSet<_> = shown.filter_map(|held| held.group(&config)).collect();
        for held in waiting.iter().rev() {
            let group = held.group(&config);
            let hint = if group.is_some() { ". Approve with `--for run` to cover calls like it too" } else { "" };
            if group.is_some_and(|group| !groups.insert(group)) || !announced.insert(held.id) {
                continue;
            }
            let call = &held.subject;
            let call = CallLine::brief(&call.server, &call.tool, &call.resources, &call.arguments, redactor);
            notices.show(&format!(
                "{call} is held. To answer, run `toolgate approvals approve` or `reject` in another terminal{hint}"
            ));
        }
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
