//! A session with a gateway of its own, in this process.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolgate_core::call::{Caller, Mode};
use toolgate_core::config::Config;
use toolgate_core::policy::{Rulebook, Sources};
use toolgate_core::walls::{RulebookJudge, Walls};
use toolgate_gateway::api;
use toolgate_gateway::egress::EgressJudge;
use toolgate_gateway::identity::project::ProjectId;
use toolgate_gateway::ledger::OperatorAction;
use toolgate_gateway::pipeline::{Gate, GateSettings};
use toolgate_store::Store;
use toolgate_workbench::call_log::tally_run;

use super::confinement::{Confinement, SessionGateway, SessionPlan};
use super::folders::SessionFolders;
use super::notices::SessionNotices;
use super::{RunArgs, dry_run, rules, summary};
use crate::cli::Options;
use crate::cli::addresses::Addresses;
use crate::cli::serve::reload::ConfigWatcher;
use crate::cli::serve::services::{AdminListener, with_store};
use crate::cli::workspace::{self, SessionRecord};

/// How long the calls in flight have to be recorded, once the sandbox is gone.
pub(super) const SETTLING: Duration = Duration::from_secs(2);

/// A session whose rules have been read, before its gateway starts.
struct LocalSession<'a> {
    plan: SessionPlan<'a>,
    record: SessionRecord,
    sources: Sources,
    /// The built-in rules have none.
    watcher: Option<ConfigWatcher>,
}

pub async fn run(args: &RunArgs, folders: &SessionFolders, options: &Options) -> anyhow::Result<u8> {
    let _lock = if args.dry_run { None } else { Some(workspace::lock(&folders.workspace)?) };
    let file = rules::chosen_config(options, folders)?.map_or_else(|| rules::write_built_in(folders), Ok)?;
    let mut options = Options { config: Some(file.clone()), ..options.clone() };
    let written = options.load()?;
    let agent = rules::agent_name(args.agent.as_deref(), &written)?;
    let caller = Arc::new(folders.confine(written.caller(&agent))?);
    let record = SessionRecord {
        workspace: folders.workspace.clone(),
        config: written.file.clone().unwrap_or(file),
        state: if written.state.is_some() { written.state_dir()? } else { folders.state.clone() },
        agent,
        run: caller.run.clone(),
        started: Timestamp::now(),
        allow_writes: args.allow_writes,
        log_only: args.log_only,
    };
    options.session = Some(record.clone());
    let read = move || {
        let config = options.load()?;
        let sources = Sources::read(&config)?;
        Ok((config, sources))
    };
    // Looking for an editor that has the files open reads all of /proc, and nobody edits the built-in ones.
    let ((config, sources), watcher) = if record.has_built_in_rules() {
        (read()?, None)
    } else {
        let mut watcher = ConfigWatcher::new(record.config.clone(), read)?;
        (watcher.first_reading().await?, Some(watcher))
    };
    let has_tools = config.upstreams().next().is_some();
    let plan = SessionPlan { args, folders, config: &config, caller, has_tools };
    if args.dry_run {
        let rulebook = Arc::new(Rulebook::compile(Arc::new(config.clone()), &sources)?);
        let confinement = prepare(plan, rulebook.clone()).await?;
        let judge = RulebookJudge::new(&rulebook, confinement.plan.caller.clone());
        let network = toolgate_core::walls::describe_network(&judge)?;
        return dry_run::print(&confinement, &rules_rows(&record, &config, &confinement.plan.caller), &network);
    }
    let notices = SessionNotices::with_log(&folders.state, &config.redactor)?;
    let session = LocalSession { plan, record, sources, watcher };
    with_store(&config, async |store| session.run(store, &notices).await).await
}

