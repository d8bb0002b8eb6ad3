//! Resources keep their URIs, since results and tools refer to them. One that several servers list is qualified.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use toolgate_core::call::Caller;
use toolgate_core::json::{Object, Raw};

use super::lookups::{GatheredLists, ListFreshness, gather};
use crate::api::Api;
use crate::api::mcp::hello;
use crate::api::mcp::methods::about;
use crate::mcp::{ListKind, error};

/// `toolgate://SERVER/URI` names a resource of one server, whatever the others list.
const QUALIFIED: &str = "toolgate://";

pub(crate) fn merged(gathered: &GatheredLists, list: ListKind) -> Vec<Raw> {
    let key = list.item_key();
    let mut owners: HashMap<String, usize> = HashMap::new();
    gathered.items().filter_map(|(_, item)| item.string(key)).for_each(|uri| *owners.entry(uri).or_default() += 1);
    let listed = gathered.items().filter_map(|(server, mut item)| {
        let uri = item.string(key)?;
        if owners.get(&uri) != Some(&1) || uri.starts_with(QUALIFIED) {
            item.set(key, Raw::of(&format!("{QUALIFIED}{server}/{uri}")));
        }
        Some(item.into())
    });
    listed.collect()
}

/// The server that has the resource, and the URI that it knows. Where several might, none is guessed.
pub(crate) async fn find(api: &Arc<Api>, caller: &Arc<Caller>, uri: &str) -> Result<(String, String), Raw> {
    if let Some((server, own)) = uri.strip_prefix(QUALIFIED).and_then(|rest| rest.split_once('/'))
        && api.gate.config().has_upstream(server)
    {
        return Ok((server.to_owned(), own.to_owned()));
    }
    let mut known = known_uris(api, caller, ListFreshness::Recent).await;
    if owners(&known, uri).is_empty() {
        known = known_uris(api, caller, ListFreshness::Fresh).await;
    }
    let mut servers = owners(&known, uri);
    // A tool's result may link to a resource that is in no list.
    if servers.is_empty() {
        servers = servers_where(&known, |known| known.split(':').next() == uri.split(':').next());
    }
    if servers.is_empty() {
        let mut hellos = hello::of_all(api).await;
        hellos.retain(|(_, hello)| hello.capabilities.get("resources").is_some());
        servers.extend(hellos.into_iter().map(|(server, _)| server));
    }
    let shown = || api.gate.redactor().excerpt(uri);
    let message = match (servers.pop_first(), servers.is_empty()) {
        (Some(server), true) => return Ok((server, uri.to_owned())),
        (Some(_), false) => format!("several servers may have `{0}`; name one, as in `{QUALIFIED}SERVER/{0}`", shown()),
        (None, _) => format!("no server has `{}`", shown()),
    };
    Err(error::with_data(error::INVALID_PARAMS, &message, about(uri)))
}

/// Each server's URIs and URI templates.
async fn known_uris(api: &Arc<Api>, caller: &Arc<Caller>, age: ListFreshness) -> Vec<(String, String)> {
    let of = |list: ListKind| async move {
        let gathered = gather(api, caller, list, age).await;
        let uri_of = |(server, item): (&str, Object)| Some((server.to_owned(), item.string(list.item_key())?));
        gathered.items().filter_map(uri_of).collect::<Vec<_>>()
    };
    let (mut uris, templates) = tokio::join!(of(ListKind::Resources), of(ListKind::ResourceTemplates));
    uris.extend(templates);
    uris
}

/// The servers that list the URI, or else those with a template for it.
fn owners(known: &[(String, String)], uri: &str) -> BTreeSet<String> {
    let exact = servers_where(known, |known| known == uri);
    if exact.is_empty() { servers_where(known, |template| fits(template, uri)) } else { exact }
}

fn servers_where(known: &[(String, String)], holds: impl Fn(&str) -> bool) -> BTreeSet<String> {
    known.iter().filter(|(_, uri)| holds(uri)).map(|(server, _)| server.clone()).collect()
}

/// Whether the template's literal parts stand in the URI, in order. An expression may be anything.
fn fits(template: &str, uri: &str) -> bool {
    let mut literals = template.split(['{', '}']).step_by(2);
    let (Some(first), literals) = (literals.next(), literals.collect::<Vec<_>>()) else { return false };
    let Some((last, middle)) = literals.split_last() else { return false };
    let inner = uri.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    inner.and_then(|inner| middle.iter().try_fold(inner, |rest, literal| Some(rest.split_once(literal)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use super::fits;

    #[test]
    fn a_template_fits_by_its_literal_parts() {
        assert!(fits("db://{table}/rows/{id}", "db://users/rows/7"));
        assert!(fits("file:///{+path}{?rev}", "file:///a/b"));
        assert!(!fits("db://{table}/rows/{id}", "db://users/columns/7"));
        assert!(!fits("db://{table}/data", "db://users/data/more"));
        assert!(!fits("db://users", "db://users/7"));
    }
}
