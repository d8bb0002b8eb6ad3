//! The file, shell and web tools of each harness, as calls of the common ones in `config/built_in.yaml`.

use anyhow::ensure;
use serde_json::{Value, json};
use toolgate_core::json::Json;
use toolgate_core::paths::patch::Patch;

use super::files::PathContext;
use super::input::ToolInput;
use super::search;

/// A call of one of the common tools.
pub(crate) struct CommonCall {
    pub tool: &'static str,
    pub arguments: Value,
}

impl CommonCall {
    pub(crate) fn new(tool: &'static str, arguments: Value) -> Self {
        Self { tool, arguments }
    }

    pub(crate) fn on_paths(tool: &'static str, paths: Vec<String>, at: &PathContext) -> Self {
        Self::new(tool, json!({ "paths": paths, "cwd": at.cwd }))
    }

    /// Adds an argument, if it has a value.
    pub(crate) fn with(mut self, name: &str, value: Option<impl Into<Value>>) -> Self {
        if let (Some(arguments), Some(value)) = (self.arguments.as_object_mut(), value) {
            arguments.insert(name.to_owned(), value.into());
        }
        self
    }

    /// Adds what is left of the tool's input. An approval shows and binds only the arguments, so they must hold it all.
    pub(crate) fn with_rest_of(self, input: &ToolInput<'_>) -> Self {
        self.with("extra", input.rest())
    }
}

const FILE: &[&str] = &["file_path", "notebook_path", "absolute_path", "path"];
const FOLDER: &[&str] = &["path", "dir_path", "file_path", "target_directory"];

/// `None` for any other tool.
pub(crate) fn translate(tool: &str, input: &ToolInput<'_>, at: &PathContext) -> anyhow::Result<Option<CommonCall>> {
    let on_file = |tool| anyhow::Ok(CommonCall::on_paths(tool, at.readings(input.take_text(FILE)?)?, at));
    let list = |glob| anyhow::Ok(CommonCall::on_paths("list", at.searched(input.take_optional(FOLDER)?, glob)?, at));
    let call = match tool {
        "Read" | "ReadFile" | "NotebookRead" | "read_file" | "view_image" => on_file("read")?,
        "Grep" | "grep_files" => search::ripgrep(input.take_optional(FOLDER)?, input, at)?,
        "grep_search" | "search_file_content" => search::gemini_grep(input.take_optional(FOLDER)?, input, at)?,
        "read_many_files" => search::read_many_files(input, at)?,
        "Glob" | "glob" => {
            let pattern = input.take_optional(&["pattern", "glob_pattern"])?;
            list(pattern)?.with("pattern", pattern)
        }
        "LS" | "list_directory" | "list_dir" => list(None)?,
        "Write" | "write_file" => {
            let content = input.take_optional(&["content", "contents"])?;
            let paths = at.readings(input.take_text(FILE)?)?;
            CommonCall::new("write", json!({ "paths": paths, "content": content, "cwd": at.cwd }))
        }
        "Edit" | "MultiEdit" | "NotebookEdit" | "StrReplace" | "replace" => return edit(input, at).map(Some),
        "apply_patch" => patch(input, at)?,
        "Delete" => on_file("delete")?,
        "Monitor" if input.get("ws").is_some() => return Ok(None),
        "Bash" | "Monitor" | "Shell" | "run_shell_command" => shell(input, at)?,
        "WebFetch" | "web_fetch" => fetch(tool, input)?,
        "WebSearch" | "web_search" | "google_web_search" => {
            CommonCall::new("web_search", json!({ "query": input.take_text(&["query", "search_term"])? }))
        }
        _ => return Ok(None),
    };
    Ok(Some(call.with_rest_of(input)))
}

fn edit(input: &ToolInput<'_>, at: &PathContext) -> anyhow::Result<CommonCall> {
    let file = input.take_text(FILE)?;
    let creates = input.get("old_string").and_then(Json::as_str) == Some("");
    ensure!(creates || !at.is_searched_for(file), "no file has this relative path: give the absolute one");
    let content = match input.take_optional(&["new_string", "new_source"])? {
        Some(new_text) => Some(new_text.to_owned()),
        None => input.take("edits").map(Json::canonical),
    };
    let paths = at.readings(file)?;
    let edit = input.rest().unwrap_or_else(|| "{}".to_owned());
    let arguments = json!({ "paths": paths, "reads": paths, "content": content, "edit": edit, "cwd": at.cwd });
    Ok(CommonCall::new("write", arguments))
}

fn patch(input: &ToolInput<'_>, at: &PathContext) -> anyhow::Result<CommonCall> {
    let content = input.take_text(&["command", "input", "patch"])?;
    let Patch { writes, reads, deletes } = Patch::parse(content).map_err(anyhow::Error::msg)?;
    let all = |paths: Vec<String>| {
        anyhow::Ok(paths.iter().map(|path| at.readings(path)).collect::<Result<Vec<_>, _>>()?.concat())
    };
    let (paths, reads, deletes) = (all(writes)?, all(reads)?, all(deletes)?);
    let arguments = json!({ "paths": paths, "reads": reads, "deletes": deletes, "content": content, "cwd": at.cwd });
    Ok(CommonCall::new("write", arguments))
}

fn shell(input: &ToolInput<'_>, at: &PathContext) -> anyhow::Result<CommonCall> {
    let cwd = at.folder(input.take_optional(&["dir_path", "working_directory", "workdir", "cwd"])?)?;
    let unsandboxed = input.is_on("dangerouslyDisableSandbox");
    input.take("dangerouslyDisableSandbox");
    let command = input.take_text(&["command"])?;
    Ok(CommonCall::new("shell", json!({ "command": command, "cwd": cwd, "home": at.home }))
        .with("unsandboxed", unsandboxed.then_some(true)))
}

fn fetch(tool: &str, input: &ToolInput<'_>) -> anyhow::Result<CommonCall> {
    let prompt = input.take_optional(&["prompt"])?;
    // Gemini CLI fetches every word of its prompt that is a URL, and splits words at these marks too.
    let searched = prompt.filter(|_| tool == "web_fetch").unwrap_or_default();
    let words = searched.split(|letter: char| letter.is_whitespace() || letter == '\u{feff}');
    let mut urls = Vec::from_iter(input.take_optional(&["url"])?);
    urls.extend(words.filter(|word| word.contains("://")));
    // Gemini CLI has its model's provider make the request, so that no proxy sees it.
    let by_provider = (tool == "web_fetch").then_some(true);
    Ok(CommonCall::new("fetch", json!({ "urls": urls, "prompt": prompt })).with("by_provider", by_provider))
}
