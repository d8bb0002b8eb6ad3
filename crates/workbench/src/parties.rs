//! Lists the agents and users that can make calls.

use toolgate_core::call::Grantee;
use toolgate_core::policy::{RequestEntity, Rulebook};

/// Every agent and user, with their groups, and again with all that they can be granted.
/// Absent when tokens are accepted, which may name anyone in any group.
pub(crate) fn all(rulebook: &Rulebook) -> Option<Vec<RequestEntity>> {
    let config = rulebook.config();
    let agents = config.agents.keys().map(String::as_str).chain(config.agents.is_empty().then_some("local"));
    let with_grants = |name: &str| {
        let mut user = config.user(name);
        user.groups.extend(config.groups_grantable_to(&Grantee::User(name.to_owned())));
        user
    };
    let mut parties = Vec::new();
    for mut caller in agents.map(|agent| config.caller(agent)) {
        parties.extend(rulebook.parties(&caller));
        if !config.grantable.is_empty() {
            caller.agent.groups.extend(config.groups_grantable_to(&Grantee::Agent(caller.agent.id.clone())));
            caller.user = caller.user.map(|user| with_grants(&user.id));
            parties.extend(rulebook.parties(&caller));
        }
    }
    let users = config.users.keys().flat_map(|user| [config.user(user), with_grants(user)]);
    parties.extend(users.map(|user| RequestEntity::from(rulebook.directory().party("User", &user, None))));
    config.issuers.is_empty().then_some(parties)
}
