//! Checking that the journal is as it was written.

mod checkpoints;

use anyhow::ensure;
use checkpoints::CheckpointVerifier;
use serde::Serialize;

use super::summary::{self, Summary};
use super::{Link, PublicKey, Query, Reader, Record, Statement, StoreLocation, sqlite};

const MAX_RESTARTS: u32 = 10;

/// What the auditor knows from elsewhere.
#[derive(Debug, Default)]
pub struct Trust {
    pub keys: Vec<PublicKey>,
    /// The links of checkpoints that one of the keys has signed.
    pub checkpoints: Vec<Link>,
}

/// The result of verifying a journal.
#[derive(Debug, Default)]
pub struct Verdict {
    /// The last link that retention removed.
    pub start: Link,
    /// The last record of the sound part of the chain.
    pub sound: Link,
    /// The last checkpoint, if there are keys to check it with.
    pub signed: Option<Statement>,
    /// How many of the checkpoints from elsewhere the journal agrees with.
    pub matched: usize,
    pub fault: Option<Fault>,
}

/// The first thing that is wrong.
#[derive(Debug, Serialize, thiserror::Error)]
#[error("record {seq} {problem}")]
pub struct Fault {
    pub seq: i64,
    pub problem: String,
}

fn fault(seq: i64, problem: impl Into<String>) -> anyhow::Result<()> {
    Err(Fault { seq, problem: problem.into() }.into())
}

/// Checks the records that are there when it begins.
/// `inspect` is shown each sound one, with the number of the last of all, and may find a problem of its own in it.
pub async fn verify(
    location: impl Into<StoreLocation>,
    trust: &Trust,
    mut inspect: impl FnMut(&Record, i64) -> Result<(), String>,
) -> anyhow::Result<Verdict> {
    let (location, mut restarts) = (&location.into(), 0..MAX_RESTARTS);
    loop {
        let mut verdict = Verdict::default();
        match walk(location, trust, &mut verdict, &mut inspect).await {
            Ok(()) => return Ok(verdict),
            Err(error) if sqlite::is_damage(&error) => {
                let problem = "or one after it lies in a damaged part of the file".into();
                return Ok(Verdict { fault: Some(Fault { seq: verdict.sound.seq + 1, problem }), ..verdict });
            }
            Err(error) => verdict.fault = Some(error.downcast()?),
        }
        // Retention may have removed the very records that were being read.
        if Reader::untouched(location).await?.extent().await?.start == verdict.start {
            return Ok(verdict);
        }
        ensure!(restarts.next().is_some(), "old records are being removed as fast as they are read; try again later");
    }
}

async fn walk(
    location: &StoreLocation,
    trust: &Trust,
    verdict: &mut Verdict,
    inspect: &mut impl FnMut(&Record, i64) -> Result<(), String>,
) -> anyhow::Result<()> {
    let reader = Reader::untouched(location).await?;
    let extent = reader.extent().await?;
    (verdict.start, verdict.sound) = (extent.start, extent.start);
    let mut checkpoints = CheckpointVerifier::new(trust, extent.start)?;
    let sound = &mut verdict.sound;
    let mut query = Query::new(extent.seqs.clone());
    let mut block = Summary::default();
    while let Some(records) = reader.page(&mut query).await? {
        for record in records {
            check(&record, sound, &extent.head)?;
            checkpoints.check(&record, sound)?;
            inspect(&record, extent.head.seq).or_else(|problem| fault(record.link.seq, problem))?;
            *sound = record.link;
            block.add_record(&record.json);
            // A false summary would hide records from searches.
            let number = summary::block_of(sound.seq);
            if summary::ends_block(sound.seq) && reader.summary(number).await? != Some(block.seal()) {
                return fault(summary::first_of(number), "starts a block whose summary was changed or removed");
            }
        }
    }
    if sound.seq < extent.head.seq {
        return fault(sound.seq + 1, format!("is missing: the journal should go on to record {}", extent.head.seq));
    }
    // No page reaches the very highest number.
    if extent.seqs.end > sound.seq + 1 {
        return fault(extent.seqs.end, "was not written by the gateway");
    }
    // The writer stores a summary with its block's last record, so an earlier one is false.
    let unsealed = summary::block_of(sound.seq + 1);
    if reader.summary(unsealed).await?.is_some() && summary::block_of(reader.extent().await?.head.seq + 1) == unsealed {
        return fault(summary::first_of(unsealed), "starts a block whose summary was not written by the gateway");
    }
    checkpoints.finish(trust, verdict)
}

fn check(record: &Record, previous: &Link, head: &Link) -> anyhow::Result<()> {
    let expected = previous.followed_by(&record.json);
    match record.link.seq {
        seq if seq > expected.seq && expected.seq <= head.seq => {
            fault(expected.seq, format!("is missing: the next one stored is record {seq}"))
        }
        seq if seq < expected.seq || seq > head.seq => fault(seq, "was not written by the gateway"),
        seq if record.link != expected => fault(seq, "was changed or moved: it does not match its hash"),
        seq if seq == head.seq && record.link != *head => fault(seq, "is not the last record that the gateway wrote"),
        _ => Ok(()),
    }
}
