//! The user's variables, without secrets and without those that name something outside the sandbox.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use toolgate_core::redact::Redactor;
use toolgate_core::text::matches_stars;

use super::{AgentSetup, AgentSetupRequest};
use crate::sandbox::TOOLGATE_INSIDE;

pub(super) const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// A name with one of these words counts as a secret's, whatever its value. The redactor is more lenient.
const SECRET_WORDS: &str = "APIKEY AUTH AUTHORIZATION AUTHTOKEN BEARER COOKIE CRED CREDENTIAL CREDENTIALS CREDS DSN \
    HEADERS JWT KEY KEYS PASS PASSPHRASE PASSWD PASSWORD PAT PW SALT SECRET SECRETS SESSION TOKEN WEBHOOK";

/// Variables that lead to the user's desktop, agents and shell, or that describe another session than this one.
const OUTSIDE: &str = "SSH_* GPG_* GNUPGHOME DBUS_* DISPLAY WAYLAND_* XAUTHORITY XDG_RUNTIME_DIR XDG_SESSION_* TMUX \
    TMUX_PANE STY ZELLIJ* KITTY_LISTEN_ON VSCODE_* NVIM DOCKER_HOST CONTAINER_HOST KRB5CCNAME *_ASKPASS BROWSER \
    NOTIFY_SOCKET LISTEN_* TMPDIR TMP TEMP OLDPWD _ HTTP_PROXY HTTPS_PROXY ALL_PROXY FTP_PROXY NO_PROXY \
    NPM_CONFIG_*PROXY GIT_CONFIG* GIT_SSH* TOOLGATE_* CLAUDECODE CLAUDE_CODE_SSE_PORT CLAUDE_PROJECT_DIR \
    GEMINI_CLI_IDE_* GEMINI_PROJECT_DIR";

/// Folders that tools write to. Without the variable, each has its default in the home folder or the workspace.
const WRITTEN_FOLDERS: &str = "XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME CARGO_HOME CARGO_TARGET_DIR \
    GOPATH GOCACHE GOMODCACHE GOTMPDIR NPM_CONFIG_CACHE YARN_CACHE_FOLDER COREPACK_HOME DENO_DIR *_CACHE_DIR \
    GRADLE_USER_HOME CCACHE_DIR SCCACHE_DIR NUGET_PACKAGES HF_HOME PYTHONPYCACHEPREFIX HISTFILE";

/// What becomes of one of the user's variables.
#[derive(Debug, PartialEq, Eq)]
enum VariableUse {
    Kept,
    Secret,
    Outside,
}

pub(super) fn add(
    setup: &mut AgentSetup,
    request: &AgentSetupRequest,
    variables: Vec<(OsString, OsString)>,
) -> anyhow::Result<()> {
    for name in request.passed_variables {
        ensure!(!name.contains('='), "`--env` takes only a name. Set the variable first, as in `A=1 toolgate run`");
        ensure!(variables.iter().any(|(set, _)| set == name.as_str()), "`--env {name}`: this variable is not set");
    }
    let mut secrets = Vec::new();
    for (name, value) in variables {
        let text = name.to_string_lossy().into_owned();
        match use_of(&text, &value, request) {
            VariableUse::Kept => setup.environment.push((name, value)),
            _ if request.passed_variables.contains(&text) => setup.environment.push((name, value)),
            VariableUse::Secret => secrets.push(text),
            VariableUse::Outside => {}
        }
    }
    if !secrets.is_empty() {
        secrets.sort();
        let names = secrets.join(", ");
        setup.notes.push(format!("These variables may hold secrets, and their values stay outside: {names}."));
    }

    let mut path = Path::new(TOOLGATE_INSIDE).parent().context("toolgate has no folder inside")?.as_os_str().to_owned();
    path.push(":");
    path.push(setup.variable("PATH").filter(|given| !given.is_empty()).unwrap_or(DEFAULT_PATH.as_ref()));
    setup.set_variable("PATH", path);
    setup.set_variable("HOME", request.home);
    setup.set_variable("PWD", request.workspace);
    setup.set_variable("TOOLGATE_URL", request.gateway_url);
    Ok(())
}

pub(super) fn is_kept(name: &str, value: &OsStr, request: &AgentSetupRequest) -> bool {
    use_of(name, value, request) == VariableUse::Kept
}

fn use_of(name: &str, value: &OsStr, request: &AgentSetupRequest) -> VariableUse {
    let upper = name.to_ascii_uppercase();
    let is_among = |patterns: &str| patterns.split(' ').any(|pattern| matches_stars(pattern, &upper));
    let is_writable = |path: PathBuf| {
        path.is_relative() || [request.home, request.workspace].iter().any(|folder| path.starts_with(folder))
    };
    if is_among(OUTSIDE) || is_socket(value) {
        VariableUse::Outside
    } else if is_secret(name, &value.to_string_lossy(), request.redactor) {
        VariableUse::Secret
    } else if is_among(WRITTEN_FOLDERS) && !std::env::split_paths(value).all(is_writable) {
        VariableUse::Outside
    } else {
        VariableUse::Kept
    }
}

fn is_socket(value: &OsStr) -> bool {
    let path = Path::new(value);
    value.as_encoded_bytes().starts_with(b"unix:")
        || (path.is_absolute() && path.metadata().is_ok_and(|found| found.file_type().is_socket()))
}

/// Whether a named value, such as a variable or a setting, may be a secret or hold one.
pub(super) fn is_secret(name: &str, value: &str, redactor: &Redactor) -> bool {
    let is_switch = ["", "0", "1", "true", "false"].contains(&value);
    let is_secret_word = |word: &str| SECRET_WORDS.split(' ').any(|secret| word.eq_ignore_ascii_case(secret));
    let has_secret_name = name.split(|letter: char| !letter.is_ascii_alphabetic()).any(is_secret_word);
    let pair = format!("{name}={value}");
    !is_switch && (has_secret_name || has_login(value) || redactor.text(&pair) != pair)
}

/// A token may stand alone before the host of an HTTP URL, where other schemes have a user's name.
pub(super) fn has_login(text: &str) -> bool {
    let mut pieces = text.split("://").zip(text.split("://").skip(1));
    pieces.any(|(before, after)| {
        let login = after.split(['/', ' ']).next().and_then(|authority| authority.rsplit_once('@'));
        login.is_some_and(|(login, _)| login.contains(':') || before.ends_with("http") || before.ends_with("https"))
    })
}
