//! What a running gateway does for its journal: signing its end, and removing its start.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use jiff::Timestamp;
use toolgate_core::call::EventKind;
use toolgate_core::config::{Journal, Period};
use toolgate_core::json::Raw;

use super::record::Heading;
use super::summary::{self, BLOCK_RECORDS};
use super::{Entry, Link, Query, Signer, Store};

/// Calls wait for the commit that removes these, so it is kept short, and a pause follows it.
const BLOCKS_AT_ONCE: i64 = 4;
const PAUSE: Duration = Duration::from_millis(100);
const PRUNE_EVERY: Duration = Duration::from_secs(600);
const SHORTEST_PERIOD: Duration = Duration::from_secs(1);

/// The periodic work on a journal: signing checkpoints, and removing expired records.
pub struct Upkeep {
    store: Store,
    signer: Arc<Signer>,
    settings: Journal,
}

impl Upkeep {
    pub fn new(store: Store, signer: Signer, settings: Journal) -> Self {
        Self { store, signer: Arc::new(signer), settings }
    }

    /// Works for as long as it is polled. `exported` gives the last record that a collector has, if there is one.
    pub async fn run(&self, exported: impl Fn() -> Option<i64>) {
        let signing = async {
            loop {
                tokio::time::sleep(self.settings.checkpoint_every.0.max(SHORTEST_PERIOD)).await;
                if self.store.is_healthy() {
                    self.checkpoint();
                }
            }
        };
        let pruning = async {
            while let Some(keep) = self.settings.keep {
                let pruned = self.prune(keep, exported().unwrap_or(i64::MAX)).await;
                let pruned = pruned.inspect_err(|error| tracing::error!("old records are kept: {error:#}"));
                let has_more = pruned.is_ok_and(|removed| removed);
                tokio::time::sleep(if has_more { PAUSE } else { keep.0.clamp(SHORTEST_PERIOD, PRUNE_EVERY) }).await;
            }
        };
        tokio::join!(signing, pruning);
    }

    /// Signs all that was queued before, unless nothing has been since the last checkpoint.
    pub fn checkpoint(&self) {
        self.store.settle(Entry { checkpoint: Some(self.signer.clone()), ..Entry::default() });
    }

    /// Removes the oldest few blocks if they are due, up to record `limit` at most, and says whether it did.
    pub async fn prune(&self, keep: Period, limit: i64) -> anyhow::Result<bool> {
        // A removal that timed out may still be queued.
        self.store.flush().await?;
        let Some(link) = self.last_expired(Timestamp::now().checked_sub(keep.0)?, limit).await? else {
            return Ok(false);
        };
        let mut notice = self.signer.notice(EventKind::Pruned, link);
        notice.fields.set("through_hash", Raw::of(&hex::encode(link.hash)));
        notice.fields.set("keep", Raw::of(&keep.to_string()));
        self.store.remove_through(link, notice).await?;
        Ok(true)
    }

    /// It follows the chain, and not the summaries, so that no sign of tampering is removed.
    async fn last_expired(&self, before: Timestamp, limit: i64) -> anyhow::Result<Option<Link>> {
        let reader = self.store.reader();
        let extent = reader.extent().await?;
        let open = reader.first_open_call().await?.unwrap_or(i64::MAX);
        let most = extent.start.seq.saturating_add(BLOCKS_AT_ONCE * BLOCK_RECORDS);
        let mut query = Query::new(extent.seqs.start..most.min(limit).saturating_add(1).min(open));
        let (mut link, mut expired) = (extent.start, None);
        while let Some(records) = reader.page(&mut query).await? {
            for record in records {
                link = link.followed_by(&record.json);
                // Another replica may have removed these meanwhile.
                if link != record.link && reader.extent().await?.start != extent.start {
                    return Ok(None);
                }
                ensure!(link == record.link, "the chain breaks at record {}; run `toolgate audit verify`", link.seq);
                if Heading::of(&record.json).is_none_or(|heading| heading.time >= before) {
                    return Ok(expired);
                }
                expired = summary::ends_block(link.seq).then_some(link).or(expired);
            }
        }
        Ok(expired)
    }
}
