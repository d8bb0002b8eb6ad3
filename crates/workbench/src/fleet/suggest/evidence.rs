//! One pass over the journal, into what each party usually does.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use toolgate_core::call::{Caller, Code, Decision, DecisionRecord, Effect, JournalRecord, Outcome, RequestRecord};
use toolgate_core::catalog::{Action, Kind};
use toolgate_core::json::Json;
use toolgate_core::policy::{Facts, Rulebook, Run, Shaped};
use toolgate_core::redact::MARK;

use super::arguments::{Arguments, loose_path};
use super::scopes::{Scopes, is_broad};
use crate::fleet::approvals::{Approvals, HeldKind};
use crate::fleet::journal::{InFlight, Reading, Selection};
use crate::fleet::labels::RunLabels;
use crate::fleet::replay::Lost;
use crate::recorded;

const MAX_BYTES: usize = 64 << 20;
const MAX_SAMPLE_BYTES: usize = 1024;
const MAX_FORBIDDEN_SAMPLES: usize = 20;

/// Why calls are drafted from, or set apart.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Usual,
    RareWrite,
    Tainted,
    Refused,
    Failed,
    Broad,
    Approved(HeldKind),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Principal {
    pub type_name: &'static str,
    pub id: String,
}

/// What one party did with one action.
#[derive(Clone)]
pub struct Habit {
    pub action: Arc<Action>,
    pub writes: bool,
    pub span: (Timestamp, Timestamp),
    pub scopes: Scopes,
    pub arguments: Arguments,
}

/// A call that is small and whole enough to become a test vector.
pub struct Sample {
    pub caller: Arc<Caller>,
    pub action: String,
    pub arguments: Json,
    pub bytes: usize,
}

/// Each call is in one of the counts after `calls`, but for `folded`.
#[derive(Debug, Default, Serialize)]
pub struct Tallies {
    pub calls: u64,
    pub usual: u64,
    pub tainted: u64,
    pub refused: u64,
    pub failed: u64,
    pub broad: u64,
    pub forbidden: u64,
    /// Left to the policies that ask a person.
    pub held: u64,
    /// An unknown tool, arguments that are refused, a protected path, or a resource that no permit can name.
    pub unusable: u64,
    /// How many calls named more resources or parties than there was room for.
    pub folded: u64,
}

#[derive(Default)]
pub struct Findings {
    pub tallies: Tallies,
    /// By standing, party and action id.
    pub habits: BTreeMap<(Standing, Principal, String), Habit>,
    /// The groups that each party was in for all of its calls.
    pub groups: BTreeMap<Principal, BTreeSet<String>>,
    /// One for each set of forbids.
    pub forbidden: BTreeMap<Vec<String>, Rc<Sample>>,
    /// By action id, the arguments whose paths no rule can hold until they are bound.
    pub loose: BTreeSet<(String, String)>,
    pub(in crate::fleet) approvals: Approvals,
    bytes: usize,
}

struct Observed {
    shaped: Shaped,
    lost: Lost,
    time: Timestamp,
    standing: Standing,
}

pub struct Evidence<'a> {
    present: &'a Rulebook,
    /// Only the policies that the draft keeps.
    limits: &'a Rulebook,
    selection: &'a Selection,
    labels: RunLabels,
    in_flight: InFlight<Observed>,
    findings: Findings,
}

impl<'a> Evidence<'a> {
    pub fn new(present: &'a Rulebook, limits: &'a Rulebook, selection: &'a Selection) -> Self {
        Self {
            present,
            limits,
            selection,
            labels: RunLabels::default(),
            in_flight: InFlight::default(),
            findings: Findings::default(),
        }
    }

    pub fn finish(mut self) -> Findings {
        self.in_flight.into_values().for_each(|observed| self.findings.count(&observed));
        self.findings
    }

