//! Splits a call of a built-in tool into the simple calls that it amounts to, so that one rule covers every way to a file.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::bind::MAX_RESOURCES;
use super::shell::{self, Access, Deeds, Place};
use super::{Ground, Links, Shaped, glob};
use crate::call::{Call, Json, Raw};
use crate::policy::Rulebook;

/// Each program's part holds the whole command line, for policies that read it.
const MAX_COPIED_BYTES: usize = 8 << 20;

impl Shaped {
    /// What policies are asked about: its parts, or itself when it has none.
    pub fn judged(&self) -> std::slice::Iter<'_, Self> {
        if self.parts.is_empty() { std::slice::from_ref(self).iter() } else { self.parts.iter() }
    }
}

impl Rulebook {
    /// Fills in `whole.parts`, unless the call is simple, and gives the whole all that they touch.
    pub(super) fn split(
        &self,
        call: &Call,
        whole: &mut Shaped,
        ground: &Ground,
        links: Links<'_>,
    ) -> Result<(), String> {
        whole.resources.clear();
        let parts = match call.name() {
            "shell" => of_shell(&whole.arguments, ground, links, &mut whole.links)?,
            "write" => of_write(&whole.arguments),
            _ => return Ok(()),
        };
        for (tool, arguments) in parts {
            let touches_anything = arguments.get("dynamic") == Some(&Value::Bool(true));
            let call = Call::tool(call.caller.clone(), call.server.clone(), tool.to_owned(), Some(Raw::of(&arguments)));
            let mut part = self.shape_simple(&call, None, links, !touches_anything);
            whole.effect = whole.effect.max(part.effect);
            whole.names_own_files |= part.names_own_files;
            whole.faults.append(&mut part.faults);
            whole.links.append(&mut part.links);
            whole.parts.push(part);
        }
        let mut seen = BTreeSet::new();
        let resources = whole.parts.iter().flat_map(|part| &part.resources);
        whole.resources =
            resources.filter(|resource| seen.insert((resource.type_name(), resource.id()))).cloned().collect();
        // A part that could not be shaped is among the whole's faults already.
        whole.parts.retain(|part| !part.resources.is_empty());
        Ok(())
    }
}

/// Whether a call of a built-in tool has parts.
pub(super) fn is_compound(tool: &str, arguments: &Json) -> bool {
    let has = |list| arguments.get(list).is_some_and(|list| !list.items().is_empty());
    tool == "shell" || (tool == "write" && (has("reads") || has("deletes")))
}

fn of_write(arguments: &Json) -> Vec<(&'static str, Value)> {
    let lists = [("write", "paths"), ("read", "reads"), ("delete", "deletes")].into_iter();
    let parts = lists.filter_map(|(tool, list)| {
        let paths = arguments.get(list).filter(|paths| !paths.items().is_empty())?;
        let shared = ["cwd", "content", "edit", "extra"].into_iter().take(if tool == "write" { 4 } else { 1 });
        let shared = shared.filter_map(|key| Some((key, arguments.get(key)?)));
        Some((tool, shared.chain([("paths", paths)]).map(|(key, value)| (key, value.to_value())).collect()))
    });
    parts.collect()
}

fn of_shell(
    arguments: &Json,
    ground: &Ground,
    links: Links<'_>,
    recorded: &mut Vec<(String, String)>,
) -> Result<Vec<(&'static str, Value)>, String> {
    let is_derived = |key: &str| !matches!(key, "command" | "cwd" | "home" | "platform" | "unsandboxed" | "extra");
    if let Some((key, _)) = arguments.members().iter().find(|(key, _)| is_derived(key.as_str())) {
        return Err(format!("`{key}` is derived from `command`, and cannot be given"));
    }
    let text = |key| arguments.get(key).and_then(Json::as_str);
    let (command, cwd) = (text("command").unwrap_or_default(), text("cwd").or(ground.root.as_deref()));
    if cwd.into_iter().chain(text("home")).any(|folder| !folder.starts_with('/')) {
        return Err("`cwd` and `home` must be absolute".to_owned());
    }
    let copied = command.len() + text("extra").map_or(0, str::len);
    let Deeds { programs, touched, urls } = shell::read(command, cwd, text("home"))?;
    if programs.len() + touched.len() + urls.len() > MAX_RESOURCES || programs.len() * copied > MAX_COPIED_BYTES {
        return Err("the command names too many programs and paths to be judged: split it up".to_owned());
    }
    let unsandboxed = matches!(arguments.get("unsandboxed"), Some(Json::Bool(true))).then_some(true);
    let mut parts = Vec::new();
    for program in programs {
        let line = [program.name.clone()].into_iter().chain(program.args.clone()).collect::<Vec<_>>().join(" ");
        let arguments = json!({
            "command": command, "cwd": cwd, "program": program.name, "subcommand": program.subcommand,
            "args": program.args, "line": line, "dynamic": program.dynamic, "writes": program.writes.then_some(true),
            "unsandboxed": unsandboxed, "extra": text("extra"),
        });
        parts.push(("shell", arguments));
    }
    let mut paths = BTreeMap::<(Access, bool), BTreeSet<String>>::new();
    let mut add = |access, path: Option<String>| {
        paths.entry((access, path.is_none())).or_default().insert(path.unwrap_or_else(|| "/".to_owned()));
    };
    let mut search = glob::Search::new(links, recorded);
    for (access, place) in touched {
        match place {
            Place::Path(path) => add(access, Some(path)),
            Place::Pattern(pattern) => search.paths(&pattern).into_iter().for_each(|path| add(access, path)),
            Place::Anywhere => add(access, None),
        }
    }
    let on_paths =
        |((access, dynamic), paths): ((Access, bool), _)| (access.tool(), json!({"paths": paths, "dynamic": dynamic}));
    parts.extend(paths.into_iter().map(on_paths));
    parts.extend(urls.into_iter().map(|url| ("fetch", json!({"dynamic": url.is_none(), "urls": Vec::from_iter(url)}))));
    Ok(parts)
}
