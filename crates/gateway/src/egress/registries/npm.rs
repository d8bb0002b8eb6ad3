//! npm's registries: the main one, and one for each scope.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use url::Url;

use super::environment::UserEnvironment;
use super::prefix::{Registry, RegistryKind, UrlPrefix, basic, has_login};
use super::{Registries, RegistrySettings, SETTINGS_FOLDER, ask};

/// The user's other settings that npm keeps inside the sandbox.
const KEPT: [&str; 8] = [
    "audit",
    "engine-strict",
    "fund",
    "ignore-scripts",
    "legacy-peer-deps",
    "save-exact",
    "min-release-age",
    "update-notifier",
];

type NpmSettings = BTreeMap<String, String>;

/// `defaults` are the registries that the tools named themselves, if they have been asked.
pub(super) fn read(environment: &UserEnvironment, defaults: &[Registry], settings: &mut RegistrySettings) {
    let of_variables: NpmSettings = environment.variables().filter_map(setting_of_variable).collect();
    let named = |key: &str| of_variables.get(key).map(PathBuf::from);
    let beside_node = || Some(environment.program("node")?.parent()?.parent()?.to_owned());
    let global = named("globalconfig").or_else(|| Some(named("prefix").or_else(beside_node)?.join("etc/npmrc")));
    let mut all = NpmSettings::new();
    for file in global.into_iter().chain(named("userconfig").or_else(|| environment.in_home(".npmrc"))) {
        let Some(text) = settings.read(environment, &file) else { continue };
        if text.contains("_auth") || text.contains("_password") || has_login(&text) {
            settings.cover(&file, "");
        }
        all.extend(parse(&text, environment));
    }
    all.extend(of_variables);
    if !all.contains_key("registry") {
        settings.needs_npm_default = all.keys().any(|key| key.starts_with("//"));
        let urls = defaults.iter().filter(|it| it.kind == RegistryKind::Plain).map(|it| it.prefix.url());
        if let Some(url) = urls.filter(|url| url.path() == "/").find(|url| authorization(&all, url.as_str()).is_some())
        {
            all.insert("registry".to_owned(), url.to_string());
        }
    }

    let mut lines = Vec::new();
    for (key, value) in &all {
        if KEPT.contains(&key.as_str()) {
            lines.push(format!("{key}={value}\n"));
        } else if is_registry_key(key) {
            let authorization = authorization(&all, value);
            let has_token = authorization.is_some();
            let Some(url) = settings.add(RegistryKind::Plain, value, authorization) else { continue };
            lines.push(format!("{key}={url}\n"));
            let scope =
                UrlPrefix::new(&url).filter(|_| has_token).map(|prefix| without_scheme(prefix.url()).to_owned());
            lines.extend(scope.map(|scope| format!("{scope}:_authToken={}\n", Registries::PLACEHOLDER)));
        }
    }
    if !lines.is_empty() {
        let file = Path::new(SETTINGS_FOLDER).join("npmrc");
        for name in ["NPM_CONFIG_USERCONFIG", "npm_config_userconfig"] {
            settings.set(name, file.to_string_lossy());
        }
        settings.files.push((file, lines.concat().into_bytes()));
    }
}

pub(super) async fn ask(environment: &UserEnvironment) -> Option<Vec<Registry>> {
    let arguments = ["config", "list", "--json", "--no-update-notifier", "--cache", ask::SCRATCH_FOLDER];
    let answer = ask::leading_json(&ask::output(environment, "npm", &arguments, &[]).await?);
    let urls = answer.as_object().into_iter().flatten().filter(|(key, _)| is_registry_key(key));
    Some(urls.filter_map(|(_, url)| Registry::parse(RegistryKind::Plain, url.as_str()?)).collect())
}

fn is_registry_key(key: &str) -> bool {
    key == "registry" || (key.starts_with('@') && key.ends_with(":registry"))
}

fn setting_of_variable((name, value): (&str, &str)) -> Option<(String, String)> {
    let (start, key) = name.split_at_checked("npm_config_".len())?;
    let key = if key.starts_with("//") { key.to_owned() } else { key.to_ascii_lowercase().replace('_', "-") };
    (start.eq_ignore_ascii_case("npm_config_") && !value.is_empty()).then(|| (key, value.to_owned()))
}

fn parse(text: &str, environment: &UserEnvironment) -> NpmSettings {
    let lines = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']));
    let clean = |text: &str| with_variables(text.trim().trim_matches(['"', '\'']), environment);
    lines.filter_map(|line| line.split_once('=')).map(|(key, value)| (clean(key), clean(value))).collect()
}

/// Fills in each `${NAME}`.
fn with_variables(text: &str, environment: &UserEnvironment) -> String {
    let mut pieces = text.split("${");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) = piece.split_once('}').unwrap_or(("", piece));
        filled += environment.get(name.trim_end_matches('?')).unwrap_or_default();
        filled += rest;
    }
    filled
}

/// npm takes the credential of the registry's own path, or else of the nearest path above it.
fn authorization(all: &NpmSettings, registry: &str) -> Option<String> {
    let prefix = UrlPrefix::new(&Url::parse(registry).ok()?)?;
    let scope = without_scheme(prefix.url()).trim_end_matches('/');
    let scopes = std::iter::successors(Some(scope), |scope| Some(scope.rsplit_once('/')?.0));
    scopes.take_while(|scope| scope.len() > 2).find_map(|scope| {
        let value = |key: &str| {
            let value = all.get(&format!("{scope}/:{key}")).or_else(|| all.get(&format!("{scope}:{key}")));
            value.filter(|value| !value.is_empty())
        };
        let of_password = || {
            let password = String::from_utf8(STANDARD.decode(value("_password")?).ok()?).ok()?;
            Some(basic(value("username")?, &password))
        };
        let of_token = value("_authToken").map(|token| format!("Bearer {token}"));
        of_token.or_else(|| Some(format!("Basic {}", value("_auth")?))).or_else(of_password)
    })
}

fn without_scheme(url: &Url) -> &str {
    url.as_str().split_once(':').map_or("", |(_, rest)| rest)
}
