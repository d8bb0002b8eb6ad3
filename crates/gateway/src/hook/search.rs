//! The tools that search a folder: what they look for, and which files they open.

use anyhow::Context;
use serde_json::json;
use toolgate_core::json::Json;
use toolgate_core::paths::Filter;

use super::files::PathContext;
use super::input::ToolInput;
use super::tools::CommonCall;

const WILDCARDS: [char; 4] = ['*', '?', '[', ']'];

/// The `Grep` of Claude Code and Cursor, which is `rg --hidden` outside `.git`.
pub(crate) fn ripgrep(folder: Option<&str>, input: &ToolInput<'_>, at: &PathContext) -> anyhow::Result<CommonCall> {
    let mut globs = vec!["!.git".to_owned()];
    for glob in split_globs(input.get_text("glob").unwrap_or_default()) {
        match glob.strip_prefix('!') {
            None => globs.push(at_any_depth(glob)),
            // Which folder an exclusion with a slash starts from is certain only when there is just one.
            Some(excluded) if folder.is_none() || at_any_depth(excluded) == excluded => globs.push(glob.to_owned()),
            Some(_) => {}
        }
    }
    let types = input.get_text("type").map(str::to_owned).into_iter().collect();
    search(at.searched(folder, None)?, Filter { globs, types, ignore_files: true, ..Filter::default() }, input, at)
}

/// Gemini CLI gives its `include_pattern` to ripgrep, `git grep` or `grep`, whichever it finds.
pub(crate) fn gemini_grep(folder: Option<&str>, input: &ToolInput<'_>, at: &PathContext) -> anyhow::Result<CommonCall> {
    let include = input.get_text("include_pattern").or(input.get_text("include"));
    let (folders, globs) = match include {
        // For git, such a pattern can name files anywhere in the repository.
        Some(pattern) if pattern.starts_with(':') => (vec![at.repository()?], Vec::new()),
        Some(pattern) if pattern.starts_with('/') || pattern.split(['/', '{', ',']).any(|name| name == "..") => {
            (at.searched(folder, Some(pattern))?, Vec::new())
        }
        Some(pattern) if is_plain(pattern) => (at.searched(folder, None)?, as_git_matches(pattern)),
        _ => (at.searched(folder, None)?, Vec::new()),
    };
    // Only one of the three obeys every ignore file, so none is trusted to hide a file.
    search(folders, Filter { globs, ..Filter::default() }, input, at)
}

pub(crate) fn read_many_files(input: &ToolInput<'_>, at: &PathContext) -> anyhow::Result<CommonCall> {
    let patterns = ["include", "paths"].into_iter().filter_map(|key| input.get(key)).flat_map(Json::items);
    let patterns = patterns.map(|pattern| pattern.as_str().context("a pattern must be text"));
    let patterns = patterns.collect::<anyhow::Result<Vec<_>>>()?;
    let mut folders = Vec::new();
    let mut globs = Vec::new();
    for pattern in &patterns {
        folders.extend(at.searched(None, Some(pattern))?);
        globs.push(at_any_depth(pattern));
        if !pattern.contains(WILDCARDS) {
            globs.push(below(pattern));
        }
    }
    let filter = Filter { globs, ignore_case: true, ..Filter::default() };
    let filter = patterns.iter().all(|pattern| is_plain(pattern)).then(|| json!(filter));
    Ok(CommonCall::on_paths("read", folders, at).with("filter", filter))
}

fn search(folders: Vec<String>, filter: Filter, input: &ToolInput<'_>, at: &PathContext) -> anyhow::Result<CommonCall> {
    let pattern = input.take_optional(&["pattern"])?;
    Ok(CommonCall::on_paths("read", folders, at).with("pattern", pattern).with("filter", Some(json!(filter))))
}

/// Splits at white space, and at commas outside braces.
fn split_globs(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_usize;
    let is_separator = move |letter: char| {
        match letter {
            '{' => depth += 1,
            '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        letter.is_whitespace() || (letter == ',' && depth == 0)
    };
    text.split(is_separator).filter(|glob| !glob.is_empty())
}

/// Whether a pattern stays below its folder, and has no syntax that programs read in different ways.
fn is_plain(pattern: &str) -> bool {
    let is_odd_name = |name: &str| matches!(name, "." | "..");
    let pattern = pattern.trim_start_matches("./");
    !pattern.is_empty()
        && !pattern.starts_with(['/', '~', '#'])
        && !pattern.contains(['[', '\\', '(', '!'])
        && !pattern.contains("//")
        && !pattern.split(['/', '{', ',', '}']).any(is_odd_name)
}

/// A glob that matches what this one does, whichever folder it starts from.
fn at_any_depth(glob: &str) -> String {
    let glob = glob.trim_start_matches("./");
    if glob.trim_end_matches('/').contains('/') && !glob.starts_with("**/") {
        format!("**/{}", glob.trim_start_matches('/'))
    } else {
        glob.to_owned()
    }
}

fn below(folder: &str) -> String {
    at_any_depth(&format!("{}/**", folder.trim_end_matches('/')))
}

/// Globs that cover a pattern as git reads it too: a wildcard matches slashes, and a folder's name all that is in it.
fn as_git_matches(pattern: &str) -> Vec<String> {
    let own = at_any_depth(pattern);
    let ends = pattern.split_once(WILDCARDS).zip(pattern.rsplit_once(WILDCARDS));
    match ends {
        // Git knows no braces, and so finds nothing.
        _ if pattern.contains('{') => vec![own],
        None => vec![own, below(pattern)],
        Some(_) if !pattern.trim_start_matches("**/").trim_start_matches('*').contains(['*', '?', '/']) => vec![own],
        Some(((start, _), (_, end))) => vec![own, at_any_depth(&format!("{start}*/**/*{end}"))],
    }
}
