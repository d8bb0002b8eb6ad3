//! Takes one request through the gate, and translates the server's interim messages for the client's era.

use std::sync::OnceLock;

use futures_util::stream::{self, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};
use tokio::sync::oneshot;
use toolgate_core::call::{Call, CallId, CallTarget, ResultStatus, ResultType};
use toolgate_core::json::{Object, Raw};
use toolgate_store::Note;

use super::client::{EndpointScope, McpRequest};
use super::methods::{conclude, invalid};
use super::remote_call::{RemoteCall, RemoteUpdate};
use super::rounds::{RESPONSES, Round, RoundWaiter, STATE};
use super::running::{MAX_QUESTIONS, RunningCall};
use super::{Messages, dialect, merge};
use crate::mcp::{InterimMessage, Message, Peer, Reply, Revision, error, meta, mirror};
use crate::pipeline::Answer;
use crate::telemetry::Span;

/// The methods that may be answered with `input_required`.
const MULTI_ROUND: [&str; 3] = ["tools/call", "prompts/get", "resources/read"];

/// The name of the input request that holds a connect link.
const CONNECT: &str = "connect";

pub(crate) fn start(request: McpRequest) -> Messages {
    let relay = Relay { request, stage: RelayStage::New, call: None, withdrawals: None, ticket: OnceLock::new() };
    stream::unfold(Box::new(relay), |mut relay| async { relay.next().await.map(|message| (message, relay)) }).boxed()
}

/// One client request on its way through the gate, which yields the messages to send back.
struct Relay {
    request: McpRequest,
    stage: RelayStage,
    /// What a further round must repeat, and the call that it would continue. A legacy client's answer is such a round.
    call: Option<(Call, CallId)>,
    /// For each question put to a legacy client, the notice that the server has withdrawn it.
    withdrawals: Option<FuturesUnordered<oneshot::Receiver<Message>>>,
    /// The ticket that must be kept before the client gets the response.
    ticket: OnceLock<Box<Note<Vec<u8>>>>,
}

/// How far a `Relay` has got with its request.
#[expect(clippy::large_enum_variant, reason = "the relay is boxed as a whole")]
enum RelayStage {
    New,
    Running(RunningCall),
    Elsewhere(Box<(RemoteCall, Span)>),
    Answered,
}

impl Relay {
    async fn next(&mut self) -> Option<Message> {
        let message = self.advance().await?;
        let Some(ticket) = self.ticket.take() else { return Some(message) };
        match self.request.client.api.mcp.rounds.keep(*ticket).boxed().await {
            Ok(()) => Some(message),
            Err(_) => Some(Message::Response { id: self.request.id.clone(), reply: Err(no_store()) }),
        }
    }

    async fn advance(&mut self) -> Option<Message> {
        if matches!(self.stage, RelayStage::New) {
            self.stage = RelayStage::Answered;
            match self.begin().await {
                Ok(stage) => self.stage = stage,
                Err(response) => return Some(response),
            }
        }
        if matches!(self.stage, RelayStage::Elsewhere(_)) {
            return self.follow_remote_call().boxed().await;
        }
        loop {
            let RelayStage::Running(running) = &mut self.stage else { return None };
            let asked = running.open_questions();
            if !asked.is_empty() {
                return self.park(asked);
            }
            let message = tokio::select! {
                biased;
                Some(withdrawal) = async { self.withdrawals.as_mut()?.next().await } => withdrawal.ok(),
                interim = running.interim() => match interim {
                    Some(InterimMessage::Notification { method, params }) => self.pass_on(method, params),
                    Some(InterimMessage::Request { method, params, reply }) => self.ask(method, params, reply),
                    None => {
                        let (answer, span) = self.take_running()?.answer()?;
                        Some(self.finish(answer, span))
                    }
                },
            };
            if message.is_some() {
                return message;
            }
        }
    }

    async fn follow_remote_call(&mut self) -> Option<Message> {
        let RelayStage::Elsewhere(mut away) = std::mem::replace(&mut self.stage, RelayStage::Answered) else {
            return None;
        };
        let reply = loop {
            match away.0.next().await {
                Some(RemoteUpdate::Working) => {}
                Some(RemoteUpdate::Notified { method, params }) => {
                    if let Some(message) = params.to_object().ok().and_then(|params| self.pass_on(method, params)) {
                        self.stage = RelayStage::Elsewhere(away);
                        return Some(message);
                    }
                }
                Some(RemoteUpdate::Asked(asked)) => {
                    let waiting = RoundWaiter::Call(away.0.location.clone());
                    break self.another_round(Object::new().with("inputRequests", asked), waiting);
                }
                Some(RemoteUpdate::Answered(answer)) => return Some(self.finish(*answer, away.1)),
                None => break Err(lost()),
            }
        };
        Some(conclude(self.request.id.clone(), reply, away.1))
    }

