//! Continuing a call that is parked on another replica.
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
use crate::mcp::InterimMessage;
use crate::pipeline::Answer;

pub(crate) const SPACE: NoteSpace = NoteSpace { name: "letter", max_per_owner: 4096, max_weight: 4096 };
const POLL: Duration = Duration::from_millis(50);
/// How often the replica that has the call says that it is still there.
const BEAT: Duration = Duration::from_secs(1);
const SILENCE: Duration = Duration::from_secs(10);
const LASTS: Duration = Duration::from_secs(90);

/// The client's answers, as they are sent to the replica that has the parked call.
#[derive(Serialize, Deserialize)]
struct ResumeMessage {
    /// The start of the names under which the replies come.
    thread: u128,
    responses: Raw,
}

/// A message about a call, from the replica that runs it.
#[derive(Serialize, Deserialize)]
pub(crate) enum RemoteUpdate {
    /// It is still running, and has nothing to say.
    Working,
    /// Its server has sent a notification.
    Notified { method: String, params: Raw },
    /// It has these `inputRequests`, and is parked in the same place again.
    Asked(Raw),
    /// It has ended.
    Answered(Box<Answer>),
}

/// The ordered replies to one `ResumeMessage`, which pass through the store.
struct ReplyChannel {
    notes: Notes,
    cipher: Cipher,
    id: u128,
    next: u64,
}

impl ReplyChannel {
    fn name(&self, part: impl std::fmt::Display) -> String {
        digest::hex(format!("{} {part}", self.id))
    }

    async fn send(&mut self, update: &RemoteUpdate) -> Option<()> {
        self.next += 1;
        let resume_message = Note::new(&self.name("all"), self.name(self.next), self.cipher.seal_json(update)?, LASTS);
        self.notes.put(resume_message).await.ok()
    }
}

fn mailbox(replica: u64) -> String {
    digest::hex(replica.to_string())
}

/// A call that another replica carries on. Dropping it cancels the call.
pub(crate) struct RemoteCall {
    pub location: ParkedAddress,
    thread: ReplyChannel,
    is_over: bool,
}

impl RemoteCall {
    pub(crate) async fn resume(notes: Notes, location: ParkedAddress, responses: Object) -> Option<Self> {
        let cipher = Cipher::derived(SPACE.name, location.key)?;
        let thread = ReplyChannel { notes, cipher, id: rand::random(), next: 0 };
        let answers = thread.cipher.seal_json(&ResumeMessage { thread: thread.id, responses: responses.into() })?;
        let resume_message = [digest::bytes(location.key).as_slice(), &answers].concat();
        let mailbox = mailbox(location.replica);
        thread.notes.put(Note::new(&mailbox, mailbox.clone(), resume_message, LASTS)).await.ok()?;
        Some(Self { location, thread, is_over: false })
    }

    /// `None` when the other replica has fallen silent.
    pub(crate) async fn next(&mut self) -> Option<RemoteUpdate> {
        self.thread.next += 1;
        let (name, since) = (self.thread.name(self.thread.next), Instant::now());
        while since.elapsed() < SILENCE {
            if let Ok(Some(sealed)) = self.thread.notes.take(&name).await {
                let update = self.thread.cipher.open_json(&sealed)?;
                self.is_over = matches!(update, RemoteUpdate::Asked(_) | RemoteUpdate::Answered(_));
                return Some(update);
            }
            sleep(POLL).await;
        }
        None
    }
}

impl Drop for RemoteCall {
    fn drop(&mut self) {
        if let (false, Ok(runtime)) = (self.is_over, tokio::runtime::Handle::try_current()) {
            let (notes, name) = (self.thread.notes.clone(), self.thread.name("cancel"));
            runtime.spawn(async move { notes.put(Note::new(&name, name.clone(), Vec::new(), LASTS)).await });
        }
    }
}

/// Carries on the calls that are parked here. A replica that is ending does so until the last of them is over.
pub(crate) async fn serve_resume_messages(api: Arc<Api>) -> Option<()> {
    let (mailbox, attended) = (mailbox(api.gate.ledger().replica_id()?), TaskTracker::new());
    while !api.stopping.is_cancelled() || !attended.is_empty() || api.mcp.rounds.has_running() {
        if api.mcp.rounds.has_parked()
            && let Ok(Some(resume_message)) = api.mcp.letters.take(&mailbox).await
        {
            attended.spawn(resume_parked(api.clone(), resume_message));
        } else {
            sleep(2 * POLL).await;
        }
    }
    Some(())
}

async fn resume_parked(api: Arc<Api>, resume_message: Vec<u8>) -> Option<()> {
    let (address, sealed) = resume_message.split_first_chunk::<32>()?;
    let mut note = api.mcp.rounds.unpark(address)?;
    let (key, parked) = note.value;
    let cipher = Cipher::derived(SPACE.name, key)?;
    let ResumeMessage { thread, responses } = cipher.open_json(sealed)?;
    let mut thread = ReplyChannel { notes: api.mcp.letters.clone(), cipher, id: thread, next: 0 };
    let mut running = parked.resume().await?;
    running.give_answers(&responses.to_object().ok()?);
    loop {
        let asked = running.open_questions();
        if !asked.is_empty() {
            note.value = (key, running.park());
            api.mcp.rounds.park_note(note);
            return thread.send(&RemoteUpdate::Asked(asked.into())).await;
        }
        let update = match timeout(BEAT, running.interim()).await {
            Err(_) => RemoteUpdate::Working,
            Ok(Some(InterimMessage::Notification { method, params })) => {
                RemoteUpdate::Notified { method, params: api.gate.redactor().json(&params.into()) }
            }
            Ok(Some(InterimMessage::Request { method, params, reply })) => {
                running.keep_question(&method, params, reply);
                continue;
            }
            Ok(None) => {
                let (answer, span) = running.answer()?;
                span.end(answer.body.as_ref().err().map(|refusal| refusal.code.as_str()));
                return thread.send(&RemoteUpdate::Answered(Box::new(answer))).await;
            }
        };
        thread.send(&update).await?;
        if let Ok(Some(_)) = thread.notes.take(&thread.name("cancel")).await {
            return None;
        }
    }
}
