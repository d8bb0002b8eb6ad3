//! The wait of a held call for a person.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use toolgate_core::approval::ApprovalSubject;
use toolgate_core::call::{CallId, CallLine, Decision, Effect};
use toolgate_core::json::{Object, Raw};
use url::Url;

use super::admit::HeldCall;
use super::path::CallContext;
use super::{Answer, Gate, webhook};
use crate::mcp::{InterimMessage, Peer, Reply, meta};

/// Well within the 30 or 60 seconds after which clients give up.
const PROGRESS_EVERY: Duration = Duration::from_secs(5);

/// One call's wait for a person, which may span several approvals.
#[derive(Default)]
pub(super) struct ApprovalWait {
    /// The approval that the call has last waited for.
    pub approval: Option<CallId>,
    /// Set when the call is first held.
    deadline: Option<Instant>,
    progress_reports: u32,
    /// Is told when the call begins to wait.
    pub watcher: Option<oneshot::Sender<HoldNotice>>,
}

/// What a person must know about a call that has begun to wait for them.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct HoldNotice {
    pub approval: CallId,
    /// The call in a few words.
    pub call: String,
    pub link: Option<String>,
}

impl CallContext<'_> {
    fn report_progress(&mut self, approval: CallId) {
        let meta = self.call.params().object(meta::KEY).unwrap_or_default();
        let Some(token) = meta.get(meta::PROGRESS_TOKEN) else { return };
        self.wait.progress_reports = self.wait.progress_reports.saturating_add(1);
        // Progress must rise, so these steps stay below those that the server will report.
        let params = Object::new()
            .with(meta::PROGRESS_TOKEN, token.clone())
            .with("progress", Raw::of(&(f64::from(self.wait.progress_reports) / 1e5)))
            .with("message", Raw::of(&format!("Waiting for a person to answer the approval {approval}")));
        self.notify("notifications/progress", params);
    }

    /// A client that does not read loses only the notifications about the wait.
    fn notify(&self, method: &str, params: Object) {
        if let Some(interim) = self.peer.and_then(|peer| peer.interim.as_ref()) {
            let _ = interim.try_send(InterimMessage::Notification { method: method.to_owned(), params });
        }
    }
}

impl Gate {
    /// Returns once the call should be decided again. An error tells the model how to go on after a wait in vain.
    pub(super) async fn hold(&self, context: &mut CallContext<'_>, held: HeldCall) -> Result<(), Answer> {
        let HeldCall { approval, effect, mut refusal } = held;
        context.wait.approval = Some(approval);
        if self.await_answer(context, approval, effect).await {
            return Ok(());
        }
        let place = self.ledger.approval_link(approval).map(|link| format!(" at {link}")).unwrap_or_default();
        refusal.message += &format!(
            " It has not been made, and waits as the approval {approval}{place}. \
             Once a person has approved it there, send exactly the same call again."
        );
        Err(Answer::refused(context.id, Decision::Hold, refusal, &self.redactor))
    }

    /// Whether the approval was answered, or the call stopped, in time.
    pub(super) async fn await_answer(&self, context: &mut CallContext<'_>, approval: CallId, effect: Effect) -> bool {
        let patience = self.config().approvals.wait.0.min(context.call.max_wait.unwrap_or(Duration::MAX));
        let deadline = *context.wait.deadline.get_or_insert_with(|| Instant::now() + patience);
        if deadline <= Instant::now() {
            return false;
        }
        if let Some(watcher) = context.wait.watcher.take()
            && let Some(held) = self.ledger.approval(approval)
        {
            let ApprovalSubject { server, tool, resources, arguments, .. } = &held.subject;
            let call = CallLine::brief(server, tool, resources, arguments, &self.redactor);
            let _ = watcher.send(HoldNotice { approval, call, link: self.ledger.approval_link(approval) });
        }
        let elicitation = context.peer.and_then(|peer| self.offer_approval_link(peer, approval));
        let (mut changes, mut progress) = (self.ledger.approval_changes(), interval(PROGRESS_EVERY));
        progress.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while self.ledger.is_pending(approval, &self.config()) {
            tokio::select! {
                _ = self.ledger.until_stopped(&context.call.caller, effect) => return true,
                () = self.closing.cancelled() => return false,
                () = sleep_until(deadline) => return false,
                _ = changes.changed() => {}
                _ = progress.tick() => context.report_progress(approval),
            }
        }
        if let Some((id, _)) = elicitation {
            context.notify("notifications/elicitation/complete", Object::new().with("elicitationId", id));
        }
        true
    }

    /// Offers a legacy client the link. Its answer is never read, since it proves nothing.
    fn offer_approval_link(&self, peer: &Peer, approval: CallId) -> Option<(Raw, oneshot::Receiver<Reply>)> {
        let interim = peer.interim.as_ref().filter(|_| peer.session.is_some() && peer.opens_links())?;
        let (id, (reply, answer)) = (Raw::of(&CallId::generate()), oneshot::channel());
        let params = self.approval_elicitation(approval)?.with("elicitationId", id.clone());
        interim.try_send(InterimMessage::Request { method: "elicitation/create".to_owned(), params, reply }).ok()?;
        Some((id, answer))
    }

    /// The params of the URL elicitation that sends a user to an approval which is pending.
    pub(crate) fn approval_elicitation(&self, approval: CallId) -> Option<Object> {
        let link = self.ledger.approval_link(approval).filter(|_| self.ledger.is_pending(approval, &self.config()))?;
        let message = "This call needs a person's approval. Open toolgate's console to see the call and answer.";
        Some(Object::new().with("mode", Raw::of("url")).with("message", Raw::of(message)).with("url", Raw::of(&link)))
    }

    /// Expires and announces approvals until the gateway stops, and then ends every wait.
    pub fn attend_approvals(
        self: &Arc<Self>,
        console: Url,
        stopping: CancellationToken,
    ) -> impl Future<Output = ()> + use<> {
        self.ledger.set_console(console);
        self.clone().attend(stopping)
    }

    async fn attend(self: Arc<Self>, stopping: CancellationToken) {
        let tidy = async {
            loop {
                // The store has logged why it failed.
                let _ = self.ledger.tidy_approvals().await;
                sleep(Duration::from_secs(1)).await;
            }
        };
        tokio::select! {
            () = stopping.cancelled() => {}
            () = tidy => {}
            () = self.follow_grants() => {}
            () = webhook::announce_approvals(&self) => {}
        }
        self.closing.cancel();
    }
}