    /// Starts or resumes the call, or gives the response of one that cannot run.
    async fn begin(&mut self) -> Result<RelayStage, Message> {
        let (mut call, round) = match self.build().await {
            Ok(built) => built,
            Err(error) => return Err(conclude(self.request.id.clone(), Err(error), self.request.span(None))),
        };
        let span = self.request.span(Some(call.target()));
        let gate = self.request.client.api.gate.clone();
        // This comes first, so that further rounds continue the hook's call too, in its run.
        let announced = match gate.take_announced(&mut call).await {
            Ok(announced) => announced,
            Err(answer) => return Err(self.finish(answer, span)),
        };
        let continues = call.continues;
        // A modern client can be given the link only in an answer, so its wait comes in the next round.
        if self.has_rounds() && round.is_none() && self.request.client.peer.opens_links() {
            call.max_wait = Some(std::time::Duration::ZERO);
        }
        let may_be_asked = self.request.client.session.is_some() && !self.request.client.peer.capabilities.is_empty();
        let repeatable = (self.has_rounds() || may_be_asked).then(|| call.clone());
        let running = match round {
            Some(Round { waiting: RoundWaiter::Call(location), parked: None, .. }) => {
                let responses = call.params().object(RESPONSES).unwrap_or_default();
                let letters = self.request.client.api.mcp.letters.clone();
                self.call = repeatable.zip(continues);
                if let Err(answer) = gate.rejudge(call, &span).boxed().await {
                    return Err(self.finish(answer, span));
                }
                return match RemoteCall::resume(letters, location, responses).boxed().await {
                    Some(remote) => Ok(RelayStage::Elsewhere(Box::new((remote, span)))),
                    None => Err(conclude(self.request.id.clone(), Err(no_store()), span)),
                };
            }
            Some(Round { parked: Some(parked), .. }) => {
                let responses = call.params().object(RESPONSES).unwrap_or_default();
                if let Err(answer) = gate.rejudge(call, &span).await {
                    return Err(self.finish(answer, span));
                }
                let Some(mut running) = parked.resume().await else {
                    return Err(conclude(self.request.id.clone(), Err(lost()), span));
                };
                span.end(None);
                running.give_answers(&responses);
                running
            }
            _ => {
                let peer = &mut self.request.client.peer;
                let headers = std::mem::take(&mut peer.headers);
                RunningCall::start(gate, call, announced, Peer { headers, ..peer.clone() }, span)
            }
        };
        self.call = repeatable.map(|call| (call, continues.unwrap_or(running.id)));
        Ok(RelayStage::Running(running))
    }

    /// The call as the server would get it, and the round that it continues, if any.
    async fn build(&mut self) -> Result<(Call, Option<Round>), Raw> {
        let has_rounds = self.has_rounds();
        let McpRequest { client, method, params, .. } = &mut self.request;
        let (mut params, caller) = (std::mem::take(params), &client.requester.caller);
        let server = match &client.scope {
            EndpointScope::One(server) => server.clone(),
            EndpointScope::All => merge::route(&client.api, caller, method, &mut params).boxed().await?,
        };
        let state = params.remove(STATE).filter(|state| has_rounds && !state.is_null());
        if !has_rounds {
            params.remove(RESPONSES);
        }
        let new_call =
            |params| Call::new(caller.clone(), server, method, params).map_err(|cause| invalid(&cause.to_string()));
        let call = new_call.clone()(params)?;
        if let CallTarget::Tool(tool) = call.target()
            && client.is_modern()
            && let Some(definition) = client.api.gate.definition(&call.server, tool)
        {
            mirror::check_arguments(&client.peer.headers, call.params(), &definition)
                .map_err(|mismatch| error::new(error::HEADER_MISMATCH, &mismatch.to_string()))?;
        }
        let Some(state) = state else { return Ok((call, None)) };

        let opened = client.api.mcp.rounds.open(caller, &state).boxed().await.map_err(|_| no_store())?;
        let message = "`requestState` is altered, expired, already used or someone else's; send the request without it";
        let (round, of_server) = opened.ok_or_else(|| invalid(message))?;
        let mut params = call.params().clone();
        if !round.is_continued_by(&call) {
            // The answers were given about something else, so this is a new call, and the server asks again.
            params.remove(RESPONSES);
            return Ok((new_call(params)?, None));
        }
        let in_first_run = |mut call: Call| {
            if let Some(run) = &round.run {
                std::sync::Arc::make_mut(&mut call.caller).run.clone_from(run);
            }
            call
        };
        if matches!(round.waiting, RoundWaiter::Connection) {
            let answer = params.object(RESPONSES).and_then(|answers| answers.object(CONNECT)?.string("action"));
            // To accept is only to open the link, so the account is not connected yet.
            if answer.as_deref() == Some("accept") {
                client.api.gate.await_connection(&call).boxed().await;
            }
        }
        if matches!(round.waiting, RoundWaiter::Approval | RoundWaiter::Connection) {
            // Whatever the user said, this is the call's first round at the server, and counts as one.
            params.remove(RESPONSES);
            return Ok((in_first_run(new_call(params)?), Some(round)));
        }
        if matches!(round.waiting, RoundWaiter::Visit) {
            let answers = params.remove(RESPONSES).and_then(|answers| answers.to_object().ok()).unwrap_or_default();
            let declines = |answer: Object| answer.string("action").as_deref() != Some("accept");
            if answers.iter().any(|(_, answer)| answer.to_object().is_ok_and(declines)) {
                return Err(error::new(error::INTERNAL_ERROR, "the server needs a visit to a URL, which was declined"));
            }
        }
        if let Some(of_server) = of_server {
            params.set(STATE, of_server);
        }
        let mut call = in_first_run(new_call(params)?);
        call.continues = Some(round.first);
        Ok((call, Some(round)))
    }

