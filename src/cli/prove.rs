//! `toolgate prove`.

use std::io::{Write, stderr, stdout};
use std::path::PathBuf;

use toolgate_core::text::visible_json;
use toolgate_workbench::solver::{self, Invariant, ProofStatus, Side, Solver};

use super::diff::{SolverArgs, conclude};
use super::progress::counting;
use super::{Exit, Format, Options};

#[derive(clap::Args)]
pub struct ProveArgs {
    /// The folder of invariants, which are Cedar `forbid`s [default: `invariants` beside the config]
    #[arg(long, value_name = "DIR")]
    invariants: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    solving: SolverArgs,
}

pub async fn run(args: ProveArgs, options: &Options) -> anyhow::Result<Exit> {
    let mut solver = Solver::find(args.solving.timeout.0).await?;
    let config = options.load()?;
    let folder = args.invariants.unwrap_or_else(|| config.base.join("invariants"));
    let project = Side::load(config)?;
    let invariants = Invariant::read_all(&project, &folder)?;
    if invariants.is_empty() {
        let folder = folder.display();
        writeln!(stderr(), "There are no invariants: write them as `forbid`s in a .cedar file in {folder}.")?;
    }
    let proofs = solver::prove(&mut solver, &project, &invariants, counting("proving")).await?;
    let out = &mut stdout().lock();
    let written = match args.format {
        Format::Text => proofs.write_text(out),
        Format::Json => writeln!(out, "{}", visible_json(&serde_json::to_string_pretty(&proofs)?)),
    };
    conclude(written, proofs.verdict == ProofStatus::Proved)
}
