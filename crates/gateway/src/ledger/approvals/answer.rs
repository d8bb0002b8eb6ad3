//! Approving and rejecting held calls, and the passkeys that sign approvals.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use toolgate_core::approval::webauthn::{self, PublicKeyCredential, RelyingParty};
use toolgate_core::approval::{Approval, ApprovalEnding, ApprovalState, GivenApproval, Person, StandingApproval};
use toolgate_core::call::{ApprovalScope, CallId, EventKind};
use toolgate_core::config::{Config, Passkey};
use toolgate_core::digest;
use toolgate_core::json::Raw;
use toolgate_store::{Entry, StateChange, Unavailable};

use super::{ApprovalTable, SIGN_COUNT, close, notice, row};
use crate::ledger::replica::LockKey;
use crate::ledger::{Ledger, OperatorAction};

/// The body of a request in which a person approves a held call.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Consent {
    /// The digest of the call that the person was shown.
    digest: String,
    confirm: Option<String>,
    assertion: Option<PublicKeyCredential>,
    /// Set when it is to cover later calls too.
    #[serde(rename = "for")]
    scope: Option<ApprovalScope>,
}

/// The reason why a person's answer to an approval was not accepted.
#[derive(Debug, thiserror::Error)]
pub enum ApprovalError {
    #[error("there is no approval `{0}`: `toolgate approvals list` shows those that are open")]
    Unknown(String),
    #[error("{0} covers no later calls: `toolgate approvals standing` shows those that do")]
    NotStanding(CallId),
    /// It has been spent, rejected or withdrawn, or has expired.
    #[error("{0}")]
    Closed(String),
    #[error("{0}")]
    Barred(String),
    /// It cannot be taken as things stand.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Journal(#[from] Unavailable),
}

impl ApprovalError {
    /// Why this person cannot approve now, whatever they send.
    pub fn of(approval: &Approval, config: &Config, person: &Person, now: Timestamp) -> Option<Self> {
        let (id, name) = (approval.id, &person.name);
        let counted = || approval.counted(config).into_iter().map(|given| &given.person.name);
        if let Some(closed) = Self::if_closed(approval, config, now) {
            Some(closed)
        } else if let Some(cause) = approval.bars(config, person) {
            Some(Self::Barred(cause))
        } else if approval.state(config, now) == ApprovalState::Approved {
            Some(Self::Conflict(format!("{id} is approved already, and waits for the agent to send the call again")))
        } else if counted().any(|other| other == name) {
            Some(Self::Conflict(format!("`{name}` has approved {id} already, and it needs another person")))
        } else if approval.needs(config).passkey && config.passkeys_of(name).is_empty() {
            Some(Self::Barred(format!("this call needs a passkey, and `operators.{name}.passkeys` lists none")))
        } else if approval.whole_arguments().is_none() {
            Some(Self::Conflict(
                "the gateway has restarted, and had not stored these arguments whole: \
                 the call can be approved once the agent has sent it again. \
                 Replicas pass such arguments on only if they have the same `admin.token`"
                    .to_owned(),
            ))
        } else {
            None
        }
    }

    fn if_closed(approval: &Approval, config: &Config, now: Timestamp) -> Option<Self> {
        let ending = approval.ended.as_ref();
        let fate = match approval.state(config, now) {
            ApprovalState::Pending | ApprovalState::Approved => return None,
            ApprovalState::Expired => format!("expired at {:.0}", approval.expiry()),
            ApprovalState::Withdrawn => {
                "was withdrawn: its run was ended, or a further policy came to hold the call".to_owned()
            }
            ApprovalState::Covered => "is not needed: one for the run or the workspace covers its call".to_owned(),
            ApprovalState::Rejected => format!("was rejected by {}", ending?.by.as_deref().unwrap_or_default()),
            ApprovalState::Spent => format!("was spent by the call {}", ending?.call.unwrap_or(approval.call)),
        };
        Some(Self::Closed(format!("the approval {} {fate}", approval.id)))
    }
}

impl Ledger {
    pub async fn approve(
        &self,
        config: &Config,
        id: CallId,
        (person, act): (Person, OperatorAction),
        Consent { digest, confirm, assertion, scope }: Consent,
    ) -> Result<(), ApprovalError> {
        let assertion = match assertion {
            Some(assertion) => Some((assertion, self.take_challenge(&person.name, Some(id)).await)),
            None => None,
        };
        let transaction = self.begin_reserved(|_| vec![LockKey::Approvals]).await?;
        let written = {
            let table = &mut *self.approvals.table.lock();
            let approval = table.find(id)?;
            ApprovalError::of(approval, config, &person, self.now()).map_or(Ok(()), Err)?;
            let terms = scope.map(|scope| table.terms_for(id, scope, config)).transpose()?;
            let approval = table.find(id)?;
            let (needs, own_digest, tool) = (approval.needs(config), approval.digest(), &approval.subject.tool);
            if digest != hex::encode(own_digest) {
                return Err(ApprovalError::Conflict(format!("the digest is not that of the call that {id} holds")));
            }
            match confirm.as_deref().map(str::trim).filter(|typed| !typed.is_empty()) {
                None if needs.confirm.is_some() => {
                    let message = format!("this call cannot be undone: confirm it by typing `{tool}`");
                    return Err(ApprovalError::Invalid(message));
                }
                Some(typed) if typed != tool && typed != format!("{}/{tool}", approval.subject.server) => {
                    let typed = self.redactor.excerpt(typed);
                    return Err(ApprovalError::Invalid(format!("the tool is `{tool}`, not `{typed}`")));
                }
                _ => {}
            }
            let mut entry = Entry { durable: true, ..Entry::default() };
            let signed = match assertion {
                Some((assertion, challenge)) => {
                    let (challenge, signer) = (challenge?, (person.name.as_str(), config.passkeys_of(&person.name)));
                    let checked = self.site()?.authenticate(assertion, signer, &own_digest, &challenge);
                    let (signed, verified) = checked.map_err(refused)?;
                    table.count_signature(digest::hex(&signed.key), verified.sign_count, &mut entry)?;
                    Some(signed)
                }
                None if needs.passkey => {
                    let place = self.approval_link(id).unwrap_or_else(|| "the console".to_owned());
                    let message = format!("this call must be approved with a passkey, at {place}");
                    return Err(ApprovalError::Barred(message));
                }
                None => None,
            };
            let approval = table.find(id)?;
            let (time, operator) = (self.now(), person.name.clone());
            approval.given.retain(|given| given.person.name != operator);
            approval.given.push(GivenApproval { person, time, signed: signed.clone() });
            let complete = approval.state(config, time) == ApprovalState::Approved;
            let mut more = json!({ "operator": operator, "digest": digest, "complete": complete });
            more.as_object_mut().zip(signed).map(|(more, signed)| more.insert("passkey".to_owned(), json!(signed)));
            if let Some((more, scope)) = more.as_object_mut().zip(scope) {
                more.insert("for".to_owned(), json!(scope));
            }
            entry.notices.push(notice(&self.redactor, &act, EventKind::Approved, approval, more));
            entry.state.push(row(approval));
            if let Some((scope, terms)) = scope.zip(terms) {
                let standing = StandingApproval::new(scope, terms, approval.clone());
                table.add_standing(standing, config, time, &mut entry);
            }
            transaction.write(entry)
        };
        self.approvals.changed.send_replace(());
        Ok(written.on_disk().await?)
    }