async fn prepare(plan: SessionPlan<'_>, rulebook: Arc<Rulebook>) -> anyhow::Result<Confinement<'_>> {
    plan.prepare(move |caller, options| Walls::compute(&rulebook, caller, options)).await
}

fn rules_rows(record: &SessionRecord, config: &Config, caller: &Caller) -> Vec<(&'static str, String)> {
    let rules = if record.has_built_in_rules() {
        "the built-in coding policy".to_owned()
    } else {
        record.config.display().to_string()
    };
    let writes = if config.allow_writes { "on" } else { "off: `--allow-writes` switches them on" };
    let mode = config.mode_for(caller, config.built_in_server());
    vec![("rules", rules), ("agent", record.agent.clone()), ("mode", mode.to_string()), ("writes", writes.to_owned())]
}

impl LocalSession<'_> {
    async fn run(self, store: &Store, notices: &SessionNotices) -> anyhow::Result<u8> {
        let (config, run) = (self.plan.config, self.record.run.clone());
        let settings =
            GateSettings { exposed: false, announces: false, server_egress: toolgate_gateway::egress::server_egress };
        let gate = Gate::open(config.clone(), self.sources.clone(), store.clone(), settings).await?;
        let (tasks, stopping) = (TaskTracker::new(), CancellationToken::new());
        let status = self.attend(&gate, notices, &tasks, &stopping).await;

        stopping.cancel();
        tasks.close();
        let _ = tokio::time::timeout(SETTLING, tasks.wait()).await;
        gate.shutdown().await;
        // This withdraws what still waits, and what was approved for the run.
        let ending = OperatorAction { by: "toolgate".to_owned(), reason: Some("the session has ended".to_owned()) };
        // A store that fails says so when it is closed.
        if gate.ledger().end_run(&run, &ending).await.is_ok() && store.catch_up().await.is_ok() {
            summary::show_tally(&tally_run(store.reader(), &run, &config.redactor).await?, notices);
        }
        status
    }

    async fn attend(
        self,
        gate: &Arc<Gate>,
        notices: &SessionNotices,
        tasks: &TaskTracker,
        stopping: &CancellationToken,
    ) -> anyhow::Result<u8> {
        let Self { plan, record, watcher, .. } = self;
        let (config, caller) = (plan.config, plan.caller.clone());
        let admin = AdminListener::bind(config).await?;
        let address = admin.listener.local_addr()?;
        admin.start(gate, None, tasks, stopping)?;
        Addresses { listen: None, admin: format!("http://{address}"), project: ProjectId::of(config) }
            .publish(&record.state)?;
        record.publish()?;

        let (confinement, ()) = tokio::try_join!(prepare(plan, gate.rulebook()), gate.await_servers())?;
        let log_only = config.mode_for(&caller, toolgate_core::call::NET_SERVER) == Mode::LogOnly;
        if config.mode_for(&caller, config.built_in_server()) == Mode::LogOnly {
            notices.show("log-only: the agent can read and change all your files, and only its requests are recorded");
        } else if !config.allow_writes {
            notices.show("writes are off, so the workspace is read-only. To switch them on, add `--allow-writes`");
        }
        let gateway = SessionGateway {
            judge: EgressJudge::Local(gate.clone()),
            own_listeners: [vec![address], Addresses::of_all_running(config)].concat(),
            log_only,
            serve: |listener| api::serve_confined(listener, gate.clone(), caller.clone(), stopping.clone()),
        };
        let reloaded =
            || notices.show("the rules were reloaded. The sandbox's files and `network` change at the next start");
        let beside = async {
            let reloads = async {
                let Some(watcher) = watcher else { return Ok(()) };
                watcher.follow(gate, reloaded).await
            };
            let holds = summary::announce_holds(gate, &record.run, notices);
            if let Err(error) = tokio::try_join!(reloads, gate.keep_tidy(), holds) {
                notices.show(&format!("{error:#}"));
            }
            std::future::pending().await
        };
        tokio::select! {
            status = confinement.run(gateway, notices, tasks, stopping) => status,
            never = beside => never,
        }
    }
}
