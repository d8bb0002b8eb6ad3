//! Credentials that an agent mints for its children. The gateway keeps nothing for one.
//!
//! A child carries, sealed, the credential of its first parent, which is checked again on each request. So it has that
//! parent's groups of the moment, and ends with whatever ends the parent.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolgate_core::call::{Caller, SubAgent};
use toolgate_core::config::{Config, Period};
use toolgate_core::json::Raw;
use toolgate_core::text::matches_stars;

use super::{Authenticated, Credentials, Rejection, RootCredential, SealKeys, headers};

const MAX_DEPTH: usize = 4;
const DEFAULT_TTL: Duration = Duration::from_secs(15 * 60);
const MAX_TTL: Period = Period::seconds(8 * 60 * 60);
/// The list travels in a header.
const MAX_TOOLS_BYTES: usize = 4096;
const NO_STORE: &str = "The store cannot be reached, so sub-agents' credentials cannot be made or checked.";

/// The body of `POST /v1/agents`: the sub-agent that an agent asks for.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SubAgentRequest {
    name: String,
    tools: Option<Vec<String>>,
    /// Seconds, or text such as `10m`.
    ttl: Option<Value>,
}

/// A sub-agent that has passed the checks, and that its run has yet to admit.
pub(crate) struct PendingSubAgent<'a> {
    pub child: Caller,
    pub expires: Timestamp,
    root: RootCredential<'a>,
    parent: ParentIdentity,
}

/// The content of a sub-agent's credential, which is encrypted.
#[derive(Serialize, Deserialize)]
struct SubAgentClaims<'a> {
    root: RootCredential<'a>,
    parent: ParentIdentity,
    sub_agents: Vec<SubAgent>,
    run: String,
    epoch: u64,
    expires: Timestamp,
    task: Option<String>,
    versions: BTreeMap<String, String>,
    workspace: Option<String>,
    home: Option<String>,
    #[serde(default)]
    confined: bool,
}

/// The agents and user that the root credential stood for at the minting.
/// A new config may make it stand for someone else.
#[derive(Serialize, Deserialize)]
struct ParentIdentity {
    /// Each with whether it had an entry in the config.
    agents: Vec<(String, bool)>,
    user: Option<String>,
}

impl Credentials {
    /// The child that this request's caller may have.
    pub(crate) async fn pending_child<'a>(
        &self,
        headers: &'a HeaderMap,
        requested_child: SubAgentRequest,
        seals: &SealKeys,
    ) -> Result<PendingSubAgent<'a>, Rejection> {
        let Authenticated { caller, root, expires: parent_expires } = self.prove(headers, seals).await?;
        let expires = Timestamp::now().checked_add(requested_child.ttl()?).unwrap_or(Timestamp::MIN);
        requested_child.check(&caller, &self.config)?;
        let mut child = Arc::unwrap_or_clone(caller);
        child.sub_agents.push(SubAgent { name: requested_child.name, tools: requested_child.tools });
        let parent = ParentIdentity::of(&child, &self.config);
        Ok(PendingSubAgent { child, expires: parent_expires.map_or(expires, |end| end.min(expires)), root, parent })
    }

    pub(super) async fn prove_sub_agent(
        &self,
        sealed: &str,
        headers: &HeaderMap,
        seals: &SealKeys,
    ) -> Result<Authenticated<'static>, Rejection> {
        let content = seals.open(sealed).await.map_err(|_| Rejection::undecided(NO_STORE))?;
        let sealed: SubAgentClaims = content
            .and_then(|content| serde_json::from_slice(&content).ok())
            .ok_or_else(|| Rejection::invalid("This is not a credential that this gateway gave to a sub-agent."))?;
        if sealed.expires <= Timestamp::now() {
            return Err(Rejection::invalid(format!("The sub-agent's credential expired at {:.0}.", sealed.expires)));
        }
        let Authenticated { mut caller, root, .. } = self.authenticate_root(sealed.root).await.map_err(|cause| {
            let message = format!("The credential of the sub-agent's parent does not hold. {}", cause.message);
            Rejection { message, ..cause }
        })?;
        if !sealed.parent.still_fits(&ParentIdentity::of(&caller, &self.config)) {
            return Err(Rejection::invalid("The sub-agent's parent has been removed from the config, or changed."));
        }
        let child = Arc::make_mut(&mut caller);
        (child.sub_agents, child.run, child.epoch) = (sealed.sub_agents, sealed.run, Some(sealed.epoch));
        (child.workspace, child.home) = (sealed.workspace, sealed.home);
        child.confined = sealed.confined && headers::reports_confinement(child, &self.config);
        // A child may work on a task, or with a model, of its own. Otherwise it has its parent's.
        headers::apply(headers, &mut caller, &self.config)?;
        let child = Arc::make_mut(&mut caller);
        child.task = child.task.take().or(sealed.task);
        child.versions = sealed.versions.into_iter().chain(std::mem::take(&mut child.versions)).collect();
        Ok(Authenticated { caller, root, expires: Some(sealed.expires) })
    }
}

