//! Reading a harness's settings, and making copies of them that hold no secret.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, ensure};
use serde_json::{Map, Value};
use toolgate_core::json::Raw;
use toolgate_core::redact::Redactor;

use crate::agent_setup::environment::is_secret;

const MAX_FILE_BYTES: u64 = 64 << 20;
/// Objects whose members are variables or headers.
const NAMED_VALUES: [&str; 5] = ["env", "set", "headers", "http_headers", "query_params"];

/// The text of a file, which is empty if there is none.
pub(super) fn read_text(file: &Path) -> anyhow::Result<String> {
    let read = || {
        let mut text = String::new();
        match file.metadata() {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            // A protected path that is missing has an empty folder as its placeholder.
            Ok(found) if !found.is_file() => {}
            _ => drop(std::fs::File::open(file)?.take(MAX_FILE_BYTES).read_to_string(&mut text)?),
        }
        std::io::Result::Ok(text)
    };
    read().with_context(|| format!("cannot read `{}`", file.display()))
}

/// A file of TOML, or of JSON with comments. A missing one is an empty object.
pub(super) fn read(file: &Path) -> anyhow::Result<Value> {
    let text = read_text(file)?;
    let parsed = if text.trim().is_empty() {
        Ok(Map::new().into())
    } else if file.extension().is_some_and(|extension| extension == "toml") {
        // The whole error would quote the line, which may hold a secret.
        toml::from_str(&text).map_err(|error| anyhow::anyhow!("{}", error.message()))
    } else {
        jsonc_parser::parse_to_serde_value(&text, &jsonc_parser::ParseOptions::default()).map_err(Into::into)
    };
    let settings: Value = parsed.with_context(|| format!("`{}` is not valid", file.display()))?;
    ensure!(settings.is_object(), "`{}` holds no object", file.display());
    Ok(settings)
}

/// The variables of a `.env` file.
pub(super) fn read_variables(file: &Path) -> anyhow::Result<BTreeMap<String, String>> {
    let pair = |line: &str| {
        let (name, value) = line.trim().trim_start_matches("export ").split_once('=')?;
        let value = value.trim();
        let value = match value.chars().next() {
            Some(quote @ ('"' | '\'')) => value.split(quote).nth(1)?,
            _ => value.split(" #").next()?.trim(),
        };
        (!name.starts_with('#')).then(|| (name.trim().to_owned(), value.to_owned()))
    };
    Ok(read_text(file)?.lines().filter_map(pair).collect())
}

/// Objects are merged and lists are joined. Otherwise the value of `over` wins.
pub(super) fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(base), Value::Array(over)) => base.extend(over),
        (base, over) => *base = over,
    }
}

/// Takes a value out of the settings by its JSON pointer.
pub(super) fn take(settings: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, key) = pointer.rsplit_once('/')?;
    settings.pointer_mut(parent)?.as_object_mut()?.remove(key)
}

/// Removes the hooks that call toolgate, since the session has its own.
pub(super) fn remove_toolgate_hooks(settings: &mut Value) {
    let events = settings.get_mut("hooks").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut);
    for entry in events.filter_map(Value::as_array_mut).flatten() {
        if let Some(Value::Array(hooks)) = entry.get_mut("hooks") {
            let command =
                |hook: &Value| hook.get("command").and_then(Value::as_str).unwrap_or_default().replace('\'', "");
            hooks.retain(|hook| !command(hook).contains("toolgate hook "));
        }
    }
}

/// Removes the secrets, and gives the paths of the settings that held one.
pub(super) fn remove_secrets(settings: &mut Value, redactor: &Redactor) -> Vec<String> {
    let mut removed = Vec::new();
    clean(settings, "", redactor, &mut removed);
    removed
}

fn clean(value: &mut Value, path: &str, redactor: &Redactor, removed: &mut Vec<String>) {
    match value {
        Value::Object(members) => members.retain(|key, member| {
            let is_named_value = NAMED_VALUES.contains(&path.rsplit('.').next().unwrap_or_default());
            let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            let Value::String(text) = member else {
                clean(member, &path, redactor, removed);
                return true;
            };
            let is_clean = if is_reference(text) {
                true
            } else if is_named_value {
                !is_secret(key, text, redactor)
            } else {
                let pair = format!("{key}={text}");
                let is_clean = redactor.text(&pair) == pair;
                // A command or URL stays in its place, so that the settings around it are still valid.
                if !is_clean && redactor.text(text) != *text {
                    *text = redactor.text(text).into_owned();
                    removed.push(path);
                    return true;
                }
                is_clean
            };
            removed.extend((!is_clean).then_some(path));
            is_clean
        }),
        Value::Array(items) if items.iter().all(Value::is_string) => {
            let given = Raw::of(items);
            let cleaned = redactor.whole_arguments(&given);
            if cleaned != given {
                *items = serde_json::from_str(cleaned.as_str()).unwrap_or_default();
                removed.push(path.to_owned());
            }
        }
        Value::Array(items) => {
            for item in items {
                clean(item, path, redactor, removed);
            }
        }
        Value::String(text) => *text = redactor.text(text).into_owned(),
        _ => {}
    }
}

/// Whether the text is only a variable's name, as in `Bearer ${TOKEN}`.
fn is_reference(text: &str) -> bool {
    let Some(name) = text.trim_start_matches("Bearer ").strip_prefix('$') else { return false };
    name.trim_matches(['{', '}']).bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_')
}
