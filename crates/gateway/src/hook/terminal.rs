//! Showing a notice on the harness's terminal. A harness shows what its hook prints only once the hook has ended.

use std::fs::File;
use std::io::Write;
use std::iter::successors;
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::termios::{LocalModes, tcgetattr};

use crate::terminal_notice::{full_screen_columns, terminal_notice};

/// Between a hook and its harness there is a shell, and perhaps a wrapper.
const MAX_ANCESTORS: usize = 3;

/// Does nothing if the harness has no terminal, or one that cannot take the notice now.
pub fn show_on_terminal(line: &str) {
    if std::env::var_os("TERM").is_none_or(|kind| kind == "dumb") {
        return;
    }
    if let Some(mut terminal) = open(Path::new("/dev/tty")).or_else(of_ancestor) {
        let notice = terminal_notice(line, full_screen_columns(&terminal));
        let _ = terminal.write_all(notice.as_bytes());
    }
}

/// Claude Code starts its hooks in a session that has no terminal.
fn of_ancestor() -> Option<File> {
    let ancestors = successors(Some(std::os::unix::process::parent_id()), |process| parent_of(*process));
    let outputs = ancestors.take(MAX_ANCESTORS).flat_map(|process| [2, 1].map(|fd| format!("/proc/{process}/fd/{fd}")));
    let files = outputs.filter_map(|output| std::fs::read_link(output).ok());
    files.filter(|file| file.starts_with("/dev/pts")).find_map(|file| open(&file))
}

fn parent_of(process: u32) -> Option<u32> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
}

/// A write must neither block nor stop the hook, since some harnesses run the tool when its hook takes too long.
fn open(path: &Path) -> Option<File> {
    let flags = OFlags::WRONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let terminal = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    let stops_writers = tcgetattr(&terminal).ok()?.local_modes.contains(LocalModes::TOSTOP);
    (!stops_writers).then_some(terminal)
}
