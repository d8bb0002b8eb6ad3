//! What calls leave behind, and the pure functions that advance it.

mod admit;
mod advance;
mod budget;
mod clock;
mod holdings;
mod meters;
mod receipts;
mod run;
mod seen;
mod simulator;
mod stamps;
mod veil;
mod warm_up;

use std::collections::HashMap;

pub use admit::{Decider, RunStep};
pub use advance::{Moment, Step};
pub use budget::BudgetLeft;
pub use clock::{ClockStep, ClockSteps, is_ahead, moved_back};
pub use holdings::Holdings;
use jiff::Timestamp;
pub use meters::{MeterKind, Meters};
pub use receipts::{Ending, Receipt, Receipts};
pub use run::{Counts, Origin, Run};
pub use seen::{Memories, Seen};
pub use simulator::{Simulated, Simulator};
pub use stamps::{Stamp, Stamps};
pub use warm_up::Novice;

/// What runs have in common.
#[derive(Debug, Default)]
pub struct Shared {
    pub meters: Meters,
    pub stamps: Stamps,
    /// By agent, for those that warm up once.
    pub novices: HashMap<String, Novice>,
    pub clock: ClockSteps,
}

/// A change that the store keeps as a row of its own, so that a call costs the same in a long run as in a short one.
#[derive(Debug, Clone, PartialEq)]
pub enum Delta {
    /// The run's counts have started afresh.
    Rested,
    Repeated {
        fingerprint: u128,
        count: u64,
    },
    Seen {
        name: String,
        value: String,
    },
    Receipt {
        key: u128,
        receipt: Option<Box<Receipt>>,
    },
    Ticked {
        meter: String,
        at: Timestamp,
    },
    /// The tick has left its window.
    Expired {
        meter: String,
        at: Timestamp,
    },
    Stamped {
        label: String,
        key: String,
        stamp: Stamp,
    },
    Novice {
        agent: String,
        novice: Novice,
    },
}

impl Delta {
    /// Whether other runs see it.
    pub fn is_shared(&self) -> bool {
        !matches!(self, Self::Rested | Self::Repeated { .. } | Self::Seen { .. } | Self::Receipt { .. })
    }
}
