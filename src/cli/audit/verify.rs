//! `toolgate audit verify`.

use std::fs::File;
use std::io::{BufRead, BufReader, Write, stderr, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::json;
use toolgate_core::approval::SignatureChecker;
use toolgate_core::text::{excerpt, visible};
use toolgate_store::{self, PublicKey, Statement, Trust, Verdict};

use super::reads::record_finding;
use crate::cli::progress::reading;
use crate::cli::{Exit, Format, Options};

#[derive(clap::Args)]
pub struct VerifyArgs {
    /// The gateway's public key, from a place that you trust. Give it again for each key that has been used
    #[arg(long = "public-key", value_name = "FILE")]
    keys: Vec<PathBuf>,
    /// A checkpoint that was kept elsewhere, or a file that holds some, such as an export or a collector's log
    #[arg(long = "checkpoint", value_name = "TEXT|FILE", requires = "keys")]
    checkpoints: Vec<String>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl VerifyArgs {
    fn trust(&self) -> anyhow::Result<Trust> {
        let keys = self.keys.iter().map(|file| PublicKey::read(file)).collect::<Result<Vec<_>, _>>()?;
        let mut checkpoints = Vec::new();
        for given in &self.checkpoints {
            let is_text = Statement::checkpoints_in(given).next().is_some() && !Path::new(given).exists();
            let unreadable = || format!("cannot read {}", excerpt(given));
            // A collector's log can be far larger than the checkpoints in it.
            let source: Box<dyn BufRead> = match is_text {
                true => Box::new(given.as_bytes()),
                false => Box::new(BufReader::new(File::open(given).with_context(unreadable)?)),
            };
            let (before, mut unsigned) = (checkpoints.len(), 0_u64);
            for line in source.split(b'\n') {
                for statement in Statement::checkpoints_in(&String::from_utf8_lossy(&line.with_context(unreadable)?)) {
                    // Agents' text reaches such logs too, so a word that only looks like one must not end the check.
                    match statement.filter(|statement| statement.is_signed_by(&keys)) {
                        Some(statement) => checkpoints.push(statement.link),
                        None => unsigned += 1,
                    }
                }
            }
            let (shown, has_one) = (excerpt(given), checkpoints.len() > before);
            let is_unsigned = !has_one && unsigned > 0;
            ensure!(!is_unsigned, "what is in {shown} is incomplete, or not signed with a key that was given");
            ensure!(has_one, "{shown} holds no checkpoint");
            if unsigned > 0 {
                let shown = visible(&shown);
                writeln!(stderr(), "warning: checkpoints in {shown} that no given key signed, left out: {unsigned}")?;
            }
        }
        Ok(Trust { keys, checkpoints })
    }
}

pub async fn run(args: VerifyArgs, options: &Options) -> anyhow::Result<Exit> {
    let (trust, mut progress) = (args.trust()?, None);
    // The config only says whose passkeys they are, so a journal can be checked without it.
    let config = options.load().ok();
    let mut signatures = SignatureChecker::new(config.as_ref());
    let verdict = toolgate_store::verify(&options.place()?, &trust, |record, last| {
        let seq = record.link.seq;
        progress.get_or_insert_with(|| reading("verifying", seq - 1..last))(seq);
        signatures.check(&record.json)
    })
    .await?;
    drop(progress);
    record_finding(options, "audit verify", verdict.fault.as_ref().map(ToString::to_string)).await;
    let report =
        if args.format == Format::Json { as_json(&verdict, &signatures) } else { as_text(&verdict, &signatures) };
    match (writeln!(stdout(), "{report}"), verdict.fault) {
        // A closed pipe must not turn a fault into a success.
        (_, Some(_)) => Ok(Exit::Found),
        (written, None) => Ok(written.map(|()| Exit::Fine)?),
    }
}

fn as_json(Verdict { start, sound, signed, matched, fault }: &Verdict, signatures: &SignatureChecker) -> String {
    let signed = signed.as_ref().map(|signed| json!({ "through": signed.link.seq, "time": signed.time }));
    let (records, head) = (sound.seq.saturating_sub(start.seq), hex::encode(sound.hash));
    json!({
        "ok": fault.is_none(), "records": records, "head": head, "pruned": start.seq,
        "signed": signed, "checkpoints_matched": matched, "fault": fault,
        "signed_approvals": signatures.checked, "unlisted_signers": signatures.unlisted,
    })
    .to_string()
}

fn as_text(Verdict { start, sound, signed, matched, fault }: &Verdict, signatures: &SignatureChecker) -> String {
    if let Some(fault) = fault {
        return format!("the journal is not intact: {fault}");
    }
    let records = sound.seq.saturating_sub(start.seq);
    let lines = [
        Some(format!("the journal is intact: {records} records, head {}", hex::encode(sound.hash))),
        (start.seq > 0).then(|| format!("retention has removed records 1 to {}", start.seq)),
        signed.as_ref().map(|it| format!("signed through record {} of {}, at {}", it.link.seq, sound.seq, it.time)),
        (*matched > 0).then(|| format!("checkpoints from elsewhere that match: {matched}")),
        (signed.is_some() && *matched == 0)
            .then(|| "without --checkpoint, an end that was cut off is not noticed".to_owned()),
        (signatures.checked > 0).then(|| format!("{} signed approvals match their calls", signatures.checked)),
        (!signatures.unlisted.is_empty()).then(|| {
            let names: Vec<_> = signatures.unlisted.iter().map(|name| excerpt(name)).collect();
            format!("warning: the config does not list a passkey that signed for {}", names.join(", "))
        }),
    ];
    lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
}
