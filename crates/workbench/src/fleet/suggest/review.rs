//! The review page of a draft, which lists what a person has to decide.

use std::collections::BTreeSet;
use std::fmt::Write;

use serde::Serialize;
use toolgate_core::catalog::quoted;
use toolgate_core::policy::Rulebook;
use toolgate_core::text::visible;

use super::SuggestSummary;
use super::cedar::{self, PolicyIds, counted, uid};
use super::grants::SuggestedPermit;
use super::usage::{CallCategory, FleetUsage, UsedAction};
use crate::run_text::RunText;

const MAX_SHOWN: usize = 100;

/// A kind of held call that was always approved, and a change that would stop asking about it.
#[derive(Serialize)]
pub struct ApprovalExemption {
    pub agent: String,
    pub user: Option<String>,
    pub action: String,
    pub approved: u64,
    /// The `forbid` that `cedar` is to be added to, before its `;`. Without one, `cedar` is a new policy.
    pub amends: Option<String>,
    pub cedar: String,
}

pub(crate) fn earned(findings: &FleetUsage, present: &Rulebook, ids: &mut PolicyIds) -> Vec<ApprovalExemption> {
    let mut earned = Vec::new();
    for ((category, party, used), usage) in &findings.usages {
        let UsedAction { id: action, .. } = used;
        let CallCategory::Approved(kind) = category else { continue };
        let answers = findings.approvals.kinds.rows.get(kind).filter(|answers| answers.is_always_approved());
        let is_the_agents = party.type_name == "Agent" && party.id == kind.agent;
        let Some(answers) = answers.filter(|_| is_the_agents && !usage.scopes.0.is_empty()) else { continue };

        // Each party is judged, and `context` is the same for them all.
        let user = kind.user.as_ref().map(|user| uid("User", user));
        let mut terms = vec![
            format!("context.agent == {}", uid("Agent", &kind.agent)),
            user.as_ref()
                .map_or("!(context has user)".to_owned(), |user| format!("context has user && context.user == {user}")),
            cedar::resources(usage.scopes.0.keys()),
        ];
        terms.extend(usage.arguments.conditions(&usage.action, true));
        terms.extend(used.conditions());
        for term in terms.iter_mut().filter(|term| term.contains("||") || term.starts_with("if")) {
            *term = format!("({term})");
        }
        let terms = terms.join(" &&\n  ");
        let is_action = format!("action == {}", uid("Action", action));
        let change = |amends, cedar| ApprovalExemption {
            agent: kind.agent.clone(),
            user: kind.user.clone(),
            action: action.clone(),
            approved: answers.approved,
            amends,
            cedar,
        };
        let asking: Vec<_> = present.rules().iter().filter(|rule| kind.policies.contains(&rule.id)).collect();
        // No permit can lift a forbid, so the forbid itself gets the exception.
        for forbid in asking.iter().filter(|rule| rule.is_forbid()) {
            earned.push(change(Some(forbid.id.clone()), format!("unless {{\n  {is_action} &&\n  {terms}\n}}")));
        }
        if asking.iter().any(|rule| !rule.is_forbid()) {
            let id = ids.annotation(&format!("{} earned {}", kind.agent, kind.tool));
            let parties =
                std::iter::once(uid("Agent", &kind.agent)).chain(user).map(|party| format!("principal == {party}"));
            let parties = parties.collect::<Vec<_>>().join(" || ");
            let permit = format!("{id}\npermit (principal, {is_action}, resource)");
            earned.push(change(None, format!("{permit}\nwhen {{ {parties} }}\nwhen {{\n  {terms}\n}};")));
        }
    }
    earned
}

