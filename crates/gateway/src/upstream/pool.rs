//! Which connection a caller gets.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use toolgate_core::call::Caller;
use toolgate_core::config::Isolation;
use toolgate_core::policy::state::Holdings;

use super::audience::{Audience, Owner};
use super::fault::Fault;
use super::handshake::Terms;
use super::setup::{Endpoint, Setup};
use super::shared::Shared;
use super::slot::Slot;

pub struct Pool {
    setup: Arc<Setup>,
    pub shared: Shared,
    own: Mutex<HashMap<Key, Entry>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    owner: Option<Owner>,
    account: Option<String>,
    legacy_first: bool,
}

struct Entry {
    /// The agent and user who first needed it.
    holder: String,
    slot: Arc<Slot>,
    leases: usize,
    last_used: Instant,
}

/// A slot in use, which is therefore not reaped.
pub struct Lease {
    slot: Arc<Slot>,
    from: Option<(Arc<Pool>, Key)>,
}

impl Pool {
    pub fn new(setup: &Arc<Setup>) -> Arc<Self> {
        Arc::new(Self { setup: Arc::clone(setup), shared: Shared::new(setup), own: Mutex::default() })
    }

    pub async fn lease(self: &Arc<Self>, caller: &Caller, audience: &Audience) -> Result<Lease, Fault> {
        match self.own_lease(caller, audience).await? {
            Some(lease) => Ok(lease),
            None => Ok(Lease { slot: Arc::clone(self.shared.slot_for(audience).await?), from: None }),
        }
    }

    pub async fn lease_to_watch(self: &Arc<Self>, caller: &Caller, session: Option<Arc<str>>) -> Result<Lease, Fault> {
        let has_session = session.is_some();
        let audience =
            Audience { owner: Some(Owner { principal: caller.principal(), session }), ..Audience::default() };
        match self.own_lease(caller, &audience).await? {
            Some(lease) => Ok(lease),
            None => Ok(Lease { slot: Arc::clone(self.shared.slot_to_watch(has_session).await), from: None }),
        }
    }

    /// None for a caller that shares.
    async fn own_lease(self: &Arc<Self>, caller: &Caller, audience: &Audience) -> Result<Option<Lease>, Fault> {
        let setup = &self.setup;
        let account = match &setup.endpoint {
            Endpoint::Http(remote) => remote.account_of(caller).await?,
            Endpoint::Command(_) | Endpoint::Sealed(_) => None,
        };
        let owner = match setup.isolation {
            Isolation::Shared => None,
            Isolation::Agent => Some(Owner { principal: caller.principal(), session: None }),
            Isolation::Session => audience.owner.clone(),
        };
        if owner.is_none() && account.is_none() {
            return Ok(None);
        }
        let is_for_session = owner.as_ref().is_some_and(|owner| owner.session.is_some());
        let legacy_first = is_for_session || self.shared.wants_legacy(audience).await?;
        let capabilities = (is_for_session && audience.revision.is_some()).then(|| audience.capabilities.clone());
        let terms = Terms { account: account.clone(), is_private: owner.is_some(), legacy_first, capabilities };
        // An agent has one child, and so one state, in the era of its first call.
        self.find_or_make(Key { owner, account, legacy_first: legacy_first && setup.is_http() }, caller, terms)
            .map(Some)
    }

    fn find_or_make(self: &Arc<Self>, key: Key, caller: &Caller, terms: Terms) -> Result<Lease, Fault> {
        let mut own = self.own.lock();
        if !own.contains_key(&key) && own.len() >= self.setup.max_instances {
            let mut holdings = Holdings::default();
            for entry in own.values() {
                holdings.add(&entry.holder, 1);
            }
            let idle = own.iter().filter(|(_, entry)| entry.leases == 0);
            let oldest = idle.min_by_key(|(_, entry)| (Reverse(holdings.held_by(&entry.holder)), entry.last_used));
            let Some(oldest) = oldest.map(|(key, _)| key.clone()) else {
                return Err(Fault::Failed(format!("has all of its {} instances in use (`max_instances`)", own.len())));
            };
            tracing::warn!(
                "server `{}` is at `max_instances`, so the longest idle one is ended of the agent that has most",
                self.setup.name
            );
            own.remove(&oldest);
        }
        let entry = own.entry(key.clone()).or_insert_with(|| {
            let slot = Slot::new(&self.setup, terms, false);
            let reaper = Arc::clone(self).reap(key.clone());
            tokio::spawn(slot.ended.clone().run_until_cancelled_owned(reaper));
            Entry { holder: caller.own_run(), slot, leases: 0, last_used: Instant::now() }
        });
        entry.leases += 1;
        Ok(Lease { slot: Arc::clone(&entry.slot), from: Some((Arc::clone(self), key)) })
    }

    async fn reap(self: Arc<Self>, key: Key) {
        let idle = self.setup.idle.max(Duration::from_millis(100));
        let mut due = Instant::now() + idle;
        loop {
            sleep_until(due).await;
            let mut own = self.own.lock();
            let Some(entry) = own.get(&key) else { return };
            due = if entry.leases > 0 { Instant::now() } else { entry.last_used } + idle;
            if due <= Instant::now() {
                own.remove(&key);
                return;
            }
        }
    }

    pub fn end_session(&self, session: &str) {
        let is_its = |key: &Key| key.owner.as_ref().is_some_and(|owner| owner.session.as_deref() == Some(session));
        self.own.lock().retain(|key, _| !is_its(key));
    }

    pub fn slots(&self) -> Vec<Arc<Slot>> {
        let own = self.own.lock();
        own.values().map(|entry| &entry.slot).chain([&self.shared.common, &self.shared.twin]).cloned().collect()
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.slot.ended.cancel();
    }
}

impl std::ops::Deref for Lease {
    type Target = Arc<Slot>;

    fn deref(&self) -> &Arc<Slot> {
        &self.slot
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((pool, key)) = &self.from
            && let Some(entry) = pool.own.lock().get_mut(key).filter(|entry| Arc::ptr_eq(&entry.slot, &self.slot))
        {
            entry.leases -= 1;
            entry.last_used = Instant::now();
        }
    }
}