    fn has_rounds(&self) -> bool {
        self.request.client.is_modern() && MULTI_ROUND.contains(&self.request.method.as_str())
    }

    fn take_running(&mut self) -> Option<RunningCall> {
        match std::mem::replace(&mut self.stage, RelayStage::Answered) {
            RelayStage::Running(running) => Some(running),
            RelayStage::New | RelayStage::Elsewhere(_) | RelayStage::Answered => None,
        }
    }

    /// A resumed call speaks to a later request than the one that began it, with its own token and log level.
    fn pass_on(&self, method: String, mut params: Object) -> Option<Message> {
        let McpRequest { client, meta, .. } = &self.request;
        if method == "notifications/progress" {
            params.set(meta::PROGRESS_TOKEN, meta.get(meta::PROGRESS_TOKEN)?.clone());
        }
        dialect::notice(method, params, client.peer.log_level.as_deref(), client.api.gate.redactor())
    }

    /// Puts a server's request to a legacy client now, or keeps it for a modern one. Dropping `reply` refuses it.
    fn ask(&mut self, method: String, params: Object, reply: oneshot::Sender<Reply>) -> Option<Message> {
        if self.has_rounds()
            && let RelayStage::Running(running) = &mut self.stage
        {
            running.keep_question(&method, params, reply);
            return None;
        }
        let client = &self.request.client;
        let params = dialect::redacted(params, client.api.gate.redactor())?;
        let (gate, call) = (client.api.gate.clone(), self.call.clone()?);
        let question = client.session.clone().filter(|_| !reply.is_closed())?.ask()?;
        let (id, (withdraw, withdrawal)) = (question.id.clone(), oneshot::channel());
        // It has a task of its own, since a stdio server may ask through one call for another that lasts longer.
        let screen = move |answer: Reply| async move { gate.screen_answer(call, answer).await }.boxed();
        tokio::spawn(question.forward_answer(screen, reply, withdraw, client.api.stopping.clone()));
        self.withdrawals.get_or_insert_default().push(withdrawal);
        Some(Message::Request { id, method, params })
    }

    fn park(&mut self, asked: Object) -> Option<Message> {
        let parked = self.take_running()?.park();
        let client = &self.request.client;
        let address = client.api.mcp.rounds.park(&client.requester.caller, parked);
        let reply = self.another_round(Object::new().with("inputRequests", asked), RoundWaiter::Call(address));
        Some(Message::Response { id: self.request.id.clone(), reply })
    }

    /// Makes the result an `input_required`, under state of our own.
    fn another_round(&self, result: Object, waiting: RoundWaiter) -> Reply {
        let misplaced = || error::new(error::INTERNAL_ERROR, "the server asked for input where none can be given");
        let (call, first) = self.call.as_ref().filter(|_| self.has_rounds()).ok_or_else(misplaced)?;
        let masks = self.request.client.api.gate.rulebook().possible_masks_on(&call.caller, &call.server);
        let round = Round::new(call, *first, waiting, !masks.is_empty());
        let (state, ticket) = round.seal(&call.caller, result.string(STATE)).ok_or_else(no_store)?;
        self.ticket.get_or_init(|| Box::new(ticket));
        Ok(result.with("resultType", Raw::of("input_required")).with(STATE, state).into())
    }

