//! The state that calls change, such as runs, rate limits and stamps, and the pure functions that change it.

mod admit;
mod advance;
mod budget;
mod clock;
mod meters;
mod pool_usage;
mod receipts;
mod redacted_key;
mod run;
mod seen;
mod simulator;
mod stamps;
mod warm_up;

use std::collections::HashMap;

pub use admit::{DecideOutcome, Decider};
pub use advance::{AdmitContext, CallChanges};
pub use budget::BudgetLeft;
pub use clock::{ClockStep, ClockTracker, is_ahead, moved_back};
use jiff::Timestamp;
pub use meters::{MeterKind, Meters};
pub use pool_usage::PoolUsage;
pub use receipts::{Receipt, Receipts, WriteEnding};
pub use run::{LabelOrigin, Run, RunCounts};
pub(crate) use seen::SeenValues;
pub use simulator::{SimulatedCall, Simulator};
pub use stamps::{Stamp, Stamps};
pub use warm_up::WarmUpState;

use super::origin::ValueBatch;

/// The state that all runs share: rate limits, stamps and agents' warm-ups.
#[derive(Debug, Default)]
pub struct SharedState {
    pub meters: Meters,
    pub stamps: Stamps,
    /// By agent, for those that warm up once.
    pub warm_ups: HashMap<String, WarmUpState>,
    pub clock: ClockTracker,
}

/// A change that the store keeps as a row of its own, so that a call costs the same in a long run as in a short one.
#[derive(Debug, Clone, PartialEq)]
pub enum Delta {
    /// The run's counts have started afresh.
    Rested,
    /// The run has now made one call this often.
    Repeated { fingerprint: u128, count: u64 },
    /// The run has come across a value to remember.
    Seen { name: String, value: String },
    /// The run has come across values whose origin it keeps.
    Values(Box<ValueBatch>),
    /// An idempotency key's receipt was set or removed.
    Receipt { key: u128, receipt: Option<Box<Receipt>> },
    /// A call has counted against a rate.
    Ticked { meter: String, at: Timestamp },
    /// The tick has left its window.
    Expired { meter: String, at: Timestamp },
    /// A write has left a label on what it wrote.
    Stamped { label: String, key: String, stamp: Stamp },
    /// An agent's warm-up has begun or changed.
    Novice { agent: String, novice: WarmUpState },
}

impl Delta {
    /// Whether other runs see it.
    pub fn is_shared(&self) -> bool {
        !matches!(
            self,
            Self::Rested | Self::Repeated { .. } | Self::Seen { .. } | Self::Values(_) | Self::Receipt { .. }
        )
    }
}
