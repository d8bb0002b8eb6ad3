//! pip's indexes, and its pages of links.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::environment::UserEnvironment;
use super::prefix::{Registry, RegistryKind, has_login};
use super::{RegistrySettings, ask};

/// The settings that name URLs. A page of links may be anyone's, so nothing is learned from it.
const URL_SETTINGS: [(&str, RegistryKind); 3] = [
    ("index-url", RegistryKind::SimpleIndex),
    ("extra-index-url", RegistryKind::SimpleIndex),
    ("find-links", RegistryKind::Plain),
];
/// The user's other settings that pip keeps inside the sandbox.
const KEPT: [&str; 2] = ["trusted-host", "no-index"];
/// pip knows its default index's download host, to which a lock file leads without a look at the index.
const PRINT_DEFAULTS: &str =
    "from pip._internal.models.index import PyPI as i; print(i.simple_url, i.file_storage_domain)";

pub(super) fn read(environment: &UserEnvironment, settings: &mut RegistrySettings) {
    let mut by_section = BTreeMap::new();
    for file in files(environment) {
        let Some(text) = settings.read(environment, &file) else { continue };
        if has_login(&text) {
            settings.cover(&file, "");
        }
        by_section.extend(parse(&text));
    }
    let variable = |key: &str| format!("PIP_{}", key.to_ascii_uppercase().replace('-', "_"));
    let value = |key: &str| {
        let in_section = |section: &str| by_section.get(&format!("{section}.{key}")).map(String::as_str);
        environment.get(&variable(key)).or_else(|| in_section("install")).or_else(|| in_section("global"))
    };
    for (key, kind) in URL_SETTINGS {
        let Some(entries) = value(key) else { continue };
        // An entry that is no HTTP URL is a folder.
        let clean = |entry: &str| match entry.starts_with("http") {
            true => settings.add(kind, entry, None).map(String::from),
            false => Some(entry.to_owned()),
        };
        let entries: Vec<_> = entries.split_whitespace().filter_map(clean).collect();
        settings.set(&variable(key), entries.join(" "));
    }
    for key in KEPT {
        if let Some(value) = value(key) {
            settings.set(&variable(key), value);
        }
    }
}

pub(super) async fn ask(environment: &UserEnvironment) -> Option<Vec<Registry>> {
    let pip = if environment.program("pip").is_some() { "pip" } else { "pip3" };
    let variables = [("COLUMNS", "2000"), ("PIP_DISABLE_PIP_VERSION_CHECK", "1")];
    let (listed, help, defaults) = tokio::join!(
        ask::output(environment, pip, &["config", "list"], &variables),
        ask::output(environment, pip, &["download", "--help"], &variables),
        ask::output(environment, "python3", &["-I", "-c", PRINT_DEFAULTS], &[]),
    );
    let (listed, help, defaults) = (listed?, help?, defaults?);
    let listed: BTreeMap<_, _> = listed.lines().filter_map(|line| line.split_once('=')).collect();
    let value = |key: &str| {
        let value =
            [":env:", "install", "global"].iter().find_map(|section| listed.get(format!("{section}.{key}").as_str()));
        value.map(|value| value.trim_matches('\'').replace("\\n", " "))
    };
    let mut registries = Vec::new();
    for (key, kind) in URL_SETTINGS {
        registries
            .extend(value(key).unwrap_or_default().split_whitespace().filter_map(|url| Registry::parse(kind, url)));
    }
    if value("index-url").is_none() {
        registries.extend(default_index(&help).and_then(|url| Registry::parse(RegistryKind::SimpleIndex, url)));
    }
    if let Some((index, downloads)) = defaults.lines().next().and_then(|line| line.split_once(' '))
        && let Some(index) = Registry::parse(RegistryKind::SimpleIndex, index)
        && registries.contains(&index)
    {
        registries.extend(Registry::parse(RegistryKind::Plain, &format!("https://{downloads}")));
    }
    Some(registries)
}

/// In the help, `--index-url <url>` is followed by `(default URL)`.
fn default_index(help: &str) -> Option<&str> {
    Some(help.split_once("--index-url <")?.1.split_once("(default")?.1.split_once(')')?.0)
}

/// In the order in which pip reads them, where a later one wins.
fn files(environment: &UserEnvironment) -> Vec<PathBuf> {
    let named = environment.get("PIP_CONFIG_FILE").map(PathBuf::from);
    if named.as_deref() == Some(Path::new("/dev/null")) {
        return Vec::new();
    }
    let shared = std::env::split_paths(environment.get("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg"));
    let mut files: Vec<_> = shared.map(|folder| folder.join("pip/pip.conf")).collect();
    files.push("/etc/pip.conf".into());
    if !named.as_deref().is_some_and(Path::exists) {
        files.extend(environment.in_home(".pip/pip.conf"));
        files.extend(environment.path_or_in_home("XDG_CONFIG_HOME", ".config").map(|it| it.join("pip/pip.conf")));
    }
    files.extend(environment.get("VIRTUAL_ENV").map(|folder| Path::new(folder).join("pip.conf")));
    files.extend(named);
    files
}

/// The values by `SECTION.KEY`. An indented line continues the value before it.
fn parse(text: &str) -> Vec<(String, String)> {
    let (mut section, mut values) = ("", Vec::<(String, String)>::new());
    for line in text.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        let trimmed = line.trim();
        if let Some(name) = trimmed.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            section = name;
        } else if let Some((_, value)) = values.last_mut().filter(|_| line.starts_with([' ', '\t'])) {
            *value += &format!(" {trimmed}");
        } else if let Some((key, value)) = trimmed.split_once(['=', ':']) {
            let key = key.trim().to_ascii_lowercase().replace('_', "-");
            values.push((format!("{section}.{key}"), value.trim().to_owned()));
        }
    }
    values
}
