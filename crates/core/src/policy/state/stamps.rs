//! Labels that travel with data: a write leaves its run's labels on what it wrote, and a reader inherits them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{AdmitContext, Delta, PoolUsage, redacted_key};
use crate::call::{CallId, Code, Effect, Refusal};
use crate::catalog::{Action, ActionKind};
use crate::paths::path;
use crate::policy::{Resource, Rulebook, Shaped};
use crate::redact::MARK;

/// How many stamps one agent and user may leave. Beyond its share, a write that would need another is refused.
const MAX_STAMPS: usize = 250_000;
/// A stamp counts once more for each of these in its key.
const KEY_BYTES: usize = 256;

/// The labels that writes have left on what they wrote, by label and then by key.
///
/// A key is a path on this machine, or `SERVER:` and what is named there.
#[derive(Debug, Default)]
pub struct Stamps {
    by_label: BTreeMap<String, BTreeMap<String, Stamp>>,
    /// Whether any key has ever had a secret in it, so that lookups must try the redacted keys too.
    has_redacted_keys: bool,
    holdings: PoolUsage,
}

/// The first write that left a label.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub time: Timestamp,
    pub run: String,
    pub call: Option<CallId>,
    /// The agent and user whose share it takes. Stamps of toolgate 0.1.0 have none, and count for their run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
}

impl Stamp {
    fn holder(&self) -> &str {
        self.owner.as_deref().unwrap_or(&self.run)
    }
}

/// The stamp key of something that a call touches, with the keys of what it holds and what holds it.
pub(super) struct StampKey {
    pub key: String,
    /// How the keys of all that it holds start.
    inside: Vec<String>,
    /// What holds it. A folder or a parent that was written whole, as by a move, taints what is in it.
    holders: Vec<String>,
    /// A key inside its binding's parent, which is stamped with it since its own key does not show the parent.
    pub in_parent: Option<String>,
}

impl Rulebook {
    /// Whether a call inherits a label from what it touches.
    pub fn meets_stamps(&self, shaped: &Shaped, stamps: &Stamps) -> bool {
        !stamps.is_empty() && stamps.labels_on(&self.places_of(shaped)).next().is_some()
    }

    /// Refuses a write that would need another stamp, once its caller has its share of them.
    pub(super) fn stamp_refusal(&self, shaped: &Shaped, labels: &BTreeSet<String>, stamps: &Stamps) -> Option<Refusal> {
        if !shaped.leaves_stamps() || stamps.has_room_for(&shaped.caller.own_run()) {
            return None;
        }
        let (places, keys) = (self.places_of(shaped), self.keys_to_stamp(shaped));
        let mut labels = labels.iter().chain(shaped.own_labels()).chain(stamps.labels_on(&places));
        let message = "This agent has left as many stamps as it may, so this write could not be labelled. \
            The gateway's operator can clear some.";
        let needs_one = labels.any(|label| keys.iter().any(|key| !stamps.has(label, key)));
        needs_one.then(|| Refusal::new(Code::BudgetExhausted, message))
    }

    /// Leaves labels on what a call writes.
    pub(super) fn stamp(
        &self,
        shaped: &Shaped,
        labels: &BTreeSet<String>,
        stamps: &mut Stamps,
        moment: AdmitContext,
        deltas: &mut Vec<Delta>,
    ) {
        if labels.is_empty() || !shaped.leaves_stamps() {
            return;
        }
        let owner = shaped.caller.own_run();
        // In log-only mode nothing limits these writes, so beyond the share one stamp stands for all on the server.
        let whole = shaped.action.as_ref().filter(|_| !moment.enforced && !stamps.has_room_for(&owner));
        let whole = whole.map(|action| format!("{}:", action.server));
        let stamp = Stamp { time: moment.now, run: shaped.caller.run.clone(), call: moment.call, owner: Some(owner) };
        let keys = self.keys_to_stamp(shaped);
        for label in labels {
            for key in &keys {
                let wider = whole.as_ref().unwrap_or(key);
                if !stamps.has(label, key) && !stamps.has(label, wider) {
                    stamps.set(label, wider, Some(stamp.clone()));
                    deltas.push(Delta::Stamped { label: label.clone(), key: wider.clone(), stamp: stamp.clone() });
                }
            }
        }
    }

    fn keys_to_stamp(&self, shaped: &Shaped) -> Vec<String> {
        let places = shaped.stamping_parts().flat_map(|part| self.places_of(part));
        let keys = places.flat_map(|place| place.in_parent.into_iter().chain([place.key]));
        keys.map(|key| redacted_key::redacted(key, &shaped.findings, &shaped.redactor)).collect()
    }

