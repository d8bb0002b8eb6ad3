//! Arguments for the solver's choice. What it left free is filled from the tool's schema.

use serde_json::{Value, json};
use toolgate_core::catalog::{ActionKind, InputType, Record};
use toolgate_core::cedar::{self, Expr, ExprKind, Literal, ValueKind};

use super::spelling;
use crate::solver::formula;
use crate::solver::model::{BoundResource, Choice, SymbolicCall, VariableKey, View, field_at, prefixes};
use crate::solver::schema::InputSchema;

/// Builds a call's arguments, and fills in missing values from the tool's schema.
#[derive(Clone)]
pub(crate) struct ArgumentsBuilder<'a> {
    pub schema: &'a InputSchema,
    pub value: Value,
}

impl ArgumentsBuilder<'_> {
    /// The value at a place, made from samples where it is missing. In a list, the first item is entered.
    pub(crate) fn entry(&mut self, place: &[String]) -> Option<&mut Value> {
        let mut value = &mut self.value;
        for (depth, name) in place.iter().enumerate() {
            if value.get(0).is_some() {
                value = value.get_mut(0)?;
            }
            if !value.is_object() {
                *value = json!({});
            }
            let sample = self.schema.sample_at(place.get(..=depth)?);
            value = value.as_object_mut()?.entry(name).or_insert(sample);
        }
        Some(value)
    }

    pub(crate) fn set(&mut self, place: &[String], value: Value) {
        self.entry(place).into_iter().for_each(|entry| entry.clone_from(&value));
    }

    /// Puts text where a binding reads it, as a list or a number if the argument is one.
    pub(crate) fn set_text(&mut self, place: &[String], text: &str) {
        let Some(entry) = self.entry(place) else { return };
        let is_number = entry.get(0).unwrap_or(entry).is_number();
        let value = text.parse().ok().filter(|_| is_number).map_or_else(|| json!(text), Value::Number);
        *entry = if entry.is_array() { json!([value]) } else { value };
    }

    pub(crate) fn remove(&mut self, place: &[String]) {
        let Some((name, parent)) = place.split_last() else { return };
        let holder = parent.iter().try_fold(&mut self.value, |value, name| value.get_mut(name));
        holder.and_then(Value::as_object_mut).map(|holder| holder.shift_remove(name));
    }

    /// The names on a selector's way, without its list steps.
    pub(crate) fn place_of(selector: &toolgate_core::config::Selector) -> Vec<String> {
        if selector.json_path().is_none() {
            return vec![selector.as_str().to_owned()];
        }
        let steps = selector.as_str().split(['.', '[', ']', '\'', '"']).skip(1);
        steps.filter(|step| !matches!(*step, "" | "*") && step.parse::<i64>().is_err()).map(str::to_owned).collect()
    }
}

pub(crate) fn candidates(call: &SymbolicCall<'_>, choice: &Choice) -> Vec<Value> {
    let bound = call.bound();
    let spellings: Vec<_> = bound.iter().map(|bound| spelling::candidates(bound, choice)).collect();
    let mut candidates = Vec::new();
    for is_literal in [false, true] {
        let chosen = chosen(call, choice, is_literal);
        // Each resource in its first spelling but one, and then all of them in their later ones together.
        let most = spellings.iter().map(Vec::len).max().unwrap_or(0).max(1);
        let varied =
            (0..most).flat_map(|nth| [None].into_iter().chain((0..bound.len()).map(Some)).map(move |only| (nth, only)));
        for (nth, only) in varied {
            let mut arguments = chosen.clone();
            for (position, (bound, spellings)) in bound.iter().zip(&spellings).enumerate() {
                let nth = if only.is_none_or(|only| only == position) { nth } else { 0 };
                place(&mut arguments, call, bound, choice, spellings.get(nth).or(spellings.first()));
            }
            candidates.push(arguments.value);
        }
        candidates.push(chosen.value);
    }
    let mut seen = std::collections::HashSet::new();
    candidates.retain(|candidate| seen.insert(candidate.to_string()));
    candidates
}

