//! Serving one server with no config, and saying what is served.

use std::net::SocketAddr;
use std::path::Path;

use toolgate_core::call::{Effect, Mode};
use toolgate_core::config::{Config, Server, ServerName, Text, default_state_dir};
use toolgate_core::policy::{SourceFile, Sources};
use toolgate_core::text::visible;
use toolgate_gateway::pipeline::Gate;

const READS_ONLY: &str = r#"@id("reads-only") permit (principal, action in Action::"read", resource);"#;

#[derive(Clone, clap::Args)]
#[group(id = "trial")]
#[command(next_help_heading = "Without a config, allowing reads only")]
pub struct TrialArgs {
    /// The address of the one HTTP server to front
    #[arg(long, conflicts_with_all = ["command", "config"])]
    url: Option<String>,
    /// The server's name, in its URL and in records
    #[arg(long, default_value = "default")]
    name: ServerName,
    /// A variable of this environment that the command gets too
    #[arg(long = "env", value_name = "NAME", requires = "command")]
    variables: Vec<String>,
    /// The command of the one stdio server to front
    #[arg(last = true, conflicts_with = "config")]
    command: Vec<String>,
}

impl TrialArgs {
    /// The config and policy that the arguments stand for, if they name a server.
    pub fn project(&self) -> anyhow::Result<Option<(Config, Sources)>> {
        let server = match (&self.url, self.command.split_first()) {
            (Some(url), _) => Server { url: Some(Text::literal(url)), ..Server::default() },
            (None, Some((program, args))) => {
                let passed =
                    |name: &String| Ok((name.clone(), format!("${{{name}}}").parse().map_err(anyhow::Error::msg)?));
                let env = self.variables.iter().map(passed).collect::<anyhow::Result<_>>()?;
                let args = args.iter().map(Text::literal).collect();
                Server { command: Some(Text::literal(program)), args, env, ..Server::default() }
            }
            (None, None) => return Ok(None),
        };
        let base = std::env::current_dir()?;
        let identity = format!("{:?}", (&base, &self.url, &self.command));
        let state = default_state_dir(Path::new(self.name.as_str()), identity.as_bytes())?;
        let config = Config {
            servers: [(self.name.clone(), server)].into(),
            state: Some(Text::literal(state.to_string_lossy())),
            base,
            ..Config::default()
        };
        let policy = SourceFile { path: "reads-only".into(), name: "reads-only".into(), text: READS_ONLY.into() };
        Ok(Some((config, Sources { policies: vec![policy], ..Sources::default() })))
    }
}

/// Prints each server's URL and, with no config, which of its tools are withheld.
pub async fn describe(gate: &Gate, address: SocketAddr, state: &Path) -> anyhow::Result<()> {
    let config = gate.config();
    let url = super::url_of(if config.tls.is_some() { "https" } else { "http" }, address);
    for (name, _) in config.upstreams() {
        eprintln!("{name}: {url}/mcp/{name}");
        if config.file.is_some() {
            continue;
        }
        let listed = gate.list(&config.caller("local"), name.as_str(), toolgate_gateway::mcp::ListKind::Tools).await;
        listed.map_err(|refusal| anyhow::anyhow!(refusal.message))?;
        let rulebook = gate.rulebook();
        let tools = rulebook.catalog().server(name.as_str()).into_iter().flat_map(|server| server.tools());
        let (reads, others): (Vec<_>, Vec<_>) = tools.partition(|tool| tool.effect == Effect::Read);
        let withheld = if config.mode == Mode::Enforce { "withheld" } else { "recorded as denied" };
        for (label, tools) in [("allowed", reads), (&format!("{withheld}, since not marked read-only"), others)] {
            let names: Vec<_> = tools.iter().map(|tool| visible(&tool.name)).collect();
            eprintln!("  {label}: {}", if names.is_empty() { "none".to_owned() } else { names.join(", ") });
        }
        eprintln!("  journal: toolgate audit export --state {}", state.display());
    }
    Ok(())
}
