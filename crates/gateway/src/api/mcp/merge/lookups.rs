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
use crate::api::mcp::news::Item;
use crate::mcp::{Change, List, Listing};

/// How long the others wait for a server.
pub const PATIENCE: Duration = Duration::from_secs(2);
const KEPT_FOR: Duration = Duration::from_secs(30);
const MAX_KEPT: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Age {
    Fresh,
    /// Good enough to find a server by. What is then asked of it is judged anyway.
    Recent,
}

pub struct Gathered {
    listings: Vec<(String, Arc<Listing>)>,
    pub absent: Vec<Absent>,
}

#[derive(Serialize)]
pub struct Absent {
    server: String,
    #[serde(flatten)]
    cause: Refusal,
}

impl Gathered {
    /// Each item with its server, in the order of the servers' names.
    pub fn items(&self) -> impl Iterator<Item = (&str, Object)> {
        self.listings.iter().flat_map(|(server, listing)| {
            listing.items.iter().filter_map(move |item| Some((server.as_str(), item.to_object().ok()?)))
        })
    }
}

pub async fn gather(api: &Arc<Api>, caller: &Arc<Caller>, list: List, age: Age) -> Gathered {
    let config = api.gate.config();
    let whole = digest::bytes(Raw::of(caller).bytes());
    let asked = config.upstreams().map(|(server, _)| {
        let key = Key { server: server.to_string(), list, caller: whole };
        api.mcp.lookups.join_or_start(api, caller, key, age).wait()
    });
    let answers = join_all(asked).await;
    let mut gathered = Gathered { listings: Vec::new(), absent: Vec::new() };
    for (server, answer) in config.upstreams().map(|(name, _)| name.to_string()).zip(answers) {
        match answer {
            Ok(listing) => gathered.listings.push((server, listing)),
            Err(cause) => gathered.absent.push(Absent { server, cause }),
        }
    }
    gathered
}

#[derive(Default)]
pub struct Lookups(Mutex<HashMap<Key, Lookup>>);

/// All that a filtered list depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    server: String,
    list: List,
    /// A digest of all of it, since a chain, a claim or a sub-agent's tools can each narrow a list.
    caller: [u8; 32],
}

#[derive(Clone)]
struct Lookup {
    deadline: Instant,
    found: watch::Receiver<Option<Found>>,
}

struct Found {
    at: Instant,
    listing: Result<Arc<Listing>, Refusal>,
}

impl Lookups {
    fn join_or_start(&self, api: &Arc<Api>, caller: &Arc<Caller>, key: Key, age: Age) -> Lookup {
        let mut kept = self.0.lock();
        if let Some(lookup) = kept.get(&key).filter(|lookup| lookup.serves(age)) {
            return lookup.clone();
        }
        let (sender, found) = watch::channel(None);
        let lookup = Lookup { deadline: Instant::now() + PATIENCE, found };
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
            sender.send_replace(Some(Found { at, listing }));
            if is_listed && at >= deadline {
                let list = if key.list == List::ResourceTemplates { List::Resources } else { key.list };
                api.mcp.news.announce(Item::From(key.server.into(), Change::List(list)));
            }
        });
        lookup
    }

    /// Drops what the news makes stale.
    pub fn forget(&self, item: &Item) {
        match item {
            Item::From(server, Change::List(_)) => self.0.lock().retain(|key, _| key.server != **server),
            Item::From(..) => {}
            Item::Missed => self.0.lock().clear(),
        }
    }

    pub fn sweep(&self) {
        self.0.lock().retain(|_, lookup| lookup.serves(Age::Recent));
    }
}

impl Lookup {
    fn serves(&self, age: Age) -> bool {
        self.found.borrow().as_ref().is_none_or(|found| {
            let was_late = found.at >= self.deadline;
            found.listing.is_ok() && found.at.elapsed() < KEPT_FOR && (was_late || age == Age::Recent)
        })
    }

    async fn wait(mut self) -> Result<Arc<Listing>, Refusal> {
        let found = timeout_at(self.deadline, self.found.wait_for(Option::is_some)).await;
        let listing = found.ok().and_then(|found| Some(found.ok()?.as_ref()?.listing.clone()));
        listing.unwrap_or_else(|| Err(Refusal::new(Code::UpstreamTimeout, "The server has not answered yet.")))
    }
}
