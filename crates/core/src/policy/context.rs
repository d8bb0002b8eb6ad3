//! Cedar's `context`, built from values directly: the JSON route would round numbers and give `__entity` a meaning.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};

use smol_str::SmolStr;

use super::rules::{CALLED_SERVER, RuleReads};
use super::{Facts, Rulebook, Run, Shaped, local_time};
use crate::call::ValueOrigin;
use crate::catalog::{Action, Catalog, InputType, Record};
use crate::cedar::{Context, Entity, EntityUID, ExtensionFunction, Extensions, PartialValue, Value};
use crate::json::Json;
use crate::sql::{NO_ACCESS, SqlAccess};

/// The most text that `context.keys` may hold. A long key above many others would multiply.
const MAX_KEYS_BYTES: usize = 1 << 20;

/// The members of Cedar's `context` that a call's rules read.
pub(crate) struct BuiltContext {
    members: BTreeMap<SmolStr, Value>,
    pub gaps: Vec<ContextGap>,
    /// The entity that `context.claims` names.
    pub claims: Option<Arc<Entity>>,
}

/// The members of the context that differ between the resources of one call. Each is set only if a rule reads it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ResourceFacts {
    /// Set for what a query touches, whether or not a rule reads it.
    pub access: Option<SqlAccess>,
    pub origin: Option<ValueOrigin>,
}

/// A place in the context whose value has no exact Cedar form.
pub(crate) struct ContextGap {
    pub path: Vec<SmolStr>,
    pub cause: &'static str,
}

impl BuiltContext {
    pub(crate) fn new(
        rulebook: &Rulebook,
        shaped: &Shaped,
        facts: &Facts<'_>,
        agent: &EntityUID,
        user: Option<&EntityUID>,
        needs: impl Fn(&[&str]) -> bool,
    ) -> Self {
        let catalog = rulebook.catalog();
        let mut builder = ContextBuilder { path: Vec::new(), gaps: Vec::new() };
        let mut members = BTreeMap::new();
        let mut add = |name: &'static str, value: &mut dyn FnMut(&mut ContextBuilder) -> ConvertedValue| {
            if needs(&[name]) {
                members.extend(builder.member(name, value));
            }
        };
        if let Some(action) = &shaped.action {
            let needs_argument = |name: &str| needs(&["input", name]);
            add("input", &mut |builder| builder.record(&action.input, &shaped.arguments, &needs_argument));
        }
        let precheck_types = shaped.action.as_deref().and_then(Action::precheck_values);
        if let Some((values, types)) = shaped.precheck.as_ref().zip(precheck_types) {
            add("precheck", &mut |builder| builder.record(types, values, &|name| needs(&["precheck", name])));
        }
        add("keys", &mut |_| key_paths(&shaped.arguments));
        add("run", &mut |builder| Ok(builder.run(catalog, shaped, facts, &|name| needs(&["run", name]))));
        add("now", &mut |_| extension(&DATETIME, &format!("{:.3}", facts.now)));
        add("local", &mut |_| Ok(local_time::context_value(&rulebook.config().timezone, facts.now)));
        add("agent", &mut |_| Ok(agent.clone().into()));
        add("scopes", &mut |_| texts(&shaped.caller.scopes));
        add("findings", &mut |_| Ok(Value::set(shaped.findings.kinds().map(Value::from), None)));
        add("sub_agent", &mut |_| Ok((!shaped.caller.sub_agents.is_empty()).into()));
        add("access", &mut |_| Ok(NO_ACCESS.into()));
        add("playbook", &mut |_| Ok(shaped.playbook().into()));
        add("confined", &mut |_| Ok(shaped.caller.confined.into()));
        add("fills_trusted", &mut |_| Ok(shaped.action.as_ref().is_some_and(|action| action.fills_trusted).into()));
        let claims = needs(&["claims"]).then(|| super::entities::claims(&shaped.caller));
        if let Some(claims) = &claims {
            add("claims", &mut |_| Ok(claims.uid().clone().into()));
        }
        if let Some(user) = user {
            add("user", &mut |_| Ok(user.clone().into()));
        }
        Self { members, gaps: builder.gaps, claims }
    }

    pub(crate) fn context(&self, approved: bool, server: &EntityUID, resource: ResourceFacts) -> Context {
        let mut members = self.members.clone();
        members.extend(resource.access.map(|access| (SmolStr::new_static("access"), access.as_str().into())));
        members.extend(resource.origin.map(|origin| (SmolStr::new_static("origin"), origin.as_str().into())));
        members.insert(SmolStr::new_static(CALLED_SERVER), server.clone().into());
        members.insert(SmolStr::new_static("approved"), approved.into());
        Context::Value(Arc::new(members))
    }
}

