//! The grants that operators have made: in memory for calls to read, and in the store for restarts and replicas.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;
use toolgate_core::call::{CallId, Caller, EventKind, GRANT_SPACE, Grant, GrantedGroup, Grantee};
use toolgate_core::config::Config;
use toolgate_core::json::Raw;
use toolgate_store::{Entry, StateChange, Unavailable};

use super::replica::LockKey;
use super::{Ledger, OperatorAction};

const MAX_GRANTS: usize = 10_000;
const MAX_GRANTS_PER_PARTY: usize = 100;

/// The stored grants by whom they are for, the oldest first. Some may have just expired.
#[derive(Default)]
pub(super) struct Grants(watch::Sender<BTreeMap<Grantee, Vec<Grant>>>);

/// Why a grant was not made.
#[derive(Debug, thiserror::Error)]
pub enum GrantError {
    #[error("at most {MAX_GRANTS} grants can be in force, and {MAX_GRANTS_PER_PARTY} for one user or agent")]
    TooMany,
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

impl Grants {
    /// Applies changes by id, to no grants at all if they are the whole.
    pub(super) fn absorb(&self, is_whole: bool, changes: BTreeMap<CallId, Option<Grant>>) {
        self.0.send_if_modified(|grants| {
            if changes.is_empty() && !is_whole {
                return false;
            }
            let before = std::mem::take(grants);
            let kept = before.values().flatten().filter(|grant| !is_whole && !changes.contains_key(&grant.id));
            let mut all: Vec<_> = kept.chain(changes.values().flatten()).cloned().collect();
            all.sort_by_key(|grant| grant.id);
            for grant in all {
                grants.entry(grant.to.clone()).or_default().push(grant);
            }
            *grants != before
        });
    }

    fn select(&self, wanted: impl Fn(&Grant) -> bool) -> Vec<Grant> {
        self.0.borrow().values().flatten().filter(|grant| wanted(grant)).cloned().collect()
    }
}

impl Ledger {
    /// The grants that have not ended, the one that ends first at the top.
    pub fn grants(&self) -> Vec<Grant> {
        let now = self.now();
        let mut grants = self.grants.select(|grant| grant.is_in_force(now));
        grants.sort_by_key(|grant| grant.expires);
        grants
    }

    /// The grants in force for a caller's parties, which this config allows.
    pub fn grants_for(&self, caller: &Caller, config: &Config) -> Vec<GrantedGroup> {
        if config.grantable.is_empty() {
            return Vec::new();
        }
        let (now, grants) = (self.now(), self.grants.0.borrow());
        let own = caller.grantees().filter_map(|party| grants.get(&party)).flatten();
        let in_force = own.filter(|grant| grant.is_in_force(now) && config.is_grantable(&grant.group, &grant.to));
        in_force.map(Grant::granted_group).collect()
    }

    /// The caller with the grants of this moment, unless those are the ones that it has.
    pub(crate) fn with_present_grants(&self, caller: &Caller, config: &Config) -> Option<Caller> {
        let grants = self.grants_for(caller, config);
        if grants == caller.grants {
            return None;
        }
        let mut present = caller.clone();
        present.set_grants(grants);
        (present.grants != caller.grants).then_some(present)
    }

    /// Ends each time that a grant has been made or has ended, on any replica.
    pub(crate) fn grant_changes(&self) -> watch::Receiver<BTreeMap<Grantee, Vec<Grant>>> {
        self.grants.0.subscribe()
    }

    /// A grant counts only once it is on disk. The caller has checked that the config allows it.
    pub async fn grant(
        &self,
        to: Grantee,
        group: String,
        period: Duration,
        act: &OperatorAction,
    ) -> Result<Grant, GrantError> {
        let transaction = self.begin_reserved(|_| lock_keys()).await?;
        let is_full = {
            let grants = self.grants.0.borrow();
            grants.values().map(Vec::len).sum::<usize>() >= MAX_GRANTS
                || grants.get(&to).is_some_and(|own| own.len() >= MAX_GRANTS_PER_PARTY)
        };
        if is_full {
            return Err(GrantError::TooMany);
        }
        let since = self.now();
        let expires = since.checked_add(period).unwrap_or(Timestamp::MAX);
        let reason = self.redactor.text(act.reason.as_deref().unwrap_or_default()).into_owned();
        let grant = Grant { id: CallId::generate(), to, group, since, expires, by: act.by.clone(), reason };
        let notices = vec![act.notice(&self.redactor, EventKind::Granted, &grant.granted_group())];
        let state = vec![StateChange::Put { space: GRANT_SPACE, key: grant.id.to_string(), value: Raw::of(&grant) }];
        transaction.write(Entry { notices, state, durable: true, ..Entry::default() }).on_disk().await?;
        // A replica fetches it like any other's.
        if self.replica.is_none() {
            self.grants.absorb(false, [(grant.id, Some(grant.clone()))].into());
        }
        self.catch_up().await;
        Ok(grant)
    }

    /// Ends the grants in force that are wanted, and gives them.
    pub async fn revoke_grants(
        &self,
        wanted: impl Fn(&Grant) -> bool,
        act: &OperatorAction,
    ) -> Result<Vec<Grant>, Unavailable> {
        self.remove_grants(|grant| wanted(grant) && grant.is_in_force(self.now()), EventKind::GrantRevoked, act).await
    }

    /// Records the end of grants that have run out. No call waits for this: they stopped counting on time.
    pub(crate) async fn tidy_grants(&self) -> Result<(), Unavailable> {
        let is_over = |grant: &Grant| !grant.is_in_force(self.now());
        if !self.grants.select(is_over).is_empty() {
            let act = OperatorAction { by: "toolgate".to_owned(), reason: None };
            self.remove_grants(is_over, EventKind::GrantExpired, &act).await?;
        }
        Ok(())
    }

    async fn remove_grants(
        &self,
        wanted: impl Fn(&Grant) -> bool,
        event: EventKind,
        act: &OperatorAction,
    ) -> Result<Vec<Grant>, Unavailable> {
        let transaction = self.begin(lock_keys).await?;
        let ended = self.grants.select(wanted);
        if ended.is_empty() {
            return Ok(ended);
        }
        self.grants.absorb(false, ended.iter().map(|grant| (grant.id, None)).collect());
        let notices = ended.iter().map(|grant| act.notice(&self.redactor, event, &grant.granted_group())).collect();
        let state = ended.iter().map(|grant| StateChange::Delete { space: GRANT_SPACE, key: grant.id.to_string() });
        let entry = Entry { notices, state: state.collect(), durable: true, ..Entry::default() };
        transaction.write(entry).in_force().await.map(|()| ended)
    }
}

/// The rows are under `Control`, which every admission reads. Nobody waits for that lock, so the one of the approvals
/// makes replicas take turns, and the end of a grant is recorded once.
fn lock_keys() -> Vec<LockKey> {
    vec![LockKey::Approvals, LockKey::Control]
}
