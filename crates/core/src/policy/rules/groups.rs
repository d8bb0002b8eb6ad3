//! The config's list of groups. A token can name any group, so only this list can show that one is misspelt.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Rule, at, entity_literals};
use crate::catalog::quoted;
use crate::cedar::EntityUID;
use crate::config::{Config, FileError};
use crate::policy::{EntityStore, Sources, entity_type};
use crate::text::nearest;

/// A fault for each group that the config, a policy or an entity names and that `groups` lacks.
pub(crate) fn undeclared_groups(
    config: &Config,
    rules: &[Rule],
    sources: &Sources,
    directory: &EntityStore,
) -> Vec<FileError> {
    let Some(declared) = &config.groups else { return Vec::new() };
    let mut faults = Vec::new();
    let mut require = |group: &str, place: &dyn Fn(String) -> FileError| {
        if !declared.contains(group) {
            let message = format!("`Group::{}` is not among the config's `groups`", quoted(group));
            faults.push(place(message).with_help(Some(help(group, declared))));
        }
    };
    let config_file = config.file.as_deref().unwrap_or(Path::new("config"));
    let agents = config.agents.iter().map(|(name, agent)| (format!("agents.{name}"), &agent.groups));
    for (key, groups) in agents.chain(config.users.iter().map(|(name, user)| (format!("users.{name}"), &user.groups))) {
        for group in groups {
            require(group, &|message| FileError::new(config_file, format!("{key}.groups: {message}")));
        }
    }
    for group in config.grantable.keys() {
        require(group, &|message| FileError::new(config_file, format!("grantable: {message}")));
    }
    for rule in rules {
        let Some(file) = sources.policies.get(rule.file) else { continue };
        for (uid, place) in entity_literals(rule.policy.condition_ref()) {
            if let Some(group) = group_name(uid) {
                require(group, &|message| at(file, place.or(rule.policy.loc()), message));
            }
        }
    }
    for group in directory.mentioned().filter_map(group_name).collect::<BTreeSet<_>>() {
        let file = sources.entities.iter().find(|file| file.text.contains(group)).or(sources.entities.first());
        require(group, &|message| FileError::new(file.map_or(config_file, |file| &file.path), message));
    }
    faults
}

fn group_name(uid: &EntityUID) -> Option<&str> {
    (*uid.entity_type() == entity_type("Group")).then(|| uid.eid().as_ref())
}

fn help(group: &str, declared: &BTreeSet<String>) -> String {
    let names = || declared.iter().map(String::as_str);
    let same_letters = || names().find(|name| name.eq_ignore_ascii_case(group));
    let with_prefix = || names().find(|name| name.ends_with(group));
    match same_letters().or_else(|| nearest(group, names())).or_else(with_prefix) {
        Some(near) => format!("did you mean `Group::{}`?", quoted(near)),
        None => "if the group exists, add it to `groups`".to_owned(),
    }
}
