//! The calls that their callers run themselves, from their admission until their outcome is reported.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use toolgate_core::call::{Call, CallId, Caller, Code, Decision};
use toolgate_core::digest;
use toolgate_core::json::Raw;
use toolgate_core::policy::{Rulebook, Shaped};
use toolgate_store::{Note, NoteSpace, NoteValue, Notes, Store, Unavailable};

use super::decide_only::PendingReport;
use super::path::PendingCall;
use super::{Answer, Gate};
use crate::ledger::{AnnouncedCall, OpenCall, OutcomeSource, journal_unavailable};

/// A call weighs about as many bytes as it holds, and at least `MIN_WEIGHT`.
const SPACE: NoteSpace = NoteSpace { name: "awaited", max_per_owner: 1000, max_weight: 128 << 20 };
const MIN_WEIGHT: usize = 4 << 10;

/// What an unreported call is found by.
#[derive(Clone)]
pub enum Reference {
    Call(CallId),
    /// A hook's name for it.
    Alias(String),
    /// The digest by which the proxy knows a call that a hook saw first.
    Announced([u8; 32]),
}

pub(super) struct UnreportedCalls {
    notes: Notes<UnreportedCall>,
    /// Each announced call in memory holds a clone, so that they can be counted without a lock.
    announced: Arc<()>,
}

/// Dropping it records its outcome as `unknown`.
struct UnreportedCall {
    open: OpenCall,
    stored: StoredCall,
    /// The call as it was judged. Only memory keeps this, so a call from PostgreSQL is shaped again.
    judged: Option<(Shaped, Arc<Rulebook>)>,
    _announced: Option<Arc<()>>,
}

/// What any replica needs in order to settle a call.
#[derive(Clone, Serialize, Deserialize)]
struct StoredCall {
    about: Raw,
    decision: Decision,
    code: Option<Code>,
    caller: Arc<Caller>,
    server: String,
    method: String,
    params: Raw,
}

impl UnreportedCalls {
    pub(crate) fn new(store: &Store) -> Self {
        Self { notes: store.notes(SPACE), announced: Arc::new(()) }
    }

    /// Records as `unknown` the calls whose reports no other replica can take.
    pub(crate) fn shut_down(&self) {
        self.notes.shut_down();
    }

    /// The newest of this caller's calls that has the reference.
    async fn take(&self, caller: &Caller, reference: &Reference) -> Result<Option<UnreportedCall>, Unavailable> {
        self.notes.take(&reference.name(&caller.principal())).await
    }
}

impl Gate {
    /// Keeps an admitted call until it is reported, arrives at the proxy, or is overdue. An error has failed the call.
    pub(super) async fn keep_unreported(
        &self,
        call: &Call,
        pending: PendingCall,
        references: &[Reference],
    ) -> Result<(), Unavailable> {
        let PendingCall { decision, code, mut open, shaped, rulebook, .. } = pending;
        open.set_outcome_source(OutcomeSource::Nobody);
        let is_announced = references.iter().any(|reference| matches!(reference, Reference::Announced(_)));
        if is_announced && let Err(unavailable) = self.ledger.share_hook_user(&call.caller).await {
            open.fail(&journal_unavailable(unavailable));
            return Err(unavailable);
        }
        // The arguments are held twice: as they were sent, and as they were judged.
        let resources: usize = shaped.resources.iter().map(|resource| 512 + resource.id().len()).sum();
        let weight = MIN_WEIGHT.max(2 * call.params().size_hint() + resources);
        let lifetime = rulebook.config().runs.outcome_wait.0;
        let principal = call.caller.principal();
        let names = references.iter().map(|reference| reference.name(&principal)).collect();
        let _announced = is_announced.then(|| self.unreported.announced.clone());
        let mut params = call.params().clone();
        params.retain(|key| matches!(key, "name" | "uri" | "ref" | "arguments"));
        // This makes a copy. The original would keep the whole body of its request alive.
        let params = params.to_raw();
        let (caller, server, method) = (call.caller.clone(), call.server.clone(), call.method().to_owned());
        let stored = StoredCall { about: Raw::of(open.about()), decision, code, caller, server, method, params };
        let value = UnreportedCall { open, stored, judged: Some((shaped, rulebook)), _announced };
        self.unreported.notes.put(Note { weight, ..Note::of_caller(&call.caller, names, value, lifetime) }).await
    }

