//! Whether every call that the rules allow also passes an invariant.
//!
//! An invariant is judged as a policy would be, in a rulebook that permits all else.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use toolgate_core::call::Mode;
use toolgate_core::catalog::{Action, needs_named_permit, quoted};
use toolgate_core::cedar::ActionConstraint;
use toolgate_core::config::Config;
use toolgate_core::policy::rules::{Rule, at};
use toolgate_core::policy::{FileErrors, SourceFile, Sources};

use super::cvc5::Solver;
use super::formula;
use super::model::{LabelDrift, SymbolicCall};
use super::report::{Proof, ProofReport, ProofStatus};
use super::search::{Search, SearchResult};
use super::settings::agent_names;
use super::side::{Side, SymbolicCaller};

/// The id cannot be an invariant's own by chance.
const PERMIT_ALL: &str = "@id(\"(all else)\") permit (principal, action, resource);";

/// A `forbid` that every allowed call must pass, with the file that it is written in.
pub struct Invariant {
    pub(super) rule: Rule,
    pub(super) file: SourceFile,
}

impl Invariant {
    /// The `forbid`s below a folder, validated as policies are.
    pub fn read_all(project: &Side, folder: &Path) -> Result<Vec<Self>, FileErrors> {
        let files = SourceFile::read_all(folder, &["cedar"])?;
        let rulebook = beside(project, files.clone())?.rulebook;
        if let Some((rule, file)) = rulebook.log_only().iter().find_map(|rule| Some((rule, files.get(rule.file)?))) {
            return Err(at(file, rule.policy.loc(), "an invariant is always proved, so it takes no `@mode`").into());
        }
        let rules = rulebook.rules().iter();
        let placed = rules.filter_map(|rule| Some(Self { rule: rule.clone(), file: files.get(rule.file)?.clone() }));
        let (invariants, permits): (Vec<_>, Vec<_>) = placed.partition(|invariant| invariant.rule.is_forbid());
        let message = "an invariant is a `forbid`, which says what may never be allowed";
        let faults: Vec<_> = permits.iter().map(|permit| at(&permit.file, permit.rule.policy.loc(), message)).collect();
        if faults.is_empty() { Ok(invariants) } else { Err(FileErrors(faults)) }
    }

    pub(super) async fn prove(
        &self,
        solver: &mut Solver,
        project: &Side,
        step: &mut impl FnMut(),
    ) -> Result<Proof, FileErrors> {
        let guard = beside(project, vec![SourceFile { text: self.rule.text().to_owned(), ..self.file.clone() }])?;
        let id = self.rule.id.clone();
        let (mut actions, mut unknown, mut counterexample) = (0, Vec::new(), None);
        let (drift, labellers) = (LabelDrift::default(), BTreeMap::new());
        for action in project.rulebook.actions_in_use() {
            step();
            if counterexample.is_some() || !guard.rules_for(action).iter().any(|rule| rule.is_forbid()) {
                continue;
            }
            actions += 1;
            for who in &project.callers() {
                let call = SymbolicCall::new(project, action, who, Some(&guard), &drift);
                let search = Search { call, labellers: &labellers };
                match search.run(solver).await {
                    SearchResult::Example(mut example) => {
                        example.vector.name = format!("breaks the invariant {id}").into();
                        counterexample = Some(*example);
                        break;
                    }
                    SearchResult::Unknown(cause) => unknown.push(format!("{} for {who}: {cause}", action.id)),
                    SearchResult::Nothing => {
                        unknown.extend(unenforced(&search.call, action));
                        unknown.extend(project.unmodelled_spelling(action, &guard));
                    }
                }
            }
        }
        let unpinned = project.rulebook.catalog().unpinned().filter(|server| self.may_concern(server));
        unknown.extend(unpinned.map(|server| format!("the tools of `{server}` are not pinned: run `toolgate sync`")));
        let mut seen = std::collections::HashSet::new();
        unknown.retain(|cause| seen.insert(cause.clone()));
        let status = match (&counterexample, unknown.is_empty()) {
            (Some(_), _) => ProofStatus::Broken,
            (None, false) => ProofStatus::Unknown,
            (None, true) => ProofStatus::Proved,
        };
        let place = format!("{}:{}", self.file.path.display(), self.rule.line);
        Ok(Proof { id, place, status, actions, unknown, counterexample })
    }

    fn may_concern(&self, server: &str) -> bool {
        let scope = self.rule.policy.action_constraint();
        *scope == ActionConstraint::Any
            || scope.iter_euids().any(|uid| uid.eid().as_ref().split_once('/').is_none_or(|(own, _)| own == server))
    }
}

/// `progress` is told how many pairs of an invariant and an action are done, of how many.
pub async fn prove(
    solver: &mut Solver,
    project: &Side,
    invariants: &[Invariant],
    mut progress: impl FnMut(usize, usize),
) -> Result<ProofReport, FileErrors> {
    let total = invariants.len() * project.rulebook.actions_in_use().count();
    let (mut done, mut proofs) = (0, Vec::new());
    let mut step = || {
        done += 1;
        progress(done, total);
    };
    for invariant in invariants {
        proofs.push(invariant.prove(solver, project, &mut step).await?);
    }
    Ok(ProofReport::new(proofs, solver.asked()))
}

/// The project with these policies in place of its own, and a permit for all else.
pub(super) fn beside(project: &Side, mut policies: Vec<SourceFile>) -> Result<Side, FileErrors> {
    let mut text = PERMIT_ALL.to_owned();
    for action in project.rulebook.catalog().all_actions().filter(|action| needs_named_permit(&action.id)) {
        let id = quoted(&format!("(all else: {})", action.id));
        text += &format!("\n@id({id}) permit (principal, action == Action::{}, resource);", quoted(&action.id));
    }
    policies.push(SourceFile { path: "all".into(), name: "all".to_owned(), text });
    let config = Arc::new(Config { allow_writes: true, ..project.config().clone() });
    Ok(Side { is_invariant: true, ..Side::compile(config, Sources { policies, ..project.sources.clone() })? })
}

/// In log-only mode a call goes ahead whatever the rules say of it.
fn unenforced(call: &SymbolicCall<'_>, action: &Action) -> Option<String> {
    let names = match call.who {
        SymbolicCaller::Listed(name) => [name.clone()].into(),
        SymbolicCaller::Token => agent_names(call.new, call.new),
    };
    let is_log_only = names.iter().any(|agent| call.new.config().mode_of(agent, &action.server) == Mode::LogOnly);
    let may_break = || call.decisions(false).ok().is_none_or(|(_, guard)| !formula::is(&guard.allowed, true));
    (is_log_only && may_break())
        .then(|| format!("`{}` is log-only for {}, so nothing there is refused", action.server, call.who))
}
