//! Moving the rows that an older toolgate stored to their present form.

use anyhow::Context;
use toolgate_core::policy::state::{Delta, MeterKind};
use toolgate_store::{Entry, StateChange};

use super::Ledger;
use super::rows::{self, TICK_1};

/// A shared store takes a lock for each meter in a commit.
const ROWS_AT_ONCE: usize = 256;

/// How the name of each kind of meter starts in `TICK_1`.
const METERS_1: [(&str, MeterKind); 4] = [
    ("calls by the agent ", MeterKind::Agent),
    ("calls for the user ", MeterKind::User),
    ("calls of ", MeterKind::Tool),
    ("new runs of the agent ", MeterKind::NewRuns),
];

impl Ledger {
    /// Each row is moved in one commit, so a crash loses none, and replicas may do this at the same time.
    pub(super) async fn migrate(&self) -> anyhow::Result<()> {
        for old in self.store.state(TICK_1, "").await?.chunks(ROWS_AT_ONCE) {
            let mut entry = Entry { durable: true, ..Entry::default() };
            for (key, _) in old {
                let tick = tick_of(key).with_context(|| format!("the stored tick {key:?} cannot be read"))?;
                entry.state.push(rows::of_delta("", tick));
                entry.state.push(StateChange::Delete { space: TICK_1, key: key.clone() });
            }
            self.store.reserve().await?.write(entry).on_disk().await?;
        }
        Ok(())
    }
}

fn tick_of(key: &str) -> anyhow::Result<Delta> {
    let (phrase, at) = rows::parts(key)?;
    let meter = METERS_1.iter().find_map(|(start, kind)| Some(kind.key(phrase.strip_prefix(start)?)));
    Ok(Delta::Ticked { meter: meter.context("it is of no known kind")?, at: at.parse()? })
}
