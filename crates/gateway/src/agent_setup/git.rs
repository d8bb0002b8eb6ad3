//! The user's git settings that hold no credential and need nothing outside the sandbox.

use std::collections::BTreeSet;
use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use toolgate_core::text::matches_stars;
use url::Url;

use super::environment::has_login;
use super::{AgentSetup, AgentSetupRequest};
use crate::egress::UserEnvironment;

/// Keys as git lists them, in lower case but for a subsection.
const KEPT: &str = "user.name user.email author.* committer.* init.defaultbranch alias.* advice.* color.* column.* \
    core.autocrlf core.eol core.safecrlf core.whitespace core.quotepath core.abbrev core.commentchar \
    branch.autosetup* branch.sort tag.sort pull.* push.default push.autosetupremote push.followtags fetch.prune* \
    rebase.* rerere.* merge.conflictstyle merge.ff diff.algorithm diff.renames diff.colormoved commit.verbose \
    log.date status.* grep.* submodule.recurse filter.lfs.* safe.directory";

const IGNORE_FILE: &str = "/run/toolgate/gitignore";

/// One line of `git config --list`.
struct GitSetting {
    /// False for a setting of the repository itself, which git reads inside as it does outside.
    is_users: bool,
    key: String,
    value: String,
}

/// They go into git's second global file, so that `git config --global` can still write to the first.
pub(super) fn add(setup: &mut AgentSetup, request: &AgentSetupRequest, user: &UserEnvironment) {
    let settings = list(user);
    let users = || settings.iter().filter(|setting| setting.is_users);
    let mut text = String::new();
    for GitSetting { key, value, .. } in users() {
        let is_rewrite = matches_stars("url.https://*.insteadof", key);
        let is_kept = is_rewrite || KEPT.split(' ').any(|pattern| matches_stars(pattern, key));
        let is_clean = |text: &str| !has_login(text) && request.redactor.text(text) == text;
        if is_kept && is_clean(key) && is_clean(value) {
            text += &entry(key, value);
        }
    }
    let remotes = settings.iter().filter(|setting| matches_stars("remote.*url", &setting.key));
    for (prefix, host) in remotes.filter_map(|remote| ssh_prefix(&remote.value)).collect::<BTreeSet<_>>() {
        text += &entry(&format!("url.https://{host}/.insteadof"), &prefix);
        setup.notes.push(format!("SSH does not leave the sandbox, so git uses `https://{host}/` for `{prefix}`."));
    }
    let named = users().rfind(|setting| setting.key == "core.excludesfile").map(|setting| setting.value.as_str());
    if let Some(patterns) = ignore_file(named, user).and_then(|file| user.read(&file)) {
        text += &entry("core.excludesfile", IGNORE_FILE);
        setup.files.push((IGNORE_FILE.into(), patterns.into()));
    }
    if users().any(|setting| setting.key == "commit.gpgsign" && setting.value == "true") {
        setup.notes.push("Commits are not signed, since the signing key stays outside.".to_owned());
    }
    let folder = setup.variable("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    setup.files.push((folder.unwrap_or_else(|| request.home.join(".config")).join("git/config"), text.into()));
    setup.set_variable("GIT_CONFIG_NOSYSTEM", "1");
    // git writes to the first only if it exists. This follows no link, and fails if it is there already.
    let made = DirBuilder::new().recursive(true).mode(0o700).create(request.own_home);
    let _ = made.and_then(|()| File::create_new(request.own_home.join(".gitconfig")));
}

/// git is asked in the workspace, since a conditional include may depend on that. Listing runs no configured program.
fn list(user: &UserEnvironment) -> Vec<GitSetting> {
    let Some(git) = user.program("git") else { return Vec::new() };
    let mut command = Command::new(git);
    command.args(["--no-pager", "config", "--list", "--show-scope", "--null"]).current_dir(user.workspace());
    command.env_clear().envs(user.variables().filter(|(name, _)| !name.starts_with("LD_")));
    let printed = command.stdin(Stdio::null()).output().map(|output| output.stdout).unwrap_or_default();
    let printed = String::from_utf8_lossy(&printed);
    let mut fields = printed.split('\0');
    let mut settings = Vec::new();
    while let (Some(scope), Some(pair)) = (fields.next(), fields.next()) {
        let (key, value) = pair.split_once('\n').unwrap_or((pair, "true"));
        let is_users = matches!(scope, "system" | "global" | "command");
        settings.push(GitSetting { is_users, key: key.to_owned(), value: value.to_owned() });
    }
    settings
}

fn ignore_file(named: Option<&str>, user: &UserEnvironment) -> Option<PathBuf> {
    match named {
        Some(path) => path.strip_prefix("~/").map_or_else(|| Some(path.into()), |rest| user.in_home(rest)),
        None => Some(user.path_or_in_home("XDG_CONFIG_HOME", ".config")?.join("git/ignore")),
    }
}

/// The part of an SSH remote before its path, and its host.
fn ssh_prefix(remote: &str) -> Option<(String, String)> {
    let (prefix, url) = match remote.strip_prefix("ssh://") {
        Some(rest) => (format!("ssh://{}/", rest.split_once('/')?.0), remote.to_owned()),
        None => {
            let (login, _) = remote.split_once(':').filter(|(login, _)| login.contains('@') && !login.contains('/'))?;
            (format!("{login}:"), format!("ssh://{login}"))
        }
    };
    let url = Url::parse(&url).ok().filter(|url| url.password().is_none())?;
    Some((prefix, url.host_str()?.to_owned()))
}

/// One setting as a section of a config file.
fn entry(key: &str, value: &str) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
    let (section, name) = key.rsplit_once('.').unwrap_or_default();
    match section.split_once('.') {
        Some((section, subsection)) => format!("[{section} {}]\n\t{name} = {}\n", quoted(subsection), quoted(value)),
        None => format!("[{section}]\n\t{name} = {}\n", quoted(value)),
    }
}
