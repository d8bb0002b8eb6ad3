//! The capacity for requests, streams and bodies, shared so that no caller can take all of it.
//!
//! An agent is refused once it uses as much as remains free. Alone, it can use half, and `n` greedy agents leave
//! one part in `n + 1` for the rest. The users of one agent share its capacity by the same rule.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use toolgate_core::call::Caller;
use toolgate_core::config::Limits;

/// How many bodies of the largest size may be held at once.
const LARGEST_BODIES: usize = 32;
/// How many bodies with the most values may be held at once.
const LARGEST_TREES: usize = 8;

/// One of the limited things that a request uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CapacityKind {
    Requests,
    /// Open streams of notifications, which cost a connection and no work.
    Streams,
    BodyBytes,
    /// The JSON values in bodies.
    Values,
}

impl CapacityKind {
    /// Requests and streams divide the connections between them. With more room than that, one share could fill those.
    fn size(self, limits: &Limits) -> usize {
        let connections = super::listen::possible(limits.connections);
        let requests = limits.requests.get().min(connections.div_ceil(2));
        match self {
            Self::Requests => requests,
            Self::Streams => connections - requests,
            Self::BodyBytes => limits.body.0.saturating_mul(LARGEST_BODIES),
            Self::Values => limits.values.saturating_mul(LARGEST_TREES),
        }
    }
}

/// The error for a request that there is no capacity for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum OverCapacity {
    /// The caller has its share.
    Caller(CapacityKind),
    Gateway(CapacityKind),
}

/// An amount for each `CapacityKind`.
type CapacityAmounts = [usize; 4];

/// The digest of an agent's or a user's name, so that taking capacity allocates nothing.
/// Two names that collided would only share their capacity.
type HolderId = u64;

/// The gateway's capacity for requests, which is shared fairly between agents and their users.
#[derive(Default)]
pub(crate) struct CapacityPool {
    held: Mutex<CapacityUsage>,
    names: foldhash::quality::RandomState,
}

/// The capacity that is in use, in all and by each holder.
#[derive(Default)]
struct CapacityUsage {
    by_all: CapacityAmounts,
    /// Only those who hold something.
    by_holder: HashMap<HolderId, CapacityAmounts>,
}

/// The capacity that one request holds until it ends.
pub(crate) struct CapacityPermit {
    shares: Arc<CapacityPool>,
    pub agent: HolderId,
    user: Option<HolderId>,
    taken: Mutex<CapacityAmounts>,
}

impl CapacityPool {
    /// Sub-agents and delegates take from the room of the agent whose run it is.
    pub(crate) fn permit_for(self: &Arc<Self>, caller: &Caller) -> CapacityPermit {
        let agent = self.names.hash_one(&caller.root().id);
        let user = caller.user.as_ref().map(|user| self.names.hash_one((agent, &user.id)));
        CapacityPermit { shares: self.clone(), agent, user, taken: Mutex::default() }
    }
}

impl CapacityPermit {
    pub(crate) fn take(&self, room: CapacityKind, amount: usize, limits: &Limits) -> Result<(), OverCapacity> {
        let (mut taken, mut held) = (self.taken.lock(), self.shares.held.lock());
        let free = room.size(limits).saturating_sub(of(&held.by_all, room));
        let held_by = |holder| held.by_holder.get(&holder).map_or(0, |amounts| of(amounts, room));
        if amount > free {
            return Err(OverCapacity::Gateway(room));
        }
        let left_to_agent = free.saturating_sub(held_by(self.agent));
        if left_to_agent <= self.user.map_or(0, held_by) {
            return Err(OverCapacity::Caller(room));
        }
        let amounts = only(room, amount);
        change(&mut taken, amounts, usize::saturating_add);
        self.book(&mut held, amounts, usize::saturating_add);
        Ok(())
    }

    /// Makes the request a stream, which may stay open for days.
    pub(crate) fn become_stream(&self, limits: &Limits) -> Result<(), OverCapacity> {
        self.take(CapacityKind::Streams, 1, limits)?;
        let mut taken = self.taken.lock();
        let amounts = only(CapacityKind::Requests, of(&taken, CapacityKind::Requests));
        change(&mut taken, amounts, usize::saturating_sub);
        self.book(&mut self.shares.held.lock(), amounts, usize::saturating_sub);
        Ok(())
    }

    fn book(&self, held: &mut CapacityUsage, amounts: CapacityAmounts, how: fn(usize, usize) -> usize) {
        change(&mut held.by_all, amounts, how);
        for holder in [self.agent].into_iter().chain(self.user) {
            let own = held.by_holder.entry(holder).or_default();
            change(own, amounts, how);
            if *own == CapacityAmounts::default() {
                held.by_holder.remove(&holder);
            }
        }
    }
}

impl Drop for CapacityPermit {
    fn drop(&mut self) {
        let taken = *self.taken.get_mut();
        self.book(&mut self.shares.held.lock(), taken, usize::saturating_sub);
    }
}

fn of(amounts: &CapacityAmounts, room: CapacityKind) -> usize {
    amounts.get(room as usize).copied().unwrap_or(0)
}

fn only(room: CapacityKind, amount: usize) -> CapacityAmounts {
    std::array::from_fn(|index| if index == room as usize { amount } else { 0 })
}

fn change(amounts: &mut CapacityAmounts, by: CapacityAmounts, how: fn(usize, usize) -> usize) {
    amounts.iter_mut().zip(by).for_each(|(amount, by)| *amount = how(*amount, by));
}

#[cfg(test)]
mod tests {
    use toolgate_core::call::Party;

    use super::*;

    /// Every place that this caller can get.
    fn greedy(shares: &Arc<CapacityPool>, agent: &str, user: Option<&str>) -> Vec<CapacityPermit> {
        let party = |id: &str| Party::new(id, Vec::new());
        let (caller, limits) = (
            Caller::new(party(agent), user.map(party)),
            Limits { requests: 96.try_into().unwrap(), ..Limits::default() },
        );
        let permits = std::iter::repeat_with(|| shares.permit_for(&caller));
        permits.take_while(|permit| permit.take(CapacityKind::Requests, 1, &limits).is_ok()).collect()
    }

    #[test]
    fn each_greedy_agent_leaves_half_of_what_it_found() {
        let shares = Arc::default();
        let held = ["a", "b", "c"].map(|agent| greedy(&shares, agent, None));
        assert_eq!(held.each_ref().map(Vec::len), [48, 24, 12]);
        drop(held);
        assert!(shares.held.lock().by_holder.is_empty());
        assert_eq!(greedy(&shares, "c", None).len(), 48);
    }

    #[test]
    fn many_users_get_their_agent_no_more_and_one_cannot_starve_the_next() {
        let shares = Arc::default();
        let held: Vec<_> = (0..100).map(|user| greedy(&shares, "a", Some(&user.to_string()))).collect();
        assert_eq!(held[..3].iter().map(Vec::len).collect::<Vec<_>>(), [32, 11, 4]);
        assert_eq!(held.iter().map(Vec::len).sum::<usize>(), 48);
    }
}
