//! A batch from start to end: lock, fetch what has changed, take the steps, commit.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::oneshot;
use toolgate_core::call::{Detail, Event};
use toolgate_store::{Entry, Known, News, Unavailable};

use super::copies::Freshness;
use super::line::{Access, Batch};
use super::turn::{Invitation, Sitting};
use super::{Lane, Replica};
use crate::ledger::Ledger;

const MAX_READS: usize = 4;

/// The lanes that news were asked of, by name, each with the version that memory had.
type Asked<'a> = HashMap<String, (&'a Lane, Option<i64>)>;

/// Frees the batch's lanes however it ends.
struct Running<'a> {
    ledger: &'a Ledger,
    replica: &'a Replica,
    access: Access,
    sitting: Arc<Sitting>,
    /// Whether memory may hold changes that the store lacks.
    is_ahead: bool,
}

pub async fn run(ledger: Arc<Ledger>, Batch { access, lanes, invites }: Batch) {
    let Some(replica) = &ledger.replica else { return };
    let mut running = Running { ledger: &ledger, replica, access, sitting: Sitting::new(lanes), is_ahead: false };
    let outcome = match access {
        Access::Read => running.read(invites).await,
        Access::Write => running.write(invites).await,
    };
    if outcome.is_ok() {
        running.sitting.conclude(outcome);
    }
}

impl Running<'_> {
    async fn read(&self, invites: Vec<oneshot::Sender<Invitation>>) -> Result<(), Unavailable> {
        self.catch_up(self.ask(self.sitting.lanes.iter().chain(&Lane::COMMON))).await?;
        self.sitting.hold(invites).await.map(drop)
    }

    async fn write(&mut self, invites: Vec<oneshot::Sender<Invitation>>) -> Result<(), Unavailable> {
        // Those who joined the line before the store failed should not each wait to find that out.
        if !self.ledger.store.is_healthy() {
            return Err(Unavailable);
        }
        let (sitting, common) = (self.sitting.clone(), Lane::COMMON);
        let asked = self.ask(sitting.lanes.iter().chain(&common));
        let (locked, read) = (known(&asked, |lane| !lane.is_common()), known(&asked, Lane::is_common));
        let (transaction, news) = self.replica.lanes.begin(&locked, &read).await?;
        self.catch_up(self.absorb(asked.clone(), news)?).await?;

        self.is_ahead = true;
        let entries = sitting.hold(invites).await?;
        let ends = ends_in(&entries);
        let versions = transaction.commit(entries).await.inspect_err(|_| self.ledger.store.settle(ends))?;
        let mut copies = self.replica.copies.lock();
        for (name, version) in versions {
            // Others may have written to a common lane in between, so its rows are fetched like anyone's.
            if let Some((lane, _)) = asked.get(&name).filter(|(lane, _)| !lane.is_common()) {
                copies.set(lane, version);
            }
        }
        self.is_ahead = false;
        Ok(())
    }

    fn ask<'a>(&self, lanes: impl Iterator<Item = &'a Lane>) -> Asked<'a> {
        let mut copies = self.replica.copies.lock();
        lanes.map(|lane| (lane.name(), (lane, copies.version(lane)))).collect()
    }

    async fn catch_up(&self, mut asked: Asked<'_>) -> Result<(), Unavailable> {
        for _ in 0..MAX_READS {
            if !asked.is_empty() {
                let news = self.replica.lanes.read(&known(&asked, |_| true)).await?;
                asked = self.absorb(asked, news)?;
            }
        }
        if asked.is_empty() { Ok(()) } else { Err(Unavailable) }
    }

    /// Brings memory up to the news, and gives what has to be asked again.
    fn absorb<'a>(&self, mut asked: Asked<'a>, all: Vec<News>) -> Result<Asked<'a>, Unavailable> {
        let mut copies = self.replica.copies.lock();
        for news in all {
            let Some((lane, since)) = asked.remove(&news.lane) else { continue };
            match copies.judge(lane, since, &news) {
                Freshness::Known => {}
                Freshness::AskAgain => drop(asked.insert(news.lane, (lane, copies.version(lane)))),
                Freshness::Newer => {
                    if let Err(error) = self.ledger.absorb(lane, news.is_whole, &news.rows) {
                        tracing::error!("{error:#}");
                        copies.spoil(lane);
                        return Err(Unavailable);
                    }
                    copies.set(lane, news.version);
                }
            }
            if let Lane::Novice(agent) = lane
                && copies.version(lane).is_some()
                && let Some(novice) = self.ledger.shared.lock().novices.get(agent)
            {
                copies.set_stored_reads(agent, novice.reads);
            }
        }
        Ok(asked)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let mut line = self.replica.line.lock();
        let mut copies = self.replica.copies.lock();
        if self.is_ahead {
            // A run can stop itself in any step.
            self.sitting.lanes.iter().chain([&Lane::Control]).for_each(|lane| copies.spoil(lane));
        }
        for lane in copies.evict(|lane| line.is_busy(lane)) {
            // With no rows there is none that cannot be read.
            let _ = self.ledger.absorb(&lane, true, &[]);
        }
        let next = line.leave(self.access, &self.sitting.lanes);
        drop((copies, line));
        self.sitting.conclude(Err(Unavailable));
        self.replica.start(next);
    }
}

/// In the order in which all replicas take locks.
fn known(asked: &Asked<'_>, fits: impl Fn(&Lane) -> bool) -> Vec<Known> {
    let fitting = asked.iter().filter(|(_, (lane, _))| fits(lane));
    let mut known: Vec<_> =
        fitting.map(|(name, (_, version))| Known { lane: name.clone(), version: *version }).collect();
    known.sort_unstable_by(|one, other| one.lane.cmp(&other.lane));
    known
}

/// The calls that these entries end. They have run whether or not the commit succeeds, but their runs learn nothing.
fn ends_in(entries: &[Entry]) -> Entry {
    let all = entries.iter().flat_map(|entry| &entry.events);
    let mut events: Vec<Event> = all.filter(|event| matches!(event.detail, Detail::Executed(_))).cloned().collect();
    for event in &mut events {
        if let Detail::Executed(executed) = &mut event.detail {
            executed.labels.clear();
        }
    }
    Entry { events, ..Entry::default() }
}
