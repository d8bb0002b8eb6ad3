//! The files that a project's page in a Python index links to.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use url::Url;

static LINK: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(?i)<a\s[^<>]*?href\s*=\s*["']([^"'<>]+)["']"#).ok());

/// The links to the project's own distributions, from HTML or JSON.
///
/// An index gives a hash for each file that it keeps. So on another host, a link without one is the author's.
pub(super) fn file_links(page: &Url, text: &str) -> Vec<Url> {
    let links: Vec<(String, bool)> = match serde_json::from_str::<Value>(text) {
        Ok(json) => json.get("files").and_then(Value::as_array).into_iter().flatten().filter_map(json_link).collect(),
        Err(_) => {
            let found = LINK.iter().flat_map(|link| link.captures_iter(text)).filter_map(|found| found.get(1));
            found.map(|link| (link.as_str().replace("&amp;", "&"), has_hash(link.as_str()))).collect()
        }
    };
    let start = format!("{}-", normal_name(project_of(page)));
    let is_distribution = |url: &Url| normal_name(project_of(url)).starts_with(&start);
    let urls = links
        .into_iter()
        .filter_map(|(link, has_hash)| page.join(&link).ok().filter(|url| has_hash || url.origin() == page.origin()));
    urls.filter(is_distribution).collect()
}

/// The last name in the path.
pub(super) fn project_of(page: &Url) -> &str {
    page.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

fn json_link(file: &Value) -> Option<(String, bool)> {
    let has_hash = file.get("hashes").and_then(Value::as_object).is_some_and(|hashes| !hashes.is_empty());
    Some((file.get("url")?.as_str()?.to_owned(), has_hash))
}

fn has_hash(link: &str) -> bool {
    link.split_once('#').is_some_and(|(_, fragment)| fragment.starts_with("sha") || fragment.starts_with("md5="))
}

fn normal_name(name: &str) -> String {
    name.to_ascii_lowercase().replace(['_', '.'], "-")
}
