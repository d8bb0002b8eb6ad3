//! Parses a command as Bash, within a budget. Work is counted, not timed, so a command is always judged alike.
//!
//! The grammar is brush-parser's. Its tokenizer and word parser are not used: they differ from Bash on where a
//! substitution or a here-document ends, recurse and backtrack without a limit, and keep their input in global caches.
//! So the grammar is given keywords and operators, and for each word a stand-in that indexes [`Script::words`].

use brush_parser::ast::CompoundList;
use brush_parser::{ParserOptions, parse_tokens};

use super::lexer::{Lexer, LexerBudget};
use super::tokens::Tokenizer;

/// How many bytes of text cost one step.
pub(crate) const BYTES_PER_STEP: usize = 64;

/// A whole command, or the inside of a substitution.
#[derive(Default)]
pub(crate) struct Script {
    /// Bash reads and runs one of these at a time. A compound command makes one line, however many it is written on.
    pub lines: Vec<CompoundList>,
    pub words: Vec<SourceWord>,
    /// Whether the text after the last line could not be parsed.
    pub is_cut: bool,
}

/// A word as it is written.
#[derive(Default)]
pub(crate) struct SourceWord {
    pub source: String,
    pub parts: Vec<SourcePart>,
    /// What stands before the parts, if the word starts with `NAME=` or `NAME+=`.
    pub target: Option<AssignmentTarget>,
}

/// The `NAME=` or `NAME+=` at the start of an assignment.
pub(crate) struct AssignmentTarget {
    pub name: String,
    pub appends: bool,
}

/// One part of a written word: text, or an expansion.
pub(crate) enum SourcePart {
    /// Text outside quotes, in which braces, `~` and wildcards have a meaning.
    Bare(String),
    Quoted(String),
    Parameter(ParameterExpansion),
    /// `$(…)` or backquotes.
    Command {
        script: Script,
        is_quoted: bool,
    },
    /// `<(…)` or `>(…)`.
    Process(Script),
    Arithmetic(Vec<SourcePart>),
    /// The `(…)` of an assignment.
    Array(Vec<SourceWord>),
    /// The words of `[[ … ]]`.
    Condition(Vec<SourceWord>),
    /// Text that runs nothing, and whose value depends on the shell or its locale.
    Unknown,
    /// Text that may run anything.
    Unreadable,
}

/// A `$name` or `${…}` in a word.
#[derive(Default)]
pub(crate) struct ParameterExpansion {
    pub name: String,
    pub subscript: Option<String>,
    /// As in `${name:-operand}`. It is empty for a plain reference, and `length` for `${#name}`.
    pub operator: &'static str,
    pub operand: Vec<SourcePart>,
    pub is_braced: bool,
    pub is_quoted: bool,
}

/// A parsed command, with what it cost to parse.
pub(crate) struct ParsedScript {
    pub script: Script,
    pub steps: usize,
    /// Whether a plain POSIX shell could find other commands in it.
    pub needs_bash: bool,
}

pub(crate) fn parse(source: &str, max_steps: usize) -> ParsedScript {
    let mut progress = LexerBudget { work: 0, budget: (max_steps + 1) * BYTES_PER_STEP, needs_bash: false };
    let script = Lexer::new(source, &mut progress, 0).script(false);
    ParsedScript { script, steps: progress.work / BYTES_PER_STEP, needs_bash: progress.needs_bash }
}

impl Lexer<'_> {
    /// Parses to the end of the text, or past the `)` that ends a substitution.
    pub(crate) fn script(&mut self, is_substitution: bool) -> Script {
        let mut tokenizer = Tokenizer::new(self, is_substitution);
        let mut lines = Vec::new();
        let is_cut = loop {
            let Some(line) = tokenizer.line() else { break true };
            if !line.tokens.is_empty() {
                let Ok(program) = parse_tokens(&line.tokens, &ParserOptions::default()) else { break true };
                lines.extend(program.complete_commands);
            }
            if line.is_last {
                break false;
            }
        };
        Script { lines, words: tokenizer.words, is_cut }
    }
}

impl Script {
    /// The word that a stand-in in the syntax tree stands for.
    pub(crate) fn word(&self, stand_in: &str) -> Option<&SourceWord> {
        self.words.get(stand_in.strip_prefix('_')?.trim_end_matches('=').parse::<usize>().ok()?)
    }
}

pub(crate) fn stand_in(index: usize, is_assignment: bool) -> String {
    format!("_{index}{}", if is_assignment { "=" } else { "" })
}

impl SourceWord {
    pub(crate) fn of(source: &str, parts: Vec<SourcePart>) -> Self {
        Self { source: source.to_owned(), parts, target: None }
    }

    /// Its text, if it has no quotes and no expansions.
    pub(crate) fn as_bare(&self) -> Option<&str> {
        match self.parts.as_slice() {
            [SourcePart::Bare(text)] if self.target.is_none() => Some(text),
            _ => None,
        }
    }
}

pub(crate) fn is_name_char(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// Whether a variable can have this name.
pub(crate) fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.chars().all(is_name_char)
}
