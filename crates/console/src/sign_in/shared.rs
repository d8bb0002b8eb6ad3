//! Sign-ins that hold on every replica. The store has each one sealed with its own secret.
//!
//! While the store is away, a replica goes by the sessions that it has seen, so that its stop button can be reached.

use std::time::{Duration, Instant};

use http::HeaderMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use toolgate_core::digest;
use toolgate_gateway::identity::Cipher;
use toolgate_store::{Note, Notes};

use super::sessions::{IDLE, LASTS, MAX_FOR_OPERATOR, ids};
use super::{Doorman, LINK_LASTS, Proof};

const SESSION: &str = "session";
const LINK: &str = "link";
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
struct Stored {
    operator: String,
    proof: Proof,
    opened: Timestamp,
}

impl Doorman {
    fn notes(&self) -> Option<Notes> {
        let store = self.gate.ledger().store();
        store.notes().filter(|_| store.is_healthy())
    }

    pub(super) async fn share_session(&self, id: [u8; 32], operator: &str, proof: Proof) -> Option<()> {
        let (notes, owner) = (self.notes()?, operator.to_owned());
        let value = Cipher::derived(SESSION, id)?.seal_json(&Stored {
            operator: owner.clone(),
            proof,
            opened: Timestamp::now(),
        })?;
        let note =
            Note { space: SESSION, owner, names: vec![digest::hex(id)], value, lasts: IDLE, most: MAX_FOR_OPERATOR };
        timeout(PATIENCE, notes.put(note)).await.ok()?.ok()?;
        self.sessions.mark_shared(&id);
        Some(())
    }

    /// Learns whether the request's session has begun or ended on another replica.
    pub async fn refresh_session(&self, headers: &HeaderMap) -> Option<()> {
        let notes = self.notes()?;
        for id in ids(headers) {
            // Anyone can make these up, and must not take the connections that calls need.
            let renewed = async {
                let _turn = self.lookups.acquire().await;
                notes.renew(SESSION, &digest::hex(id), IDLE).await
            };
            let sealed = timeout(PATIENCE, renewed).await.ok()?.ok()?;
            let live = sealed.and_then(|sealed| {
                let Stored { operator, proof, opened } = Cipher::derived(SESSION, id)?.open_json(&sealed)?;
                let age = Duration::try_from(Timestamp::now().duration_since(opened)).unwrap_or_default();
                (age < LASTS).then_some((operator, proof, age))
            });
            match live {
                Some((operator, proof, age)) => {
                    let now = Instant::now();
                    self.sessions.keep(id, &operator, proof, now.checked_sub(age).unwrap_or(now), now);
                    self.sessions.mark_shared(&id);
                }
                None => self.sessions.end_if_shared(&id),
            }
        }
        Some(())
    }

    /// Says whether the session has ended everywhere.
    pub(super) async fn end_session(&self, headers: &HeaderMap) -> bool {
        let Some(notes) = self.gate.ledger().store().notes() else {
            self.sessions.close(headers);
            return true;
        };
        let mut has_ended = true;
        for id in ids(headers) {
            has_ended &= matches!(timeout(PATIENCE, notes.take(SESSION, &digest::hex(id))).await, Ok(Ok(_)));
        }
        self.sessions.close(headers);
        has_ended
    }

    pub(super) async fn share_link(notes: Notes, code: String) {
        let (owner, names) = (LINK.to_owned(), vec![digest::hex(code)]);
        let note = Note { space: LINK, owner, names, value: Vec::new(), lasts: LINK_LASTS, most: 256 };
        if notes.put(note).await.is_err() {
            tracing::warn!("the link to the console could not be stored, so sign in with a token");
        }
    }

    pub(super) async fn spend_shared_link(&self, code: &str) -> Option<()> {
        let _turn = self.lookups.acquire().await;
        self.notes()?.take(LINK, &digest::hex(code)).await.ok()?.map(drop)
    }
}
