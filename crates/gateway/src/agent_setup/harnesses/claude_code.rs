//! Claude Code's setup.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::sign_in::SignInFile;
use super::user_settings::{self, merge, take};
use super::{HarnessSetup, SERVER_NAME};
use crate::egress::placeholder;

const MANAGED_FOLDER: &str = "/etc/claude-code";
/// Claude Code merges this folder's files into the managed settings, in the order of their names.
const MANAGED_SETTINGS: &str = "/etc/claude-code/managed-settings.d/zz-toolgate.json";
const API: &str = "https://api.anthropic.com";
const SIGN_IN_HOST: &str = "https://platform.claude.com";
const INFERENCE: &str = "/v1/messages /v1/messages/count_tokens";
const API_KEY: &str = "ANTHROPIC_API_KEY";
const KEYS: [&str; 3] = [API_KEY, "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];
/// These switch off the requests that nobody asked for, and the connectors to the user's other accounts.
const QUIET: [(&str, &str); 3] = [
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    ("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1"),
    ("ENABLE_CLAUDEAI_MCP_SERVERS", "false"),
];
const SHARED: &str = "CLAUDE.md keybindings.json agents commands hooks output-styles rules skills themes";
const STATE_FILE: &str = ".claude.json";
/// What is copied of the user's state. The rest is about other projects, or is a cache.
const KEPT_STATE: &str = "hasCompletedOnboarding lastOnboardingVersion lastReleaseNotesSeen theme editorMode verbose \
    autoCompactEnabled preferredNotifChannel oauthAccount userID bypassPermissionsModeAccepted mcpServers";
const SIGN_IN: SignInFile = SignInFile {
    name: ".credentials.json",
    access_token: "/claudeAiOauth/accessToken",
    refresh_token: "/claudeAiOauth/refreshToken",
    id_token: None,
    expires_at: Some("/claudeAiOauth/expiresAt"),
    renewed_at: None,
};

pub(super) fn add(claude: &mut HarnessSetup) -> anyhow::Result<()> {
    add_settings(claude)?;
    let state_folder =
        if claude.user.get("CLAUDE_CONFIG_DIR").is_some() { &claude.folder } else { claude.request.home };
    let state_file = state_folder.join(STATE_FILE);
    let state = user_settings::read(&state_file)?;
    // A sign-in to the Console leaves a key here.
    let stored_key = state.get("primaryApiKey").and_then(Value::as_str).filter(|_| claude.keys(&KEYS).is_empty());
    claude.variables.extend(stored_key.map(|key| (API_KEY.to_owned(), key.to_owned())));
    add_state(claude, &state, &state_file, stored_key.is_some())?;
    add_providers(claude)?;
    claude.share(SHARED);
    claude.setup.needed.push(MANAGED_FOLDER.into());
    claude.share_entries("plugins", "data")?;

    claude.setup.set_variable("CLAUDE_CONFIG_DIR", &claude.folder);
    for (name, value) in QUIET {
        claude.setup.set_variable(name, value);
    }
    // Without it, root may not skip Claude Code's own questions.
    claude.setup.set_variable("IS_SANDBOX", "1");
    Ok(())
}

/// The copy is read-only, since its `env` would reach the hooks.
fn add_settings(claude: &mut HarnessSetup) -> anyhow::Result<()> {
    let file = claude.folder.join("settings.json");
    let mut settings = user_settings::read(&file)?;
    let variables = settings.get("env").and_then(Value::as_object).into_iter().flatten();
    claude.variables.extend(variables.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))));
    for name in KEYS.into_iter().chain(["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "NODE_EXTRA_CA_CERTS"]) {
        take(&mut settings, &format!("/env/{name}"));
    }
    if take(&mut settings, "/apiKeyHelper").is_some() {
        claude.note(format!("`apiKeyHelper` is not run, since the agent would see its key. Set {API_KEY} instead."));
    }
    claude.clean(&mut settings, &file);

    let managed = json!({
        "hooks": claude.hooks(),
        "permissions": { "allow": [format!("mcp__{SERVER_NAME}")] },
        // No sandbox can be made inside this one.
        "sandbox": { "enabled": false, "failIfUnavailable": false },
        "env": Value::from_iter(QUIET),
    });
    claude.setup.files.push((MANAGED_SETTINGS.into(), managed.to_string().into()));
    // An organisation's settings from the server displace the managed files. A hook that is named twice runs once.
    merge(&mut settings, managed);
    claude.add_file("settings.json", format!("{settings:#}"));
    // An earlier agent may have written this cache of them.
    claude.own.remove("remote-settings.json")
}

