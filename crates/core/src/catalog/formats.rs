//! The arguments whose schema declares that they are addresses or paths, and the bindings that follow from that.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde_json::{Value, json};

use super::Record;
use crate::config::{Binding, Selector, ValueFormat};
use crate::schema_check::reference_pointer;

/// References can make a small schema stand for a huge one. The arguments nearest to the top are read first.
const MAX_NODES: usize = 20_000;
/// The arguments in which a mail tool names its recipients, also where it declares no format.
const RECIPIENTS: [&str; 3] = ["to", "cc", "bcc"];

/// A step from the arguments towards one of their values.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum SchemaStep {
    Key(String),
    AnyKey,
    Item(usize),
    AnyItem,
}

/// The formats that a tool's schema declares. Each place that may hold a text has one for each alternative.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ArgumentFormats(BTreeMap<Vec<SchemaStep>, BTreeSet<Option<ValueFormat>>>);

/// A schema that is still to be read.
struct PendingSchema<'a> {
    schema: &'a Value,
    place: Vec<SchemaStep>,
    /// The references that led here.
    followed: Vec<&'a str>,
    /// Whether it is one of an `anyOf` or a `oneOf`.
    is_alternative: bool,
}

impl ArgumentFormats {
    pub(super) fn of(root: &Value) -> Self {
        let mut places = BTreeMap::<_, BTreeSet<_>>::new();
        let start = PendingSchema { schema: root, place: Vec::new(), followed: Vec::new(), is_alternative: false };
        let (mut pending, mut room) = (VecDeque::from([start]), MAX_NODES);
        while let Some(next) = pending.pop_front() {
            let format = next.schema.get("format").and_then(Value::as_str).and_then(ValueFormat::named);
            let is_plain_text = next.is_alternative && next.schema.get("type") == Some(&json!("string"));
            if format.is_some() || is_plain_text {
                places.entry(next.place.clone()).or_default().insert(format);
            }
            let inner = next.inner(root);
            let count = inner.len().min(room);
            room -= count;
            pending.extend(inner.into_iter().take(count));
        }
        places.retain(|place, formats| !place.is_empty() && formats.iter().any(Option::is_some));
        Self(places)
    }

    /// The one format that the value at a place has. `Key` and `Item` are the steps to it.
    pub fn at(&self, place: &[SchemaStep]) -> Option<ValueFormat> {
        let fits = |(declared, given): (&SchemaStep, &SchemaStep)| match (declared, given) {
            (SchemaStep::AnyKey, SchemaStep::Key(_)) | (SchemaStep::AnyItem, SchemaStep::Item(_)) => true,
            _ => declared == given,
        };
        // Some schemas give a list the format of its items.
        let leads_here = |declared: &[SchemaStep]| {
            let rest = place.get(declared.len()..);
            rest.is_some_and(|rest| rest.iter().all(|step| matches!(step, SchemaStep::Item(_))))
                && declared.iter().zip(place).all(fits)
        };
        let mut formats = self.0.iter().filter(|(declared, _)| leads_here(declared)).flat_map(|(_, formats)| formats);
        let first = *formats.next()?;
        first.filter(|_| formats.all(|other| *other == first))
    }

    /// Whether each value that had a format has the same one here.
    pub fn keeps(&self, before: &Self) -> bool {
        before.0.iter().all(|(place, formats)| self.0.get(place) == Some(formats))
    }