/// A context that has only these typed records. It is an error if the rule depends on a value without an exact form.
pub(super) fn context_of_records(records: &[(&str, &Record, &Json)], reads: &RuleReads) -> Result<Context, String> {
    let (mut builder, mut members) = (ContextBuilder { path: Vec::new(), gaps: Vec::new() }, BTreeMap::new());
    for &(name, types, json) in records {
        members
            .extend(builder.member(name, |builder| builder.record(types, json, &|field| reads.needs(&[name, field]))));
    }
    match builder.gaps.iter().find(|gap| reads.depends_on(&gap.path)) {
        Some(gap) => Err(format!("`context.{}` {}", gap.path.join("."), gap.cause)),
        None => Ok(Context::Value(Arc::new(members))),
    }
}

/// A Cedar value, or why there is none.
type ConvertedValue = Result<Value, &'static str>;

/// Converts values to Cedar's, and notes those that have no exact form.
struct ContextBuilder {
    path: Vec<SmolStr>,
    gaps: Vec<ContextGap>,
}

impl ContextBuilder {
    fn member(&mut self, name: &str, value: impl FnOnce(&mut Self) -> ConvertedValue) -> Option<(SmolStr, Value)> {
        self.path.push(name.into());
        let converted = value(self).map_err(|cause| self.gaps.push(ContextGap { path: self.path.clone(), cause }));
        self.path.pop().zip(converted.ok())
    }

    fn run(&mut self, catalog: &Catalog, shaped: &Shaped, facts: &Facts<'_>, needs: &dyn Fn(&str) -> bool) -> Value {
        let run = facts.run;
        let long = |count: u64| Ok(i64::try_from(count).unwrap_or(i64::MAX).into());
        let counts = run.counts_before(shaped);
        let members: [(&str, &dyn Fn() -> ConvertedValue); 8] = [
            ("id", &|| Ok(shaped.caller.run.as_str().into())),
            ("calls", &|| long(counts.calls)),
            ("writes", &|| long(counts.writes)),
            ("bytes_out", &|| long(counts.bytes_out)),
            ("repeats", &|| {
                run.repeats_of(shaped).map_or(Err("is unknown, since this run has made too many different calls"), long)
            }),
            ("seconds", &|| long(run.age(facts.now).as_secs())),
            ("labels", &|| texts(run.labels_before(shaped))),
            ("called", &|| texts(run.called_before(shaped))),
        ];
        let needed = members.into_iter().filter(|(name, _)| needs(name));
        let mut members: Vec<_> = needed.filter_map(|(name, value)| self.member(name, |_| value())).collect();
        if needs("seen") {
            members.extend(self.member("seen", |builder| Ok(builder.seen(catalog, run))));
        }
        Value::record(members, None)
    }

    fn seen(&mut self, catalog: &Catalog, run: &Run) -> Value {
        let members = catalog.remembered.iter().filter_map(|(name, as_numbers)| {
            self.member(name, |_| match run.seen.get(name) {
                _ if run.incomplete.contains(name) => {
                    Err("is incomplete, since this run has seen more values than it can keep")
                }
                Some(seen) => Ok(seen.to_cedar(*as_numbers)),
                None => Ok(Value::empty_set(None)),
            })
        });
        Value::record(members, None)
    }

    fn record(&mut self, record: &Record, object: &Json, needs: &dyn Fn(&str) -> bool) -> ConvertedValue {
        let members = record.fields.iter().filter(|(name, _)| needs(name)).filter_map(|(name, field)| {
            let given = object.get(name);
            if given == Some(&Json::Null) && field.nullable && field.default.is_some() {
                return self
                    .member(name, |_| Err("is null, which the server may take either for its default or for none"));
            }
            let value = given.filter(|value| **value != Json::Null).or(field.default.as_ref())?;
            self.member(name, |builder| builder.value(&field.value, value))
        });
        Ok(Value::record(members, None))
    }

