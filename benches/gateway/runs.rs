//! What many runs cost in memory, and whether a call costs more in a long run.

use std::fs;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::client::Client;
use crate::project::{Project, Transport};
use crate::{block_on, quantile};

const RUNS: usize = 100_000;
const LONG: usize = 10_000;
const SHORT: usize = 10;
/// Each round makes this many further calls in one long run, and one in as many short runs.
const SAMPLE: usize = 4000;
const ROUNDS: usize = 5;

/// It reads every part of a run that can grow.
const POLICY: &str = r#"forbid (principal, action == Action::"bench/read", resource)
when { context.run.repeats > 100 || context.run.seen.folders.contains("/") || context.run.labels.contains("untrusted") };"#;

pub fn run() -> Result<()> {
    let project = start()?;
    let client = Client::new(&project.url)?;
    block_on(async {
        let (mut short, mut long) = (Vec::new(), Vec::new());
        for round in 0..ROUNDS {
            let (in_short, in_long) = (|call| format!("short-{round}-{}", call % SAMPLE), |_| format!("long-{round}"));
            read(&project, &client, 0..SAMPLE * SHORT, in_short).await?;
            read(&project, &client, 0..LONG, in_long).await?;
            short.push(read(&project, &client, LONG..LONG + SAMPLE, in_short).await?);
            long.push(read(&project, &client, LONG..LONG + SAMPLE, in_long).await?);
        }
        let (short, long) = (quantile(short, 0.5), quantile(long, 0.5));
        println!(
            "  CPU µs for a call: {short:.0} in a run of {SHORT}, {long:.0} in a run of {LONG}; ratio {:.2} (target: 1)",
            long / short
        );
        Ok(())
    })?;
    drop(project);

    let project = start()?;
    block_on(read(&project, &Client::new(&project.url)?, 0..RUNS, |call| format!("run-{call}")))?;
    println!(
        "  {RUNS} runs, each with a budget, a label and a remembered value: peak {:.0} MB (target: 256)",
        project.gateway.peak_mb()?
    );
    Ok(())
}

fn start() -> Result<Project> {
    let mut project = Project::start(Transport::Http)?;
    let file = project.folder.path().join("toolgate.yaml");
    let mut config: Value = serde_json::from_str(&fs::read_to_string(&file)?)?;
    let remember = json!({"folders": {"argument": "path", "pattern": "([0-9]{1,4})$"}});
    let additions = [
        ("/agents/bench", "names_runs", json!(true)),
        ("/agents/bench", "budget", json!({"calls": 1_000_000})),
        ("/servers/bench", "tools", json!({"read": {"labels": ["sensitive"], "remember": remember}})),
    ];
    for (place, key, value) in additions {
        config.pointer_mut(place).and_then(Value::as_object_mut).context(place)?.insert(key.to_owned(), value);
    }
    project.reload(&config, POLICY)?;
    Ok(project)
}

/// Makes calls that all differ, and gives the gateway's CPU time for one, in µs.
async fn read(
    project: &Project,
    client: &Client,
    calls: std::ops::Range<usize>,
    run: impl Fn(usize) -> String,
) -> Result<f64> {
    let (count, before) = (calls.len(), project.gateway.cpu_seconds()?);
    let answers = stream::iter(calls).map(async |call| {
        let mut post = client.tool_call("read", &format!("{}-{call:04}", project.file));
        post.headers.push(("Toolgate-Run", run(call)));
        let answer = client.send(post).await?.text().await?;
        ensure!(answer.contains("A short file."), "a read gave {answer}");
        Ok(())
    });
    answers.buffer_unordered(128).try_collect::<()>().await?;
    Ok((project.gateway.cpu_seconds()? - before) * 1e6 / count as f64)
}
