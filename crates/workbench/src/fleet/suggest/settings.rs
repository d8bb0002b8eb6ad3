//! The draft's config: the present one, enforcing, and able to stand in another folder.

use std::path::Path;

use anyhow::Context;
use serde_json::{Map, Value, json};
use toolgate_core::call::Mode;
use toolgate_core::config::{Config, yaml};

const HEADING: &str = "# Drafted by `toolgate suggest`. It shares its state with the config that it came from.\n";

/// Its text, and what has changed in it, as sentences.
pub(crate) fn adapted(config: &Config, writes: bool, is_confined: bool) -> anyhow::Result<(String, Vec<String>)> {
    let file = config.file.as_deref().context("a draft needs a config file")?;
    let mut settings = yaml::parse::<Option<Map<String, Value>>>(&yaml::read_text(file)?, file)?.unwrap_or_default();
    let mut needs = Vec::new();
    let agents = config.agents.values().chain([&config.other_agents]).map(|agent| agent.mode);
    let mut modes = agents.chain(config.servers.values().map(|server| server.mode)).flatten().chain([config.mode]);
    if modes.any(|mode| mode == Mode::LogOnly) {
        let need = "Set `mode: enforce`, also for each agent and server that sets its own. The draft's config does.";
        needs.push(need.to_owned());
    }
    if writes && settings.get("allow_writes") != Some(&json!(true)) {
        needs.push("The draft permits writes, so they must be switched on with `allow_writes: true`. The draft's config does that.".to_owned());
        settings.insert("allow_writes".to_owned(), json!(true));
    }
    settings.insert("mode".to_owned(), json!("enforce"));
    // `toolgate run` gives each workspace its own state, unless the config names one.
    if !is_confined || settings.contains_key("state") {
        settings.insert("state".to_owned(), json!(config.state_dir()?.to_string_lossy()));
    }
    settings.retain(|key, _| !matches!(key.as_str(), "policies" | "schemas"));

    let mut settings = Value::Object(settings);
    let base = &config.base;
    members(&mut settings, "agents").for_each(enforce);
    settings.get_mut("other_agents").into_iter().for_each(enforce);
    for server in members(&mut settings, "servers") {
        enforce(server);
        if let Some(server) = server.as_object_mut().filter(|server| starts_programs(server)) {
            server.entry("cwd").or_insert(json!(base.to_string_lossy()));
        }
        ["/cwd", "/root", "/ca", "/http/ca", "/http/openapi", "/http/credential/file"]
            .into_iter()
            .for_each(|place| anchor(server, place, base));
        anchor_program(server, base);
        for tool in members(server, "run") {
            anchor_program(tool, base);
            members(tool, "credentials").for_each(|credential| anchor(credential, "/file", base));
        }
        if let Some(sandbox) = server.get_mut("sandbox") {
            for key in ["read", "write", "hide"] {
                members(sandbox, key).for_each(|path| anchor(path, "", base));
            }
        }
    }
    members(&mut settings, "issuers").for_each(|issuer| anchor(issuer, "/ca", base));
    ["/network/ca", "/tls/cert", "/tls/key", "/admin/tls/cert", "/admin/tls/key"]
        .into_iter()
        .for_each(|place| anchor(&mut settings, place, base));
    Ok((format!("{HEADING}{}", serde_saphyr::to_string(&settings)?), needs))
}

/// The values of a map or a list.
fn members<'a>(settings: &'a mut Value, key: &str) -> Box<dyn Iterator<Item = &'a mut Value> + 'a> {
    match settings.get_mut(key) {
        Some(Value::Object(members)) => Box::new(members.values_mut()),
        Some(Value::Array(items)) => Box::new(items.iter_mut()),
        _ => Box::new(std::iter::empty()),
    }
}

fn enforce(settings: &mut Value) {
    settings.as_object_mut().into_iter().for_each(|settings| drop(settings.shift_remove("mode")));
}

fn starts_programs(server: &Map<String, Value>) -> bool {
    server.contains_key("command") || server.contains_key("run")
}

/// A bare name is looked for on `PATH`.
fn anchor_program(settings: &mut Value, base: &Path) {
    if settings.get("command").and_then(Value::as_str).is_some_and(|command| command.contains('/')) {
        anchor(settings, "/command", base);
    }
}

/// Makes a relative path absolute. One that starts with a variable is taken to be so already.
fn anchor(settings: &mut Value, place: &str, base: &Path) {
    if let Some(Value::String(path)) = settings.pointer_mut(place)
        && !path.starts_with(['$', '~'])
    {
        *path = base.join(&*path).to_string_lossy().into_owned();
    }
}
