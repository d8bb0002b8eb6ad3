//! `context.input`.

use std::collections::BTreeMap;

use smol_str::SmolStr;
use toolgate_core::catalog::{Action, InputField, InputType, Record, quoted};
use toolgate_core::cedar::Expr;
use toolgate_core::json::Json;
use toolgate_core::policy::rules::RuleReads;

use super::value::Symbolic;
use super::variables::{ArgumentPath, VariableKey, Variables, View};
use super::{Modelled, SideModel};
use crate::solver::formula::{self, all, any, no, not, yes};

impl SideModel<'_> {
    /// The arguments that a rule reads. Each way in which one of them has no exact form is added to `gaps`.
    pub(super) fn input(&self, reads: &RuleReads, gaps: &mut Vec<Expr>) -> Modelled<Symbolic> {
        self.record(&self.action.input, &[], reads, gaps)
    }

    fn record(
        &self,
        record: &Record,
        parent: &[String],
        reads: &RuleReads,
        gaps: &mut Vec<Expr>,
    ) -> Modelled<Symbolic> {
        let mut members = BTreeMap::new();
        for (name, field) in &record.fields {
            let place = [parent, std::slice::from_ref(name)].concat();
            let path: Vec<_> = ["input"].into_iter().chain(place.iter().map(String::as_str)).collect();
            if !reads.needs(&path) {
                continue;
            }
            let given = self.call.given(&place);
            let mut inner_gaps = Vec::new();
            let value = match &field.value {
                InputType::Record(record) if !record.open => self.record(record, &place, reads, &mut inner_gaps)?,
                _ => self.leaf(field, &place),
            };
            if reads.depends_on(&path.iter().map(SmolStr::new).collect::<Vec<_>>()) {
                let variables = &self.call.variables;
                if self.may_be_inexact(field, &place) {
                    inner_gaps.push(variables.flag(VariableKey::Inexact(place.clone(), self.view_of(&place))));
                }
                if has_unclear_null(field) {
                    gaps.push(all([not(given.clone()), variables.flag(VariableKey::Null(place.clone()))]));
                }
            }
            gaps.push(all([given.clone(), any(inner_gaps)]));
            members.insert(name.into(), self.with_default(field, &place, given, value)?);
        }
        Ok(Symbolic::Record(members))
    }

    fn leaf(&self, field: &InputField, place: &ArgumentPath) -> Symbolic {
        let key = VariableKey::Argument(place.clone(), self.view_of(place));
        self.call.variables.symbolic(key, &field.value)
    }

    /// The value of a top-level argument, if some rule has read it.
    pub(super) fn argument_if_read(&self, name: &str) -> Option<(Expr, Symbolic)> {
        let (field, place) = (self.action.input.fields.get(name)?, vec![name.to_owned()]);
        self.call.variables.used(&VariableKey::Argument(place.clone(), self.view_of(&place)))?;
        self.with_default(field, &place, self.call.given(&place), self.leaf(field, &place)).ok()
    }

    fn with_default(
        &self,
        field: &InputField,
        place: &ArgumentPath,
        given: Expr,
        value: Symbolic,
    ) -> Modelled<(Expr, Symbolic)> {
        let Some(default) = &field.default else { return Ok((given, value)) };
        let cannot = || format!("it reads `{}`, whose default has no one Cedar form", place.join("."));
        // A default path is rewritten like a given one, so it could come to anything.
        if !rewritings(self.action, place).is_empty() {
            return if matches!(value, Symbolic::Record(_)) { Err(cannot()) } else { Ok((yes(), value)) };
        }
        let default = constant(&field.value, default).ok_or_else(cannot)?;
        Ok((yes(), Symbolic::Cases(vec![(given.clone(), value), (not(given), default)])))
    }

    fn view_of(&self, place: &ArgumentPath) -> View {
        let (ours, theirs) = (self.action, self.call.action);
        let type_in = |action: &Action| field_at(&action.input, place).map(|field| field.value.clone());
        let rewritten = rewritings(ours, place);
        let is_same = type_in(ours) == type_in(theirs)
            && rewritten == rewritings(theirs, place)
            && (rewritten.is_empty() || self.side.has_root_of(self.call.new, &ours.server));
        if is_same { View::Shared } else { View::Old }
    }

    fn may_be_inexact(&self, field: &InputField, place: &ArgumentPath) -> bool {
        fn has_gaps(value: &InputType) -> bool {
            match value {
                InputType::Long | InputType::Decimal => true,
                InputType::Set(item) => has_gaps(item),
                InputType::Record(record) if !record.open => {
                    record.fields.values().any(|field| has_gaps(&field.value) || has_unclear_null(field))
                }
                _ => false,
            }
        }
        let schema = &self.call.schema;
        match &field.value {
            InputType::Json | InputType::Record(Record { open: true, .. }) => false,
            value if !schema.declares(place, value) => true,
            InputType::Long => !matches!(schema.bounds(place, 0), (Some(_), Some(_))),
            InputType::Record(_) => false,
            value => has_gaps(value),
        }
    }
}

