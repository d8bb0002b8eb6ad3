//! Following the agent's output, to know where a notice fits in and what must be undone at the end.

use std::collections::BTreeSet;

use crate::terminal_notice::terminal_notice;

/// The modes that would upset a shell: cursor keys, other screens, mouse and focus reports, paste, held output.
const MODES: [u16; 14] = [1, 47, 1000, 1002, 1003, 1004, 1005, 1006, 1015, 1047, 1049, 2004, 2026, 2031];
const CURSOR_SHOWN: u16 = 25;
const ESCAPE: u8 = 0x1b;
/// It ends any escape sequence.
const CANCEL: char = '\x18';
const MAX_PARAMETER_BYTES: usize = 64;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum OutputState {
    #[default]
    Text,
    /// Within a character, with this many bytes to come.
    Character(u32),
    Escape,
    ControlSequence,
    ControlString,
}

/// What the output so far has done to the terminal.
#[derive(Default)]
pub(super) struct ScreenState {
    state: OutputState,
    parameters: String,
    modes: BTreeSet<u16>,
    is_cursor_hidden: bool,
    is_styled: bool,
    keyboard_levels: u8,
    is_within_line: bool,
    /// If so, the terminal may have been asked something, and will answer on its input.
    pub has_seen_escape: bool,
}

impl ScreenState {
    pub(super) fn follow(&mut self, output: &[u8]) {
        use OutputState::{Character, ControlSequence, ControlString, Escape, Text};
        for &byte in output {
            self.state = match (self.state, byte) {
                (_, ESCAPE) => {
                    self.has_seen_escape = true;
                    self.parameters.clear();
                    Escape
                }
                (_, 0x18 | 0x1a) | (ControlString, 0x07) | (Character(1), 0x80..=0xbf) => Text,
                (Character(left), 0x80..=0xbf) => Character(left - 1),
                (Text | Character(_), _) => {
                    self.is_within_line = byte != b'\n';
                    if byte >= 0xc0 { Character(byte.leading_ones() - 1) } else { Text }
                }
                (Escape, b'[') => ControlSequence,
                (Escape, b']' | b'P' | b'X' | b'^' | b'_') | (ControlString, _) => ControlString,
                (Escape, 0x20..=0x2f) => Escape,
                (Escape, _) => Text,
                (ControlSequence, 0x40..=0x7e) => {
                    self.apply(byte);
                    Text
                }
                (ControlSequence, _) => {
                    if self.parameters.len() < MAX_PARAMETER_BYTES {
                        self.parameters.push(char::from(byte));
                    }
                    ControlSequence
                }
            };
        }
    }

    fn apply(&mut self, function: u8) {
        match (function, self.parameters.split_at_checked(1).unwrap_or_default()) {
            (b'h' | b'l', ("?", modes)) => {
                for mode in modes.split(';').filter_map(|mode| mode.parse().ok()) {
                    if mode == CURSOR_SHOWN {
                        self.is_cursor_hidden = function == b'l';
                    } else if function == b'l' {
                        self.modes.remove(&mode);
                    } else if MODES.contains(&mode) {
                        self.modes.insert(mode);
                    }
                }
            }
            (b'm', _) => self.is_styled = !self.parameters.bytes().all(|digit| digit == b'0'),
            (b'u', (">", _)) => self.keyboard_levels = self.keyboard_levels.saturating_add(1),
            (b'u', ("<", _)) => self.keyboard_levels = self.keyboard_levels.saturating_sub(1),
            _ => {}
        }
    }

    /// Whether other output can come now without splitting a character or an escape sequence.
    pub(super) fn is_at_rest(&self) -> bool {
        self.state == OutputState::Text
    }

    /// A notice that starts outside any escape sequence, and on a line of its own unless it is an overlay.
    pub(super) fn notice(&mut self, line: &str, overlay_columns: Option<u16>) -> String {
        let is_line_open = overlay_columns.is_none() && std::mem::take(&mut self.is_within_line);
        self.interrupt() + if is_line_open { "\r\n" } else { "" } + &terminal_notice(line, overlay_columns)
    }

    /// What puts the terminal back as a shell expects it. It is empty if the program has done so itself.
    pub(super) fn reset(&mut self) -> String {
        let mut output = self.interrupt();
        for mode in &self.modes {
            output += &format!("\x1b[?{mode}l");
        }
        if self.keyboard_levels > 0 {
            output += &format!("\x1b[<{}u", self.keyboard_levels);
        }
        output += if self.is_cursor_hidden { "\x1b[?25h" } else { "" };
        output + if self.is_styled { "\x1b[0m" } else { "" }
    }

    fn interrupt(&mut self) -> String {
        if std::mem::take(&mut self.state) == OutputState::Text { String::new() } else { CANCEL.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(output: &[u8]) -> ScreenState {
        let mut screen = ScreenState::default();
        screen.follow(output);
        screen
    }

    #[test]
    fn a_notice_waits_for_the_end_of_a_sequence_or_character() {
        for whole in ["\x1b[1;31m", "\x1b]0;title\x07", "\x1bP+q\x1b\\", "\x1b(B", "€"].map(str::as_bytes) {
            assert!((1..whole.len()).all(|length| !after(&whole[..length]).is_at_rest()), "{whole:?}");
            assert!(after(whole).is_at_rest(), "{whole:?}");
        }
    }

    #[test]
    fn only_what_is_left_on_is_reset() {
        assert_eq!(after(b"\x1b[?1049h\x1b[?25l\x1b[31mx\x1b[0m\x1b[?25h\x1b[?1049l").reset(), "");
        assert_eq!(after(b"\x1b[?1000;1049h\x1b[?25l\x1b]0;").reset(), "\x18\x1b[?1000l\x1b[?1049l\x1b[?25h");
    }
}
