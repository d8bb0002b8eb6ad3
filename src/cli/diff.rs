//! `toolgate diff`.

use std::io::{Write, stdout};
use std::path::PathBuf;

use jiff::Timestamp;
use toolgate_core::config::{Config, Period};
use toolgate_core::text::{visible, visible_json};
use toolgate_workbench::solver::{self, Acceptances, DiffVerdict, Side, Solver};

use super::progress::counting;
use super::{Exit, Options, replace_file};

#[derive(clap::Args)]
pub struct DiffArgs {
    /// The older config, with its own policies and schemas beside it
    #[arg(value_name = "OLD_CONFIG")]
    old: PathBuf,
    /// The folder of invariants, from the folder of each config
    #[arg(long, value_name = "DIR", default_value = "invariants")]
    invariants: PathBuf,
    /// Accept the findings for this reason, in a new file in `widenings/` that is to be committed with the change
    #[arg(long, value_name = "REASON")]
    accept: Option<String>,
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
    anyhow::ensure!(args.accept.as_ref().is_none_or(|reason| !reason.trim().is_empty()), "`--accept` needs a reason");
    let mut solver = Solver::find(args.solving.timeout.0).await?;
    let mut old = Config::load(&args.old)?;
    options.apply(&mut old)?;
    options.redactor.register(old.secrets());
    let (new, old) = (Side::load(options.load()?)?, Side::load(old)?);
    let mut diff = solver::diff(&mut solver, &new, &old, &args.invariants, counting("comparing")).await?;
    let mut acceptances = Acceptances::read(&new, &old, &args.invariants)?;
    acceptances.apply(&mut diff);
    if let Some((file, text)) = args.accept.and_then(|reason| acceptances.draft(&diff, &reason, Timestamp::now())) {
        replace_file(&file, &text)?;
        eprintln!("Wrote {}. Commit it with the change.", visible(&file.to_string_lossy()));
        acceptances = Acceptances::read(&new, &old, &args.invariants)?;
        acceptances.apply(&mut diff);
    }
    let out = &mut stdout().lock();
    let written = match args.format {
        DiffFormat::Text => diff.write_text(out),
        DiffFormat::Markdown => diff.write_markdown(out),
        DiffFormat::Json => writeln!(out, "{}", visible_json(&serde_json::to_string_pretty(&diff)?)),
    };
    conclude(written, matches!(diff.verdict, DiffVerdict::NothingNew | DiffVerdict::Accepted))
}

/// A reader that stops early must not turn a finding into a pass.
pub(super) fn conclude(written: std::io::Result<()>, passes: bool) -> anyhow::Result<Exit> {
    match written {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(if passes { Exit::Fine } else { Exit::Found }),
    }
}
