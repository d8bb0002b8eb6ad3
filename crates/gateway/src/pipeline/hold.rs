//! Waiting for a person.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use toolgate_core::call::{Call, CallId, Refusal};
use toolgate_core::json::{Object, Raw};
use toolgate_core::policy::Shaped;
use url::Url;

use super::{Gate, webhook};
use crate::mcp::{Interim, Peer, Reply, meta};

/// Well within the 30 or 60 seconds after which clients give up.
const PROGRESS_EVERY: Duration = Duration::from_secs(5);

/// One call's wait, which may span several approvals.
pub(super) struct Wait<'a> {
    gate: &'a Gate,
    call: &'a Call,
    peer: Option<&'a Peer>,
    /// Set when the call is first held.
    deadline: Option<Instant>,
    beats: u32,
}

impl<'a> Wait<'a> {
    pub fn new(gate: &'a Gate, call: &'a Call, peer: Option<&'a Peer>) -> Self {
        Self { gate, call, peer, deadline: None, beats: 0 }
    }

    /// Whether something happened in time for which the call should be decided again.
    pub async fn for_answer(&mut self, approval: CallId, shaped: &Shaped) -> bool {
        let (gate, ledger) = (self.gate, &self.gate.ledger);
        let patience = gate.config().approvals.wait.0.min(self.call.max_wait.unwrap_or(Duration::MAX));
        let deadline = *self.deadline.get_or_insert_with(|| Instant::now() + patience);
        if deadline <= Instant::now() {
            return false;
        }
        let visit = self.invite(approval);
        let (mut changes, mut beat) = (ledger.approval_changes(), interval(PROGRESS_EVERY));
        beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while ledger.is_pending(approval, &gate.config()) {
            tokio::select! {
                _ = ledger.until_stopped(&shaped.caller, shaped.effect) => return true,
                () = gate.closing.cancelled() => return false,
                () = sleep_until(deadline) => return false,
                _ = changes.changed() => {}
                _ = beat.tick() => self.report(approval),
            }
        }
        if let Some((elicitation, _)) = visit {
            self.notify("notifications/elicitation/complete", Object::new().with("elicitationId", elicitation));
        }
        true
    }

    /// Offers a legacy client the link. Its answer is never read, since it proves nothing.
    fn invite(&self, approval: CallId) -> Option<(Raw, oneshot::Receiver<Reply>)> {
        let peer = self.peer.filter(|peer| peer.session.is_some() && peer.opens_links())?;
        let (elicitation, (reply, answer)) = (Raw::of(&CallId::generate()), oneshot::channel());
        let params = self.gate.invitation(approval)?.with("elicitationId", elicitation.clone());
        let request = Interim::Request { method: "elicitation/create".to_owned(), params, reply };
        peer.interim.as_ref()?.try_send(request).ok()?;
        Some((elicitation, answer))
    }

    fn report(&mut self, approval: CallId) {
        let meta = self.call.params().object(meta::KEY).unwrap_or_default();
        let Some(token) = meta.get(meta::PROGRESS_TOKEN) else { return };
        self.beats = self.beats.saturating_add(1);
        // Progress must rise, so these steps stay below those that the server will report.
        let params = Object::new()
            .with(meta::PROGRESS_TOKEN, token.clone())
            .with("progress", Raw::of(&(f64::from(self.beats) / 1e5)))
            .with("message", Raw::of(&format!("Waiting for a person to answer the approval {approval}")));
        self.notify("notifications/progress", params);
    }

    /// A client that does not read loses only news of the wait.
    fn notify(&self, method: &str, params: Object) {
        if let Some(interim) = self.peer.and_then(|peer| peer.interim.as_ref()) {
            let _ = interim.try_send(Interim::Notification { method: method.to_owned(), params });
        }
    }

    /// Tells the model how to go on.
    pub fn unanswered(&self, approval: CallId, mut refusal: Refusal) -> Refusal {
        let place = self.gate.ledger.approval_link(approval).map(|link| format!(" at {link}")).unwrap_or_default();
        refusal.message += &format!(
            " It has not been made, and waits as the approval {approval}{place}. \
             Once a person has approved it there, send exactly the same call again."
        );
        refusal
    }
}

impl Gate {
    /// The params of the URL elicitation that sends a user to an approval which is pending.
    pub fn invitation(&self, approval: CallId) -> Option<Object> {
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
            () = webhook::announce_approvals(&self) => {}
        }
        self.closing.cancel();
    }
}