    /// Any approver may say no, until the approval is spent. On a lone gateway it holds even if it cannot be recorded yet.
    pub async fn reject(&self, config: &Config, id: CallId, act: OperatorAction) -> Result<(), ApprovalError> {
        let transaction = self.begin(|| vec![LockKey::Approvals]).await?;
        let written = {
            let mut table = self.approvals.table.lock();
            let approval = table.find(id)?;
            ApprovalError::if_closed(approval, config, self.now()).map_or(Ok(()), Err)?;
            let (now, mut entry) = (self.now(), Entry { durable: true, ..Entry::default() });
            let reason = act.reason.as_deref().map(|reason| self.redactor.text(reason).into_owned());
            let stands_until = Some(now.checked_add(config.approvals.expire.0).unwrap_or(Timestamp::MAX));
            entry.notices.push(notice(&self.redactor, &act, EventKind::Rejected, approval, json!({})));
            let rejected = ApprovalEnding::new(ApprovalState::Rejected, now);
            close(approval, ApprovalEnding { by: Some(act.by), reason, stands_until, ..rejected }, &mut entry);
            table.remove_standing(id, &mut entry);
            transaction.write(entry)
        };
        self.approvals.changed.send_replace(());
        Ok(written.on_disk().await?)
    }

    /// The options with which a browser signs this approval.
    pub async fn approval_challenge(
        &self,
        config: &Config,
        id: CallId,
        person: &Person,
    ) -> Result<Value, ApprovalError> {
        let digest = {
            let mut table = self.approvals.table.lock();
            let approval = table.find(id)?;
            ApprovalError::of(approval, config, person, self.now()).map_or_else(|| Ok(approval.digest()), Err)?
        };
        let challenge = webauthn::challenge(&digest);
        let options = self.site()?.request_options(&challenge, config.passkeys_of(&person.name));
        self.keep_challenge(&person.name, Some(id), challenge).await?;
        Ok(options)
    }

    /// The options with which a browser makes a passkey.
    pub async fn passkey_challenge(&self, config: &Config, operator: &str) -> Result<Value, ApprovalError> {
        let challenge = rand::random::<[u8; 32]>();
        let options = self.site()?.creation_options(&challenge, operator, config.passkeys_of(operator));
        self.keep_challenge(operator, None, challenge.into()).await?;
        Ok(options)
    }

    /// Gives the passkey's text and keeps nothing. If this made it trusted, a stolen token could enrol its own.
    pub async fn read_passkey(
        &self,
        operator: &str,
        credential: PublicKeyCredential,
    ) -> Result<Passkey, ApprovalError> {
        let challenge = self.take_challenge(operator, None).await?;
        self.site()?.register(credential, &challenge).map_err(refused)
    }

    fn site(&self) -> Result<RelyingParty, ApprovalError> {
        let console =
            self.console().ok_or_else(|| ApprovalError::Conflict("passkeys need a running gateway".to_owned()))?;
        RelyingParty::at(console).map_err(|cause| ApprovalError::Conflict(cause.to_string()))
    }
}

impl ApprovalTable {
    fn find(&mut self, id: CallId) -> Result<&mut Approval, ApprovalError> {
        self.all.get_mut(&id).ok_or_else(|| ApprovalError::Unknown(id.to_string()))
    }

    /// Notes the counter of the passkey with this digest.
    fn count_signature(&mut self, key: String, count: u32, entry: &mut Entry) -> Result<(), ApprovalError> {
        if self.sign_counts.get(&key).is_some_and(|last| count <= *last) {
            return Err(refused(anyhow::anyhow!("its counter has not risen, so it may have been cloned")));
        }
        // Passkeys that are synced count nothing, and always say 0.
        if count > 0 {
            self.sign_counts.insert(key.clone(), count);
            entry.state.push(StateChange::Put { space: SIGN_COUNT, key, value: Raw::of(&count) });
        }
        Ok(())
    }
}

fn refused(cause: anyhow::Error) -> ApprovalError {
    ApprovalError::Barred(format!("the passkey is refused: {cause}"))
}
