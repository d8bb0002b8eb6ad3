//! Whether one version of a project permits anything that an older one did not.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use toolgate_core::call::{Decision, Effect};
use toolgate_core::catalog::Action;
use toolgate_core::config::FileError;
use toolgate_core::policy::rules::Rule;

use super::cvc5::Solver;
use super::masks::MaskComparison;
use super::model::{LabelDrift, SymbolicCall};
use super::report::{Diff, DiffFinding};
use super::search::{Search, SearchResult, any_call};
use super::side::{Side, SymbolicCaller};
use super::{settings, unmodelled};
use crate::vector::Step;

/// `invariants` is the folder of invariants, from each side's config. `progress` is told how many actions are done, of how many.
pub async fn diff(
    solver: &mut Solver,
    new: &Side,
    old: &Side,
    invariants: &Path,
    mut progress: impl FnMut(usize, usize),
) -> Result<Diff, FileError> {
    let mut findings = settings::compare(new, old)?;
    findings.extend(super::invariants::compare(solver, new, old, invariants).await?);
    let has_same_parties = has_same_parties(new, old);
    let mut comparison = Comparison { new, old, drift: LabelDrift::default(), labellers: Vec::new(), has_same_parties };
    comparison.follow_labels(solver).await;
    let actions: Vec<_> = new.rulebook.actions_in_use().collect();
    let mut unchanged = 0;
    for (done, action) in actions.iter().enumerate() {
        progress(done, actions.len());
        if comparison.is_unchanged(action) {
            unchanged += 1;
        } else {
            findings.extend(comparison.compare(solver, action).await);
        }
    }
    progress(actions.len(), actions.len());
    let unpinned = new.rulebook.catalog().unpinned().filter(|server| !comparison.is_unchanged_for_any_tool(server));
    findings.extend(unpinned.map(|server| {
        DiffFinding::unknown(format!("servers.{server}"), "its tools are not pinned: run `toolgate sync`")
    }));
    Ok(Diff::new(findings, actions.len(), unchanged, solver.asked()))
}

/// The state of one comparison between a new and an old version of a project.
struct Comparison<'a> {
    new: &'a Side,
    old: &'a Side,
    drift: LabelDrift,
    /// For each caller, the calls that label a run on one side only.
    labellers: Vec<(SymbolicCaller, BTreeMap<String, Step>)>,
    has_same_parties: bool,
}

