//! A candidate as a playbook, with its policies and vectors. What was observed reaches Cedar only through `quoted`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value, json};
use toolgate_core::call::{CallId, Code, Decision};
use toolgate_core::catalog::{InputType, quoted};
use toolgate_core::config::{Config, yaml};
use toolgate_core::json::Json;
use toolgate_core::policy::{Rulebook, SourceFile, Sources};
use toolgate_core::text::is_among;

use super::SequenceCollector;
use super::candidates::{Candidate, Candidates};
use super::episodes::{EpisodeCall, FIRST_ITEM, FieldPath};
use super::page;
use crate::fleet::suggest::cedar::PolicyIds;
use crate::fleet::suggest::usage::SampleCall;
use crate::fleet::suggest::vectors::case;
use crate::vector::{self, Case, Step, to_yaml};

const MAX_DRAFTS: usize = 10;
const MAX_REQUIRED_FIELDS: usize = 3;
const SERVER_NAMES: [&str; 3] = ["ops", "playbooks", "drafted-playbooks"];
const CEDAR_WORDS: &str = "true false if then else in is like has __cedar";

/// A playbook that `toolgate suggest` proposes, with its evidence.
#[derive(Serialize)]
pub struct PlaybookDraft {
    /// `SERVER/NAME`.
    pub playbook: String,
    pub calls: Vec<String>,
    /// How often the sequence succeeded, and in how many runs.
    pub times: u64,
    pub runs: usize,
    /// The first calls of a few of those times.
    pub examples: Vec<CallId>,
    /// Sentences on where each argument came from, and on what to look out for.
    pub evidence: Vec<String>,
    /// Each file's path in the draft, and its text.
    #[serde(skip)]
    pub files: Vec<(String, String)>,
}

/// The most frequent sequences that recurred `least` times. `rulebook` and `sources` are the drafted project's.
pub(in crate::fleet::suggest) fn drafts(
    collector: SequenceCollector<'_>,
    rulebook: &Rulebook,
    sources: &Sources,
    config_text: &str,
    least: u64,
    ids: &mut PolicyIds,
) -> Vec<PlaybookDraft> {
    let (candidates, servers) = (collector.finish(), &rulebook.config().servers);
    let is_free = |name: &&str| servers.get(*name).is_none_or(|server| !server.playbooks.is_empty());
    let Some(server) = SERVER_NAMES.into_iter().find(is_free) else { return Vec::new() };
    let is_written = |candidate: &&Candidate| {
        rulebook.playbooks().any(|playbook| {
            let calls = playbook.settings.steps.iter().filter_map(|step| Some(step.call.as_ref()?.as_str()));
            calls.eq(candidate.sample.iter().map(|call| call.action.id.as_str()))
        })
    };
    let mut frequent: Vec<_> =
        candidates.all.values().filter(|it| it.count >= least.max(2) && !is_written(it)).collect();
    frequent.sort_by_key(|candidate| std::cmp::Reverse(candidate.count));
    let mut names: BTreeSet<_> = servers.get(server).iter().flat_map(|it| it.playbooks.keys().cloned()).collect();
    let drafts = frequent.into_iter().take(MAX_DRAFTS).filter_map(|candidate| {
        let write = candidate.sample.iter().find(|call| call.is_write())?;
        let name = unused_name(&format!("checked_{}", write.action.name), &mut names);
        let plan = PlaybookPlan::of(candidate, &candidates, format!("{server}/{name}"))?;
        let fragment = json!({ "servers": { server: { "playbooks": { &name: plan.settings() } } } });
        let policy = page::policies(&plan, ids);
        let merged = merged(rulebook, sources, config_text, (server, &name), plan.settings(), &policy);
        let mut evidence = page::evidence(&plan, &candidates);
        if merged.is_none() {
            evidence.push("It is not valid as drafted, so it has no vectors. `toolgate check` says why.".to_owned());
        }
        let heading = "# Drafted by `toolgate suggest`. Review it, and then add it to toolgate.yaml.\n";
        let mut files = vec![
            (
                format!("playbooks/{name}/playbook.yaml"),
                format!("{heading}{}", serde_saphyr::to_string(&fragment).ok()?),
            ),
            (format!("playbooks/{name}/{name}.cedar"), policy),
        ];
        let cases = merged.map(|merged| plan.cases(&merged)).unwrap_or_default();
        files.extend((!cases.is_empty()).then(|| (format!("playbooks/{name}/{name}.yaml"), to_yaml(&cases))));
        Some(PlaybookDraft {
            calls: candidate.sample.iter().map(|call| call.action.id.clone()).collect(),
            times: candidate.count,
            runs: candidate.runs.len(),
            examples: candidate.examples.clone(),
            evidence,
            playbook: plan.id,
            files,
        })
    });
    drafts.collect()
}