/// The arguments that rules read. Unless `is_literal`, text that would read oddly gives way to a sample.
fn chosen<'a>(call: &'a SymbolicCall<'_>, choice: &Choice, is_literal: bool) -> ArgumentsBuilder<'a> {
    let sample = call.schema.sample_at(&[]);
    let mut arguments =
        ArgumentsBuilder { schema: &call.schema, value: if sample.is_object() { sample } else { json!({}) } };
    let is_left_out =
        |place: &[String]| prefixes(place).any(|part| choice.flag(&VariableKey::Given(part)) == Some(false));
    // The old side's reading first, so that the new side's stands.
    for (key, value) in choice.0.iter().rev() {
        let is_set = choice.flag(key) == Some(true);
        match key {
            VariableKey::Keys => {
                for key in choice.texts(key) {
                    arguments.entry(&key.split('.').map(str::to_owned).collect::<Vec<_>>());
                }
            }
            VariableKey::Given(place) if is_set && !is_left_out(place) => drop(arguments.entry(place)),
            VariableKey::Given(place) => arguments.remove(place),
            VariableKey::Argument(place, view) if !is_left_out(place) => {
                let value_type =
                    field_at(&call.action.input, place).map(|field| &field.value).filter(|_| *view == View::Shared);
                let value = to_json(value, value_type);
                if is_literal || !value.as_str().is_some_and(spelling::is_made_up) {
                    arguments.set(place, value);
                }
            }
            _ => {}
        }
    }
    for key in choice.0.keys().filter(|key| choice.flag(key) == Some(true)) {
        match key {
            VariableKey::Null(place) if is_left_out(place) => arguments.set(place, Value::Null),
            VariableKey::Inexact(place, _) if !is_left_out(place) => {
                let Some(value) = arguments.entry(place) else { continue };
                let is_whole = call.schema.declared(place).is_some_and(|field| field.value == InputType::Long);
                *value = match value.as_f64() {
                    Some(number) if !is_whole => json!(number.trunc() + 0.03125),
                    _ if value.is_array() => json!([1e19]),
                    _ => json!(1e19),
                };
            }
            _ => {}
        }
    }
    arguments
}

fn place(
    arguments: &mut ArgumentsBuilder<'_>,
    call: &SymbolicCall<'_>,
    bound: &BoundResource<'_>,
    choice: &Choice,
    spelling: Option<&spelling::ArgumentGuess>,
) {
    let target = if call.action.kind == ActionKind::Prompts { "name" } else { "uri" };
    let place =
        bound.binding.map_or_else(|| vec![target.to_owned()], |(selector, _)| ArgumentsBuilder::place_of(selector));
    if choice.flag(&VariableKey::Named(bound.slot.clone())) == Some(false) {
        match call.schema.declared(&place) {
            Some(field) if field.required => arguments.set_text(&place, ""),
            _ if choice.flag(&VariableKey::Given(place.clone())) == Some(true) => arguments.set_text(&place, ""),
            _ => arguments.remove(&place),
        }
    } else if let Some(spelling) = spelling {
        spelling.others.iter().for_each(|(name, text)| arguments.set_text(std::slice::from_ref(name), text));
        arguments.set_text(&place, &spelling.value);
        if call.action.is_net() {
            place_scheme_and_port(arguments, bound, choice);
        }
    }
}

/// A network request has these in arguments of their own, where a tool has them in a URL.
fn place_scheme_and_port(arguments: &mut ArgumentsBuilder<'_>, bound: &BoundResource<'_>, choice: &Choice) {
    let attribute = |name| VariableKey::Attribute(bound.slot.clone(), name);
    if let Some(scheme) = choice.text(&attribute("scheme")) {
        arguments.set(&["scheme".to_owned()], json!(if matches!(scheme, "https" | "tcp") { scheme } else { "http" }));
    }
    if let Some(port) = choice.long(&attribute("port")) {
        arguments.set(&["port".to_owned()], json!(port.max(1)));
    }
}

pub(super) fn to_json(value: &cedar::Value, value_type: Option<&InputType>) -> Value {
    match (value.value_kind(), value_type) {
        (ValueKind::Lit(Literal::Bool(value)), _) => json!(value),
        (ValueKind::Lit(Literal::Long(number)), _) => json!(number),
        (ValueKind::Lit(Literal::String(text)), Some(InputType::Json)) => {
            serde_json::from_str(text).unwrap_or_else(|_| json!(text.as_str()))
        }
        (ValueKind::Lit(Literal::String(text)), Some(InputType::Record(Record { open: true, .. }))) => {
            serde_json::from_str(text).unwrap_or_else(|_| json!({ text.as_str(): 1 }))
        }
        (ValueKind::Lit(Literal::String(text)), _) => json!(text.as_str()),
        (ValueKind::Set(items), _) => {
            let item_type = if let Some(InputType::Set(item)) = value_type { Some(&**item) } else { None };
            items.iter().map(|item| to_json(item, item_type)).collect()
        }
        (ValueKind::Record(members), _) => {
            let record = if let Some(InputType::Record(record)) = value_type { Some(record) } else { None };
            let type_of = |name: &str| Some(&record?.fields.get(name)?.value);
            members.iter().map(|(name, value)| (name.to_string(), to_json(value, type_of(name)))).collect()
        }
        _ => decimal(&value.clone().into()).unwrap_or_default(),
    }
}

fn decimal(call: &Expr) -> Option<Value> {
    let ExprKind::ExtensionFunctionApp { args, .. } = call.expr_kind() else { return None };
    serde_json::from_str(formula::text(args.first()?)?.trim_end_matches('0').trim_end_matches('.')).ok()
}
