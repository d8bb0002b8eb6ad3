//! What a hook adds to a read, against starting the program at all.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::process::Process;
use crate::project::{KEY, binary, toolgate};
use crate::quantile;

const ROUNDS: usize = 300;

pub fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let top = folder.path().canonicalize()?;
    let config = json!({
        "listen": "127.0.0.1:0",
        "admin": {"listen": "127.0.0.1:0"},
        "state": "state",
        "servers": {"harness": {"builtin": true}},
        "agents": {"bench": {"key": KEY, "names_runs": true}},
    });
    fs::create_dir(top.join("policies"))?;
    fs::write(
        top.join("policies/reads.cedar"),
        r#"@id("reads") permit (principal, action in Action::"read", resource);"#,
    )?;
    fs::write(top.join("toolgate.yaml"), config.to_string())?;
    fs::write(top.join("notes.md"), "A short file.")?;
    let mut gateway = Process::start(toolgate(&top).arg("serve"), &top.join("gateway.log"))?;
    gateway.url()?;
    gateway.wait_for(|_| top.join("state/addresses.json").exists().then_some(()))?;

    // Without `taskset`, whose own start would flatter the ratio.
    let binary = binary();
    let time = |args: &[&str], input: &str| {
        let start = Instant::now();
        let mut command = Command::new(&binary);
        command.args(args).current_dir(&top).env("TOOLGATE_KEY", KEY).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn()?;
        child.stdin.take().context("no pipe")?.write_all(input.as_bytes())?;
        let output = child.wait_with_output()?;
        ensure!(
            output.status.success() && (input.is_empty() || output.stdout.is_empty()),
            "the hook blocked: {output:?}"
        );
        Ok(start.elapsed().as_secs_f64() * 1000.0)
    };
    let event = |name, tool, input| {
        json!({"session_id": "s", "cwd": top, "hook_event_name": name, "tool_name": tool, "tool_input": input})
            .to_string()
    };
    let hook = &["hook", "claude-code", "--config", "toolgate.yaml"][..];
    let mut cases = [
        ("--version", &["--version"][..], String::new()),
        ("before Read", hook, event("PreToolUse", "Read", json!({"file_path": "notes.md"}))),
        ("after Read", hook, event("PostToolUse", "Read", json!({"file_path": "notes.md"}))),
        ("before Bash", hook, event("PreToolUse", "Bash", json!({"command": "cat notes.md | wc -l"}))),
    ]
    .map(|case| (case, Vec::new()));
    for _ in 0..ROUNDS {
        for ((_, args, input), times) in &mut cases {
            times.push(time(args, input)?);
        }
    }
    let medians = cases.map(|((name, ..), times)| (name, quantile(times, 0.5)));
    let [(_, start), ..] = medians;
    println!("  {:<14}{:>10}{:>18}   (target for a read: at most 3)", "", "median ms", "times --version");
    medians.iter().for_each(|(name, median)| println!("  {name:<14}{median:>10.2}{:>18.2}", median / start));
    Ok(())
}
