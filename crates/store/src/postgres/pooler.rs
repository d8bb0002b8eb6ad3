//! Telling a connection that has a session to itself from one that a pooler shares out for each transaction.

use anyhow::ensure;
use tokio::task::JoinSet;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, SimpleQueryMessage};

use super::Server;

/// It leaves no setting and no prepared statement behind. The `SET` changes nothing, and is there for poolers such as
/// RDS Proxy, which give a client its own session once it has set something.
const WHICH_SESSION: &str = "SET jit TO DEFAULT; SELECT pg_backend_pid() || ' ' || pg_postmaster_start_time()";

/// Which of two connections asks in turn. A pooler that takes its newest idle session gives both the same one, and a
/// pooler that takes the oldest gives one connection two.
const TURNS: [usize; 8] = [0, 0, 1, 1, 0, 1, 1, 0];

const SHARED: &str = "`store` leads to a connection pooler in transaction or statement mode, such as PgBouncer. \
    toolgate keeps locks and settings in its sessions, so give it the database's direct address, or a pool with \
    `pool_mode = session`. With Neon, remove `-pooler` from the host; with Supabase, use port 5432 in place of 6543";

/// Fails if the server's sessions are shared with other clients.
pub(super) async fn ensure_own_sessions(server: &Server) -> anyhow::Result<()> {
    // Dropping it closes the sockets, also at a deadline.
    let mut connections = JoinSet::new();
    let mut clients = Vec::new();
    for _ in 0..2 {
        match server.config.connect(server.tls.clone()).await {
            Ok((client, connection)) => {
                connections.spawn(connection);
                clients.push(client);
            }
            // An auditor's role may be allowed only one.
            Err(error) if !clients.is_empty() && error.code() == Some(&SqlState::TOO_MANY_CONNECTIONS) => {}
            Err(error) => return Err(error.into()),
        }
    }
    let mut seen = Vec::new();
    for (turn, client) in TURNS.into_iter().filter_map(|turn| Some((turn, clients.get(turn)?))) {
        let session = session_of(client).await?;
        ensure!(seen.iter().all(|(earlier, its)| (*earlier == turn) == (*its == session)), SHARED);
        seen.push((turn, session));
    }
    // Without its client, a connection says goodbye and ends.
    drop(clients);
    while connections.join_next().await.is_some() {}
    Ok(())
}

async fn session_of(client: &Client) -> anyhow::Result<Option<String>> {
    let messages = client.simple_query(WHICH_SESSION).await?;
    Ok(messages.iter().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.try_get(0).ok().flatten().map(str::to_owned),
        _ => None,
    }))
}
