//! Agents' own keys.

use std::collections::HashMap;
use std::sync::{Arc, Once};

use anyhow::{Context, bail, ensure};
use subtle::ConstantTimeEq;
use toolgate_core::call::Caller;
use toolgate_core::config::{Agent, Config};
use toolgate_core::digest;
use toolgate_core::redact::Redactor;

/// The agents' keys, by the start of each key's digest.
/// That tells someone who times the lookup nothing about a key.
pub(crate) struct AgentKeys(HashMap<[u8; 8], AgentKey>);

/// One agent's key, as a digest, and the caller that it stands for.
struct AgentKey {
    digest: [u8; 32],
    caller: Arc<Caller>,
    hidden: Once,
}

impl AgentKeys {
    pub(crate) fn new(config: &Config) -> anyhow::Result<Self> {
        let admin_token =
            config.admin.token.as_ref().and_then(|token| token.resolve().ok()).map(|token| digest::bytes(token.trim()));
        let mut keys = HashMap::new();
        for (name, agent) in &config.agents {
            let Some(digest) = key_digest(agent).with_context(|| format!("agents.{name}"))? else {
                if config.issuers.is_empty() {
                    tracing::warn!("the agent {name} has no `key`, so it cannot connect");
                }
                continue;
            };
            ensure!(admin_token != Some(digest), "agents.{name}: its key is the admin token");
            let key = AgentKey { digest, caller: Arc::new(config.caller(name)), hidden: Once::new() };
            if let Some(other) = keys.insert(start_of(&digest), key) {
                bail!("the agents {} and {name} have the same key", other.caller.agent.id);
            }
        }
        Ok(Self(keys))
    }

    pub(crate) fn find(&self, digest: &[u8; 32]) -> Option<&Arc<Caller>> {
        Some(&self.with_digest(digest)?.caller)
    }

    /// The bearer's digest, if it is a key. One that is configured by its digest can be redacted only from now on.
    pub(crate) fn recognise(&self, bearer: &str, redactor: &Redactor) -> Option<[u8; 32]> {
        let key = self.with_digest(&digest::bytes(bearer))?;
        key.hidden
            .call_once(|| redactor.register_rotating(&format!("agent {}", key.caller.agent.id), bearer.to_owned()));
        Some(key.digest)
    }

    fn with_digest(&self, digest: &[u8; 32]) -> Option<&AgentKey> {
        self.0.get(&start_of(digest)).filter(|key| key.digest.ct_eq(digest).into())
    }
}

fn key_digest(agent: &Agent) -> anyhow::Result<Option<[u8; 32]>> {
    match (&agent.key, &agent.key_sha256) {
        (Some(key), None) => {
            let key = key.resolve()?;
            ensure!(!key.trim().is_empty(), "its key is empty");
            Ok(Some(digest::bytes(key.trim())))
        }
        (None, Some(text)) => {
            let mut digest = [0; 32];
            let decoded = hex::decode_to_slice(text.resolve()?.trim(), &mut digest);
            ensure!(decoded.is_ok(), "`key_sha256` must be 64 hexadecimal digits");
            ensure!(digest != digest::bytes(""), "`key_sha256` is the digest of an empty key");
            Ok(Some(digest))
        }
        (Some(_), Some(_)) => bail!("give `key` or `key_sha256`, not both"),
        (None, None) => Ok(None),
    }
}

fn start_of(digest: &[u8; 32]) -> [u8; 8] {
    digest.first_chunk().copied().unwrap_or_default()
}
