//! Adding one record to a journal that no gateway is writing, and changing nothing else in it.

use std::path::Path;

use anyhow::ensure;
use toolgate_core::call::Notice;

use super::SqliteFile;
use super::batch::Batch;
use crate::chain::Chain;
use crate::summary::{self, Summary};
use crate::{Entry, folder};

/// The error is an `InUse` when a gateway holds the lock. With no `notice`, that is all that it finds out.
pub(crate) async fn append(state_dir: &Path, notice: Option<Notice>) -> anyhow::Result<()> {
    let folder = state_dir.to_owned();
    tokio::task::spawn_blocking(move || {
        let _lock = folder::lock_briefly(&folder)?;
        let Some(notice) = notice else { return Ok(()) };
        let database = SqliteFile::open_to_append(&folder)?;
        let mut batch = Batch::after(sound_end(&database)?);
        batch.add(Entry { notices: vec![notice], ..Entry::default() });
        database.commit(&batch)?;
        database.close();
        Ok(())
    })
    .await?
}

/// Writing on would replace the head, and in time the last summary, so neither may be evidence.
fn sound_end(database: &SqliteFile) -> anyhow::Result<Chain> {
    let extent = database.extent()?;
    let unsealed = summary::block_of(extent.head.seq.saturating_add(1));
    let (mut block, mut last) = (Summary::default(), extent.start);
    database.scan(summary::first_of(unsealed).saturating_sub(1)..i64::MAX, false, |link, json| {
        if summary::block_of(link.seq) == unsealed {
            block.add_record(json);
        }
        last = link;
        link.seq <= extent.head.seq
    })?;
    let is_sound = database.first_summary(unsealed)?.is_none() && last == extent.head;
    ensure!(is_sound, "the journal's end is not as it was written; run `toolgate audit verify`");
    Ok(Chain::resume(extent.head, block))
}
