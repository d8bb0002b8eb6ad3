//! What an approval is, who may give one, and how a signed one is checked. There is no I/O here.

mod extras;
mod signatures;
mod subject;
mod user_claims;
pub mod webauthn;
mod who;

use std::collections::BTreeSet;

pub use extras::Extras;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
pub use signatures::Signatures;
pub use subject::{Subject, binding};
pub use user_claims::UserClaims;
pub use who::{Given, Needs, Person};

use crate::call::{CallId, Decided, Effect};
use crate::config::Config;
use crate::json::Raw;
use crate::{digest, redact};

/// The question whether one call may run once.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Approval {
    pub id: CallId,
    /// The call that was held first.
    pub call: CallId,
    pub created: Timestamp,
    pub expires: Timestamp,
    /// Takes the place of `expires`, which people sign, once the clock has been set back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub corrected_expiry: Option<Timestamp>,
    pub subject: Subject,
    /// The agent and user whose cap it counts against.
    pub owner: String,
    /// The life of the run that it belongs to.
    pub epoch: u64,
    pub chain: Vec<String>,
    /// What the agent's token said about its user.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user_claims: Option<UserClaims>,
    pub task: Option<String>,
    /// The tool, and those that a compound call is judged as. The approvers of each must agree.
    pub tools: Vec<String>,
    pub effect: Effect,
    pub external: bool,
    pub policies: Vec<String>,
    pub message: String,
    /// An identical call that was approved and made before.
    pub repeats: Option<CallId>,
    /// It is kept out of the journal, so that the seal there is no help in guessing a password in the arguments.
    pub salt: String,
    /// A salted digest of the exact call.
    pub seal: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extras: Option<Extras>,
    pub given: Vec<Given>,
    pub ended: Option<Ending>,
    pub announced: bool,
    /// The replica that is announcing it, and until when the others leave that to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub announcer: Option<(u64, Timestamp)>,
    /// The arguments as they were sent. They may hold secrets, so they are never stored as they are.
    #[serde(skip)]
    pub sent: Option<Raw>,
    /// The same, encrypted for other replicas, if the subject does not have them whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealed: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Pending,
    Approved,
    Rejected,
    Spent,
    Expired,
    /// Its run was ended, or a further policy came to hold the call.
    Withdrawn,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ending {
    pub state: State,
    pub time: Timestamp,
    pub by: Option<String>,
    pub reason: Option<String>,
    /// The call that spent it.
    pub call: Option<CallId>,
    /// Until when a rejection refuses the same call.
    pub stands_until: Option<Timestamp>,
}

impl Ending {
    pub fn new(state: State, time: Timestamp) -> Self {
        Self { state, time, by: None, reason: None, call: None, stands_until: None }
    }
}

impl Approval {
    /// Whether it is approved follows from the config in force, so a stricter one takes back what was not yet spent.
    pub fn state(&self, config: &Config, now: Timestamp) -> State {
        match &self.ended {
            Some(ending) => ending.state,
            None if now >= self.expiry() => State::Expired,
            None if self.is_agreed(config) => State::Approved,
            None => State::Pending,
        }
    }

    pub fn is_open(&self, now: Timestamp) -> bool {
        self.ended.is_none() && now < self.expiry()
    }

    pub fn expiry(&self) -> Timestamp {
        self.corrected_expiry.unwrap_or(self.expires)
    }

    /// The seal covers the extras, so that a passkey signs them too.
    pub fn seal_of(salt: &str, binding: &[u8; 32], extras: Option<&Extras>) -> String {
        let extras = extras.map(|extras| extras.seal.as_bytes());
        hex::encode(digest::of_parts([salt.as_bytes(), binding].into_iter().chain(extras)))
    }

    pub fn binds(&self, binding: &[u8; 32]) -> bool {
        self.seal == Self::seal_of(&self.salt, binding, self.extras.as_ref())
    }

    /// Whether the call was held with just these extras.
    pub fn has_extras(&self, sent: Option<&str>) -> bool {
        self.extras.as_ref().map(|own| &own.seal) == sent.map(|sent| Extras::seal_of(&self.salt, sent)).as_ref()
    }

    pub fn covers(&self, policies: &[String]) -> bool {
        let own: BTreeSet<_> = self.policies.iter().collect();
        policies.iter().all(|policy| own.contains(policy))
    }

    /// What a person approves, and a passkey signs.
    pub fn digest(&self) -> [u8; 32] {
        self.subject.digest(self.id, &self.policies, self.expires, &self.seal)
    }

    /// The members of the `held` record that opens it, from which its digest can be checked.
    pub fn opened(&self) -> Decided {
        let digest = Some(hex::encode(self.digest()));
        Decided { digest, seal: Some(self.seal.clone()), expires: Some(self.expires), ..Decided::default() }
    }

    /// After a restart, arguments that the journal would cut or redact are not known until the agent sends them again.
    pub fn whole_arguments(&self) -> Option<&Raw> {
        let Subject { arguments, arguments_sha256, .. } = &self.subject;
        let is_whole = arguments_sha256.is_none() && !arguments.as_str().contains(redact::MARK);
        self.sent.as_ref().or(is_whole.then_some(arguments))
    }

    /// About how much memory it takes.
    pub fn weight(&self) -> usize {
        let resources: usize = self.subject.resources.iter().map(|resource| resource.len() + 32).sum();
        let arguments = self.sent.iter().chain([&self.subject.arguments]).map(|arguments| arguments.bytes().len());
        let extras = self.extras.as_ref().map_or(0, |extras| extras.shown.bytes().len());
        resources + extras + arguments.sum::<usize>() + self.message.len() + self.sealed.as_ref().map_or(0, String::len)
    }
}
