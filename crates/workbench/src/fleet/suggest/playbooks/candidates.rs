//! Episodes with the same tools in the same order, and what stayed true of all of them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use toolgate_core::call::CallId;
use toolgate_core::json::Json;

use super::episodes::{EpisodeCall, FieldPath};
use crate::fleet::suggest::scopes::ScopeSet;

const MAX_STEPS: usize = 10;
const MAX_CANDIDATES: usize = 500;
const MAX_PARTIES: usize = 50;
const MAX_COUNTED_RUNS: usize = 100;
const MAX_EXAMPLES: usize = 3;
/// The fields of all tools whose values are compared across calls.
const MAX_WATCHED_FIELDS: usize = 20_000;

/// Each step's action, and the names of its arguments.
type SequenceKey = Vec<(String, Vec<String>)>;

/// The sequences that the journal has shown so far.
#[derive(Default)]
pub(super) struct Candidates {
    pub all: BTreeMap<SequenceKey, Candidate>,
    /// By action and field, the one value that it has had. It is absent once it has had two.
    fields: BTreeMap<(String, FieldPath), Option<Json>>,
    /// The successful writes, by action.
    pub writes: BTreeMap<String, u64>,
}

/// One sequence of tools, and what its episodes have in common.
pub(super) struct Candidate {
    /// The first episode.
    pub sample: Vec<EpisodeCall>,
    pub steps: Vec<StepFacts>,
    pub count: u64,
    pub tainted: u64,
    /// Up to a limit.
    pub runs: BTreeSet<String>,
    /// The Cedar type and id of each agent and user.
    pub parties: BTreeSet<(&'static str, String)>,
    pub span: (Timestamp, Timestamp),
    /// The first calls of a few episodes.
    pub examples: Vec<CallId>,
}

/// What held for one step in every episode.
pub(super) struct StepFacts {
    pub arguments: BTreeMap<String, ArgumentFacts>,
    /// The fields of its result that always had the sample's value.
    pub constant_fields: BTreeSet<FieldPath>,
    pub scopes: ScopeSet,
}

/// What held for one argument in every episode. Steps are counted from 0.
pub(super) struct ArgumentFacts {
    pub is_constant: bool,
    /// The arguments before it that had the same value.
    pub equals: Vec<(usize, String)>,
    /// The fields of earlier results that had it.
    pub found_in: Vec<(usize, FieldPath)>,
}

impl Candidates {
    /// Takes note of any call, in a sequence or not.
    pub(super) fn note_call(&mut self, call: &EpisodeCall) {
        if call.is_write() {
            *self.writes.entry(call.action.id.clone()).or_default() += u64::from(call.is_usable);
            return;
        }
        for (path, value) in call.fields.iter().flatten() {
            let key = (call.action.id.clone(), path.clone());
            if let Some(only) = self.fields.get_mut(&key) {
                only.take_if(|only| only != value);
            } else if self.fields.len() < MAX_WATCHED_FIELDS {
                self.fields.insert(key, Some(value.clone()));
            }
        }
    }

    /// Whether the field has had several values, in any calls of the action.
    pub(super) fn varies(&self, action: &str, path: &FieldPath) -> bool {
        self.fields.get(&(action.to_owned(), path.clone())).is_some_and(Option::is_none)
    }

    pub(super) fn add(&mut self, calls: Vec<EpisodeCall>) {
        if !(2..=MAX_STEPS).contains(&calls.len()) {
            return;
        }
        let key = calls.iter().map(|call| (call.action.id.clone(), call.arguments.keys().cloned().collect())).collect();
        if self.all.len() >= MAX_CANDIDATES && !self.all.contains_key(&key) {
            // Sequences that came only once make room. That frees many places, or else none for good.
            let once = self.all.values().filter(|candidate| candidate.count == 1).count();
            if once < MAX_CANDIDATES / 10 {
                return;
            }
            self.all.retain(|_, candidate| candidate.count > 1);
        }
        self.all.entry(key).or_insert_with(|| Candidate::new(&calls)).add(&calls);
    }
}

impl Candidate {
    /// With all that is true of this one episode, which is not counted yet.
    fn new(calls: &[EpisodeCall]) -> Self {
        let facts_of = |position: usize, name: &String, value: &Json| {
            let earlier = || calls.iter().enumerate().take(position + 1);
            let arguments = earlier().flat_map(|(step, call)| call.arguments.iter().map(move |it| (step, it)));
            let equals = arguments.filter(|(step, (other, it))| *it == value && (*step, *other) < (position, name));
            let fields = earlier()
                .take(position)
                .flat_map(|(step, call)| call.fields.iter().flatten().map(move |it| (step, it)));
            ArgumentFacts {
                is_constant: true,
                equals: equals.map(|(step, (other, _))| (step, other.clone())).collect(),
                found_in: fields
                    .filter(|(_, (_, it))| *it == value)
                    .map(|(step, (path, _))| (step, path.clone()))
                    .collect(),
            }
        };
        let steps = calls.iter().enumerate().map(|(position, call)| StepFacts {
            arguments: call.arguments.iter().map(|(name, it)| (name.clone(), facts_of(position, name, it))).collect(),
            constant_fields: call.fields.iter().flat_map(BTreeMap::keys).cloned().collect(),
            scopes: ScopeSet::default(),
        });
        Self {
            sample: calls.to_vec(),
            steps: steps.collect(),
            count: 0,
            tainted: 0,
            runs: BTreeSet::new(),
            parties: BTreeSet::new(),
            span: (Timestamp::MAX, Timestamp::MIN),
            examples: Vec::new(),
        }
    }

    fn add(&mut self, calls: &[EpisodeCall]) {
        let Some(first) = calls.first() else { return };
        self.count += 1;
        self.tainted += u64::from(calls.iter().any(|call| call.is_tainted));
        self.span = (self.span.0.min(first.time), self.span.1.max(first.time));
        self.examples.extend((self.examples.len() < MAX_EXAMPLES).then_some(first.id));
        self.runs.extend((self.runs.len() < MAX_COUNTED_RUNS).then(|| first.caller.run.clone()));
        if self.parties.len() < MAX_PARTIES {
            self.parties.extend(first.caller.agents().map(|agent| ("Agent", agent.id.clone())));
            self.parties.extend(first.caller.user.iter().map(|user| ("User", user.id.clone())));
        }
        let field = |call: &EpisodeCall, path: &FieldPath| call.fields.as_ref()?.get(path).cloned();
        for ((facts, call), sample) in self.steps.iter_mut().zip(calls).zip(&self.sample) {
            facts.constant_fields.retain(|path| field(call, path) == field(sample, path));
            for resource in &call.resources {
                facts.scopes.add(resource, None);
            }
            for (name, argument) in &mut facts.arguments {
                let value = call.arguments.get(name);
                argument.is_constant &= value == sample.arguments.get(name);
                argument
                    .equals
                    .retain(|(step, other)| calls.get(*step).and_then(|it| it.arguments.get(other)) == value);
                argument
                    .found_in
                    .retain(|(step, path)| calls.get(*step).and_then(|it| field(it, path)).as_ref() == value);
            }
        }
    }

    pub(super) fn has_uncounted_runs(&self) -> bool {
        self.runs.len() >= MAX_COUNTED_RUNS
    }
}
