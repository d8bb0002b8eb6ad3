//! Checks each playbook against the tools that it calls, and each step against those before it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::{CompiledPlaybook, CompiledStep, StepCondition};
use crate::catalog::{Action, Catalog, InputField, InputType, Record};
use crate::config::{Config, FileError, Located, Period, Playbook, PlaybookStep, Selector, Source};
use crate::digest;
use crate::text::{did_you_mean, excerpt, prefix};

const DEFAULT_KEEP: Period = Period::seconds(24 * 3600);

/// The playbooks by their actions' ids, or every fault in them.
pub(in crate::policy) fn compile_playbooks(
    config: &Config,
    catalog: &Catalog,
) -> Result<BTreeMap<String, Arc<CompiledPlaybook>>, Vec<FileError>> {
    let (mut compiled, mut faults) = (BTreeMap::new(), Vec::new());
    let file = config.file.as_deref().unwrap_or(Path::new("config"));
    for (name, server) in config.servers.iter().filter(|(_, server)| !server.playbooks.is_empty()) {
        let written = Value::Object(config.written.all());
        for (tool, settings) in &server.playbooks {
            let Some(action) = catalog.tool(name.as_str(), tool) else { continue };
            let values = Record::default();
            let mut checker = PlaybookChecker { config, catalog, file, action, settings, values, faults: &mut faults };
            let steps = settings.steps.iter().zip(1..).map(|(step, number)| checker.step(step, number)).collect();
            checker.check_whole();
            let timeout = settings.time_limit(server.timeout);
            let playbook = CompiledPlaybook {
                action: action.clone(),
                settings: settings.clone(),
                version: version_of(written.pointer(&format!("/servers/{name}/playbooks/{tool}"))),
                timeout,
                keep: settings.keep.unwrap_or(DEFAULT_KEEP).max(timeout).0,
                steps,
            };
            compiled.insert(action.id.clone(), Arc::new(playbook));
        }
    }
    if faults.is_empty() { Ok(compiled) } else { Err(faults) }
}

fn version_of(written: Option<&Value>) -> String {
    let mut written = written.and_then(Value::as_object).cloned().unwrap_or_default();
    written.retain(|key, _| key != "description");
    prefix(&digest::hex(Value::Object(written).to_string()), 32).to_owned()
}

/// The state of the check of one playbook.
struct PlaybookChecker<'a> {
    config: &'a Config,
    catalog: &'a Catalog,
    file: &'a Path,
    action: &'a Action,
    settings: &'a Playbook,
    /// Those of the steps so far.
    values: Record,
    faults: &'a mut Vec<FileError>,
}

impl<'a> PlaybookChecker<'a> {
    fn report<T>(&mut self, place: &Located<T>, cause: String) {
        self.faults.push(place.fault(self.file, format!("in the playbook `{}`, {cause}", self.action.id)));
    }

    fn step(&mut self, step: &PlaybookStep, number: usize) -> CompiledStep {
        let input = self.input_of(step);
        let condition = step.condition().and_then(|text| self.condition(text, number, input.clone()));
        let own = Record::of_values(&step.values);
        let Some(call) = &step.call else { return CompiledStep { condition, values: own } };
        let tool = self.tool(step).map_err(|cause| self.report(call, cause)).ok().flatten();
        for (name, source) in &step.arguments {
            if let Err(cause) = self.check_argument(tool, name, &source.value, &input) {
                self.report(source, cause);
            }
        }
        if let Some(Err(cause)) = tool.map(|tool| tool.check_required(|name| step.arguments.contains_key(name))) {
            self.report(call, cause);
        }
        for (name, field) in &own.fields {
            let field = match step.for_each {
                Some(_) => required(InputType::Set(Box::new(field.value.clone()))),
                None => InputField { required: field.required && step.when.is_none(), ..field.clone() },
            };
            if self.values.fields.insert(name.clone(), field).is_some() {
                self.report(call, format!("an earlier step has a value `{name}` too"));
            }
        }
        CompiledStep { condition, values: own }
    }

    /// The parameters, and the item if the step is repeated.
    fn input_of(&mut self, step: &PlaybookStep) -> Record {
        let mut input = self.action.input.clone();
        let Some((list, name)) = step.for_each.as_ref().zip(step.item_name()) else { return input };
        let item = match self.type_of(&list.value, &input) {
            Ok(Some(InputType::Set(item))) => Ok(*item),
            Ok(None | Some(InputType::Json)) => Ok(InputType::Json),
            Ok(Some(_)) => Err("`for_each` needs a list".to_owned()),
            Err(cause) => Err(cause),
        };
        let item = item.map_err(|cause| self.report(list, cause)).unwrap_or(InputType::Json);
        if input.fields.insert(name.to_owned(), required(item)).is_some() {
            self.report(list, format!("`{name}` is a parameter, so give the item another name with `as`"));
        }
        input
    }

    fn condition(&mut self, text: &Located<String>, number: usize, input: Record) -> Option<StepCondition> {
        let name = format!("step {number}");
        let fault = match StepCondition::new(&name, text.as_str(), input, self.values.clone(), self.catalog) {
            Ok(condition) => return Some(condition),
            Err(fault) => fault,
        };
        let later = self.later_values().find(|name| fault.message.contains(&format!("values.{name}`")));
        let cause = later.map_or_else(|| fault.message.replace("for policy `", "for `"), |name| not_yet(name));
        let message = format!("in the playbook `{}`, {cause}", self.action.id);
        self.faults.push(text.fault(self.file, message).with_help(fault.help.filter(|_| later.is_none())));
        None
    }

