//! Rounds that any replica can continue. The store has what a ticket stands for, sealed with the ticket itself.

use serde::{Deserialize, Serialize};
use toolgate_core::call::{Call, CallId, Caller};
use toolgate_core::digest;
use toolgate_core::json::Raw;
use toolgate_store::{Note, Notes, Unavailable};

use super::Holder;
use super::elsewhere::Place;
use super::rounds::{LIFETIME, Round, Rounds, Waiting, key_of, new_state, of_server_in};
use crate::identity::Cipher;

const SPACE: &str = "round";
const MAX_FOR_ONE_CALLER: usize = 1000;

#[derive(Serialize, Deserialize)]
struct Stored {
    request: [u8; 32],
    first: CallId,
    run: Option<String>,
    waiting: Kept,
}

#[derive(Serialize, Deserialize)]
enum Kept {
    Server,
    Call(Place),
    Visit,
    Approval,
}

impl Rounds {
    /// Gives the `requestState`, and the note that must be stored before the client gets it.
    pub fn seal_shared(
        &self,
        replica: u64,
        (call, first): (&Call, CallId),
        waiting: Waiting,
        of_server: Option<String>,
    ) -> Option<(Raw, Note)> {
        let round = Round::new(call, first, waiting);
        let (owner, request, run) = (round.holder.principal.clone(), round.request, round.run.clone());
        let waiting = match &round.waiting {
            Waiting::Server => Kept::Server,
            Waiting::Visit => Kept::Visit,
            Waiting::Approval => Kept::Approval,
            Waiting::Elsewhere(place) => Kept::Call(place.clone()),
            Waiting::Call(_) => {
                let key = rand::random();
                self.keep(key, round);
                Kept::Call(Place { replica, key })
            }
        };
        let state = new_state(of_server);
        let key = key_of(&owner, &state);
        let value = Cipher::derived(SPACE, key)?.seal_json(&Stored { request, first, run, waiting })?;
        let note = Note {
            space: SPACE,
            owner,
            names: vec![digest::hex(key)],
            value,
            lasts: LIFETIME,
            most: MAX_FOR_ONE_CALLER,
        };
        Some((Raw::of(&state), note))
    }

    /// As `open`. One replica alone gets the round.
    pub async fn open_shared(
        &self,
        (notes, replica): (Notes, u64),
        caller: &Caller,
        state: &Raw,
    ) -> Result<Option<(Round, Option<Raw>)>, Unavailable> {
        let Ok(state) = state.decode::<String>() else { return Ok(None) };
        let holder = Holder::of(caller);
        let key = key_of(&holder.principal, &state);
        let sealed = notes.take(SPACE, &digest::hex(key)).await?;
        let round = sealed.and_then(|sealed| {
            let Stored { request, first, run, waiting } = Cipher::derived(SPACE, key)?.open_json(&sealed)?;
            let waiting = match waiting {
                Kept::Server => Waiting::Server,
                Kept::Visit => Waiting::Visit,
                Kept::Approval => Waiting::Approval,
                Kept::Call(place) if place.replica == replica => self.take(&place.key)?.waiting,
                Kept::Call(place) => Waiting::Elsewhere(place),
            };
            Some(Round { holder, request, issued: std::time::Instant::now(), first, run, waiting })
        });
        Ok(round.map(|round| (round, of_server_in(&state))))
    }
}
