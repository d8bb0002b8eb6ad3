//! Approvals that also cover later calls: those of one run, or one workspace's reads from a host.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Approval;
use crate::call::{ApprovalScope, Effect, NetKind};
use crate::config::Config;
use crate::digest;
use crate::json::{Json, Raw};
use crate::policy::{Facts, Resource, Shaped, ShapedCall};
use crate::text::excerpt;

const MAX_RESOURCES: usize = 64;
/// The arguments of a network request that only describe its host.
const HOST_ARGUMENTS: [&str; 5] = ["host", "scheme", "port", "registry", "provider"];
/// Those that name a push's repository and refs.
const PUSH_ARGUMENTS: [&str; 3] = ["method", "path", "refs"];

/// What a later call must have in common with a held one, for one approval to cover both.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StandingTerms {
    /// A digest of the caller, the tool, its playbook with its version, and the bound arguments that the holding policies read.
    key: String,
    /// A digest of each resource.
    resources: BTreeSet<String>,
    /// The caller's workspace, if the call is a `net:read`.
    pub workspace: Option<String>,
    /// For a push, its repository and refs as they are shown.
    pub push: Option<String>,
    /// Whether the call was held for the origins of its values. `resources` then has only those that stood in its way.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_by_origin: bool,
}

/// An approval that a person gave for a run or a workspace.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StandingApproval {
    pub scope: ApprovalScope,
    pub terms: StandingTerms,
    /// The approval as it was given, without the arguments of its call.
    pub approval: Approval,
}

/// A held call, as a standing approval is compared with it.
pub struct CoverageRequest<'a> {
    pub run: &'a str,
    pub epoch: u64,
    pub terms: &'a StandingTerms,
    pub policies: &'a [String],
    /// Whether a hook has announced it. A hook is also judged for other readings of a path, so it has more resources.
    pub is_announced: bool,
}

impl StandingTerms {
    /// `policies` are those that hold the call. The error says why it can only be approved once.
    pub fn of(call: &ShapedCall, facts: &Facts<'_>, policies: &[String]) -> Result<Self, String> {
        let shaped = call.shaped();
        if shaped.effect == Effect::Irreversible {
            return Err("it is irreversible".to_owned());
        }
        let mut holding = call.rulebook().rules().iter().filter(|rule| policies.contains(&rule.id));
        let is_by_origin = holding.all(|rule| rule.reads.needs(&["origin"]));
        let mut resources = BTreeSet::new();
        for part in shaped.judged() {
            let action = part.action.as_ref().map_or("", |action| &action.id);
            if !part.resources.iter().any(is_bound) {
                return Err(format!("{} has no bound resource, so later calls could touch anything", excerpt(action)));
            }
            let evaluation = call.rulebook().evaluation(part, facts).filter(|_| is_by_origin);
            let in_question: Vec<_> = match &evaluation {
                Some(evaluation) => evaluation.refused_pairs().into_iter().map(|pair| pair.named).collect(),
                None => part.resources.iter().collect(),
            };
            // The server only has the origin of what the call names.
            let has_named = in_question.iter().any(|resource| is_bound(resource));
            if !has_named && !in_question.is_empty() {
                return Err("it is held for naming no destination, so later calls could touch anything".to_owned());
            }
            let in_question = in_question.into_iter().filter(|it| !is_by_origin || it.type_name() != "Server");
            resources.extend(in_question.map(|resource| resource_digest(action, resource)));
        }
        if resources.len() > MAX_RESOURCES {
            return Err(format!("it has more than {MAX_RESOURCES} resources"));
        }
        let push = push_target(shaped);
        let mut values = BTreeSet::new();
        for name in arguments_read(call, policies, push.is_some())? {
            values.extend(shaped.judged().map(|part| (name, part.arguments.get(name).map(Json::canonical))));
        }
        let (caller, action) = (&shaped.caller, shaped.action.as_ref().map(|action| action.id.as_str()));
        let key = Raw::of(&(caller.principal(), caller.confined, action, shaped.effect, values, &push));
        let playbook = call.rulebook().playbook_of(shaped).or_else(|| call.rulebook().playbook(shaped.playbook()));
        let version = playbook.map_or("", |playbook| &playbook.version);
        Ok(Self {
            key: digest::hex([key.as_str(), shaped.playbook(), version].concat()),
            resources,
            is_by_origin,
            workspace: caller.workspace.clone().filter(|_| action == Some(NetKind::Read.action_id())),
            push: push.map(|(path, refs)| {
                let words: Vec<_> = [path].into_iter().chain(refs).collect();
                call.rulebook().redactor().excerpt(&words.join(" "))
            }),
        })
    }
}

/// `?` is a program whose name is not known until the command runs.
fn is_bound(resource: &Resource) -> bool {
    !matches!((resource.type_name(), resource.id()), ("Server", _) | ("Program", "?"))
}

fn resource_digest(action: &str, resource: &Resource) -> String {
    // Another port of the same host is another service.
    let port = resource.port().filter(|port| !matches!(port, 80 | 443));
    let parent = resource.parents().next();
    let access = resource.as_sql().map(|(_, access)| format!(" {}", access.as_str())).unwrap_or_default();
    digest::hex(
        Raw::of(&(action, format!("{resource}{access}"), resource.as_folder().is_some(), port, parent)).as_str(),
    )
}