    fn value(&mut self, expected: &InputType, json: &Json) -> ConvertedValue {
        match (expected, json) {
            (InputType::Json | InputType::Record(Record { open: true, .. }), _) => Ok(json.canonical().into()),
            (InputType::Bool, Json::Bool(value)) => Ok((*value).into()),
            (InputType::String, Json::String(text)) => Ok(text.as_str().into()),
            (InputType::Long, Json::Number(number)) => {
                number.scaled(0).map(Value::from).ok_or("is not a whole number that fits in 64 bits")
            }
            (InputType::Decimal, Json::Number(number)) => {
                let scaled =
                    number.scaled(4).ok_or("has more than four decimal places, or more than 15 digits before them")?;
                let (sign, size) = (if scaled < 0 { "-" } else { "" }, scaled.unsigned_abs());
                extension(&DECIMAL, &format!("{sign}{}.{:04}", size / 10_000, size % 10_000))
            }
            (InputType::Record(record), Json::Object(_)) => self.record(record, json, &|_| true),
            (InputType::Set(item_type), Json::Array(items)) => {
                // A policy can only use a set whole, so a gap in one item is a gap of the set.
                let mut inner = Self { path: Vec::new(), gaps: Vec::new() };
                let items = items.iter().filter(|item| **item != Json::Null).map(|item| {
                    let value = inner.value(item_type, item)?;
                    inner.gaps.first().map_or(Ok(value), |gap| Err(gap.cause))
                });
                Ok(Value::set(items.collect::<Result<Vec<_>, _>>()?, None))
            }
            _ => Err("is not of the declared type"),
        }
    }
}

fn texts<'a>(texts: impl IntoIterator<Item = &'a String>) -> ConvertedValue {
    Ok(Value::set(texts.into_iter().map(|text| text.as_str().into()), None))
}

/// A Cedar extension function such as `decimal`, which is looked up once.
type ExtensionConstructor = LazyLock<Option<&'static ExtensionFunction>>;
static DECIMAL: ExtensionConstructor =
    LazyLock::new(|| Extensions::all_available().func(&"decimal".parse().ok()?).ok());
static DATETIME: ExtensionConstructor =
    LazyLock::new(|| Extensions::all_available().func(&"datetime".parse().ok()?).ok());

fn extension(constructor: &ExtensionConstructor, text: &str) -> ConvertedValue {
    match constructor.and_then(|constructor| constructor.call(&[text.into()]).ok()) {
        Some(PartialValue::Value(value)) => Ok(value),
        _ => Err("is out of Cedar's range"),
    }
}

/// Every key, after the keys above it and a dot. A list adds no step.
fn key_paths(arguments: &Json) -> ConvertedValue {
    let mut found = KeyPaths { paths: Vec::new(), positions: HashMap::new(), room: MAX_KEYS_BYTES };
    found.collect(arguments, None).ok_or("holds more than 1 MB of key paths")?;
    Ok(Value::set(found.paths.into_iter().map(Value::from), None))
}

/// Collects the dotted paths of the arguments' keys for `context.keys`, up to a bound.
struct KeyPaths<'a> {
    paths: Vec<String>,
    /// By the parent's position and the key, so that meeting a path again costs only its last key.
    positions: HashMap<(Option<usize>, &'a str), usize>,
    room: usize,
}

impl<'a> KeyPaths<'a> {
    fn collect(&mut self, json: &'a Json, parent: Option<usize>) -> Option<()> {
        json.items().iter().try_for_each(|item| self.collect(item, parent))?;
        for (key, value) in json.members() {
            let position = *self.positions.entry((parent, key)).or_insert(self.paths.len());
            if position == self.paths.len() {
                let above = parent.and_then(|parent| self.paths.get(parent));
                let path = above.map_or_else(|| key.clone(), |above| format!("{above}.{key}"));
                self.room = self.room.checked_sub(path.len())?;
                self.paths.push(path);
            }
            self.collect(value, Some(position))?;
        }
        Some(())
    }
}
