//! `POST /v1/walls`: what the caller's rules say about paths, for a `toolgate run` on another machine.

use axum::response::IntoResponse;
use http::StatusCode;
use toolgate_core::call::Effect;
use toolgate_core::json::Raw;
use toolgate_core::walls::{RulebookJudge, WallJudge, WallQuestion};

use super::body::{RequestFault, bad};
use super::json_request::{HandlerResult, JsonRequest, ok};

pub(crate) async fn answer(request: JsonRequest) -> HandlerResult {
    let JsonRequest { api, requester, body, .. } = request;
    let question: WallQuestion = body.to_raw().decode().map_err(|cause| {
        let cause = api.gate.redactor().excerpt(&cause.to_string());
        bad(format!("the body must be an object with `outline`, `network` and `paths`: {cause}"))
    })?;
    let ledger = api.gate.ledger();
    if let Some(stop) = ledger.stop_in_force(&requester.caller, Effect::Read).await {
        return Err(RequestFault::new(StatusCode::FORBIDDEN, stop.message));
    }
    let writes_stopped = ledger.stop_in_force(&requester.caller, Effect::Write).await.is_some();
    let rulebook = api.gate.rulebook();
    // One question is up to a thousand decisions, so it shares the threads of the large requests.
    let judging = async move {
        let mut judge = RulebookJudge::new(&rulebook, requester.caller.clone());
        judge.writes_stopped = writes_stopped;
        let answer = judge.answer(&question).map_err(|error| bad(format!("{error:#}")));
        answer.and_then(|answer| ok(Raw::of(&answer))).into_response()
    };
    Ok(api.large_requests.clone().run(Box::pin(judging)).await)
}