    fn finish(&self, answer: Answer, span: Span) -> Message {
        let McpRequest { client, method, id, .. } = &self.request;
        let revision = client.peer.revision.unwrap_or(Revision::November2025);
        if let Some(elicitation) = self.approval_elicitation(&answer).or_else(|| self.connect_elicitation(&answer)) {
            return conclude(id.clone(), elicitation, span);
        }
        let (result, untouched) = match &answer.body {
            Ok(Ok(result)) => {
                let unreadable = |_| error::new(error::INTERNAL_ERROR, "the server's result is not a JSON object");
                (result.to_object().map_err(unreadable), Some(result))
            }
            Ok(Err(error)) => return conclude(id.clone(), self.after_error(error.clone()), span),
            Err(refusal) => (dialect::refusal(method, &answer, refusal), None),
        };
        let is_tool_error = result.as_ref().is_ok_and(|result| ResultStatus::of_members(result).is_error);
        let reply = result.and_then(|mut result| match ResultStatus::of_members(&result).result_type {
            ResultType::Complete => {
                let changed = dialect::adapt(revision, method, &mut result);
                Ok(untouched.filter(|_| !changed).map_or_else(|| result.into(), Raw::clone))
            }
            ResultType::InputRequired => self.another_round(result, RoundWaiter::Server),
            ResultType::Unknown => {
                Err(error::new(error::INTERNAL_ERROR, "the server's result is of a type that was not agreed"))
            }
        });
        if is_tool_error && reply.is_ok() {
            span.end(Some("tool_error"));
            return Message::Response { id: id.clone(), reply };
        }
        conclude(id.clone(), reply, span)
    }

    /// The round that sends the user to the approval of a call that was held without waiting.
    fn approval_elicitation(&self, answer: &Answer) -> Option<Reply> {
        self.call.as_ref()?.0.max_wait?;
        let params = self.request.client.api.gate.approval_elicitation(answer.body.as_ref().err()?.approval?)?;
        let request = Object::new().with("method", Raw::of("elicitation/create")).with("params", params);
        let result = Object::new().with("inputRequests", Object::new().with("approval", request));
        Some(self.another_round(result, RoundWaiter::Approval))
    }

    /// Sends the user of a client that opens links to connect their account. A modern client is sent there once.
    fn connect_elicitation(&self, answer: &Answer) -> Option<Reply> {
        let refusal = answer.body.as_ref().err().filter(|_| self.request.client.peer.opens_links())?;
        let message = "This call needs your own account. Open the link, sign in, and connect it.";
        let params = Object::new().with("mode", Raw::of("url")).with("message", Raw::of(message));
        let params = params.with("url", Raw::of(refusal.url.as_ref()?));
        if !self.request.client.is_modern() {
            let elicitations = Raw::array([params.with("elicitationId", Raw::of(&answer.call)).to_raw()]);
            let data = Object::new().with("elicitations", elicitations);
            return Some(Err(error::with_data(error::URL_ELICITATION_REQUIRED, &refusal.message, data)));
        }
        self.call.as_ref()?.0.max_wait?;
        let request = Object::new().with("method", Raw::of("elicitation/create")).with("params", params);
        let result = Object::new().with("inputRequests", Object::new().with(CONNECT, request));
        Some(self.another_round(result, RoundWaiter::Connection))
    }

    fn after_error(&self, error: Raw) -> Reply {
        let McpRequest { client, method, .. } = &self.request;
        if !client.is_modern() {
            return Err(if method == "resources/read" { dialect::legacy_read_error(error) } else { error });
        }
        let Some(visits) = visits_in(&error) else { return Err(dialect::modern_error(error)) };
        if !client.peer.opens_links() {
            let data = Raw::of(&serde_json::json!({ "requiredCapabilities": { "elicitation": { "url": {} } } }));
            return Err(error::with_data(error::MISSING_CAPABILITY, "the server needs a visit to a URL", data));
        }
        self.another_round(Object::new().with("inputRequests", visits), RoundWaiter::Visit)
    }
}

fn lost() -> Raw {
    error::new(error::INTERNAL_ERROR, "the call that waited for these answers was lost")
}

fn no_store() -> Raw {
    error::new(error::INTERNAL_ERROR, "the gateway's store cannot be reached, so the request cannot go on")
}

/// The URLs that a legacy server's error sends the user to, as `inputRequests`.
fn visits_in(error: &Raw) -> Option<Object> {
    error::code_of(error).filter(|code| *code == error::URL_ELICITATION_REQUIRED)?;
    let elicitations = error.to_object().ok()?.object("data")?.get("elicitations")?.to_array().ok()?;
    let mut requests = Object::new();
    for (index, elicitation) in elicitations.iter().take(MAX_QUESTIONS).enumerate() {
        let mut params = elicitation.to_object().ok()?;
        params.remove("elicitationId");
        let request = Object::new().with("method", Raw::of("elicitation/create")).with("params", params);
        requests.set(&format!("visit-{index}"), request);
    }
    (!requests.is_empty()).then_some(requests)
}
