//! Checking the journal's signed approvals against the calls that it records, with no gateway.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::ApprovalSubject;
use super::webauthn::SignedAssertion;
use crate::call::{CallId, Decided, EventKind};
use crate::config::Config;

/// Far more than a gateway keeps open. The oldest are forgotten first.
const MAX_OPEN: usize = 1 << 20;

/// Checks the signed approvals in a journal. It must be given every record, in order.
pub struct SignatureChecker<'a> {
    config: Option<&'a Config>,
    /// The last `requested` record, which a `held` that opens an approval follows at once.
    requested: Vec<u8>,
    digests: BTreeMap<CallId, [u8; 32]>,
    /// Whether the start of the journal is gone, and with it perhaps a call whose approval is left.
    is_pruned: bool,
    last_seq: i64,
    /// How many signatures were good.
    pub checked: u64,
    /// Those who signed with a key that the config does not list for them.
    pub unlisted: BTreeSet<String>,
}

/// The members that every journal record has.
#[derive(Deserialize)]
struct RecordHeader {
    seq: i64,
    event: EventKind,
}

/// The members of an `approved` record that its signature is checked with.
#[derive(Deserialize)]
struct ApprovedRecord {
    approval: CallId,
    operator: String,
    digest: String,
    passkey: Option<SignedAssertion>,
}

impl<'a> SignatureChecker<'a> {
    pub fn new(config: Option<&'a Config>) -> Self {
        let (digests, unlisted) = Default::default();
        Self { config, requested: Vec::new(), digests, is_pruned: false, last_seq: 0, checked: 0, unlisted }
    }

    /// The error completes the sentence "record N …".
    pub fn check(&mut self, record: &[u8]) -> Result<(), String> {
        let Ok(RecordHeader { seq, event }) = serde_json::from_slice(record) else { return Ok(()) };
        if seq.checked_sub(1) != Some(self.last_seq) {
            *self = Self { is_pruned: seq > 1, ..Self::new(self.config) };
        }
        self.last_seq = seq;
        match event {
            EventKind::Requested => record.clone_into(&mut self.requested),
            EventKind::Held => drop(self.held(record)),
            EventKind::Approved => return self.approved(record),
            _ => {}
        }
        Ok(())
    }

    /// Notes the digest of a held call. An unreadable record leaves none, so approving that call is an error.
    fn held(&mut self, record: &[u8]) -> Option<()> {
        let Decided { approval, policies, seal, expires, .. } = serde_json::from_slice(record).ok()?;
        let approval = approval?;
        let subject: ApprovalSubject = serde_json::from_slice(&self.requested).ok()?;
        self.digests.insert(approval, subject.digest(approval, &policies, expires?, &seal?));
        if self.digests.len() > MAX_OPEN {
            self.digests.pop_first();
        }
        Some(())
    }

    fn approved(&mut self, record: &[u8]) -> Result<(), String> {
        let unreadable = || "is an approval that cannot be read".to_owned();
        let ApprovedRecord { approval, operator, digest, passkey } =
            serde_json::from_slice(record).map_err(|_| unreadable())?;
        let digest = hex::decode(digest).ok().and_then(|digest| digest.try_into().ok()).ok_or_else(unreadable)?;
        let is_before_all = self.digests.first_key_value().is_none_or(|(first, _)| approval < *first);
        match self.digests.get(&approval) {
            Some(recorded) if *recorded == digest => {}
            Some(_) => return Err("approves another call than the one that is recorded as held".to_owned()),
            None if self.is_pruned && is_before_all => {}
            None => return Err("approves a call that is not recorded as held".to_owned()),
        }
        let Some(signed) = passkey else { return Ok(()) };
        signed.verify(&digest).map_err(|cause| format!("holds a passkey's assertion that is false: {cause}"))?;
        self.checked += 1;
        let listed = self.config.map(|config| config.passkeys_of(&operator)).unwrap_or_default();
        if !listed.iter().any(|passkey| passkey.as_str() == signed.key) && self.unlisted.len() < 1000 {
            self.unlisted.insert(operator);
        }
        Ok(())
    }
}
