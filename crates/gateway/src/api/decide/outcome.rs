//! `POST /v1/outcome`: a caller says how a call went that it ran itself.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::Response;
use http::StatusCode;
use toolgate_core::call::{CallId, Refusal};
use toolgate_core::json::{Object, Raw};

use super::{Api, RequestFault, bad, given, name, read, respond};
use crate::api::guard::Requester;
use crate::pipeline::{OutcomeReport, Reference};

const MEMBERS: [&str; 4] = ["call", "outcome", "result", "duration_ms"];

pub(crate) async fn report(State(api): State<Arc<Api>>, requester: Requester, request: Request) -> Response {
    let handled = async {
        let (_, body) = read(&api, request).await?;
        if let Some((key, _)) = body.iter().find(|(key, _)| !MEMBERS.contains(key)) {
            return Err(bad(format!(
                "unknown key `{}`; the keys are `{}`",
                api.gate.redactor().excerpt(key),
                MEMBERS.join("`, `")
            )));
        }
        let call: CallId =
            name(&body, "", "call")?.parse().map_err(|_| bad("`call` must be the id from a decision"))?;
        let settled = api.gate.report(&requester.caller, Reference::Call(call), report_in(&body)?).await;
        // One answer for all four causes, so that nobody learns of another's calls.
        let message =
            "you have no open call with this id: it was denied, is settled already, is overdue, or is another caller's";
        recorded(settled.ok_or_else(|| RequestFault::new(StatusCode::NOT_FOUND, message))?)
    };
    respond(handled.await)
}

pub(super) fn report_in(body: &Object) -> Result<OutcomeReport, Box<RequestFault>> {
    let outcome = body.get("outcome").and_then(|outcome| outcome.decode().ok());
    let outcome = outcome.filter(|outcome| *outcome != toolgate_core::call::Outcome::Repeated);
    let duration = given(body, "duration_ms").map(|duration| {
        let duration = duration.decode::<f64>().ok().filter(|duration| (0.0..1e12).contains(duration));
        duration.ok_or_else(|| bad("`duration_ms` must be a number of milliseconds, from 0"))
    });
    Ok(OutcomeReport {
        outcome: outcome.ok_or_else(|| {
            bad("`outcome` must be `ok`, `tool_error`, `failed`, `timeout`, `cancelled` or `unknown`")
        })?,
        result: given(body, "result").cloned(),
        duration_ms: duration.transpose()?,
    })
}

pub(super) fn recorded(settled: Result<CallId, Refusal>) -> Result<Raw, Box<RequestFault>> {
    let call = settled.map_err(|refusal| RequestFault::new(StatusCode::SERVICE_UNAVAILABLE, refusal.message))?;
    Ok(Object::new().with("call", Raw::of(&call)).into())
}
