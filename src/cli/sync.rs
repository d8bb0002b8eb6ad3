//! `toolgate sync`.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use futures_util::future::join_all;
use serde::Serialize;
use toolgate_core::catalog::Catalog;
use toolgate_core::config::yaml::read_text;
use toolgate_core::config::{Server, ServerName};
use toolgate_core::policy::{LOCK_FILE, Rulebook, SCHEMA_FILE, Sources};
use toolgate_core::text::visible;
use toolgate_workbench::editor_schemas;
use toolgate_workbench::starter::drift::ServerDrift;

use super::listing::list_once;
use super::{Exit, Format, Options, replace_file};

#[derive(clap::Args)]
pub struct SyncArgs {
    /// The servers to list [default: all of them]
    servers: Vec<ServerName>,
    /// Write nothing, and exit with 1 if anything would change
    #[arg(long)]
    check: bool,
    /// Drop the pins of tools that their servers have stopped offering
    #[arg(long)]
    prune: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

/// What `toolgate sync` reports about the servers and files.
#[derive(Default, Serialize)]
struct SyncReport {
    servers: BTreeMap<String, ServerDrift>,
    /// The servers that could not be listed, with the cause. They keep their pins.
    failed: BTreeMap<String, String>,
    /// Pinned servers that the config no longer has.
    removed: Vec<String>,
    /// The files that were written, or with `--check` would be.
    outdated: Vec<&'static str>,
}

pub async fn run(args: SyncArgs, options: &Options) -> anyhow::Result<Exit> {
    toolgate_gateway::telemetry::init_logging(&options.redactor);
    let config = Arc::new(options.load()?);
    if let Some(unknown) = args.servers.iter().find(|name| !config.servers.contains_key(*name)) {
        anyhow::bail!("the config has no server `{unknown}`");
    }
    let mut sources = Sources::read(&config)?;
    let before = sources.pins.clone();
    let takes_pins = |name: &str| config.servers.get(name).is_some_and(Server::takes_pins);
    let removed = sources.pins.servers.extract_if(.., |name, _| !takes_pins(name));
    let mut report = SyncReport { removed: removed.map(|(name, _)| name).collect(), ..SyncReport::default() };

    let chosen = config.upstreams().filter(|(name, _)| args.servers.is_empty() || args.servers.contains(name));
    let chosen = chosen.filter(|(_, server)| server.takes_pins());
    config.skipped_operations().iter().for_each(|skipped| tracing::warn!("{skipped}"));
    let listings = chosen.map(async |(name, server)| {
        let listed = match config.connections_of(server) {
            Some(_) => super::connections::list_tools(options, name.as_str()).await,
            None => list_once(name.as_str(), server, &config).await,
        };
        (name.to_string(), listed)
    });
    for (name, listed) in join_all(listings).await {
        let listed = match listed {
            Ok(listed) => listed,
            Err(error) => {
                report.failed.insert(name, options.redactor.text(&format!("{error:#}")).into_owned());
                continue;
            }
        };
        let pinned = sources.pins.servers.entry(name.clone()).or_default();
        let mut fresh = pinned.refreshed(&listed);
        report.servers.insert(name, ServerDrift::between(pinned, &fresh));
        if args.prune {
            let vanished = std::mem::take(&mut fresh.vanished);
            fresh.tools.retain(|tool, _| !vanished.contains(tool));
        }
        *pinned = fresh;
    }

    for skipped in Catalog::new(&config, &sources.pins).skipped_keywords() {
        tracing::warn!("{skipped}");
    }

    let folder = config.schemas_dir();
    let schema = Rulebook::schema_text_of(&config, &sources)?;
    let is_current =
        |file: &str| file == schema || (args.check && toolgate_core::catalog::schema_file_fits(file, &schema));
    let files = [
        (LOCK_FILE, sources.pins != before || !folder.join(LOCK_FILE).exists(), sources.pins.render()),
        (SCHEMA_FILE, !read_text(&folder.join(SCHEMA_FILE)).is_ok_and(|file| is_current(&file)), schema.clone()),
    ];
    for (name, _, text) in files.iter().filter(|(_, is_outdated, _)| *is_outdated) {
        report.outdated.push(name);
        if !args.check {
            replace_file(&folder.join(name), text)?;
        }
    }
    // Only editors read these, so one from an older toolgate does not fail `--check`.
    for (name, text) in editor_schemas::files() {
        if !args.check && read_text(&folder.join(name)).is_ok_and(|saved| saved != text) {
            replace_file(&folder.join(name), &text)?;
            report.outdated.push(name);
        }
    }
    // The exit status is the verdict, also when the reader has gone.
    print(&report, &args).or_else(|error| if super::is_closed_pipe(&error) { Ok(()) } else { Err(error) })?;

    let failed = report.failed.iter();
    let failures = failed.map(|(name, cause)| format!("{name} keeps its pins, since it could not be listed: {cause}"));
    anyhow::ensure!(report.failed.is_empty(), failures.collect::<Vec<_>>().join("\n"));
    if let Err(faults) = Rulebook::compile(config.clone(), &sources) {
        let message = format!("the policies do not fit the tools as they are now:\n{faults}");
        message.lines().for_each(|line| eprintln!("{}", visible(line)));
        return Ok(Exit::Found);
    }
    Ok(if args.check && !report.outdated.is_empty() { Exit::Found } else { Exit::Fine })
}

fn print(report: &SyncReport, args: &SyncArgs) -> anyhow::Result<()> {
    let mut out = std::io::stdout().lock();
    if args.format == Format::Json {
        return super::print_json(report);
    }
    for (server, drift) in &report.servers {
        let plural = if drift.tools == 1 { "" } else { "s" };
        let state = if drift.changes.is_empty() { ", as pinned" } else { "" };
        writeln!(out, "{server}: {} tool{plural}{state}", drift.tools)?;
        drift.changes.iter().try_for_each(|change| write!(out, "{change}"))?;
    }
    for server in &report.removed {
        writeln!(out, "{}: pinned, but the config no longer needs it", visible(server))?;
    }
    match (report.outdated.join(" and "), args.check) {
        (files, _) if files.is_empty() => {}
        (files, true) => writeln!(out, "Out of date: {files}. Run `toolgate sync` to accept the change.")?,
        (files, false) => writeln!(out, "Wrote {files}.")?,
    }
    Ok(())
}
