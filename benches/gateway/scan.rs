//! Secret detection: what it finds in the source of our dependencies, its speed, and its share of a small call.
//!
//! `SCAN_ONLY=alarms` stops after the first, which is the same on a debug build.

use std::collections::BTreeMap;
use std::fs;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use toolgate_core::json::Raw;
use toolgate_core::redact::{Detector, Findings};

use crate::client::Client;
use crate::project::{Project, Transport};
use crate::{block_on, quantile};

const ROUNDS: usize = 5;
const CONNECTIONS: usize = 16;
const ROUND_SECONDS: f64 = 3.0;
/// What a person would grep for.
const WORDS: [&str; 8] = ["PRIVATE KEY", "AKIA", "AIza", "ghp_", "glpat-", "xoxb-", "sk_live_", "sk-ant-"];

pub fn run() -> Result<()> {
    let (detector, files) = (Detector::new(|_| true, Vec::new(), Vec::new()), sources()?);
    alarms(&detector, &files);
    if std::env::var_os("SCAN_ONLY").is_some() {
        return Ok(());
    }
    speed(&detector, &files)?;
    share()
}

/// Every text file of every crate that is built for this machine.
fn sources() -> Result<Vec<(PathBuf, String)>> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--format-version=1", "--locked", "--filter-platform=host-tuple"]);
    let output = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).output()?;
    ensure!(output.status.success(), "`cargo metadata` failed: {}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout)?;
    let packages = metadata.get("packages").and_then(Value::as_array).context("no packages")?;
    let foreign = packages.iter().filter(|package| package.get("source").is_some_and(Value::is_string));
    let mut pending: Vec<PathBuf> = foreign
        .filter_map(|package| Some(Path::new(package.get("manifest_path")?.as_str()?).parent()?.into()))
        .collect();
    let (crates, mut files) = (pending.len(), Vec::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(path)?.flatten().map(|entry| entry.path()));
        } else if let Ok(text) = fs::read_to_string(&path) {
            files.push((path, text));
        }
    }
    files.sort();
    let bytes: usize = files.iter().map(|(_, text)| text.len()).sum();
    println!("  {crates} crates, {} text files, {:.0} MB", files.len(), bytes as f64 / 1e6);
    Ok(files)
}

fn alarms(detector: &Detector, files: &[(PathBuf, String)]) {
    let (mut real, mut false_alarms) = (BTreeMap::<String, usize>::new(), 0);
    for (path, text) in files {
        let mut findings = Findings::default();
        detector.scan_text(text, &mut findings);
        for kind in findings.kinds() {
            if holds_real(kind, text) {
                *real.entry(kind.to_owned()).or_default() += 1;
            } else {
                false_alarms += 1;
                println!("  false alarm: {kind} in {}", path.display());
            }
        }
    }
    println!("  false alarms: {false_alarms}");
    println!("  files with true keys and tokens, as test data or examples: {real:?}");
}

/// Decodes what the file holds, which the detector does not: a key must be DER, and a token must have a JSON header.
/// A finding of any other kind counts as false.
fn holds_real(kind: &str, text: &str) -> bool {
    let is_header = |word: &str| {
        let header = URL_SAFE_NO_PAD.decode(word).ok().and_then(|json| serde_json::from_slice::<Value>(&json).ok());
        header.is_some_and(|header| header.get("alg").is_some())
    };
    let is_key = |after: &str| {
        let mut words = after.split(|c: char| !c.is_ascii_alphanumeric() && !"+/".contains(c));
        let start =
            words.find(|word| word.len() >= 32).and_then(|line| line.strip_prefix('n').unwrap_or(line).get(..20));
        let bytes = start.and_then(|start| STANDARD.decode(start).ok()).unwrap_or_default();
        bytes.starts_with(&[0x30]) || bytes.starts_with(b"openssh-key") || after.trim_start().starts_with("Proc-Type")
    };
    match kind {
        "private_key" => text.split("PRIVATE KEY-----").skip(1).any(is_key),
        "jwt" => text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c)).any(is_header),
        _ => false,
    }
}