/// The drafted project with the playbook in it, if that is valid.
fn merged(
    rulebook: &Rulebook,
    sources: &Sources,
    config_text: &str,
    (server, name): (&str, &str),
    playbook: Value,
    policy: &str,
) -> Option<Rulebook> {
    let file = rulebook.config().file.as_deref()?;
    let mut settings: Value = yaml::parse(config_text, file).ok()?;
    let mut place = &mut settings;
    for key in ["servers", server, "playbooks", name] {
        place = place.as_object_mut()?.entry(key).or_insert(json!({}));
    }
    *place = playbook;
    let config = Config::parse(&serde_saphyr::to_string(&settings).ok()?, file).ok()?;
    let config = Config { allow_writes: true, redactor: rulebook.redactor().clone(), ..config };
    let mut sources = sources.clone();
    sources.policies.push(SourceFile { path: name.into(), name: name.to_owned(), text: policy.to_owned() });
    Rulebook::compile(Arc::new(config), &sources).ok()
}

/// A name that YAML, Cedar and a file system all take as it is.
fn unused_name(wanted: &str, taken: &mut BTreeSet<String>) -> String {
    let mut stem: String = wanted.chars().take(64).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    if is_among(&stem, CEDAR_WORDS) || !stem.starts_with(|c: char| c.is_ascii_alphabetic()) {
        stem.insert_str(0, "the_");
    }
    let mut names = (1_usize..).map(|count| if count == 1 { stem.clone() } else { format!("{stem}_{count}") });
    names.find(|name| taken.insert(name.clone())).unwrap_or_default()
}

/// Where a drafted step takes an argument from.
#[derive(Clone)]
pub(super) enum PlannedSource {
    Constant(Json),
    Parameter(String),
    /// A value, and the step that finds it, from 0.
    Value(String, usize),
}

/// One drafted call, and the `require` after it.
pub(super) struct PlannedStep<'a> {
    pub sample: &'a EpisodeCall,
    pub arguments: BTreeMap<String, PlannedSource>,
    /// The name of each field that is taken from its result.
    values: BTreeMap<FieldPath, String>,
    /// The fields that must have the sample's value.
    pub required: Vec<FieldPath>,
}

/// A candidate, with a source for each argument.
pub(super) struct PlaybookPlan<'a> {
    pub id: String,
    pub candidate: &'a Candidate,
    /// Each with its schema and the sample's value.
    parameters: BTreeMap<String, (Value, Json)>,
    pub steps: Vec<PlannedStep<'a>>,
}

impl<'a> PlaybookPlan<'a> {
    /// Absent if an argument varies that no parameter can hold.
    fn of(candidate: &'a Candidate, all: &Candidates, id: String) -> Option<Self> {
        let mut plan = Self { id, candidate, parameters: BTreeMap::new(), steps: Vec::new() };
        let (mut parameter_names, mut value_names) = (BTreeSet::new(), BTreeSet::new());
        for (position, (sample, facts)) in candidate.sample.iter().zip(&candidate.steps).enumerate() {
            let (arguments, values) = (BTreeMap::new(), BTreeMap::new());
            plan.steps.push(PlannedStep { sample, arguments, values, required: plan.required_fields(position, all) });
            for (name, argument) in &facts.arguments {
                let value = sample.arguments.get(name)?;
                let same =
                    argument.equals.first().and_then(|(step, other)| plan.steps.get(*step)?.arguments.get(other));
                let source = match (argument.is_constant, same.cloned(), argument.found_in.last()) {
                    (true, ..) => PlannedSource::Constant(value.clone()),
                    (false, Some(same), _) => same,
                    (false, None, Some((step, path))) => {
                        PlannedSource::Value(plan.steps.get_mut(*step)?.take(path, &mut value_names), *step)
                    }
                    (false, None, None) => {
                        let schema = schema_of(&sample.action.input.fields.get(name)?.value)?;
                        let parameter = unused_name(name, &mut parameter_names);
                        plan.parameters.insert(parameter.clone(), (schema, value.clone()));
                        PlannedSource::Parameter(parameter)
                    }
                };
                plan.steps.last_mut()?.arguments.insert(name.clone(), source);
            }
            let step = plan.steps.last_mut()?;
            for path in step.required.clone() {
                step.take(&path, &mut value_names);
            }
        }
        Some(plan)
    }

