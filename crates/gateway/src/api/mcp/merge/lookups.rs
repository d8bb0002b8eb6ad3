//! Asks every server for a list, and waits only so long for any of them.
//!
//! A slow server's answer is kept when it comes, and clients are told to list again. Until then nobody waits for it
//! a second time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use toolgate_core::call::{Caller, Code, Refusal};
use toolgate_core::digest;
use toolgate_core::json::{Object, Raw};

use crate::api::Api;
use crate::api::mcp::change_feed::FeedItem;
use crate::mcp::{ListKind, Listing, ServerChange};

/// How long the others wait for a server.
pub(crate) const PATIENCE: Duration = Duration::from_secs(2);
const KEPT_FOR: Duration = Duration::from_secs(30);
const MAX_KEPT: usize = 4096;

/// How new a server's list must be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ListFreshness {
    Fresh,
    /// Good enough to find a server by. What is then asked of it is judged anyway.
    Recent,
}

/// The lists of the servers that answered in time, and the servers that did not.
pub(crate) struct GatheredLists {
    listings: Vec<(String, Arc<Listing>)>,
    pub absent: Vec<MissingServer>,
}

/// A server that is missing from a merged list, and why.
#[derive(Serialize)]
pub(crate) struct MissingServer {
    server: String,
    #[serde(flatten)]
    cause: Refusal,
}

impl GatheredLists {
    /// Each item with its server, in the order of the servers' names.
    pub(crate) fn items(&self) -> impl Iterator<Item = (&str, Object)> {
        self.listings.iter().flat_map(|(server, listing)| {
            listing.items.iter().filter_map(move |item| Some((server.as_str(), item.to_object().ok()?)))
        })
    }
}

pub(crate) async fn gather(api: &Arc<Api>, caller: &Arc<Caller>, list: ListKind, age: ListFreshness) -> GatheredLists {
    let config = api.gate.config();
    let whole = digest::bytes(Raw::of(caller).bytes());
    let asked = config.upstreams().map(|(server, _)| {
        let key = LookupKey { server: server.to_string(), list, caller: whole };
        api.mcp.lookups.join_or_start(api, caller, key, age).wait()
    });
    let answers = join_all(asked).await;
    let mut gathered = GatheredLists { listings: Vec::new(), absent: Vec::new() };
    for (server, answer) in config.upstreams().map(|(name, _)| name.to_string()).zip(answers) {
        match answer {
            Ok(listing) => gathered.listings.push((server, listing)),
            Err(cause) => gathered.absent.push(MissingServer { server, cause }),
        }
    }
    gathered
}

/// The running and recent requests for servers' lists.
#[derive(Default)]
pub(crate) struct ListLookups(Mutex<HashMap<LookupKey, ListLookup>>);

/// The key of a lookup: all that a filtered list depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
struct LookupKey {
    server: String,
    list: ListKind,
    /// A digest of all of it, since a chain, a claim or a sub-agent's tools can each narrow a list.
    caller: [u8; 32],
}

/// One request for a server's list, which may still be running.
#[derive(Clone)]
struct ListLookup {
    deadline: Instant,
    found: watch::Receiver<Option<LookupResult>>,
}

/// A server's list or refusal, and when it arrived.
struct LookupResult {
    at: Instant,
    listing: Result<Arc<Listing>, Refusal>,
}

impl ListLookups {
    fn join_or_start(&self, api: &Arc<Api>, caller: &Arc<Caller>, key: LookupKey, age: ListFreshness) -> ListLookup {
        let mut kept = self.0.lock();
        if let Some(lookup) = kept.get(&key).filter(|lookup| lookup.serves(age)) {
            return lookup.clone();
        }
        let (sender, found) = watch::channel(None);
        let lookup = ListLookup { deadline: Instant::now() + PATIENCE, found };
        if kept.len() < MAX_KEPT {
            kept.insert(key.clone(), lookup.clone());
        }
        let (api, caller, deadline) = (api.clone(), caller.clone(), lookup.deadline);
        tokio::spawn(async move {
            let listing = tokio::select! {
                listing = api.gate.list(&caller, &key.server, key.list) => listing.map(Arc::new),
                () = sender.closed() => return,
            };
            let (at, is_listed) = (Instant::now(), listing.is_ok());
            sender.send_replace(Some(LookupResult { at, listing }));
            if is_listed && at >= deadline {
                let list = if key.list == ListKind::ResourceTemplates { ListKind::Resources } else { key.list };
                let _ = api.mcp.news.send(FeedItem::From(key.server.into(), ServerChange::List(list)));
            }
        });
        lookup
    }

    /// Drops the lookups that a change makes stale.
    pub(crate) fn forget(&self, item: &FeedItem) {
        match item {
            FeedItem::From(server, ServerChange::List(_)) => self.0.lock().retain(|key, _| key.server != **server),
            FeedItem::From(..) => {}
            FeedItem::Missed => self.0.lock().clear(),
        }
    }

    pub(crate) fn sweep(&self) {
        self.0.lock().retain(|_, lookup| lookup.serves(ListFreshness::Recent));
    }
}

impl ListLookup {
    fn serves(&self, age: ListFreshness) -> bool {
        self.found.borrow().as_ref().is_none_or(|found| {
            let was_late = found.at >= self.deadline;
            found.listing.is_ok() && found.at.elapsed() < KEPT_FOR && (was_late || age == ListFreshness::Recent)
        })
    }

    async fn wait(mut self) -> Result<Arc<Listing>, Refusal> {
        let found = timeout_at(self.deadline, self.found.wait_for(Option::is_some)).await;
        let listing = found.ok().and_then(|found| Some(found.ok()?.as_ref()?.listing.clone()));
        listing.unwrap_or_else(|| Err(Refusal::new(Code::UpstreamTimeout, "The server has not answered yet.")))
    }
}