impl Comparison<'_> {
    /// Finds the labels that the same calls would add on one side only.
    async fn follow_labels(&mut self, solver: &mut Solver) {
        let (new, old) = (self.new, self.old);
        if !new.reads(&["run", "labels"]) && !old.reads(&["run", "labels"]) {
            return;
        }
        self.labellers = new.callers().into_iter().map(|who| (who, BTreeMap::new())).collect();
        let all_actions = || new.rulebook.catalog().actions().chain(old.rulebook.catalog().actions());
        let has_stamps = all_actions().any(|action| action.carries_labels);
        let all_labels = || all_actions().flat_map(|action| action.labels.clone());
        for action in new.rulebook.catalog().actions() {
            let Some(before) = old.counterpart(action) else { continue };
            let only_in = |ours: &Action, theirs: &Action| {
                Vec::from_iter(ours.labels.iter().filter(|label| !theirs.labels.contains(label)).cloned())
            };
            let (mut lost, mut gained) = (only_in(before, action), only_in(action, before));
            // Through stamps on what is written and read, any label may travel, or cease to.
            let touches_others = has_stamps && !touches_the_same(new, action, old, before);
            lost.extend(all_labels().filter(|_| touches_others || (before.carries_labels && !action.carries_labels)));
            gained.extend(all_labels().filter(|_| touches_others || (action.carries_labels && !before.carries_labels)));
            for (who, labellers) in self.labellers.iter_mut().filter(|_| !(lost.is_empty() && gained.is_empty())) {
                match any_call(solver, new, action, who).await {
                    SearchResult::Nothing => continue,
                    SearchResult::Example(example) => {
                        let Some(step) = example.vector.steps.last() else { continue };
                        let approved = step.approved || step.expect == Decision::Hold;
                        let step = Step { approved, expect: Decision::Allow, ..step.clone() };
                        let own = only_in(before, action).into_iter().chain(only_in(action, before));
                        labellers.extend(own.map(|label| (label, step.clone())));
                    }
                    SearchResult::Unknown(_) => {}
                }
                self.drift.lost.extend(lost.iter().cloned());
                self.drift.gained.extend(gained.iter().cloned());
            }
        }
    }

    /// Whether all that judges the action is written the same on both sides.
    fn is_unchanged(&self, action: &Action) -> bool {
        let (new, old) = (self.new, self.old);
        let Some(before) = old.counterpart(action) else { return false };
        let rules = new.rules_for(action);
        let gains_writes = new.config().allow_writes && !old.config().allow_writes;
        self.has_same_parties
            && (!gains_writes || action.effects().all(|effect| effect == Effect::Read))
            && (action.external, &action.input) == (before.external, &before.input)
            && touches_the_same(new, action, old, before)
            && new.refused_findings(action) == old.refused_findings(before)
            && are_written_alike(&rules, &old.rules_for(before))
            && !rules.iter().any(|rule| new.reads_another_clock(rule, old))
            && (self.drift.is_empty() || !rules.iter().any(|rule| rule.reads.needs(&["run", "labels"])))
            && (new.rulebook.catalog().remembered == old.rulebook.catalog().remembered
                || !rules.iter().any(|rule| rule.reads.needs(&["run", "seen"])))
            && (!rules.iter().any(|rule| rule.reads.needs(&["playbook"]))
                || new.playbooks_calling(action).all(|playbook| old.has_playbook(playbook)))
            && unmodelled::of(new, action, old, before).is_empty()
    }

    fn is_unchanged_for_any_tool(&self, server: &str) -> bool {
        let [rules, old_rules] = [self.new, self.old].map(|side| Vec::from_iter(side.rulebook.rules()));
        let (ours, theirs) = (self.new.config(), self.old.config());
        self.has_same_parties
            && self.old.rulebook.catalog().unpinned().any(|name| name == server)
            && (ours.servers.get(server), ours.allow_writes, &ours.protect)
                == (theirs.servers.get(server), theirs.allow_writes, &theirs.protect)
            && are_written_alike(&rules, &old_rules)
            && !rules.iter().any(|rule| self.new.reads_another_clock(rule, self.old))
            && self.drift.is_empty()
    }

    /// One finding for each caller that gains something.
    async fn compare(&self, solver: &mut Solver, action: &Action) -> Vec<DiffFinding> {
        let (new, old) = (self.new, self.old);
        let (mut findings, no_labellers) = (Vec::new(), BTreeMap::new());
        let doubts = old.counterpart(action).map(|before| unmodelled::of(new, action, old, before)).unwrap_or_default();
        for who in &new.callers() {
            let labellers =
                self.labellers.iter().find(|(other, _)| other == who).map_or(&no_labellers, |(_, steps)| steps);
            let masks = MaskComparison { new, old, action, who, drift: &self.drift, labellers };
            let search = Search { call: SymbolicCall::new(new, action, who, Some(old), &self.drift), labellers };
            let mut found = search.run(solver).await;
            findings.extend(masks.findings(solver, matches!(found, SearchResult::Nothing)).await);
            if let (Some(doubt), SearchResult::Nothing | SearchResult::Unknown(_)) = (doubts.first(), &found) {
                let shown = match any_call(solver, new, action, who).await {
                    SearchResult::Example(allowed) => {
                        doubts.iter().find_map(|doubt| doubt.show(new, old, action, &allowed.vector)).map(Box::new)
                    }
                    SearchResult::Unknown(_) => None,
                    SearchResult::Nothing => continue,
                };
                found = shown.map_or_else(|| SearchResult::Unknown(doubt.cause.clone()), SearchResult::Example);
            }
            let novelty = match (old.counterpart(action), search.call.old()) {
                (None, _) => Some("the tool is new".to_owned()),
                (_, None) => Some("the caller is new".to_owned()),
                _ => doubts.first().map(|doubt| doubt.cause.clone()),
            };
            match found {
                SearchResult::Nothing => {}
                SearchResult::Example(example) => findings.push(DiffFinding::call(&action.id, who, *example, novelty)),
                SearchResult::Unknown(cause) => findings.push(DiffFinding::unknown_call(&action.id, who, &cause)),
            }
        }
        findings
    }
}

fn touches_the_same(new: &Side, action: &Action, old: &Side, before: &Action) -> bool {
    (action.effect, &action.write_if, &action.bindings) == (before.effect, &before.write_if, &before.bindings)
        && new.has_root_of(old, &action.server)
        && new.is_local(&action.server) == old.is_local(&action.server)
        && new.rulebook.may_reach_any_file(action) == old.rulebook.may_reach_any_file(before)
}

/// The layout counts for nothing. It is slow to take out, so that is done only where the texts differ.
fn are_written_alike(ours: &[&Rule], theirs: &[&Rule]) -> bool {
    let [ours, theirs] =
        [ours, theirs].map(|rules| rules.iter().map(|rule| (rule.text(), *rule)).collect::<BTreeMap<_, _>>());
    let only_in = |first: &BTreeMap<&str, &Rule>, second: &BTreeMap<&str, &Rule>| {
        let own = first.iter().filter(|(text, _)| !second.contains_key(**text));
        own.map(|(_, rule)| rule.normal_text()).collect::<BTreeSet<_>>()
    };
    only_in(&ours, &theirs) == only_in(&theirs, &ours)
}

/// Whether the same callers have the same groups, users and attributes, among the same entities.
fn has_same_parties(new: &Side, old: &Side) -> bool {
    let described = |side: &Side| {
        let config = side.config();
        let agents = config.agents.keys().map(Some).chain([None]).zip(config.all_agents());
        let agents: Vec<_> = agents
            .map(|(name, agent)| (name.cloned(), agent.groups.clone(), agent.user.clone(), agent.owner.clone()))
            .collect();
        let users: Vec<_> = config.users.iter().map(|(name, user)| (name.clone(), user.groups.clone())).collect();
        let files: Vec<_> =
            side.sources.entities.iter().chain(&side.sources.schemas).map(|file| file.text.clone()).collect();
        let grantable = config.grantable.iter().map(|(group, it)| (group.clone(), it.users.clone(), it.agents.clone()));
        (side.callers(), agents, users, files, grantable.collect::<Vec<_>>())
    };
    described(new) == described(old)
}