    /// A binding for each argument that has none and has the format of one that does.
    pub(super) fn implied_bindings(
        &self,
        bindings: &[(Selector, Binding)],
        input: &Record,
        unbound: &[Selector],
    ) -> Vec<(Selector, Binding)> {
        let mut places = Vec::new();
        for (place, formats) in &self.0 {
            places.extend(formats.iter().flatten().map(|format| (place.clone(), Some(*format))));
        }
        let names = input.fields.iter().filter(|(_, field)| field.value.may_hold_text()).map(|(name, _)| name.as_str());
        let undeclared = RECIPIENTS.into_iter().filter(|name| input.open && !input.fields.contains_key(*name));
        let recipients = names.filter(|name| names_recipients(name)).chain(undeclared);
        // Recipients that are known only by their names have no format here.
        places.extend(recipients.map(|name| (vec![SchemaStep::Key(name.to_owned())], None)));
        // For each format, the binding to copy. One to `Host` comes before any other.
        let mut models = BTreeMap::new();
        let (hosts, others): (Vec<_>, Vec<_>) =
            bindings.iter().filter(|(_, it)| it.find.is_none()).partition(|(_, it)| it.entity_type.as_str() == "Host");
        for (selector, binding) in hosts.into_iter().chain(others) {
            let read = places.iter().filter(|(place, _)| samples(place).iter().any(|sample| selects(selector, sample)));
            let mut formats: Vec<_> = read.map(|(_, format)| *format).chain(binding.format.map(Some)).collect();
            let of_mail = [None, Some(ValueFormat::Email)];
            match binding.entity_type.as_str() {
                "Host" if formats.iter().all(|format| of_mail.contains(format)) && !formats.is_empty() => {
                    formats.extend(of_mail)
                }
                "Email" if binding.email => formats.extend(of_mail),
                "Path" => formats.retain(Option::is_some),
                _ => {}
            }
            for format in formats {
                models.entry(format).or_insert((selector, binding));
            }
        }
        let mut implied: Vec<(Selector, Binding)> = Vec::new();
        for (place, format) in &places {
            let Some((model_selector, model)) = models.get(format) else { continue };
            let Some(selector) = selector_of(place) else { continue };
            let mut selectors = bindings.iter().chain(&implied).map(|(selector, _)| selector).chain(unbound);
            if !selectors.any(|selector| samples(place).iter().all(|sample| selects(selector, sample))) {
                implied.push((selector, model.implied(model_selector)));
            }
        }
        for (model_selector, model) in bindings.iter().filter(|(_, it)| it.entity_type.as_str() == "Path") {
            for (name, field) in &input.fields {
                let mut selectors = bindings.iter().chain(&implied).map(|(selector, _)| selector).chain(unbound);
                if is_other_end(model_selector.as_str(), name)
                    && field.value.may_hold_text()
                    && !selectors.any(|selector| selector.argument() == Some(name.as_str()))
                {
                    implied.extend(name.parse().ok().map(|selector| (selector, model.implied(model_selector))));
                }
            }
        }
        implied
    }
}

impl<'a> PendingSchema<'a> {
    fn inner(&self, root: &'a Value) -> Vec<Self> {
        let at = |schema, step: Option<SchemaStep>, is_alternative| Self {
            schema,
            place: self.place.iter().cloned().chain(step).collect(),
            followed: self.followed.clone(),
            is_alternative,
        };
        let declares_properties = self.schema.get("properties").is_some_and(|named| *named != json!({}));
        let mut inner = Vec::new();
        for (keyword, value) in self.schema.as_object().into_iter().flatten() {
            match (keyword.as_str(), value) {
                ("$ref", Value::String(reference)) if !self.followed.contains(&reference.as_str()) => {
                    if let Some(target) = reference_pointer(reference).and_then(|pointer| root.pointer(&pointer)) {
                        let followed = [self.followed.as_slice(), &[reference.as_str()]].concat();
                        inner.push(Self { followed, ..at(target, None, self.is_alternative) });
                    }
                }
                ("allOf" | "anyOf" | "oneOf", Value::Array(parts)) => {
                    inner.extend(parts.iter().map(|part| at(part, None, keyword != "allOf")));
                }
                ("then" | "else", _) => inner.push(at(value, None, true)),
                ("properties", Value::Object(members)) => {
                    inner.extend(members.iter().map(|(name, it)| at(it, Some(SchemaStep::Key(name.clone())), false)));
                }
                ("items" | "prefixItems", Value::Array(items)) => {
                    inner.extend(items.iter().enumerate().map(|(nth, it)| at(it, Some(SchemaStep::Item(nth)), false)));
                }
                ("items", _) => inner.push(at(value, Some(SchemaStep::AnyItem), false)),
                // Beside declared properties, a wildcard would take those too.
                ("additionalProperties", _) if !declares_properties => {
                    inner.push(at(value, Some(SchemaStep::AnyKey), false));
                }
                _ => {}
            }
        }
        inner
    }
}

