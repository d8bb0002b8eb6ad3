//! `toolgate diff`.

use std::io::{Write, stdout};
use std::path::PathBuf;

use toolgate_core::config::{Config, Period};
use toolgate_core::text::visible_json;
use toolgate_workbench::solver::{self, DiffVerdict, Side, Solver};

use super::progress::counting;
use super::{Exit, Options};

#[derive(clap::Args)]
pub struct DiffArgs {
    /// The older config, with its own policies and schemas beside it
    #[arg(value_name = "OLD_CONFIG")]
    old: PathBuf,
    /// The folder of invariants, from the folder of each config
    #[arg(long, value_name = "DIR", default_value = "invariants")]
    invariants: PathBuf,
    #[arg(long, value_enum, default_value_t)]
    format: DiffFormat,
    #[command(flatten)]
    solving: SolverArgs,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum DiffFormat {
    #[default]
    Text,
    Json,
    /// For a comment on a pull request
    Markdown,
}

#[derive(clap::Args)]
pub(super) struct SolverArgs {
    /// How long the solver may take over one question, before the answer is "unknown"
    #[arg(long, default_value = "30s", value_name = "PERIOD")]
    pub timeout: Period,
}

pub async fn run(args: DiffArgs, options: &Options) -> anyhow::Result<Exit> {
    let mut solver = Solver::find(args.solving.timeout.0).await?;
    let mut old = Config::load(&args.old)?;
    options.apply(&mut old)?;
    options.redactor.register(old.secrets());
    let (new, old) = (Side::load(options.load()?)?, Side::load(old)?);
    let diff = solver::diff(&mut solver, &new, &old, &args.invariants, counting("comparing")).await?;
    let out = &mut stdout().lock();
    let written = match args.format {
        DiffFormat::Text => diff.write_text(out),
        DiffFormat::Markdown => diff.write_markdown(out),
        DiffFormat::Json => writeln!(out, "{}", visible_json(&serde_json::to_string_pretty(&diff)?)),
    };
    conclude(written, diff.verdict == DiffVerdict::NothingNew)
}

/// A reader that stops early must not turn a finding into a pass.
pub(super) fn conclude(written: std::io::Result<()>, passes: bool) -> anyhow::Result<Exit> {
    match written {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(if passes { Exit::Fine } else { Exit::Found }),
    }
}