/// Brings the workspace's own state up to date with the user's.
fn add_state(claude: &mut HarnessSetup, users: &Value, file: &Path, is_key_stored: bool) -> anyhow::Result<()> {
    let mut copy: Value = KEPT_STATE.split(' ').filter_map(|key| Some((key, users.get(key)?.clone()))).collect();
    let workspace = claude.request.workspace.to_string_lossy();
    let project = users.get("projects").and_then(|projects| projects.get(&*workspace));
    merge(&mut copy, json!({ "projects": { workspace.as_ref(): project.unwrap_or(&json!({})) } }));
    claude.clean(&mut copy, file);
    take(&mut copy, &format!("/mcpServers/{SERVER_NAME}"));
    let server =
        |url| json!({ "type": "http", "url": url, "timeout": claude.server_timeout().as_secs().saturating_mul(1000) });
    merge(
        &mut copy,
        json!({ "mcpServers": Value::from_iter(claude.server_url().map(|url| (SERVER_NAME, server(url)))) }),
    );

    // Claude Code asks once whether to use a key, and remembers the answer by the key's end.
    let key = claude.variable(API_KEY).unwrap_or_default();
    for answer in ["approved", "rejected"] {
        let ends = users.pointer(&format!("/customApiKeyResponses/{answer}")).and_then(Value::as_array);
        let is_given = ends.is_some_and(|ends| ends.contains(&key_end(&key).into()));
        if is_given || (is_key_stored && answer == "approved") {
            merge(&mut copy, json!({ "customApiKeyResponses": { answer: [key_end(&placeholder(API_KEY))] } }));
        }
    }

    let own = claude.own.read(STATE_FILE).and_then(|text| serde_json::from_str(&text).ok());
    let mut state: Map<String, Value> = own.unwrap_or_default();
    // It would reach the hooks.
    state.remove("env");
    let is_trusted_outside = project.and_then(|it| it.get("hasTrustDialogAccepted")) == Some(&true.into());
    if !is_trusted_outside && state.contains_key("projects") {
        // The answers that were given inside stay.
        take(&mut copy, "/projects");
    }
    state.extend(copy.as_object().cloned().unwrap_or_default());
    claude.own.write(STATE_FILE, Value::from(state).to_string().as_bytes())
}

fn key_end(key: &str) -> &str {
    key.get(key.len().saturating_sub(20)..).unwrap_or_default()
}

fn add_providers(claude: &mut HarnessSetup) -> anyhow::Result<()> {
    let base_url = claude.variable("ANTHROPIC_BASE_URL");
    claude.add_provider(base_url.as_deref().unwrap_or(API), INFERENCE, claude.keys(&KEYS))?;
    if base_url.is_some() {
        // It still asks there whether a site may be fetched.
        claude.add_provider(API, "", Vec::new())?;
    }
    claude.add_provider(SIGN_IN_HOST, "", Vec::new())?;
    // The same file holds the sign-ins of MCP servers, which stay outside.
    let credentials = user_settings::read(&claude.folder.join(SIGN_IN.name))?;
    match credentials.get("claudeAiOauth") {
        Some(sign_in) => claude.add_sign_in(SIGN_IN, &json!({ "claudeAiOauth": sign_in })),
        None => claude.own.remove(SIGN_IN.name),
    }
}
