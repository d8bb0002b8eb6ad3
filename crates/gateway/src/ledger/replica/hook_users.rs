//! Which agents use hooks. Only their proxied calls pay for a search of the store for an announcement.

use std::time::Duration;

use jiff::Timestamp;
use toolgate_core::call::Caller;
use toolgate_store::{Entry, Unavailable};

use super::follow::POLL;
use crate::ledger::{Ledger, rows};

impl Ledger {
    /// Whether a hook may have announced this caller's call to some replica.
    pub(crate) fn is_shared_hook_user(&self, caller: &Caller) -> bool {
        self.replica.as_ref().is_some_and(|replica| replica.hooked.read().contains_key(&caller.root().id))
    }

    /// Waits until every replica knows to look for this agent's announcements. Only its first ones have to wait.
    pub(crate) async fn share_hook_user(&self, caller: &Caller) -> Result<(), Unavailable> {
        let Some(replica) = &self.replica else { return Ok(()) };
        let agent = &caller.root().id;
        let known = replica.hooked.read().get(agent).copied();
        if known.is_none() {
            let entry =
                Entry { state: vec![rows::of_hooked(agent, Timestamp::now())], durable: true, ..Entry::default() };
            self.store.reserve().await?.write(entry).on_disk().await?;
        }
        let passed = known.map_or(Duration::ZERO, |since| Timestamp::now().duration_since(since).unsigned_abs());
        if let Some(left) = (3 * POLL).checked_sub(passed) {
            tokio::time::sleep(left).await;
        }
        Ok(())
    }
}
