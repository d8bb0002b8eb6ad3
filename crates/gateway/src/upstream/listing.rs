//! Reading every page of a list.

use std::collections::HashSet;
use std::sync::Arc;

use toolgate_core::digest;
use toolgate_core::json::Object;

use super::connection::Connection;
use super::fault::{Fault, message_of};
use crate::mcp::{ListKind, Listing, error, mirror};

const MAX_PAGES: usize = 1000;

/// This many pages in a row with nothing new are taken for a cursor that never ends.
const MAX_BARREN_PAGES: usize = 20;

pub(crate) async fn read(connection: &Arc<Connection>, list: ListKind) -> Result<Listing, Fault> {
    let setup = &connection.setup;
    let capability = if list == ListKind::ResourceTemplates { ListKind::Resources.key() } else { list.key() };
    let mut listing = Listing::default();
    if !connection.offers(capability, None) {
        return Ok(listing);
    }
    let checks_headers = list == ListKind::Tools && setup.is_http() && connection.is_modern();
    let (mut names, mut params, mut size, mut barren) = (HashSet::new(), Object::new(), 0, 0);
    for number in 0..MAX_PAGES {
        let page = match connection.ask(list.method(), params).await? {
            Ok(page) => page,
            // Many servers that have resources have no templates, nor the method that lists them.
            Err(error) if number == 0 && error::code_of(&error) == Some(error::METHOD_NOT_FOUND) => return Ok(listing),
            Err(error) => {
                let message = message_of(&error, &setup.redactor);
                return Err(Fault::Failed(format!("refused `{}` ({message})", list.method())));
            }
        };
        size += page.bytes().len();
        if size > setup.limit {
            return Err(Fault::too_large(setup.limit));
        }
        let mut page = page.to_object().map_err(Fault::broken)?;
        // Go writes an empty list as null.
        let items = page.remove(list.key());
        let items = items.and_then(|items| if items.is_null() { Some(Vec::new()) } else { items.to_array().ok() });
        let items = items.ok_or_else(|| Fault::broken(format!("`{}` is not a list", list.key())))?;

        barren += 1;
        for item in items {
            let Some(name) = item.to_object().ok().and_then(|item| item.string(list.item_key())) else {
                tracing::warn!("server `{}` lists one of its {} without a clear name", setup.name, list.key());
                continue;
            };
            if !names.insert(digest::bytes(&name)) {
                continue;
            }
            barren = 0;
            match checks_headers.then(|| mirror::fault_in(&item)).flatten() {
                Some(fault) => {
                    tracing::warn!("tool `{}/{}` is left out: {fault}", setup.name, setup.redactor.excerpt(&name))
                }
                None => listing.items.push(item),
            }
        }
        let cursor = page.remove("nextCursor").filter(|cursor| !cursor.is_null());
        if number == 0 {
            listing.rest = page;
        }
        match cursor {
            None => return Ok(listing),
            Some(_) if barren == MAX_BARREN_PAGES => break,
            Some(cursor) => params = Object::new().with("cursor", cursor),
        }
    }
    tracing::warn!("server `{}` has no last page of {}; the first {} are used", setup.name, list.key(), names.len());
    Ok(listing)
}
