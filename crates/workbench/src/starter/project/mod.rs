//! A new project's files: drafted and checked in memory, then written all or not at all.

mod config;
mod policies;
pub(super) mod samples;
mod vectors;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use futures_util::future::join_all;
use serde_json::json;
use toolgate_core::catalog::{Pins, ServerPins};
use toolgate_core::config::{Config, Server};
use toolgate_core::json::Raw;
use toolgate_core::policy::{LOCK_FILE, Rulebook, SCHEMA_FILE, SourceFile, Sources};
use toolgate_core::redact::Redactor;

use super::harness::{Import, ImportedServer, SettingTemplate};
use super::profile::{Profiles, ServerProposal};
use crate::editor_schemas;
use crate::format::format_generated;

const POLICY_FILE: &str = "policies/starter.cedar";

/// The tools that a server listed, and the settings that are proposed for it.
pub struct InspectedServer {
    /// Its tools, or why they could not be listed.
    pub pins: Result<ServerPins, String>,
    pub review: ServerProposal,
}

/// The project that `toolgate init` has drafted, before its files are written.
pub struct StarterProject {
    /// In the order of the import's entries.
    pub surveys: Vec<InspectedServer>,
    pub rulebook: Rulebook,
    pub files: Vec<(PathBuf, String)>,
}

/// Fails if a project here would replace a file, or would take in rules that are not its own.
pub fn ensure_room(config_file: &Path) -> anyhow::Result<()> {
    let names = [POLICY_FILE, vectors::LASTING_FILE, vectors::WRITES_OFF_FILE].map(PathBuf::from);
    let generated = [LOCK_FILE, SCHEMA_FILE, editor_schemas::CONFIG_SCHEMA_FILE, editor_schemas::VECTORS_SCHEMA_FILE];
    let generated = generated.map(|name| Path::new("schemas").join(name));
    let ours = names.iter().chain(&generated).map(|name| config_file.with_file_name("").join(name));
    let mut taken = [config_file.to_owned()].into_iter().chain(ours).find(|file| file.symlink_metadata().is_ok());
    if taken.is_none() {
        let found = Sources::read(&Config::parse("{}", config_file)?)?;
        taken = found.policies.into_iter().chain(found.entities).chain(found.schemas).map(|file| file.path).next();
    }
    taken.map_or(Ok(()), |file| {
        anyhow::bail!(
            "{} exists, and `init` overwrites nothing. To start in another folder, add `--config FOLDER/toolgate.yaml`.",
            file.display()
        )
    })
}

impl StarterProject {
    /// Starts each server once, to list its tools.
    pub async fn draft(
        import: &mut Import,
        config_file: &Path,
        redactor: &Redactor,
        list_tools: impl ListTools,
    ) -> anyhow::Result<Self> {
        let profiles = Profiles::load()?;
        let empty = Config { redactor: redactor.clone(), ..Config::parse("{}", config_file)? };
        let surveys =
            join_all(import.entries.iter_mut().map(|entry| survey(entry, &profiles, &empty, &list_tools))).await;
        let servers: Vec<_> = import.entries.iter().zip(&surveys).collect();

        let base = empty.base;
        let config_text = config::render(&servers, &base);
        let config = Config::parse(&config_text, config_file).context("the new config would not load")?;
        let config = Arc::new(Config { redactor: empty.redactor, ..config });
        let pinned = servers.iter().filter_map(|(entry, survey)| Some((entry.name.clone(), survey.pins.clone().ok()?)));
        let policy_text =
            format_generated(&policies::render(&servers, &base)).context("the starter policies would not load")?;
        let policy = SourceFile { path: POLICY_FILE.into(), name: POLICY_FILE.to_owned(), text: policy_text.clone() };
        let pins = Pins { servers: pinned.collect() };
        let sources = Sources { policies: vec![policy], pins, ..Sources::default() };
        let rulebook = Rulebook::compile(config, &sources).context("the starter policies would not load")?;

        let mut files = vec![(PathBuf::from(POLICY_FILE), policy_text)];
        files.push((Path::new("schemas").join(LOCK_FILE), sources.pins.render()));
        files.push((Path::new("schemas").join(SCHEMA_FILE), rulebook.schema_text().to_owned()));
        files.extend(vectors::render(&servers, &rulebook).into_iter().map(|(name, text)| (name.into(), text)));
        let beside = files.into_iter().map(|(name, text)| (config_file.with_file_name("").join(name), text));
        let mut files = [(config_file.to_owned(), config_text)].into_iter().chain(beside).collect();
        editor_schemas::add_to_project(&mut files, config_file);
        Ok(Self { surveys, rulebook, files })
    }
}