impl PendingSubAgent<'_> {
    /// The child's credential, for this one life of its run.
    pub(crate) async fn seal(self, epoch: u64, seals: &SealKeys) -> Result<String, Rejection> {
        let Self { child, expires, root, parent } = self;
        let Caller { sub_agents, run, task, versions, workspace, home, confined, .. } = child;
        let sealed = Raw::of(&SubAgentClaims {
            root,
            parent,
            sub_agents,
            run,
            epoch,
            expires,
            task,
            versions,
            workspace,
            home,
            confined,
        });
        seals.seal(sealed.bytes().to_vec()).await.map_err(|_| Rejection::undecided(NO_STORE))
    }
}

impl SubAgentRequest {
    fn ttl(&self) -> Result<Duration, Rejection> {
        let ttl = match &self.ttl {
            None => Some(DEFAULT_TTL),
            Some(Value::String(text)) => text.parse::<Period>().ok().map(|period| period.0),
            Some(seconds) => seconds.as_u64().map(Duration::from_secs),
        };
        ttl.filter(|ttl| !ttl.is_zero() && *ttl <= MAX_TTL.0).ok_or_else(|| {
            Rejection::malformed(format!("`ttl` is a number of seconds or a time such as `10m`, up to {MAX_TTL}."))
        })
    }

    fn check(&self, parent: &Caller, config: &Config) -> Result<(), Rejection> {
        let is_name = (1..=64).contains(&self.name.len())
            && self.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        if !is_name {
            return Err(Rejection::malformed("`name` has 1 to 64 letters, digits, `.`, `_` or `-`."));
        }
        if config.redactor.holds_token(&self.name) {
            return Err(Rejection::malformed("`name` cannot hold a secret."));
        }
        if parent.sub_agents.len() >= MAX_DEPTH {
            return Err(Rejection::forbidden(format!("Sub-agents go only {MAX_DEPTH} deep.")));
        }
        if Raw::of(&self.tools).bytes().len() > MAX_TOOLS_BYTES {
            return Err(Rejection::malformed(format!("`tools` is longer than {MAX_TOOLS_BYTES} bytes; use `*`.")));
        }
        for tool in self.tools.iter().flatten() {
            let shown = config.redactor.excerpt(tool);
            let server = tool.split_once(['/', ':']).map(|(server, _)| server).or((tool == "*").then_some("*"));
            if !server.is_some_and(|server| config.servers.keys().any(|name| matches_stars(server, name.as_str()))) {
                return Err(Rejection::malformed(format!("`{shown}` in `tools` is not `SERVER/TOOL` for any server.")));
            }
            // A pattern that fits another as text, stars and all, fits all that the other does.
            if !parent.was_given(tool) {
                return Err(Rejection::forbidden(format!("`{shown}` is more than this sub-agent was given itself.")));
            }
        }
        Ok(())
    }
}

impl ParentIdentity {
    fn of(caller: &Caller, config: &Config) -> Self {
        let agents = caller.agents().map(|agent| (agent.id.clone(), config.agents.contains_key(&agent.id)));
        Self { agents: agents.collect(), user: caller.user.as_ref().map(|user| user.id.clone()) }
    }

    fn still_fits(&self, now: &Self) -> bool {
        let mut pairs = self.agents.iter().zip(&now.agents);
        self.user == now.user
            && self.agents.len() == now.agents.len()
            && pairs.all(|((then, was_listed), (now, is_listed))| then == now && (*is_listed || !was_listed))
    }
}
