//! Code that is given to an interpreter in the command itself, as with `python -c` or a here-document.
//!
//! It is not understood, only searched for signs that it reaches beyond its folder. Code without them shows as much of
//! its effects as `python FILE` does.

use super::Access::{Read, Write};
use super::word::Word;
use super::{CommandAnalyzer, Folders, Program, TouchedPath};
use crate::paths::path;

/// In lower case. They name the home folder, an address, another program, or text that is run or decoded.
const REACHES_OUT: &str = "~ ../ '..' \"..\" home expanduser environ getenv process.env $env :// socket urllib requests \
    http. 'http \"http fetch( subprocess child_process system( popen spawn exec( execsync execv eval( qx __import__ b64decode `";
const MAX_NAMES: usize = 100;

impl CommandAnalyzer<'_> {
    /// Judges the file names in quotes, and says whether the code is free of such signs.
    pub(super) fn inline_code(&mut self, code: &str, at: &Folders) -> bool {
        let lower = code.to_ascii_lowercase();
        if !self.step(code.len() / 64) || REACHES_OUT.split_ascii_whitespace().any(|sign| lower.contains(sign)) {
            return false;
        }
        let is_name = |text: &&str| {
            text.contains(['/', '.'])
                && text.contains(char::is_alphanumeric)
                && text.chars().all(|letter| letter.is_alphanumeric() || "/._-@+".contains(letter))
        };
        let names: Vec<_> = code.split(['\'', '"']).filter(is_name).collect();
        let is_near = |name: &&str| {
            let is_below = |folder: &str| path::below(name, folder).is_some();
            !name.starts_with('/') || is_below("/tmp") || at.iter().flatten().any(|folder| is_below(folder))
        };
        if !names.iter().all(is_near) || names.len() > MAX_NAMES {
            return false;
        }
        let names: Vec<_> = names.into_iter().map(Word::plain).collect();
        self.touch_all_alone(&[Read, Write], &names, at);
        true
    }

    pub(super) fn mark_inline_code(&mut self, program: &mut Program) {
        (program.dynamic, program.writes, self.effects.has_inline_code) = (true, true, true);
    }

    /// Such code may still touch anything, so it counts as that. Policies can tell whether nothing else does.
    pub(super) fn settle_inline_code(&mut self) {
        if self.effects.has_inline_code {
            let touched = &mut self.effects.touched;
            self.effects.has_inline_code = touched.iter().all(|(_, place)| *place != TouchedPath::Anywhere);
            touched.extend([(Read, TouchedPath::Anywhere), (Write, TouchedPath::Anywhere)]);
        }
    }
}
