//! What the gate does when grants begin and end.

use std::time::Duration;

use tokio::time::timeout;

use super::Gate;

impl Gate {
    /// Records the grants that run out, and tells clients of each change, since a group decides what they are offered.
    pub(super) async fn follow_grants(&self) {
        let mut changes = self.ledger.grant_changes();
        loop {
            // The store has logged why it failed.
            let _ = self.ledger.tidy_grants().await;
            if timeout(Duration::from_secs(1), changes.changed()).await.is_ok() {
                self.snapshot.load().servers.values().for_each(|served| self.tell_of_new_lists(&served.link.name));
            }
        }
    }
}
