//! A simple command: its assignments, words and redirections.

use std::rc::Rc;

use brush_parser::ast::IoFileRedirectTarget::{Duplicate, Fd, Filename, ProcessSubstitution};
use brush_parser::ast::{CommandPrefixOrSuffixItem, IoFileRedirectKind, IoRedirect, RedirectList, SimpleCommand};

use super::arithmetic::may_test_a_subscript;
use super::builtins::{DECLARATIONS, known_output, without_wrappers};
use super::expansion::Expansion;
use super::parser::{BYTES_PER_STEP, Script, SourceWord};
use super::syntax::StatesAfter;
use super::variables::{BranchState, ShellValue};
use super::word::{Word, WordKind};
use super::{Access, CommandAnalyzer, Folders, ProgramContext};

/// What is known of a command's standard input.
#[derive(Default)]
pub(crate) struct CommandInput {
    is_given: bool,
    is_pipe: bool,
    /// The text of a here-document or here-string, if it is fixed.
    text: Option<Rc<str>>,
}

impl CommandInput {
    pub(super) fn setting<'a>(&'a self, at: &'a Folders) -> ProgramContext<'a> {
        ProgramContext { at, has_input: self.is_given, reads_pipe: self.is_pipe, here_document: self.text.as_deref() }
    }
}

/// A simple command's parts, by kind.
#[derive(Default)]
struct SimpleCommandParts<'s> {
    assignments: Vec<&'s SourceWord>,
    words: Vec<&'s SourceWord>,
    redirects: Vec<&'s IoRedirect>,
}

