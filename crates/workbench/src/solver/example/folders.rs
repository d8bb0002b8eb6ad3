//! A workspace and a home that put the call's paths where the solver chose. They are guesses, which `decide` checks.

use std::collections::BTreeMap;

use toolgate_core::paths::{BaseFolder, path};

use crate::solver::model::{ABOVE, Choice, ResourceSlot, SymbolicCall, VariableKey};
use crate::vector::UNKNOWN_FOLDER;

/// Each folder that a rule depends on, as a case gives it.
pub(super) type CaseFolders = BTreeMap<BaseFolder, String>;

/// Ways to place the folders, each with the choice whose paths are moved to fit them.
pub(super) fn candidates(call: &SymbolicCall<'_>, choice: &Choice) -> Vec<(CaseFolders, Choice)> {
    if call.base_folders.is_empty() {
        return vec![(CaseFolders::new(), choice.clone())];
    }
    let paths = call.bound().into_iter().filter(|bound| bound.type_name == "Path").map(|bound| bound.slot);
    let slots: Vec<_> = paths.filter(|slot| choice.flag(&VariableKey::Named(slot.clone())) != Some(false)).collect();
    let mut layouts = Vec::new();
    for slot in &slots {
        for layout in layouts_around(slot, choice) {
            if !layouts.contains(&(Some(slot), layout.clone())) {
                layouts.push((Some(slot), layout));
            }
        }
    }
    layouts
        .push((None, Layout { path: String::new(), folders: BaseFolder::ALL.map(|base| (base, usual(base))).into() }));
    let placed = layouts.into_iter().map(|(main, Layout { path, mut folders })| {
        let mut moved = choice.clone();
        for slot in &slots {
            let inside =
                folders.iter().find_map(|(base, folder)| Some(format!("{folder}{}", rest(slot, *base, choice)?)));
            if let Some(id) = if main == Some(slot) { Some(path.clone()) } else { inside } {
                moved.0.insert(VariableKey::Id(slot.clone()), id.as_str().into());
            }
        }
        folders.retain(|base, _| call.base_folders.contains(base));
        for (base, folder) in &mut folders {
            if choice.flag(&VariableKey::UnknownFolder(*base)) == Some(true) {
                UNKNOWN_FOLDER.clone_into(folder);
            }
        }
        (folders, moved)
    });
    placed.collect()
}

/// One path, and the folders around it.
#[derive(Clone, PartialEq)]
struct Layout {
    path: String,
    folders: CaseFolders,
}

/// Either folder may be the outer one. It starts at its usual place or at the path's chosen id, and the path's end
/// may or may not serve for both folders.
fn layouts_around(slot: &ResourceSlot, choice: &Choice) -> Vec<Layout> {
    let id = printable(choice.text(&VariableKey::Id(slot.clone())).unwrap_or("/a"));
    let mut layouts = Vec::new();
    for order @ [outer, _] in [[BaseFolder::Home, BaseFolder::Workspace], BaseFolder::ALL] {
        let is_inside = rest(slot, outer, choice).is_some();
        for start in is_inside.then(|| usual(outer)).into_iter().chain([id.clone()]) {
            layouts.extend([true, false].map(|shares_end| layout(slot, choice, order, start.clone(), shares_end)));
        }
    }
    layouts
}

fn layout(slot: &ResourceSlot, choice: &Choice, order: [BaseFolder; 2], mut path: String, shares_end: bool) -> Layout {
    let mut folders = CaseFolders::new();
    for base in order {
        let Some(rest) = rest(slot, base, choice) else { continue };
        let is_free = |folder: &str| !matches!(folder, "" | "/") && folders.values().all(|taken| taken != folder);
        let folder = match path.strip_suffix(&rest).filter(|folder| shares_end && is_free(folder)) {
            Some(folder) => folder.to_owned(),
            None if is_free(&path) => path.clone(),
            None => path::join(&path, name(base)),
        };
        path = format!("{folder}{rest}");
        folders.insert(base, folder);
    }
    for base in order {
        let is_above = choice.text(&VariableKey::Position(slot.clone(), base)) == Some(ABOVE);
        folders.entry(base).or_insert_with(|| if is_above { path::join(&path, name(base)) } else { usual(base) });
    }
    Layout { path, folders }
}

/// What follows the folder in the path, if the path is in it.
fn rest(slot: &ResourceSlot, base: BaseFolder, choice: &Choice) -> Option<String> {
    let position = choice.text(&VariableKey::Position(slot.clone(), base))?;
    position.starts_with('/').then(|| printable(position.trim_end_matches('/')))
}

fn printable(text: &str) -> String {
    text.replace(char::is_control, "a")
}

fn name(base: BaseFolder) -> &'static str {
    match base {
        BaseFolder::Workspace => "project",
        BaseFolder::Home => "user",
    }
}

fn usual(base: BaseFolder) -> String {
    path::join(if base == BaseFolder::Home { "/home" } else { "/srv" }, name(base))
}