    /// The names of the values that this step and those after it take.
    fn later_values(&self) -> impl Iterator<Item = &'a String> {
        let all = self.settings.steps.iter().flat_map(|step| step.values.keys());
        all.filter(|name| !self.values.fields.contains_key(*name))
    }

    /// Absent while its server is not pinned.
    fn tool(&self, step: &PlaybookStep) -> Result<Option<&'a Action>, String> {
        let (server, tool) = step.tool().unwrap_or_default();
        if tool == self.action.name && ["", self.action.server.as_str()].contains(&server) {
            return Err("a step calls the playbook itself".to_owned());
        }
        if server.is_empty() {
            return Err(format!("write the tool `{}` as SERVER/TOOL", excerpt(tool)));
        }
        self.catalog.tool_for_gateway(self.config, server, tool)
    }

    fn check_argument(&self, tool: Option<&Action>, name: &str, source: &Source, input: &Record) -> Result<(), String> {
        let given = self.type_of(source, input)?;
        let Some(tool) = tool else { return Ok(()) };
        tool.check_argument(name)?;
        let wanted = tool.input.fields.get(name).and_then(|field| kind_of(&field.value));
        // `types` gives policies another type than the tool takes.
        let is_retyped = || {
            let server = self.config.servers.get(tool.server.as_str());
            server.is_some_and(|server| server.settings_of(&tool.name, |_| false).types.contains_key(name))
        };
        match wanted.zip(given.as_ref().and_then(kind_of)) {
            Some((wanted, given)) if wanted != given && !is_retyped() => {
                Err(format!("`{}` takes {wanted} for `{name}`, and is given {given}", tool.id))
            }
            _ => Ok(()),
        }
    }

    /// Absent when only the value itself will show its type.
    fn type_of(&self, source: &Source, input: &Record) -> Result<Option<InputType>, String> {
        let whole =
            |selector: &Selector, field: &InputField| selector.json_path().is_none().then(|| field.value.clone());
        match source {
            Source::Value(value) => Ok(type_of_constant(value)),
            Source::Template(_) => {
                source.parts()?.iter().try_for_each(|part| self.type_of(part, input).map(drop))?;
                Ok(Some(InputType::String))
            }
            Source::Result(selector) => Ok(whole(selector, self.value(first_name(selector)?)?)),
            Source::Argument(selector) => {
                let name = first_name(selector)?;
                let field = input.fields.get(name).ok_or_else(|| {
                    let hint = match self.values.fields.contains_key(name) {
                        true => format!("; for the value of that name, write `{{ result: {name} }}`"),
                        false => did_you_mean(name, input.fields.keys().map(String::as_str)),
                    };
                    format!("there is no parameter `{}`{hint}", excerpt(name))
                })?;
                Ok(whole(selector, field))
            }
        }
    }

    fn value(&self, name: &str) -> Result<&InputField, String> {
        self.values.fields.get(name).ok_or_else(|| {
            if self.later_values().any(|later| later == name) {
                return not_yet(name);
            }
            let hint = did_you_mean(name, self.values.fields.keys().map(String::as_str));
            format!("no step has a value `{}`{hint}", excerpt(name))
        })
    }

    /// Its `result`, and the settings under `tools` that would say something untrue of it.
    fn check_whole(&mut self) {
        let Self { action, settings, .. } = *self;
        for name in &settings.result {
            if let Err(cause) = self.value(name.as_str()) {
                self.report(name, cause);
            }
        }
        let effect = self.catalog.effect_of_playbook(settings);
        let is_pinned =
            |step: &PlaybookStep| step.tool().is_none_or(|(it, tool)| self.catalog.tool(it, tool).is_some());
        let cause = if !action.trusted.is_empty() {
            "its result cannot be `trusted`, since it only passes values on. Mark the fields of the steps' tools"
                .to_owned()
        } else if action.effect < effect && settings.steps.iter().all(is_pinned) {
            format!("a step's effect is `{effect}`, so the playbook's cannot be `{}`", action.effect)
        } else {
            return;
        };
        self.report(&Located::<()>::default(), cause);
    }
}

fn not_yet(name: &str) -> String {
    format!("the value `{name}` comes from a later step, or from this one")
}

fn first_name(selector: &Selector) -> Result<&str, String> {
    selector.argument().ok_or_else(|| format!("`{}` must start with a name", excerpt(selector.as_str())))
}

fn required(value: InputType) -> InputField {
    InputField { value, required: true, nullable: false, default: None }
}

fn type_of_constant(value: &Value) -> Option<InputType> {
    match value {
        Value::Bool(_) => Some(InputType::Bool),
        Value::Number(number) => Some(if number.is_i64() { InputType::Long } else { InputType::Decimal }),
        Value::String(_) => Some(InputType::String),
        Value::Array(items) => {
            let first = items.first().and_then(type_of_constant);
            let shared = first.filter(|first| items.iter().all(|item| type_of_constant(item).as_ref() == Some(first)));
            Some(InputType::Set(Box::new(shared.unwrap_or(InputType::Json))))
        }
        Value::Null | Value::Object(_) => None,
    }
}

fn kind_of(value: &InputType) -> Option<&'static str> {
    match value {
        InputType::Bool => Some("true or false"),
        InputType::Long | InputType::Decimal => Some("a number"),
        InputType::String => Some("text"),
        InputType::Set(_) => Some("a list"),
        InputType::Json | InputType::Record(_) => None,
    }
}