/// The path and the refs of a git push.
fn push_target(shaped: &Shaped) -> Option<(&str, BTreeSet<&str>)> {
    shaped.action.as_ref().filter(|action| action.id == NetKind::Write.action_id())?;
    let path = shaped.arguments.get("path").and_then(Json::as_str).unwrap_or_default();
    let refs: BTreeSet<_> =
        shaped.arguments.get("refs").into_iter().flat_map(Json::items).filter_map(Json::as_str).collect();
    (!refs.is_empty() || path.ends_with("/git-receive-pack")).then_some((path, refs))
}

/// The bound arguments that these policies read. It is an error if they read anything else that the call brings.
fn arguments_read<'a>(call: &'a ShapedCall, policies: &[String], is_push: bool) -> Result<BTreeSet<&'a str>, String> {
    let shaped = call.shaped();
    let bindings = shaped.judged().flat_map(|part| &part.action).flat_map(|action| &action.bindings);
    let mut bound: Vec<_> = bindings.filter_map(|(selector, _)| selector.argument()).collect();
    bound.extend(HOST_ARGUMENTS.into_iter().filter(|_| shaped.is_net()));
    bound.extend(PUSH_ARGUMENTS.into_iter().filter(|_| is_push));
    let mut read = BTreeSet::new();
    for rule in call.rulebook().rules().iter().filter(|rule| policies.contains(&rule.id)) {
        let reads_other =
            |what: &str| Err(format!("policy `{}` reads {what}, which may differ in later calls", rule.id));
        for argument in rule.reads.arguments() {
            match argument {
                Some(name) if bound.contains(&name) => drop(read.insert(name)),
                Some(name) => return reads_other(&format!("the argument `{name}`")),
                None => return reads_other("all of the arguments"),
            }
        }
        let findings = (!shaped.findings.is_empty()).then_some("findings");
        if let Some(member) = ["keys", "precheck"].into_iter().chain(findings).find(|it| rule.reads.needs(&[it])) {
            return reads_other(&format!("`context.{member}`"));
        }
    }
    Ok(read)
}

impl Approval {
    /// The terms on which it can be given for this scope under this config, or why it cannot.
    pub fn standing_terms(&self, scope: ApprovalScope, config: &Config) -> Result<&StandingTerms, &str> {
        let needs = self.needs(config);
        match &self.standing {
            None => Err("an earlier version of toolgate held it"),
            Some(Err(cause)) => Err(cause),
            Some(Ok(_)) if needs.count > 1 => Err("`count` asks for several people to approve each call"),
            Some(Ok(_)) if needs.passkey => Err("`passkey` asks for a signature on each call"),
            Some(Ok(terms)) if scope == ApprovalScope::Run || terms.workspace.is_some() => Ok(terms),
            Some(Ok(_)) if self.subject.tool == NetKind::Read.action_id() => Err("its caller has no workspace"),
            Some(Ok(_)) => Err("a workspace remembers only `net:read` of a host"),
        }
    }

    /// Equal for the held calls that one approval for the run would cover together.
    pub fn group(&self, config: &Config) -> Option<String> {
        let StandingTerms { key, resources, .. } = self.standing_terms(ApprovalScope::Run, config).ok()?;
        Some(digest::hex(Raw::of(&(&self.subject.run, self.epoch, key, resources, &self.policies)).as_str()))
    }

    /// Its own call, to ask whether a standing approval covers that.
    pub fn coverage_request(&self) -> Option<CoverageRequest<'_>> {
        let terms = self.standing.as_ref()?.as_ref().ok()?;
        let (run, policies) = (self.subject.run.as_str(), self.policies.as_slice());
        Some(CoverageRequest { run, epoch: self.epoch, terms, policies, is_announced: false })
    }
}

impl StandingApproval {
    pub fn new(scope: ApprovalScope, terms: StandingTerms, mut approval: Approval) -> Self {
        approval.subject.arguments = Raw::EMPTY_OBJECT;
        (approval.sent, approval.sealed, approval.extras) = (None, None, None);
        Self { scope, terms, approval }
    }

    /// Whether it ends with this run.
    pub fn is_of_run(&self, run: &str) -> bool {
        self.scope == ApprovalScope::Run && self.approval.subject.run == run
    }

    /// A stricter config takes it back, as it does an approval of one call.
    pub fn is_in_force(&self, config: &Config) -> bool {
        self.approval.standing_terms(self.scope, config).is_ok() && self.approval.is_agreed(config)
    }

    pub fn covers(&self, call: &CoverageRequest<'_>, config: &Config) -> bool {
        let is_in_scope = match self.scope {
            ApprovalScope::Run => self.is_of_run(call.run) && self.approval.epoch == call.epoch,
            ApprovalScope::Workspace => self.terms.workspace == call.terms.workspace,
        };
        let (own, wanted) = (&self.terms.resources, &call.terms.resources);
        is_in_scope
            && self.terms.key == call.terms.key
            && (own == wanted || ((call.is_announced || call.terms.is_by_origin) && wanted.is_subset(own)))
            && self.approval.covers(call.policies)
            && self.is_in_force(config)
    }
}
