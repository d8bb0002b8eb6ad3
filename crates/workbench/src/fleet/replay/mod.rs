//! The journal judged again under other rules.

mod exact;
mod prechecks;
mod world;

use std::collections::BTreeMap;

pub use exact::Doubt;
pub(super) use exact::Lost;
use serde::Serialize;
use toolgate_core::call::{Code, Decision, DecisionRecord, JournalRecord, RequestRecord};
use toolgate_core::policy::Rulebook;
use world::{Finding, World};

use super::journal::{Journal, Reading, Selection};
use super::tally::{Example, Tally, ToolNames, agent_of};

/// Each decision counts in exactly one of `unchanged`, `flipped`, `inexact` and `standing`.
#[derive(Debug, Default, Serialize)]
pub struct Replay {
    pub rulebook: String,
    pub calls: u64,
    pub unchanged: u64,
    pub flipped: u64,
    pub inexact: u64,
    /// Refused for what no rule decides, such as an operator's stop or a server that was down.
    pub standing: u64,
    /// How many of the calls that were judged exactly the rules allow.
    pub allowed: u64,
    /// The commonest first.
    pub flips: Vec<Flips>,
    /// Flipped calls that are in no row of `flips`, or in one that stands for many unknown tools.
    pub flips_folded: u64,
    pub doubts: Vec<Doubts>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Flip {
    pub was: Decision,
    pub now: Decision,
    pub agent: String,
    pub server: String,
    pub tool: String,
    pub code: Option<Code>,
    pub policies: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Flips {
    #[serde(flatten)]
    pub flip: Flip,
    pub calls: u64,
    pub example: Example,
}

#[derive(Debug, Serialize)]
pub struct Doubts {
    pub cause: Doubt,
    pub calls: u64,
    pub example: Example,
}

/// Runs are rebuilt from every call, and only those selected are counted.
pub async fn replay(
    journal: &Journal,
    rulebook: &Rulebook,
    selection: &Selection,
    progress: impl FnMut(i64),
) -> anyhow::Result<Replay> {
    let mut counter = Counter {
        world: World::new(rulebook, journal.seqs.start > 1),
        selection,
        replay: Replay { rulebook: rulebook.digest().to_owned(), ..Replay::default() },
        names: ToolNames::default(),
        flips: Tally::default(),
        doubts: BTreeMap::new(),
    };
    journal.read(&mut counter, progress).await?;
    let Counter { mut replay, names, flips, doubts, .. } = counter;
    replay.flips_folded = flips.folded + names.folded;
    replay.flips = flips.rows.into_iter().map(|(flip, (calls, example))| Flips { flip, calls, example }).collect();
    replay.flips.sort_by_key(|flips| std::cmp::Reverse(flips.calls));
    replay.doubts = doubts.into_values().collect();
    Ok(replay)
}

struct Counter<'a> {
    world: World<'a>,
    selection: &'a Selection,
    replay: Replay,
    names: ToolNames,
    flips: Tally<Flip, (u64, Example)>,
    doubts: BTreeMap<Doubt, Doubts>,
}

impl Reading for Counter<'_> {
    fn decided(&mut self, request: &RequestRecord, decision: &DecisionRecord) {
        let finding = self.world.judge(request, decision);
        if !self.selection.holds(request) {
            return;
        }
        let was = decision.decision();
        self.replay.calls += 1;
        match finding {
            Finding::Stands => self.replay.standing += 1,
            Finding::Inexact(cause) => {
                self.replay.inexact += 1;
                let new = || Doubts { cause, calls: 0, example: Example::of(request) };
                self.doubts.entry(cause).or_insert_with(new).calls += 1;
            }
            Finding::Judged(verdict) => {
                self.replay.allowed += u64::from(verdict.decision == Decision::Allow);
                if verdict.decision == was {
                    self.replay.unchanged += 1;
                    return;
                }
                self.replay.flipped += 1;
                let ((server, tool), agent, code) = (self.names.of(request), agent_of(request), verdict.code());
                let flip = Flip { was, now: verdict.decision, agent, server, tool, code, policies: verdict.policies };
                self.flips.row(flip, || (0, Example::of(request))).into_iter().for_each(|(calls, _)| *calls += 1);
            }
        }
    }

    fn other(&mut self, record: &JournalRecord) {
        match record {
            JournalRecord::Executed(executed) => self.world.settle(executed),
            JournalRecord::Notice { notice, .. } => self.world.follow(notice),
            JournalRecord::Requested(_) | JournalRecord::Decided(_) => {}
        }
    }
}
