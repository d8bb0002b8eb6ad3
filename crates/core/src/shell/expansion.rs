//! From a word as it is written to the arguments that a program gets. The commands inside it are judged on the way.

use std::rc::Rc;

use brush_parser::ast::{Command, CompoundListItem, SeparatorOperator};

use super::fields::{Fields, WordPiece, text_of, unsplit_path, with_home};
use super::parser::{BYTES_PER_STEP, ParameterExpansion, Script, SourcePart, SourceWord, is_name};
use super::variables::{BranchState, ShellValue};
use super::word::Word;
use super::{CommandAnalyzer, MAX_COMMAND_BYTES, braces};
use crate::text::matches_stars;

/// The longest value, and the longest pattern, for which `${name%pattern}` and its kin are worked out.
const MAX_TRIMMED_BYTES: usize = 256;

/// The result of expanding one written word.
#[derive(Default)]
pub(crate) struct Expansion {
    pub words: Vec<Word>,
    /// What zsh has in their place, where that may be another file.
    pub unsplit: Option<Word>,
    /// See [`Fields::has_derived_name`].
    pub has_derived_name: bool,
    /// Whether it holds unknown text outside quotes, which can become any number of arguments.
    pub may_split: bool,
    /// Whether all that is unknown in it are numbers and names that a pattern matched.
    pub is_printable: bool,
    pub is_number: bool,
    /// Whether it holds a name that a pattern matched, so that a pattern among its words stands for one argument.
    pub has_match: bool,
}