/// Writes all of these files or none, and replaces no file.
pub fn write_files(files: &[(PathBuf, String)]) -> anyhow::Result<()> {
    let mut made = Vec::new();
    let written = files.iter().try_for_each(|(file, text)| {
        let mut create = || {
            std::fs::create_dir_all(file.with_file_name(""))?;
            let mut handle = std::fs::File::create_new(file)?;
            made.push(file);
            handle.write_all(text.as_bytes())
        };
        create().with_context(|| format!("cannot write {}", file.display()))
    });
    if written.is_err() {
        // Half a project would stand in the way of the next attempt.
        made.into_iter().for_each(|file| drop(std::fs::remove_file(file)));
    }
    written
}

/// A function that starts or reaches a server for as long as it takes to list its tools.
pub trait ListTools: AsyncFn(&str, &Server, &Config) -> anyhow::Result<Vec<Raw>> {}

impl<F: AsyncFn(&str, &Server, &Config) -> anyhow::Result<Vec<Raw>>> ListTools for F {}

async fn survey(
    entry: &mut ImportedServer,
    profiles: &Profiles,
    empty: &Config,
    list_tools: &impl ListTools,
) -> InspectedServer {
    let mut pins = list(entry, empty, list_tools).await;
    // This is how the executor tells of a 401.
    if pins.as_ref().is_err_and(|cause| cause.contains("`auth: oauth`")) && !entry.has_authorization() {
        entry.oauth.get_or_insert_default();
        pins = Err(format!("it needs a sign-in: run `toolgate login {}`", entry.name));
    }
    let words = entry.command.iter().chain(&entry.args).chain(&entry.url).map(SettingTemplate::written);
    let runs_here = cwd_of(entry, Path::new("")).is_some();
    let variables: Vec<_> = entry.env.iter().map(|(name, value)| format!("{name}={}", value.written())).collect();
    let review =
        profiles.review(&words.collect::<Vec<_>>().join(" "), &variables.join(" "), pins.as_ref().ok(), runs_here);
    InspectedServer { pins, review }
}

async fn list(entry: &ImportedServer, empty: &Config, list_tools: &impl ListTools) -> Result<ServerPins, String> {
    let listing = async {
        let mut config = empty.clone();
        let server: Server = serde_json::from_value(json!(entry.connection(SettingTemplate::revealed)))?;
        empty.redactor.register(server.configured_secrets());
        config.servers.insert(entry.name.parse().map_err(anyhow::Error::msg)?, server.clone());
        list_tools(&entry.name, &server, &config).await
    };
    let listed = listing.await.map_err(|error| empty.redactor.text(&format!("{error:#}")).into_owned())?;
    Ok(ServerPins::of(&listed))
}

/// The folder of this machine that the server runs in, if there is one and it is known.
fn cwd_of(entry: &ImportedServer, base: &Path) -> Option<PathBuf> {
    // A container's paths are not this machine's.
    let program = PathBuf::from(entry.command.as_ref()?.written());
    if program.ends_with("docker") || program.ends_with("podman") {
        return None;
    }
    entry.cwd.as_ref().map_or(Some(base.to_owned()), |cwd| cwd.plain().map(PathBuf::from))
}

/// The folder from which the server starts a relative path, if it has tools that take one.
fn root_of(entry: &ImportedServer, review: &ServerProposal, base: &Path) -> Option<PathBuf> {
    let kind = review.root?;
    let cwd = cwd_of(entry, base)?;
    if kind == super::profile::RootSource::Cwd {
        return Some(cwd);
    }
    let folder = |argument: &str| {
        let argument = argument.strip_prefix("--repository=").unwrap_or(argument);
        let path = match argument.strip_prefix("~/") {
            Some(rest) => std::env::home_dir()?.join(rest),
            None => cwd.join(argument),
        };
        path.canonicalize().ok().filter(|path| path.is_dir() && !argument.is_empty())
    };
    let arguments: Vec<_> = entry.args.iter().filter_map(SettingTemplate::plain).collect();
    // A server that is known to take its folder as an argument may get another on each start.
    if review.profile.is_some() && arguments.len() < entry.args.len() {
        return None;
    }
    // What stands before the server's own name belongs to the program that starts it.
    let own = arguments.iter().rposition(|argument| argument.contains("server-") && folder(argument).is_none());
    Some(arguments.iter().skip(own.unwrap_or(0)).find_map(|argument| folder(argument)).unwrap_or(cwd))
}
