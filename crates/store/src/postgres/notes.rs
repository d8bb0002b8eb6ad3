//! Short-lived values that one replica leaves for whichever gets the next request.

use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::pool::Values;
use super::{CALL_TIME, Replica};
use crate::Unavailable;

pub struct Note {
    pub space: &'static str,
    pub owner: String,
    /// It is found by any of these, which must be short.
    pub names: Vec<String>,
    pub value: Vec<u8>,
    pub lasts: Duration,
    /// How many notes its owner may have in this space. The oldest go.
    pub most: usize,
}

#[derive(Clone)]
pub struct Notes(Arc<Replica>);

impl Notes {
    pub(crate) fn new(replica: &Arc<Replica>) -> Self {
        Self(replica.clone())
    }

    pub async fn put(&self, note: Note) -> Result<(), Unavailable> {
        self.put_and_evict(note).await.map(drop)
    }

    /// Gives the values of the owner's notes that had to go before their time.
    pub async fn put_and_evict(&self, note: Note) -> Result<Vec<Vec<u8>>, Unavailable> {
        let Note { space, owner, names, value, lasts, most } = note;
        let put = "WITH oldest AS (
                DELETE FROM toolgate.notes WHERE id = ANY (ARRAY(
                    SELECT id FROM toolgate.notes WHERE owner = $2
                        AND id + 0 <= (SELECT id FROM toolgate.notes WHERE owner = $2 ORDER BY id + 0 DESC OFFSET $6 LIMIT 1)
                    FOR UPDATE SKIP LOCKED))
                RETURNING value, until
            ), added AS (
                INSERT INTO toolgate.notes (space, owner, names, value, until)
                VALUES ($1, $2, $3, $4, now() + make_interval(secs => $5))
            )
            SELECT value FROM oldest WHERE until > now()";
        let owner = Sha256::digest(format!("{space}\n{owner}")).to_vec();
        let others = i64::try_from(most.saturating_sub(1)).unwrap_or(i64::MAX);
        self.values(put, &[&space, &owner, &names, &value, &lasts.as_secs_f64(), &others]).await
    }

    /// The newest note with this name, which nobody else then gets.
    pub async fn take(&self, space: &str, name: &str) -> Result<Option<Vec<u8>>, Unavailable> {
        // The sum and the function keep the planner from any index but that of the names.
        let take = "DELETE FROM toolgate.notes WHERE id = (
                SELECT id FROM toolgate.notes WHERE space = $1 AND names @> ARRAY[$2::text] AND until > clock_timestamp()
                ORDER BY id + 0 DESC LIMIT 1 FOR UPDATE
            ) RETURNING value";
        self.value(take, &[&space, &name]).await
    }

    /// Reads the newest note with this name, and makes it last this long from now.
    pub async fn renew(&self, space: &str, name: &str, lasts: Duration) -> Result<Option<Vec<u8>>, Unavailable> {
        let renew = "UPDATE toolgate.notes SET until = now() + make_interval(secs => $3) WHERE id = (
                SELECT max(id + 0) FROM toolgate.notes
                WHERE space = $1 AND names @> ARRAY[$2::text] AND until > clock_timestamp()
            ) RETURNING value";
        self.value(renew, &[&space, &name, &lasts.as_secs_f64()]).await
    }

    async fn value(&self, statement: &str, values: Values<'_>) -> Result<Option<Vec<u8>>, Unavailable> {
        Ok(self.values(statement, values).await?.pop())
    }

    async fn values(&self, statement: &str, values: Values<'_>) -> Result<Vec<Vec<u8>>, Unavailable> {
        let rows = self.0.database.pool.query(CALL_TIME, statement, values).await;
        let found = rows.and_then(|rows| rows.iter().map(|row| Ok(row.try_get::<_, Vec<u8>>(0)?)).collect());
        found.map_err(|error| self.0.unavailable(&error))
    }
}
