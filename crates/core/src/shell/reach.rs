//! How much of a folder a program opens.

use super::Access::{self, Write};
use super::word::Word;
use super::{CommandAnalyzer, Folders, TouchedPath};
use crate::paths::{Filter, path};

/// How much of a folder a program opens, when that is less than all of it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum FolderReach {
    /// The path stands for itself, and not for what is below it.
    FolderAlone,
    Filtered(Filter),
}

impl CommandAnalyzer<'_> {
    /// Gives a reach to all that `judge` touches. With none, a folder stands for all that is in it.
    pub(super) fn within(&mut self, reach: Option<FolderReach>, judge: impl FnOnce(&mut Self)) {
        let Some(reach) = reach else { return judge(self) };
        let earlier = std::mem::take(&mut self.effects.touched);
        judge(self);
        for touched in std::mem::replace(&mut self.effects.touched, earlier) {
            if touched.1 == TouchedPath::Anywhere {
                self.effects.touched.insert(touched);
            } else if self.step(reach.size()) {
                self.effects.reaches.entry(touched).or_default().insert(reach.clone());
            }
        }
    }

    pub(super) fn touch_alone(&mut self, accesses: &[Access], word: &Word, at: &Folders) {
        self.touch_all_alone(accesses, std::slice::from_ref(word), at);
    }

    pub(super) fn touch_all_alone(&mut self, accesses: &[Access], words: &[Word], at: &Folders) {
        self.within(Some(FolderReach::FolderAlone), |reader| reader.touch_all(accesses, words, at));
    }

    /// For a program that reads or writes files of its own choice in the folder that it runs in.
    pub(super) fn touch_working_folder(&mut self, access: Access, at: &Folders) {
        // A test vector may give no `cwd`, and is then about the program alone.
        let known: Folders = at.iter().filter(|folder| folder.is_some() || self.has_cwd).cloned().collect();
        self.touch_alone(&[access], &Word::plain("."), &known);
    }

    /// A tool that is given its working folder, or one above, does what it would do with no argument.
    pub(super) fn write_unless_here(&mut self, word: &Word, at: &Folders) {
        let holds = |folder: &Option<String>| {
            let named = word.as_plain().and_then(|text| path::absolute(text, folder.as_deref()).ok());
            let Some((folder, named)) = folder.as_deref().zip(named) else { return false };
            folder == named || path::ancestors(folder).any(|above| above == named)
        };
        let reach = at.iter().any(holds).then_some(FolderReach::FolderAlone);
        self.within(reach, |reader| reader.touch(&[Write], word, at));
    }

    /// Lists each path in `touched`. A path that is also touched whole keeps no reach.
    pub(super) fn settle_reaches(&mut self) {
        self.effects.reaches.retain(|touched, _| self.effects.touched.insert(touched.clone()));
    }
}

impl FolderReach {
    /// The steps that a copy of it counts as.
    fn size(&self) -> usize {
        let Self::Filtered(filter) = self else { return 0 };
        let lists = [&filter.globs, &filter.types, &filter.include, &filter.exclude, &filter.exclude_folders];
        lists.into_iter().flatten().map(|text| 1 + text.len() / 256).sum()
    }
}
