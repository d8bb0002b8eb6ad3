//! `toolgate audit`: reading the journal, whether or not a gateway is writing it.

mod export;
mod ocsf;
mod reads;
mod verify;

pub(super) use export::{next_records, report_outage};
use jiff::{SignedDuration, Timestamp};
pub(super) use reads::record_read;

use super::{Exit, Options};

#[derive(clap::Subcommand)]
pub enum AuditCommand {
    /// Print the journal, one JSON object a line
    Export(Box<export::ExportArgs>),
    /// Check that no record was changed, removed or moved
    Verify(verify::VerifyArgs),
}

pub(super) fn time(text: &str) -> Result<Timestamp, &'static str> {
    let ago =
        || Timestamp::now().checked_sub(text.parse::<SignedDuration>().ok().filter(|ago| !ago.is_negative())?).ok();
    text.parse().ok().or_else(ago).ok_or("give a time with its offset, as in 2027-01-04T08:30:00Z, or an age, as in 2h")
}

pub async fn run(command: AuditCommand, options: &Options) -> anyhow::Result<Exit> {
    match command {
        AuditCommand::Export(args) => export::run(*args, options).await,
        AuditCommand::Verify(args) => verify::run(args, options).await,
    }
}
