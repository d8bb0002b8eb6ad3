//! How a command's text is read: Bash's syntax, its expansions and its variables.

mod agreement;
mod limits;
mod syntax;
mod variables;

use toolgate_core::shell::{self, Access, CommandEffects, TouchedPath};

fn read(command: &str) -> CommandEffects {
    shell::read(command, Some("/w"), Some("/h")).unwrap_or_else(|error| panic!("{command:?}: {error}"))
}

fn is_dynamic(effects: &CommandEffects) -> bool {
    effects.programs.iter().any(|program| program.dynamic)
}

fn is_unreadable(effects: &CommandEffects) -> bool {
    effects.programs.iter().any(|program| program.name == "?")
}

/// The paths and patterns that it has this access to, with `?` for any path.
fn paths(effects: &CommandEffects, wanted: Access) -> Vec<&str> {
    let places = effects.touched.iter().filter(|(access, _)| *access == wanted);
    let texts = places.map(|(_, place)| match place {
        TouchedPath::Path(path) | TouchedPath::Pattern(path) => path.as_str(),
        TouchedPath::Anywhere => "?",
    });
    texts.collect()
}

fn assert_all(commands: &[&str], holds: impl Fn(&CommandEffects) -> bool) {
    let all = commands.iter().map(|command| (command, read(command)));
    let wrong: Vec<_> = all.filter(|(_, effects)| !holds(effects)).map(|wrong| format!("{wrong:?}")).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// Each command reads exactly these paths, and nothing in it is dynamic.
fn assert_reads(cases: &[(&str, &[&str])]) {
    let all = cases.iter().map(|(command, wanted)| (command, wanted, read(command)));
    let wrong = all.filter(|(_, wanted, effects)| is_dynamic(effects) || paths(effects, Access::Read) != **wanted);
    let wrong: Vec<_> = wrong.map(|wrong| format!("{wrong:?}")).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
