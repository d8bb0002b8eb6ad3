//! Connections. Every use has a deadline, and one that was not seen to end well is never used again.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use deadpool_postgres::{ClientWrapper, Connect, Manager, ManagerConfig, Object, PoolError};
use futures_util::future::BoxFuture;
use tokio::task::JoinHandle;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Config, Error, Row};

use super::{Server, pooler};

/// Our statements are all lookups by key, in tables that grow faster than their statistics. The server must notice a
/// replica whose machine is gone, since that frees its locks.
const SETTINGS: &str = "
    SET default_transaction_isolation = 'read committed'; SET client_min_messages = error;
    SET jit = off; SET plan_cache_mode = force_generic_plan;
    SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET statement_timeout = '30s'; SET idle_session_timeout = 0;
    SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 5;
    SET tcp_user_timeout = 15000;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';";

/// A bounded pool of connections to one server, all with the same settings.
#[derive(Clone)]
pub(super) struct Pool {
    idle: deadpool_postgres::Pool,
    server: Arc<Server>,
}

impl Pool {
    /// Each connection runs `settings` after the common ones, and shows that `replica` lives.
    pub(crate) fn new(server: &Arc<Server>, replica: Option<i64>, size: usize, settings: &str) -> Result<Self> {
        let presence = replica.map(|id| format!("SELECT pg_advisory_lock_shared({}, {});", id >> 31, id & 0x7fff_ffff));
        let setup = [SETTINGS, settings, &presence.unwrap_or_default()].concat();
        let opener = Opener { server: server.clone(), setup };
        let manager = Manager::from_connect(server.config.clone(), opener, ManagerConfig::default());
        Ok(Self { idle: deadpool_postgres::Pool::builder(manager).max_size(size).build()?, server: server.clone() })
    }

    /// The caller bounds the wait.
    pub(crate) async fn take(&self) -> Result<Connection> {
        // Before any setting is made, since it would reach a pooler's other clients.
        let checked =
            self.server.has_own_sessions.get_or_try_init(|| Box::pin(pooler::ensure_own_sessions(&self.server)));
        self.server.explain(checked.await)?;
        let taken = self.idle.get().await.map_err(|error| match error {
            PoolError::Backend(error) => error.into(),
            _ => anyhow!("the store is closed"),
        });
        self.server.explain(taken).map(|client| Connection(Some(client)))
    }

    pub(crate) async fn within<T>(&self, limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::time::timeout(limit, work).await.unwrap_or_else(|_| {
            // The others may lead to the same silent server.
            drop(self.idle.retain(|_, _| false));
            Err(Silence(limit).into())
        })
    }

    /// One statement, as a transaction of its own.
    pub(crate) async fn query(&self, limit: Duration, sql: &str, values: Values<'_>) -> Result<Vec<Row>> {
        self.within(limit, async {
            let connection = self.take().await?;
            let rows = connection.query(sql, values).await?;
            connection.give_back();
            Ok(rows)
        })
        .await
    }

    pub(crate) fn close(&self) {
        self.idle.close();
    }
}

/// The error for a server that did not answer within this time.
#[derive(Debug, thiserror::Error)]
#[error("PostgreSQL did not answer within {} s", .0.as_secs())]
struct Silence(Duration);

pub(super) fn code(error: &anyhow::Error) -> Option<&SqlState> {
    error.downcast_ref::<Error>()?.code()
}

/// Whether waiting may help. A wrong password or certificate will be as wrong in a moment.
pub(super) fn is_outage(error: &anyhow::Error) -> bool {
    let ending = [SqlState::CANNOT_CONNECT_NOW, SqlState::ADMIN_SHUTDOWN, SqlState::CRASH_SHUTDOWN];
    // rustls reports a bad certificate as invalid data.
    let is_of_network = |cause: &std::io::Error| cause.kind() != std::io::ErrorKind::InvalidData;
    error.is::<Silence>()
        || code(error).is_some_and(|code| ending.contains(code))
        || error.downcast_ref().is_some_and(Error::is_closed)
        || error.chain().filter_map(|cause| cause.downcast_ref()).any(is_of_network)
}

/// The values of a statement's parameters.
pub(super) type Values<'a> = &'a [&'a (dyn ToSql + Sync)];

/// A connection that was taken from a pool.
/// Dropping it closes it, which rolls its transaction back.
pub(super) struct Connection(Option<Object>);

impl Connection {
    pub(crate) fn client(&self) -> Result<&ClientWrapper> {
        self.0.as_deref().context("the connection was given back")
    }

    pub(crate) async fn query(&self, sql: &str, values: Values<'_>) -> Result<Vec<Row>> {
        let client = self.client()?;
        Ok(client.query(&client.prepare_cached(sql).await?, values).await?)
    }

    pub(crate) async fn one(&self, sql: &str, values: Values<'_>) -> Result<Row> {
        only(self.query(sql, values).await?)
    }

    pub(crate) async fn run(&self, sql: &str) -> Result<()> {
        Ok(self.client()?.batch_execute(sql).await?)
    }

    /// No transaction may be open on it.
    pub(crate) fn give_back(mut self) {
        self.0 = None;
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

pub(super) fn only(rows: Vec<Row>) -> Result<Row> {
    let only = <[Row; 1]>::try_from(rows).ok().map(|[row]| row);
    only.context("a table of the schema `toolgate` that must have one row does not")
}

/// Opens a pool's connections, and runs the setup statements on each.
struct Opener {
    server: Arc<Server>,
    setup: String,
}

impl Connect for Opener {
    fn connect(&self, _: &Config) -> BoxFuture<'_, Result<(Client, JoinHandle<()>), Error>> {
        Box::pin(async {
            let (client, mut connection) = self.server.config.connect(self.server.tls.clone()).await?;
            // Until it has a task, so that a deadline closes the socket.
            tokio::select! {
                biased;
                done = client.batch_execute(&self.setup) => done?,
                Err(error) = &mut connection => return Err(error),
            }
            // Whoever uses the connection is told when it ends.
            Ok((client, tokio::spawn(async { drop(connection.await) })))
        })
    }
}
