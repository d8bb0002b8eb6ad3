//! What would let a refused or held call through: a permit to add, or the policies to change.

use serde::Serialize;
use toolgate_core::call::{Caller, Code, Decision};
use toolgate_core::catalog::quoted;
use toolgate_core::json::Json;
use toolgate_core::policy::{RequestPair, Resource, Shaped, SourceFile};
use toolgate_core::{digest, redact};

use super::Explanation;
use crate::{PolicyLocation, Project};

/// A call that lacks more permits than this needs a wider one, which a person should choose.
const MAX_PERMITS: usize = 16;

/// The change to the policies that a call needs.
#[derive(Debug, Default, Serialize)]
pub struct Remedy {
    /// The policies that stand against the call. No permit overrides them.
    pub change: Vec<PolicyLocation>,
    /// Cedar text with which the rules were seen to load, and to permit the call.
    pub permit: Option<String>,
    /// What else a person should know before adding it.
    pub notes: Vec<String>,
}

/// The narrowest permit for one party and one resource of a call.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct MissingPermit {
    party: String,
    action: String,
    resource: String,
    /// Set when the resource is a path.
    path: Option<String>,
    /// Whether it stands for all that is below that path.
    is_folder: bool,
    /// The same path from the caller's workspace or home.
    portable_path: Option<String>,
    conditions: Vec<String>,
    is_dynamic: bool,
}

impl MissingPermit {
    pub(super) fn of(part: &Shaped, pair: &RequestPair<'_>) -> Option<Self> {
        let uid = pair.resource.uid();
        let id: &str = uid.eid().as_ref();
        let type_name = uid.entity_type().to_string();
        let path = (type_name == "Path").then(|| id.to_owned());
        let is_dynamic = part.arguments.get("dynamic") == Some(&Json::Bool(true));
        let mut conditions = Vec::from_iter(is_dynamic.then(|| "context.input.dynamic".to_owned()));
        conditions.extend(pair.facts.access.map(|access| format!("context.access == {}", quoted(access.as_str()))));
        let narrowing: &[&str] = match part.action.as_ref()?.id.as_str() {
            "net:write" => &["method", "path"],
            action if action.ends_with(":other") => &["name"],
            _ if type_name == "Program" => &["subcommand"],
            _ => &[],
        };
        for name in narrowing {
            let value = part.arguments.get(name).and_then(Json::as_str).filter(|value| !value.is_empty());
            conditions.extend(value.map(|value| format!("context.input.{name} == {}", quoted(value))));
        }
        if let Some(refs) = part.arguments.get("refs").filter(|_| part.is_net()) {
            let refs: Vec<_> = refs.items().iter().filter_map(Json::as_str).map(quoted).collect();
            conditions.extend((!refs.is_empty()).then(|| format!("context.input.refs == [{}]", refs.join(", "))));
        }
        Some(Self {
            party: format!("{}::{}", pair.party.uid().entity_type(), quoted(pair.party.uid().eid().as_ref())),
            action: part.action.as_ref()?.id.clone(),
            resource: format!("{type_name}::{}", quoted(id)),
            is_folder: path.is_some() && part.resources.contains(&Resource::path(id.to_owned(), true)),
            portable_path: path.as_deref().and_then(|path| portable(path, &part.caller)),
            path,
            conditions,
            is_dynamic,
        })
    }

    /// Whether another permit is this one, or is for a path inside its folder.
    fn includes(&self, other: &Self) -> bool {
        let inner = self.path.as_deref().zip(other.path.as_deref()).and_then(|(folder, path)| below(path, folder));
        (&self.party, &self.action, &self.conditions) == (&other.party, &other.action, &other.conditions)
            && (self == other || (self.is_folder && inner.is_some()))
    }

    fn text(&self) -> String {
        let Self { party, action, .. } = self;
        let resource =
            self.portable_path.as_ref().map_or_else(|| self.resource.clone(), |it| format!("Path::{}", quoted(it)));
        let operator = if self.is_folder { "in" } else { "==" };
        let mut policy = format!(
            "permit (principal == {party}, action == Action::{}, resource {operator} {resource})",
            quoted(action)
        );
        if !self.conditions.is_empty() {
            policy += &format!("\nwhen {{ {} }}", self.conditions.join(" && "));
        }
        // The digest keeps the ids of several pasted permits apart.
        let words: Vec<_> =
            action.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
        let digest: String = digest::hex(&policy).chars().take(6).collect();
        format!("@id(\"allow-{}-{digest}\")\n{policy};", words.join("-"))
    }
}

/// The rest of a path that is this folder or lies in it, with its first slash.
fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    path.strip_prefix(folder.trim_end_matches('/')).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn portable(path: &str, caller: &Caller) -> Option<String> {
    let roots = [(".", &caller.workspace), ("~", &caller.home)];
    roots.into_iter().find_map(|(name, folder)| {
        let folder = folder.as_deref().filter(|folder| *folder != "/")?;
        Some(format!("{name}{}", below(path, folder)?))
    })
}

/// `explain_again` explains the same call by other rules, so that a permit is offered only if it works.
pub async fn remedy(
    project: &Project,
    explanation: &Explanation,
    explain_again: impl AsyncFnOnce(&Project) -> anyhow::Result<Explanation>,
) -> anyhow::Result<Option<Remedy>> {
    let is_beyond_policies = explanation.causes.iter().any(|cause| cause.code == Code::ProtectedPath);
    if explanation.decision == Decision::Allow || is_beyond_policies {
        return Ok(None);
    }
    let mut change = Vec::new();
    for rule in explanation.pairs.iter().flat_map(|pair| pair.forbidden_by.iter().chain(&pair.broken)) {
        if !change.contains(&rule.cited) {
            change.push(rule.cited.clone());
        }
    }
    if !change.is_empty() {
        return Ok(Some(Remedy { change, ..Remedy::default() }));
    }

    let mut permits = Vec::<&MissingPermit>::new();
    for missing in explanation.pairs.iter().filter_map(|pair| pair.missing_permit.as_ref()) {
        if permits.len() <= MAX_PERMITS && !permits.iter().any(|permit| permit.includes(missing)) {
            permits.push(missing);
        }
    }
    let text = permits.iter().map(|permit| permit.text()).collect::<Vec<_>>().join("\n");
    let has_secret = text.contains(redact::MARK) || project.rulebook.redactor().text(&text) != text;
    if permits.is_empty() || permits.len() > MAX_PERMITS || has_secret {
        return Ok(None);
    }
    let mut sources = project.sources.clone();
    sources.policies.push(SourceFile {
        path: "permit.cedar".into(),
        name: "permit.cedar".to_owned(),
        text: text.clone(),
    });
    let Ok(changed) = Project::of(project.rulebook.config().as_ref().clone(), sources) else { return Ok(None) };
    let causes = explain_again(&changed).await?.causes;
    if causes.iter().any(|cause| cause.code != Code::WritesOff) {
        return Ok(None);
    }
    let notes = [
        (!causes.is_empty(), "The call also needs writes to be switched on, with `allow_writes`."),
        (
            permits.iter().any(|permit| permit.is_dynamic),
            "The command does not show all that it touches, so a permit with `dynamic` lets any such command through.",
        ),
    ];
    let notes = notes.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note.to_owned()).collect();
    Ok(Some(Remedy { change, permit: Some(text), notes }))
}
