//! `toolgate replay`.

use std::io::{Write, stdout};
use std::sync::Arc;

use toolgate_core::policy::Rulebook;
use toolgate_workbench::fleet::ExampleCall;
use toolgate_workbench::fleet::replay::{FlipRow, InexactRow, Replay, replay};

use super::fleet::{FilterArgs, progress};
use super::{Exit, Format, Options, print_json, table};

const TEXT_ROWS: usize = 100;

#[derive(clap::Args)]
pub struct ReplayArgs {
    #[command(flatten)]
    filter: FilterArgs,
    /// A folder of policies to try in place of the config's
    #[arg(long, value_name = "DIR")]
    policies: Option<std::path::PathBuf>,
    /// Exit with 1 also when a call cannot be judged exactly
    #[arg(long)]
    strict: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(args: ReplayArgs, options: &Options) -> anyhow::Result<Exit> {
    let mut config = options.load()?;
    if let Some(policies) = &args.policies {
        config.policies = std::path::absolute(policies)?;
    }
    let (journal, selection) = args.filter.open("replay", options).await?;
    let sources = journal.sources(&config).await?;
    let rulebook = Rulebook::compile(Arc::new(config), &sources)?;
    let replay = replay(&journal, &rulebook, &selection, progress("replaying", &journal)).await?;
    let written = if args.format == Format::Json { print_json(&replay) } else { print(&replay) };
    // A closed pipe must not turn a flip into a success.
    let has_found = replay.flipped > 0 || (args.strict && replay.inexact > 0);
    if has_found { Ok(Exit::Found) } else { written.map(|()| Exit::Fine) }
}

fn print(replay: &Replay) -> anyhow::Result<()> {
    let Replay { calls, flipped, unchanged, inexact, standing, flips_folded, .. } = replay;
    let out = &mut stdout().lock();
    let call = |example: &ExampleCall| example.call.to_string();
    if !replay.flips.is_empty() {
        let heading = ["CALLS", "FLIP", "AGENT", "TOOL", "NOW BY", "EXAMPLE CALL", "EXAMPLE"];
        let rows = replay.flips.iter().take(TEXT_ROWS).map(|FlipRow { flip, calls, example }| {
            let by = flip.code.map(|code| code.to_string()).into_iter().chain(flip.policies.iter().cloned());
            vec![
                calls.to_string(),
                format!("{} -> {}", flip.was, flip.now),
                flip.agent.clone(),
                toolgate_core::call::action_name(&flip.server, &flip.tool),
                by.collect::<Vec<_>>().join(" "),
                call(example),
                example.subject.clone(),
            ]
        });
        table(out, &heading, rows)?;
        if replay.flips.len() > TEXT_ROWS {
            writeln!(out, "and {} more rows: --format json", replay.flips.len() - TEXT_ROWS)?;
        }
        if *flips_folded > 0 {
            writeln!(out, "{flips_folded} flipped calls have no row of their own, since there are too many kinds")?;
        }
        writeln!(out)?;
    }
    for InexactRow { cause, calls, example } in &replay.doubts {
        writeln!(out, "{calls} inexact: {} (as in {})", cause.meaning(), call(example))?;
    }
    let counts = format!("{flipped} flipped, {unchanged} unchanged, {inexact} inexact, {standing} not up to the rules");
    Ok(writeln!(out, "{calls} calls: {counts}")?)
}