    /// Takes the call that a report names.
    pub(super) async fn take_unreported(&self, report: &PendingReport) -> Result<Option<PendingCall>, Unavailable> {
        let Some(found) = self.unreported.take(&report.caller, &report.of).await? else { return Ok(None) };
        let StoredCall { decision, code, caller, server, method, params, .. } = found.stored;
        let (shaped, rulebook) = match found.judged {
            Some(judged) => judged,
            None => {
                let params = params.to_object().unwrap_or_default();
                let Ok(mut call) = Call::new(caller, server, &method, params) else { return Ok(None) };
                call.decide_only = true;
                let snapshot = self.snapshot.load_full();
                (self.shape_settled(&snapshot, &Arc::new(call)).await, snapshot.rulebook.clone())
            }
        };
        Ok(Some(PendingCall { decision, code, open: found.open, shaped, rulebook, claim: None }))
    }

    /// Whether a proxied call is worth looking up. While no hook is in use, a lone gateway takes no lock for this.
    fn may_be_announced(&self, caller: &Caller) -> bool {
        Arc::strong_count(&self.unreported.announced) > 1 || self.ledger.is_shared_hook_user(caller)
    }

    /// Finds the hook's call that announced this one, and makes this one continue it in the hook's run and folders.
    pub(crate) async fn take_announced(&self, call: &mut Call) -> Result<Option<AnnouncedCall>, Answer> {
        let Some(digest) = self.may_be_announced(&call.caller).then(|| call.announcement_digest()).flatten() else {
            return Ok(None);
        };
        // Without the store the call is refused, or it could escape its hook's run.
        let found = Box::pin(self.unreported.take(&call.caller, &Reference::Announced(digest))).await;
        let refused =
            |cause| Answer::refused(CallId::generate(), Decision::Deny, journal_unavailable(cause), &self.redactor);
        let Some(UnreportedCall { open, stored, .. }) = found.map_err(refused)? else { return Ok(None) };
        let announced = AnnouncedCall::new(open, stored.decision, stored.code);
        let caller = Arc::make_mut(&mut call.caller);
        announced.run().clone_into(&mut caller.run);
        caller.adopt_folders(&stored.caller);
        (call.continues, call.is_announced) = (Some(announced.call()), true);
        Ok(Some(announced))
    }
}

impl Reference {
    /// The name of the note. It includes the caller, so that nobody finds another's call.
    fn name(&self, principal: &str) -> String {
        let (kind, text) = match self {
            Self::Call(call) => ("call", call.to_string()),
            Self::Alias(alias) => ("alias", alias.clone()),
            Self::Announced(digest) => ("announced", hex::encode(digest)),
        };
        hex::encode(digest::of_parts([principal, kind, &text]))
    }
}

impl NoteValue for UnreportedCall {
    /// Leaves out secrets, as the journal does.
    fn encode(&self) -> Vec<u8> {
        let mut params = self.stored.params.to_object().unwrap_or_default();
        // One that is not judged came from the store, and is redacted already.
        if let Some((_, rulebook)) = &self.judged {
            let arguments = rulebook.redactor().whole_arguments(params.get("arguments").unwrap_or(&Raw::EMPTY_OBJECT));
            params = rulebook.redactor().fields(&params.with("arguments", arguments).into());
        }
        // Claims can be personal, and nothing that follows the decision reads them.
        let caller = Arc::new(Caller { claims: Default::default(), ..Caller::clone(&self.stored.caller) });
        let stored = StoredCall { caller, params: params.into(), ..self.stored.clone() };
        Raw::of(&stored).bytes().to_vec()
    }

    fn decode(bytes: Vec<u8>, store: &Store) -> Option<Self> {
        let read = || -> anyhow::Result<Self> {
            let stored: StoredCall = serde_json::from_slice(&bytes)?;
            let mut open = OpenCall::new(store.clone(), Arc::new(stored.about.decode()?));
            open.set_outcome_source(OutcomeSource::Nobody);
            Ok(Self { open, stored, judged: None, _announced: None })
        };
        read().inspect_err(|error| tracing::error!("an open call in the store cannot be read: {error:#}")).ok()
    }

    fn release(self, stored: Result<(), Unavailable>) {
        match stored {
            Ok(()) => self.open.leave_open(),
            Err(unavailable) => self.open.fail(&journal_unavailable(unavailable)),
        }
    }
}
