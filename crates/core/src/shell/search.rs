//! Which files in a folder the programs that search, copy and pack really open. In doubt, they open more.

use super::Folders;
use super::options::{GivenOption, ParsedArgs};
use super::reach::FolderReach;
use super::word::WordKind;
use crate::paths::Filter;

/// `None` when it opens every file below a folder that it is given.
pub(crate) fn reach_of(name: &str, parsed: &ParsedArgs<'_>, at: &Folders) -> Option<FolderReach> {
    // Any of these words may turn out to be an option that opens more.
    let is_open = |text: &str| text.starts_with(['*', '?', '[', '$', '"', '`']);
    if parsed.open_words().any(|word| word.kind != WordKind::Plain && is_open(&word.text)) {
        return None;
    }
    let filter = match name {
        "grep" | "egrep" | "fgrep" if parsed.has("recursive R directories") => grep(parsed),
        "grep" | "egrep" | "fgrep" => Filter::nothing(),
        "rg" => ripgrep(parsed, at),
        "ag" => silver_searcher(parsed),
        "cp" if parsed.has("recursive archive") => {
            Filter { follow_links: parsed.has("L dereference"), ..Filter::default() }
        }
        "diff" if parsed.has("recursive") => {
            let exclude = bare_names(parsed.options.iter().filter(|option| option.is("exclude")));
            Filter { exclude_folders: exclude.clone(), exclude, follow_links: true, ..Filter::default() }
        }
        "diff" => Filter { max_depth: Some(1), follow_links: true, ..Filter::default() },
        "rmdir" => Filter::nothing(),
        _ => return None,
    };
    // Even an empty filter tells a gateway without the disk that `grep -r` names a folder, where `cat` does not.
    (filter != Filter::default() || name.ends_with("grep")).then_some(FolderReach::Filtered(filter))
}

/// How many operands may be the values of options that take a number either in their own word or in the next.
pub(crate) fn detached_values(name: &str, parsed: &ParsedArgs<'_>) -> usize {
    let is_open = |option: &&GivenOption<'_>| option.is("after before context") && option.value.is_none();
    if name == "ag" { parsed.options.iter().filter(is_open).count() } else { 0 }
}

/// Whether it is a file's name, with no wildcard but `*`. Every program reads such a pattern alike.
pub(crate) fn is_bare_name(pattern: &str) -> bool {
    !pattern.is_empty() && pattern.chars().all(|letter| letter.is_alphanumeric() || "._-*+@".contains(letter))
}

/// The text of a value that is certainly this option's. With the option in its word, a pattern matches no file.
fn certain_value<'o>(option: &'o GivenOption<'_>) -> Option<&'o str> {
    let value = option.value.as_ref().filter(|value| value.kind != WordKind::Dynamic && !option.is_doubtful);
    value.map(|value| value.text.as_str())
}

fn bare_names<'o>(options: impl Iterator<Item = &'o GivenOption<'o>>) -> Vec<String> {
    options.filter_map(certain_value).filter(|name| is_bare_name(name)).map(str::to_owned).collect()
}

/// The last option that matches a file decides. When none does, it is opened unless the first one includes.
fn grep(parsed: &ParsedArgs<'_>) -> Filter {
    let rules: Vec<_> = parsed.options.iter().filter(|option| option.is("include exclude exclude-from")).collect();
    let includes = || rules.iter().copied().filter(|option| option.is("include"));
    let mut include = bare_names(includes());
    if include.len() < includes().count() || rules.first().is_some_and(|first| !first.is("include")) {
        include.clear();
    }
    let after_includes = rules.iter().copied().rev().take_while(|option| !option.is("include"));
    let exclude = bare_names(after_includes.filter(|option| option.is("exclude")));
    let folders = parsed.options.iter().filter(|option| option.is("exclude-dir") && !parsed.has("include-dir"));
    let follow_links = parsed.has("dereference-recursive S");
    Filter { include, exclude, exclude_folders: bare_names(folders), follow_links, ..Filter::default() }
}

fn ripgrep(parsed: &ParsedArgs<'_>, at: &Folders) -> Filter {
    let everything = Filter { follow_links: parsed.has("follow"), ..Filter::default() };
    let values = |names| {
        let options = parsed.options.iter().filter(|option| option.is(names));
        options.map(|option| certain_value(option).map(str::to_owned)).collect::<Option<Vec<_>>>()
    };
    let (Some(globs), Some(types)) = (values("glob iglob"), values("type")) else { return everything };
    let base = at.first().cloned().flatten().filter(|_| at.len() == 1);
    // Without regard to case, a glob that excludes would exclude more than it may. `--iglob` also comes after `--glob`.
    let ignore_case = parsed.has("iglob glob-case-insensitive");
    let is_exact = !parsed.has("type-add type-clear ignore-file")
        && (base.is_some() || globs.iter().all(|glob| !glob.contains('/')))
        && !(ignore_case && globs.iter().any(|glob| glob.starts_with('!')));
    if !is_exact {
        return everything;
    }
    let unrestricted = parsed.options.iter().filter(|option| option.is("unrestricted")).count();
    let skips_less = |option: &GivenOption<'_>| option.spellings().any(|name| name.starts_with("--no-ignore"));
    let depth = parsed.options.iter().rfind(|option| option.is("max-depth")).and_then(certain_value);
    Filter {
        base: base.filter(|_| !globs.is_empty()),
        globs,
        types,
        ignore_case,
        skip_hidden: unrestricted < 2 && !parsed.has("hidden"),
        ignore_files: unrestricted == 0 && !parsed.options.iter().any(skips_less),
        max_depth: depth.and_then(|depth| depth.parse().ok()),
        ..everything
    }
}

fn silver_searcher(parsed: &ParsedArgs<'_>) -> Filter {
    let exclude = bare_names(parsed.options.iter().filter(|option| option.is("ignore ignore-dir")));
    let is_unrestricted = parsed.has("unrestricted");
    let exclude = if is_unrestricted { Vec::new() } else { exclude };
    Filter {
        skip_hidden: !is_unrestricted && !parsed.has("hidden"),
        ignore_files: !is_unrestricted && !parsed.has("skip-vcs-ignores all-types all-text"),
        follow_links: parsed.has("f follow"),
        exclude_folders: exclude.clone(),
        exclude,
        ..Filter::default()
    }
}

/// GNU tar applies an `--exclude` only to the operands after it.
pub(crate) fn tar(parsed: &ParsedArgs<'_>, position: usize) -> Filter {
    let is_literal = parsed.has("anchored no-wildcards");
    let applies = |option: &&GivenOption<'_>| option.is("exclude") && option.position <= position && !is_literal;
    let exclude = bare_names(parsed.options.iter().filter(applies));
    Filter { exclude_folders: exclude.clone(), exclude, follow_links: parsed.has("dereference L"), ..Filter::default() }
}
