//! Changes to a tool that its formulas do not cover. Each is tried on a real call, and is "unknown" if no try shows it.

use serde_json::{Value, json};
use toolgate_core::call::Effect;
use toolgate_core::catalog::Action;
use toolgate_core::config::{Binding, Selector};
use toolgate_core::json::Json;

use super::example::{ArgumentsBuilder, Counterexample};
use super::schema::{InputSchema, numbers_near_bounds};
use super::side::Side;
use crate::vector::Case;

/// A change to a tool that its formulas do not cover, with probes that may show its effect.
pub(crate) struct UnmodelledChange {
    pub cause: String,
    /// Changes to the arguments of an allowed call, each tried alone.
    probes: Vec<(Vec<String>, Probe)>,
}

/// A change to one argument of an allowed call.
#[derive(Clone)]
enum Probe {
    Set(Value),
    Remove,
    Text(String),
    /// A path below the present one.
    Below(String),
}

impl UnmodelledChange {
    /// A call that shows the change, made from one that the new side allows.
    pub(crate) fn show(&self, new: &Side, old: &Side, action: &Action, allowed: &Case) -> Option<Counterexample> {
        let schema = InputSchema::of(action);
        let given = allowed.steps.last()?.arguments.as_ref().map_or(json!({}), |data| data.json.to_value());
        let probed = self.probes.iter().map(|(place, probe)| {
            let mut arguments = ArgumentsBuilder { schema: &schema, value: given.clone() };
            match probe {
                Probe::Set(value) => arguments.set(place, value.clone()),
                Probe::Remove => arguments.remove(place),
                Probe::Text(text) => arguments.set_text(place, text),
                Probe::Below(rest) => {
                    let folder = arguments.entry(place).and_then(|value| value.get(0).unwrap_or(value).as_str());
                    let path = format!("{}/{rest}", folder.unwrap_or_default().trim_end_matches('/'));
                    arguments.set_text(place, &path);
                }
            }
            arguments.value
        });
        [given.clone()].into_iter().chain(probed).find_map(|arguments| {
            let mut case = allowed.clone();
            case.steps.last_mut()?.arguments = Some(Json::from(&arguments).into());
            Counterexample::confirm(new, Some(old), case).ok()
        })
    }
}

pub(crate) fn of(new: &Side, action: &Action, old: &Side, before: &Action) -> Vec<UnmodelledChange> {
    let mut doubts = Vec::from_iter(of_schema(action, before));
    for (selector, binding) in &before.bindings {
        doubts.extend(of_binding(new, action, old, selector, binding));
    }
    if !action.formats.keeps(&before.formats) && !action.bindings.is_empty() {
        let cause = "the `format` of an argument has changed, and with it how a binding reads it".to_owned();
        doubts.push(UnmodelledChange { cause, probes: Vec::new() });
    }
    if old.is_local(&action.server) || old.is_declared(&action.server) {
        doubts.extend(of_protection(new, action, old, before));
    }
    // Whoever may call it can now have other calls made, or the same ones in other cases.
    if new.rulebook.playbook(&action.id).map_or(before.is_playbook, |playbook| !old.has_playbook(playbook)) {
        doubts.insert(0, UnmodelledChange { cause: "the playbook has changed".to_owned(), probes: Vec::new() });
    }
    // A precheck refuses a call whose read fails, even if no rule looks at its values.
    if before.precheck().is_some() && action.precheck_digest() != before.precheck_digest() {
        doubts.push(UnmodelledChange { cause: "its `precheck` has changed or is gone".to_owned(), probes: Vec::new() });
    }
    // Its read spends a run's calls and may label it, and what it finds is recorded.
    if before.verify().is_some() && action.verify() != before.verify() {
        doubts.push(UnmodelledChange { cause: "its `verify` has changed or is gone".to_owned(), probes: Vec::new() });
    }
    let unmodelled = of_counts(new, action, before).into_iter().chain(new.unmodelled_spelling(action, old));
    doubts.extend(unmodelled.map(|cause| UnmodelledChange { cause, probes: Vec::new() }));
    doubts
}

fn of_schema(action: &Action, before: &Action) -> Option<UnmodelledChange> {
    if action.definition == before.definition && action.input == before.input {
        return None;
    }
    let (schema, was) = (InputSchema::of(action), InputSchema::of(before));
    let mut wider = Vec::new();
    super::narrowing::compare(schema.root(), was.root(), &mut Vec::new(), &mut wider);
    let is_laxer = (was.is_enforced() && !schema.is_enforced()) || (action.input.open && !before.input.open);
    wider.extend(is_laxer.then(|| vec!["undeclared".to_owned()]));
    let added = action.input.fields.keys().filter(|name| !before.input.fields.contains_key(*name));
    wider.extend(added.map(|name| vec![name.clone()]));
    // A binding or its template reads a default in place of the argument.
    let default_in =
        |action: &'_ Action, name| action.input.fields.get(name).map(|field| (field.default.clone(), field.nullable));
    let redefaulted = before.input.fields.keys().filter(|name| {
        !before.bindings.is_empty()
            && default_in(action, *name).is_some_and(|now| Some(now) != default_in(before, *name))
    });
    wider.extend(redefaulted.map(|name| vec![name.clone()]));
    let first: String = wider.first()?.iter().map(|name| format!(".{name}")).collect();
    let cause = format!("its input schema has changed at `arguments{first}`");
    let probes = wider.iter().flat_map(|place| {
        let choices = schema.at(place).and_then(|schema| schema.get("enum")?.as_array().cloned()).unwrap_or_default();
        let numbers = [&schema, &was].into_iter().filter_map(|schema| schema.at(place)).flat_map(numbers_near_bounds);
        let plain = [schema.sample_at(place), json!(""), json!("a".repeat(300)), json!(0.5)];
        let values = plain.into_iter().chain(choices).chain(numbers);
        values.map(Probe::Set).chain([Probe::Remove]).map(|probe| (place.clone(), probe))
    });
    Some(UnmodelledChange { cause, probes: probes.collect() })
}

