//! Whether the journal holds all that the rules would read of a call.

use std::collections::BTreeSet;

use serde::Serialize;
use smol_str::SmolStr;
use toolgate_core::call::{Circumstance, Code, DecisionRecord, Effect, RequestRecord};
use toolgate_core::catalog::ActionKind;
use toolgate_core::config::{Budget, Selector};
use toolgate_core::json::Json;
use toolgate_core::policy::shape::UNCHECKED_FOLDER;
use toolgate_core::policy::{Facts, Resource, Rulebook, Run, Shaped};
use toolgate_core::redact::MARK;
use toolgate_core::text::matches_stars;

use toolgate_core::sql::{SqlAccess, SqlObjectKind};

use crate::recorded;

/// The reason why a recorded call cannot be judged exactly.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum InexactCause {
    Redacted,
    Cut,
    Defaults,
    Seen,
    Claims,
    Disk,
    Spending,
    History,
    Precheck,
    Origin,
}

impl InexactCause {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Redacted => "the rules read an argument that was redacted",
            Self::Cut => "the rules read arguments that were too large to record",
            Self::Defaults => "the rules read a default that the server had changed",
            Self::Seen => "the rules read `context.run.seen`, and its values were not recorded",
            Self::Claims => "the rules read a token's claims, which were not recorded",
            Self::Disk => "it depends on a protected path, a link or the files in a folder, which are on the disk",
            Self::Spending => "the rules count amounts of earlier calls that were not recorded",
            Self::Precheck => "the rules need a precheck whose values were not recorded",
            Self::Origin => {
                "the rules read `context.origin`, which was not recorded for these bindings and `trusted` fields"
            }
            Self::History => "the rules read a run whose earlier calls are not at hand",
        }
    }
}

/// The parts of a run's state that cannot be rebuilt from the journal.
#[derive(Debug, Default)]
pub(super) struct RunGaps {
    pub history: bool,
    pub bytes_out: bool,
    pub sums: bool,
    pub seen: BTreeSet<String>,
}

/// The arguments of a call whose values the journal lacks.
pub(crate) struct LostArguments {
    doubt: InexactCause,
    /// Places in Cedar's context. `input` alone stands for all arguments.
    paths: Vec<Vec<SmolStr>>,
}

