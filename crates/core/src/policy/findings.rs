//! Secrets in a call and in its answer, and what follows from them whatever the policies say.

use std::borrow::Cow;

use super::{Resource, Rulebook, Shaped, Verdict};
use crate::call::{Call, Code, NetContent, Refusal, ResultStatus};
use crate::catalog::{Action, ActionKind, quoted};
use crate::config::is_canary;
use crate::json::Raw;
use crate::redact::{self, Findings};

/// The label that a finding in an answer adds to its run.
pub(super) const SENSITIVE: &str = "sensitive";

const STATE: &str = "requestState";

/// The answer as a model may see it.
pub fn without_request_state(answer: &Raw) -> Raw {
    apart_from_state(answer).map_or_else(|| answer.clone(), |(rest, _)| rest)
}

/// A request for input, and its state. That is often a signed token: no model sees it, and its server needs it whole.
fn apart_from_state(answer: &Raw) -> Option<(Raw, Raw)> {
    let mut result = answer.to_object().ok().filter(|result| ResultStatus::of_members(result).asks_for_input())?;
    let state = result.remove(STATE)?;
    Some((result.into(), state))
}

impl Rulebook {
    /// Scans all of the request that would reach the server.
    pub(super) fn scan_call(&self, call: &Call, shaped: &mut Shaped) {
        let mut findings = Findings::default();
        findings.hidden.extend(&call.inherited_secrets);
        for (key, value) in call.params().iter() {
            if matches!(key, "arguments" | "uri") {
                findings.hidden.extend(&redact::hidden_values(value));
            }
            match key {
                // It is the server's own text, which the gateway has kept from being altered.
                STATE if call.continues.is_some() => continue,
                "arguments" if call.net.as_ref().is_some_and(|net| net.from_redirect) => continue,
                "name" | "arguments" | "_meta" => {}
                _ => self.detector().scan_text(key, &mut findings),
            }
            self.detector().scan(value, &mut findings);
        }
        if let Some(content) = &call.net {
            self.scan_net_content(content, shaped, &mut findings);
        }
        self.note_findings(&call.server, shaped, findings);
    }

    /// The provider is sent all that the model has read, so there only a canary counts, and only if reading one does.
    fn scan_net_content(&self, content: &NetContent, shaped: &Shaped, findings: &mut Findings) {
        let scan = |findings: &mut Findings| {
            for text in &content.texts {
                self.detector().scan_text(text, findings);
            }
        };
        let detection = &self.config().detection;
        if !shaped.is_provider_read() {
            scan(findings);
        } else if detection.stop_on_read && !detection.canaries.is_empty() {
            let mut in_conversation = Findings::default();
            scan(&mut in_conversation);
            self.detector().assume(in_conversation.kinds().filter(|kind| is_canary(kind)), findings);
        }
    }

    /// Judges the call as if it held these kinds too: those that the journal took out, or that a vector names.
    pub fn assume_findings<'a>(&self, server: &str, shaped: &mut Shaped, kinds: impl IntoIterator<Item = &'a str>) {
        let mut findings = shaped.findings.clone();
        self.detector().assume(kinds, &mut findings);
        self.note_findings(server, shaped, findings);
    }

    /// Resources and prompts have no hints, and a server may fetch what they name. So only the operator can say no.
    pub fn may_send_outside(&self, action: &Action) -> bool {
        let is_unsaid = || self.config().servers.get(action.server.as_str()).is_none_or(|it| it.external.is_none());
        action.external || (action.kind != ActionKind::Tool && is_unsaid())
    }

    pub fn scan_answer(&self, answer: &Raw) -> Findings {
        let mut findings = Findings::default();
        self.detector().scan(answer, &mut findings);
        if !findings.is_empty()
            && let Some((rest, _)) = apart_from_state(answer)
        {
            findings = Findings::default();
            self.detector().scan(&rest, &mut findings);
        }
        findings
    }

    /// The answer without what `scan_answer` finds, or `None` when that is nothing.
    pub fn remove_findings(&self, answer: &Raw) -> Option<Raw> {
        let Some((rest, state)) = apart_from_state(answer) else { return self.detector().remove(answer) };
        let clean = self.detector().remove(&rest)?;
        Some(clean.to_object().map_or(clean, |clean| clean.with(STATE, state).into()))
    }

    fn note_findings(&self, server: &str, shaped: &mut Shaped, findings: Findings) {
        if findings.is_empty() {
            shaped.findings = findings;
            return;
        }
        let is_outward = |part: &Shaped| part.action.as_ref().is_none_or(|action| self.may_send_outside(action));
        let goes_out = is_outward(shaped) || shaped.parts.iter().any(is_outward);
        let is_refused = |kind: &&str| goes_out && !self.config().allows_finding(server, kind);
        // A canary is refused in the words of any other secret, so that an agent cannot learn which values are planted.
        let named: Vec<_> = findings.kinds().filter(|kind| !is_canary(kind)).filter(is_refused).collect();
        shaped.faults.retain(|fault| fault.code != Code::SecretFound);
        if !named.is_empty() || findings.canary().is_some() {
            let kinds = if named.is_empty() { String::new() } else { format!(" (`{}`)", named.join("`, `")) };
            let host = shaped.resources.first().filter(|_| shaped.is_net());
            let message = format!(
                "This call holds a secret{kinds} that may not be sent to `{}`. Leave it out, and do not encode or split it.",
                self.redactor().excerpt(host.map_or(server, Resource::id))
            );
            shaped.faults.push(Refusal::new(Code::SecretFound, message));
        }
        shaped.parts.iter_mut().for_each(|part| part.findings = findings.clone());
        shaped.findings = findings;
    }
}

impl Shaped {
    /// One of its resources, as the journal may keep it.
    pub fn recordable(&self, resource: &Resource) -> String {
        let id = resource.id();
        let clean = match resource.type_name() {
            "Path" => self.recordable_path(id),
            // A call must not hide what it runs by giving that as a password too.
            "Server" | "Program" => self.findings.scrub_found(&self.redactor.text(id)).into_owned(),
            _ => self.findings.scrub(&self.redactor.text(id)).into_owned(),
        };
        if clean == id { resource.to_string() } else { format!("{}::{}", resource.type_name(), quoted(&clean)) }
    }

    /// A path holds a finding as it was written, so its pieces need not be looked for.
    pub fn recordable_path(&self, path: &str) -> String {
        self.findings.hidden.scrub(&self.redactor.text(path)).into_owned()
    }
}

impl Verdict {
    /// Messages quote resources, in which a secret may have lost the form that it is told by.
    pub(super) fn scrub(&mut self, findings: &Findings) {
        for cause in self.causes.iter_mut().filter(|cause| cause.refusal.code != Code::SecretFound) {
            if let Cow::Owned(clean) = findings.scrub(&cause.refusal.message) {
                cause.refusal.message = clean;
            }
        }
    }
}