impl CommandAnalyzer<'_> {
    pub(super) fn simple_command(
        &mut self,
        script: &Script,
        command: &SimpleCommand,
        mut state: BranchState,
        is_piped: bool,
    ) -> StatesAfter {
        let SimpleCommandParts { assignments, words, redirects } = self.parts(script, command);
        let keyword = words.first().and_then(|first| first.as_bare()).unwrap_or_default();
        let is_declaration = DECLARATIONS.contains(&keyword);
        let mut expansions = Vec::new();
        if is_declaration {
            self.declare(keyword, words.get(1..).unwrap_or_default(), redirects.is_empty(), &mut state);
        } else {
            expansions.extend(words.iter().map(|word| self.expand(word, &mut state)));
        }
        for assignment in &assignments {
            // Before a program, an assignment is for that program alone, except in some shells.
            let lasts = words.is_empty() && redirects.is_empty();
            let splits_a_line = keyword == "read"
                && !self.shell.functions.contains(keyword)
                && assignment.target.as_ref().is_some_and(|target| target.name == "IFS");
            let value = self.value(assignment, &mut state);
            if !splits_a_line {
                self.set_variable(assignment, value, lasts, &mut state);
            }
        }
        let mut input = CommandInput { is_given: is_piped, is_pipe: is_piped, text: None };
        for redirect in &redirects {
            self.redirect(script, redirect, &mut state, &mut input);
        }
        let mut arguments = self.arguments_of(&expansions);

        let is_test = without_wrappers(&arguments).next().and_then(Word::as_plain) == Some("[");
        if is_test && may_test_a_subscript(&expansions) {
            self.unreadable(&words.iter().map(|word| word.source.as_str()).collect::<Vec<_>>().join(" "));
        }
        // Like `[[`, it is judged as syntax and needs no permit.
        if keyword == "[" && !self.shell.functions.contains(keyword) {
            arguments.clear();
        }
        let outcome = self.run_expanded(&arguments, &expansions, &input, state);
        self.shell.output = None;
        if assignments.is_empty() && !self.shell.is_opaque && redirects.iter().copied().all(only_gives_input) {
            self.shell.output = known_output(&arguments, input.text.as_deref(), &outcome.failure);
        }
        outcome
    }

    fn parts<'s>(&mut self, script: &'s Script, command: &'s SimpleCommand) -> SimpleCommandParts<'s> {
        let mut parts = SimpleCommandParts::default();
        if let Some(name) = &command.word_or_name {
            parts.words.extend(self.source_word(script, &name.value));
        }
        let prefix = command.prefix.iter().flat_map(|prefix| &prefix.0);
        for item in prefix.chain(command.suffix.iter().flat_map(|suffix| &suffix.0)) {
            match item {
                CommandPrefixOrSuffixItem::IoRedirect(redirect) => parts.redirects.push(redirect),
                CommandPrefixOrSuffixItem::Word(word) => parts.words.extend(self.source_word(script, &word.value)),
                CommandPrefixOrSuffixItem::AssignmentWord(_, word) => {
                    parts.assignments.extend(self.source_word(script, &word.value));
                }
                CommandPrefixOrSuffixItem::ProcessSubstitution(..) => self.unreadable("<("),
            }
        }
        parts
    }

    /// Where a word is only printed, a number or a matched name in it cannot make the command do more.
    fn arguments_of(&self, expansions: &[Expansion]) -> Vec<Word> {
        let mut words = expansions.iter().flat_map(|expansion| &expansion.words).map(Word::as_plain);
        let only_prints = match (words.next().flatten(), words.next().flatten()) {
            (Some(name), _) if self.shell.functions.contains(name) => false,
            (Some("echo"), _) => true,
            (Some("printf"), Some(format)) => !format.starts_with('-'),
            _ => false,
        };
        let mut arguments = Vec::new();
        for expansion in expansions {
            arguments.extend(expansion.words.iter().map(|word| match word.kind {
                WordKind::Dynamic if only_prints && expansion.is_printable => {
                    Word { kind: WordKind::Pattern, ..word.clone() }
                }
                _ => word.clone(),
            }));
        }
        arguments
    }

    fn run_expanded(
        &mut self,
        words: &[Word],
        expansions: &[Expansion],
        input: &CommandInput,
        mut state: BranchState,
    ) -> StatesAfter {
        if words.is_empty() {
            return StatesAfter::of(state);
        }
        let is_named =
            |names: &[&str]| words.iter().any(|word| names.contains(&word.text.rsplit('/').next().unwrap_or_default()));
        let was_posix = self.shell.may_be_posix;
        self.shell.may_be_posix |= is_named(&["sh", "dash", "ash"]);
        self.shell.folder_changes += usize::from(is_named(&["cd", "pushd", "popd", "chdir"]));
        let at = state.folders.clone();
        let has_derived_name = expansions.iter().any(|expansion| expansion.has_derived_name);
        let mut after = self.with_derived_name(has_derived_name, |reader| reader.run(words, input.setting(&at)));
        if expansions.iter().skip(1).any(|expansion| expansion.unsplit.is_some()) {
            let mut in_zsh = Vec::new();
            for (position, expansion) in expansions.iter().enumerate() {
                match &expansion.unsplit {
                    Some(unsplit) if position > 0 => in_zsh.push(unsplit.clone()),
                    _ => in_zsh.extend(expansion.words.iter().cloned()),
                }
            }
            after.success.extend(self.run(&in_zsh, input.setting(&at)).success);
        }
        self.shell.may_be_posix = was_posix;
        self.note_effects(words, &mut state);
        if self.shell.functions_change_folder && words.iter().any(|word| self.shell.functions.contains(&word.text)) {
            after.success.insert(None);
            after.failure.insert(None);
        }
        let moved = |folders: Folders| {
            let mut state = state.clone();
            if folders != *at {
                state.folders = Rc::new(folders);
            }
            state
        };
        StatesAfter { success: moved(after.success), failure: moved(after.failure) }
    }

    fn with_derived_name<T>(&mut self, has_derived_name: bool, judge: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.shell.has_derived_name;
        self.shell.has_derived_name |= has_derived_name;
        let result = judge(self);
        self.shell.has_derived_name = before;
        result
    }

    pub(super) fn redirect_all(&mut self, script: &Script, redirects: Option<&RedirectList>, state: &mut BranchState) {
        for redirect in redirects.iter().flat_map(|list| &list.0) {
            self.redirect(script, redirect, state, &mut CommandInput::default());
        }
    }

    fn redirect(&mut self, script: &Script, redirect: &IoRedirect, state: &mut BranchState, input: &mut CommandInput) {
        let (descriptor, text) = match redirect {
            IoRedirect::OutputAndError(target, _) => {
                return self.open(script, &target.value, &[Access::Write], false, state);
            }
            IoRedirect::File(descriptor, kind, Filename(target) | Duplicate(target)) => {
                let accesses: &[_] = match kind {
                    IoFileRedirectKind::Read | IoFileRedirectKind::DuplicateInput => &[Access::Read],
                    IoFileRedirectKind::ReadAndWrite => &[Access::Read, Access::Write],
                    _ => &[Access::Write],
                };
                let duplicates =
                    matches!(kind, IoFileRedirectKind::DuplicateInput | IoFileRedirectKind::DuplicateOutput);
                self.open(script, &target.value, accesses, duplicates, state);
                if !accesses.contains(&Access::Read) && *descriptor != Some(0) {
                    return;
                }
                (descriptor, None)
            }
            // The grammar adds this one for `|&`.
            IoRedirect::File(_, _, Fd(_)) => return,
            IoRedirect::File(_, _, ProcessSubstitution(..)) => return self.unreadable("<("),
            IoRedirect::HereDocument(descriptor, document) => {
                let Some(word) = self.source_word(script, &document.doc.value) else { return };
                let pieces = self.pieces(&word.parts, &word.source, state);
                (descriptor, self.text(&pieces))
            }
            IoRedirect::HereString(descriptor, word) => {
                let Some(word) = self.source_word(script, &word.value) else { return };
                let text = self.value(word, state).and_then(ShellValue::into_text);
                let text = text.filter(|text| word.target.is_none() && self.step(text.len() / BYTES_PER_STEP));
                (descriptor, text.map(|text| format!("{text}\n").into()))
            }
        };
        let text = text.filter(|_| descriptor.is_none_or(|number| number == 0));
        *input = CommandInput { is_given: true, is_pipe: false, text };
    }

    fn open(&mut self, script: &Script, target: &str, accesses: &[Access], duplicates: bool, state: &mut BranchState) {
        let Some(word) = self.source_word(script, target) else { return };
        let expansion = self.expand(word, state);
        for target in expansion.words.iter().chain(&expansion.unsplit) {
            if duplicates {
                let number = target.text.strip_suffix('-').unwrap_or(&target.text);
                if number.bytes().all(|byte| byte.is_ascii_digit()) {
                    continue;
                }
                // Bash expands the file name after `>&` a second time.
                let is_plain =
                    |name: &str| name.chars().all(|letter| letter.is_alphanumeric() || "/._-".contains(letter));
                if !target.as_plain().is_some_and(is_plain) {
                    self.unreadable(&word.source);
                }
            }
            self.with_derived_name(expansion.has_derived_name, |reader| reader.touch(accesses, target, &state.folders));
            if target.kind == WordKind::Dynamic {
                self.mark_unknown_target(target);
            }
        }
    }
}

fn only_gives_input(redirect: &IoRedirect) -> bool {
    use IoRedirect::{File, HereDocument, HereString};
    matches!(redirect, File(None, IoFileRedirectKind::Read, _) | HereDocument(None, _) | HereString(None, _))
}
