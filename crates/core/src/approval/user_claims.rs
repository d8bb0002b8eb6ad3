//! Telling whether an approver is the user whom an agent acts for, when their tokens name a person differently.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::call::Caller;
use crate::config::Config;
use crate::text::fold_case;

/// Claims that hold a provider's id of a person.
const IDS: [&str; 3] = ["sub", "oid", "uid"];
/// Claims that hold the name that a person signs in with.
const LOGINS: [&str; 5] = ["email", "preferred_username", "upn", "unique_name", "username"];
/// How Okta's ids of people start.
const OKTA_USER: &str = "00u";

/// What one token says about who a person is.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct UserClaims {
    issuer: String,
    /// Entra ID's `tid`.
    tenant: Option<String>,
    /// The claim that gives the person's name in toolgate.
    name_claim: String,
    /// Whether each application gets another `sub` for the same person.
    is_pairwise: bool,
    /// By claim, in one case.
    values: BTreeMap<String, String>,
}

/// Whether two sets of claims name the same person.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum IdentityMatch {
    Same,
    Different,
    Unknown,
}

impl UserClaims {
    /// `claim` reads the token. Every claim that names users in `issuers` is kept, since another token may have it.
    pub fn new<'a>(
        config: &Config,
        name_claim: &str,
        is_pairwise: bool,
        claim: impl Fn(&str) -> Option<&'a str>,
    ) -> Self {
        let configured = config.issuers.iter().filter_map(|issuer| issuer.claims.user.as_deref());
        let names = configured.chain(IDS).chain(LOGINS).chain([name_claim]);
        let values =
            names.filter_map(|name| Some((name.to_owned(), fold_case(claim(name).filter(|it| !it.is_empty())?))));
        Self {
            issuer: claim("iss").unwrap_or_default().trim_end_matches('/').to_owned(),
            tenant: claim("tid").map(str::to_owned),
            name_claim: name_claim.to_owned(),
            is_pairwise: is_pairwise || claim("oid").or(claim("tid")).is_some(),
            values: values.collect(),
        }
    }

    /// Those of the caller's user, unless it is the config that names that user.
    pub fn of(caller: &Caller, config: &Config) -> Option<Self> {
        let claim = |name: &str| caller.claims.get(name)?.first().map(String::as_str);
        let issuer = config.issuer_named(claim("iss")?)?;
        let name_claim = issuer.claims.user.as_deref().unwrap_or("sub");
        let is_from_token = caller.user.as_ref()?.id.strip_prefix(&issuer.prefix) == claim(name_claim);
        is_from_token.then(|| Self::new(config, name_claim, false, claim))
    }

    fn get(&self, claim: &str) -> Option<&str> {
        self.values.get(claim).map(String::as_str)
    }

    fn has(&self, claim: &str) -> bool {
        self.values.contains_key(claim)
    }

    /// Compares an agent's access token, `self`, with an approver's ID token.
    /// Any value that they share shows one person. Only a claim that means the same in both can show two.
    pub fn compare(&self, approver: &Self) -> IdentityMatch {
        if self.values.values().any(|ours| approver.values.values().any(|theirs| ours == theirs)) {
            return IdentityMatch::Same;
        }
        let both_have = |claim: &str| self.has(claim) && approver.has(claim);
        let are_alike = |ours: &str, theirs: &str| {
            let form = |value: &str| (value.contains('@'), value.starts_with(OKTA_USER));
            self.get(ours).zip(approver.get(theirs)).is_some_and(|(ours, theirs)| form(ours) == form(theirs))
        };
        let is_same_issuer = self.issuer == approver.issuer;
        // Entra ID's two versions are two issuers, and so are Okta's authorization servers.
        let is_same_directory = is_same_issuer || (self.tenant.is_some() && self.tenant == approver.tenant);
        let is_same_host = self.issuer.split('/').nth(2) == approver.issuer.split('/').nth(2);
        let is_address = self.get(&self.name_claim).is_some_and(|name| name.contains('@'));
        let proofs = [
            is_same_issuer && !self.is_pairwise && !approver.is_pairwise && are_alike("sub", "sub"),
            is_same_host && are_alike("uid", "sub") && self.get("uid").is_some_and(|id| id.starts_with(OKTA_USER)),
            is_same_directory && ["oid", "uid"].into_iter().chain(LOGINS).any(both_have),
            is_same_directory && self.name_claim != "sub" && both_have(&self.name_claim),
            both_have("email"),
            // The config has chosen the claims that give one person one name.
            approver.name_claim != "sub"
                && (self.name_claim != "sub" || is_address)
                && are_alike(&self.name_claim, &approver.name_claim),
        ];
        if proofs.contains(&true) { IdentityMatch::Different } else { IdentityMatch::Unknown }
    }

    /// Compares this token's person with one whom only the config names.
    pub(crate) fn compare_name(&self, name: &str) -> IdentityMatch {
        let name = fold_case(name);
        let mut logins = LOGINS.iter().filter_map(|claim| self.get(claim)).peekable();
        let own = self.get(&self.name_claim).unwrap_or_default();
        let is_opaque = own.starts_with(OKTA_USER) || (self.is_pairwise && IDS.contains(&self.name_claim.as_str()));
        if is_opaque && own.len() != name.len() && logins.peek().is_none() {
            IdentityMatch::Unknown
        } else if self.values.values().any(|value| *value == name)
            || logins.any(|login| login.split_once('@').is_some_and(|(local, _)| local == name))
        {
            IdentityMatch::Same
        } else {
            IdentityMatch::Different
        }
    }
}
