//! The calls that their callers run themselves, until each outcome is reported.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use toolgate_core::call::Caller;
use toolgate_core::policy::state::Holdings;

use super::path::PendingCall;

const MAX_FOR_ONE_CALLER: usize = 1000;
/// The size of all the arguments that are kept, in which every call counts for at least `LEAST_WEIGHT`.
const MAX_WEIGHT: usize = 128 << 20;
const LEAST_WEIGHT: usize = 4 << 10;

/// Dropping one records its outcome as `unknown`.
pub(super) struct Waiting {
    pub pending: PendingCall,
    pub since: Instant,
    pub patience: Duration,
    pub size: usize,
    /// What a hook knows the call by.
    pub alias: Option<String>,
    /// For an MCP call that a hook saw first: the digest that the proxy knows it by.
    pub announced: Option<[u8; 32]>,
}

#[derive(Default)]
pub(super) struct Awaited {
    table: Mutex<Table>,
    /// Spares proxied calls the lock while no hook is in use.
    announced: AtomicUsize,
}

#[derive(Default)]
struct Table {
    /// By `Caller::principal`, so that nobody finds another's call.
    queues: HashMap<String, Queue>,
    weights: Holdings,
}

#[derive(Default)]
struct Queue {
    /// The agent and user, whose sub-agents each have a queue.
    owner: String,
    /// The oldest first.
    calls: VecDeque<Waiting>,
    weight: usize,
}

impl Awaited {
    /// Gives up on overdue calls for as long as the table lives.
    pub fn start() -> Arc<Self> {
        let awaited = Arc::<Self>::default();
        let weak = Arc::downgrade(&awaited);
        tokio::spawn(async move {
            while weak.upgrade().map(|awaited| awaited.give_up(|call| call.since.elapsed() >= call.patience)).is_some()
            {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        });
        awaited
    }

    /// Past a bound, the agent that leaves the most open loses its oldest. So no caller's neglect costs another a call.
    pub fn add(&self, call: Waiting) {
        let (principal, owner) = (call.pending.shaped.caller.principal(), call.pending.shaped.caller.own_run());
        let table = &mut *self.table.lock();
        self.announced.fetch_add(usize::from(call.announced.is_some()), Relaxed);
        let queue = table.queues.entry(principal.clone()).or_insert_with(|| Queue { owner, ..Queue::default() });
        queue.weight += call.weight();
        table.weights.add(&queue.owner, call.weight());
        queue.calls.push_back(call);
        if queue.calls.len() > MAX_FOR_ONE_CALLER {
            self.remove(table, &principal, 0);
        }
        while table.weights.total() > MAX_WEIGHT {
            let heaviest =
                table.queues.iter().max_by_key(|(_, queue)| (table.weights.held_by(&queue.owner), queue.weight));
            let heaviest = heaviest.map(|(principal, _)| principal.clone());
            if heaviest.and_then(|principal| self.remove(table, &principal, 0)).is_none() {
                break;
            }
        }
    }

    /// The newest of this caller's calls that fits.
    pub fn take(&self, caller: &Caller, fits: impl Fn(&Waiting) -> bool) -> Option<Waiting> {
        let principal = caller.principal();
        let table = &mut *self.table.lock();
        let position = table.queues.get(&principal)?.calls.iter().rposition(fits)?;
        self.remove(table, &principal, position)
    }

    pub fn has_announced(&self) -> bool {
        self.announced.load(Relaxed) > 0
    }

    pub fn give_up(&self, on: impl Fn(&Waiting) -> bool) {
        let table = &mut *self.table.lock();
        let lost = table.queues.iter().flat_map(|(principal, queue)| {
            let lost = queue.calls.iter().enumerate().rev().filter(|(_, call)| on(call));
            lost.map(|(position, _)| (principal.clone(), position))
        });
        for (principal, position) in lost.collect::<Vec<_>>() {
            self.remove(table, &principal, position);
        }
    }

    fn remove(&self, table: &mut Table, principal: &str, position: usize) -> Option<Waiting> {
        let queue = table.queues.get_mut(principal)?;
        let call = queue.calls.remove(position)?;
        queue.weight -= call.weight();
        table.weights.remove(&queue.owner, call.weight());
        if queue.calls.is_empty() {
            table.queues.remove(principal);
        }
        self.announced.fetch_sub(usize::from(call.announced.is_some()), Relaxed);
        Some(call)
    }
}

impl Waiting {
    fn weight(&self) -> usize {
        let parts: usize = self.pending.shaped.resources.iter().map(|resource| 512 + resource.id().len()).sum();
        LEAST_WEIGHT.max(self.size + parts)
    }
}
