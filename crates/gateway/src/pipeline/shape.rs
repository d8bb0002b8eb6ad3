//! The first step: a call is put in the form that policies see. The runtime is never blocked on the disk for that.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use toolgate_core::call::{Call, CallTarget, Code, Decision, Effect, Refusal};
use toolgate_core::json::Raw;
use toolgate_core::paths::{Disk, Links};
use toolgate_core::policy::{Shaped, ShapedCall};

use super::careful::{KeyClaim, needs_preparing};
use super::link::ServerLink;
use super::lists::policy_mismatch;
use super::path::CallContext;
use super::snapshot::Snapshot;
use super::{Answer, Gate};

/// Well below Tokio's 512 blocking threads, which the store and the console need too.
const MAX_THREADS: usize = 128;
const MAX_THREADS_PER_AGENT: usize = 4;

/// The blocking threads that shaping may use.
pub(super) struct DiskThreads {
    all: Arc<Semaphore>,
    /// Only agents with a call that runs or waits have an entry that is alive.
    by_agent: Mutex<HashMap<String, Weak<Semaphore>>>,
}

/// A shaped call, with what its admission and its execution need besides.
pub(super) struct PreparedCall {
    pub call: ShapedCall,
    /// The tool as its server lists it.
    pub definition: Option<Raw>,
    pub link: Result<Arc<ServerLink>, Refusal>,
    pub claim: Option<Box<KeyClaim>>,
}

impl Gate {
    pub(super) async fn shape(&self, context: &mut CallContext<'_>) -> Result<PreparedCall, Answer> {
        let (snapshot, link) = loop {
            let known = self.link(&context.call.server);
            let link = self.reach(known.clone(), &context.call).await;
            let reported = self.await_late_reports(&context.call.caller).await;
            reported.map_err(|refusal| Answer::refused(context.id, Decision::Deny, refusal, &self.redactor))?;
            // A reload may have replaced the server meanwhile. Its rules must not send a call to the old one.
            let snapshot = self.snapshot.load_full();
            let current = snapshot.servers.get(&context.call.server).map(|served| Arc::as_ptr(&served.link));
            if known.as_ref().ok().map(Arc::as_ptr) == current {
                break (snapshot, link);
            }
        };
        if let Some(caller) = self.ledger.with_present_grants(&context.call.caller, snapshot.rulebook.config()) {
            Arc::make_mut(&mut context.call).caller = Arc::new(caller);
        }
        let served = snapshot.servers.get(&context.call.server);
        if let Some((served, peer)) = served.zip(context.peer) {
            Arc::make_mut(&mut context.call).delivery = Some(served.link.delivery(&context.call, peer));
        }

        let (server, is_tool_call) = (&context.call.server, matches!(context.call.target(), CallTarget::Tool(_)));
        let mut call = self.shape_with_disk(&snapshot, &context.call).await;
        match served {
            Some(served) => call.add_findings(&served.link.findings_in_headers(context.peer, &snapshot.rulebook)),
            None if call.shaped().is_net() && !context.call.is_net() => {
                let message = "A network request is no tool. It goes through the egress proxy.";
                call.refuse(Refusal::new(Code::UnknownTool, message));
            }
            None if context.call.is_net() => {}
            None if call.shaped().action.is_some() && !context.call.decide_only => {
                let message =
                    format!("The tools of `{server}` are run by the harness. The gateway only decides on them.");
                call.refuse(Refusal::new(Code::UnknownTool, message));
            }
            None => {}
        }
        match context.early_refusal.clone() {
            Some(early) if early.in_every_mode => call.refuse_in_every_mode(early.refusal),
            Some(early) => call.refuse(early.refusal),
            None => {}
        }
        // Without pins, whether the tool exists cannot be told.
        if is_tool_call && snapshot.rulebook.catalog().server(server).is_some_and(|server| server.tools.is_none()) {
            call.explain_unknown_tool(&link.as_ref().err().cloned().unwrap_or_else(|| policy_mismatch(server)));
        }
        let claim =
            if needs_preparing(&call, context.peer) { Box::pin(self.prepare(context, &mut call)).await } else { None };
        let definition = is_tool_call.then(|| snapshot.definition(server, context.call.name())).flatten();
        Ok(PreparedCall { call, definition, link, claim })
    }

