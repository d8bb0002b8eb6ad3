//! Derives Cedar conditions that all observed values of an argument meet.

use std::collections::{BTreeMap, BTreeSet};

use toolgate_core::call::Effect;
use toolgate_core::catalog::{Action, InputField, InputType, OTHER_TOOL, quoted};
use toolgate_core::json::Json;
use toolgate_core::paths::path;
use toolgate_core::policy::Resource;

use super::scopes::{ScopeExtent, ScopeSet, is_broad};
use crate::run_text::RunText;

const MAX_CHOICES: usize = 8;
const MAX_CHOICE_BYTES: usize = 64;
const MAX_ORIGINS: usize = 64;
/// With fewer calls than this, that a value never came up says little.
const ENOUGH_CALLS: u64 = 5;
/// For text that its schema does not limit: how often each value must have come up, on average.
const CALLS_FOR_CHOICE: u64 = 15;
const DECIMAL_UNIT: i64 = 10_000;

const PATH_WORDS: &str = "path paths file files filename dir directory folder source destination cwd";
const ADDRESS_WORDS: &str = "url uri link endpoint";
/// Arguments that name something, hold prose, or say where in a list to go on, so that the next value will be new.
const UNBOUNDED_WORDS: &str = "id number offset page line index cursor time timestamp date year since until start end at \
    content text body message query title subject sha command description";

/// The values that were seen for each unbound argument of one action.
#[derive(Clone, Default)]
pub(crate) struct ObservedArguments {
    calls: u64,
    /// By the name of each argument that no binding reads.
    values: BTreeMap<String, ObservedValues>,
}

/// A summary of the values that were seen for one argument.
#[derive(Clone, Default)]
struct ObservedValues {
    count: u64,
    /// Whether a value came up that no condition could be asked about.
    has_untestable_value: bool,
    /// Up to one more than `MAX_CHOICES`, as Cedar literals.
    choices: BTreeSet<String>,
    /// Decimals are in ten-thousandths.
    range: Option<(i64, i64)>,
    paths: ScopeSet,
    origins: BTreeSet<String>,
}

impl ObservedArguments {
    /// Gives the bytes by which it grew. `is_lost` says which arguments the journal lacks.
    pub(crate) fn add(&mut self, action: &Action, given: &Json, is_lost: impl Fn(&str) -> bool) -> usize {
        let mut grown = 0;
        self.calls += 1;
        for (name, field) in unbound(action) {
            let is_unclear = given.get(name) == Some(&Json::Null) && field.nullable && field.default.is_some();
            let value = given.get(name).filter(|value| **value != Json::Null).or(field.default.as_ref());
            let Some(value) = value else { continue };
            let values = self.values.entry(name.clone()).or_insert_with(|| {
                grown += 1024;
                ObservedValues::default()
            });
            values.count += 1;
            match (!is_unclear && !is_lost(name)).then(|| values.add(name, &field.value, value)).flatten() {
                Some(bytes) => grown += bytes,
                None => values.has_untestable_value = true,
            }
        }
        grown
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.calls += other.calls;
        for (name, other) in &other.values {
            let values = self.values.entry(name.clone()).or_default();
            values.count += other.count;
            values.has_untestable_value |= other.has_untestable_value;
            values.choices.extend(other.choices.iter().cloned());
            values.origins.extend(other.origins.iter().cloned());
            other.range.into_iter().for_each(|(least, most)| values.stretch(least, most));
            values.paths.0.extend(other.paths.0.clone());
        }
    }

    /// `always` also bounds what came up in few calls.
    pub(crate) fn conditions(&self, action: &Action, always: bool) -> Vec<String> {
        // One unknown tool says nothing about the next, however few calls there were.
        if action.name == OTHER_TOOL {
            let names = self.values.get("name").filter(|names| !names.choices.is_empty());
            return vec![names.map_or_else(|| "false".to_owned(), |names| names.one_of("context.input.name"))];
        }
        let schema = action.definition.as_ref().map(|definition| definition.json());
        let is_enum = |name: &str| {
            schema.as_ref().and_then(|it| it.get("inputSchema")?.get("properties")?.get(name)?.get("enum")).is_some()
        };
        let conditions = unbound(action).filter_map(|(name, field)| {
            let (has, get) = access(name);
            let Some(values) = self.values.get(name) else {
                // A switch such as `force` that was never given stays off.
                let is_switch =
                    field.value == InputType::Bool && action.effect != Effect::Read && field.default.is_none();
                return is_switch.then(|| format!("!({has} && {get})"));
            };
            let condition = values.condition(name, &field.value, &get, is_enum(name), always)?;
            // To a server, no amount or no folder may mean all there is.
            let may_be_absent =
                values.count < self.calls || (action.effect == Effect::Read && values.paths.0.is_empty());
            let is_present = field.is_always_present();
            Some(if is_present { condition } else { format!("if {has} then {condition} else {may_be_absent}") })
        });
        conditions.collect()
    }

