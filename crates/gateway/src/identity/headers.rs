//! What a harness says of its work in `Toolgate-…` headers: its run, task, versions, folders and confinement.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue};
use toolgate_core::call::Caller;
use toolgate_core::config::Config;
use toolgate_core::paths::path;
use toolgate_core::text;

use super::Rejection;

static RUN: HeaderName = HeaderName::from_static("toolgate-run");
static TASK: HeaderName = HeaderName::from_static("toolgate-task");
static VERSIONS: HeaderName = HeaderName::from_static("toolgate-versions");
static WORKSPACE: HeaderName = HeaderName::from_static("toolgate-workspace");
static HOME: HeaderName = HeaderName::from_static("toolgate-home");
static CONFINED: HeaderName = HeaderName::from_static("toolgate-confined");

const MAX_VERSIONS: usize = 16;
const MAX_NAME_BYTES: usize = 256;

/// What the credential itself says is never replaced.
pub(crate) fn apply(headers: &HeaderMap, caller: &mut Arc<Caller>, config: &Config) -> Result<(), Rejection> {
    let malformed = |name: &'static str| move |cause| Rejection::malformed(format!("`{name}` is not valid: {cause}."));
    if let Some(run) = one(headers, &RUN).map_err(malformed("Toolgate-Run"))?.filter(|run| *run != caller.run) {
        may_name_runs(caller, config).map_err(Rejection::forbidden)?;
        Arc::make_mut(caller).name_run(run, &config.redactor).map_err(malformed("Toolgate-Run"))?;
    }
    if let Some(task) = one(headers, &TASK).map_err(malformed("Toolgate-Task"))? {
        let task = name(task).map_err(malformed("Toolgate-Task"))?;
        Arc::make_mut(caller).task.get_or_insert(task);
    }
    for (part, version) in versions(headers).map_err(malformed("Toolgate-Versions"))? {
        Arc::make_mut(caller).versions.entry(part).or_insert(version);
    }
    let workspace = folder(headers, &WORKSPACE).map_err(malformed("Toolgate-Workspace"))?;
    let home = folder(headers, &HOME).map_err(malformed("Toolgate-Home"))?;
    if workspace.is_some() || home.is_some() {
        Arc::make_mut(caller).adopt_folders(&Caller { workspace, home, ..Caller::default() });
    }
    let is_confined = is_confined(headers).map_err(malformed("Toolgate-Confined"))?;
    if is_confined && caller.sub_agents.is_empty() && reports_confinement(caller, config) {
        Arc::make_mut(caller).confined = true;
    }
    Ok(())
}

/// Every agent of a chain needs the setting, or one could pass for confined by delegating.
pub(super) fn reports_confinement(caller: &Caller, config: &Config) -> bool {
    caller.agents().all(|agent| config.agent(&agent.id).reports_confinement)
}

fn is_confined(headers: &HeaderMap) -> Result<bool, String> {
    one(headers, &CONFINED)?.map_or(Ok(false), |text| text.parse().map_err(|_| "it is `true` or `false`".to_owned()))
}

/// A percent-encoded absolute path.
fn folder(headers: &HeaderMap, name: &HeaderName) -> Result<Option<String>, String> {
    let Some(encoded) = one(headers, name)? else { return Ok(None) };
    let decoded = percent_encoding::percent_decode_str(encoded).decode_utf8().map_err(|_| "it is not UTF-8")?;
    path::absolute(&decoded, None).map(Some)
}

fn may_name_runs(caller: &Caller, config: &Config) -> Result<(), String> {
    if !caller.sub_agents.is_empty() {
        return Err("A sub-agent stays in its parent's run, so `Toolgate-Run` cannot name another.".to_owned());
    }
    if caller.has_named_run() {
        return Err("The token names the run, so `Toolgate-Run` cannot name another.".to_owned());
    }
    // Otherwise an agent could get a new budget by delegating to one that may.
    match caller.agents().find(|agent| !config.agent(&agent.id).names_runs) {
        Some(agent) => Err(format!("`Toolgate-Run` needs `names_runs` for the agent `{}`.", text::excerpt(&agent.id))),
        None => Ok(()),
    }
}

fn one<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<&'a str>, String> {
    let mut values = headers.get_all(name).iter();
    match (values.next(), values.next()) {
        (value, None) => value.map(utf8).transpose(),
        _ => Err("it is sent twice".to_owned()),
    }
}

fn utf8(value: &HeaderValue) -> Result<&str, String> {
    std::str::from_utf8(value.as_bytes()).map_err(|_| "it is not UTF-8".to_owned())
}

fn versions(headers: &HeaderMap) -> Result<BTreeMap<String, String>, String> {
    let mut versions = BTreeMap::new();
    for line in headers.get_all(&VERSIONS) {
        for pair in utf8(line)?.split(',').filter(|pair| !pair.trim().is_empty()) {
            let (part, version) = pair.split_once('=').ok_or("write it as `model=NAME, prompt=NAME`")?;
            if versions.insert(name(part.trim())?, name(version.trim())?).is_some() {
                return Err(format!("it gives `{}` twice", part.trim()));
            }
            if versions.len() > MAX_VERSIONS {
                return Err(format!("it gives more than {MAX_VERSIONS} versions"));
            }
        }
    }
    Ok(versions)
}

/// Text that is fit to stand in every record of a call.
pub(crate) fn name(given: &str) -> Result<String, String> {
    if (1..=MAX_NAME_BYTES).contains(&given.len()) && text::visible(given) == given {
        Ok(given.to_owned())
    } else {
        Err(format!("a name has 1 to {MAX_NAME_BYTES} bytes, and no hidden characters"))
    }
}
