//! Changing one stored value according to what it is now, while nobody else can.

use std::hash::{BuildHasher, RandomState};

use tokio::sync::Mutex;
use toolgate_core::json::Raw;

use crate::{CachedVersion, Entry, SharedRows, Store, Unavailable};

/// The locks of a store that only this process writes. Keys that share one only wait for each other's commits.
pub(crate) struct UpdateLocks {
    hasher: RandomState,
    locks: [Mutex<()>; 64],
}

impl Default for UpdateLocks {
    fn default() -> Self {
        Self { hasher: RandomState::new(), locks: std::array::from_fn(|_| Mutex::new(())) }
    }
}

impl Store {
    /// The committed value under one key.
    pub async fn value(&self, space: &str, key: &str) -> Result<Option<Raw>, Unavailable> {
        let read = tokio::time::timeout(crate::PATIENCE, self.0.reader.state(space, key)).await;
        let values = read.map_err(|_| Unavailable)?.map_err(|error| {
            tracing::debug!("the store cannot be read: {error:#}");
            Unavailable
        })?;
        Ok(values.into_iter().find(|(found, _)| found == key).map(|(_, value)| value))
    }

    /// Commits the entry that `change` makes of a key's value, and says whether it made one.
    /// No other `update` of that key, on any replica, comes between the read and the commit.
    pub async fn update(
        &self,
        space: &str,
        key: &str,
        change: impl FnOnce(Option<Raw>) -> Option<Entry>,
    ) -> Result<bool, Unavailable> {
        let durable = |entry| Entry { durable: true, ..entry };
        if let Some(replica) = &self.0.replica {
            let lock = CachedVersion { lock_key: format!("value {space} {key}"), version: None };
            let (transaction, _) = SharedRows::of(replica).begin(&[lock], &[]).await?;
            let Some(entry) = change(self.value(space, key).await?) else { return Ok(false) };
            return transaction.commit(vec![durable(entry)]).await.map(|_| true);
        }
        let UpdateLocks { hasher, locks } = &self.0.update_locks;
        let _alone = locks.get(hasher.hash_one(key) as usize % locks.len()).ok_or(Unavailable)?.lock().await;
        // An earlier update may have failed, or lost its caller, and still be queued.
        self.flush().await?;
        let Some(entry) = change(self.value(space, key).await?) else { return Ok(false) };
        self.reserve().await?.write(durable(entry)).on_disk().await.map(|()| true)
    }
}
