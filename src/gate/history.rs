//! Recording each version of the rules, and how it differs from the one before, also across a restart.

use std::collections::BTreeMap;
use std::fmt::Debug;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::call::{Notice, Raw, digest, redact, text};
use crate::config::Config;
use crate::policy::{Rulebook, Sources};
use crate::store::{Entry, StateChange, Store};

const SPACE: &str = "rules";
const KEY: &str = "last";
/// For each list in one record.
const MAX_NAMES: usize = 200;
const MAX_TEXT_BYTES: usize = 1024;

#[derive(Default, Serialize, Deserialize)]
struct Version {
    rulebook: Option<String>,
    /// A short digest of each part, by a name such as `policy no-pushes`. Records hold only the names.
    parts: BTreeMap<String, String>,
}

pub(super) struct History {
    store: Store,
    last: Mutex<Version>,
}

impl History {
    pub async fn open(store: &Store) -> anyhow::Result<Self> {
        let last = store.state(SPACE, KEY).await?.first().and_then(|(_, last)| last.decode().ok());
        Ok(Self { store: store.clone(), last: Mutex::new(last.unwrap_or_default()) })
    }

    /// Comes before the rulebook is put to work, so that no call's record names one that is not yet known.
    pub fn record(&self, cause: &str, rulebook: &Rulebook, sources: &Sources) {
        let next = Version { rulebook: Some(rulebook.digest().to_owned()), parts: parts(rulebook, sources) };
        let mut last = self.last.lock();
        let (before, after) = (&last.parts, &next.parts);
        let added = after.keys().filter(|name| !before.contains_key(*name));
        let removed = before.keys().filter(|name| !after.contains_key(*name));
        let changed = after.keys().filter(|name| before.get(*name).is_some_and(|old| after.get(*name) != Some(old)));
        let fields = json!({
            "cause": cause, "rulebook": next.rulebook, "previous": last.rulebook, "version": env!("CARGO_PKG_VERSION"),
            "mode": rulebook.config().mode, "allow_writes": rulebook.config().allow_writes,
            "added": names(added), "removed": names(removed), "changed": names(changed),
            "log_only_policies": names(rulebook.log_only().iter().map(|rule| &rule.id)),
        });
        let state = vec![StateChange::Put { space: SPACE, key: KEY.to_owned(), value: Raw::of(&next) }];
        self.store.settle(Entry { notices: vec![notice("rules_loaded", fields)], state, ..Entry::default() });
        *last = next;
    }
}

fn notice(event: &'static str, mut fields: serde_json::Value) -> Notice {
    fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    Notice { time: Timestamp::now(), event, fields: redact::record(&Raw::of(&fields)).to_object().unwrap_or_default() }
}

fn names<'a>(mut all: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut names: Vec<_> =
        all.by_ref().take(MAX_NAMES).map(|name| text::prefix(name, MAX_TEXT_BYTES).to_owned()).collect();
    names.extend(Some(all.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")));
    names
}

fn parts(rulebook: &Rulebook, sources: &Sources) -> BTreeMap<String, String> {
    let mut parts = BTreeMap::new();
    let mut add = |kind: &str, name: &str, content: &dyn Debug| {
        parts.insert(format!("{kind} {name}"), text::prefix(&digest::hex(format!("{content:+?}")), 12).to_owned());
    };
    rulebook.rules().iter().chain(rulebook.log_only()).for_each(|rule| add("policy", &rule.id, &rule.text()));
    sources.entities.iter().chain(&sources.schemas).for_each(|file| add("file", &file.name, &file.text));
    for action in rulebook.catalog().actions() {
        action.definition.iter().for_each(|pin| add("tool", &action.id, &pin.raw().as_str()));
    }
    let config = rulebook.config();
    config.servers.iter().for_each(|(name, server)| add("server", name.as_str(), server));
    config.agents.iter().for_each(|(name, agent)| add("agent", name, agent));
    config.users.iter().for_each(|(name, user)| add("user", name, user));
    config.operators.iter().for_each(|(name, operator)| add("operator", name, operator));
    add("setting", "approvals", &config.approvals);
    add("setting", "mode", &config.mode);
    add("setting", "allow_writes", &config.allow_writes);
    add("setting", "protect", &config.protect);
    add("setting", "issuers", &config.issuers);
    add("setting", "journal", &config.journal);
    let Config { servers, agents, users, mode, allow_writes, protect, issuers, journal, operators, approvals, .. } =
        Config::default();
    add(
        "other",
        "settings",
        &Config {
            servers,
            agents,
            users,
            mode,
            allow_writes,
            protect,
            issuers,
            journal,
            operators,
            approvals,
            ..Config::clone(config)
        },
    );
    parts
}
