//! The open connections of a listener, and which of them are closed when there are too many.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::Mutex;
use tokio::task::AbortHandle;

/// Several are closed at a time, so that a flood of new connections does not pay for a search each.
const CLOSED_AT_ONCE: usize = 16;
const STRANGER: u64 = 0;

/// The open connections of one listener.
#[derive(Default)]
pub(crate) struct ClientConnections {
    open: Mutex<HashMap<u64, Arc<ClientConnection>>>,
    /// Counts connections and requests, which puts them in order without a clock.
    ticks: AtomicU64,
}

/// One open connection from a client, and how recently it was used.
pub(crate) struct ClientConnection {
    pub address: SocketAddr,
    requests: AtomicUsize,
    last_used: AtomicU64,
    /// Identifies the agent that last authenticated on this connection.
    agent: AtomicU64,
    task: Mutex<Option<AbortHandle>>,
}

/// A connection's entry in `ClientConnections`. Dropping it removes the entry.
pub(crate) struct ConnectionGuard {
    connections: Arc<ClientConnections>,
    id: u64,
    pub connection: Arc<ClientConnection>,
}

/// A request in progress, which keeps its connection from being closed as idle.
pub(crate) struct RequestGuard(pub Arc<ClientConnection>);

impl ClientConnections {
    /// `None` when there are `most` already, and all are in use.
    pub(crate) fn add(self: &Arc<Self>, address: SocketAddr, most: usize) -> Option<ConnectionGuard> {
        let mut open = self.open.lock();
        if open.len() >= most {
            for id in idlest(&open, most.div_ceil(CLOSED_AT_ONCE)) {
                open.remove(&id).and_then(|connection| connection.task.lock().take()).inspect(AbortHandle::abort);
            }
        }
        if open.len() >= most {
            return None;
        }
        let id = self.ticks.fetch_add(1, Relaxed);
        let connection = Arc::new(ClientConnection {
            address,
            requests: AtomicUsize::new(0),
            last_used: AtomicU64::new(id),
            agent: AtomicU64::new(STRANGER),
            task: Mutex::default(),
        });
        open.insert(id, connection.clone());
        Some(ConnectionGuard { connections: self.clone(), id, connection })
    }
}

/// Idle connections of whoever has most of them, the longest idle first. Unauthenticated clients count as one.
fn idlest(open: &HashMap<u64, Arc<ClientConnection>>, count: usize) -> Vec<u64> {
    let mut by_agent = HashMap::<_, Vec<_>>::new();
    for (id, connection) in open.iter().filter(|(_, connection)| connection.requests.load(Relaxed) == 0) {
        by_agent.entry(connection.agent.load(Relaxed)).or_default().push((connection.last_used.load(Relaxed), *id));
    }
    let mut idle = by_agent.into_values().max_by_key(Vec::len).unwrap_or_default();
    idle.sort_unstable();
    idle.iter().take(count.min(idle.len().div_ceil(2))).map(|(_, id)| *id).collect()
}

impl ConnectionGuard {
    pub(crate) fn begin_request(&self) -> RequestGuard {
        self.connection.requests.fetch_add(1, Relaxed);
        self.connection.last_used.store(self.connections.ticks.fetch_add(1, Relaxed), Relaxed);
        RequestGuard(self.connection.clone())
    }

    pub(crate) fn has_had_a_request(&self) -> bool {
        self.connection.last_used.load(Relaxed) != self.id
    }
}

impl Drop for ConnectionGuard {
    fn drop(&mut self) {
        self.connections.open.lock().remove(&self.id);
    }
}

impl ClientConnection {
    pub(crate) fn served_by(&self, task: AbortHandle) {
        *self.task.lock() = Some(task);
    }

    pub(crate) fn used_by(&self, agent: u64) {
        self.agent.store(agent, Relaxed);
    }
}

impl Drop for RequestGuard {
    fn drop(&mut self) {
        self.0.requests.fetch_sub(1, Relaxed);
    }
}
