//! A legacy server's call waits for its answers on one replica, and the client may bring them to another.
//!
//! The two then write to each other through the store, under a key that only the client's ticket leads to.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::TaskTracker;
use toolgate_core::digest;
use toolgate_core::json::{Object, Raw};
use toolgate_store::{Note, NoteSpace, Notes};

use super::rounds::ParkedAddress;
use crate::api::Api;
use crate::identity::Cipher;
use crate::mcp::Interim;
use crate::pipeline::Answer;

pub const SPACE: NoteSpace = NoteSpace { name: "letter", max_per_owner: 4096, max_weight: 4096 };
const POLL: Duration = Duration::from_millis(50);
/// How often the replica that has the call says that it is still there.
const BEAT: Duration = Duration::from_secs(1);
const SILENCE: Duration = Duration::from_secs(10);
const LASTS: Duration = Duration::from_secs(90);

#[derive(Serialize, Deserialize)]
struct Answers {
    /// The start of the names under which the replies come.
    thread: u128,
    responses: Raw,
}

/// What the replica that has the call says of it.
#[derive(Serialize, Deserialize)]
pub enum Word {
    Working,
    Notified {
        method: String,
        params: Raw,
    },
    /// It has these `inputRequests`, and is parked in the same place again.
    Asked(Raw),
    Answered(Box<Answer>),
}

/// The replies to one letter, in order.
struct Thread {
    notes: Notes,
    cipher: Cipher,
    id: u128,
    next: u64,
}

impl Thread {
    fn name(&self, part: impl std::fmt::Display) -> String {
        digest::hex(format!("{} {part}", self.id))
    }

    async fn send(&mut self, word: &Word) -> Option<()> {
        self.next += 1;
        let letter = Note::new(&self.name("all"), self.name(self.next), self.cipher.seal_json(word)?, LASTS);
        self.notes.put(letter).await.ok()
    }
}

fn mailbox(replica: u64) -> String {
    digest::hex(replica.to_string())
}

/// A call that another replica carries on. Dropping it cancels the call.
pub struct Remote {
    pub place: ParkedAddress,
    thread: Thread,
    is_over: bool,
}

impl Remote {
    pub async fn resume(notes: Notes, place: ParkedAddress, responses: Object) -> Option<Self> {
        let thread = Thread { notes, cipher: Cipher::derived(SPACE.name, place.key)?, id: rand::random(), next: 0 };
        let answers = thread.cipher.seal_json(&Answers { thread: thread.id, responses: responses.into() })?;
        let letter = [digest::bytes(place.key).as_slice(), &answers].concat();
        thread.notes.put(Note::new(&mailbox(place.replica), mailbox(place.replica), letter, LASTS)).await.ok()?;
        Some(Self { place, thread, is_over: false })
    }

    /// `None` when the other replica has fallen silent.
    pub async fn next(&mut self) -> Option<Word> {
        self.thread.next += 1;
        let (name, since) = (self.thread.name(self.thread.next), Instant::now());
        while since.elapsed() < SILENCE {
            if let Ok(Some(sealed)) = self.thread.notes.take(&name).await {
                let word = self.thread.cipher.open_json(&sealed)?;
                self.is_over = matches!(word, Word::Asked(_) | Word::Answered(_));
                return Some(word);
            }
            sleep(POLL).await;
        }
        None
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        if let (false, Ok(runtime)) = (self.is_over, tokio::runtime::Handle::try_current()) {
            let (notes, name) = (self.thread.notes.clone(), self.thread.name("cancel"));
            runtime.spawn(async move { notes.put(Note::new(&name, name.clone(), Vec::new(), LASTS)).await });
        }
    }
}

/// Carries on the calls that are parked here. A replica that is ending does so until the last of them is over.
pub async fn read_letters(api: Arc<Api>) -> Option<()> {
    let (mailbox, attended) = (mailbox(api.gate.ledger().replica_id()?), TaskTracker::new());
    while !api.stopping.is_cancelled() || !attended.is_empty() || api.mcp.rounds.has_running() {
        if api.mcp.rounds.has_parked()
            && let Ok(Some(letter)) = api.mcp.letters.take(&mailbox).await
        {
            attended.spawn(attend(api.clone(), letter));
        } else {
            sleep(2 * POLL).await;
        }
    }
    Some(())
}

async fn attend(api: Arc<Api>, letter: Vec<u8>) -> Option<()> {
    let (address, sealed) = letter.split_first_chunk::<32>()?;
    let mut note = api.mcp.rounds.unpark(address)?;
    let (key, parked) = note.value;
    let cipher = Cipher::derived(SPACE.name, key)?;
    let Answers { thread, responses } = cipher.open_json(sealed)?;
    let mut thread = Thread { notes: api.mcp.letters.clone(), cipher, id: thread, next: 0 };
    let mut running = parked.resume().await?;
    running.give_answers(&responses.to_object().ok()?);
    loop {
        let asked = running.open_questions();
        if !asked.is_empty() {
            note.value = (key, running.park());
            api.mcp.rounds.park_note(note);
            return thread.send(&Word::Asked(asked.into())).await;
        }
        let word = match timeout(BEAT, running.interim()).await {
            Err(_) => Word::Working,
            Ok(Some(Interim::Notification { method, params })) => {
                Word::Notified { method, params: api.gate.redactor().json(&params.into()) }
            }
            Ok(Some(Interim::Request { method, params, reply })) => {
                running.keep_question(&method, params, reply);
                continue;
            }
            Ok(None) => {
                let (answer, span) = running.answer()?;
                span.end(answer.body.as_ref().err().map(|refusal| refusal.code.as_str()));
                return thread.send(&Word::Answered(Box::new(answer))).await;
            }
        };
        thread.send(&word).await?;
        if let Ok(Some(_)) = thread.notes.take(&thread.name("cancel")).await {
            return None;
        }
    }
}
