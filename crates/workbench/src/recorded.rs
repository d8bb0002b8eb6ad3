//! The journal's records as they are read back, and the calls that they describe.

use std::sync::Arc;

use anyhow::Context;
use jiff::Timestamp;
use serde::Deserialize;
use toolgate_core::call::{
    Call, CallId, Caller, Circumstance, Code, Decision, Effect, Errand, Foreseen, Outcome, Party, Refusal,
};
use toolgate_core::cedar::parse_internal_string;
use toolgate_core::config::Config;
use toolgate_core::json::{Json, Object, Raw};
use toolgate_core::paths::Links;
use toolgate_core::policy::{Rulebook, Shaped};
use toolgate_store::Record;

/// The members of a record that its readers use. Which of them are set depends on `event`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub seq: i64,
    pub time: Timestamp,
    pub event: String,
    pub call: Option<CallId>,
    pub continues: Option<CallId>,
    pub announced: bool,
    pub decide_only: bool,
    pub precheck_of: Option<CallId>,
    pub verify_of: Option<CallId>,
    pub repeat_of: Option<CallId>,
    pub precheck: Option<Raw>,
    pub precheck_settings: Option<String>,
    pub run: String,
    pub agent: String,
    pub user: Option<String>,
    pub owner: Option<String>,
    pub task: Option<String>,
    pub caller: Option<Box<Caller>>,
    pub server: String,
    pub tool: String,
    pub method: Option<String>,
    pub resources: Vec<String>,
    pub arguments: Option<Raw>,
    pub arguments_sha256: Option<String>,
    pub arguments_bytes: Option<usize>,
    pub redacted: bool,
    pub findings: Vec<String>,
    pub detection: Option<String>,
    /// Absent when the tool was not known.
    pub effect: Option<Effect>,
    pub circumstance: Option<Circumstance>,
    pub links: Vec<(String, String)>,
    pub enforced: bool,
    pub rulebook: String,
    pub code: Option<Code>,
    pub message: Option<String>,
    pub causes: Vec<Refusal>,
    pub policies: Vec<String>,
    pub log_only: Vec<Foreseen>,
    pub labels: Vec<String>,
    pub approval: Option<String>,
    pub complete: bool,
    pub outcome: Option<Outcome>,
    pub duration_ms: Option<f64>,
    pub result_bytes: Option<u64>,
    pub input_required: bool,
    pub reported: bool,
    pub by: Option<String>,
    pub reason: Option<String>,
    pub writes: bool,
    pub resource: Option<String>,
    pub label: Option<String>,
    pub from: Option<Timestamp>,
}

