//! `POST /v1/outcome`: a caller says how a call went that it ran itself.

use http::StatusCode;
use toolgate_core::call::{CallId, Outcome, Refusal};
use toolgate_core::json::{Object, Raw};

use crate::api::body::{RequestFault, bad};
use crate::api::json_request::{HandlerResult, JsonRequest, given, name, ok};
use crate::pipeline::{OutcomeReport, Reference};

const MEMBERS: [&str; 4] = ["call", "outcome", "result", "duration_ms"];

pub(crate) async fn report(request: JsonRequest) -> HandlerResult {
    if let Some(key) = request.unknown_key(&MEMBERS) {
        return Err(bad(format!("unknown key `{key}`; the keys are `{}`", MEMBERS.join("`, `"))));
    }
    let JsonRequest { api, requester, body, .. } = &request;
    let call: CallId = name(body, "", "call")?.parse().map_err(|_| bad("`call` must be the id from a decision"))?;
    let settled = api.gate.report(&requester.caller, Reference::Call(call), report_in(body)?).await;
    // One answer for all four causes, so that nobody learns of another's calls.
    let message =
        "you have no open call with this id: it was denied, is settled already, is overdue, or is another caller's";
    recorded(settled.ok_or_else(|| RequestFault::new(StatusCode::NOT_FOUND, message))?)
}

pub(super) fn report_in(body: &Object) -> Result<OutcomeReport, RequestFault> {
    let outcome = body.get("outcome").and_then(|outcome| outcome.decode().ok());
    let outcome = outcome.filter(|outcome| *outcome != Outcome::Repeated);
    let outcome = outcome
        .ok_or_else(|| bad("`outcome` must be `ok`, `tool_error`, `failed`, `timeout`, `cancelled` or `unknown`"))?;
    let duration = given(body, "duration_ms").map(|duration| {
        let duration = duration.decode::<f64>().ok().filter(|duration| (0.0..1e12).contains(duration));
        duration.ok_or_else(|| bad("`duration_ms` must be a number of milliseconds, from 0"))
    });
    Ok(OutcomeReport { outcome, result: given(body, "result").cloned(), duration_ms: duration.transpose()? })
}

pub(super) fn recorded(settled: Result<CallId, Refusal>) -> HandlerResult {
    let call = settled.map_err(|refusal| RequestFault::new(StatusCode::SERVICE_UNAVAILABLE, refusal.message))?;
    ok(Object::new().with("call", Raw::of(&call)))
}
