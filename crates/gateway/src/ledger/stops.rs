//! What operators have stopped.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use toolgate_core::call::{Caller, Code, Effect, Refusal};

/// The calls that a stop applies to: those that fit every field that is set. With nothing set, every call.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StopScope {
    /// An agent, with all that it has delegated to. A sub-agent is named as `agent/child`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub writes: bool,
    /// Every agent that acts for this user.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
}

/// The time, author and reason of a stop.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stop {
    pub time: Timestamp,
    pub by: String,
    pub reason: Option<String>,
}

/// The stops in force. Calls in flight watch them, and are woken by each change.
#[derive(Default)]
pub(crate) struct Stops(watch::Sender<BTreeMap<StopScope, Stop>>);

impl Stops {
    pub(crate) fn set(&self, scope: StopScope, stop: Stop) {
        self.0.send_modify(|stops| stops.extend([(scope, stop)]));
    }

    /// Applies changes in order, to no stops at all if they are the whole.
    pub(crate) fn absorb(&self, is_whole: bool, changes: Vec<(StopScope, Option<Stop>)>) {
        self.0.send_modify(|stops| {
            if is_whole {
                stops.clear();
            }
            for (scope, stop) in changes {
                match stop {
                    Some(stop) => stops.insert(scope, stop),
                    None => stops.remove(&scope),
                };
            }
        });
    }

    /// Lifts one stop, or all, and gives those that were in force.
    pub(crate) fn lift(&self, scope: Option<&StopScope>) -> Vec<StopScope> {
        let mut lifted = Vec::new();
        self.0.send_if_modified(|stops| {
            lifted = match scope {
                Some(scope) => stops.remove_entry(scope).into_iter().map(|(scope, _)| scope).collect(),
                None => std::mem::take(stops).into_keys().collect(),
            };
            false
        });
        lifted
    }

    pub(crate) fn all(&self) -> Vec<(StopScope, Stop)> {
        self.0.borrow().clone().into_iter().collect()
    }

    /// Whether even the reads of a run's owner are stopped.
    pub(crate) fn covers_run(&self, agent: &str, user: Option<&str>, run: &str) -> bool {
        covering(&self.0.borrow(), &[agent.to_owned()], user, run, Effect::Read).is_some()
    }

    pub(crate) fn refusal(&self, caller: &Caller, effect: Effect) -> Option<Refusal> {
        refusal(&self.0.borrow(), caller, effect)
    }

    pub(crate) async fn wait(&self, caller: &Caller, effect: Effect) -> Refusal {
        let mut stops = self.0.subscribe();
        loop {
            if let Some(refusal) = refusal(&stops.borrow_and_update(), caller, effect) {
                return refusal;
            }
            // The sender is `self`, so it outlives this.
            let _ = stops.changed().await;
        }
    }
}

/// The operator's reason is for the journal, and is not told to an agent that may be hostile.
fn refusal(stops: &BTreeMap<StopScope, Stop>, caller: &Caller, effect: Effect) -> Option<Refusal> {
    if stops.is_empty() {
        return None;
    }
    let agents: Vec<_> = caller.delegators().into_iter().chain([caller.name()]).collect();
    let user = caller.user.as_ref().map(|user| user.id.as_str());
    let scope = covering(stops, &agents, user, &caller.run, effect)?;
    let message = format!("The gateway has stopped {scope}. Do not retry: only an operator can resume.");
    Some(Refusal::new(Code::Stopped, message))
}

/// A stop that covers such a call. It looks up each scope that could, since there can be many stops.
fn covering(
    stops: &BTreeMap<StopScope, Stop>,
    agents: &[String],
    user: Option<&str>,
    run: &str,
    effect: Effect,
) -> Option<StopScope> {
    let kinds = [(None, false), (Some(run), false), (None, true), (Some(run), true)];
    for agent in agents.iter().map(Some).chain([None]) {
        for user in user.into_iter().map(Some).chain([None]) {
            for (run, writes) in kinds.into_iter().filter(|(_, writes)| !writes || effect != Effect::Read) {
                let (agent, run, user) = (agent.cloned(), run.map(str::to_owned), user.map(str::to_owned));
                let scope = StopScope { agent, run, writes, user };
                if stops.contains_key(&scope) {
                    return Some(scope);
                }
            }
        }
    }
    None
}

impl std::fmt::Display for StopScope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if self.writes { "all writes" } else { "all calls" })?;
        self.agent.iter().try_for_each(|agent| write!(f, " by the agent {agent}"))?;
        self.user.iter().try_for_each(|user| write!(f, " for the user {user}"))?;
        self.run.iter().try_for_each(|run| write!(f, " in the run {run}"))
    }
}
