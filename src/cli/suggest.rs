//! `toolgate suggest`.

use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, Write, stdout};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::json;
use toolgate_core::call::Decision;
use toolgate_core::text::visible;
use toolgate_workbench::fleet::replay::{Replay, replay};
use toolgate_workbench::fleet::suggest::{SuggestOptions, SuggestSummary, SuggestedProject, draft};

use super::fleet::{FilterArgs, progress};
use super::{Exit, Format, Options, print_json};

#[derive(clap::Args)]
pub struct SuggestArgs {
    /// A new or empty folder for the draft
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    filter: FilterArgs,
    /// Set a write apart for review if it was made fewer times than this
    #[arg(long, value_name = "COUNT", default_value_t = 3)]
    min_writes: u64,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(args: SuggestArgs, options: &Options) -> anyhow::Result<Exit> {
    let SuggestArgs { out, filter, min_writes, format } = args;
    let config = options.load()?;
    let is_free = match out.read_dir() {
        Err(error) if error.kind() == ErrorKind::NotFound => true,
        listed => listed.with_context(|| format!("cannot write a draft into {}", out.display()))?.next().is_none(),
    };
    ensure!(is_free, "{} is not empty, and a draft overwrites nothing", out.display());
    let folder = std::path::absolute(&out)?;
    let is_in_force = [config.policies_dir(), config.schemas_dir()].iter().any(|live| folder.starts_with(live));
    ensure!(
        !is_in_force,
        "a gateway would load a draft in {} before anyone has reviewed it: choose another folder",
        out.display()
    );

    let (journal, selection) = filter.open("suggest", options).await?;
    let suggest_options = SuggestOptions { selection: &selection, folder: &folder, min_writes };
    let SuggestedProject { files, rulebook, summary } =
        draft(&journal, config, &suggest_options, progress("reading", &journal)).await?;
    let trial = replay(&journal, &rulebook, &selection, progress("trying the draft", &journal)).await?;
    files.iter().try_for_each(|(name, text)| create(&out.join(name), text))?;
    if format == Format::Json {
        let names: Vec<_> = files.iter().map(|(name, _)| name).collect();
        let trial = json!({ "calls": trial.calls, "allowed": trial.allowed, "inexact": trial.inexact });
        print_json(&json!({ "out": out, "files": names, "draft": summary, "trial": trial }))?;
    } else {
        lines(&out, &summary, &trial).iter().try_for_each(|line| writeln!(stdout(), "{}", visible(line)))?;
    }
    Ok(Exit::Fine)
}

/// Only its owner can read it, since the config may hold keys, and vectors hold arguments.
fn create(file: &Path, text: &str) -> anyhow::Result<()> {
    let written = file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| {
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(file)?.write_all(text.as_bytes())
    });
    written.with_context(|| format!("cannot write {}", file.display()))
}

fn lines(out: &Path, summary: &SuggestSummary, trial: &Replay) -> Vec<String> {
    let SuggestSummary { tallies, permits, kept_policies, vectors, set_apart, needs, earned, playbooks } = summary;
    let Replay { allowed, calls, .. } = trial;
    let mut lines = vec![
        format!("Drafted {}: permits {permits}, policies kept {kept_policies}, vectors {vectors}.", out.display()),
        format!("It allows {allowed} of the journal's {calls} calls. {} hit a forbid.", tallies.forbidden),
    ];
    let unasked = trial.flips.iter().filter(|row| (row.flip.was, row.flip.now) == (Decision::Hold, Decision::Allow));
    let unasked = unasked.map(|row| row.calls as usize).sum();
    let remarks = [
        (unasked, "Held calls that it would allow without asking, which `toolgate replay` lists"),
        (trial.inexact as usize, "Calls that cannot be judged exactly"),
        (tallies.folded as usize, "Calls with too many different resources or parties to draft"),
        (*set_apart, "Permits set apart for review"),
        (playbooks.len(), "Sequences that recur, drafted as playbooks in `playbooks/`"),
        (earned.len(), "Changes that would stop asking about calls that were always approved"),
    ];
    lines.extend(remarks.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{what}: {count}.")));
    lines.extend(needs.iter().map(|need| format!("- {need}")));
    lines.push(format!("Read {} next.", out.join("REVIEW.md").display()));
    lines
}
