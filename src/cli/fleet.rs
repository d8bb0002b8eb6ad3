//! What `report`, `suggest` and `replay` share.

use std::io::{Write, stdout};

use jiff::Timestamp;
use toolgate_core::text::visible_json;
use toolgate_store::Reader;
use toolgate_workbench::fleet::{Journal, Selection};

use super::Options;
use super::audit::{record_read, time};
use super::progress::reading;

#[derive(clap::Args)]
pub struct FilterArgs {
    /// Only the calls of this agent and its sub-agents
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only the calls of this run
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Only calls from this time on: 2027-01-04T08:30:00Z, or 2h for two hours ago
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// Only calls before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
}

impl FilterArgs {
    pub async fn open(self, command: &str, options: &Options) -> anyhow::Result<(Journal, Selection)> {
        let Self { agent, run, since, until } = self;
        anyhow::ensure!(
            since.zip(until).is_none_or(|(since, until)| since < until),
            "`--since` must be before `--until`"
        );
        let selection = Selection { agent, run, since, until };
        let journal = Journal::open(Reader::open(&options.place()?).await?).await?;
        record_read(options, command).await;
        Ok((journal, selection))
    }
}

pub fn progress(verb: &'static str, journal: &Journal) -> impl FnMut(i64) + use<> {
    reading(verb, journal.seqs.clone())
}

pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(writeln!(stdout(), "{}", visible_json(&serde_json::to_string(value)?))?)
}