    /// The arguments that held paths or addresses, each with the type that it should be bound to.
    pub(crate) fn bindable(&self) -> impl Iterator<Item = (&str, &'static str)> {
        self.values.iter().filter_map(|(name, values)| {
            let type_name =
                (!values.paths.0.is_empty()).then_some("Path").or((!values.origins.is_empty()).then_some("Host"));
            Some((name.as_str(), type_name?))
        })
    }
}

impl ObservedValues {
    fn add(&mut self, name: &str, expected: &InputType, value: &Json) -> Option<usize> {
        let choice = match (expected, value) {
            (InputType::Bool, Json::Bool(value)) => value.to_string(),
            (InputType::Long | InputType::Decimal, Json::Number(number)) => {
                let number = number.scaled(if *expected == InputType::Long { 0 } else { 4 })?;
                self.stretch(number, number);
                return Some(0);
            }
            (InputType::String, Json::String(text)) if text.starts_with('/') && ends_in(name, PATH_WORDS) => {
                return self.paths.add(&Resource::path(text.clone(), true), None);
            }
            (InputType::String, Json::String(text)) => match origin(text).filter(|_| ends_in(name, ADDRESS_WORDS)) {
                Some(origin) => {
                    let is_new = self.origins.len() < MAX_ORIGINS && self.origins.insert(origin.to_owned());
                    return Some(if is_new { 64 + origin.len() } else { 0 });
                }
                None => quoted(Some(text).filter(|text| text.len() <= MAX_CHOICE_BYTES)?),
            },
            _ => return None,
        };
        self.choices.extend((self.choices.len() <= MAX_CHOICES).then_some(choice));
        Some(0)
    }

    fn stretch(&mut self, least: i64, most: i64) {
        self.range = Some(self.range.map_or((least, most), |range| (range.0.min(least), range.1.max(most))));
    }

    fn condition(&self, name: &str, expected: &InputType, get: &str, is_enum: bool, always: bool) -> Option<String> {
        if !self.paths.0.is_empty() || !self.origins.is_empty() {
            return Some(self.places(get));
        }
        if self.has_untestable_value || (self.count < ENOUGH_CALLS && !always) || self.choices.len() > MAX_CHOICES {
            return None;
        }
        let is_bounded = !ends_in(name, UNBOUNDED_WORDS);
        match (expected, self.range) {
            (InputType::Bool, _) => (self.choices.len() == 1)
                .then(|| format!("{}{get}", if self.choices.contains("true") { "" } else { "!" })),
            (InputType::Long, Some((least, most))) if is_bounded => {
                Some(format!("{get} >= {} && {get} <= {}", -round_up(least.saturating_neg()), round_up(most)))
            }
            (InputType::Decimal, Some((least, most))) if is_bounded => {
                let (least, most) = (decimal(-round_up(least.saturating_neg())), decimal(round_up(most)));
                Some(format!("{get}.greaterThanOrEqual({least}) &&\n  {get}.lessThanOrEqual({most})"))
            }
            (InputType::String, _) => {
                let are_words = is_bounded && !self.choices.iter().any(|choice| choice.contains(' '));
                let enough = self.choices.len() as u64 * if always { 2 } else { CALLS_FOR_CHOICE };
                (is_enum || (are_words && self.count >= enough)).then(|| self.one_of(get))
            }
            _ => None,
        }
    }

    fn one_of(&self, get: &str) -> String {
        match Vec::from_iter(self.choices.iter().map(String::as_str)).as_slice() {
            [only] => format!("{get} == {only}"),
            several => format!("[{}].contains({get})", several.join(", ")),
        }
    }