/// The bindings and pins that the config lacks.
pub(crate) fn needs(findings: &FleetUsage, rulebook: &Rulebook) -> Vec<String> {
    let seen = findings
        .usages
        .values()
        .filter(|usage| !usage.action.is_net())
        .flat_map(|usage| usage.arguments.bindable().map(|(name, kind)| (usage.action.id.as_str(), name, kind)));
    let loose = findings.loose.iter().map(|(action, name)| (action.as_str(), name.as_str(), "Path"));
    // A command is judged by the files that it names. Bound, its `cwd` would stand for all that lies below.
    let shell = format!("{}/shell", rulebook.config().built_in_server());
    let unbound = seen.chain(loose).filter(|(action, _, _)| *action != shell.as_str());
    let bindings = unbound.collect::<BTreeSet<_>>().into_iter().map(|(action, name, kind)| {
        let (server, tool) = action.split_once('/').unwrap_or_default();
        let (rule, caveat) = if kind == "Path" { ("folder", ", and follows no links") } else { ("host", "") };
        format!(
            "{action} needs a binding for a {rule} rule. Until then the draft goes by the argument's text{caveat}. \
             Add `{}: {{ resources: {{ {}: {kind} }} }}` to servers.{server}.tools, and draft again.",
            quoted(tool),
            quoted(name)
        )
    });
    let unpinned = rulebook.catalog().unpinned().map(|server| {
        format!(
            "The server {server} was never listed, so it has no pins and no permits. Run `toolgate sync` in the draft."
        )
    });
    let open = findings.open.iter().map(|(action, (name, language))| {
        let (server, tool) = action.split_once('/').unwrap_or_default();
        let remedy = match language {
            RunText::Sql => format!(
                "Add `{}: {{ resources: {{ {}: {{ sql: postgres }} }} }}` to servers.{server}.tools, with the database's \
                 dialect, and draft again.",
                quoted(tool),
                quoted(name)
            ),
            RunText::Other => "Write a permit that names what it may run, or one that asks a person.".to_owned(),
        };
        format!("{action} runs the text in {}, which no binding reads, so the draft has no permit for it. {remedy}", quoted(name))
    });
    bindings.chain(open).chain(unpinned).map(|need| visible(&need).into_owned()).collect()
}

pub(crate) fn page(summary: &SuggestSummary, apart: &[SuggestedPermit], ids: &mut PolicyIds) -> String {
    let tallies = &summary.tallies;
    let mut page = format!(
        "# Review of the draft\n\nIt was drafted from {}. Read `policies/suggested.cedar`, then run `toolgate check`, \
         `toolgate test` and `toolgate replay` in this folder.\n\n| Calls | What became of them |\n|---|---|\n",
        counted(tallies.calls, "call")
    );
    let fates = [
        (tallies.usual, "drafted from, but for rare writes"),
        (tallies.tainted, "set apart: their run had read untrusted text"),
        (tallies.refused, "set apart: the gateway refused them"),
        (tallies.failed, "set apart: the tool gave an error"),
        (tallies.broad, "set apart: they name a system folder or a home"),
        (tallies.forbidden, "left out: a `forbid` covers them"),
        (tallies.granted, "left out: their caller had a grant for a limited time"),
        (tallies.held, "left to the policies that ask a person"),
        (
            tallies.unusable,
            "left out: an unknown tool, bad arguments, or a path that is protected, redacted, unbound or `/`",
        ),
        (tallies.folded, "of the above, drafted only in part: they name too many different resources or parties"),
    ];
    page.extend(fates.iter().filter(|(calls, _)| *calls > 0).map(|(calls, fate)| format!("| {calls} | {fate} |\n")));
    if !summary.needs.is_empty() {
        page += "\n## What the config needs\n\n";
    }
    page.extend(summary.needs.iter().map(|need| format!("- {}\n", need.replace('<', "\\<").replace('[', "\\["))));

    let kinds = [
        (CallCategory::RareWrite, "Rare writes", "Too few of these were seen to tell a duty from an accident."),
        (
            CallCategory::Tainted,
            "Calls from tainted runs",
            "These came after untrusted text, which may have asked for them.",
        ),
        (CallCategory::Refused, "Calls that were refused", "The rules in force did not let these through."),
        (CallCategory::Failed, "Calls that failed", "Only the tool's own error may have stopped these."),
        (CallCategory::Broad, "Calls on broad folders", "A call on a folder can reach all that is in it."),
    ];
    for (category, title, why) in kinds {
        let permits: Vec<_> = apart.iter().filter(|permit| permit.category == category).collect();
        if !permits.is_empty() {
            let _ = writeln!(page, "\n## {title}\n\n{why} Copy a permit into `policies/` if it belongs to the job.");
            page.extend(permits.iter().take(MAX_SHOWN).map(|permit| code(&cedar::permit(permit, ids))));
        }
        if permits.len() > MAX_SHOWN {
            let _ =
                writeln!(page, "\n{} more are not shown. Draft with `--agent` to see them.", permits.len() - MAX_SHOWN);
        }
    }
    if !summary.earned.is_empty() {
        page += "\n## Held calls that were always approved\n\nEach change stops asking about calls like those that were approved. None is in the draft.\n";
    }
    for ApprovalExemption { approved, amends, cedar, .. } in &summary.earned {
        let how = amends.as_ref().map_or("Add this policy".to_owned(), |id| {
            format!("Add this to the forbid `{}`, before its `;`", visible(id))
        });
        let _ = write!(page, "\nApproved {approved} times, and never rejected. {how}:\n{}", code(cedar));
    }
    page + &super::playbooks::review_section(&summary.playbooks)
}

/// An indented block, which no text in it can end.
pub(super) fn code(text: &str) -> String {
    std::iter::once("\n".to_owned()).chain(text.lines().map(|line| format!("    {line}\n"))).collect()
}