/// Each file is scanned as a tool's result would be, and grep reads the same bytes from the page cache.
fn speed(detector: &Detector, files: &[(PathBuf, String)]) -> Result<()> {
    let results: Vec<Raw> = files.iter().map(|(_, text)| Raw::of(&json!({ "text": text }))).collect();
    let all = tempfile::NamedTempFile::new()?;
    fs::write(&all, results.iter().flat_map(|result| [result.as_str(), "\n"]).collect::<String>())?;
    let grep = |words: &[&str]| -> Result<()> {
        let mut grep = Command::new("grep");
        grep.env("LC_ALL", "C").args(["-a", "-c", "-F", "-e", &words.join("\n")]).arg(all.path());
        ensure!(grep.output()?.status.success(), "grep found nothing");
        Ok(())
    };
    let scan = || {
        results.iter().for_each(|result| detector.scan(result, black_box(&mut Findings::default())));
        Ok(())
    };
    let ways: [(&str, &dyn Fn() -> Result<()>); 3] =
        [("toolgate", &scan), ("grep -c, 8 words", &|| grep(&WORDS)), ("grep -c, 1 word", &|| grep(&["PRIVATE KEY"]))];
    let (megabytes, mut own) = (all.as_file().metadata()?.len() as f64 / 1e6, None);
    println!("                      MB/s  toolgate's speed as a ratio");
    for (name, way) in ways {
        let times = (0..ROUNDS).map(|_| {
            let started = Instant::now();
            way().map(|()| started.elapsed().as_secs_f64())
        });
        let speed = megabytes / quantile(times.collect::<Result<Vec<_>>>()?, 0.5);
        println!("  {name:<17}{speed:>7.0}{:>7.2}", *own.get_or_insert(speed) / speed);
    }
    Ok(())
}

/// Two gateways in turn, of which one looks for nothing. Both remove their configured secrets.
fn share() -> Result<()> {
    let off = Project::start_after(Transport::Http, |folder| {
        let file = folder.join("toolgate.yaml");
        let mut config: serde_json::Map<_, _> = serde_json::from_slice(&fs::read(&file)?)?;
        config.insert("detection".to_owned(), json!({ "ignore": ["*"] }));
        Ok(fs::write(file, Value::from(config).to_string())?)
    })?;
    let (on, mut rounds) = (Project::start(Transport::Http)?, Vec::new());
    for _ in 0..ROUNDS {
        rounds.push((micros_a_call(&on)?, micros_a_call(&off)?));
    }
    let added = |share| quantile(rounds.iter().map(|(on, off)| (on / off - 1.0) * 100.0), share);
    let (on, off) = (quantile(rounds.iter().map(|it| it.0), 0.5), quantile(rounds.iter().map(|it| it.1), 0.5));
    println!("  a small call takes {on:.1} µs of CPU with detection, and {off:.1} without");
    println!("  it adds {:.1}% (rounds: {:.1} to {:.1}; target: under 10)", added(0.5), added(0.0), added(1.0));
    Ok(())
}

fn micros_a_call(project: &Project) -> Result<f64> {
    let (before, started) = (project.gateway.cpu_seconds()?, Instant::now());
    let connection = |_| async move {
        let (client, mut calls) = (Client::new(&project.url)?, 0.0);
        while started.elapsed().as_secs_f64() < ROUND_SECONDS {
            client.read(&project.file).await?;
            calls += 1.0;
        }
        anyhow::Ok(calls)
    };
    let calls: Vec<f64> = block_on(futures_util::future::try_join_all((0..CONNECTIONS).map(connection)))?;
    Ok((project.gateway.cpu_seconds()? - before) * 1e6 / calls.iter().sum::<f64>())
}
