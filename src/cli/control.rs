//! `toolgate stop`, `resume`, `runs` and `stamps`.

use std::io::Write;

use clap::Subcommand;
use serde::Deserialize;
use serde_json::{Value, json};
use toolgate_core::text::{visible, visible_json};
use toolgate_gateway::ledger::{RunSummary, StampSummary, Stop, StopScope};

use super::remote::{escaped, request};
use super::{Exit, Format, Options, table};

#[derive(clap::Args)]
pub struct ScopeArgs {
    /// Only this agent, with all that it has delegated to
    #[arg(long)]
    agent: Option<String>,
    /// Only this run
    #[arg(long)]
    run: Option<String>,
    /// Only writes
    #[arg(long)]
    writes: bool,
    /// Why, for the journal
    #[arg(long)]
    reason: Option<String>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(clap::Args)]
pub struct RunsArgs {
    #[command(subcommand)]
    command: Option<RunsCommand>,
    /// Only this agent's
    #[arg(long)]
    agent: Option<String>,
    /// How many to show, the most recently active first
    #[arg(long, default_value_t = 100)]
    limit: usize,
    #[arg(long, value_enum, default_value_t, global = true)]
    format: Format,
}

#[derive(Subcommand)]
enum RunsCommand {
    /// Forget a run's budget and labels, and end its sub-agents
    End {
        run: String,
        /// Why, for the journal
        #[arg(long)]
        reason: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct StampsArgs {
    #[command(subcommand)]
    command: Option<StampsCommand>,
    /// Only those on or in this resource
    #[arg(long, default_value = "")]
    under: String,
    #[arg(long, default_value_t = 100)]
    limit: usize,
    #[arg(long, value_enum, default_value_t, global = true)]
    format: Format,
}

#[derive(Subcommand)]
enum StampsCommand {
    /// Remove the stamps on or in a resource, as `toolgate stamps` names it
    Clear {
        #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
        resource: String,
        /// Only this label
        #[arg(long)]
        label: Option<String>,
        /// Why, for the journal
        #[arg(long)]
        reason: Option<String>,
    },
}

/// A response of any of the control routes. Each route sets only some of the members.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ControlResponse {
    stopped: Option<StopScope>,
    known: Option<bool>,
    resumed: Option<Vec<StopScope>>,
    ended: Option<String>,
    cleared: Option<usize>,
    recorded: Option<bool>,
    total: usize,
    runs: Option<Vec<RunSummary>>,
    stamps: Option<Vec<StampSummary>>,
    stops: Vec<ActiveStop>,
}

/// A stop that is in force, with the scope that it covers.
#[derive(Deserialize)]
struct ActiveStop {
    scope: StopScope,
    #[serde(flatten)]
    stop: Stop,
}

/// `route` is `stop` or `resume`.
pub async fn switch(route: &str, args: ScopeArgs, options: &Options) -> anyhow::Result<Exit> {
    let body = json!({ "agent": args.agent, "run": args.run, "writes": args.writes, "reason": args.reason });
    show(request(options, &format!("/api/{route}"), Some(body)).await?, args.format)
}

pub async fn runs(args: RunsArgs, options: &Options) -> anyhow::Result<Exit> {
    let of_agent = args.agent.map(|agent| format!("&agent={}", escaped(&agent))).unwrap_or_default();
    let answer = match args.command {
        Some(RunsCommand::End { run, reason }) => {
            request(options, &format!("/api/runs/{}/end", escaped(&run)), Some(json!({ "reason": reason }))).await
        }
        None => request(options, &format!("/api/runs?limit={}{of_agent}", args.limit), None).await,
    };
    show(answer?, args.format)
}

pub async fn stamps(args: StampsArgs, options: &Options) -> anyhow::Result<Exit> {
    let answer = match args.command {
        Some(StampsCommand::Clear { resource, label, reason }) => {
            request(
                options,
                "/api/stamps/clear",
                Some(json!({ "resource": resource, "label": label, "reason": reason })),
            )
            .await
        }
        None => {
            request(options, &format!("/api/stamps?limit={}&resource={}", args.limit, escaped(&args.under)), None).await
        }
    };
    show(answer?, args.format)
}

fn show(answer: Value, format: Format) -> anyhow::Result<Exit> {
    let mut out = std::io::stdout().lock();
    if format == Format::Json {
        writeln!(out, "{}", visible_json(&answer.to_string()))?;
        return Ok(Exit::Fine);
    }
    let answer = ControlResponse::deserialize(answer)?;
    let tables = [answer.runs.as_deref().map(run_rows), answer.stamps.as_deref().map(stamp_rows)];
    for rows in tables.into_iter().flatten() {
        table(&mut out, &rows)?;
        if rows.len() - 1 < answer.total {
            writeln!(out, "{} of {} are shown; `--limit` shows more", rows.len() - 1, answer.total)?;
        }
    }
    answer.sentences().iter().try_for_each(|sentence| writeln!(out, "{}", visible(sentence)))?;
    Ok(Exit::Fine)
}

impl ControlResponse {
    fn sentences(&self) -> Vec<String> {
        let mut lines = Vec::new();
        lines.extend(self.stopped.iter().map(|scope| format!("Stopped {scope}.")));
        lines.extend(
            (self.known == Some(false)).then(|| "No such agent or run is known yet, so check the name.".to_owned()),
        );
        lines.extend(self.resumed.iter().flatten().map(|scope| format!("Resumed {scope}.")));
        lines.extend(
            self.resumed.iter().filter(|resumed| resumed.is_empty()).map(|_| "There was no such stop.".to_owned()),
        );
        lines.extend(self.ended.iter().map(|run| format!("Ended the run {run}.")));
        lines.extend(self.cleared.iter().map(|count| format!("Stamps cleared: {count}.")));
        lines.extend(self.stops.iter().map(|ActiveStop { scope, stop }| {
            format!(
                "Stopped since {:.0} by {}: {scope}{}",
                stop.time,
                stop.by,
                stop.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default()
            )
        }));
        lines.extend(
            (self.recorded == Some(false))
                .then(|| "This holds now, but the journal cannot be written, so a restart would undo it, and no other replica knows of it yet.".to_owned()),
        );
        lines
    }
}

fn run_rows(runs: &[RunSummary]) -> Vec<Vec<String>> {
    let row = |run: &RunSummary| {
        let left = run.budget_left.iter().flat_map(|left| {
            let counts = left.counts.iter().map(|(name, count)| format!("{count} {name}"));
            counts.chain(left.sums.iter().map(|(name, amount)| format!("{amount} of {name}")))
        });
        vec![
            run.run.clone(),
            run.agent.clone(),
            run.user.clone().unwrap_or_default(),
            run.last_call.map(|time| format!("{time:.0}")).unwrap_or_default(),
            run.calls.to_string(),
            if run.stopped { "stopped".to_owned() } else { left.collect::<Vec<_>>().join(", ") },
            run.labels.iter().cloned().collect::<Vec<_>>().join(", "),
        ]
    };
    let heading = ["RUN", "AGENT", "USER", "LAST CALL", "CALLS", "BUDGET LEFT", "LABELS"].map(str::to_owned).into();
    [heading].into_iter().chain(runs.iter().map(row)).collect()
}

fn stamp_rows(stamps: &[StampSummary]) -> Vec<Vec<String>> {
    let row = |found: &StampSummary| {
        vec![found.resource.clone(), found.label.clone(), format!("{:.0}", found.stamp.time), found.stamp.run.clone()]
    };
    [["RESOURCE", "LABEL", "SINCE", "RUN"].map(str::to_owned).into()]
        .into_iter()
        .chain(stamps.iter().map(row))
        .collect()
}
