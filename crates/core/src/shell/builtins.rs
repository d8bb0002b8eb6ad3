//! What assignments and the shell's own commands do to its variables.

use super::CommandAnalyzer;
use super::braces::MAX_CHOICES;
use super::fields::WordPiece;
use super::parser::{BYTES_PER_STEP, SourcePart, SourceWord, is_name};
use super::variables::{BranchState, ShellValue, is_owned_by_the_shell};
use super::word::{Word, WordKind};

/// Bash reads the assignments after these as assignments, and splits nothing in them.
pub(crate) const DECLARATIONS: [&str; 6] = ["export", "declare", "typeset", "local", "readonly", "unset"];

/// Commands of Bash and zsh that run text, set variables, or change what later commands mean.
const UNFOLLOWED: &str = ". - alias autoload bind builtin caller command compgen complete disable emulate enable eval \
    fc float foreach getln getopts hash history integer jobs let logout mapfile nocorrect noglob print r readarray \
    repeat setopt shopt source suspend time trap unalias unsetopt vared zformat zmodload zparseopts zstyle";

impl CommandAnalyzer<'_> {
    /// Judges `NAME=value`. Unless it `lasts`, the variable is unknown from here on.
    pub(super) fn set_variable(
        &mut self,
        word: &SourceWord,
        value: Option<ShellValue>,
        lasts: bool,
        state: &mut BranchState,
    ) {
        let Some(target) = &word.target else { return };
        let value = match (value, self.variable(&target.name, state)) {
            (value, _) if !target.appends => value,
            (Some(ShellValue::Text(end)), Some(ShellValue::Text(start))) => {
                self.text(&[WordPiece::Quoted(start), WordPiece::Quoted(end)]).map(ShellValue::Text)
            }
            _ => None,
        };
        let shown = match &value {
            Some(ShellValue::Text(text)) if self.step(text.len() / BYTES_PER_STEP) => Word::plain(text),
            Some(ShellValue::Match { pattern, .. }) => Word { text: pattern.to_string(), kind: WordKind::Pattern },
            _ => Word::dynamic(""),
        };
        self.assign(&target.name, Some(&shown), &state.folders);
        if is_owned_by_the_shell(&target.name) {
            // It may be read-only, which is an error.
            self.shell.may_jump_from(state);
        }
        state.set(&target.name, value.filter(|_| lasts));
        if self.shell.has_array && self.shell.declares_unknown_value {
            self.unreadable(&word.source);
        }
    }

    /// `export`, `unset` and their kin. With an option, or a name that is not written out, they are unreadable.
    pub(super) fn declare(&mut self, keyword: &str, words: &[&SourceWord], lasts: bool, state: &mut BranchState) {
        // All the words are expanded before the first is assigned.
        let values: Vec<_> = words.iter().map(|word| self.value(word, state)).collect();
        for (word, value) in words.iter().zip(values) {
            if let Some(name) = word.as_bare().filter(|name| is_name(name)) {
                self.assign(name, None, &state.folders);
                if keyword != "export" {
                    state.set(name, None);
                }
                continue;
            }
            let Some(target) = word.target.as_ref().filter(|_| keyword != "unset") else {
                self.unreadable(&format!("{keyword} {}", word.source));
                continue;
            };
            let has_braces = word.parts.iter().any(|part| matches!(part, SourcePart::Bare(text) if text.contains('{')));
            let value = value.filter(|_| !has_braces);
            let may_be_a_list = match &value {
                Some(ShellValue::Text(text)) => text.starts_with('('),
                Some(ShellValue::Number | ShellValue::Array(_)) => false,
                Some(ShellValue::Match { .. }) | None => !matches!(word.parts.as_slice(), [SourcePart::Array(_)]),
            };
            if may_be_a_list && keyword != "export" {
                self.shell.declares_unknown_value = true;
                self.shell.has_array |= is_owned_by_the_shell(&target.name);
            }
            if has_braces {
                self.expand(word, state);
            }
            // Outside a function `local` assigns nothing, and `sh` lacks the others.
            let assigns = keyword == "export" || (!self.shell.may_be_posix && keyword != "local");
            self.set_variable(word, value, lasts && assigns, state);
        }
        self.shell.is_opaque |= keyword == "readonly";
    }

    /// Forgets what a command may have changed.
    pub(super) fn note_effects(&mut self, words: &[Word], state: &mut BranchState) {
        let Some((first, arguments)) = words.split_first() else { return };
        let plain: Option<Vec<_>> = arguments.iter().map(Word::as_plain).collect();
        let is_followed = match (first.as_plain(), plain) {
            (None, _) => false,
            (Some("read"), Some(names)) => {
                for name in &names {
                    state.set(name, None);
                }
                names.iter().all(|name| *name == "-r" || is_name(name))
            }
            (Some("set"), Some(options)) => options.iter().all(|option| is_harmless_setting(option)),
            (Some("wait" | "jobs"), Some(arguments)) => arguments.iter().all(|argument| !argument.starts_with('-')),
            (Some("read" | "set" | "wait"), None) => false,
            (Some("printf"), _) => arguments.first().and_then(Word::as_plain).is_some_and(only_prints),
            (Some("command"), _) => matches!(arguments.first().and_then(Word::as_plain), Some("-v" | "-V")),
            (Some(name @ ("break" | "continue" | "exit" | "return" | "shift")), _) => {
                // Too many arguments are an error that ends the line.
                let may_fail = arguments.len() > 1 || arguments.iter().any(|word| word.kind != WordKind::Plain);
                if may_fail || matches!(name, "break" | "continue") {
                    self.shell.may_jump_from(state);
                }
                true
            }
            (Some(name), _) => !DECLARATIONS.contains(&name) && !UNFOLLOWED.split(' ').any(|other| other == name),
        };
        self.shell.is_opaque |= !is_followed;
        if stores_a_number(words) {
            self.unreadable(&first.text);
        }
    }
}

