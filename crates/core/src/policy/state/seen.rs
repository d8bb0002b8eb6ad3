//! `context.run.seen`: the values that a run remembers by name.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::{Delta, Run};
use crate::call::ToolResult;
use crate::cedar::{Literal, Set, Value, ValueKind};
use crate::config::Remember;
use crate::json::{Json, Raw};
use crate::policy::Shaped;
use crate::policy::origin::FoundValues;
use crate::policy::shape::selected;
use crate::redact::{self, Findings, MARK};

/// For each name in one run.
const MAX_VALUES: usize = 10_000;
const MAX_VALUE_BYTES: usize = 1024;

/// The values under one name of `context.run.seen`, kept in Cedar's own form so that a call need not copy them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SeenValues {
    texts: CedarSet,
    /// Those that are whole numbers, again.
    numbers: CedarSet,
}

/// A set in both of the forms that Cedar keeps.
#[derive(Debug, Clone, Default, PartialEq)]
struct CedarSet {
    ordered: Arc<BTreeSet<Value>>,
    hashed: Arc<HashSet<Literal>>,
}

impl SeenValues {
    /// Says whether the value is new.
    pub fn insert(&mut self, value: &str) -> bool {
        if let Ok(number) = value.parse::<i64>() {
            self.numbers.insert(number.into());
        }
        self.texts.insert(value.into())
    }

    pub fn values(&self) -> impl Iterator<Item = &str> {
        let literals = self.texts.hashed.iter();
        literals.filter_map(|literal| if let Literal::String(text) = literal { Some(text.as_str()) } else { None })
    }

    pub(crate) fn to_cedar(&self, as_numbers: bool) -> Value {
        let CedarSet { ordered, hashed } = if as_numbers { self.numbers.clone() } else { self.texts.clone() };
        Value::new(ValueKind::Set(Set { authoritative: ordered, fast: Some(hashed) }), None)
    }
}

impl<'a> FromIterator<&'a str> for SeenValues {
    fn from_iter<I: IntoIterator<Item = &'a str>>(values: I) -> Self {
        let mut seen = Self::default();
        for value in values {
            seen.insert(value);
        }
        seen
    }
}

impl Run {
    /// Takes a value back from the store. Where a secret was left out, a policy that reads the name must deny.
    pub fn recall(&mut self, name: String, value: &str) {
        if value == MARK {
            self.incomplete.insert(name);
        } else {
            self.seen.entry(name).or_default().insert(value);
        }
    }
}

impl CedarSet {
    fn insert(&mut self, literal: Literal) -> bool {
        Arc::make_mut(&mut self.hashed).insert(literal.clone())
            && Arc::make_mut(&mut self.ordered).insert(literal.into())
    }
}

/// The values and findings that a run takes from one answer.
pub struct AnswerFacts {
    /// What a successful call gives to remember, by name. `None` stands for values that could not be taken.
    values: Vec<(String, Option<Vec<String>>)>,
    /// Those that hold a secret. They are kept in memory, and the store gets `MARK` for them.
    unstorable: HashSet<String>,
    pub findings: Findings,
    /// What later calls' origins are looked up in.
    pub(super) found: FoundValues,
}

impl Shaped {
    /// This reads the result, so it is done before the run is locked. `findings` are those of the answer.
    pub fn answer_facts(&self, answer: &Raw, may_have_succeeded: bool, mut findings: Findings) -> AnswerFacts {
        let result = may_have_succeeded.then_some(answer);
        let found = if self.tracks_values {
            self.values_in(&findings.scrub(answer.as_str()), result)
        } else {
            FoundValues::default()
        };
        let values = self.remembered(result);
        if let Some(result) = result.filter(|_| !values.is_empty()) {
            findings.hidden = redact::hidden_values(result);
        }
        let is_secret = |value: &&String| {
            let cleaned = [self.redactor.text(value), findings.scrub(value), self.findings.scrub(value)];
            cleaned.iter().any(|clean| clean != *value)
        };
        let unstorable =
            values.iter().flat_map(|(_, values)| values.iter().flatten()).filter(is_secret).cloned().collect();
        AnswerFacts { values, unstorable, findings, found }
    }

    fn remembered(&self, result: Option<&Raw>) -> Vec<(String, Option<Vec<String>>)> {
        // The agent does not see the answer to an internal read.
        let wanted = self.action.iter().filter(|_| self.errand.is_none()).flat_map(|action| &action.remember);
        let Some(result) = result.filter(|_| wanted.clone().next().is_some()) else { return Vec::new() };
        match ToolResult::parse(result) {
            Ok(result) if !result.status.is_success() => Vec::new(),
            Ok(result) => wanted.map(|(name, remember)| (name.clone(), self.values(remember, &result).ok())).collect(),
            Err(_) => wanted.map(|(name, _)| (name.clone(), None)).collect(),
        }
    }

    fn values(&self, remember: &Remember, result: &ToolResult) -> Result<Vec<String>, String> {
        let values = match (&remember.argument, &remember.result) {
            (Some(selector), _) => self.argument_values(selector)?,
            (None, Some(selector)) => {
                let structured = result.structured_content().map(|content| selected(selector, content, MAX_VALUES));
                let mut values = structured.transpose()?.unwrap_or_default();
                for text in result.texts().take(if values.is_empty() { usize::MAX } else { 0 }) {
                    let Ok(raw) = Raw::parse(text.to_owned().into(), 64) else { continue };
                    let raw = raw.within_result_limit().map_err(|cause| cause.to_string())?;
                    values.extend(selected(selector, &Json::read(raw).0, MAX_VALUES)?);
                }
                values
            }
            (None, None) => result.texts().map(str::to_owned).collect(),
        };
        let Some(pattern) = &remember.pattern else { return Ok(values) };
        let captures = values.iter().flat_map(|value| pattern.anywhere.captures_iter(value));
        let matches = captures.filter_map(|found| found.get(1).or(found.get(0)));
        let found: Vec<_> = matches.map(|found| found.as_str().to_owned()).take(MAX_VALUES + 1).collect();
        if found.len() > MAX_VALUES { Err("there are too many matches".to_owned()) } else { Ok(found) }
    }
}

impl AnswerFacts {
    pub fn is_empty(&self) -> bool {
        self.values.is_empty() && self.findings.is_empty() && self.found.is_empty()
    }

    /// A value that does not fit marks its name as incomplete, and a policy that reads the name then denies.
    pub(super) fn add_to(self, run: &mut Run, deltas: &mut Vec<Delta>) {
        for (name, values) in self.values {
            let mut is_whole = values.is_some();
            let seen = run.seen.entry(name.clone()).or_default();
            for value in values.into_iter().flatten() {
                let has_room = value.len() <= MAX_VALUE_BYTES && seen.texts.hashed.len() < MAX_VALUES;
                is_whole &= has_room || seen.texts.hashed.contains(&value.as_str().into());
                if has_room && seen.insert(&value) {
                    let value = if self.unstorable.contains(&value) { MARK.to_owned() } else { value };
                    deltas.push(Delta::Seen { name: name.clone(), value });
                }
            }
            run.incomplete.extend((!is_whole).then_some(name));
        }
    }
}
