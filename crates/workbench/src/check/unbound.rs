//! Finds arguments that name a resource but have no binding, although similar arguments have one.

use std::collections::BTreeMap;

use toolgate_core::catalog::{Action, InputType};
use toolgate_core::config::FileError;
use toolgate_core::policy::rules::{Rule, entity_literals};
use toolgate_core::policy::{Rulebook, Sources, entity_type};

use super::{CheckFinding, Severity, fault_in};

/// The last words of arguments that hold a path.
const PATH_WORDS: [&str; 8] = ["path", "paths", "dir", "directory", "folder", "source", "destination", "filename"];

pub(crate) fn findings(rulebook: &Rulebook, sources: &Sources) -> Vec<CheckFinding> {
    let mut findings = Vec::new();
    for (_, server) in rulebook.catalog().servers() {
        let bindings = server.tools().flat_map(|tool| &tool.bindings);
        // Links matter in text that is sent. An argument of the same name elsewhere, as in a search, names no host.
        let whole = bindings.filter(|(selector, binding)| selector.json_path().is_none() && binding.find.is_none());
        // A template that makes a query of a name describes one tool only.
        let whole = whole.filter(|(_, binding)| binding.sql.is_none() || binding.template.is_none());
        let bound: BTreeMap<_, _> =
            whole.map(|(selector, binding)| (selector.as_str(), binding.entity_type.as_str())).collect();
        for tool in server.tools() {
            let Some((argument, type_name)) = unbound_argument(tool, &bound) else { continue };
            let message =
                format!("`{}` leaves `{argument}` unbound while other tools of its server bind a {type_name}", tool.id);
            let escaped = rulebook.rules().iter().find(|rule| is_escaped(rule, tool, type_name, rulebook));
            let is_error = escaped.is_some() && (tool.bindings.is_empty() || type_name == "Path");
            let severity = if is_error { Severity::Error } else { Severity::Warning };
            let fault = match escaped {
                Some(rule) => fault_in(rule, None, sources, format!("{message}, so it escapes policy `{}`", rule.id)),
                None => FileError::new(&rulebook.config().file.clone().unwrap_or_default(), message),
            };
            let Action { name, server, .. } = &**tool;
            let help =
                format!("add `{name}: {{ resources: {{ {argument}: {type_name} }} }}` to servers.{server}.tools");
            findings.push(CheckFinding { severity, kind: "unbound_tool", fault: fault.with_help(Some(help)) });
        }
    }
    findings
}

fn unbound_argument<'a>(tool: &'a Action, bound: &BTreeMap<&str, &'a str>) -> Option<(&'a str, &'a str)> {
    let is_bound = |name: &str| {
        let mut settled = tool.bindings.iter().map(|(selector, _)| selector).chain(&tool.unbound);
        settled.any(|selector| selector.argument().is_none_or(|it| it == name))
    };
    let holds_text = |value: &InputType| {
        matches!(value, InputType::String)
            || matches!(value, InputType::Set(item) if matches!(**item, InputType::String))
    };
    let mut free = tool.input.fields.iter().filter(|(name, field)| holds_text(&field.value) && !is_bound(name));
    free.find_map(|(name, _)| {
        let last_word = name.rsplit(['_', '-']).next().unwrap_or_default();
        let is_path = PATH_WORDS.contains(&last_word) || name.ends_with("Path") || name.ends_with("Paths");
        let by_word = bound.values().find(|type_name| is_path && **type_name == "Path");
        let type_name = bound.get(name.as_str()).or_else(|| bound.get(name.strip_suffix('s')?)).or(by_word)?;
        // A tool with bindings of its own has been looked at, so only a second path counts: `destination` beside `source`.
        let counts = tool.bindings.is_empty() || (is_path && tool.required_types().contains("Path"));
        counts.then_some((name.as_str(), *type_name))
    })
}

/// Whether the rule is about resources of this type, and would be asked about the tool.
fn is_escaped(rule: &Rule, tool: &Action, type_name: &str, rulebook: &Rulebook) -> bool {
    let mut actions = tool.effects().filter_map(|effect| rulebook.directory().action(tool, effect));
    actions.any(|action| rule.fits_action(action))
        && entity_literals(rule.policy.condition_ref()).any(|(uid, _)| *uid.entity_type() == entity_type(type_name))
}
