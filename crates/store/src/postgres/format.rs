//! Making the tables, bringing them up to date, and refusing those that this version must not touch.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use tokio_postgres::error::SqlState;

use super::Server;
use super::pool::{Connection, Pool, code, is_outage};

/// Each leads to the next format. One that has been released is never changed.
const MIGRATIONS: [&str; 1] = [include_str!("format-1.sql")];
pub(super) const FORMAT: i32 = MIGRATIONS.len() as i32;

/// A database that is started together with its gateways may need a moment.
const START_TIME: Duration = Duration::from_secs(10);
const CONNECT_TIME: Duration = Duration::from_secs(5);
const MIGRATION_TIME: Duration = Duration::from_secs(60);
/// Replicas that start together migrate one after the other.
const MIGRATION_LOCK: i64 = i64::from_be_bytes(*b"toolgate");

pub(super) async fn prepare(server: &Arc<Server>) -> anyhow::Result<()> {
    let (pool, started) = (Pool::new(server, None, 1, "")?, Instant::now());
    let connection = loop {
        match connect(&pool).await {
            Err(error) if is_outage(&error) && started.elapsed() < START_TIME => {
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
            connected => break connected?,
        }
    };
    pool.within(MIGRATION_TIME, migrate(&connection, &MIGRATIONS)).await
}

/// For a reader, which changes nothing.
pub(super) async fn check(pool: &Pool) -> anyhow::Result<()> {
    let connection = connect(pool).await?;
    match pool.within(CONNECT_TIME, stored(&connection, FORMAT)).await? {
        0 => bail!("there is no journal in it; `toolgate serve` starts one"),
        format => ensure!(format == FORMAT, "it has the older format {format}; `toolgate serve` upgrades it"),
    }
    connection.give_back();
    Ok(())
}

async fn connect(pool: &Pool) -> anyhow::Result<Connection> {
    pool.within(CONNECT_TIME, pool.take()).await.map_err(|error| match code(&error) {
        // The oldest setting that we use is unknown.
        Some(&SqlState::UNDEFINED_OBJECT) => error.context("PostgreSQL 14 or newer is needed"),
        _ => error,
    })
}

async fn migrate(connection: &Connection, migrations: &[&str]) -> anyhow::Result<()> {
    let known = migrations.len() as i32;
    if stored(connection, known).await? == known {
        return Ok(());
    }
    connection.run(&format!("SELECT pg_advisory_lock({MIGRATION_LOCK})")).await?;
    connection.run("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10s'").await?;
    let format = stored(connection, known).await?;
    // A role that was given the schema need not be allowed to make one.
    if connection.query("SELECT FROM pg_namespace WHERE nspname = 'toolgate'", &[]).await?.is_empty() {
        let made = connection.run("CREATE SCHEMA toolgate").await;
        made.context("cannot make the schema `toolgate`; make it for this role, or let the role create schemas")?;
    }
    for migration in migrations.iter().skip(format as usize) {
        connection.run(migration).await.context("cannot make the tables")?;
    }
    connection.run(&format!("UPDATE toolgate.format SET version = {known}; COMMIT")).await
}

/// Zero when there are no tables yet.
async fn stored(connection: &Connection, known: i32) -> anyhow::Result<i32> {
    let tables = "SELECT relname::text FROM pg_class
        WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'toolgate')";
    let tables = connection.query(tables, &[]).await?;
    if tables.is_empty() {
        return Ok(0);
    }
    let foreign = "its schema `toolgate` holds tables that are not toolgate's";
    ensure!(tables.iter().any(|table| table.try_get::<_, &str>(0).is_ok_and(|name| name == "format")), foreign);
    match connection.one("SELECT version FROM toolgate.format", &[]).await?.try_get::<_, i32>(0).context(foreign)? {
        format if format > known => {
            bail!("a newer toolgate wrote it in format {format}, and this one knows format {known}; upgrade toolgate")
        }
        ..=0 => bail!(foreign),
        format => Ok(format),
    }
}
