//! Building a caller from a verified token's claims.
//!
//! A party or a group that goes missing here would escape its `forbid`, so what cannot be read refuses the token.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use toolgate_core::call::{Caller, Party};
use toolgate_core::config::{Config, Issuer, OneOrMany};
use toolgate_core::text::excerpt;

use super::headers;
use super::oidc::Claims;

/// `appid` is that of Entra ID's v1.0 tokens.
const CLIENT: [&str; 4] = ["azp", "client_id", "cid", "appid"];
const NO_AGENT: &str = "The token names no agent: it has no `azp`, `client_id`, `cid` or `appid`.";
const MAX_CHAIN: usize = 8;
/// A long name above many others would multiply.
const MAX_FLAT_BYTES: usize = 256 << 10;

pub(crate) fn caller(claims: &Claims, issuer: &Issuer, config: &Config) -> Result<Caller, String> {
    let token = ClaimReader { claims, issuer, config };
    if let Some(name) = issuer.required_claims.iter().find(|name| find(claims, name).is_none()) {
        return Err(lacks(name));
    }
    let mut caller = token.parties()?;
    let names = &issuer.claims;
    if let Some(run) = token.mapped(names.run.as_ref())? {
        caller.name_run(&run, &config.redactor).map_err(|cause| format!("The token's run is not valid: {cause}."))?;
    }
    caller.task = token.mapped(names.task.as_ref())?;
    for (part, claim) in &names.versions {
        caller.versions.extend(token.mapped(Some(claim))?.map(|version| (part.clone(), version)));
    }
    let scope_claims = names.scopes.as_ref().map(OneOrMany::resolve).transpose().map_err(|unset| unset.to_string())?;
    for claim in scope_claims.unwrap_or_else(|| vec!["scope".to_owned(), "scp".to_owned()]) {
        let lists = token.list(&claim)?.unwrap_or_default();
        caller.scopes.extend(lists.iter().flat_map(|list| list.split_whitespace()).map(str::to_owned));
    }
    let mut room = MAX_FLAT_BYTES;
    let flat = claims.iter().try_for_each(|(name, value)| flatten(name, value, &mut caller.claims, &mut room));
    flat.ok_or("The token has too many nested claims.")?;
    for (claim, wanted) in &issuer.required_values {
        let (wanted, given) = (wanted.resolve().map_err(|unset| unset.to_string())?, caller.claims.get(claim));
        if !given.is_some_and(|given| wanted.iter().any(|value| given.contains(value))) {
            return Err(format!("The token's `{claim}` is not one that this gateway accepts."));
        }
    }
    Ok(caller)
}

/// A verified token's claims, with the settings that say how to read them.
struct ClaimReader<'a> {
    claims: &'a Claims,
    issuer: &'a Issuer,
    config: &'a Config,
}

