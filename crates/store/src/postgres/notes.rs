//! The SQL for notes, which one replica leaves for whichever gets the next request.

use std::time::Duration;

use sha2::{Digest, Sha256};

use super::pool::Values;
use super::{CALL_TIME, Replica};
use crate::Unavailable;
use crate::note::{Note, NoteSpace};

/// The encoded value of the note that was asked for, if there is one.
type NoteLookup = Result<Option<Vec<u8>>, Unavailable>;

impl Replica {
    /// Returns the values of the owner's notes that were evicted before they expired. The new note is always kept.
    pub(crate) async fn put_note(
        &self,
        space: NoteSpace,
        note: Note<Vec<u8>>,
        max_bytes: usize,
    ) -> Result<Vec<Vec<u8>>, Unavailable> {
        let NoteSpace { name: space, max_per_owner, .. } = space;
        let Note { owner, names, value, lifetime, .. } = note;
        let put = "WITH oldest AS (
                DELETE FROM toolgate.notes WHERE id = ANY (ARRAY(
                    SELECT id FROM toolgate.notes WHERE owner = $2
                        AND id + 0 <= (
                            SELECT max(id) FROM (
                                SELECT id, count(*) OVER newer AS notes, sum(octet_length(value)) OVER newer AS bytes
                                FROM toolgate.notes WHERE owner = $2 WINDOW newer AS (ORDER BY id + 0 DESC)
                            ) AS totals WHERE notes > $6 OR bytes > $7)
                    FOR UPDATE SKIP LOCKED))
                RETURNING value, until
            ), added AS (
                INSERT INTO toolgate.notes (space, owner, names, value, until)
                VALUES ($1, $2, $3, $4, now() + make_interval(secs => $5))
            )
            SELECT value FROM oldest WHERE until > now()";
        let owner = Sha256::digest(format!("{space}\n{owner}")).to_vec();
        let room = [max_per_owner.saturating_sub(1), max_bytes.saturating_sub(value.len())];
        let [notes, bytes] = room.map(|room| i64::try_from(room).unwrap_or(i64::MAX));
        self.query_notes(put, &[&space, &owner, &names, &value, &lifetime.as_secs_f64(), &notes, &bytes]).await
    }

    pub(crate) async fn take_note(&self, space: &str, name: &str) -> NoteLookup {
        // The sum and the function keep the planner from any index but that of the names.
        let take = "DELETE FROM toolgate.notes WHERE id = (
                SELECT id FROM toolgate.notes WHERE space = $1 AND names @> ARRAY[$2::text] AND until > clock_timestamp()
                ORDER BY id + 0 DESC LIMIT 1 FOR UPDATE
            ) RETURNING value";
        Ok(self.query_notes(take, &[&space, &name]).await?.pop())
    }

    pub(crate) async fn renew_note(&self, space: &str, name: &str, lifetime: Duration) -> NoteLookup {
        let renew = "UPDATE toolgate.notes SET until = now() + make_interval(secs => $3) WHERE id = (
                SELECT max(id + 0) FROM toolgate.notes
                WHERE space = $1 AND names @> ARRAY[$2::text] AND until > clock_timestamp()
            ) RETURNING value";
        Ok(self.query_notes(renew, &[&space, &name, &lifetime.as_secs_f64()]).await?.pop())
    }

    async fn query_notes(&self, statement: &str, values: Values<'_>) -> Result<Vec<Vec<u8>>, Unavailable> {
        if !self.queue.is_healthy() {
            return Err(Unavailable);
        }
        let rows = self.database.pool.query(CALL_TIME, statement, values).await;
        let found = rows.and_then(|rows| rows.iter().map(|row| Ok(row.try_get::<_, Vec<u8>>(0)?)).collect());
        found.map_err(|error| self.unavailable(&error))
    }
}
