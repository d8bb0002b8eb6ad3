//! Permits as Cedar text. What was observed reaches it only through `quoted`, and no comment holds any of it.

use std::collections::{BTreeMap, HashMap, HashSet};

use toolgate_core::catalog::quoted;
use toolgate_core::policy::Rulebook;
use toolgate_core::text::prefix;

use super::grants::SuggestedPermit;
use super::scopes::{ResourceScope, ScopeExtent};

pub(crate) const HEADING: &str =
    "// Drafted from the journal by `toolgate suggest`. It shows what was done, which may be more than should be.\n";
const WIDTH: usize = 120;

/// Generates a unique id for each drafted policy.
pub(crate) struct PolicyIds {
    taken: HashSet<String>,
    counts: HashMap<String, usize>,
}

impl PolicyIds {
    pub(crate) fn new(rulebook: &Rulebook) -> Self {
        let rules = rulebook.rules().iter().chain(rulebook.log_only());
        Self { taken: rules.map(|rule| rule.id.clone()).collect(), counts: HashMap::new() }
    }

    pub(crate) fn annotation(&mut self, words: &str) -> String {
        let words = words.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let stem = words.take(8).collect::<Vec<_>>().join("-").to_lowercase();
        let count = self.counts.entry(stem.clone()).or_default();
        loop {
            *count += 1;
            let id = if *count == 1 { stem.clone() } else { format!("{stem}-{count}") };
            if self.taken.insert(id.clone()) {
                return format!("@id(\"{id}\")");
            }
        }
    }
}

pub(crate) fn permit(permit: &SuggestedPermit, ids: &mut PolicyIds) -> String {
    let SuggestedPermit { parties, groups, actions, scopes, uses, span, .. } = permit;
    let kind = parties.first().map_or("Agent", |party| party.type_name);
    let names: Vec<_> =
        if groups.is_empty() { parties.iter().map(|party| &party.id).collect() } else { groups.iter().collect() };
    let mut conditions = Vec::new();
    let principal = match (names.as_slice(), groups.is_empty()) {
        ([only], true) => format!("principal == {}", uid(kind, only)),
        ([only], false) => format!("principal is {kind} in {}", uid("Group", only)),
        (several, are_parties) => {
            let type_name = if are_parties { kind } else { "Group" };
            conditions.push(format!("principal in {}", list(several.iter().map(|name| uid(type_name, name)))));
            format!("principal is {kind}")
        }
    };
    let action = match actions.as_slice() {
        [only] => format!("action == {}", uid("Action", only)),
        several => format!("action in {}", list(several.iter().map(|action| uid("Action", action)))),
    };
    let resource = match (scopes.first(), scopes.len()) {
        (Some(ResourceScope { type_name, reach: ScopeExtent::Within(kind, id) }), 1) if kind != type_name => {
            format!("resource is {type_name} in {}", uid(kind, id))
        }
        (Some(_), 1) => resources(scopes),
        // The tables' columns are meant too.
        (Some(ResourceScope { type_name, reach: ScopeExtent::Within(kind, _) }), _)
            if kind == "Table" && kind == type_name =>
        {
            conditions.push(resources(scopes));
            "resource".to_owned()
        }
        (first, _) => {
            conditions.push(resources(scopes));
            format!("resource is {}", first.map_or("Server", |scope| &scope.type_name))
        }
    };
    conditions.extend(permit.conditions.iter().cloned());

    let who = match names.as_slice() {
        [only] if kind == "User" && !groups.is_empty() => format!("{only} users"),
        [only] => (*only).clone(),
        _ => format!("{kind}s"),
    };
    let place = scopes.first().map(|scope| scope.id().rsplit('/').next().unwrap_or_default()).unwrap_or_default();
    let what = match actions.as_slice() {
        [only] => only.split_once(['/', ':']).map_or(only.as_str(), |(_, tool)| tool).to_owned(),
        _ => format!("{} {}", if permit.writes { "write" } else { "read" }, prefix(place, 24)),
    };
    let id = ids.annotation(&format!("{who} {what}"));
    let [first, last] = [span.0, span.1].map(|time| time.strftime("%Y-%m-%d").to_string());
    let when = if first == last { format!("on {first}") } else { format!("from {first} to {last}") };
    let preposition = if kind == "User" { "for" } else { "by" };
    let by = format!("{preposition} {}", counted(parties.len() as u64, &kind.to_lowercase()));
    let mut scope = format!("permit ({principal}, {action}, {resource})");
    if scope.len() > WIDTH {
        scope = format!("permit ({principal}, {action},\n  {resource})");
    }
    let conditions: String = conditions.iter().map(|condition| format!("\nwhen {{ {condition} }}")).collect();
    format!("{id} // {} {by}, {when}\n{scope}{conditions};\n", counted(*uses, "use"))
}

/// An expression that holds for the resources in any of these scopes.
pub(crate) fn resources<'a>(scopes: impl IntoIterator<Item = &'a ResourceScope>) -> String {
    let (mut terms, mut named) = (Vec::new(), BTreeMap::<_, Vec<String>>::new());
    for ResourceScope { type_name, reach } in scopes {
        match reach {
            ScopeExtent::Any => terms.push(format!("resource is {type_name}")),
            ScopeExtent::Within(kind, id) => named.entry((false, kind)).or_default().push(uid(kind, id)),
            ScopeExtent::Exactly(id) => named.entry((true, type_name)).or_default().push(uid(type_name, id)),
        }
    }
    terms.extend(named.into_iter().map(|((is_exact, _), uids)| match (uids.as_slice(), is_exact) {
        ([only], true) => format!("resource == {only}"),
        ([only], false) => format!("resource in {only}"),
        (_, true) => format!("{}.contains(resource)", list(uids)),
        (_, false) => format!("resource in {}", list(uids)),
    }));
    terms.join(" ||\n  ")
}

pub(crate) fn uid(type_name: &str, id: &str) -> String {
    format!("{type_name}::{}", quoted(id))
}

pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn list(items: impl IntoIterator<Item = String>) -> String {
    let (mut text, mut line) = (String::new(), 20);
    for item in items {
        let is_full = line + item.len() > WIDTH;
        line = item.len() + 2 + if is_full { 0 } else { line };
        if !text.is_empty() {
            text += if is_full { ",\n  " } else { ", " };
        }
        text += &item;
    }
    format!("[{text}]")
}