    /// Gives nothing for a call that is left out.
    fn standing(
        &mut self,
        request: &RequestRecord,
        decision: &DecisionRecord,
        shaped: &Shaped,
        lost: &Lost,
    ) -> Option<Standing> {
        let Findings { tallies, forbidden, loose, .. } = &mut self.findings;
        let held = self.labels.of(&request.about.run);
        let labels =
            [("sensitive", held.sensitive), ("untrusted", held.untrusted)].into_iter().filter(|(_, is_held)| *is_held);
        let run = Run { labels: labels.map(|(label, _)| label.to_owned()).collect(), ..Run::default() };
        let facts = Facts { run: &run, now: request.time, approved: false };
        let approved = self.limits.decide(shaped, Facts { approved: true, ..facts });
        let asks =
            |id: &String| self.limits.rules().iter().any(|rule| rule.id == *id && rule.reads.needs(&["approved"]));
        let was_forbidden =
            decision.codes().any(|code| code == Code::Forbidden) && !decision.detail.policies.iter().all(asks);
        if was_forbidden || approved.causes.iter().any(|cause| cause.refusal.code == Code::Forbidden) {
            tallies.forbidden += 1;
            if forbidden.len() < MAX_FORBIDDEN_SAMPLES && !forbidden.contains_key(&approved.policies) {
                forbidden.extend(Sample::of(shaped, lost).map(|sample| (approved.policies, sample)));
            }
            return None;
        }
        let resources = || shaped.judged().flat_map(|part| &part.resources);
        let is_unsound = !shaped.faults.is_empty() || decision.codes().any(|code| code == Code::ProtectedPath);
        let is_unnamable = resources().any(|resource| resource.id().contains(MARK) || resource.as_path() == Some("/"));
        let loose_argument = shaped.action.as_ref().filter(|_| shaped.parts.is_empty());
        let loose_argument = loose_argument
            .and_then(|action| Some((action.id.clone(), loose_path(action, &shaped.arguments)?.to_owned())));
        if is_unsound || is_unnamable || resources().next().is_none() || loose_argument.is_some() {
            loose.extend(loose_argument);
            tallies.unusable += 1;
            return None;
        }
        // A plain permit would undo one that asks a person. A forbid that asks still does so beside it.
        let needs_a_person =
            approved.decision == Decision::Allow && self.present.decide(shaped, facts).decision == Decision::Hold;
        if needs_a_person || (decision.decision() == Decision::Hold && !decision.went_ahead()) {
            tallies.held += 1;
            return None;
        }
        Some(if resources().any(|resource| resource.as_path().is_some_and(is_broad)) {
            Standing::Broad
        } else if !decision.went_ahead() {
            Standing::Refused
        } else if held.untrusted || self.labels.lost > 0 {
            Standing::Tainted
        } else {
            Standing::Usual
        })
    }
}

impl Reading for Evidence<'_> {
    fn decided(&mut self, request: &RequestRecord, decision: &DecisionRecord) {
        if self.selection.holds(request) {
            self.findings.tallies.calls += 1;
            let mut shaped = recorded::shape(self.limits, request, decision);
            // Its read may only have lacked the permit that is being drafted.
            shaped.faults.retain(|fault| fault.code != Code::PrecheckFailed);
            let lost = Lost::of(request, &shaped);
            lost.mend(&mut shaped, request, decision);
            if let Some(kind) = self.findings.approvals.decided(request, decision) {
                self.findings.learn(&shaped, &lost, request.time, &Standing::Approved(kind));
            }
            let standing = self.standing(request, decision, &shaped, &lost);
            // The config may have been given its labels since.
            for action in shaped.judged().filter_map(|part| part.action.as_ref()).filter(|_| decision.went_ahead()) {
                self.labels.add(&request.about.run, &action.labels);
            }
            let ended = match standing.map(|standing| Observed { shaped, lost, time: request.time, standing }) {
                Some(observed) if decision.went_ahead() => self.in_flight.insert(request, observed),
                other => Vec::from_iter(other),
            };
            ended.iter().for_each(|observed| self.findings.count(observed));
        }
        self.labels.add(&decision.about.run, &decision.detail.labels);
    }

    fn other(&mut self, record: &JournalRecord) {
        self.labels.follow(record);
        self.findings.approvals.other(record);
        if let JournalRecord::Executed(executed) = record
            && let Some(mut observed) = self.in_flight.remove(executed.about.call)
        {
            // The server's refusal may be all that stopped it.
            if executed.detail.outcome == Outcome::ToolError && observed.standing == Standing::Usual {
                observed.standing = Standing::Failed;
            }
            self.findings.count(&observed);
        }
    }
}