    /// The fields of a read that seem to be why the write was made, or to show that it worked. Best are those that the
    /// write changed, next those that have had other values elsewhere, and last any text or Boolean that was constant.
    fn required_fields(&self, position: usize, all: &Candidates) -> Vec<FieldPath> {
        let Candidate { sample, steps, .. } = self.candidate;
        let Some((read, facts)) = sample.get(position).zip(steps.get(position)).filter(|(it, _)| !it.is_write()) else {
            return Vec::new();
        };
        let is_echo = |path: &FieldPath| read.arguments.values().any(|value| Some(value) == field(read, path));
        let constant = || facts.constant_fields.iter().filter(|path| !is_echo(path));
        let twins = || sample.iter().filter(|it| it.action.id == read.action.id && it.arguments == read.arguments);
        let changed = || constant().filter(|path| twins().any(|twin| field(twin, path) != field(read, path)));
        let varying = || constant().filter(|path| all.varies(&read.action.id, path));
        // A number is often a counter, which says nothing of the next case.
        let is_no_number = |path: &&FieldPath| !matches!(field(read, path), Some(Json::Number(_)));
        let mut choices: Vec<Vec<_>> = vec![changed().filter(is_no_number).collect()];
        if sample.iter().skip(position).any(EpisodeCall::is_write) {
            choices.extend([varying().filter(is_no_number).collect(), changed().collect(), varying().collect()]);
            choices.push(constant().filter(is_no_number).collect());
        }
        let best = choices.into_iter().find(|fields| !fields.is_empty()).unwrap_or_default();
        best.into_iter().take(MAX_REQUIRED_FIELDS).cloned().collect()
    }

    fn settings(&self) -> Value {
        let mut steps = Vec::new();
        for (position, step) in self.steps.iter().enumerate() {
            steps.push(step.settings());
            let Some(condition) = step.condition() else { continue };
            let is_check = !self.steps.iter().skip(position).any(|later| later.sample.is_write());
            let otherwise = match is_check {
                true => "The writes did not have their usual effect.",
                false => "This is not the case that the playbook is for.",
            };
            steps.push(json!({ "require": condition, "else": otherwise }));
        }
        let parameters: Map<_, _> = self.parameters.iter().map(|(name, it)| (name.clone(), it.0.clone())).collect();
        let tools: Vec<_> = self.steps.iter().map(|step| step.sample.action.id.as_str()).collect();
        let result: Vec<_> = self.steps.last().iter().flat_map(|last| last.values.values()).collect();
        json!({
            "description": format!("Calls {}.", tools.join(", then ")),
            "parameters": parameters,
            "steps": steps,
            "result": result,
        })
    }

    /// The sample as it went, the same with a `require` that fails, and each write on its own.
    /// One that gets another decision alone than it did in its run makes no vector.
    fn cases(&self, merged: &Rulebook) -> Vec<Case> {
        let Some(caller) = self.steps.first().map(|step| &step.sample.caller) else { return Vec::new() };
        let single = |name: String, action: &str, arguments: Json, expect, code| {
            let sample = SampleCall { caller: caller.clone(), action: action.to_owned(), arguments, bytes: 0 };
            case(merged, name, &sample, expect, code)
        };
        let whole = |name: String, expect, code, steps: Vec<Step>| {
            let arguments = self.parameters.iter().map(|(name, (_, value))| (name.clone(), value.clone())).collect();
            let mut case = single(name, &self.id, Json::Object(arguments), expect, code);
            for step in &mut case.steps {
                // A rule that asks a person is kept, and may hold the playbook and its writes.
                (step.steps, step.approved) = (Some(steps.clone()), steps.iter().any(|inner| inner.approved));
            }
            case
        };
        let mut cases = Vec::new();
        let mut add = |tries: Vec<Case>| cases.extend(tries.into_iter().find(|it| vector::run(merged, it).is_none()));
        let made = |count: usize, approved| self.steps.iter().take(count).map(move |it| it.vector(None, approved));
        let name = format!("{} does what was done by hand", self.id);
        let as_it_went = |approved| whole(name.clone(), Decision::Allow, None, made(usize::MAX, approved).collect());
        add(vec![as_it_went(false), as_it_went(true)]);
        for (position, step) in self.steps.iter().enumerate() {
            let name = format!("{} ends when call {} finds something else", self.id, position + 1);
            let ended = |approved| {
                let steps = made(position, approved).chain([step.vector(step.required.first(), approved)]).collect();
                whole(name.clone(), Decision::Deny, Some(Code::RequirementFailed), steps)
            };
            if !step.required.is_empty() {
                add(vec![ended(false), ended(true)]);
            }
            if step.sample.is_write() {
                let name = format!("call {} of {} is refused outside it", position + 1, self.id);
                add(vec![single(
                    name,
                    &step.sample.action.id,
                    step.sample_arguments(),
                    Decision::Deny,
                    Some(Code::Forbidden),
                )]);
            }
        }
        cases
    }
}