impl CommandAnalyzer<'_> {
    pub(super) fn expand(&mut self, word: &SourceWord, state: &mut BranchState) -> Expansion {
        let SourceWord { source, parts, target } = word;
        let mut pieces = Vec::new();
        if let Some(target) = target {
            let operator = if target.appends { "+=" } else { "=" };
            pieces.extend(target.name.chars().chain(operator.chars()).map(WordPiece::Bare));
        }
        let value_start = target.as_ref().map(|_| pieces.len());
        pieces.extend(self.pieces(parts, source, state));
        let mut expansion = summary(&pieces);
        if let ([SourcePart::Process(_)], None) = (parts.as_slice(), target) {
            return Expansion { words: vec![Word::plain("/dev/stdin")], ..Expansion::default() };
        }
        if self.add_words(pieces, value_start, source, state, &mut expansion).is_none() {
            expansion.words = vec![Word::dynamic(source)];
        }
        self.step(expansion.words.len() + source.len() / BYTES_PER_STEP);
        expansion
    }

    fn add_words(
        &mut self,
        pieces: Vec<WordPiece>,
        mut value_start: Option<usize>,
        source: &str,
        state: &BranchState,
        expansion: &mut Expansion,
    ) -> Option<()> {
        let mut choices = vec![pieces];
        if let [pieces] = choices.as_slice()
            && braces::may_expand(pieces)
        {
            if braces::may_make_syntax(pieces) {
                self.unreadable(source);
            }
            let was_printable = std::mem::take(&mut expansion.is_printable);
            let may_split = std::mem::replace(&mut expansion.may_split, true);
            choices = braces::expand(pieces, &mut |work| self.step(1 + work / BYTES_PER_STEP))?;
            (expansion.is_printable, expansion.may_split) = (was_printable, may_split);
            value_start = value_start.filter(|_| choices.len() == 1);
        }
        let is_only_choice = choices.len() == 1;
        for pieces in choices {
            self.step(pieces.iter().map(WordPiece::len).sum::<usize>() / BYTES_PER_STEP).then_some(())?;
            let pieces = with_home(pieces, self.home, value_start);
            let fields = Fields::of(&pieces, &state.folders)?;
            expansion.unsplit = unsplit_path(&pieces);
            if expansion.unsplit.is_some() && !is_only_choice {
                return None;
            }
            expansion.has_derived_name |= fields.has_derived_name;
            expansion.words.extend(fields.words);
        }
        Some(())
    }

    /// The value of an assignment or a here-string, in which nothing is split or matched.
    pub(super) fn value(&mut self, word: &SourceWord, state: &mut BranchState) -> Option<ShellValue> {
        if let [SourcePart::Array(elements)] = word.parts.as_slice() {
            return self.array(elements, state);
        }
        let mut pieces = with_home(self.pieces(&word.parts, &word.source, state), self.home, Some(0));
        pieces.retain(|piece| !piece.is_empty());
        match pieces.as_slice() {
            [WordPiece::Expanded { value, .. }] => value.clone().filter(|value| !matches!(value, ShellValue::Array(_))),
            _ => self.text(&pieces).map(ShellValue::Text),
        }
    }

    /// Joins the pieces, and counts that work.
    pub(super) fn text(&mut self, pieces: &[WordPiece]) -> Option<Rc<str>> {
        let length: usize = pieces.iter().map(WordPiece::len).sum();
        (length <= MAX_COMMAND_BYTES && self.step(length / BYTES_PER_STEP)).then(|| text_of(pieces))?.map(Rc::from)
    }

    fn array(&mut self, elements: &[SourceWord], state: &mut BranchState) -> Option<ShellValue> {
        self.shell.has_array = true;
        let expansions: Vec<_> = elements.iter().map(|element| self.expand(element, state)).collect();
        let words = expansions.iter().flat_map(|expansion| &expansion.words);
        let differs_in_zsh = expansions.iter().any(|expansion| expansion.unsplit.is_some());
        if words.clone().count() > braces::MAX_CHOICES || differs_in_zsh {
            return None;
        }
        words.map(|word| word.as_plain().map(Rc::from)).collect::<Option<_>>().map(ShellValue::Array)
    }

    /// Judges the commands in these parts, and puts in the values that are known.
    pub(super) fn pieces(&mut self, parts: &[SourcePart], source: &str, state: &mut BranchState) -> Vec<WordPiece> {
        let mut pieces = Vec::new();
        self.step(parts.len() / 8);
        for part in parts {
            let work = match part {
                SourcePart::Bare(text) | SourcePart::Quoted(text) => text.len() / BYTES_PER_STEP,
                _ => 1,
            };
            if !self.step(work) {
                return vec![WordPiece::expanded(None, false)];
            }
            match part {
                SourcePart::Bare(text) => pieces.extend(text.chars().map(WordPiece::Bare)),
                SourcePart::Quoted(text) => pieces.push(WordPiece::Quoted(text.as_str().into())),
                _ => pieces.push(self.expanded(part, source, state)),
            }
        }
        pieces
    }

    fn expanded(&mut self, part: &SourcePart, source: &str, state: &mut BranchState) -> WordPiece {
        match part {
            SourcePart::Parameter(parameter) => {
                let value = self.parameter(parameter, source, state);
                let is_list = parameter.name == "@" || parameter.subscript.as_deref() == Some("@");
                let is_quoted = parameter.is_quoted && (value.is_some() || !is_list);
                return WordPiece::Expanded { value, is_quoted, is_open: !parameter.is_braced && !parameter.is_quoted };
            }
            SourcePart::Command { script, is_quoted } => {
                return WordPiece::expanded(self.substitute(script, source, state), *is_quoted);
            }
            SourcePart::Arithmetic(parts) => {
                let pieces = self.pieces(parts, source, state);
                self.evaluate(&pieces, source, state);
                return WordPiece::expanded(Some(ShellValue::Number), true);
            }
            SourcePart::Process(script) => drop(self.substitute(script, source, state)),
            SourcePart::Array(elements) => drop(self.array(elements, state)),
            SourcePart::Condition(words) => self.condition(words, state),
            SourcePart::Unreadable => self.unreadable(source),
            SourcePart::Bare(_) | SourcePart::Quoted(_) | SourcePart::Unknown => {}
        }
        WordPiece::expanded(None, false)
    }

    /// Judges a substitution, and gives what is known of its output.
    fn substitute(&mut self, script: &Script, source: &str, state: &BranchState) -> Option<ShellValue> {
        self.in_subshell(|reader| drop(reader.lines(script, source, state.clone())));
        self.shell.output.take().filter(|_| is_one_pipeline(script))
    }

    fn parameter(&mut self, written: &ParameterExpansion, source: &str, state: &mut BranchState) -> Option<ShellValue> {
        let ParameterExpansion { name, subscript, operator, operand, .. } = written;
        let current = match (self.variable(name, state), subscript.as_deref()) {
            (Some(ShellValue::Array(texts)), Some("@")) => Some(ShellValue::Array(texts)),
            (Some(ShellValue::Array(_)), None) | (_, Some("@" | "*")) => None,
            (value, None) => value,
            (_, Some(index)) => {
                self.evaluate(&[WordPiece::Quoted(index.into())], source, state);
                None
            }
        };
        // The operand is not always expanded, so what it assigns may or may not hold.
        let mut after = state.clone();
        let operand = self.pieces(operand, source, &mut after);
        *state = after.join(state);
        let value = match (*operator, current) {
            ("", current) => return current,
            ("length", _) => return Some(ShellValue::Number),
            (":", _) => {
                self.evaluate(&operand, source, state);
                None
            }
            ("=" | ":=", _) => {
                if is_name(name) {
                    self.assign(name, None, &state.folders);
                }
                state.set(name, None);
                None
            }
            (":-" | "-" | ":?" | "?", Some(ShellValue::Text(text))) if !text.is_empty() => Some(ShellValue::Text(text)),
            ("#" | "##" | "%" | "%%", Some(ShellValue::Text(text))) => {
                let trimmed = self.step(text.len() / 8).then(|| trim(&text, operator, &operand)).flatten();
                trimmed.map(|text| ShellValue::Text(text.into()))
            }
            _ => None,
        };
        if value.is_none() && !matches!(*operator, ":-" | "-" | ":+" | "+") {
            self.shell.may_jump_from(state);
        }
        value
    }
}