    pub(super) fn places_of(&self, shaped: &Shaped) -> Vec<StampKey> {
        let Some(action) = &shaped.action else { return Vec::new() };
        let whole = format!("{}:", action.server);
        let is_local = self.server_locations.get(&action.server).is_some_and(|location| location.is_local());
        let of_path = |path: &str| {
            // Two servers on this machine can reach one file.
            let scope = if is_local { "" } else { whole.as_str() };
            let holders = path::ancestors(path).map(|folder| format!("{scope}{folder}")).chain([whole.clone()]);
            let inside = vec![format!("{scope}{}/", path.trim_end_matches('/'))];
            StampKey { key: format!("{scope}{path}"), inside, holders: holders.collect(), in_parent: None }
        };
        let local_file = |uri: &Resource| path::of_file_uri(uri.id()).filter(|_| is_local);
        let place = |resource: &Resource| match (resource.type_name(), resource.as_path(), local_file(resource)) {
            (_, Some(path), _) => of_path(path),
            ("Uri", _, Some(path)) => of_path(&path),
            ("Server" | "Uri" | "Prompt", ..) => {
                let files = (is_local && self.may_reach_any_file(action)).then(|| "/".to_owned());
                let inside = files.into_iter().chain([whole.clone()]).collect();
                StampKey { key: whole.clone(), inside, holders: Vec::new(), in_parent: None }
            }
            (type_name, ..) => {
                let parent = resource.parents().next().filter(|_| type_name != "Host");
                let parent = parent.map(|(type_name, id)| format!("{whole}{type_name}:{id}"));
                let key = format!("{whole}{type_name}:{}", resource.id());
                StampKey {
                    inside: vec![format!("{key}/")],
                    in_parent: parent.as_ref().map(|parent| format!("{parent}/")),
                    holders: parent.into_iter().chain([whole.clone()]).collect(),
                    key,
                }
            }
        };
        // In log-only mode a call runs even when its resources cannot be told.
        let unknown = shaped.resources.is_empty().then(|| Resource::server(&action.server));
        shaped.resources.iter().chain(&unknown).map(place).collect()
    }

    /// Whether a call that names no path may still read files, as a search does on a server whose tools take paths.
    /// A tool without arguments cannot be pointed at any, and the built-in ones name all that they touch.
    pub fn may_reach_any_file(&self, action: &Action) -> bool {
        let binds_paths =
            |tool: &Action| tool.bindings.iter().any(|(_, binding)| binding.entity_type.as_str() == "Path");
        (action.kind != ActionKind::Tool || !action.input.fields.is_empty())
            && self.config().servers.get(action.server.as_str()).is_some_and(|server| !server.builtin)
            && self.catalog().server(&action.server).is_some_and(|server| server.tools().any(|tool| binds_paths(tool)))
    }
}

impl Shaped {
    /// Whether it leaves its run's labels on what it writes.
    pub fn leaves_stamps(&self) -> bool {
        self.stamping_parts().next().is_some()
    }

    /// The labels that its tools add to the run.
    pub(super) fn own_labels(&self) -> impl Iterator<Item = &String> {
        let parts = self.judged().filter(|part| !part.is_provider_read() && !part.is_registry_read());
        parts.filter_map(|part| part.action.as_ref()).chain(&self.proxied_fetch).flat_map(|action| &action.labels)
    }

    fn stamping_parts(&self) -> impl Iterator<Item = &Self> {
        let carries = |part: &Self| part.action.as_ref().is_some_and(|action| action.carries_labels);
        self.judged().filter(move |part| part.effect != Effect::Read && carries(part))
    }
}

impl StampKey {
    /// A path's key shows its folders. Another's does not show its parent, which is its first holder.
    fn redacted_forms(&self) -> impl Iterator<Item = String> {
        [&self.key].into_iter().chain(self.holders.first()).flat_map(|key| redacted_key::redacted_forms(key))
    }
}

impl Stamps {
    pub fn is_empty(&self) -> bool {
        self.by_label.is_empty()
    }

    pub(super) fn has_room_for(&self, owner: &str) -> bool {
        self.holdings.has_room(owner, MAX_STAMPS)
    }

    /// The labels on these places, on what they hold, and on what holds them.
    pub(super) fn labels_on<'a>(&'a self, places: &'a [StampKey]) -> impl Iterator<Item = &'a String> {
        let is_on = |stamps: &BTreeMap<String, Stamp>, place: &StampKey| {
            let first_from = |start: &str| stamps.range::<str, _>((Bound::Included(start), Bound::Unbounded)).next();
            let has_key_from = |start: &String| first_from(start).is_some_and(|(key, _)| key.starts_with(start));
            place.inside.iter().any(has_key_from)
                || stamps.contains_key(&place.key)
                || place.holders.iter().any(|holder| stamps.contains_key(holder))
                || (self.has_redacted_keys && place.redacted_forms().any(|key| stamps.contains_key(&key)))
        };
        let found = self.by_label.iter().filter(move |(_, stamps)| places.iter().any(|place| is_on(stamps, place)));
        found.map(|(label, _)| label)
    }

    pub fn has(&self, label: &str, key: &str) -> bool {
        self.by_label.get(label).is_some_and(|stamps| stamps.contains_key(key))
    }

    /// `None` removes the stamp.
    pub fn set(&mut self, label: &str, key: &str, stamp: Option<Stamp>) {
        self.has_redacted_keys |= key.contains(MARK);
        let stamps = self.by_label.entry(label.to_owned()).or_default();
        let weight = 1 + key.len() / KEY_BYTES;
        if let Some(old) = stamps.remove(key) {
            self.holdings.remove(old.holder(), weight);
        }
        if let Some(stamp) = stamp {
            self.holdings.add(stamp.holder(), weight);
            stamps.insert(key.to_owned(), stamp);
        }
        if stamps.is_empty() {
            self.by_label.remove(label);
        }
    }

    /// The label, key and stamp of each that is on `under` or inside it.
    pub fn under<'a>(&'a self, under: &'a str) -> impl Iterator<Item = (&'a str, &'a str, &'a Stamp)> {
        let is_under = move |key: &str| {
            key.strip_prefix(under).is_some_and(|rest| {
                rest.is_empty() || rest.starts_with('/') || under.is_empty() || under.ends_with(['/', ':'])
            })
        };
        self.by_label.iter().flat_map(move |(label, stamps)| {
            let stamps = stamps.iter().filter(move |(key, _)| is_under(key));
            stamps.map(move |(key, stamp)| (label.as_str(), key.as_str(), stamp))
        })
    }
}