impl super::SymbolicCall<'_> {
    /// Whether the argument is there and not null, in a call that the new side accepts and that has its parent.
    pub(super) fn given(&self, place: &ArgumentPath) -> Expr {
        let Some((name, parent)) = place.split_last() else { return yes() };
        let holder = match field_at(&self.action.input, parent).map(|field| &field.value) {
            Some(InputType::Record(record)) => Some(record),
            _ => parent.is_empty().then_some(&self.action.input),
        };
        match self.schema.declared(place) {
            Some(field) if field.required && !field.nullable => yes(),
            _ if holder.is_some_and(|record| !record.open && !record.fields.contains_key(name)) => no(),
            _ => self.variables.flag(VariableKey::Given(place.clone())),
        }
    }
}

/// Whether a null could mean either null or the default.
pub(super) fn has_unclear_null(field: &InputField) -> bool {
    field.nullable && field.default.is_some()
}

/// The place of each argument on the way to this one, and its own.
pub(crate) fn prefixes(place: &[String]) -> impl Iterator<Item = ArgumentPath> {
    (1..=place.len()).map(|depth| place.iter().take(depth).cloned().collect())
}

impl Variables {
    /// The variable for a value of an argument's or a precheck's type.
    pub(super) fn symbolic(&self, key: VariableKey, value: &InputType) -> Symbolic {
        let term = self.of_type(key, &cedar_type(value));
        if matches!(value, InputType::Set(_)) { Symbolic::Set(term) } else { Symbolic::Term(term) }
    }
}

pub(crate) fn field_at<'a>(record: &'a Record, place: &[String]) -> Option<&'a InputField> {
    let (name, rest) = place.split_first()?;
    match (record.fields.get(name)?, rest) {
        (field, []) => Some(field),
        (InputField { value: InputType::Record(record), .. }, _) => field_at(record, rest),
        _ => None,
    }
}

/// The bindings that may put an argument into another form before policies see it.
pub(super) fn rewritings<'a>(action: &'a Action, place: &[String]) -> Vec<(&'a str, &'a str, Option<&'a str>)> {
    let rewriting = action.bindings.iter().filter(|(selector, binding)| {
        matches!(binding.entity_type.as_str(), "Path" | "Host")
            && binding.is_whole()
            && selector.argument().is_none_or(|name| place.first().is_some_and(|first| first == name))
    });
    rewriting
        .map(|(selector, binding)| (selector.as_str(), binding.entity_type.as_str(), binding.relative_to.as_deref()))
        .collect()
}

fn cedar_type(value: &InputType) -> String {
    match value {
        InputType::Bool => "Bool".to_owned(),
        InputType::Long => "Long".to_owned(),
        InputType::Decimal => "decimal".to_owned(),
        InputType::Set(item) => format!("Set<{}>", cedar_type(item)),
        InputType::Record(record) if !record.open => {
            let fields = record.fields.iter().map(|(name, field)| {
                let optional = if field.is_always_present() { "" } else { "?" };
                format!("{}{optional}: {}", quoted(name), cedar_type(&field.value))
            });
            format!("{{ {} }}", fields.collect::<Vec<_>>().join(", "))
        }
        InputType::String | InputType::Json | InputType::Record(_) => "String".to_owned(),
    }
}

/// What policies see of a known value.
pub(super) fn constant(expected: &InputType, json: &Json) -> Option<Symbolic> {
    let term = match (expected, json) {
        (InputType::Json | InputType::Record(Record { open: true, .. }), _) => Expr::val(json.canonical()),
        (InputType::Bool, Json::Bool(value)) => Expr::val(*value),
        (InputType::String, Json::String(text)) => Expr::val(text.as_str()),
        (InputType::Long, Json::Number(number)) => Expr::val(number.scaled(0)?),
        (InputType::Decimal, Json::Number(number)) => formula::decimal(number.scaled(4)?),
        (InputType::Set(item), Json::Array(items)) => {
            let items = items.iter().filter(|json| **json != Json::Null).map(|json| constant(item, json));
            return items.collect::<Option<_>>().map(Symbolic::List);
        }
        (InputType::Record(record), Json::Object(_)) => {
            let members = record.fields.iter().filter_map(|(name, field)| {
                let json = json.get(name).or(field.default.as_ref())?;
                Some(constant(&field.value, json).filter(|_| *json != Json::Null).map(|value| (name.into(), value)))
            });
            return members.collect::<Option<Vec<_>>>().map(Symbolic::record);
        }
        _ => return None,
    };
    Some(Symbolic::Term(term))
}
