//! What a note is, and the bounds of its kind.

use std::time::Duration;

use toolgate_core::call::Caller;

/// One kind of note, and its bounds.
#[derive(Clone, Copy)]
pub struct NoteSpace {
    /// It is stored with each note, so it must not change.
    pub name: &'static str,
    /// An owner with more notes than this loses its oldest.
    pub max_per_owner: usize,
    /// The total weight of the notes that are kept in memory.
    pub max_weight: usize,
}

/// A short-lived value that one request leaves for a later one.
pub struct Note<T> {
    /// It is found by any of these, which must be short.
    pub names: Vec<String>,
    pub value: T,
    pub lifetime: Duration,
    pub owner: String,
    /// Whose share of memory it counts against. Several owners can have one account, as an agent's sub-agents do.
    pub account: String,
    pub weight: usize,
}

impl<T> Note<T> {
    /// A note with one name and a weight of 1, whose owner is its own account.
    pub fn new(owner: &str, name: String, value: T, lifetime: Duration) -> Self {
        Self { names: vec![name], value, lifetime, owner: owner.to_owned(), account: owner.to_owned(), weight: 1 }
    }

    /// A note with a weight of 1 that a caller owns. It counts against the caller's agent and user.
    pub fn of_caller(caller: &Caller, names: Vec<String>, value: T, lifetime: Duration) -> Self {
        Self { names, value, lifetime, owner: caller.principal(), account: caller.own_run(), weight: 1 }
    }
}
