//! `toolgate init`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::Serialize;
use toolgate_core::call::Effect;
use toolgate_core::catalog::Action;
use toolgate_core::policy::Sources;
use toolgate_core::text::{excerpt, visible};
use toolgate_workbench::starter::coding;
use toolgate_workbench::starter::drift::has_hidden_characters;
use toolgate_workbench::starter::harness::{
    BaseFolders, Harness, Import, ImportedServer, RequiredVariable, SkippedServer, find_configs,
};
use toolgate_workbench::starter::outsiders::OutsiderRules;
use toolgate_workbench::starter::project::{InspectedServer, StarterProject, ensure_room, write_files};

use super::listing::list_once;
use super::{Exit, Format, Options, print_json};

#[derive(clap::Args)]
pub struct InitArgs {
    /// A harness's MCP config. Each of its servers is started once, to list its tools [default: an example server]
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Write the built-in coding policy as a project, for `run --config` or for hooks
    #[arg(long, conflicts_with_all = ["from", "harness"])]
    coding: bool,
    /// Add rules to this project that keep an outsider's text from choosing a recipient, a link or an account
    #[arg(long, conflicts_with_all = ["from", "harness", "coding"])]
    outsiders: bool,
    /// Whose format to read and to print [default: told from the file]
    #[arg(long, value_enum)]
    harness: Option<Harness>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

/// What `toolgate init` reports about the new project.
#[derive(Serialize)]
struct InitReport<'a> {
    harness: Harness,
    files: Vec<&'a Path>,
    servers: Vec<ServerReport<'a>>,
    skipped: &'a [SkippedServer],
    variables: &'a [RequiredVariable],
    /// Configs that `--from` could be given.
    found: Vec<PathBuf>,
    /// Whether some tool returns an outsider's text, so that `--outsiders` is worth offering.
    reads_untrusted: bool,
    /// The entries to put in the harness's config.
    paste: String,
}

/// What `toolgate init` reports about one server.
#[derive(Serialize)]
struct ServerReport<'a> {
    name: &'a str,
    original: &'a str,
    profile: Option<&'a str>,
    pinned: bool,
    tools: usize,
    reads: usize,
    notes: Vec<String>,
}

pub async fn run(args: InitArgs, options: &Options) -> anyhow::Result<Exit> {
    toolgate_gateway::telemetry::init_logging(&options.redactor);
    let config_file = options.config_file();
    if args.outsiders {
        return add_outsider_rules(options, args.format);
    }
    ensure_room(&config_file)?;
    if args.coding {
        return write_coding_project(&config_file, args.format);
    }
    let (here, home) = (std::env::current_dir()?, std::env::home_dir());
    let folder = here.join(&config_file).with_file_name(".");
    let project = folder.canonicalize().unwrap_or_else(|_| folder.components().collect());
    let places = BaseFolders { here: &here, home: home.as_deref(), project: &project };
    let mut import = match &args.from {
        Some(file) => Import::read(file, args.harness, &places, &options.redactor)?,
        None => Import::example(args.harness.unwrap_or(Harness::ClaudeCode)),
    };
    // Servers may start there.
    std::fs::create_dir_all(&project).with_context(|| format!("cannot create {}", project.display()))?;
    let project = StarterProject::draft(&mut import, &config_file, &options.redactor, list_once).await?;
    let config = project.rulebook.config();
    let gateway = format!("http://{}", config.listen.resolve()?);
    let paste =
        import.replacement(&gateway, &std::env::current_exe()?, config.file.as_ref().unwrap_or(&config_file))?;
    write_files(&project.files)?;

    let servers = import.entries.iter().zip(&project.surveys).map(|(entry, survey)| describe(entry, survey, &project));
    let report = InitReport {
        harness: import.harness,
        files: project.files.iter().map(|(file, _)| file.as_path()).collect(),
        servers: servers.collect(),
        skipped: &import.skipped,
        variables: &import.variables,
        found: if args.from.is_none() { find_configs(&places) } else { Vec::new() },
        reads_untrusted: OutsiderRules::would_apply(&project.rulebook),
        paste,
    };
    match args.format {
        Format::Json => print_json(&report)?,
        Format::Text => {
            for line in lines(&report, args.from.as_deref(), options.config.as_deref()) {
                writeln!(std::io::stdout(), "{}", visible(&line))?;
            }
        }
    }
    Ok(Exit::Fine)
}

fn add_outsider_rules(options: &Options, format: Format) -> anyhow::Result<Exit> {
    let config = options.load().context("`--outsiders` adds to a project: start one with `toolgate init`")?;
    let sources = Sources::read(&config)?;
    let OutsiderRules { files, advice } = OutsiderRules::draft(config, sources)?;
    let mut lines = Vec::new();
    if !advice.is_empty() {
        lines.extend([String::new(), "Next:".to_owned()]);
        lines.extend(advice.iter().map(|line| format!("  {line}")));
    }
    write_and_list(&files, format, lines)
}