/// What can be said of a word even if its text is not known.
fn summary(pieces: &[WordPiece]) -> Expansion {
    let mut expansion = Expansion { is_printable: true, is_number: true, ..Expansion::default() };
    for piece in pieces.iter().filter(|piece| !piece.is_empty()) {
        expansion.is_number &= matches!(piece, WordPiece::Expanded { value: Some(ShellValue::Number), .. });
        if let WordPiece::Expanded { value, is_quoted, .. } = piece {
            expansion.is_printable &= value.is_some();
            expansion.has_match |= matches!(value, Some(ShellValue::Match { .. }));
            expansion.may_split |= !is_quoted && !value.as_ref().is_some_and(ShellValue::is_numeric);
        }
    }
    expansion
}

/// Whether all its output is that of the simple command at its end.
fn is_one_pipeline(script: &Script) -> bool {
    let [line] = script.lines.as_slice() else { return false };
    let [CompoundListItem(list, SeparatorOperator::Sequence)] = line.0.as_slice() else { return false };
    list.additional.is_empty() && matches!(list.first.seq.last(), Some(Command::Simple(_))) && !script.is_cut
}

/// `${text#pattern}` and its kin, for a pattern whose only wildcard is `*`.
fn trim<'a>(text: &'a str, operator: &str, operand: &[WordPiece]) -> Option<&'a str> {
    let pattern: String = operand.iter().map(WordPiece::as_bare).collect::<Option<_>>()?;
    if pattern.contains(['?', '[', '(', '~']) || text.len().max(pattern.len()) > MAX_TRIMMED_BYTES || !text.is_ascii() {
        return None;
    }
    let is_prefix = operator.starts_with('#');
    let mut kept = (0..=text.len()).filter_map(|position| {
        let (start, end) = text.split_at_checked(position)?;
        let (removed, kept) = if is_prefix { (start, end) } else { (end, start) };
        matches_stars(&pattern, removed).then_some(kept)
    });
    Some(if matches!(operator, "#" | "%%") { kept.next() } else { kept.next_back() }.unwrap_or(text))
}
