//! `toolgate log`.

use std::io::{Write, stderr, stdout};
use std::ops::ControlFlow;

use toolgate_core::call::Decision;
use toolgate_core::json::Raw;
use toolgate_core::redact::Redactor;
use toolgate_core::text::{matches_stars, visible, visible_json};
use toolgate_store::Reader;
use toolgate_workbench::call_log::{self, LoggedCall};

use super::audit::{next_records, record_read, report_outage};
use super::fleet::FilterArgs;
use super::{Exit, Format, Options};

#[derive(clap::Args)]
pub struct LogArgs {
    #[command(flatten)]
    filter: FilterArgs,
    /// Only calls that were refused or held, or that would have been if the mode were `enforce`
    #[arg(long)]
    refused: bool,
    /// Only calls of this tool, in which `*` stands for any text: notes/read_note, or 'net:*'
    #[arg(long, value_name = "SERVER/TOOL")]
    tool: Option<String>,
    /// How many of the latest calls to show
    #[arg(long, short = 'n', default_value_t = 200, value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    limit: u32,
    /// Go on printing calls as they are decided
    #[arg(long, short, conflicts_with = "until")]
    follow: bool,
    /// Also show what each call returned, where `record_result` has kept that
    #[arg(long, conflicts_with = "follow")]
    results: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(args: LogArgs, options: &Options) -> anyhow::Result<Exit> {
    let LogArgs { filter, refused, tool, limit, follow, results, format } = args;
    let (selection, redactor) = (filter.selection()?, &options.redactor);
    let reader = Reader::open(&options.place()?).await?;
    let reader = if follow { reader.outlasting_outages(report_outage) } else { reader };
    record_read(options, "log").await;
    let is_wanted = |call: &LoggedCall| {
        (!refused || call.line.decision != Decision::Allow)
            && tool.as_ref().is_none_or(|pattern| matches_stars(pattern, &call.line.action))
    };
    let print = |call: &LoggedCall| match format {
        Format::Text => {
            writeln!(stdout(), "{}", visible(&redactor.text(&call.to_string())))?;
            call.result.as_ref().map_or(Ok(()), |result| writeln!(stdout(), "  {}", result_line(result, redactor)))
        }
        Format::Json => writeln!(stdout(), "{}", visible_json(redactor.json(&Raw::of(call)).as_str())),
    };

    let (mut seqs, mut latest, limit) = (reader.extent().await?.seqs, Vec::new(), limit as usize);
    let keep = |call| {
        if is_wanted(&call) {
            latest.push(call);
        }
        if latest.len() > limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    call_log::each_call_backwards(&reader, seqs.clone(), &selection, redactor, results, keep).await?;
    if latest.len() > limit && limit > 0 {
        writeln!(stderr(), "note: these are the latest {limit} calls; `--limit` shows more")?;
    } else if latest.is_empty() && !follow {
        writeln!(stderr(), "there are no calls to show")?;
    }
    latest.iter().take(limit).rev().try_for_each(print)?;
    if !follow {
        return Ok(Exit::Fine);
    }
    loop {
        seqs = next_records(&reader, seqs.end).await?;
        let show = |call| if is_wanted(&call) { print(&call) } else { Ok(()) };
        call_log::each_decision(&reader, seqs.clone(), &selection, redactor, show).await?;
    }
}

/// A recorded result as one line that is safe to print.
pub fn result_line(result: &Raw, redactor: &Redactor) -> String {
    visible_json(redactor.json(result).on_one_line().as_str()).into_owned()
}
