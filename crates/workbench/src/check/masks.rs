//! Finds masks that would mask nothing: on tools that the gateway does not run, or of fields that no result has.

use std::collections::BTreeSet;

use toolgate_core::catalog::Action;
use toolgate_core::json::Json;
use toolgate_core::policy::rules::Rule;
use toolgate_core::policy::{Rulebook, Sources};
use toolgate_core::text::{excerpt, nearest};

use super::{CheckFinding, Severity, fault_in};

/// The fields that the results of some tools have, by their `outputSchema`.
#[derive(Default)]
struct ResultFields {
    /// In lower case, as masks compare them.
    names: BTreeSet<String>,
    /// Whether a result may have fields that no schema names.
    may_have_others: bool,
}

pub(crate) fn findings(rulebook: &Rulebook, sources: &Sources) -> Vec<CheckFinding> {
    let mut findings = Vec::new();
    for rule in rulebook.rules().iter().chain(rulebook.log_only()).filter(|rule| !rule.masks.is_empty()) {
        let in_scope = rulebook.actions_in_use().filter(|action| rulebook.is_in_scope(rule, action));
        let (maskable, others): (Vec<_>, Vec<_>) = in_scope.partition(|action| rulebook.can_mask_results_of(action));
        if let ([], Some(other)) = (maskable.as_slice(), others.first()) {
            let message = format!(
                "policy `{}` never applies: it masks results, and the gateway does not see those of `{}`",
                rule.id, other.id
            );
            let fault = fault_in(rule, None, sources, message);
            findings.push(CheckFinding { severity: Severity::Error, kind: "never_applies", fault });
        } else if !maskable.is_empty() {
            let mut fields = ResultFields::default();
            for action in maskable {
                fields.add_action(action);
            }
            findings.extend(fields.unknown_in(rule, sources));
        }
    }
    findings
}

impl ResultFields {
    fn add_action(&mut self, action: &Action) {
        let definition = action.definition.as_ref().map(|definition| definition.json());
        match definition.as_ref().and_then(|definition| definition.get("outputSchema")) {
            Some(schema) => self.add_schema(schema),
            None => self.may_have_others = true,
        }
    }

    fn add_schema(&mut self, schema: &Json) {
        let is_typed = |schema: &Json, name: &str| schema.get("type").and_then(Json::as_str) == Some(name);
        let properties = schema.get("properties").map(Json::members).unwrap_or_default();
        self.names.extend(properties.iter().map(|(name, _)| name.to_ascii_lowercase()));
        // A tool that returns only text may have JSON in it.
        self.may_have_others |= matches!(properties, [(_, only)] if is_typed(only, "string"))
            || (is_typed(schema, "object") && properties.is_empty())
            || schema.get("patternProperties").is_some()
            || schema.get("additionalProperties").is_some_and(|others| *others != Json::Bool(false))
            || matches!(schema, Json::Object(keywords) if keywords.is_empty());
        for inner in schema.members().iter().map(|(_, inner)| inner).chain(schema.items()) {
            self.add_schema(inner);
        }
    }

    fn unknown_in(&self, rule: &Rule, sources: &Sources) -> Vec<CheckFinding> {
        let named = rule.masks.iter().flat_map(|mask| mask.field_names().map(move |name| (mask, name)));
        let unknown = named.filter(|(_, name)| !self.names.contains(&name.to_ascii_lowercase()));
        let findings = unknown.filter_map(|(mask, name)| {
            let near = nearest(&name.to_ascii_lowercase(), self.names.iter().map(String::as_str));
            let severity = match (near, self.may_have_others) {
                (Some(_), false) => Severity::Error,
                (Some(_), true) | (None, false) => Severity::Warning,
                (None, true) => return None,
            };
            let (path, name) = (excerpt(mask.as_str()), excerpt(name));
            let message =
                format!("policy `{}` masks `{path}`, and no `outputSchema` of its tools has a field `{name}`", rule.id);
            let help = near.map(|near| format!("did you mean `{}`?", excerpt(near)));
            Some(CheckFinding {
                severity,
                kind: "unknown_field",
                fault: fault_in(rule, None, sources, message).with_help(help),
            })
        });
        findings.collect()
    }
}