/// A binding refuses what it cannot read, and nothing else may do so once it is gone.
fn of_binding(
    new: &Side,
    action: &Action,
    old: &Side,
    selector: &Selector,
    binding: &Binding,
) -> Option<UnmodelledChange> {
    let now = action.bindings.iter().find(|(other, _)| other == selector).map(|(_, binding)| binding);
    let name = selector.as_str();
    let cause = match now {
        None => format!("`{name}` is no longer bound to {}", binding.entity_type.as_str()),
        Some(now) if !now.reads_like(binding) => format!("the binding of `{name}` has changed"),
        Some(_) if binding.entity_type.as_str() == "Path" && !new.has_root_of(old, &action.server) => {
            "its server's `root` has changed".to_owned()
        }
        Some(now) if now.optional && !binding.optional => format!("the binding of `{name}` has become optional"),
        Some(_) => return None,
    };
    let texts = ["a", "", "../a", "/a", "a b", "A-1"].map(|text| Probe::Text(text.to_owned()));
    let probes = [Probe::Remove].into_iter().chain(texts).map(|probe| (ArgumentsBuilder::place_of(selector), probe));
    Some(UnmodelledChange { cause, probes: probes.collect() })
}

fn of_protection(new: &Side, action: &Action, old: &Side, before: &Action) -> Option<UnmodelledChange> {
    let writes = |action: &Action| action.effects().any(|effect| effect != Effect::Read);
    let paths = action.bindings.iter().filter(|(_, binding)| binding.entity_type.as_str() == "Path");
    let is_newly_shallow = |(selector, binding): &&(Selector, Binding)| {
        !binding.recursive && !before.bindings.iter().any(|(other, was)| other == selector && !was.recursive)
    };
    let protected: Vec<_> = old.config().protect.iter().collect();
    let lifted: Vec<_> = protected.iter().copied().filter(|pattern| !new.config().protect.contains(pattern)).collect();
    let (cause, patterns) = if old.is_local(&action.server) && !new.is_local(&action.server) {
        ("its server is no longer `local`, so fewer paths there are protected".to_owned(), protected)
    } else if writes_less(action, before) {
        ("it may now count as a read, which no `protect` pattern stops".to_owned(), protected)
    } else if let Some(pattern) = lifted.first().filter(|_| writes(before)) {
        (format!("`protect` has lost `{}`", pattern.as_str()), lifted)
    } else {
        let name = paths.clone().find(is_newly_shallow)?.0.as_str();
        (format!("`{name}` is not recursive, so it may name a folder that holds toolgate's own files"), Vec::new())
    };
    let mut probes = vec![Probe::Text("/".to_owned())];
    for path in patterns.iter().map(|pattern| matching_path(pattern.as_str())) {
        probes.extend([Probe::Below(path.clone()), Probe::Text(format!("/{path}"))]);
    }
    let places = paths.map(|(selector, _)| ArgumentsBuilder::place_of(selector));
    let places = places.chain(action.input.fields.keys().map(|name| vec![name.clone()]));
    let probes = places.flat_map(|place| probes.iter().map(move |probe| (place.clone(), probe.clone())));
    Some(UnmodelledChange { cause, probes: probes.collect() })
}

/// Whether some call was a write and is now a read.
fn writes_less(action: &Action, before: &Action) -> bool {
    action.effect == Effect::Read
        && (before.effect != Effect::Read || before.write_if.iter().any(|name| !action.write_if.contains(name)))
}

/// A relative path that a glob matches: its first alternatives, with a letter for each wildcard.
fn matching_path(glob: &str) -> String {
    let mut pieces = glob.trim_start_matches(['*', '/', '~']).split('{');
    let start = pieces.next().unwrap_or_default().to_owned();
    let plain = pieces
        .filter_map(|piece| piece.split_once('}'))
        .fold(start, |path, (alternatives, after)| path + alternatives.split(',').next().unwrap_or_default() + after);
    plain.replace("**", "a").replace(['*', '?'], "a")
}

/// The formulas compare calls in equal runs. These changes make the runs differ.
fn of_counts(new: &Side, action: &Action, before: &Action) -> Option<String> {
    let agents = || new.config().all_agents();
    let budgets = || agents().filter_map(|agent| agent.budget.as_ref());
    let limits_writes =
        budgets().any(|budget| budget.writes.is_some()) || agents().any(|agent| agent.warm_up.is_some());
    let (less, more) = (writes_less(action, before), writes_less(before, action));
    if (less && limits_writes) || ((less || more) && new.reads(&["run", "writes"])) {
        return Some("its calls count differently towards a run's writes".to_owned());
    }
    let limits_bytes = before.external && budgets().any(|budget| budget.bytes_out.is_some());
    if action.external != before.external && (limits_bytes || new.reads(&["run", "bytes_out"])) {
        return Some("its calls count differently towards a run's `bytes_out`".to_owned());
    }
    if action.trusted != before.trusted && new.reads(&["origin"]) {
        return Some("its `trusted` fields have changed, and with them `context.origin` of later calls".to_owned());
    }
    let entries = action.remember.iter().chain(&before.remember);
    let mut changed = entries.filter(|entry| !(action.remember.contains(entry) && before.remember.contains(entry)));
    let (name, _) = changed.find(|(name, _)| new.reads(&["run", "seen", name]))?;
    Some(format!("what it adds to `context.run.seen.{name}` has changed"))
}