fn is_harmless_setting(option: &str) -> bool {
    matches!(option, "pipefail" | "errexit" | "nounset" | "xtrace") || has_only_harmless_flags(option)
}

pub(super) fn has_only_harmless_flags(option: &str) -> bool {
    option.chars().all(|letter| "-+aeuxo".contains(letter))
}

/// Whether `printf` with this first argument sets no variable.
fn only_prints(format: &str) -> bool {
    !format.starts_with('-') && !has_count_conversion(format)
}

fn has_count_conversion(format: &str) -> bool {
    let is_conversion = |letter: &char| !"0123456789#'-+ .*hjlLtz".contains(*letter);
    format.replace("%%", "").split('%').skip(1).any(|rest| rest.chars().find(is_conversion) == Some('n'))
}

/// A command's words, without those before it that still leave it to the shell itself.
pub(crate) fn without_wrappers(words: &[Word]) -> impl Iterator<Item = &Word> {
    words.iter().skip_while(|word| matches!(word.text.as_str(), "command" | "builtin" | "time" | "--" | "-p"))
}

/// `printf %n NAME` and `wait -p NAME` store a number in any variable, even in `PATH`.
fn stores_a_number(words: &[Word]) -> bool {
    let mut texts = without_wrappers(words).map(|word| word.text.as_str());
    match texts.next() {
        Some("printf") => texts.find(|text| *text != "--").is_some_and(has_count_conversion),
        Some("wait") => texts.any(|text| text.starts_with('-') && text.contains('p')),
        _ => false,
    }
}

/// What `$(…)` makes of a command's output, for the few commands whose text tells that.
pub(crate) fn known_output(words: &[Word], input: Option<&str>, state: &BranchState) -> Option<ShellValue> {
    let words: Vec<_> = words.iter().map(Word::as_plain).collect::<Option<_>>()?;
    let text = |text: &str| ShellValue::Text(text.trim_end_matches('\n').into());
    let count = |first: &str, last: &str| {
        let (first, last) = (first.parse::<u16>().ok()?, last.parse::<u16>().ok()?);
        let numbers = (usize::from(last.checked_sub(first)?) < MAX_CHOICES).then_some(first..=last)?;
        Some(text(&numbers.map(|number| format!("{number}\n")).collect::<String>()))
    };
    match words.as_slice() {
        ["cat"] | ["cat", "-"] => input.map(text),
        ["pwd"] => state.folder().map(text),
        ["seq", last] => count("1", last),
        ["seq", first, last] => count(first, last),
        ["wc", "-l" | "-w" | "-c"] | ["date", "+%s"] | ["id", "-u" | "-g"] | ["nproc"] => Some(ShellValue::Number),
        _ => None,
    }
}
