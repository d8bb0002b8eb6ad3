//! Questions about all possible calls: whether a change permits anything new, and whether invariants hold.

mod config_keys;
mod cvc5;
mod diff;
mod doubts;
mod example;
mod formula;
mod invariants;
mod model;
mod narrowing;
mod prove;
mod report;
mod schema;
mod search;
mod settings;
mod side;

pub use cvc5::Solver;
pub use diff::diff;
pub use example::Example;
pub use prove::{Invariant, prove};
pub use report::{Change, Diff, Finding, Proof, Proofs, Status};
pub use side::Side;
