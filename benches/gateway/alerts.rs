//! What an alert with a receiver that never answers costs each denial, and what a grant costs each read.

use std::net::TcpListener;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::client::Client;
use crate::load::{Figures, Load};
use crate::project::{Project, Transport, toolgate};

const CONNECTIONS: u32 = 32;
const ROUNDS: usize = 3;

pub fn run() -> Result<()> {
    // Nothing accepts its connections, so each request waits for its timeout.
    let silent = TcpListener::bind("127.0.0.1:0")?;
    let alerts = json!([{ "on": ["no_permit"], "url": format!("http://{}/", silent.local_addr()?) }]);
    let plain = Project::start(Transport::Http)?;
    let changed = Project::start_after(Transport::Http, |folder| {
        set(folder, "alerts", alerts)?;
        set(folder, "grantable", json!({ "team-5": { "operators": ["admin"] } }))
    })?;
    println!("  medians of {ROUNDS} rounds        calls/s without     with  ratio");
    compare("denials, silent receiver", &plain, &changed, ["/6/", "/6/"])?;
    let failed = changed.metric(r#"toolgate_alerts_total{outcome="failed""#)?;
    ensure!(failed > 0.0, "no alert was tried, so its cost is not counted");

    let grant = ["grant", "--agent", "bench", "--group", "team-5", "--for", "1h", "--reason", "benchmark"];
    ensure!(toolgate(changed.folder.path()).args(grant).output()?.status.success(), "`grant` failed");
    compare("reads through a grant", &plain, &changed, ["/7/", "/5/"])?;
    ensure!(changed.journalled()?.0 > 0, "the grant allowed no call");
    Ok(())
}

fn set(folder: &Path, key: &str, value: Value) -> Result<()> {
    let file = folder.join("toolgate.yaml");
    let mut config: Value = serde_json::from_slice(&std::fs::read(&file)?)?;
    config.as_object_mut().context("the config is no map")?.insert(key.to_owned(), value);
    Ok(std::fs::write(file, config.to_string())?)
}

/// Each gateway reads a file in one team's folder.
fn compare(name: &str, plain: &Project, changed: &Project, [plain_team, changed_team]: [&str; 2]) -> Result<()> {
    let load = |project: &Project, team: &str| {
        let file = project.file.replace("/7/", team);
        std::fs::create_dir_all(Path::new(&file).parent().context("no folder")?)?;
        std::fs::write(&file, "A short file.")?;
        Load::new(project.folder.path(), [Client::new(&project.url)?.tool_call("read", &file)], CONNECTIONS)
    };
    let (on_plain, on_changed) = (load(plain, plain_team)?, load(changed, changed_team)?);
    let (mut without, mut with) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        without.push(on_plain.put_on(&plain.gateway, &plain.url)?);
        with.push(on_changed.put_on(&changed.gateway, &changed.url)?);
    }
    let (without, with) = (Figures::of(&without).rate, Figures::of(&with).rate);
    println!("  {name:<32}{without:>10.0}{with:>9.0}{:>7.2}", with / without);
    Ok(())
}
