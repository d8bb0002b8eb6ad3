//! cargo's registries, and the sources that replace its default one.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use url::Url;

use super::environment::UserEnvironment;
use super::prefix::{Registry, RegistryKind, UrlPrefix, has_login};
use super::{Registries, RegistrySettings, ask};

/// The user's other tables that cargo keeps inside the sandbox. The rest may hold secrets, or name paths outside.
const KEPT: [&str; 5] = ["alias", "net", "profile", "resolver", "target"];

pub(super) fn read(environment: &UserEnvironment, settings: &mut RegistrySettings) {
    let Some(home) = environment.path_or_in_home("CARGO_HOME", ".cargo") else { return };
    let (config_file, credentials_file) = (file_in(&home, "config"), file_in(&home, "credentials"));
    let config_text = settings.read(environment, &config_file);
    let config = parse(config_text.as_deref());
    let credentials_text = settings.read(environment, &credentials_file);
    let credentials = parse(credentials_text.as_deref());

    // Outside the home folder it is read-only, so the sandbox's cargo has the default one. A policy may still show it.
    let mut file_inside = config_file.clone();
    if let Some(user_home) = environment.in_home("").filter(|user_home| !home.starts_with(user_home)) {
        file_inside = user_home.join(".cargo/config.toml");
        for (file, text) in [(&config_file, &config_text), (&credentials_file, &credentials_text)] {
            if text.as_ref().is_some_and(|text| text.contains("token") || has_login(text)) {
                settings.cover(file, "");
            }
        }
    }

    let mut inside: Map<_, _> =
        KEPT.iter().filter_map(|key| Some(((*key).to_owned(), config.get(key)?.clone()))).collect();
    let mut sources = table(&config, "source");
    for source in sources.values_mut().filter_map(Value::as_object_mut) {
        if let Some(index) = source.get("registry").and_then(Value::as_str).and_then(|url| add(settings, url, None)) {
            source.insert("registry".to_owned(), index.into());
        }
    }
    let mut registries = Map::new();
    for name in registry_names(&config, environment) {
        let setting = |key: &str| {
            let variable = format!("CARGO_REGISTRIES_{name}_{key}").to_ascii_uppercase().replace('-', "_");
            let mut in_files = [&credentials, &config].into_iter();
            environment
                .get(&variable)
                .or_else(|| in_files.find_map(|file| file.get("registries")?.get(&name)?.get(key)?.as_str()))
        };
        let token = setting("token").map(str::to_owned);
        let Some(index) = setting("index").and_then(|url| add(settings, url, token.clone())) else { continue };
        let entry = match token {
            Some(_) => {
                json!({ "index": index, "token": Registries::PLACEHOLDER, "credential-provider": "cargo:token" })
            }
            None => json!({ "index": index }),
        };
        registries.insert(name, entry);
    }
    if config_text.is_none() && registries.is_empty() {
        return;
    }
    inside.insert("source".to_owned(), sources.into());
    inside.insert("registries".to_owned(), registries.into());
    if let Some(default) = config.pointer("/registry/default") {
        inside.insert("registry".to_owned(), json!({ "default": default }));
    }
    // A source can be replaced only in a file, and cargo reads no file but its own.
    settings.files.push((file_inside, toml::to_string(&inside).unwrap_or_default().into_bytes()));
}

/// The default index, unless the user has replaced it. cargo names it only in the path of its cache, in its log.
pub(super) async fn ask(environment: &UserEnvironment) -> Option<Vec<Registry>> {
    let home = environment.path_or_in_home("CARGO_HOME", ".cargo");
    let config = parse(home.and_then(|home| environment.read(&file_in(&home, "config"))).as_deref());
    if config.pointer("/source/crates-io/replace-with").is_some() {
        return Some(Vec::new());
    }
    let variables = [("CARGO_HOME", ask::SCRATCH_FOLDER), ("CARGO_LOG", "cargo::sources::registry=debug")];
    let log = ask::output(environment, "cargo", &["install", "--offline", "toolgate"], &variables).await?;
    let folder = log.split_once("/registry/index/").and_then(|(_, rest)| rest.split('/').next());
    let index = folder.and_then(|folder| folder.rsplit_once('-')).map(|(host, _)| format!("https://{host}"));
    Some(Vec::from_iter(index.and_then(|index| Registry::parse(RegistryKind::CargoIndex, &index))))
}

/// Where an index's `config.json` says that its crates and its API are.
pub(super) fn prefixes_in_config(text: &str) -> Vec<UrlPrefix> {
    let config: Value = serde_json::from_str(text).unwrap_or_default();
    let url = |key| config.get(key).and_then(Value::as_str);
    // The folder before the first of its markers, such as `{crate}`.
    let downloads = url("dl").and_then(|template| match template.split_once('{') {
        Some((start, _)) => Some(start.rsplit_once('/')?.0.to_owned()),
        None => Some(template.to_owned()),
    });
    let api = url("api").map(|api| format!("{}/api/v1/crates", api.trim_end_matches('/')));
    downloads.into_iter().chain(api).filter_map(|url| UrlPrefix::new(&Url::parse(&url).ok()?)).collect()
}

/// Gives the index as cargo writes it, without a login.
fn add(settings: &mut RegistrySettings, index: &str, token: Option<String>) -> Option<String> {
    let (protocol, url) = index.strip_prefix("sparse+").map_or(("", index), |url| ("sparse+", url));
    if !url.starts_with("http") {
        return Some(index.to_owned());
    }
    Some(format!("{protocol}{}", settings.add(RegistryKind::CargoIndex, url, token)?))
}

fn registry_names(config: &Value, environment: &UserEnvironment) -> Vec<String> {
    let of_variable = |(name, _): (&str, &str)| {
        Some(name.strip_prefix("CARGO_REGISTRIES_")?.strip_suffix("_INDEX")?.to_ascii_lowercase().replace('_', "-"))
    };
    table(config, "registries")
        .into_iter()
        .map(|(name, _)| name)
        .chain(environment.variables().filter_map(of_variable))
        .collect()
}

/// cargo prefers the old name, without an extension.
fn file_in(home: &Path, name: &str) -> PathBuf {
    let old = home.join(name);
    if old.is_file() { old } else { old.with_extension("toml") }
}

fn parse(text: Option<&str>) -> Value {
    text.and_then(|text| toml::from_str(text).ok()).unwrap_or_default()
}

fn table(config: &Value, key: &str) -> Map<String, Value> {
    config.get(key).and_then(Value::as_object).cloned().unwrap_or_default()
}
