//! Records that a command has read the journal. A failure to record is reported, and the read goes on.

use std::io::Write;
use std::time::Duration;

use anyhow::Context;
use toolgate_console::{JournalRead, Operator};
use toolgate_core::text;
use toolgate_store::{self, InUse};

use crate::cli::{Options, remote};

/// How long a reader waits for a gateway that hangs.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn record_read(options: &Options, command: &str) {
    record_finding(options, command, None).await;
}

/// A journal in which a fault was found is evidence, so only a gateway that is writing it anyway is told.
pub(super) async fn record_finding(options: &Options, command: &str, found: Option<String>) {
    let words: Vec<_> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let read = JournalRead { command: command.to_owned(), detail: words.join(" "), found };
    if let Err(error) = record(options, read).await {
        let warning = format!("warning: this read is not recorded in the journal: {error:#}");
        let _ = writeln!(std::io::stderr(), "{}", text::visible(&options.redactor.text(&warning)));
    }
}

async fn record(options: &Options, read: JournalRead) -> anyhow::Result<()> {
    let operator = Operator::with_token(Some(&remote::account()), &options.redactor);
    let notice = read.found.is_none().then(|| read.notice(&operator, &options.redactor));
    match toolgate_store::append(&options.place()?, notice).await {
        Err(error) if error.is::<InUse>() => {
            let told = remote::tell_gateway(options, "/api/journal/reads", serde_json::to_value(read)?);
            tokio::time::timeout(REQUEST_TIMEOUT, told).await.context("the running gateway does not answer")?.map(drop)
        }
        appended => appended,
    }
}
