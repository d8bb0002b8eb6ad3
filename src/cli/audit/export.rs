//! `toolgate audit export`.

use std::io::{BufWriter, IsTerminal, Write, stderr, stdout};
use std::time::Duration;

use anyhow::ensure;
use jiff::Timestamp;
use serde_json::Value;
use toolgate_core::call::CallId;
use toolgate_core::text;
use toolgate_store::{Filter, Query, Reader, Record};

use super::{ocsf, record_read, time};
use crate::cli::progress::reading;
use crate::cli::{Exit, Options};

const POLL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct ExportArgs {
    /// Only the records of this call
    #[arg(long, value_name = "ID")]
    call: Option<CallId>,
    /// Only the records of this run
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Only the records of this agent
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only the records of calls for this user
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Only the records about this server
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Only the records about this tool
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Only decisions that this policy made or, being log-only, would have changed
    #[arg(long, value_name = "ID")]
    policy: Option<String>,
    /// Only these events, such as denied,held or checkpoint
    #[arg(long = "event", value_name = "NAMES", value_delimiter = ',')]
    events: Vec<String>,
    /// Only records from this time on: 2027-01-04T08:30:00Z, or 2h for two hours ago
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// Only records before this time
    #[arg(long, value_name = "TIME", value_parser = time, conflicts_with = "follow")]
    until: Option<Timestamp>,
    /// Only records after the one with this `seq`, to go on where an export ended
    #[arg(long, value_name = "SEQ", value_parser = clap::value_parser!(i64).range(0..))]
    after: Option<i64>,
    /// Also reads of the journal, rule changes, checkpoints and removals: the whole chain
    #[arg(long)]
    all: bool,
    /// Go on printing records as they are written
    #[arg(long, short)]
    follow: bool,
    #[arg(long, value_enum, default_value = "json")]
    format: ExportFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ExportFormat {
    /// The records as they are stored
    Json,
    /// OCSF API Activity events
    Ocsf,
}

impl ExportArgs {
    /// The filters for which the store has no index.
    fn wants(&self, record: &Record) -> bool {
        let is_of_kind = match record.event() {
            Some(event) if !self.events.is_empty() => self.events.iter().any(|wanted| wanted == event),
            _ => self.all || !record.is_upkeep(),
        };
        let names = [("user", &self.user), ("server", &self.server), ("tool", &self.tool)];
        if !is_of_kind || (self.policy.is_none() && names.iter().all(|(_, wanted)| wanted.is_none())) {
            return is_of_kind;
        }
        // A damaged record goes on, to be reported.
        let Some(members) = ocsf::members(record) else { return true };
        let list = |key| members.get(key).and_then(Value::as_array).into_iter().flatten();
        let mut policies = list("policies").chain(list("log_only").filter_map(|foreseen| foreseen.get("policy")));
        let text = |key: &str| members.get(key).and_then(Value::as_str);
        names.iter().all(|(key, wanted)| wanted.is_none() || text(key) == wanted.as_deref())
            && self.policy.as_ref().is_none_or(|wanted| policies.any(|policy| policy == wanted))
    }
}

/// Without `--follow` it ends at the record that was the last when it began, however fast more are written.
pub async fn run(args: ExportArgs, options: &Options) -> anyhow::Result<Exit> {
    let reader = Reader::open(&options.place()?).await?;
    let reader = if args.follow { reader.outlasting_outages(report_outage) } else { reader };
    record_read(options, "audit export").await;
    let mut seqs = reader.extent().await?.seqs;
    if let Some(after) = args.after {
        ensure!(after < seqs.end, "the journal ends before record {after}: it was cut, or is another one");
        if after + 1 < seqs.start {
            writeln!(stderr(), "warning: records {} to {} are no longer in the journal", after + 1, seqs.start - 1)?;
        }
        seqs.start = seqs.start.max(after + 1);
    }
    // Records that scroll by are their own progress.
    let mut progress = (!stdout().is_terminal() && !args.follow).then(|| reading("exporting", seqs.clone()));
    let (call, run, agent) = (args.call.map(|call| call.to_string()), args.run.clone(), args.agent.clone());
    let filter = Filter { call, run, agent, since: args.since, until: args.until };
    let mut query = Query { filter, ..Query::new(seqs) };
    let mut out = BufWriter::with_capacity(64 << 10, stdout());
    let mut first_damaged = None;
    loop {
        while let Some(records) = reader.page(&mut query).await? {
            for record in records.iter().filter(|record| args.wants(record)) {
                let is_whole = match args.format {
                    ExportFormat::Json => record.export(&mut out)?,
                    ExportFormat::Ocsf => ocsf::export(record, &mut out)?,
                };
                first_damaged = first_damaged.or((!is_whole).then_some(record.link.seq));
            }
            progress.iter_mut().for_each(|show| show(query.seqs.start));
        }
        out.flush()?;
        if !args.follow {
            break;
        }
        first_damaged.take().map_or(Ok(()), report_damage)?;
        query.seqs = next_records(&reader, query.seqs.end).await?;
    }
    drop(progress);
    first_damaged.map_or(Ok(Exit::Fine), |seq| Ok(report_damage(seq).map(|()| Exit::Found)?))
}

/// Pauses, and gives the records that have been written from `from` on.
pub async fn next_records(reader: &Reader, from: i64) -> anyhow::Result<std::ops::Range<i64>> {
    tokio::time::sleep(POLL).await;
    ensure!(reader.is_in_place().await?, "the journal was removed or replaced");
    let end = reader.extent().await?.seqs.end;
    ensure!(end >= from, "the journal's end was cut off; run `toolgate audit verify`");
    Ok(from..end)
}

pub fn report_outage(error: &anyhow::Error) {
    let _ = writeln!(stderr(), "{}", text::visible(&format!("warning: waiting for the database: {error:#}")));
}

fn report_damage(seq: i64) -> std::io::Result<()> {
    writeln!(stderr(), "damaged records were left out, the first of them record {seq}; run `toolgate audit verify`")
}
