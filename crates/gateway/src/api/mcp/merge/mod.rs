//! All servers behind one endpoint.

mod lookups;
mod names;
mod resources;

use std::collections::HashSet;
use std::sync::Arc;

use toolgate_core::call::Caller;
use toolgate_core::json::{Object, Raw};

pub(crate) use self::lookups::{ListFreshness, ListLookups, PATIENCE, gather};
pub(crate) use self::names::merged;
use super::methods::{invalid, not_found};
use crate::api::Api;
use crate::mcp::{ListKind, Listing, meta};

/// Where a merged list names the servers that are missing from it.
const UNAVAILABLE: &str = "toolgate/unavailable";

pub(crate) async fn list(api: &Arc<Api>, caller: &Arc<Caller>, list: ListKind) -> Listing {
    let gathered = gather(api, caller, list, ListFreshness::Fresh).await;
    let items = match list {
        ListKind::Tools | ListKind::Prompts => {
            let mut taken = HashSet::new();
            let renamed = gathered.items().filter_map(|(server, item)| {
                let name = names::merged(server, &item.string("name")?);
                taken.insert(name.clone()).then(|| item.with("name", Raw::of(&name)).into())
            });
            renamed.collect()
        }
        ListKind::Resources | ListKind::ResourceTemplates => resources::merged(&gathered, list),
    };
    let mut rest = Object::new();
    if !gathered.absent.is_empty() {
        rest.set(meta::KEY, Object::new().with(UNAVAILABLE, Raw::of(&gathered.absent)));
    }
    Listing { items, rest }
}

/// Finds the request's server, and gives its params the name or URI that the server knows.
pub(crate) async fn route(
    api: &Arc<Api>,
    caller: &Arc<Caller>,
    method: &str,
    params: &mut Object,
) -> Result<String, Raw> {
    match method {
        "tools/call" => route_by(api, caller, ListKind::Tools, params).await,
        "prompts/get" => route_by(api, caller, ListKind::Prompts, params).await,
        "resources/read" | "resources/subscribe" => route_by(api, caller, ListKind::Resources, params).await,
        "completion/complete" => {
            let mut reference = params.object("ref").ok_or_else(|| invalid("`ref` must be an object"))?;
            let is_prompt = reference.string("type").as_deref() == Some("ref/prompt");
            let list = if is_prompt { ListKind::Prompts } else { ListKind::Resources };
            let server = route_by(api, caller, list, &mut reference).await?;
            params.set("ref", reference);
            Ok(server)
        }
        _ => Err(not_found(method, api.gate.redactor())),
    }
}

async fn route_by(api: &Arc<Api>, caller: &Arc<Caller>, list: ListKind, holder: &mut Object) -> Result<String, Raw> {
    let key = list.item_key();
    let asked = holder.string(key).ok_or_else(|| invalid(&format!("`{key}` must be a string")))?;
    let (server, own) = match list {
        // The gate refuses and records a call to a tool that no server has.
        ListKind::Tools => find_name(api, caller, list, &asked).await.unwrap_or((String::new(), asked)),
        ListKind::Prompts => {
            let found = find_name(api, caller, list, &asked).await;
            found.ok_or_else(|| invalid(&format!("there is no prompt `{}`", api.gate.redactor().excerpt(&asked))))?
        }
        ListKind::Resources | ListKind::ResourceTemplates => resources::find(api, caller, &asked).await?,
    };
    holder.set(key, Raw::of(&own));
    Ok(server)
}

/// The server, and its own name for what is listed as `asked`.
async fn find_name(api: &Arc<Api>, caller: &Arc<Caller>, list: ListKind, asked: &str) -> Option<(String, String)> {
    let config = api.gate.config();
    if names::is_shortened(asked) {
        let servers = config.upstreams().map(|(server, _)| server.as_str());
        for server in servers.filter(|server| names::may_be_of(server, asked)) {
            let mut own_names = if list == ListKind::Tools { api.gate.tool_names(server) } else { Vec::new() };
            if own_names.is_empty() {
                let items = api.gate.list(caller, server, list).await.unwrap_or_default().items;
                own_names.extend(items.iter().filter_map(|item| item.to_object().ok()?.string("name")));
            }
            if let Some(own) = own_names.into_iter().find(|own| names::merged(server, own) == asked) {
                return Some((server.to_owned(), own));
            }
        }
    }
    let (server, own) = asked.split_once(names::SEPARATOR)?;
    config.has_upstream(server).then(|| (server.to_owned(), own.to_owned()))
}
