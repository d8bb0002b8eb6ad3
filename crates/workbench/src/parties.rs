//! Lists the agents and users that can make calls.

use toolgate_core::policy::{RequestEntity, Rulebook};

/// Every agent and user, with their groups. Absent when tokens are accepted, which may name anyone in any group.
pub(crate) fn all(rulebook: &Rulebook) -> Option<Vec<RequestEntity>> {
    let config = rulebook.config();
    let agents = config.agents.keys().map(String::as_str).chain(config.agents.is_empty().then_some("local"));
    let users = config.users.keys().map(|user| rulebook.directory().party("User", &config.user(user), None).into());
    let parties = agents.flat_map(|agent| rulebook.parties(&config.caller(agent))).chain(users);
    config.issuers.is_empty().then(|| parties.collect())
}
