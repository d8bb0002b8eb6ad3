//! No crate has a circle of imports between its folders, and the core stays free of I/O libraries.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;

fn top() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn captures(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let files = entries(folder).flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// What a module that is `depth` levels below the crate's root names in that root. Its tests do not count.
fn used(source: &str, depth: usize) -> Vec<String> {
    let code = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
    let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let paths = captures(&format!(r"(?:\bcrate::|[^:\w](?:super::){{{depth}}})(\w+|\{{[^;]*)"), code);
    paths.iter().flat_map(|path| captures(r"(?:^\{?|,)\s*(\w+)", path)).collect()
}

/// For each module in a crate's root, the others that it uses.
fn imports(root: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let mut imports = BTreeMap::<_, BTreeSet<_>>::new();
    for file in sources(root) {
        let name = file.strip_prefix(root).unwrap().with_extension("");
        let module = name.iter().next().unwrap().to_str().unwrap().to_owned();
        let depth = name.components().count() - usize::from(name.ends_with("mod"));
        let used = used(&std::fs::read_to_string(&file).unwrap(), depth);
        imports.entry(module.clone()).or_default().extend(used.into_iter().filter(|other| *other != module));
    }
    imports
}

/// The modules that are in a circle, or lead to one.
fn circular(mut imports: BTreeMap<String, BTreeSet<String>>) -> BTreeMap<String, BTreeSet<String>> {
    loop {
        let left: BTreeSet<_> = imports.keys().cloned().collect();
        imports.retain(|_, used| {
            used.retain(|other| left.contains(other));
            !used.is_empty()
        });
        if imports.len() == left.len() {
            return imports;
        }
    }
}

#[test]
fn no_crate_has_a_circle_of_imports() {
    for package in entries(&top().join("crates")).chain([top().to_owned()]) {
        assert_eq!(circular(imports(&package.join("src"))), BTreeMap::new(), "in {}", package.display());
    }
}

#[test]
fn a_circle_is_found() {
    let uses = |module: &str, other: &str| (module.to_owned(), BTreeSet::from([other.to_owned()]));
    assert!(circular([uses("a", "b"), uses("b", "c")].into()).is_empty());
    assert_eq!(circular([uses("a", "b"), uses("b", "c"), uses("c", "a"), uses("d", "e")].into()).len(), 3);
}

#[test]
fn every_way_to_name_a_folder_is_seen() {
    let source = "use crate::gate::Gate;\nuse crate::{admin, api::v1};\nuse super::super::cli;\nuse super::near;\n// crate::hook";
    assert_eq!(used(source, 2), ["gate", "admin", "api", "cli"]);
}

#[test]
fn the_core_has_no_runtime_network_or_database() {
    let manifest = std::fs::read_to_string(top().join("crates/core/Cargo.toml")).unwrap();
    assert_eq!(captures(r"(?m)^(tokio|hyper|reqwest|axum|rusqlite|deadpool|toolgate-)", &manifest), [""; 0]);
}

#[test]
fn one_module_names_cedars_internals() {
    let names_them = |file: &PathBuf| std::fs::read_to_string(file).unwrap().contains("cedar_policy_core");
    let files: Vec<_> = sources(&top().join("crates")).into_iter().filter(names_them).collect();
    assert_eq!(files, [top().join("crates/core/src/cedar.rs")]);
}
