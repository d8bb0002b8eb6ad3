//! Words that may be paths. In the sandbox the kernel stops what a wrong guess would miss, so few guesses are made.

use super::Access::{self, Read};
use super::word::Word;
use super::{CommandAnalyzer, Folders};
use crate::paths::path;

impl CommandAnalyzer<'_> {
    /// Marks all that `judge` touches as guessed.
    pub(super) fn guessing(&mut self, judge: impl FnOnce(&mut Self)) {
        let was_guessing = std::mem::replace(&mut self.is_guessing, true);
        judge(self);
        self.is_guessing = was_guessing;
    }

    /// The accesses that a word is judged for, if any. Outside the sandbox that is all of them.
    pub(super) fn certain_accesses<'s>(
        &self,
        accesses: &'s [Access],
        word: &Word,
        at: &Folders,
    ) -> Option<&'s [Access]> {
        let Some(workspace) = self.harness.confined_to else { return Some(accesses) };
        let text = word.text.as_str();
        // After `cd a; cat ../b`, the path leads out only if `cd` has failed.
        if at.len() > 1 && text.starts_with("..") {
            return None;
        }
        if !self.is_guessing {
            return Some(accesses);
        }
        // Any other absolute word is more often a URL's path, or a path in a container.
        let is_near = !text.starts_with('/')
            || self.home.into_iter().chain([workspace]).any(|it| path::below(text, it).is_some());
        let is_prose = text.contains(|letter: char| letter.is_whitespace() || letter == '\\');
        (is_near && !is_prose).then_some(&[Read])
    }
}
