//! The approvals that are open or lately closed. Each change is queued for the journal under the table's lock.

mod answer;
mod challenges;
mod hold;
mod maintenance;
mod standing;

use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;

pub use answer::{ApprovalError, Consent};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
pub(super) use hold::ApprovalCheck;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;
use toolgate_core::approval::{Approval, ApprovalEnding, ApprovalState, StandingApproval};
use toolgate_core::call::{CallId, EventKind, Notice};
use toolgate_core::config::Config;
use toolgate_core::json::Raw;
use toolgate_core::redact::Redactor;
use toolgate_store::{Entry, Notes, Row, StateChange, Store};
use url::Url;

use super::{Ledger, OperatorAction, restore};
use crate::identity::Cipher;

pub(super) const APPROVAL: &str = "approval";
pub(super) const STANDING: &str = "standing_approval";
pub(super) const SIGN_COUNT: &str = "sign_count";

/// The approvals that are open or lately closed, and what is needed to answer them.
pub(super) struct Approvals {
    table: Mutex<ApprovalTable>,
    /// Wakes the calls that wait.
    changed: watch::Sender<()>,
    /// Unset when no gateway runs.
    console: OnceLock<Url>,
    challenges: Notes,
    /// For the arguments that an approver on another replica must see whole. Its key is not in the store.
    cipher: Option<Cipher>,
}

/// The part of `Approvals` that is under its lock.
#[derive(Default)]
struct ApprovalTable {
    all: BTreeMap<CallId, Approval>,
    /// Those that were given for a run or a workspace, until that run ends or they are forgotten.
    standing: BTreeMap<CallId, StandingApproval>,
    /// The last signature counter of each passkey that has one.
    sign_counts: HashMap<String, u32>,
}

impl Approvals {
    pub(crate) fn new(config: &Config, store: &Store) -> Self {
        let token = config.admin.token.as_ref().filter(|_| store.is_shared()).and_then(|token| token.resolve().ok());
        Self {
            table: Mutex::default(),
            changed: watch::Sender::default(),
            console: OnceLock::new(),
            challenges: store.notes(challenges::SPACE),
            cipher: token.and_then(|token| Cipher::derived("held arguments", token.trim())),
        }
    }

    pub(crate) fn absorb(&self, is_whole: bool, rows: &[Row]) -> anyhow::Result<()> {
        let table = &mut *self.table.lock();
        let mut before = if is_whole { std::mem::take(table).all } else { BTreeMap::new() };
        let absorbed = restore::each(rows, |space, key, value| {
            match (space, value) {
                (SIGN_COUNT, Some(count)) => drop(table.sign_counts.insert(key.to_owned(), count.decode()?)),
                (APPROVAL, Some(approval)) => {
                    let mut approval: Approval = approval.decode()?;
                    let known = table.all.remove(&approval.id).or_else(|| before.remove(&approval.id));
                    let sent = known.and_then(|known| known.sent).filter(|_| approval.ended.is_none());
                    approval.sent = sent.or_else(|| self.unseal(&approval));
                    table.all.insert(approval.id, approval);
                }
                (APPROVAL, None) => drop(table.all.remove(&key.parse::<CallId>().map_err(anyhow::Error::msg)?)),
                (STANDING, Some(standing)) => {
                    let standing: StandingApproval = standing.decode()?;
                    table.standing.insert(standing.approval.id, standing);
                }
                (STANDING, None) => drop(table.standing.remove(&key.parse::<CallId>().map_err(anyhow::Error::msg)?)),
                _ => {}
            }
            Ok(())
        });
        self.changed.send_replace(());
        absorbed
    }

    fn seal(&self, arguments: &Raw) -> Option<String> {
        Some(STANDARD.encode(self.cipher.as_ref()?.seal_json(arguments)?))
    }

    fn unseal(&self, approval: &Approval) -> Option<Raw> {
        self.cipher.as_ref()?.open_json(&STANDARD.decode(approval.sealed.as_ref()?).ok()?)
    }
}

impl Ledger {
    /// Closes the approvals of a run that has ended, and has the entry written with those changes.
    pub(super) fn withdraw_approvals<T>(&self, run: &str, mut entry: Entry, write: impl FnOnce(Entry) -> T) -> T {
        let (now, mut table) = (self.now(), self.approvals.table.lock());
        for approval in table.all.values_mut().filter(|approval| approval.subject.run == run && approval.is_open(now)) {
            lapse(approval, ApprovalState::Withdrawn, now, &mut entry, &self.redactor);
        }
        table.remove_standing_of_run(run, &mut entry);
        self.approvals.changed.send_replace(());
        write(entry)
    }

    pub(crate) fn set_console(&self, url: Url) {
        self.approvals.console.get_or_init(|| url);
    }

    pub fn console(&self) -> Option<&Url> {
        self.approvals.console.get()
    }

    /// The console's page for one approval.
    pub fn approval_link(&self, id: CallId) -> Option<String> {
        self.console().map(|url| format!("{}/#/approvals/{id}", url.as_str().trim_end_matches('/')))
    }

    pub fn approval(&self, id: CallId) -> Option<Approval> {
        self.approvals.table.lock().all.get(&id).cloned()
    }

    /// Those that fit, the newest first.
    pub fn approvals(&self, fits: impl Fn(&Approval) -> bool) -> Vec<Approval> {
        self.approvals.table.lock().all.values().rev().filter(|approval| fits(approval)).cloned().collect()
    }

    pub(crate) fn is_pending(&self, id: CallId, config: &Config) -> bool {
        let table = self.approvals.table.lock();
        table.all.get(&id).is_some_and(|approval| approval.state(config, self.now()) == ApprovalState::Pending)
    }

    /// Is marked whenever an approval opens, is answered or closes.
    pub fn approval_changes(&self) -> watch::Receiver<()> {
        self.approvals.changed.subscribe()
    }
}

fn stands_rejected(approval: &Approval, now: Timestamp) -> bool {
    approval.ended.as_ref().and_then(|ending| ending.stands_until).is_some_and(|until| now < until)
}

fn row(approval: &Approval) -> StateChange {
    StateChange::Put { space: APPROVAL, key: approval.id.to_string(), value: Raw::of(approval) }
}

fn close(approval: &mut Approval, ending: ApprovalEnding, entry: &mut Entry) {
    (approval.ended, approval.sent, approval.sealed) = (Some(ending), None, None);
    entry.state.push(row(approval));
}

/// Closes an approval that nobody has answered or spent.
fn lapse(approval: &mut Approval, state: ApprovalState, now: Timestamp, entry: &mut Entry, redactor: &Redactor) {
    let act = OperatorAction { by: "toolgate".to_owned(), reason: None };
    entry.notices.push(notice(redactor, &act, EventKind::ApprovalClosed, approval, json!({ "cause": state })));
    close(approval, ApprovalEnding::new(state, now), entry);
}

/// A record about an approval, which a search for its first call, its run or its agent finds.
fn notice(redactor: &Redactor, act: &OperatorAction, event: EventKind, approval: &Approval, mut more: Value) -> Notice {
    let subject = &approval.subject;
    let mut about = json!({
        "approval": approval.id, "call": approval.call, "run": subject.run, "agent": subject.agent,
        "server": subject.server, "tool": subject.tool,
    });
    about.as_object_mut().zip(more.as_object_mut()).into_iter().for_each(|(about, more)| about.append(more));
    act.notice(redactor, event, &about)
}
