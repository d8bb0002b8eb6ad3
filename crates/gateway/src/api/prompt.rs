//! `POST /v1/prompt`: a harness reports what the person wrote, so that the values in it have the origin `user`.

use toolgate_core::call::{Code, Refusal};
use toolgate_core::json::{Object, Raw};

use super::body::{self, bad};
use super::json_request::{HandlerResult, JsonRequest, ok};

pub(crate) async fn report(request: JsonRequest) -> HandlerResult {
    let (gate, caller) = (&request.api.gate, &request.requester.caller);
    let rulebook = gate.rulebook();
    let refused = |message: String| Ok(body::refusal(&Refusal::new(Code::Forbidden, message)));
    if !caller.sub_agents.is_empty() || !caller.chain.is_empty() {
        return refused("A sub-agent's task is written by a model, so it is no prompt.".to_owned());
    }
    if !rulebook.config().agent(&caller.agent.id).reports_prompts {
        let agent = gate.redactor().excerpt(&caller.agent.id);
        return refused(format!("The agent `{agent}` may not report prompts. Its operator can set `reports_prompts`."));
    }
    if let Some(key) = request.unknown_key(&["text"]) {
        return Err(bad(format!("unknown key `{key}`; the only key is `text`")));
    }
    let text = request.body.text("text").ok_or_else(|| bad("`text` must be a string"))?;
    match gate.ledger().take_prompt(&rulebook, caller, &text).await {
        Ok(is_full) => ok(Object::new().with("run", Raw::of(&caller.run)).with("full", Raw::of(&is_full))),
        Err(refusal) => Ok(body::refusal(&refusal)),
    }
}