/// Writes the files and names them. As text, `closing` comes after that.
fn write_and_list(files: &[(PathBuf, String)], format: Format, closing: Vec<String>) -> anyhow::Result<Exit> {
    write_files(files)?;
    let files: Vec<_> = files.iter().map(|(file, _)| file).collect();
    if matches!(format, Format::Json) {
        print_json(&serde_json::json!({ "files": files }))?;
        return Ok(Exit::Fine);
    }
    let listed = files.iter().map(|file| format!("  {}", file.display()));
    for line in ["Wrote:".to_owned()].into_iter().chain(listed).chain(closing) {
        writeln!(std::io::stdout(), "{}", visible(&line))?;
    }
    Ok(Exit::Fine)
}

fn write_coding_project(config_file: &Path, format: Format) -> anyhow::Result<Exit> {
    let config = format!("--config {:?}", std::path::absolute(config_file)?);
    let lines = vec![
        String::new(),
        "To run an agent confined by it, in the folder that the agent is to work in:".to_owned(),
        format!("  toolgate run {config} --allow-writes -- claude"),
        String::new(),
        "To use it with hooks alone, which judge only a command's text, set `allow_writes: true` and run:".to_owned(),
        format!("  toolgate hook claude-code --print-config --timeout 5m {config}"),
        format!("  toolgate serve {config}"),
    ];
    write_and_list(&coding::project_files(config_file)?, format, lines)
}

fn describe<'a>(entry: &'a ImportedServer, survey: &'a InspectedServer, project: &StarterProject) -> ServerReport<'a> {
    let actions = project.rulebook.catalog().server(&entry.name);
    let tools: Vec<_> = actions.into_iter().flat_map(|server| server.tools()).collect();
    let mut notes = entry.notes.clone();
    if let Err(cause) = &survey.pins {
        notes.push(format!("not pinned: {}. Run `toolgate sync` once it works.", cause.trim_end_matches('.')));
    }
    let mut note_on = |what: &str, applies: &dyn Fn(&Action) -> bool| {
        let names: Vec<_> = tools.iter().filter(|tool| applies(tool)).map(|tool| tool.name.as_str()).collect();
        notes.extend((!names.is_empty()).then(|| format!("{what}: {}", excerpt(&names.join(", ")))));
    };
    let is_unreviewed = |tool: &Action| survey.review.unreviewed.contains(&tool.name);
    note_on("no profile knows these, so check their hints and bindings", &is_unreviewed);
    let is_suspect = |tool: &Action| tool.definition.as_ref().is_some_and(has_hidden_characters);
    note_on("hidden characters, which tools.lock.json shows, in", &is_suspect);
    ServerReport {
        name: &entry.name,
        original: &entry.original,
        profile: survey.review.profile.as_deref(),
        pinned: survey.pins.is_ok(),
        tools: tools.len(),
        reads: tools.iter().filter(|tool| tool.effect == Effect::Read).count(),
        notes,
    }
}

fn lines(report: &InitReport<'_>, from: Option<&Path>, config: Option<&Path>) -> Vec<String> {
    let mut lines = vec!["Servers:".to_owned()];
    for server in &report.servers {
        let renamed = (server.name != server.original).then(|| format!(" (was `{}`)", server.original));
        let counts = server.pinned.then(|| format!("tools: {}, reads: {}, ", server.tools, server.reads));
        let (renamed, counts) = (renamed.unwrap_or_default(), counts.unwrap_or_default());
        lines.push(format!("  {}{renamed}  {counts}profile: {}", server.name, server.profile.unwrap_or("none")));
        lines.extend(server.notes.iter().map(|note| format!("    {note}")));
    }
    let mut section = |title: &str, items: Vec<String>| {
        if !items.is_empty() {
            lines.extend([String::new(), title.to_owned()]);
            lines.extend(items.iter().map(|item| format!("  {item}")));
        }
    };
    let skipped = report.skipped.iter().map(|SkippedServer { name, reason }| format!("{name}: {reason}"));
    section("Left out, and so not judged:", skipped.collect());
    section("Wrote:", report.files.iter().map(|file| file.display().to_string()).collect());
    let variables = |moved| {
        let chosen = report.variables.iter().filter(|variable| variable.moved == moved);
        chosen.map(|RequiredVariable { name, server, place, .. }| format!("{name}  ({place} of `{server}`)")).collect()
    };
    let title = "These secrets were not copied. Set each for the gateway before you remove it from the harness:";
    section(title, variables(true));
    section("The gateway needs these variables, which the harness filled in:", variables(false));
    let commands = report.found.iter().map(|file| format!("toolgate init --from {file:?} --config gate/toolgate.yaml"));
    section("To start from servers that you have already:", commands.collect());
    let option = config.map(|file| format!(" --config {file:?}")).unwrap_or_default();
    let offer = report.reads_untrusted.then(|| format!("toolgate init --outsiders{option}"));
    section(
        "Some tools return text that an outsider can write. To keep it from choosing destinations:",
        Vec::from_iter(offer),
    );
    section("Next:", ["test", "serve"].map(|command| format!("toolgate {command}{option}")).into());
    let paste = match from {
        Some(file) => format!("Then put these entries in {}, in place of those with the same names:", file.display()),
        None => "Then add this to your harness's MCP config:".to_owned(),
    };
    lines.extend([String::new(), paste, String::new()]);
    lines.extend(report.paste.lines().map(str::to_owned));
    lines
}
