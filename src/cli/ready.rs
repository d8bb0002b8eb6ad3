//! `toolgate ready`: a probe for images that hold no other program, and for init systems.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::json;
use toolgate_core::config::{Config, Period};
use toolgate_core::text::{excerpt, visible};
use toolgate_gateway::api::READY_WITH_OLD_RULES;
use toolgate_gateway::identity::tls::ListenerKind;

use super::addresses::{self, Addresses};
use super::{Exit, Format, Options};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct ReadyArgs {
    /// Keep asking for this long, such as 30s
    #[arg(long, value_name = "TIME")]
    wait: Option<Period>,
    /// Exit with 1 also if the gateway has refused its changed files, and serves with earlier rules
    #[arg(long)]
    strict: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(args: ReadyArgs, options: &Options) -> anyhow::Result<Exit> {
    let (state, started) = (state_dir(options)?, Instant::now());
    let wait = args.wait.map(|wait| wait.0).unwrap_or_default();
    let (answer, is_fine) = loop {
        let answer = ask(&state).await;
        let is_fine = answer.as_ref().is_ok_and(|text| !(args.strict && text == READY_WITH_OLD_RULES));
        if is_fine || started.elapsed() >= wait {
            break (answer.map_err(|cause| format!("{cause:#}")), is_fine);
        }
        tokio::time::sleep(PAUSE).await;
    };
    let mut out = std::io::stdout();
    match (args.format, &answer) {
        (Format::Json, Ok(text)) if text == READY_WITH_OLD_RULES => {
            writeln!(out, "{}", json!({ "ready": true, "cause": null, "reload_refused": true }))?;
        }
        (Format::Json, _) => writeln!(out, "{}", json!({ "ready": answer.is_ok(), "cause": answer.as_ref().err() }))?,
        (Format::Text, Ok(text)) => writeln!(out, "{}", visible(&excerpt(text.trim())))?,
        (Format::Text, Err(cause)) => writeln!(out, "not ready: {}", visible(cause))?,
    }
    Ok(if is_fine { Exit::Fine } else { Exit::Found })
}

/// A gateway that has refused a broken config serves on, so the probe must still find it.
fn state_dir(options: &Options) -> anyhow::Result<std::path::PathBuf> {
    if let Some(state) = &options.state {
        return Ok(state.clone());
    }
    options.load().or_else(|error| Config::locating(&options.config_file()).map_err(|_| error))?.state_dir()
}

/// What a gateway that is ready says.
async fn ask(state: &Path) -> anyhow::Result<String> {
    let url = Addresses::read(state)?.listen.context("a session of `toolgate run` serves only its own sandbox")?;
    let client = addresses::client(state, ListenerKind::Agents, REQUEST_TIMEOUT)?;
    let answer = client.get(format!("{url}/readyz")).send().await.context("the gateway cannot be reached")?;
    let (status, text) = (answer.status(), answer.text().await?);
    ensure!(status.is_success(), "the gateway answered {status}: {}", excerpt(text.trim()));
    Ok(text)
}
