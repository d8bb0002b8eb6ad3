//! Explanations for a terminal.

use toolgate_core::call::{Code, Decision};
use toolgate_core::redact::Redactor;
use toolgate_workbench::explain::{AccessRow, ExplainedRule, Explanation, RecordedCall, Remedy, ToolAccess};

use crate::cli::log::result_line;
use crate::cli::test::output::OutputLines;

pub fn explanation(explanation: &Explanation, redactor: &Redactor) -> OutputLines {
    let Explanation { action, effect, external, decision, code, policies, .. } = explanation;
    let mut lines = OutputLines::default();
    explanation.recorded.iter().for_each(|recorded| record(&mut lines, recorded, redactor));
    explanation.notes.iter().for_each(|note| lines.add(format!("note: {note}")));
    let again = if explanation.recorded.is_some() { "judged again: " } else { "" };
    lines.add(format!("{again}{}", verdict(*decision, *code, policies)));
    explanation.causes.iter().for_each(|cause| lines.add(format!("  {}", cause.message)));
    lines.add("");
    if let Some(action) = action {
        lines.add(format!("action    {action} ({effect}{})", if *external { ", external" } else { "" }));
    }
    for member in &explanation.parties {
        let groups = if member.groups.is_empty() { "no group".to_owned() } else { member.groups.join(", ") };
        lines.add(format!("party     {}, in {groups}", member.party));
    }
    explanation.resources.iter().for_each(|resource| lines.add(format!("resource  {resource}")));
    if !explanation.masks.is_empty() {
        lines.add(format!("masks     {}", explanation.masks.join(", ")));
    }
    for pair in &explanation.pairs {
        let inside = pair.inside.as_ref().map(|folder| format!(", inside {folder}")).unwrap_or_default();
        lines.add("");
        let action = pair.action.as_ref().map(|action| format!(" calls {action}")).unwrap_or_default();
        let access = pair.access.map(|access| format!(" ({access})")).unwrap_or_default();
        let origin = pair.origin.map(|origin| format!(", origin {origin}")).unwrap_or_default();
        lines.add(format!("{}{action} on {}{access}{inside}{origin}", pair.party, pair.resource));
        rules(&mut lines, "cannot evaluate", &pair.broken);
        rules(&mut lines, "forbidden by", &pair.forbidden_by);
        rules(&mut lines, "permitted by", &pair.permitted_by);
        if pair.permitted_by.is_empty() {
            lines.add("  no permit applies");
        }
        rules(&mut lines, "nearest permit", &pair.nearest_permits);
    }
    if let Some(found) = &explanation.remedy {
        remedy(&mut lines, found, *decision);
    }
    lines
}

fn remedy(lines: &mut OutputLines, Remedy { change, permit, notes }: &Remedy, decision: Decision) {
    let aim = if decision == Decision::Hold { "To allow this call without asking" } else { "To allow this call" };
    lines.add("");
    for note in notes {
        lines.add(note);
    }
    if let Some(permit) = permit {
        lines.add(format!("{aim}, add this to a policy file:"));
        lines.add("");
        for line in permit.lines() {
            lines.add(line);
        }
    } else {
        let policies: Vec<_> = change.iter().map(ToString::to_string).collect();
        lines.add(format!("{aim}, change {}. No permit overrides a forbid.", policies.join(" and ")));
    }
}

fn record(lines: &mut OutputLines, recorded: &RecordedCall, redactor: &Redactor) {
    let RecordedCall { call, time, run, server, tool, .. } = recorded;
    lines.add(format!("call {call} at {time}, in run {run}"));
    let arguments = recorded.arguments.as_ref().map(|arguments| redactor.excerpt(arguments.as_str()));
    lines.add(format!("  {} {}", toolgate_core::call::action_name(server, tool), arguments.unwrap_or_default()));
    let mode = if recorded.enforced { "" } else { ", in log-only mode" };
    let outcome = recorded.outcome.as_ref().map(|outcome| format!("; executed: {outcome}")).unwrap_or_default();
    lines.add(format!("recorded: {}{mode}{outcome}", verdict(recorded.decision, recorded.code, &recorded.policies)));
    match (recorded.approval, &recorded.covered) {
        (Some(id), Some(covered)) => {
            let policies = covered.policies.join("`, `");
            lines
                .add(format!("  The approval {id}, given for the {}, lifted the hold by `{policies}`.", covered.scope));
        }
        (Some(id), None) => lines.add(format!("  Its approval is {id}.")),
        (None, _) => {}
    }
    recorded.message.iter().for_each(|message| lines.add(format!("  {message}")));
    if !recorded.masks.is_empty() {
        lines.add(format!("  The gateway masked `{}`.", recorded.masks.join("`, `")));
    }
    if let Some(result) = &recorded.result {
        let part = if recorded.result_cut { "start of the result" } else { "result" };
        lines.add(format!("  {part}: {}", result_line(result, redactor)));
    }
    lines.add("");
}

fn verdict(decision: Decision, code: Option<Code>, policies: &[String]) -> String {
    let code = code.map(|code| format!(" ({code})")).unwrap_or_default();
    let by = if policies.is_empty() { String::new() } else { format!(" by `{}`", policies.join("`, `")) };
    format!("{decision}{code}{by}")
}

fn rules(lines: &mut OutputLines, label: &str, rules: &[ExplainedRule]) {
    for rule in rules {
        lines.add(format!("  {label} {}", rule.cited));
        rule.error.iter().for_each(|error| lines.add(format!("    {error}")));
        for condition in &rule.conditions {
            let reads: String = condition.reads.iter().map(|(name, value)| format!("; {name} is {value}")).collect();
            lines.add(format!("    `{}` is {}{reads}", condition.text, condition.value));
        }
    }
}

pub fn table(rows: &[AccessRow]) -> OutputLines {
    let width = rows.iter().map(|row| row.tool.chars().count()).max().unwrap_or(0).min(60);
    let mut lines = OutputLines::default();
    lines.add(format!("{:width$}  {:12}  {:11}  POLICIES", "TOOL", "EFFECT", "ACCESS"));
    for row in rows {
        let access = match row.access {
            ToolAccess::Allowed => "allowed",
            ToolAccess::Conditional => "conditional",
            ToolAccess::Held => "held",
            ToolAccess::Denied => "denied",
        };
        let why = match (row.writes_off, row.policies.is_empty()) {
            (true, _) => "(`allow_writes` is off)".to_owned(),
            (false, true) => "(no permit)".to_owned(),
            (false, false) => row.policies.join(", "),
        };
        lines.add(format!("{:width$}  {:12}  {access:11}  {why}", row.tool, row.effect));
    }
    lines
}
