//! Calls that their callers run themselves. Any replica may get the report, so they wait for it in the store.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use toolgate_core::call::{About, Call, CallId, Caller, Code, Decision, Refusal};
use toolgate_core::json::{Object, Raw};
use toolgate_core::{digest, redact};
use toolgate_store::{Entry, Note, Unavailable};

use super::follow::POLL;
use crate::ledger::{Ledger, OpenCall, Witness, journal_unavailable, rows};

const SPACE: &str = "awaited";
const MAX_FOR_ONE_CALLER: usize = 1000;

/// What an open call is found by.
#[derive(Clone, Copy)]
pub enum Handle<'a> {
    Call(CallId),
    /// A hook's name for it.
    Alias(&'a str),
    /// The digest by which the proxy knows a call that a hook saw first.
    Announced([u8; 32]),
}

impl Handle<'_> {
    /// It includes the caller, so that nobody finds another's call.
    fn name(self, principal: &str) -> String {
        let (kind, text) = match self {
            Self::Call(call) => ("call", call.to_string()),
            Self::Alias(alias) => ("alias", alias.to_owned()),
            Self::Announced(digest) => ("announced", hex::encode(digest)),
        };
        hex::encode(digest::of_parts([principal, kind, &text]))
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    about: Raw,
    decision: Decision,
    code: Option<Code>,
    caller: Caller,
    server: String,
    method: String,
    /// Without secrets, as in the journal.
    params: Raw,
}

/// An open call that this replica has taken from the store. Dropping it records its outcome as `unknown`.
pub struct Handed {
    pub open: OpenCall,
    pub decision: Decision,
    pub code: Option<Code>,
    /// The call as it was judged, less its secrets.
    pub call: Call,
}

impl Ledger {
    /// Leaves an admitted call to whichever replica hears of it next.
    pub async fn hand_over(
        &self,
        open: OpenCall,
        call: &Call,
        (decision, code): (Decision, Option<Code>),
        handles: &[Handle<'_>],
        lasts: Duration,
    ) -> Result<(), Refusal> {
        let mut params = call.params().clone();
        params.retain(|key| matches!(key, "name" | "uri" | "ref"));
        params.set("arguments", redact::whole_arguments(call.params().get("arguments").unwrap_or(&Raw::EMPTY_OBJECT)));
        let stored = Stored {
            about: Raw::of(open.about()),
            decision,
            code,
            // Claims can be personal, and nothing that follows the decision reads them.
            caller: Caller { claims: Default::default(), ..Caller::clone(&call.caller) },
            server: call.server.clone(),
            method: call.method().to_owned(),
            params: redact::record(&params.into()),
        };
        let owner = call.caller.principal();
        let names = handles.iter().map(|handle| handle.name(&owner)).collect();
        let value = Raw::of(&stored).bytes().to_vec();
        let note = Note { space: SPACE, owner, names, value, lasts, most: MAX_FOR_ONE_CALLER };
        let handed = async {
            if handles.iter().any(|handle| matches!(handle, Handle::Announced(_))) {
                self.make_hooks_known(&call.caller).await?;
            }
            self.store.notes().ok_or(Unavailable)?.put_and_evict(note).await
        };
        match handed.await.map_err(journal_unavailable) {
            Ok(evicted) => {
                for note in evicted {
                    // This records its outcome as `unknown`.
                    drop(self.read_open_call(&note));
                }
                open.leave_open();
                Ok(())
            }
            Err(refusal) => {
                open.fail(&refusal);
                Err(refusal)
            }
        }
    }

    /// The newest of this caller's open calls that has the handle. One replica alone gets it.
    pub async fn take_over(&self, caller: &Caller, handle: Handle<'_>) -> Result<Option<Handed>, Unavailable> {
        let notes = self.store.notes().filter(|_| self.store.is_healthy()).ok_or(Unavailable)?;
        let Some(note) = notes.take(SPACE, &handle.name(&caller.principal())).await? else { return Ok(None) };
        Ok(self.read_open_call(&note))
    }

    fn read_open_call(&self, note: &[u8]) -> Option<Handed> {
        let read = || -> anyhow::Result<Handed> {
            let Stored { about, decision, code, caller, server, method, params } = serde_json::from_slice(note)?;
            let params: Object = params.to_object()?;
            let mut call = Call::new(Arc::new(caller), server, &method, params)?;
            call.decide_only = true;
            let mut open = OpenCall::new(self.store.clone(), Arc::<About>::new(about.decode()?));
            open.witnessed_by(Witness::Nobody);
            Ok(Handed { open, decision, code, call })
        };
        read().inspect_err(|error| tracing::error!("an open call in the store cannot be read: {error:#}")).ok()
    }

    /// Whether a hook may have announced this caller's call to some replica. Other agents' calls are spared the look.
    pub fn may_be_announced(&self, caller: &Caller) -> bool {
        self.replica.as_ref().is_some_and(|replica| replica.hooked.read().contains_key(&caller.root().id))
    }

    /// An agent's very first announcement waits until every replica knows to look for them.
    async fn make_hooks_known(&self, caller: &Caller) -> Result<(), Unavailable> {
        let agent = &caller.root().id;
        let known = self.replica.as_ref().and_then(|replica| replica.hooked.read().get(agent).copied());
        if known.is_none() {
            let entry =
                Entry { state: vec![rows::of_hooked(agent, Timestamp::now())], durable: true, ..Entry::default() };
            self.store.reserve().await?.write(entry).on_disk().await?;
        }
        let passed = known.map_or(Duration::ZERO, |since| Timestamp::now().duration_since(since).unsigned_abs());
        if let Some(left) = (3 * POLL).checked_sub(passed) {
            tokio::time::sleep(left).await;
        }
        Ok(())
    }
}