impl Entry {
    pub fn of(record: &Record) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Heading {
            seq: i64,
            time: Timestamp,
            event: String,
        }
        const OF_CALLS: [&str; 5] = ["requested", "permitted", "denied", "held", "executed"];
        let entry = serde_json::from_slice(&record.json).or_else(|error| match serde_json::from_slice(&record.json) {
            // A notice may give one of these names another meaning.
            Ok(Heading { seq, time, event }) if !OF_CALLS.contains(&event.as_str()) => {
                Ok(Self { seq, time, event, ..Self::default() })
            }
            _ => Err(error),
        });
        entry.with_context(|| format!("record {} cannot be read: run `toolgate audit verify`", record.link.seq))
    }

    /// What the rules said, if this record is a decision. A person's refusal of a held call is not theirs.
    pub fn decision(&self) -> Option<Decision> {
        match (self.event.as_str(), self.code) {
            ("permitted", _) => Some(Decision::Allow),
            ("held", _) | ("denied", Some(Code::ApprovalRequired | Code::ApprovalRejected)) => Some(Decision::Hold),
            // With policies behind it, this code means that too many approvals were open.
            ("denied", Some(Code::RateLimited)) if !self.policies.is_empty() => Some(Decision::Hold),
            ("denied", _) => Some(Decision::Deny),
            _ => None,
        }
    }

    /// Whether the call went ahead after this decision.
    pub fn went_ahead(&self) -> bool {
        self.event == "permitted" || (self.event == "denied" && !self.enforced)
    }

    /// Every cause of a denial.
    pub fn codes(&self) -> impl Iterator<Item = Code> {
        self.code.into_iter().chain(self.causes.iter().skip(1).map(|cause| cause.code))
    }

    pub fn is_cut(&self) -> bool {
        self.arguments_sha256.is_some()
    }

    /// The type and id of each resource.
    pub fn entities(&self) -> impl Iterator<Item = (&str, String)> {
        self.resources.iter().filter_map(|resource| {
            let (type_name, id) = resource.split_once("::\"")?;
            Some((type_name, parse_internal_string(id.strip_suffix('"')?).ok()?.into()))
        })
    }

    /// Who made a `requested` call, in the groups that this config gives them.
    pub fn caller(&self, config: &Config) -> Caller {
        let mut caller = self.caller.as_deref().cloned().unwrap_or_else(|| {
            Caller::new(Party::new(&self.agent, Vec::new()), self.user.as_deref().map(|id| config.user(id)))
        });
        // Only a token has groups of its own.
        let has_token = self.caller.is_some() && !config.agent(&caller.agent.id).has_key();
        let regroup = |party: &mut Party, listed: &[String]| {
            party.groups.retain(|group| has_token && !listed.contains(group));
            party.groups.extend_from_slice(listed);
            party.no_groups_claim &= has_token;
        };
        for agent in std::iter::once(&mut caller.agent).chain(&mut caller.chain) {
            regroup(agent, &config.agent(&agent.id).groups);
        }
        caller.user.iter_mut().for_each(|user| regroup(user, &config.user(&user.id).groups));
        Caller { run: self.run.clone(), ..caller }
    }

    /// Whether the call came with a token whose claims were not recorded.
    pub fn lacks_claims(&self, config: &Config) -> bool {
        let takes_tokens = |caller: &Caller| !config.issuers.is_empty() && !config.agent(&caller.agent.id).has_key();
        self.caller.as_deref().is_some_and(|caller| caller.claims.is_empty() && takes_tokens(caller))
    }

    /// A `requested` call as these rules see it. Arguments that were cut count as none.
    pub fn shape(&self, rulebook: &Rulebook) -> Shaped {
        let caller = Arc::new(self.caller(rulebook.config()));
        let arguments = self.arguments.clone().filter(|_| !self.is_cut());
        let other = self.method.as_ref().and_then(|method| {
            let mut params = self.target(method);
            arguments.iter().for_each(|arguments| params.set("arguments", arguments.clone()));
            Call::new(caller.clone(), self.server.clone(), method, params).ok()
        });
        let mut call = other.unwrap_or_else(|| Call::tool(caller, self.server.clone(), self.tool.clone(), arguments));
        (call.continues, call.decide_only) = (self.continues, self.decide_only);
        call.is_announced = self.announced;
        call.errand = self.precheck_of.map(Errand::Precheck).or(self.verify_of.map(Errand::Verify));
        let mut shaped = rulebook.shape(&call, None, Links::Recorded(&self.links));
        rulebook.assume_findings(&self.server, &mut shaped, self.findings.iter().map(String::as_str));
        shaped.size = self.arguments_bytes.unwrap_or(shaped.size);
        shaped
    }

    /// Adds what the gateway had found out about a call when it made this decision. Each decision has its own precheck.
    pub fn prepare(&self, mut shaped: Shaped) -> Shaped {
        if self.repeat_of.is_some() && self.enforced {
            shaped.make_repeat();
        }
        if let Some(values) = self.precheck.as_ref().filter(|_| self.has_precheck_of(&shaped)) {
            shaped.precheck = Some(Box::new(Json::read(values).0));
        }
        let stands = |code: &Code| match code {
            Code::IdempotencyConflict | Code::InProgress => true,
            Code::PrecheckFailed => shaped.action.as_ref().is_some_and(|action| action.precheck().is_some()),
            _ => false,
        };
        let message = self.message.clone().unwrap_or_default();
        let faults: Vec<_> = self.codes().filter(stands).map(|code| Refusal::new(code, message.clone())).collect();
        shaped.faults.extend(faults);
        shaped
    }

    /// Whether the call's precheck was, or was to be, the one that these rules ask for.
    pub fn has_precheck_of(&self, shaped: &Shaped) -> bool {
        self.precheck_settings == shaped.action.as_ref().and_then(|action| action.precheck_digest())
    }

    /// The params that name the URI or prompt.
    fn target(&self, method: &str) -> Object {
        let (kind, key, id) = match self.entities().next() {
            Some(("Prompt", id)) => ("ref/prompt", "name", id),
            Some((_, id)) => ("ref/resource", "uri", id),
            // A URI that was refused is not recorded, so one that is refused too stands in.
            None => ("ref/resource", "uri", "..".to_owned()),
        };
        let target = Object::new().with(key, Raw::of(&id));
        if method == "completion/complete" {
            Object::new().with("ref", target.with("type", Raw::of(kind)))
        } else {
            target
        }
    }
}
