//! What `report`, `suggest` and `replay` share.

use jiff::Timestamp;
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
    /// Only the calls that were made for this user
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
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
    pub fn selection(self) -> anyhow::Result<Selection> {
        let Self { agent, user, run, since, until } = self;
        let selection = Selection { agent, user, run, since, until };
        anyhow::ensure!(selection.is_ordered(), "`--since` must be before `--until`");
        Ok(selection)
    }

    pub async fn open(self, command: &str, options: &Options) -> anyhow::Result<(Journal, Selection)> {
        let selection = self.selection()?;
        let journal = Journal::open(Reader::open(&options.place()?).await?).await?;
        record_read(options, command).await;
        Ok((journal, selection))
    }
}

pub fn progress(verb: &'static str, journal: &Journal) -> impl FnMut(i64) + use<> {
    reading(verb, journal.seqs.clone())
}
