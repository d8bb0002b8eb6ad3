//! A modern server's requests for input, which are answered here for callers that cannot take them as a result.

use std::sync::Arc;

use futures_util::future::try_join_all;
use tokio::sync::oneshot;
use toolgate_core::call::CallId;
use toolgate_core::json::{Object, Raw};
use toolgate_core::redact::Redactor;

use super::audience::{Audience, capability_for};
use super::calls::RequestResult;
use super::connection::{Connection, UpstreamRequest};
use super::fault::{Fault, message_of};
use super::slot::back_off;
use crate::mcp::{InterimMessage, error, masked_params};

const MAX_ROUNDS: u32 = 32;
const MAX_QUESTIONS: usize = 64;

/// Makes a call, and sees it through to a result that the caller can take.
pub(crate) async fn run(
    connection: &Arc<Connection>,
    request: &UpstreamRequest<'_>,
    audience: &Arc<Audience>,
) -> RequestResult {
    let mut continued = None;
    for round in 0..MAX_ROUNDS {
        let outcome = connection.request(continued.as_ref().unwrap_or(request), audience).await;
        let result = match outcome.map_err(|fault| if round == 0 { fault } else { fault.after_sending() })? {
            Ok(result) => result,
            Err(error) => return relay_error(connection, error, audience),
        };
        let Some(wanted) = InputRequired::read(connection, &result)? else { return Ok(Ok(result)) };
        if audience.is_modern() {
            return Ok(Ok(result));
        }
        if wanted.questions.is_empty() {
            tokio::time::sleep(back_off(round.min(4))).await;
        }
        let params = Box::pin(wanted.answer(request.params.clone(), audience, &connection.setup.redactor)).await?;
        continued = Some(UpstreamRequest { params, ..request.clone() });
    }
    Err(Fault::Failed(format!("still wanted input after {MAX_ROUNDS} rounds")))
}

/// A legacy server can put URL elicitations in an error, too.
fn relay_error(connection: &Connection, error: Raw, audience: &Audience) -> RequestResult {
    if error::code_of(&error) == Some(error::URL_ELICITATION_REQUIRED) {
        refuse_if_switched_off(connection, "elicitation/create")?;
        let listed =
            error.to_object().ok().and_then(|error| error.object("data")?.get("elicitations")?.to_array().ok());
        for params in listed.iter().flatten().take(MAX_QUESTIONS).filter_map(|params| params.to_object().ok()) {
            connection.remember_elicitation(&params, audience);
        }
    }
    Ok(Err(error))
}

fn refuse_if_switched_off(connection: &Connection, method: &str) -> Result<(), Fault> {
    let Some(name) = capability_for(method) else {
        let method = connection.setup.redactor.excerpt(method);
        return Err(Fault::Failed(format!("asked the client for `{method}`, which MCP does not allow")));
    };
    if connection.setup.switched_off.contains(&name) {
        return Err(Fault::Failed(format!("asked for {name}, which is switched off for it")));
    }
    Ok(())
}

/// A modern server's `input_required` result.
struct InputRequired {
    questions: Vec<InputRequest>,
    state: Option<Raw>,
}

/// One of the requests in an `input_required` result.
struct InputRequest {
    key: String,
    method: String,
    params: Object,
}

impl InputRequired {
    /// None for a complete result.
    fn read(connection: &Connection, result: &Raw) -> Result<Option<Self>, Fault> {
        let mut result = result.to_object().map_err(|error| Fault::broken(format!("in its result, {error}")))?;
        match result.text("resultType").as_deref() {
            None | Some("complete") => return Ok(None),
            Some("input_required") if connection.is_modern() => {}
            // Only the two that a modern client would act on: otherwise it is a legacy server's own key.
            Some(other) if !connection.is_modern() && other != "input_required" && other != "task" => return Ok(None),
            Some(other) => {
                let other = connection.setup.redactor.text(other);
                return Err(Fault::broken(format!("the result type `{other}` was not agreed on")));
            }
        }
        let requests = result.get("inputRequests").filter(|requests| !requests.is_null()).map(Raw::to_object);
        let mut questions = Vec::new();
        for (key, request) in requests.transpose().map_err(Fault::broken)?.unwrap_or_default().iter() {
            let request = request.to_object().map_err(Fault::broken)?;
            let method = request.string("method").unwrap_or_default();
            refuse_if_switched_off(connection, &method)?;
            if questions.len() == MAX_QUESTIONS {
                return Err(Fault::Failed(format!("asked more than {MAX_QUESTIONS} questions at once")));
            }
            let params = request.object("params").unwrap_or_default();
            questions.push(InputRequest { key: key.to_owned(), method, params });
        }
        Ok(Some(Self { questions, state: result.remove("requestState").filter(|state| !state.is_null()) }))
    }

    /// The params of the next round.
    async fn answer(self, mut params: Object, audience: &Audience, redactor: &Redactor) -> Result<Object, Fault> {
        let is_unsupported = |question: &&InputRequest| !audience.can_answer(&question.method, &question.params);
        if let Some(InputRequest { method, .. }) = self.questions.iter().find(is_unsupported) {
            return Err(Fault::Failed(format!("needs {method}, which this client does not support")));
        }
        params.retain(|key| key != "inputResponses" && key != "requestState");
        let answers = try_join_all(self.questions.into_iter().map(|question| question.ask(audience, redactor))).await?;
        if !answers.is_empty() {
            let responses = answers.into_iter().fold(Object::new(), |all, (key, answer)| all.with(&key, answer));
            params.set("inputResponses", responses);
        }
        if let Some(state) = self.state {
            params.set("requestState", state);
        }
        Ok(params)
    }
}

impl InputRequest {
    async fn ask(self, audience: &Audience, redactor: &Redactor) -> Result<(String, Raw), Fault> {
        let Self { key, method, params } = self;
        let unmaskable = || Fault::Failed(format!("needs {method}, with content that cannot be masked"));
        let mut params = masked_params(params, &audience.masks.of_call, redactor).ok_or_else(unmaskable)?;
        // The legacy form has an id, and the modern one has none.
        if params.string("mode").as_deref() == Some("url") && params.get("elicitationId").is_none() {
            params.set("elicitationId", Raw::of(&CallId::generate()));
        }
        let (reply, replied) = oneshot::channel();
        let request = InterimMessage::Request { method: method.clone(), params, reply };
        match &audience.interim {
            Some(interim) => drop(interim.send(request).await),
            None => drop(request),
        }
        let fate = match replied.await {
            Ok(Ok(answer)) => return Ok((key, answer)),
            Ok(Err(error)) => format!("refused ({})", message_of(&error, redactor)),
            Err(_) => "did not answer".to_owned(),
        };
        Err(Fault::Failed(format!("needs {method}, which the client {fate}")))
    }
}
