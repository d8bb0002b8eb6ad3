//! A decided call as one line for a person, in the gateway's log and in `toolgate log`.

use serde::Serialize;

use super::{Code, Decision, NET_SERVER, action_name};
use crate::json::Raw;
use crate::redact::Redactor;
use crate::text::visible;

/// A decided call in words, as in `deny  coder notes/read_note /private/pay.md (no_permit: No policy permits…)`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct CallLine {
    pub decision: Decision,
    /// False when the decision was only recorded.
    pub enforced: bool,
    pub agent: String,
    pub action: String,
    /// What the call touches: its command, its request, its resources, or else its arguments.
    pub subject: String,
    pub code: Option<Code>,
    /// Why it is not allowed.
    pub message: Option<String>,
    pub policies: Vec<String>,
    /// Whether a person's approval let it through.
    pub approved: bool,
    /// The policies whose hold was left to the harness's own prompt.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub prompted: Vec<String>,
}

impl CallLine {
    /// The `action` of a call with this server and tool.
    pub fn action_of(server: &str, tool: &str, redactor: &Redactor) -> String {
        action_name(&redactor.excerpt(server), &redactor.excerpt(tool))
    }

    /// The `subject` of a call, from the types and ids of its resources, and its arguments as the journal keeps them.
    pub fn subject_of(server: &str, resources: &[(&str, String)], arguments: &Raw, redactor: &Redactor) -> String {
        let named = resources.iter().filter(|(type_name, _)| *type_name != "Server");
        let named: Vec<_> = named.map(|(_, id)| id.as_str()).collect();
        let runs_programs = resources.iter().any(|(type_name, _)| *type_name == "Program");
        let in_full = if server == NET_SERVER {
            request_text(arguments)
        } else if runs_programs {
            arguments.to_object().ok().and_then(|arguments| arguments.string("command"))
        } else {
            None
        };
        let in_short = || if named.is_empty() { arguments.as_str().to_owned() } else { named.join(", ") };
        redactor.excerpt(&in_full.unwrap_or_else(in_short))
    }

    /// A held call in a few words, as in `harness/shell git push`. Its resources are written as in a policy.
    pub fn brief(server: &str, tool: &str, resources: &[String], arguments: &Raw, redactor: &Redactor) -> String {
        let resources = resources.iter().filter_map(|resource| resource.split_once("::"));
        let resources: Vec<_> = resources.map(|(type_name, id)| (type_name, id.trim_matches('"').to_owned())).collect();
        let subject = Self::subject_of(server, &resources, arguments, redactor);
        format!("{} {subject}", Self::action_of(server, tool, redactor))
    }

    /// The shorter line, which names the deciding policies in place of the message.
    #[must_use]
    pub fn without_message(&self) -> Self {
        Self { message: None, ..self.clone() }
    }
}

/// A network request, as in `POST example.com/a.git/git-receive-pack refs/heads/main`.
fn request_text(arguments: &Raw) -> Option<String> {
    let request = arguments.to_object().ok()?;
    let port = request.get("port").map(Raw::as_str).filter(|port| !matches!(*port, "80" | "443"));
    let port = port.map(|port| format!(":{port}")).unwrap_or_default();
    let target = format!("{}{port}{}", request.string("host")?, request.string("path").unwrap_or_default());
    let refs: Vec<String> = request.get("refs").and_then(|refs| refs.decode().ok()).unwrap_or_default();
    let words: Vec<_> = request.string("method").into_iter().chain([target]).chain(refs).collect();
    Some(words.join(" "))
}

impl std::fmt::Display for CallLine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { decision, agent, action, subject, .. } = self;
        let would = if self.enforced || *decision == Decision::Allow { "" } else { "would " };
        let policies = self.policies.join(", ");
        let why = match (self.code, &self.message) {
            (Some(code), Some(message)) => format!("{code}: {message}"),
            (Some(code), None) if policies.is_empty() => code.to_string(),
            (Some(code), None) => format!("{code}, by {policies}"),
            (None, _) if !self.prompted.is_empty() => {
                format!("if its user agrees at the harness's prompt, for {}", self.prompted.join(", "))
            }
            (None, _) if self.approved => format!("with approval, by {policies}"),
            (None, _) => format!("by {policies}"),
        };
        f.write_str(&visible(&format!("{would}{decision:<5} {agent} {action} {subject} ({why})")))
    }
}
