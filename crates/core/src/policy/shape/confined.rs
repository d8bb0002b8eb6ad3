//! What the hook leaves to the sandbox. The kernel holds a confined caller to the rules on paths, and the proxy to those
//! on hosts, so the hook refuses only what a command certainly names.

use crate::call::Caller;
use crate::json::Json;
use crate::paths::{glob, path};
use crate::shell::{Access, CommandEffects, FolderReach, TouchedPath};
use crate::text::is_among;

/// The sandbox has its own of each, and no policy is needed to mount them.
const OWN_FOLDERS: &str = "/proc /dev /sys /run/toolgate";
/// The same in its home folder: harnesses' working files, and the package caches whose files a model reads.
const OWN_IN_HOME: &str = ".claude/projects .claude/plans .claude/tasks .claude/todos .codex/memories .codex/tmp \
    .gemini/tmp .cargo/registry .cargo/git go/pkg .m2/repository .gradle/caches .npm/_logs .npm/_npx .bun/install/cache \
    .cache/uv .cache/pypoetry/virtualenvs";

/// Whether a call of a file tool names only the sandbox's own working files, which are not the user's of those names.
pub fn names_only_working_files(caller: &Caller, tool: &str, arguments: &Json) -> bool {
    let lists = ["paths", "reads", "deletes"].into_iter().filter_map(|list| arguments.get(list));
    let mut paths = lists.flat_map(Json::items).peekable();
    caller.confined
        && is_among(tool, "read list write delete")
        && paths.peek().is_some()
        && paths.all(|path| path.as_str().is_some_and(|path| is_working_file(caller, path)))
}

fn is_working_file(caller: &Caller, file: &str) -> bool {
    let (Some(home), Ok(file)) = (&caller.home, path::absolute(file, None)) else { return false };
    let is_in_workspace = caller.workspace.as_ref().is_some_and(|workspace| is_within(&file, workspace));
    let in_home = path::below(&file, home).filter(|_| !is_in_workspace);
    in_home.is_some_and(|rest| OWN_IN_HOME.split_ascii_whitespace().any(|folder| is_within(rest, folder)))
}

fn is_within(file: &str, folder: &str) -> bool {
    file == folder || path::below(file, folder).is_some()
}

/// Whether it is in a `.git`, and is nothing that makes git run a program.
fn is_git_data(file: &str) -> bool {
    file.split_once("/.git/").is_some_and(|(_, inside)| {
        !inside.split('/').any(|name| name.starts_with("config") || is_among(name, "hooks commondir attributes"))
    })
}

/// Takes out of a command's effects all that the text cannot tell.
pub(super) fn keep_named_paths(effects: &mut CommandEffects, caller: &Caller) {
    effects.urls.clear();
    let mut reaches = std::mem::take(&mut effects.reaches);
    for touched in std::mem::take(&mut effects.touched) {
        let reach = reaches.remove(&touched);
        let (access, place) = touched;
        let (TouchedPath::Path(text) | TouchedPath::Pattern(text)) = &place else { continue };
        let file = path::without_dots(text);
        let is_own = OWN_FOLDERS.split(' ').any(|folder| is_within(&file, folder)) || is_working_file(caller, &file);
        // Its root holds only what is mounted, so `ls /` and `find /` show nothing that is closed.
        let lists_root = access == Access::List && file == "/";
        if is_own || lists_root || (matches!(access, Access::Write | Access::Delete) && is_git_data(&file)) {
            continue;
        }
        // Mounts cannot tell a delete from a write, so it is still judged for all that is in a folder.
        let (place, reach) = match access {
            Access::Delete => (Some(place), reach),
            _ => (named_by(place), Some([FolderReach::FolderAlone].into())),
        };
        if let Some(place) = place {
            effects.reaches.extend(reach.map(|reach| ((access, place.clone()), reach)));
            effects.touched.insert((access, place));
        }
    }
}

/// `src/*` names only its folder, while `.env*` asks for certain files.
fn named_by(place: TouchedPath) -> Option<TouchedPath> {
    let TouchedPath::Pattern(pattern) = &place else { return Some(place) };
    let folder = glob::folder_of(pattern)?;
    let asks_for_hidden = pattern.strip_prefix(folder).is_some_and(|rest| rest.starts_with('.'));
    Some(if asks_for_hidden { place } else { TouchedPath::Path(folder.to_owned()) })
}