impl PlannedStep<'_> {
    /// The name under which later steps find this field.
    fn take(&mut self, path: &FieldPath, taken: &mut BTreeSet<String>) -> String {
        let last_key = path.iter().rfind(|key| *key != FIRST_ITEM).map_or("answer", String::as_str);
        self.values.entry(path.clone()).or_insert_with(|| unused_name(last_key, taken)).clone()
    }

    pub(super) fn condition(&self) -> Option<String> {
        let tests = self.required.iter().filter_map(|path| {
            let value = field(self.sample, path)?;
            let literal = value.as_str().map_or_else(|| whole_number_or_flag(value), quoted);
            Some(format!("context.values.{} == {literal}", self.values.get(path)?))
        });
        Some(tests.collect::<Vec<_>>().join(" && ")).filter(|condition| !condition.is_empty())
    }

    fn settings(&self) -> Value {
        let arguments = self.arguments.iter().map(|(name, source)| {
            let source = match source {
                PlannedSource::Constant(value) => json!({ "value": value.to_value() }),
                PlannedSource::Parameter(parameter) => json!(parameter),
                PlannedSource::Value(value, _) => json!({ "result": value }),
            };
            (name.clone(), source)
        });
        let values = self.values.iter().map(|(path, name)| {
            let value_type = match field(self.sample, path) {
                Some(Json::Bool(_)) => "boolean",
                Some(Json::Number(_)) => "integer",
                _ => "string",
            };
            (name.clone(), json!({ "result": selector_of(path), "type": value_type }))
        });
        let members = [("arguments", arguments.collect::<Map<_, _>>()), ("values", values.collect())];
        let members =
            members.into_iter().filter(|(_, map)| !map.is_empty()).map(|(key, map)| (key, Value::Object(map)));
        [("call", json!(self.sample.action.id))].into_iter().chain(members).collect()
    }

    fn sample_arguments(&self) -> Json {
        Json::Object(self.sample.arguments.clone().into_iter().collect())
    }

    /// The call in a vector. Its result has only the fields that are taken, and another value in `altered`.
    fn vector(&self, altered: Option<&FieldPath>, approved: bool) -> Step {
        let mut result = Value::Null;
        for path in self.values.keys() {
            let value = match field(self.sample, path).map(Json::to_value).unwrap_or_default() {
                value if altered != Some(path) => value,
                Value::Bool(flag) => json!(!flag),
                Value::Number(number) => json!(i64::from(number.as_i64() == Some(0))),
                text => json!(format!("not {}", text.as_str().unwrap_or_default())),
            };
            set_field(&mut result, path, value);
        }
        // A result with these members would be read as a whole MCP result.
        if ["content", "structuredContent", "isError"].iter().any(|key| result.get(key).is_some()) {
            result = json!({ "structuredContent": result });
        }
        let result = (!result.is_null()).then(|| Json::from(&result).into());
        Step { result, approved, ..Step::new(&self.sample.action.id, self.sample_arguments(), Decision::Allow) }
    }
}

fn field<'a>(call: &'a EpisodeCall, path: &FieldPath) -> Option<&'a Json> {
    call.fields.as_ref()?.get(path)
}

fn whole_number_or_flag(value: &Json) -> String {
    match value {
        Json::Number(number) => number.scaled(0).unwrap_or_default().to_string(),
        other => other.canonical(),
    }
}

fn set_field(place: &mut Value, path: &[String], value: Value) {
    let Some((key, rest)) = path.split_first() else {
        *place = value;
        return;
    };
    if place.is_null() {
        *place = if key == FIRST_ITEM { json!([null]) } else { json!({}) };
    }
    let inner = match place {
        Value::Array(items) => items.first_mut(),
        Value::Object(members) => Some(members.entry(key.as_str()).or_insert(Value::Null)),
        _ => None,
    };
    if let Some(inner) = inner {
        set_field(inner, rest, value);
    }
}

fn selector_of(path: &[String]) -> String {
    match path {
        [key] if key != FIRST_ITEM => key.clone(),
        _ => path.iter().fold("$".to_owned(), |text, key| text + if key == FIRST_ITEM { "" } else { "." } + key),
    }
}

/// The schema of a required parameter, if it can have this type.
fn schema_of(value: &InputType) -> Option<Value> {
    let name_of = |value: &InputType| match value {
        InputType::Bool => Some("boolean"),
        InputType::Long => Some("integer"),
        InputType::Decimal => Some("number"),
        InputType::String => Some("string"),
        _ => None,
    };
    match value {
        InputType::Set(item) => Some(json!({ "type": "array", "items": { "type": name_of(item)? }, "required": true })),
        _ => Some(json!({ "type": name_of(value)?, "required": true })),
    }
}
