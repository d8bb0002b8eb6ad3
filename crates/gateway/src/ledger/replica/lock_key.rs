//! The parts of the ledger that replicas lock and fetch one by one.

use toolgate_core::call::Caller;
use toolgate_core::config::WarmUpScope;
use toolgate_core::policy::state::{Meters, is_ahead};
use toolgate_core::policy::{Rulebook, Shaped, ShapedCall};

use super::Replica;
use crate::ledger::Ledger;

/// Names a group of rows that has one lock and one version.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum LockKey {
    Run(String),
    Meter(String),
    /// The warm-up of one agent.
    WarmUp(String),
    /// All approvals, since their caps count them all. Only calls that are held need it.
    Approvals,
    /// A value that the first replica to need it sets for all.
    Agreed(String),
    Stamps,
    /// Stops, grants, and the agents that use hooks.
    Control,
}

impl LockKey {
    /// Every batch reads these, and none waits for their lock before it commits: what is written to them does not
    /// depend on what another replica writes at the same time.
    pub(crate) const COMMON: [Self; 2] = [Self::Stamps, Self::Control];

    pub(crate) fn is_common(&self) -> bool {
        matches!(self, Self::Stamps | Self::Control)
    }

    /// Whether there can be any number of its kind.
    pub(crate) fn is_evictable(&self) -> bool {
        matches!(self, Self::Run(_) | Self::Meter(_))
    }

    /// The name in the store, which must not change. The store locks names that start with `~` last.
    pub(crate) fn name(&self) -> String {
        match self {
            Self::Run(id) => format!("run {id}"),
            Self::Meter(meter) => format!("meter {meter}"),
            Self::WarmUp(agent) => format!("novice {agent}"),
            Self::Approvals => "approvals".to_owned(),
            Self::Agreed(key) => format!("agreed {key}"),
            Self::Stamps => "~stamps".to_owned(),
            Self::Control => "~control".to_owned(),
        }
    }

    /// What opening the caller's run can change.
    pub(crate) fn to_open(rulebook: &Rulebook, caller: &Caller) -> Vec<Self> {
        let meter = Meters::name_to_open(rulebook, caller).map(Self::Meter);
        meter.into_iter().chain([Self::Run(caller.run.clone())]).collect()
    }

    /// What settling a call can change.
    pub(crate) fn to_settle(shaped: &Shaped) -> Vec<Self> {
        let stamps = shaped.leaves_stamps().then_some(Self::Stamps);
        stamps.into_iter().chain([Self::Run(shaped.caller.run.clone())]).collect()
    }
}

impl Ledger {
    /// What admitting a call can change.
    pub(crate) fn keys_to_admit(&self, replica: &Replica, call: &ShapedCall, is_held: bool) -> Vec<LockKey> {
        let (shaped, rulebook) = (call.shaped(), call.rulebook());
        let mut keys = LockKey::to_settle(shaped);
        keys.extend(Meters::names_for(rulebook, shaped).into_iter().map(LockKey::Meter));
        keys.extend(is_held.then_some(LockKey::Approvals));
        for agent in shaped.caller.agents() {
            let warm_up = rulebook.config().agent(&agent.id).warm_up.as_ref();
            // Once an agent has made its reads, only a step of the clock changes its row. So its runs need not wait for each other.
            let is_changing = warm_up.filter(|warm_up| warm_up.of == WarmUpScope::Agent).is_some_and(|warm_up| {
                let novice = self.shared.lock().warm_ups.get(&agent.id).copied();
                novice.is_some_and(|novice| is_ahead(novice.since, self.now()))
                    || replica.versions.lock().stored_reads.get(&agent.id) < Some(&warm_up.reads.unwrap_or(0))
            });
            keys.extend(is_changing.then(|| LockKey::WarmUp(agent.id.clone())));
        }
        keys
    }
}
