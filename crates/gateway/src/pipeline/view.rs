//! What operators are shown of the servers and the rules.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use toolgate_core::call::Refusal;
use toolgate_core::catalog::Offer;
use toolgate_core::policy::{Rulebook, Sources};

use super::Gate;

/// One server's health and tools, as operators are shown them.
pub struct ServerView {
    /// How the last attempt to list its tools went. Absent until the first has ended.
    pub answer: Option<Result<(), Refusal>>,
    /// How long ago the last one succeeded.
    pub listed: Option<Duration>,
    pub offer: Option<Arc<Offer>>,
}

impl Gate {
    /// Absent for a server that the gateway does not connect to.
    pub fn server_view(&self, name: &str) -> Option<ServerView> {
        let snapshot = self.snapshot.load();
        let served = snapshot.servers.get(name)?;
        let (answer, listed) = served.link.health();
        Some(ServerView { answer, listed, offer: served.offer.clone() })
    }

    /// The rules in force, compiled once more, with their files. The files on disk may be newer, or broken.
    pub async fn copy_rules(&self) -> anyhow::Result<(Rulebook, Sources)> {
        let inputs = self.inputs.lock().await.clone();
        let rulebook = Arc::into_inner(inputs.compile().await?).context("the new rulebook is shared")?;
        Ok((rulebook, Sources::clone(&inputs.sources)))
    }
}