impl Findings {
    fn count(&mut self, Observed { shaped, lost, time, standing }: &Observed) {
        let tallies = &mut self.tallies;
        *match standing {
            Standing::Tainted => &mut tallies.tainted,
            Standing::Refused => &mut tallies.refused,
            Standing::Failed => &mut tallies.failed,
            Standing::Broad => &mut tallies.broad,
            _ => &mut tallies.usual,
        } += 1;
        let found_room = self.learn(shaped, lost, *time, standing);
        self.tallies.folded += u64::from(!found_room);
    }

    /// Says whether there was room for all of it.
    fn learn(&mut self, shaped: &Shaped, lost: &Lost, time: Timestamp, standing: &Standing) -> bool {
        let (caller, sample) = (&shaped.caller, Sample::of(shaped, lost));
        let parties =
            caller.agents().map(|agent| ("Agent", agent)).chain(caller.user.iter().map(|user| ("User", user)));
        let mut found_room = true;
        for (type_name, party) in parties {
            let principal = Principal { type_name, id: party.id.clone() };
            for part in shaped.judged().filter(|part| part.alias_words.is_empty()) {
                let Some(action) = &part.action else { continue };
                let key = (standing.clone(), principal.clone(), action.id.clone());
                // What is set apart must not use up the room of what is usual.
                if self.bytes >= if *standing == Standing::Usual { MAX_BYTES } else { MAX_BYTES / 2 } {
                    found_room = false;
                    continue;
                }
                let groups =
                    self.groups.entry(principal.clone()).or_insert_with(|| party.groups.iter().cloned().collect());
                groups.retain(|group| party.groups.contains(group));
                let habit = self.habits.entry(key).or_insert_with(|| {
                    self.bytes += 2048 + party.id.len();
                    Habit {
                        action: action.clone(),
                        writes: false,
                        span: (time, time),
                        scopes: Scopes::default(),
                        arguments: Arguments::default(),
                    }
                });
                habit.writes |= part.effect != Effect::Read;
                habit.span = (habit.span.0.min(time), habit.span.1.max(time));
                self.bytes += habit.arguments.add(action, &part.arguments, |name| lost.covers(name));
                for resource in part.resources.iter().filter(|resource| !part.is_path_of_uri(resource)) {
                    let grown = habit.scopes.add(resource, sample.as_ref());
                    self.bytes += grown.unwrap_or(0);
                    found_room &= grown.is_some();
                }
            }
        }
        found_room
    }
}

impl Sample {
    fn of(shaped: &Shaped, lost: &Lost) -> Option<Rc<Self>> {
        let action = shaped.action.as_ref().filter(|_| lost.is_empty() && shaped.size <= MAX_SAMPLE_BYTES)?;
        let naming = |key: &str| {
            Some(Json::Object(vec![(key.to_owned(), Json::String(shaped.resources.first()?.id().to_owned()))]))
        };
        let arguments = match action.kind {
            Kind::Resources => naming("uri")?,
            Kind::Prompts => naming("name")?,
            Kind::Tool => shaped.arguments.clone(),
        };
        Some(Rc::new(Self {
            caller: shaped.caller.clone(),
            action: action.id.clone(),
            arguments,
            bytes: 1024 + 8 * shaped.size,
        }))
    }
}
