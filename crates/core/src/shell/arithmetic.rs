//! Arithmetic and tests. Bash evaluates a variable's text there, and the subscript in `a[$(command)]` runs a command.

use super::CommandAnalyzer;
use super::expansion::Expansion;
use super::fields::WordPiece;
use super::parser::{SourceWord, is_name, is_name_char};
use super::variables::{BranchState, ShellValue, is_number};
use super::word::{Word, WordKind};

/// Stands for some integer. A name with it is no variable that is known.
const SOME_NUMBER: char = '@';

impl CommandAnalyzer<'_> {
    /// An expression is readable if it holds only numbers, operators, and variables that are known to hold numbers.
    pub(super) fn evaluate(&mut self, pieces: &[WordPiece], source: &str, state: &mut BranchState) {
        let Some(text) = expression_text(pieces) else { return self.unreadable(source) };
        let assigns = ["=", "++", "--"].iter().any(|operator| text.contains(operator));
        for token in text.split(|letter| !is_name_char(letter) && letter != SOME_NUMBER) {
            if token.trim_start_matches(SOME_NUMBER).chars().next().is_none_or(|first| first.is_ascii_digit()) {
                continue;
            }
            if !self.step(1) || !self.variable(token, state).is_some_and(|value| value.is_numeric()) {
                return self.unreadable(source);
            }
            if assigns {
                state.set(token, Some(ShellValue::Number));
            }
        }
        self.shell.may_jump_from(state);
    }

    /// The head of a `for ((…))`, which may start by giving a variable its first number.
    pub(super) fn start_counting(&mut self, pieces: &[WordPiece], source: &str, state: &mut BranchState) {
        let text = expression_text(pieces).unwrap_or_default();
        let first = text.split([',', ';']).next().unwrap_or_default();
        let (name, number) = first.split_once('=').unwrap_or_default();
        let (name, number) = (name.trim_ascii(), number.trim_ascii());
        if is_name(name) && number.parse::<i64>().is_ok_and(|parsed| parsed.to_string() == number) {
            self.assign(name, Some(&Word::plain(number)), &state.folders);
            state.set(name, Some(ShellValue::Number));
        }
        self.evaluate(pieces, source, state);
    }

    /// The words of `[[ … ]]`.
    pub(super) fn condition(&mut self, words: &[SourceWord], state: &mut BranchState) {
        let bare = |position: Option<usize>| words.get(position?)?.as_bare();
        for (position, word) in words.iter().enumerate() {
            // `&&` and `||` can skip a word, with all that it assigns.
            let mut after = state.clone();
            let pieces = self.pieces(&word.parts, &word.source, &mut after);
            let (previous, next) = (bare(position.checked_sub(1)), bare(Some(position + 1)));
            let compares = |operator| matches!(operator, Some("-eq" | "-ne" | "-lt" | "-le" | "-gt" | "-ge"));
            if compares(previous) || compares(next) {
                if word.target.is_some() || word.source.starts_with('~') {
                    self.unreadable(&word.source);
                }
                self.evaluate(&pieces, &word.source, &mut after);
            }
            if previous == Some("-v") && !word.as_bare().is_some_and(is_name) {
                self.unreadable(&word.source);
            }
            *state = after.join(state);
        }
    }
}

fn expression_text(pieces: &[WordPiece]) -> Option<String> {
    let mut expression = String::new();
    for piece in pieces {
        match piece {
            WordPiece::Bare(letter) => expression.push(*letter),
            WordPiece::Quoted(text) => expression += text,
            WordPiece::Expanded { value: Some(ShellValue::Text(text)), .. } if is_number(text) => expression += text,
            WordPiece::Expanded { value: Some(ShellValue::Number), .. } => expression.push(SOME_NUMBER),
            WordPiece::Expanded { .. } => return None,
        }
    }
    let is_plain = |letter: char| is_name_char(letter) || " \t\n+-*/%<>=!&|^~?:,;()@".contains(letter);
    expression.chars().all(is_plain).then_some(expression)
}

/// Whether the arguments of `[` could hold `-v` and then a name with a subscript.
pub(crate) fn may_test_a_subscript(arguments: &[Expansion]) -> bool {
    let mut may_follow_v = false;
    for argument in arguments.iter().filter(|argument| !argument.is_number) {
        for word in &argument.words {
            let is_open = match word.kind {
                WordKind::Plain => false,
                WordKind::Pattern => !word.text.contains(['/', '.']),
                WordKind::Dynamic => true,
            };
            let may_be_several =
                is_open && (argument.may_split || (word.kind == WordKind::Pattern && !argument.has_match));
            if may_be_several || (may_follow_v && (word.kind != WordKind::Plain || word.text.contains('['))) {
                return true;
            }
            may_follow_v = is_open || word.text == "-v";
        }
    }
    false
}
