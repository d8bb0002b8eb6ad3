//! go's module proxies, and its checksum database.

use super::environment::UserEnvironment;
use super::prefix::{Registry, RegistryKind, has_login};
use super::{RegistrySettings, ask};

/// The user's other settings that go keeps inside the sandbox.
const KEPT: [&str; 5] = ["GOSUMDB", "GONOSUMDB", "GOPRIVATE", "GONOPROXY", "GOINSECURE"];

pub(super) fn read(environment: &UserEnvironment, settings: &mut RegistrySettings) {
    let default = || Some(environment.path_or_in_home("XDG_CONFIG_HOME", ".config")?.join("go/env"));
    let file = environment.get("GOENV").map(Into::into).or_else(default);
    let text = file.as_ref().and_then(|file| settings.read(environment, file)).unwrap_or_default();
    if let Some(file) = file.filter(|_| has_login(&text)) {
        settings.cover(&file, "");
    }
    let value = |name: &str| {
        environment.get(name).or_else(|| text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')))
    };
    if let Some(proxies) = value("GOPROXY") {
        let mut inside = String::new();
        // A comma and a bar fall back on different errors, so each stays as it is.
        for piece in proxies.split_inclusive([',', '|']) {
            let entry = piece.trim_end_matches([',', '|']);
            let clean = url_of(entry).and_then(|url| settings.add(RegistryKind::Plain, &url, None));
            inside += clean.as_ref().map_or(entry, |url| url.as_str().trim_end_matches('/'));
            inside += piece.strip_prefix(entry).unwrap_or_default();
        }
        settings.set("GOPROXY", inside);
    }
    for name in KEPT {
        if let Some(value) = value(name) {
            settings.set(name, value);
        }
    }
}

pub(super) async fn ask(environment: &UserEnvironment) -> Option<Vec<Registry>> {
    let arguments = ["env", "-json", "GOPROXY", "GOSUMDB"];
    let answer = ask::leading_json(&ask::output(environment, "go", &arguments, &[("GOTOOLCHAIN", "local")]).await?);
    let value = |name| answer.get(name).and_then(|value| value.as_str()).unwrap_or_default();
    // The database is `NAME`, `NAME+KEY` or `NAME+KEY URL`.
    let database = value("GOSUMDB").split_once(' ').map(|(_, url)| url).or(value("GOSUMDB").split('+').next());
    let urls = value("GOPROXY").split([',', '|']).chain(database).filter_map(url_of);
    Some(urls.filter_map(|url| Registry::parse(RegistryKind::Plain, &url)).collect())
}

/// An entry without a scheme means HTTPS. `direct`, `off` and a folder name no host.
fn url_of(entry: &str) -> Option<String> {
    match entry.trim() {
        entry if entry.starts_with("http://") || entry.starts_with("https://") => Some(entry.to_owned()),
        entry if entry.contains('.') && !entry.contains(":/") && !entry.starts_with('/') => {
            Some(format!("https://{entry}"))
        }
        _ => None,
    }
}
