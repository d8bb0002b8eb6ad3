//! Finds the hooks and settings that git takes from outside its own folder, such as those of `core.hooksPath`.

use std::path::Path;

use super::FileAccess;
use super::git::read_small_file;
use super::question::GuardedPath;

/// The most config files of one repository that are read, and the most entries of one folder of hooks.
const MAX_FILES: usize = 256;

/// What git would run or obey in this work tree. Every `includeIf` counts, whatever its condition.
pub(super) fn named_in_config(work_tree: &Path, home: Option<&Path>) -> Vec<GuardedPath> {
    let dot_git = work_tree.join(".git");
    let pointer = read_small_file(&dot_git).and_then(|text| Some(work_tree.join(text.strip_prefix("gitdir:")?.trim())));
    let own = pointer.unwrap_or(dot_git);
    let common = own.join(read_small_file(&own.join("commondir")).unwrap_or_default().trim());
    let mut configs = vec![common.join("config"), own.join("config.worktree"), "/etc/gitconfig".into()];
    configs.extend(home.into_iter().flat_map(|home| [".gitconfig", ".config/git/config"].map(|name| home.join(name))));

    let mut found = Vec::new();
    let mut add = |path, is_folder, what| {
        found.push(GuardedPath {
            path,
            access: FileAccess::Read,
            is_folder,
            cause: format!("`protect`: git's {what}"),
        });
    };
    let mut hook_folders = vec![common.join("hooks")];
    for position in 0..MAX_FILES {
        let Some(config) = configs.get(position).cloned() else { break };
        let text = config.canonicalize().ok().and_then(|real| read_small_file(&real)).unwrap_or_default();
        for (key, value) in settings(&text).into_iter().filter(|(_, value)| !value.is_empty()) {
            let from = |folder: &Path| match value.strip_prefix("~/").zip(home) {
                Some((rest, home)) => home.join(rest),
                None => folder.join(&value),
            };
            if key == "core.hookspath" && hook_folders.len() < MAX_FILES {
                let folder = from(work_tree);
                // Husky's generated hooks only call the scripts in the folder above them.
                let above = folder.parent().filter(|_| folder.ends_with(".husky/_"));
                add(above.unwrap_or(&folder).to_owned(), true, "`core.hooksPath`");
                hook_folders.push(folder);
            } else if matches!(key.as_str(), "include.path" | "includeif.path") && configs.len() < MAX_FILES {
                let included = from(config.parent().unwrap_or(&config));
                add(included.clone(), false, "`include.path`");
                configs.push(included);
            }
        }
    }
    for folder in hook_folders {
        let hooks = folder.read_dir().into_iter().flatten().take(MAX_FILES).flatten();
        for link in hooks.filter(|hook| hook.file_type().is_ok_and(|kind| kind.is_symlink())) {
            add(folder.join(link.path().read_link().unwrap_or_default()), false, "hook, through a link");
        }
    }
    found
}

/// Each `section.name` of a config in lower case, without its subsection, and with its value.
fn settings(text: &str) -> Vec<(String, String)> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let mut rest = text.chars().peekable();
    let (mut section, mut found) = (String::new(), Vec::new());
    while let Some(first) = rest.next() {
        if first == '[' {
            let header = read_value(&mut rest, ']');
            section = header.split([' ', '\t', '.']).next().unwrap_or_default().to_ascii_lowercase();
        } else if matches!(first, '#' | ';') {
            rest.find(|next| *next == '\n');
        } else if first.is_ascii_alphabetic() {
            let mut name = String::from(first);
            name.extend(std::iter::from_fn(|| rest.next_if(|next| next.is_ascii_alphanumeric() || *next == '-')));
            if let Some(value) = read_value(&mut rest, '\n').strip_prefix('=') {
                found.push((format!("{section}.{}", name.to_ascii_lowercase()), value.trim_start().to_owned()));
            }
        }
    }
    found
}

/// Reads up to `end`, without quotes, escapes, a comment and the spaces around.
fn read_value(rest: &mut impl Iterator<Item = char>, end: char) -> String {
    let (mut value, mut is_quoted) = (String::new(), false);
    while let Some(next) = rest.next() {
        match next {
            '\n' => break,
            '"' => is_quoted = !is_quoted,
            '\\' => value.extend(rest.next().filter(|escaped| *escaped != '\n')),
            '#' | ';' if !is_quoted => {
                rest.find(|next| *next == '\n');
                break;
            }
            _ if next == end && !is_quoted => break,
            _ => value.push(next),
        }
    }
    value.trim().to_owned()
}