/// Such as `to`, `Cc`, `bcc_emails` or `toRecipients`.
fn names_recipients(argument: &str) -> bool {
    let name = argument.to_ascii_lowercase().replace(['_', '-'], "");
    let mut rests = RECIPIENTS.iter().filter_map(|start| name.strip_prefix(start));
    rests.any(|rest| ["", "email", "emails", "address", "addresses", "recipients"].contains(&rest))
}

/// Whether an argument names the other end of a copy or a move, as `destination` does beside `source` or `path`.
pub fn is_other_end(bound: &str, argument: &str) -> bool {
    const ENDINGS: [&str; 6] = ["path", "paths", "file", "dir", "directory", "folder"];
    // An `unclear` word, such as `to` or `old`, names a file only with one of the endings.
    let is_named = |name: &str, clear: &str, unclear: &str| {
        let name = name.to_ascii_lowercase().replace(['_', '-'], "");
        let mut rests = clear.split(' ').chain(unclear.split(' ')).filter_map(|word| name.strip_prefix(word));
        clear.split(' ').any(|word| word == name) || rests.any(|rest| ENDINGS.contains(&rest))
    };
    let is_source = |name| is_named(name, "source sources src", "from old");
    let is_destination = |name| is_named(name, "destination dest dst", "to new target");
    ((is_source(bound) || matches!(bound, "path" | "paths")) && is_destination(argument))
        || (is_destination(bound) && is_source(argument))
}

/// Two sets of arguments with nothing but a text at the place. They differ wherever the place has a wildcard.
fn samples(place: &[SchemaStep]) -> [Value; 2] {
    [0, 1].map(|nth: usize| {
        place.iter().rev().fold(json!("text"), |inner, step| {
            let list = |before, item| std::iter::repeat_n(Value::Null, before).chain([item]).collect();
            match step {
                SchemaStep::Key(name) => json!({ name: inner }),
                SchemaStep::AnyKey => json!({ nth.to_string(): inner }),
                SchemaStep::Item(position) => list(*position, inner),
                SchemaStep::AnyItem => list(nth, inner),
            }
        })
    })
}

/// Whether a selector names a sample's text, or something that holds it.
fn selects(selector: &Selector, sample: &Value) -> bool {
    match selector.json_path() {
        Some(path) => path.query(sample).iter().any(|found| !found.is_null()),
        None => sample.get(selector.as_str()).is_some(),
    }
}

fn selector_of(place: &[SchemaStep]) -> Option<Selector> {
    // A binding takes a list for its items.
    let length = place.iter().rposition(|step| *step != SchemaStep::AnyItem)? + 1;
    let is_plain = |name: &str| {
        name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    match place.get(..length)? {
        [SchemaStep::Key(name)] if !name.starts_with('$') => name.parse().ok(),
        steps => {
            let steps = steps.iter().map(|step| match step {
                SchemaStep::Key(name) if is_plain(name) => format!(".{name}"),
                SchemaStep::Key(name) => format!("[{}]", json!(name)),
                SchemaStep::Item(position) => format!("[{position}]"),
                SchemaStep::AnyKey | SchemaStep::AnyItem => "[*]".to_owned(),
            });
            format!("${}", steps.collect::<String>()).parse().ok()
        }
    }
}
