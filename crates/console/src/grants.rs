//! The routes that give a group for a limited time, and list and revoke such grants.

use axum::extract::{Query, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use toolgate_core::call::{CallId, Grant, Grantee};
use toolgate_core::config::{Config, Period, Role};
use toolgate_gateway::ledger::GrantError;

use super::{ApiError, ApiResult, Controls, Operator};

const MAX_NAME_BYTES: usize = 512;

pub(super) fn routes(controls: Controls) -> Router {
    Router::new()
        .route("/api/grants", get(list).post(grant))
        .route("/api/grants/revoke", post(revoke))
        .with_state(controls)
}

/// The body of a request for a grant.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GrantRequest {
    user: Option<String>,
    agent: Option<String>,
    group: String,
    #[serde(rename = "for")]
    period: Period,
    reason: String,
}

/// Selects the grants that fit every member that is set. `reason` is for revoking them.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct GrantSelector {
    id: Option<CallId>,
    user: Option<String>,
    agent: Option<String>,
    group: Option<String>,
    reason: Option<String>,
}

impl GrantSelector {
    fn holds(&self, grant: &Grant) -> bool {
        self.id.is_none_or(|id| id == grant.id)
            && self.user.as_ref().is_none_or(|name| matches!(&grant.to, Grantee::User(user) if user == name))
            && self.agent.as_ref().is_none_or(|name| matches!(&grant.to, Grantee::Agent(agent) if agent == name))
            && self.group.as_ref().is_none_or(|group| *group == grant.group)
    }
}

fn may_grant(operator: &Operator, group: &str, config: &Config) -> bool {
    config.grantable.get(group).is_some_and(|grantable| grantable.operators.contains(&operator.name))
}

/// Whoever may stop calls may also take access away.
fn may_revoke(operator: &Operator, group: &str, config: &Config) -> bool {
    operator.role >= Role::Approver || may_grant(operator, group, config)
}

fn bad_request(message: impl Into<String>) -> ApiError {
    ApiError(StatusCode::BAD_REQUEST, message.into())
}

async fn list(
    State(controls): State<Controls>,
    operator: Operator,
    Query(wanted): Query<GrantSelector>,
) -> Json<Value> {
    let config = (controls.config)();
    let mut grants = controls.ledger.grants();
    grants.retain(|grant| wanted.holds(grant));
    let suspended = grants.iter().filter(|grant| !config.is_grantable(&grant.group, &grant.to)).map(|grant| grant.id);
    let grantable = config.grantable.iter().map(|(group, it)| {
        json!({
            "group": group, "operators": it.operators, "users": it.users, "agents": it.agents,
            "max": it.max.to_string(), "may_grant": may_grant(&operator, group, &config),
        })
    });
    Json(json!({
        "grants": grants, "suspended": suspended.collect::<Vec<_>>(), "grantable": grantable.collect::<Vec<_>>(),
    }))
}

async fn grant(State(controls): State<Controls>, operator: Operator, Json(request): Json<GrantRequest>) -> ApiResult {
    let (config, GrantRequest { user, agent, group, period, reason }) = ((controls.config)(), request);
    let to = Grantee::from_either(user, agent).map_err(bad_request)?;
    let grantable = config.grantable_to(&group, &to).map_err(bad_request)?;
    if !may_grant(&operator, &group, &config) {
        let message = format!("only these operators may grant `{group}`: {}", grantable.operators.join(", "));
        return Err(ApiError(StatusCode::FORBIDDEN, message));
    }
    if !(1..=MAX_NAME_BYTES).contains(&to.name().len()) || config.redactor.holds_token(to.name()) {
        return Err(bad_request(format!("a name has 1 to {MAX_NAME_BYTES} bytes, and cannot hold a secret")));
    }
    if !config.can_call_as(&to) {
        return Err(bad_request(format!("the config does not have {to}")));
    }
    let mut prefixes = config.issuers.iter().map(|issuer| issuer.prefix.as_str());
    let is_listed = config.agents.contains_key(to.name()) || config.has_user(to.name());
    if !is_listed && !config.issuers.is_empty() && !prefixes.any(|prefix| to.name().starts_with(prefix)) {
        return Err(bad_request(format!("no token can name {to}: names start with their issuer's `prefix`")));
    }
    if period.0.is_zero() || period.0 > grantable.max.0 {
        return Err(bad_request(format!(
            "`{group}` is granted for more than 0s and at most {} (`max`)",
            grantable.max
        )));
    }
    if reason.trim().is_empty() {
        return Err(bad_request("a grant needs a `reason`"));
    }
    match controls.ledger.grant(to, group, period.0, &operator.act(Some(reason))).await {
        Ok(grant) => Ok(Json(json!({ "granted": grant }))),
        Err(GrantError::Unavailable(unavailable)) => Err(unavailable.into()),
        Err(full @ GrantError::TooMany) => Err(ApiError(StatusCode::CONFLICT, full.to_string())),
    }
}

async fn revoke(State(controls): State<Controls>, operator: Operator, Json(wanted): Json<GrantSelector>) -> ApiResult {
    if wanted.id.is_none() && wanted.user.is_none() && wanted.agent.is_none() && wanted.group.is_none() {
        return Err(bad_request("name a grant's id, a user, an agent or a group"));
    }
    let (config, ledger) = ((controls.config)(), &controls.ledger);
    let is_allowed = |grant: &Grant| may_revoke(&operator, &grant.group, &config);
    if let Some(grant) = ledger.grants().iter().find(|grant| wanted.holds(grant) && !is_allowed(grant)) {
        let message = format!("only an approver, or an operator who may grant `{}`, may revoke it", grant.group);
        return Err(ApiError(StatusCode::FORBIDDEN, message));
    }
    let act = operator.act(wanted.reason.clone());
    let revoked = ledger.revoke_grants(|grant| wanted.holds(grant) && is_allowed(grant), &act).await?;
    if revoked.is_empty() {
        let message = "no such grant is in force: `toolgate grants` lists them";
        return Err(ApiError(StatusCode::NOT_FOUND, message.to_owned()));
    }
    Ok(Json(json!({ "revoked": revoked, "recorded": controls.is_recorded().await })))
}
