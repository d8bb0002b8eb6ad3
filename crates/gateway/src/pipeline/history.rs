//! Recording each version of the rules, and how it differs from the one before, also across a restart.

use std::collections::BTreeMap;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolgate_core::call::{EventKind, Notice};
use toolgate_core::json::Raw;
use toolgate_core::policy::{Rulebook, Sources};
use toolgate_core::redact::Redactor;
use toolgate_core::{digest, text};
use toolgate_store::{Entry, StateChange, Store};

use crate::telemetry::metrics;

const SPACE: &str = "rules";
const KEY: &str = "last";
/// The form of the parts' digests. Version 1 has no number, and agrees with this one only on `TEXT_PARTS`.
const FORM: u32 = 2;
const TEXT_PARTS: [&str; 3] = ["policy ", "file ", "tool "];
/// For each list in one record.
const MAX_NAMES: usize = 200;
const MAX_TEXT_BYTES: usize = 1024;

/// The digests of one version of the rules, as they are stored.
#[derive(Default, Serialize, Deserialize)]
struct RulesVersion {
    form: Option<u32>,
    rulebook: Option<String>,
    /// A short digest of each part, by a name such as `policy no-pushes`. Records hold only the names.
    parts: BTreeMap<String, String>,
}

/// The recorder of changes to the rules, which remembers the last version.
pub(super) struct RulesHistory {
    store: Store,
    last: Mutex<RulesVersion>,
}

impl RulesHistory {
    pub(crate) async fn open(store: &Store) -> anyhow::Result<Self> {
        let last = store.state(SPACE, KEY).await?.first().and_then(|(_, last)| last.decode().ok());
        Ok(Self { store: store.clone(), last: Mutex::new(last.unwrap_or_default()) })
    }

    /// Comes before the rulebook is put to work, so that no call's record names one that is not yet known.
    pub(crate) fn record(&self, cause: &str, rulebook: &Rulebook, sources: &Sources) {
        let digest = rulebook.digest().to_owned();
        metrics::rules_loaded(&digest);
        let next = RulesVersion { form: Some(FORM), rulebook: Some(digest), parts: parts(rulebook, sources) };
        let mut last = self.last.lock();
        let (before, after) = (&last.parts, &next.parts);
        let added = after.keys().filter(|name| !before.contains_key(*name));
        let removed = before.keys().filter(|name| !after.contains_key(*name));
        let changed = after.keys().filter(|name| before.get(*name).is_some_and(|old| after.get(*name) != Some(old)));
        let changed =
            changed.filter(|name| last.form == next.form || TEXT_PARTS.iter().any(|kind| name.starts_with(kind)));
        let fields = json!({
            "cause": cause, "rulebook": next.rulebook, "previous": last.rulebook, "version": env!("CARGO_PKG_VERSION"),
            "mode": rulebook.config().mode, "allow_writes": rulebook.config().allow_writes,
            "added": names(added), "removed": names(removed), "changed": names(changed),
            "log_only_policies": names(rulebook.log_only().iter().map(|rule| &rule.id)),
        });
        let state = vec![StateChange::Put { space: SPACE, key: KEY.to_owned(), value: Raw::of(&next) }];
        let notices = vec![notice(EventKind::RulesLoaded, fields, rulebook.redactor())];
        self.store.settle(Entry { notices, state, ..Entry::default() });
        *last = next;
    }
}

fn notice(event: EventKind, mut fields: Value, redactor: &Redactor) -> Notice {
    fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    Notice { time: Timestamp::now(), event, fields: redactor.fields(&Raw::of(&fields)) }
}

fn names<'a>(mut all: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut names: Vec<_> =
        all.by_ref().take(MAX_NAMES).map(|name| text::prefix(name, MAX_TEXT_BYTES).to_owned()).collect();
    names.extend(Some(all.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")));
    names
}

fn parts(rulebook: &Rulebook, sources: &Sources) -> BTreeMap<String, String> {
    let mut parts = BTreeMap::new();
    let mut add = |kind: &str, name: &str, content: Value| {
        parts.insert(format!("{kind} {name}"), text::prefix(&digest::hex(content.to_string()), 12).to_owned());
    };
    for rule in rulebook.rules().iter().chain(rulebook.log_only()) {
        add("policy", &rule.id, json!(rule.text()));
    }
    for file in sources.entities.iter().chain(&sources.schemas) {
        add("file", &file.name, json!(file.text));
    }
    for action in rulebook.catalog().actions() {
        if let Some(pin) = &action.definition {
            add("tool", &action.id, json!(pin.raw().as_str()));
        }
    }
    let config = rulebook.config();
    let mut written = config.written.all();
    let mut take = |key: &str| written.shift_remove(key).unwrap_or_default();
    // A gateway that was started without a file has a server that is written nowhere.
    let servers = take("servers");
    for name in config.servers.keys() {
        add("server", name.as_str(), json!(servers.get(name.as_str())));
    }
    for (kind, section) in [("agent", "agents"), ("user", "users"), ("operator", "operators")] {
        for (name, entry) in take(section).as_object().into_iter().flatten() {
            add(kind, name, entry.clone());
        }
    }
    for setting in ["approvals", "protect", "issuers", "journal"] {
        add("setting", setting, take(setting));
    }
    // The command line can set these two.
    for (setting, in_force) in [("mode", json!(config.mode)), ("allow_writes", json!(config.allow_writes))] {
        take(setting);
        add("setting", setting, in_force);
    }
    add("other", "settings", Value::Object(written));
    parts
}
