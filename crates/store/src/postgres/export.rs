//! Which replica sends the journal to the collector.

use std::sync::Arc;

use super::pool::only;
use super::{CALL_TIME, Replica};

/// The job of sending the journal to the collector.
/// One replica has it at a time. Another takes over when that one has no connection, or has been silent for 30 s.
pub struct ExportDuty(pub(crate) Arc<Replica>);

impl ExportDuty {
    /// Stores that the collector has the records up to `sent`, and takes or keeps the duty if it can.
    /// It gives the last record that the collector has from anyone, and whether this replica is to go on from there.
    pub async fn claim(&self, sent: Option<i64>) -> anyhow::Result<(i64, bool)> {
        // A duty that is safe for a while longer is not written again, so an idle fleet writes little.
        let claim = "WITH claimed AS (
                UPDATE toolgate.export SET seq = greatest(seq, $2), replica = $1, until = now() + interval '30 s'
                WHERE CASE WHEN replica = $1 THEN seq < $2 OR until < now() + interval '25 s'
                    ELSE replica IS NULL OR until < now() OR NOT toolgate.is_connected(replica) END
                RETURNING seq
            )
            SELECT least(coalesce((SELECT seq FROM claimed), seq), (SELECT seq FROM toolgate.head)),
                EXISTS (SELECT FROM claimed) OR (replica = $1 AND until >= now() + interval '25 s') IS TRUE
            FROM toolgate.export";
        let row = only(self.0.database.pool.query(CALL_TIME, claim, &[&self.0.id, &sent]).await?)?;
        Ok((row.try_get(0)?, row.try_get(1)?))
    }

    /// Lets another replica try, which may reach the collector when this one does not.
    pub async fn release(&self) -> anyhow::Result<()> {
        let release = "UPDATE toolgate.export SET replica = NULL WHERE replica = $1";
        self.0.database.pool.query(CALL_TIME, release, &[&self.0.id]).await.map(drop)
    }

    pub async fn exported(&self) -> anyhow::Result<i64> {
        Ok(only(self.0.database.pool.query(CALL_TIME, "SELECT seq FROM toolgate.export", &[]).await?)?.try_get(0)?)
    }
}