    /// The call's server, once its tools have been held against their pins.
    async fn reach(&self, link: Result<Arc<ServerLink>, Refusal>, call: &Call) -> Result<Arc<ServerLink>, Refusal> {
        let link = link?;
        if let CallTarget::Tool(tool) = call.target() {
            link.ensure_listed().await?;
            // A tool that is not on the last listing may be newer than that.
            let is_listed = self.snapshot.load().offer(&call.server).is_some_and(|offer| offer.get(tool).is_some());
            if !is_listed {
                link.renew_if_old().await;
            }
        }
        Ok(link)
    }

    /// Most calls are shaped at once, from the kernel's cache of names. The others wait for a thread.
    async fn shape_with_disk(&self, snapshot: &Arc<Snapshot>, call: &Arc<Call>) -> ShapedCall {
        if let Some(stop) = self.ledger.stop_in_force(&call.caller, Effect::Read).await {
            return snapshot.shape_refused(call, stop);
        }
        let effect = {
            let disk = Disk::cached();
            let shaped = snapshot.shape_with(call, Links::OnDisk(&disk));
            if !disk.would_block() {
                return shaped;
            }
            shaped.shaped().effect
        };
        let shaped = Box::pin(async {
            self.ledger.stop_in_force(&call.caller, effect).await.map_or(Ok(()), Err)?;
            tokio::select! {
                biased;
                stop = self.ledger.until_stopped(&call.caller, effect) => Err(stop),
                shaped = self.disk_threads.shape(snapshot, call) => shaped.ok_or_else(|| {
                    Refusal::new(Code::InvalidArguments, "The gateway failed while it looked up this call's paths.")
                }),
            }
        });
        shaped.await.unwrap_or_else(|refusal| snapshot.shape_refused(call, refusal))
    }

    /// For a call that has run already. Its labels must reach the real paths even if its agent is stopped by now.
    pub(super) async fn shape_settled(&self, snapshot: &Arc<Snapshot>, call: &Arc<Call>) -> Shaped {
        let shaped = self.disk_threads.shape(snapshot, call).await;
        shaped.unwrap_or_else(|| snapshot.shape_with(call, Links::AsText)).into_parts().0
    }
}

impl DiskThreads {
    pub(crate) fn new() -> Self {
        Self { all: Arc::new(Semaphore::new(MAX_THREADS)), by_agent: Mutex::default() }
    }

    async fn shape(&self, snapshot: &Arc<Snapshot>, call: &Arc<Call>) -> Option<ShapedCall> {
        let own = self.of_agent(&call.caller.root().id).acquire_owned().await.ok()?;
        let shared = self.all.clone().acquire_owned().await.ok()?;
        let (snapshot, call) = (snapshot.clone(), call.clone());
        let work = move || {
            // The thread keeps the permits, so that a caller who hangs up does not get them back early.
            let _permits = (own, shared);
            snapshot.shape_with(&call, Links::OnDisk(&Disk::blocking()))
        };
        tokio::task::spawn_blocking(work).await.ok()
    }

    fn of_agent(&self, agent: &str) -> Arc<Semaphore> {
        let mut by_agent = self.by_agent.lock();
        if let Some(threads) = by_agent.get(agent).and_then(Weak::upgrade) {
            return threads;
        }
        by_agent.retain(|_, threads| threads.strong_count() > 0);
        let threads = Arc::new(Semaphore::new(MAX_THREADS_PER_AGENT));
        by_agent.insert(agent.to_owned(), Arc::downgrade(&threads));
        threads
    }
}

impl Snapshot {
    fn shape_with(&self, call: &Arc<Call>, links: Links<'_>) -> ShapedCall {
        ShapedCall::new(self.rulebook.clone(), call.clone(), self.offer(&call.server), links)
    }

    /// Enough for the journal. Its paths have not been looked up, so it is refused even if a stop is lifted meanwhile.
    fn shape_refused(&self, call: &Arc<Call>, refusal: Refusal) -> ShapedCall {
        let mut shaped = self.shape_with(call, Links::AsText);
        shaped.refuse_in_every_mode(refusal);
        shaped
    }
}
