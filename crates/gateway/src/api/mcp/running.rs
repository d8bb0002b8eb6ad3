//! A call on its way through the gate.

use std::pin::Pin;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, MaybeDone, maybe_done};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use toolgate_core::call::{Call, CallId};
use toolgate_core::json::{Object, Raw};
use toolgate_core::redact::Redactor;

use crate::ledger::AnnouncedCall;
use crate::mcp::{InterimMessage, Peer, Reply};
use crate::pipeline::{Answer, Gate};
use crate::telemetry::Span;

/// How many of a server's messages wait for a slow client before the server is held up.
const INTERIM_BUFFER: usize = 32;
/// How many of one call's questions may be open. The server gets an error for any more.
pub(crate) const MAX_QUESTIONS: usize = 64;

/// A call in progress, with the messages that its server sends meanwhile. Dropping it cancels the call.
pub(crate) struct RunningCall {
    pub id: CallId,
    call: MaybeDone<BoxFuture<'static, (Answer, Span)>>,
    interim: mpsc::Receiver<InterimMessage>,
    /// What a legacy server has asked a modern client, which answers in a later request.
    questions: Vec<OpenQuestion>,
    asked: u64,
    redactor: Redactor,
}

/// A legacy server's request that a modern client has yet to answer.
struct OpenQuestion {
    key: String,
    request: Raw,
    reply: oneshot::Sender<Reply>,
}

impl RunningCall {
    pub(crate) fn start(gate: Arc<Gate>, call: Call, announced: Option<AnnouncedCall>, peer: Peer, span: Span) -> Self {
        let (id, (sender, interim)) = (CallId::generate(), mpsc::channel(INTERIM_BUFFER));
        let peer = Peer { interim: Some(sender), ..peer };
        let redactor = gate.redactor().clone();
        let call = async move { (gate.call_as(id, call, announced, peer, &span).await, span) };
        Self { id, call: maybe_done(call.boxed()), interim, questions: Vec::new(), asked: 0, redactor }
    }

    /// The server's next message, or none when only the answer is left. Cancelling it loses nothing.
    pub(crate) async fn interim(&mut self) -> Option<InterimMessage> {
        tokio::select! {
            // The call comes first, so that a flood of messages cannot keep its timeout from being seen.
            biased;
            () = &mut self.call => {
                self.interim.close();
                self.interim.try_recv().ok()
            }
            Some(interim) = self.interim.recv() => Some(interim),
        }
    }

    /// The answer, once `interim` has given none.
    pub(crate) fn answer(mut self) -> Option<(Answer, Span)> {
        Pin::new(&mut self.call).take_output()
    }

    pub(crate) fn keep_question(&mut self, method: &str, mut params: Object, reply: oneshot::Sender<Reply>) {
        self.questions.retain(|question| !question.reply.is_closed());
        if self.questions.len() < MAX_QUESTIONS {
            self.asked += 1;
            params.remove("elicitationId");
            let Some(params) = super::dialect::redacted(params, &self.redactor) else { return };
            let request = Object::new().with("method", Raw::of(method)).with("params", params).into();
            self.questions.push(OpenQuestion { key: format!("input-{}", self.asked), request, reply });
        }
    }

    /// The `inputRequests` that the server still waits for.
    pub(crate) fn open_questions(&self) -> Object {
        let open = self.questions.iter().filter(|question| !question.reply.is_closed());
        open.fold(Object::new(), |all, question| all.with(&question.key, question.request.clone()))
    }

    /// Gives the server these `inputResponses`. A question that they leave out stays open.
    pub(crate) fn give_answers(&mut self, responses: &Object) {
        let answer_to = |key: &str| responses.get(key).filter(|answer| answer.bytes().starts_with(b"{"));
        for question in self.questions.extract_if(.., |question| answer_to(&question.key).is_some()) {
            let _ = answer_to(&question.key).map(|answer| question.reply.send(Ok(answer.clone())));
        }
    }

    /// Keeps the call going while no client attends to it, so that it can still end, time out and be recorded.
    pub(crate) fn park(mut self) -> ParkedCall {
        let wake = CancellationToken::new();
        let woken = wake.clone();
        let task = tokio::spawn(async move {
            while let Some(Some(interim)) = woken.run_until_cancelled(self.interim()).await {
                if let InterimMessage::Request { method, params, reply } = interim {
                    self.keep_question(&method, params, reply);
                }
            }
            self
        });
        ParkedCall { wake, task: AbortOnDropHandle::new(task) }
    }
}

/// A call that runs in a task of its own between two rounds. Dropping it cancels the call.
pub(crate) struct ParkedCall {
    wake: CancellationToken,
    task: AbortOnDropHandle<RunningCall>,
}

impl ParkedCall {
    /// Whether the call has ended, so that only its answer is left.
    pub(crate) fn is_over(&self) -> bool {
        self.task.is_finished()
    }

    pub(crate) async fn resume(self) -> Option<RunningCall> {
        self.wake.cancel();
        self.task.await.ok()
    }
}
