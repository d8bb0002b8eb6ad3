//! Finding the command, and the files without which it cannot start.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::environment::DEFAULT_PATH;
use crate::egress::UserEnvironment;
use crate::sandbox::TOOLGATE_INSIDE;

/// The kernel's own limits on a chain of interpreters, and on the length of a `#!` line.
const MAX_INTERPRETERS: usize = 4;
const MAX_FIRST_LINE_BYTES: u64 = 256;
/// What a program in `bin` may load from beside that folder.
const BESIDE_BIN: [&str; 4] = ["lib", "lib64", "libexec", "pyvenv.cfg"];

/// The file that a shell in the workspace would run, with its links unresolved.
pub(super) fn find(program: &OsStr, user: &UserEnvironment) -> anyhow::Result<PathBuf> {
    let name = program.display();
    if program.as_encoded_bytes().contains(&b'/') {
        let file = user.workspace().join(program);
        ensure!(file.exists(), "the command `{name}` does not exist");
        ensure!(is_executable(&file), "the command `{name}` is not an executable file");
        return Ok(file);
    }
    if Path::new(TOOLGATE_INSIDE).file_name() == Some(program) {
        return Ok(TOOLGATE_INSIDE.into());
    }
    let folders = std::env::split_paths(user.get("PATH").unwrap_or(DEFAULT_PATH));
    let found = folders.map(|folder| user.workspace().join(folder).join(program)).find(|file| is_executable(file));
    found.with_context(|| match program.as_encoded_bytes().contains(&b' ') {
        true => format!("the command `{name}` was not found. Give its words one by one, or give them to `sh -c`"),
        false => format!("the command `{name}` was not found in any folder of PATH"),
    })
}

/// The program, its package or libraries, and the same for its interpreter.
pub(super) fn paths(program: &Path, user: &UserEnvironment) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    let mut next = Some(program.to_owned());
    for _ in 0..=MAX_INTERPRETERS {
        let Some(file) = next.take() else { break };
        // An agent may have written what is in the workspace, so that opens nothing but a program on PATH.
        let real = user.file_outside(&file);
        if let Some(real) = &real {
            paths.push(file.clone());
            paths.extend(package_of(real, user));
        }
        next = match interpreter_of(&file) {
            Some(name) if name.is_absolute() => real.is_some().then_some(name),
            Some(name) if name.components().count() == 1 => find(name.as_os_str(), user).ok(),
            _ => None,
        };
    }
    paths
}

fn package_of(real: &Path, user: &UserEnvironment) -> Vec<PathBuf> {
    // A package's dependencies may be anywhere in the outermost of these.
    if let Some(modules) = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last() {
        return vec![modules.to_owned()];
    }
    let home = user.in_home("").and_then(|home| home.canonicalize().ok());
    let prefix = real.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent);
    let prefix = prefix.filter(|prefix| Some(*prefix) != home.as_deref());
    let beside = prefix.into_iter().flat_map(|prefix| BESIDE_BIN.map(|name| prefix.join(name)));
    beside.filter(|path| path.exists()).collect()
}

/// The program that a script's first line names, directly or through `env`.
fn interpreter_of(file: &Path) -> Option<PathBuf> {
    if !is_executable(file) {
        return None;
    }
    let mut start = Vec::new();
    std::fs::File::open(file).ok()?.take(MAX_FIRST_LINE_BYTES).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?;
    let mut words = str::from_utf8(line).ok()?.split_whitespace();
    let first = Path::new(words.next()?);
    if first.ends_with("env") {
        return words.find(|word| !word.starts_with('-') && !word.contains('=')).map(PathBuf::from);
    }
    Some(first.to_owned())
}

fn is_executable(file: &Path) -> bool {
    file.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}
