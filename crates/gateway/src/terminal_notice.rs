//! A line for the person at a terminal that an agent is using, with a bell and a desktop notification.

use std::os::fd::AsFd;

use rustix::termios::{LocalModes, tcgetattr, tcgetwinsize};
use toolgate_core::text;

const MAX_OVERLAY_ROWS: usize = 4;

/// What to write to the terminal. A program that draws the screen itself, `overlay_columns` wide, keeps its cursor and
/// its rows: the notice lies over the top ones.
pub(crate) fn terminal_notice(line: &str, overlay_columns: Option<u16>) -> String {
    let line = format!("toolgate: {}", text::visible(line));
    let shown = match overlay_columns {
        Some(columns) => {
            let start: String = line.chars().take(usize::from(columns.max(40)) * MAX_OVERLAY_ROWS).collect();
            format!("\x1b7\x1b[H\x1b[0;7m{start}\x1b[0m\x1b[K\x1b8")
        }
        None => format!("{line}\r\n"),
    };
    format!("{shown}\x07\x1b]9;{}\x07", text::prefix(&line, 250))
}

/// The width of the screen, if the agent reads single keys and so probably draws it itself.
pub(crate) fn full_screen_columns(terminal: impl AsFd) -> Option<u16> {
    let is_raw = !tcgetattr(&terminal).ok()?.local_modes.contains(LocalModes::ICANON);
    tcgetwinsize(&terminal).ok().filter(|_| is_raw).map(|size| size.ws_col)
}