    /// Text is all that a policy sees of an unbound path or address. This holds it to what came up, whatever else did.
    fn places(&self, get: &str) -> String {
        let below = |start: &str| {
            let pattern = quoted(start).replace('*', "\\*");
            format!("{get} == {} || {get} like {}/*\"", quoted(start), pattern.strip_suffix('"').unwrap_or_default())
        };
        let paths = self.paths.0.keys().map(|scope| match &scope.reach {
            ScopeExtent::Within(_, folder) => below(folder),
            _ => format!("{get} == {}", quoted(scope.id())),
        });
        let others = (!self.choices.is_empty()).then(|| self.one_of(get));
        let origins = self.origins.iter().map(|origin| below(origin));
        let any = paths.chain(origins).chain(others).collect::<Vec<_>>().join(" ||\n  ");
        if self.paths.0.is_empty() {
            return any;
        }
        format!("({any}) &&\n  !({get} like \"*/../*\" || {get} like \"*/..\")")
    }
}

/// The unbound argument, if any, with a path that no condition on its text could keep within a folder.
pub(crate) fn loose_path<'a>(action: &'a Action, given: &Json) -> Option<&'a str> {
    let is_loose = |value: &Json| match value {
        Json::String(text) => text.starts_with('/') && (is_broad(text) || path::has_dot_segment(text)),
        other => other.items().iter().any(|item| item.as_str().is_some_and(|text| text.starts_with('/'))),
    };
    let mut names = unbound(action).map(|(name, _)| name.as_str());
    names.find(|name| given.get(name).is_some_and(is_loose) && ends_in(name, PATH_WORDS))
}

/// The unbound argument, if any, whose text the server runs.
pub(crate) fn run_argument<'a>(action: &'a Action, given: &Json) -> Option<(&'a str, RunText)> {
    let is_text =
        |value: &InputType| *value == InputType::String || *value == InputType::Set(Box::new(InputType::String));
    let mut texts =
        unbound(action).filter(|(_, field)| is_text(&field.value)).map(|(name, _)| name.as_str()).peekable();
    texts.peek()?;
    let tool = action.definition.as_ref()?.json().to_value();
    texts.find_map(|name| {
        let by_value = || RunText::of_value(name, given.get(name)?.as_str()?);
        Some((name, RunText::of_argument(&tool, name).or_else(by_value)?))
    })
}

fn unbound(action: &Action) -> impl Iterator<Item = (&String, &InputField)> {
    action.input.fields.iter().filter(|(name, _)| {
        !action.bindings.iter().any(|(selector, binding)| {
            let is_in_template =
                binding.template.as_ref().is_some_and(|template| template.contains(&format!("{{{name}}}")));
            selector.argument() == Some(name.as_str()) || is_in_template
        })
    })
}

/// Whether the last word of `repo_path`, `repoPath` or `repoURL` is one of these.
fn ends_in(name: &str, words: &str) -> bool {
    let last = name.rsplit(['_', '-']).next().unwrap_or_default();
    let start = last.trim_end_matches(char::is_uppercase);
    let camel = if start.len() < last.len() { Some(start.len()) } else { last.rfind(char::is_uppercase) };
    let last = last.get(camel.unwrap_or(0)..).unwrap_or_default();
    words.split(' ').any(|word| word.eq_ignore_ascii_case(last))
}

fn origin(url: &str) -> Option<&str> {
    let rest = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://"))?;
    let host = rest.split('/').next().filter(|host| (1..=260).contains(&host.len()))?;
    url.get(..url.len() - rest.len() + host.len())
}

/// The test for an argument, and the argument.
fn access(name: &str) -> (String, String) {
    const RESERVED: [&str; 9] = ["true", "false", "if", "then", "else", "in", "is", "like", "has"];
    let is_word = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    if is_word && !RESERVED.contains(&name) {
        (format!("context.input has {name}"), format!("context.input.{name}"))
    } else {
        (format!("context.input has {}", quoted(name)), format!("context.input[{}]", quoted(name)))
    }
}

/// The next of 0, 1, 2, 5, 10, 20, 50 and so on.
fn round_up(number: i64) -> i64 {
    let steps = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10i64.pow(power)));
    std::iter::once(0).chain(steps).find(|step| *step >= number).unwrap_or(i64::MAX)
}

fn decimal(scaled: i64) -> String {
    let (sign, whole, part) =
        (if scaled < 0 { "-" } else { "" }, scaled.abs() / DECIMAL_UNIT, scaled.abs() % DECIMAL_UNIT);
    format!("decimal(\"{sign}{whole}.{:0<1}\")", format!("{part:04}").trim_end_matches('0'))
}
