//! The requests in flight on one connection, and finding the owner of a message that names none of them.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot::{self, Receiver};

use super::audience::{Audience, CallOwner};
use super::fault::Fault;
use crate::mcp::Reply;

const MAX_IN_FLIGHT: usize = 4096;
const MAX_REMEMBERED: usize = 256;

/// How long a server may still be working on a cancelled call. It need not say when it has stopped.
const AFTERLIFE: Duration = Duration::from_secs(60);

/// How long one slow reader may hold up other calls, in all, before its notifications are dropped.
const PATIENCE: Duration = Duration::from_secs(1);

/// A server's reply to a request, or the reason why there is none.
pub(crate) type RequestResult = Result<Reply, Fault>;

/// The requests in flight on one connection, and those that were lately cancelled.
#[derive(Default)]
pub(crate) struct PendingRequests {
    open: BTreeMap<u64, PendingRequest>,
    /// Cancelled calls, oldest first, with their principals.
    abandoned: VecDeque<(u64, String, Instant)>,
    /// Until when there may be cancelled calls that `abandoned` had no room for.
    overflowed: Option<Instant>,
    served: PastCallers,
    /// Who was sent each URL elicitation.
    elicitations: VecDeque<(String, CallOwner)>,
    /// The server's own requests that wait for a client, by id. Dropping an entry withdraws the request.
    pub questions: HashMap<String, oneshot::Sender<()>>,
}

/// A request that waits for the server's answer.
struct PendingRequest {
    audience: Arc<Audience>,
    outcome: oneshot::Sender<RequestResult>,
    was_asked: bool,
    delay_caused: Duration,
}

/// The call that a message is for.
pub(crate) struct Recipient {
    pub audience: Arc<Audience>,
    /// Its id, if the message came on a stream that other calls wait on too.
    pub sharing_as: Option<u64>,
}

/// Everyone who has ever called through the connection.
#[derive(Default)]
enum PastCallers {
    #[default]
    Nobody,
    Owner(CallOwner),
    Principal(String),
    Many,
}

impl PendingRequests {
    pub(crate) fn open(&mut self, id: u64, audience: &Arc<Audience>) -> Result<Receiver<RequestResult>, Fault> {
        if self.open.len() >= MAX_IN_FLIGHT {
            return Err(Fault::NotSent(format!("has {MAX_IN_FLIGHT} calls in flight already")));
        }
        if let Some(owner) = &audience.owner {
            self.served = match std::mem::take(&mut self.served) {
                PastCallers::Nobody => PastCallers::Owner(owner.clone()),
                PastCallers::Owner(only) if only == *owner => PastCallers::Owner(only),
                PastCallers::Owner(CallOwner { principal, .. }) | PastCallers::Principal(principal)
                    if principal == owner.principal =>
                {
                    PastCallers::Principal(principal)
                }
                _ => PastCallers::Many,
            };
        }
        let (outcome, receiver) = oneshot::channel();
        let audience = Arc::clone(audience);
        self.open.insert(id, PendingRequest { audience, outcome, was_asked: false, delay_caused: Duration::ZERO });
        Ok(receiver)
    }

    /// Hands a call its answer. A late one shows that the server has finished with a cancelled call.
    pub(crate) fn answer(&mut self, id: u64, reply: Reply) {
        match self.open.remove(&id) {
            Some(open) => drop(open.outcome.send(Ok(reply))),
            None => self.abandoned.retain(|(abandoned, ..)| *abandoned != id),
        }
    }

    /// Fails one call, or all. Each is abandoned in turn when it hears of this.
    pub(crate) fn fail(&mut self, id: Option<u64>, fault: &Fault) {
        for (_, open) in self.open.iter_mut().filter(|(open, _)| id.is_none_or(|id| id == **open)) {
            let _ = std::mem::replace(&mut open.outcome, oneshot::channel().0).send(Err(fault.clone()));
        }
    }

    pub(crate) fn finish(&mut self, id: u64) {
        self.open.remove(&id);
    }

