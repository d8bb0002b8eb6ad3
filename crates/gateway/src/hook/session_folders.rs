//! The workspace and home that a hook reports, for `Path::"."` and `Path::"~"`.

use serde_json::json;
use toolgate_core::json::Raw;

use super::Harness;
use super::files::PathContext;

/// The request's `folders`. `first_root` is the first of the event's `workspace_roots`.
pub(super) fn report(at: &PathContext, first_root: Option<String>) -> Raw {
    // Each harness's own variable only: one agent may have been started from another's shell.
    let project = match at.harness {
        Harness::ClaudeCode => std::env::var("CLAUDE_PROJECT_DIR").ok(),
        Harness::Gemini => std::env::var("GEMINI_PROJECT_DIR").ok(),
        Harness::Cursor => first_root,
        Harness::Codex => None,
    };
    let project = project.filter(|folder| folder.starts_with('/'));
    let workspace = project.as_deref().or(at.cwd.as_deref());
    let home = at.home.as_deref();
    Raw::of(&json!({
        "workspace": workspace,
        "real_workspace": workspace.and_then(link_target),
        "is_project": project.is_some(),
        "home": home,
        "real_home": home.and_then(link_target),
    }))
}

/// Where a folder leads, if that is elsewhere.
fn link_target(folder: &str) -> Option<String> {
    std::fs::canonicalize(folder).ok()?.into_os_string().into_string().ok().filter(|real| real != folder)
}
