//! How held calls wait, who may approve them, and who is told.

use std::num::NonZeroU8;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Config, Period, Text};

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Approvals {
    /// How long a held call waits before it is answered with `approval_required`.
    pub wait: Period,
    /// How long an approval can be given and spent, and how long a rejection stands.
    pub expire: Period,
    /// How many approvals one run may have open.
    pub max_per_run: usize,
    /// How many one agent may have open for one user, over all of its runs.
    pub max_per_agent: usize,
    /// How many may be open in all.
    pub max_open: usize,
    /// Who approves, unless a server or a tool says otherwise.
    pub approvers: Approvers,
    /// Whether Claude Code's own permission prompt may answer for a built-in tool that has no `approvers`.
    pub harness_prompt: bool,
    /// Where each new approval is announced.
    pub webhook: Option<Webhook>,
}

impl Default for Approvals {
    fn default() -> Self {
        Self {
            wait: Period::seconds(45),
            expire: Period::seconds(60 * 60),
            max_per_run: 10,
            max_per_agent: 100,
            max_open: 1000,
            approvers: Approvers::default(),
            harness_prompt: false,
            webhook: None,
        }
    }
}

/// Who may approve a held call. With neither `operators` nor `groups`, any operator whose role allows it.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Approvers {
    pub operators: Option<Vec<String>>,
    pub groups: Option<Vec<String>>,
    /// How many different people must approve. By default, one.
    pub count: Option<NonZeroU8>,
    /// Whether the user whom the agent acts for is barred.
    pub not_own_user: Option<bool>,
    /// Whether each approval must be signed with a passkey.
    pub passkey: Option<bool>,
}

impl Approvers {
    /// These settings, with what they leave out taken from wider ones. `operators` and `groups` count as one key.
    #[must_use]
    pub fn over(&self, wider: &Self) -> Self {
        let named = if self.names_anyone() { self } else { wider };
        Self {
            operators: named.operators.clone(),
            groups: named.groups.clone(),
            count: self.count.or(wider.count),
            not_own_user: self.not_own_user.or(wider.not_own_user),
            passkey: self.passkey.or(wider.passkey),
        }
    }

    pub(crate) fn names_anyone(&self) -> bool {
        self.operators.is_some() || self.groups.is_some()
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    /// It counts as a secret, since Slack's is one.
    pub url: Text,
    /// The key that signs each request.
    pub secret: Option<Text>,
    /// Whether the body holds the call's redacted arguments.
    #[serde(default)]
    pub arguments: bool,
}

impl Config {
    pub(crate) fn approvers_of(&self, server: &str, tool: &str) -> Approvers {
        let own = self.servers.get(server).map(|server| server.settings_of(tool, |_| false).approvers);
        own.unwrap_or_default().over(&self.approvals.approvers)
    }

    /// Whether a harness's prompt may answer for this tool. It cannot tell who answers, so nobody must be named or barred.
    pub fn allows_harness_prompt(&self, server: &str, tool: &str) -> bool {
        let approvers = self.approvers_of(server, tool);
        self.approvals.harness_prompt
            && self.servers.get(server).is_some_and(|server| server.builtin)
            && !approvers.names_anyone()
            && approvers.count.is_none_or(|count| count.get() == 1)
            && approvers.not_own_user != Some(true)
            && approvers.passkey != Some(true)
    }

    pub(super) fn approval_secrets(&self) -> impl Iterator<Item = &Text> {
        let webhook = self.approvals.webhook.iter().flat_map(|webhook| webhook.secret.iter().chain([&webhook.url]));
        self.operators.values().filter_map(|operator| operator.token.as_ref()).chain(webhook)
    }
}