impl LostArguments {
    pub(crate) fn of(request: &RequestRecord, shaped: &Shaped) -> Self {
        let input = SmolStr::new_static("input");
        if request.detail.is_cut() {
            return Self { doubt: InexactCause::Cut, paths: vec![vec![input]] };
        }
        let mut paths = Vec::new();
        if request.detail.redacted {
            find_marks(&shaped.arguments, &mut vec![input.clone()], &mut paths);
        }
        let doubt = if paths.is_empty() { InexactCause::Defaults } else { InexactCause::Redacted };
        if request.detail.circumstance == Some(Circumstance::OtherDefaults) {
            let fields = shaped.action.iter().flat_map(|action| &action.input.fields);
            let left_out = fields.filter(|(name, _)| shaped.arguments.get(name).is_none_or(|it| *it == Json::Null));
            paths.extend(left_out.map(|(name, _)| vec![input.clone(), name.into()]));
        }
        Self { doubt, paths }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    pub(crate) fn covers(&self, argument: &str) -> bool {
        self.paths.iter().any(|path| path.get(1).is_none_or(|name| name == argument))
    }

    pub(crate) fn is_read_by(&self, selector: &Selector) -> bool {
        selector.argument().map_or(!self.is_empty(), |argument| self.covers(argument))
    }

    pub(crate) fn is_summed(&self, rulebook: &Rulebook, shaped: &Shaped) -> bool {
        sums(rulebook, shaped).any(|argument| self.is_read_by(argument))
    }

    /// Fills in recorded values for what cannot be derived again. Returns a cause if they may differ.
    pub(crate) fn fill_from_record(
        &self,
        shaped: &mut Shaped,
        request: &RequestRecord,
        decision: &DecisionRecord,
    ) -> Option<InexactCause> {
        let action = shaped.action.clone()?;
        if action.kind != ActionKind::Tool {
            let is_redacted = request.about.resources.iter().any(|resource| resource.contains(MARK));
            return is_redacted.then_some(InexactCause::Redacted);
        }
        if self.is_empty() {
            return None;
        }
        let is_bound = action.bindings.iter().any(|(selector, binding)| {
            let templates = binding.template.iter().chain(binding.parent.iter().flat_map(|parent| &parent.template));
            let named =
                templates.flat_map(|template| template.split('{').skip(1)).filter_map(|rest| rest.split('}').next());
            self.is_read_by(selector) || named.chain(binding.relative_to.as_deref()).any(|name| self.covers(name))
        });
        // The parts of a shell command or a patch come from its text.
        let is_bound = is_bound || !shaped.parts.is_empty() || (request.detail.decide_only && request.detail.is_cut());
        let was_invalid = decision.codes().any(|code| code == Code::InvalidArguments);
        // What stands in for a value need not fit the tool's schema.
        let misfits = shaped.faults.iter().any(|fault| fault.code == Code::InvalidArguments);
        if misfits && !was_invalid {
            shaped.faults.retain(|fault| fault.code != Code::InvalidArguments);
            let resource = |(type_name, id): (&str, String)| match type_name {
                "Server" => Resource::server(&id),
                "Path" => Resource::path(id, true),
                _ => Resource::own(type_name, id, None),
            };
            shaped.resources = recorded::entities(request).map(resource).collect();
            // A record does not say how each table was used, unless they were all read.
            if action.has_sql_binding() {
                shaped.effect = request.detail.effect.unwrap_or(shaped.effect);
                let read =
                    |(type_name, id)| Some(Resource::sql(SqlObjectKind::named(type_name)?, id, SqlAccess::Select));
                let entities =
                    recorded::entities(request).filter(|_| shaped.effect == toolgate_core::call::Effect::Read);
                shaped.resources = entities.filter_map(read).collect();
            }
            if action.bindings.is_empty() {
                shaped.resources = vec![Resource::server(&action.server)];
            }
        }
        let is_switched = request.detail.is_cut() && !action.write_if.is_empty();
        if is_switched {
            shaped.effect = request.detail.effect.unwrap_or(shaped.effect);
        }
        (is_bound || is_switched || was_invalid || (misfits && !action.bindings.is_empty())).then_some(self.doubt)
    }
}

fn find_marks(json: &Json, path: &mut Vec<SmolStr>, found: &mut Vec<Vec<SmolStr>>) {
    match json {
        Json::Object(members) if !members.iter().any(|(key, _)| key.contains(MARK)) => {
            for (key, value) in members {
                path.push(key.into());
                find_marks(value, path, found);
                path.pop();
            }
        }
        other if other.canonical().contains(MARK) => found.push(path.clone()),
        _ => {}
    }
}

fn budgets<'a>(rulebook: &'a Rulebook, shaped: &'a Shaped) -> impl Iterator<Item = &'a Budget> {
    shaped.caller.agents().filter_map(|agent| rulebook.config().agent(&agent.id).budget.as_ref())
}

/// The arguments of this call that a budget adds up.
fn sums<'a>(rulebook: &'a Rulebook, shaped: &'a Shaped) -> impl Iterator<Item = &'a Selector> {
    let action = shaped.action.as_ref().map_or("", |action| &action.id);
    let sums = budgets(rulebook, shaped).flat_map(|budget| budget.sums.values());
    sums.filter(move |sum| sum.tools.iter().any(|tools| matches_stars(tools, action))).map(|sum| &sum.argument)
}

/// A decision that would need a look at the disk, which a replay does not do.
pub(super) fn rests_on_disk(shaped: &Shaped, decision: &DecisionRecord) -> bool {
    let phrases = ["where it leads", "it leads to", UNCHECKED_FOLDER, "steps on the disk"];
    let mut messages = decision.detail.message.iter().chain(decision.detail.causes.iter().map(|cause| &cause.message));
    let is_about_the_disk = |code| match code {
        Code::InvalidArguments => messages.any(|message| phrases.iter().any(|phrase| message.contains(phrase))),
        code => code == Code::ProtectedPath,
    };
    shaped.lacks_folder_contents || (shaped.faults.is_empty() && decision.codes().any(is_about_the_disk))
}

/// Why the policies or budgets that apply to this call cannot judge it.
pub(super) fn doubt(
    rulebook: &Rulebook,
    request: &RequestRecord,
    shaped: &Shaped,
    lost: &LostArguments,
    run: &RunGaps,
) -> Option<InexactCause> {
    let config = rulebook.config();
    let has_mark = || shaped.caller.claims.values().flatten().any(|value| value.contains(MARK));
    let lacks_claims = rulebook.reads_claims() && (recorded::lacks_claims(request, config) || has_mark());
    if lost.is_empty()
        && !lacks_claims
        && !shaped.lacks_origins
        && !run.history
        && !run.bytes_out
        && !run.sums
        && run.seen.is_empty()
    {
        return None;
    }
    let facts = Facts { run: &Run::default(), now: request.time, approved: false };
    let evaluations: Vec<_> = shaped.judged().filter_map(|part| rulebook.evaluation(part, &facts)).collect();
    let rules = || evaluations.iter().flat_map(|evaluation| &evaluation.pairs).flat_map(|pair| &pair.rules);
    let reads = |path: &[&str]| rules().any(|rule| rule.reads.needs(path));
    let limits = |is_set: fn(&Budget) -> bool| !shaped.continues && budgets(rulebook, shaped).any(is_set);
    let limits_bytes = shaped.is_external() && limits(|budget| budget.bytes_out.is_some());

    let is_rewritten = request.detail.redacted || request.detail.is_cut();
    // What the journal lacks was not held against patterns or canaries that came later.
    let is_unscanned = || {
        let may_refuse = shaped.is_external() || !config.detection.canaries.is_empty();
        let is_refused = shaped.faults.iter().any(|fault| fault.code == Code::SecretFound);
        config.detection.digest().is_some_and(|digest| Some(digest) != request.detail.detection)
            && !is_refused
            && (may_refuse || reads(&["findings"]))
    };
    let reads_lost = rules().any(|rule| lost.paths.iter().any(|path| rule.reads.depends_on(path)))
        || lost.is_summed(rulebook, shaped)
        || (is_rewritten && is_unscanned())
        || (is_rewritten && (reads(&["keys"]) || reads(&["run", "repeats"]) || limits(|it| it.repeats.is_some())))
        || (is_rewritten && request.detail.arguments_bytes.is_none() && limits_bytes);
    let has_run_limits = || {
        let mut agents = shaped.caller.agents().map(|agent| config.agent(&agent.id));
        agents.any(|agent| {
            agent.budget.is_some()
                || agent.stop_after.is_some()
                || agent.new_runs.is_some()
                || (agent.warm_up.is_some() && shaped.effect != Effect::Read)
        })
    };
    let doubts = [
        (reads_lost, lost.doubt),
        (shaped.lacks_origins && reads(&["origin"]), InexactCause::Origin),
        (lacks_claims && reads(&["claims"]), InexactCause::Claims),
        (run.seen.iter().any(|name| reads(&["run", "seen", name])), InexactCause::Seen),
        (run.bytes_out && (limits_bytes || reads(&["run", "bytes_out"])), InexactCause::Spending),
        (run.sums && sums(rulebook, shaped).next().is_some(), InexactCause::Spending),
        (run.history && (reads(&["run"]) || has_run_limits()), InexactCause::History),
    ];
    doubts.into_iter().find_map(|(holds, doubt)| holds.then_some(doubt))
}