    /// Gives up on a call, and says whether it was still unanswered.
    pub(crate) fn abandon(&mut self, id: u64) -> bool {
        let Some(open) = self.open.remove(&id) else { return false };
        if let Some(owner) = &open.audience.owner {
            if self.abandoned.len() == MAX_REMEMBERED {
                self.overflowed = self.abandoned.pop_front().map(|(.., until)| until);
            }
            self.abandoned.push_back((id, owner.principal.clone(), Instant::now() + AFTERLIFE));
        }
        true
    }

    pub(crate) fn recipient(&self, id: u64) -> Option<Recipient> {
        self.open.get(&id).map(|open| Recipient { audience: Arc::clone(&open.audience), sharing_as: Some(id) })
    }

    pub(crate) fn has_callers(&self) -> bool {
        self.callers().next().is_some()
    }

    /// The call to put a server's request through. Any of one owner's will do, and the newest is the likeliest.
    pub(crate) fn call_to_ask(&mut self, can_answer: impl Fn(&Audience) -> bool) -> Result<Recipient, UnknownOwner> {
        let owner = self.certain_owner()?.clone();
        let calls = self.open.iter_mut().filter(|(_, open)| open.audience.owner.as_ref() == Some(&owner));
        let best = calls.max_by_key(|(id, open)| (can_answer(&open.audience), !open.was_asked, **id));
        let (id, open) = best.ok_or(UnknownOwner::NoCall)?;
        open.was_asked = true;
        Ok(Recipient { audience: Arc::clone(&open.audience), sharing_as: Some(*id) })
    }

    /// The call that a log message belongs to.
    pub(crate) fn call_to_log(&self, is_modern: bool) -> Option<Recipient> {
        // A legacy server may log about any earlier call at any time.
        if !is_modern && matches!(self.served, PastCallers::Many) {
            return None;
        }
        // A session has one log. Without one, each request has its own.
        if self.certain_owner().ok()?.session.is_none() && self.callers().count() > 1 {
            return None;
        }
        let (id, ..) = self.callers().filter(|(_, open, _)| open.audience.interim.is_some()).last()?;
        self.recipient(id)
    }

    /// The session that is the only one to have used the connection.
    pub(crate) fn only_session(&self) -> Option<Arc<str>> {
        match &self.served {
            PastCallers::Owner(owner) => owner.session.clone(),
            _ => None,
        }
    }

    pub(crate) fn remember_elicitation(&mut self, id: String, owner: &CallOwner) {
        if self.elicitations.len() == MAX_REMEMBERED {
            self.elicitations.pop_front();
        }
        if id.len() <= 1024 {
            self.elicitations.push_back((id, owner.clone()));
        }
    }

    pub(crate) fn take_elicitation(&mut self, id: &str) -> Option<CallOwner> {
        let index = self.elicitations.iter().position(|(known, _)| known == id)?;
        self.elicitations.remove(index).map(|(_, owner)| owner)
    }

    /// Counts a wait for one call's reader, and says whether to wait more.
    pub(crate) fn may_keep_waiting(&mut self, id: u64, waited: Duration) -> bool {
        let is_alone = self.open.last_key_value().is_some_and(|(last, _)| *last == id) && self.callers().count() == 1;
        let Some(open) = self.open.get_mut(&id) else { return false };
        if !is_alone {
            open.delay_caused += waited;
        }
        is_alone || open.delay_caused < PATIENCE
    }

    fn callers(&self) -> impl Iterator<Item = (u64, &PendingRequest, &CallOwner)> {
        self.open.iter().filter_map(|(id, open)| Some((*id, open, open.audience.owner.as_ref()?)))
    }

    /// The owner of all calls in flight, unless the server may be working for another principal too.
    fn certain_owner(&self) -> Result<&CallOwner, UnknownOwner> {
        let (.., owner) = self.callers().next().ok_or(UnknownOwner::NoCall)?;
        let now = Instant::now();
        let is_shared = self.callers().any(|(.., other)| other != owner)
            || self.abandoned.iter().any(|(_, principal, until)| *until > now && *principal != owner.principal)
            || (matches!(self.served, PastCallers::Many) && self.overflowed.is_some_and(|until| until > now));
        if is_shared { Err(UnknownOwner::SeveralCallers) } else { Ok(owner) }
    }
}

/// The reason why a server's message cannot be matched to a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum UnknownOwner {
    NoCall,
    SeveralCallers,
}
