//! What a reviewer reads of a drafted playbook: its policies, and the evidence for it.

use std::collections::{BTreeMap, BTreeSet};

use toolgate_core::catalog::quoted;
use toolgate_core::text::{excerpt, visible};

use super::PlaybookDraft;
use super::candidates::Candidates;
use super::draft::{PlannedSource, PlaybookPlan};
use crate::fleet::suggest::cedar::{HEADING, PolicyIds, counted, list, resources, uid};
use crate::fleet::suggest::review::code;

/// A permit for the playbook, one for each of its tools inside it, and a forbid of its writes outside a playbook.
pub(super) fn policies(plan: &PlaybookPlan<'_>, ids: &mut PolicyIds) -> String {
    // The items of a set must be of one type.
    let among = |wanted: &str| {
        let parties = plan.candidate.parties.iter().filter(|(type_name, _)| *type_name == wanted);
        let parties: Vec<_> = parties.map(|(_, id)| uid(wanted, id)).collect();
        (!parties.is_empty()).then(|| format!("principal in {}", list(parties)))
    };
    let agents = among("Agent").unwrap_or_default();
    let everyone = among("User").map_or(agents.clone(), |users| format!("{agents} || {users}"));
    let (id, name) = (&plan.id, plan.id.rsplit('/').next().unwrap_or_default());
    let mut text = format!(
        "{HEADING}\n{}\npermit (principal, action == {}, resource)\nwhen {{ {everyone} }};\n",
        ids.annotation(&format!("call {name}")),
        uid("Action", id),
    );
    let mut scopes = BTreeMap::<_, BTreeSet<_>>::new();
    for (step, facts) in plan.steps.iter().zip(&plan.candidate.steps) {
        scopes.entry((&step.sample.action.id, &step.sample.action.name)).or_default().extend(facts.scopes.0.keys());
    }
    for ((action, tool), scopes) in scopes {
        text += &format!(
            "\n{}\npermit (principal, action == {}, resource)\nwhen {{ context.playbook == {} }}\n\
             when {{ {everyone} }}\nwhen {{ {} }};\n",
            ids.annotation(&format!("{tool} in {name}")),
            uid("Action", action),
            quoted(id),
            resources(scopes),
        );
    }
    let writes = plan.steps.iter().map(|step| step.sample).filter(|call| call.is_write());
    let writes: BTreeSet<_> = writes.map(|call| uid("Action", &call.action.id)).collect();
    text + &format!(
        "\n{}\n@reason({})\nforbid (principal, action in {}, resource)\n\
         when {{ action in Action::\"write\" && {agents} }}\nunless {{ context.playbook != \"\" }};\n",
        ids.annotation(&format!("only in {name}")),
        quoted(&format!("Call the playbook {id} instead.")),
        list(writes),
    )
}

/// Sentences on how often it was seen, where each argument came from, and what to look out for.
pub(super) fn evidence(plan: &PlaybookPlan<'_>, all: &Candidates) -> Vec<String> {
    let candidate = plan.candidate;
    let [first, last] = [candidate.span.0, candidate.span.1].map(|time| time.strftime("%Y-%m-%d").to_string());
    let more = if candidate.has_uncounted_runs() { " or more" } else { "" };
    let runs = counted(candidate.runs.len() as u64, "run");
    let mut lines = vec![format!("It succeeded {} times in {runs}{more}, from {first} to {last}.", candidate.count)];
    let mut written = BTreeMap::<_, u64>::new();
    for (step, number) in plan.steps.iter().zip(1..) {
        let action = &step.sample.action.id;
        lines.push(format!("Call {number} is {}.", excerpt(action)));
        lines.extend(step.arguments.iter().map(|(name, source)| {
            let how = match source {
                PlannedSource::Constant(value) => format!("was always {}", excerpt(&value.canonical())),
                PlannedSource::Parameter(parameter) => format!("varied, and is the parameter `{parameter}`"),
                PlannedSource::Value(value, step) => format!("came from `{value}` in the result of call {}", step + 1),
            };
            format!("  `{}` {how}.", excerpt(name))
        }));
        lines.extend(step.condition().map(|condition| format!("  Afterwards this always held: {condition}")));
        if step.sample.is_write() {
            *written.entry(action).or_default() += candidate.count;
        } else if step.sample.fields.is_none() {
            lines.push("  Its result was not recorded. Set `record_result` to see what was taken from it.".to_owned());
        }
    }
    let mut before_writes = plan.steps.iter().take_while(|step| !step.sample.is_write());
    if before_writes.all(|step| step.required.is_empty()) {
        lines.push(
            "No `require` could be drafted, so it would write in any case. Add one before you merge it.".to_owned(),
        );
    }
    for (action, inside) in written {
        let outside = all.writes.get(action).copied().unwrap_or_default().saturating_sub(inside);
        let (calls, action) = (counted(outside, "other call"), excerpt(action));
        lines.extend(
            (outside > 0).then(|| format!("The journal has {calls} of {action}, which its forbid may refuse.")),
        );
    }
    if candidate.tainted > 0 {
        lines.push(format!("{} of these came after untrusted text, which may have asked for them.", candidate.tainted));
    }
    lines
}

/// The part of the draft's `REVIEW.md` on playbooks. It is empty if there are none.
pub(in crate::fleet::suggest) fn review_section(drafts: &[PlaybookDraft]) -> String {
    let mut page = String::new();
    if !drafts.is_empty() {
        page += "\n## Playbooks\n\nThese sequences of calls recurred, and could run without a model. None is in force in the \
                 draft. To merge one, add its `playbook.yaml` to `toolgate.yaml`, move its `.cedar` file to `policies/` \
                 and its vectors to `test-vectors/`, and run `toolgate test`.\n";
    }
    for PlaybookDraft { playbook, examples, evidence, .. } in drafts {
        let name = playbook.rsplit('/').next().unwrap_or_default();
        let examples: Vec<_> = examples.iter().map(ToString::to_string).collect();
        let lines: Vec<_> = evidence.iter().map(|line| visible(line)).collect();
        page += &format!(
            "\n### `{playbook}`\n\nIts files are in `playbooks/{name}/`. Examples begin with the calls {}.\n{}",
            examples.join(", "),
            code(&lines.join("\n")),
        );
    }
    page
}