impl ClaimReader<'_> {
    fn parties(&self) -> Result<Caller, String> {
        let client = CLIENT.into_iter().find_map(|claim| name(self.claims, claim).transpose()).transpose()?;
        let agent = match &self.issuer.claims.agent {
            Some(claim) => name(self.claims, claim)?.ok_or_else(|| lacks(claim))?,
            None => client.clone().ok_or(NO_AGENT)?,
        };
        let client = client.as_ref().unwrap_or(&agent);
        let chain = self.chain(&agent, client)?;
        let user = self.user(&agent, client)?;
        let groups = self.groups(user.is_some())?;

        let mut agent = self.agent(&agent)?;
        let chain = chain.iter().map(|name| self.agent(name)).collect::<Result<Vec<_>, _>>()?;
        let mut user = user.map(|user| self.config.user(&self.prefixed(&user)));
        let subject = user.as_mut().unwrap_or(&mut agent);
        subject.no_groups_claim = groups.is_none();
        subject.groups.extend(groups.iter().flatten().map(|group| self.prefixed(group)));
        subject.groups.sort_unstable();
        subject.groups.dedup();
        for acting in std::iter::once(&agent).chain(&chain) {
            let Some(bound) = self.config.agents.get(&acting.id).and_then(|listed| listed.user.as_ref()) else {
                continue;
            };
            if user.get_or_insert_with(|| self.config.user(bound)).id != *bound {
                return Err(format!("The config has the agent `{}` act for another user.", excerpt(&acting.id)));
            }
        }
        Ok(Caller::delegated(agent, user, chain))
    }

    fn agent(&self, name: &str) -> Result<Party, String> {
        let id = self.prefixed(name);
        // In records, `a/b` also stands for a sub-agent of `a`.
        let mut names = id.match_indices('/').filter_map(|(end, _)| id.get(..end)).chain([id.as_str()]);
        let has_key = |name: &&str| self.config.agents.get(*name).is_some_and(|listed| listed.has_key());
        if let Some(name) = names.find(has_key) {
            return Err(format!("The agent `{}` has a key, so no token can speak for it.", excerpt(name)));
        }
        Ok(self.config.caller(&id).agent)
    }

    /// The actors of RFC 8693, the nearest first, without the agent itself.
    fn chain(&self, agent: &str, client: &str) -> Result<Vec<String>, String> {
        let claim = self.chain_claim();
        let (mut chain, mut next) = (Vec::new(), find(self.claims, claim));
        while let Some(actor) = next {
            let unnamed = || format!("An actor in the token's `{claim}` is not an object with a `sub`.");
            let actor = actor.as_object().ok_or_else(unnamed)?;
            chain.push(name(actor, "sub")?.or(name(actor, "client_id")?).ok_or_else(unnamed)?);
            next = find(actor, "act");
        }
        if chain.first().is_some_and(|nearest| nearest == agent || nearest == client) {
            chain.remove(0);
        }
        if chain.len() > MAX_CHAIN {
            return Err(format!("The token's `{claim}` has more than {MAX_CHAIN} delegating agents."));
        }
        Ok(chain)
    }

    fn chain_claim(&self) -> &str {
        self.issuer.claims.chain.as_deref().unwrap_or("act")
    }

    /// None only for a machine's own token, which must show that it is one.
    fn user(&self, agent: &str, client: &str) -> Result<Option<String>, String> {
        let claim = self.issuer.claims.user.as_deref().unwrap_or("sub");
        let (user, subject) = (name(self.claims, claim)?, self.text("sub"));
        let is_client = |name: &str| name == agent || name == client || name.strip_suffix("@clients") == Some(client);
        // After an exchange, the marks are those of the subject, which is then another machine than the client.
        let is_exchanged = find(self.claims, self.chain_claim()).is_some();
        let is_machine = subject.is_some_and(is_client) || (!is_exchanged && self.is_marked_as_machine(client));
        let is_itself = |user: &str| Some(user) == subject || is_client(user) || is_service_account(user, client);
        if is_machine && user.as_deref().is_none_or(is_itself) {
            return Ok(None);
        }
        user.map(Some).ok_or_else(|| format!("The token has no `{claim}`, and does not show that it is a machine's."))
    }

    fn is_marked_as_machine(&self, client: &str) -> bool {
        let has = |claim: &str| self.claims.contains_key(claim);
        let auth0 = matches!(self.text("gty"), Some("client-credentials" | "client_credentials"));
        let entra = match self.text("idtyp") {
            Some(kind) => kind == "app",
            None => has("oid") && has("tid") && self.text("oid") == self.text("sub") && !has("scp"),
        };
        // People may choose their own user names, so the name alone proves nothing.
        let is_account = self.text("preferred_username").map(|name| is_service_account(name, client));
        let is_typed = self.text("typ") == Some("Bearer");
        let keycloak = match is_account {
            Some(named) => named && (has("clientHost") || has("clientId") || (is_typed && has("client_id"))),
            None => is_typed && has("clientHost"),
        };
        auth0 || entra || keycloak
    }

    /// Absent when the token does not say.
    fn groups(&self, has_user: bool) -> Result<Option<Vec<&str>>, String> {
        let mapped = self.issuer.claims.groups.as_deref();
        let claim = mapped.unwrap_or("groups");
        let is_elsewhere = self.claims.get("_claim_names").is_some_and(|names| names.get(claim).is_some())
            || (claim == "groups" && self.claims.contains_key("hasgroups"));
        if is_elsewhere {
            return Err("The issuer left the groups out of the token, since there are too many (group overage). \
                Have it send only the groups that are assigned to this application."
                .to_owned());
        }
        match self.list(claim)? {
            None if mapped.is_some() && has_user && self.issuer.missing_groups.are_unknown(true) => Err(lacks(claim)),
            groups => Ok(groups),
        }
    }

    fn list(&self, claim: &str) -> Result<Option<Vec<&str>>, String> {
        let texts = match find(self.claims, claim) {
            None => return Ok(None),
            Some(Value::Array(many)) => many.iter().map(Value::as_str).collect(),
            Some(one) => one.as_str().map(|text| vec![text]),
        };
        texts.map(Some).ok_or_else(|| format!("The token's `{claim}` is neither text nor a list of texts."))
    }

    fn mapped(&self, claim: Option<&String>) -> Result<Option<String>, String> {
        claim.map_or(Ok(None), |claim| name(self.claims, claim))
    }

    fn text(&self, claim: &str) -> Option<&str> {
        self.claims.get(claim)?.as_str()
    }

    fn prefixed(&self, name: &str) -> String {
        format!("{}{name}", self.issuer.prefix)
    }
}

fn is_service_account(user: &str, client: &str) -> bool {
    user.strip_prefix("service-account-").is_some_and(|rest| rest.eq_ignore_ascii_case(client))
}

fn lacks(claim: &str) -> String {
    format!("The token has no `{claim}`.")
}

/// A claim that names one thing.
fn name(claims: &Claims, claim: &str) -> Result<Option<String>, String> {
    let name = match find(claims, claim) {
        None => return Ok(None),
        Some(Value::String(text)) => headers::name(text),
        Some(Value::Number(number)) if !number.is_f64() => Ok(number.to_string()),
        Some(_) => Err("it must be text".to_owned()),
    };
    name.map(Some).map_err(|cause| format!("The token's `{claim}` is not valid: {cause}."))
}

/// A dot may be part of a name, as in `https://example.com/groups`, or lead into an object.
pub fn find<'a>(claims: &'a Claims, name: &str) -> Option<&'a Value> {
    let inside = |(dot, _)| find(claims.get(name.get(..dot)?)?.as_object()?, name.get(dot + 1..)?);
    claims.get(name).filter(|value| !value.is_null()).or_else(|| name.match_indices('.').find_map(inside))
}

fn flatten(name: &str, value: &Value, flat: &mut BTreeMap<String, BTreeSet<String>>, room: &mut usize) -> Option<()> {
    *room = room.checked_sub(name.len())?;
    match value {
        Value::Null => {}
        Value::Object(members) => {
            members.iter().try_for_each(|(inner, value)| flatten(&format!("{name}.{inner}"), value, flat, room))?;
        }
        Value::Array(items) => {
            flat.entry(name.to_owned()).or_default();
            items.iter().try_for_each(|item| flatten(name, item, flat, room))?;
        }
        scalar => {
            let text = scalar.as_str().map_or_else(|| scalar.to_string(), str::to_owned);
            flat.entry(name.to_owned()).or_default().insert(text);
        }
    }
    Some(())
}

#[cfg(test)]
mod tests;
