//! The last steps of expanding a word: `~`, word splitting, and telling patterns from plain text.

use std::rc::Rc;

use super::Folders;
use super::parser::is_name_char;
use super::variables::ShellValue;
use super::word::{Word, WordKind};

/// A part of a word, with the value of its expansion put in.
#[derive(Clone)]
pub(crate) enum WordPiece {
    Bare(char),
    Quoted(Rc<str>),
    /// `is_open` is for `$name` without braces, which takes in any letters that come to stand after it.
    Expanded {
        value: Option<ShellValue>,
        is_quoted: bool,
        is_open: bool,
    },
}

impl WordPiece {
    pub(crate) fn expanded(value: Option<ShellValue>, is_quoted: bool) -> Self {
        Self::Expanded { value, is_quoted, is_open: false }
    }

    pub(crate) fn as_bare(&self) -> Option<char> {
        if let Self::Bare(letter) = self { Some(*letter) } else { None }
    }

    pub(crate) fn is_bare(&self, letter: char) -> bool {
        self.as_bare() == Some(letter)
    }

    pub(crate) fn is_empty(&self) -> bool {
        matches!(self, Self::Quoted(text) if text.is_empty())
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Quoted(text) | Self::Expanded { value: Some(ShellValue::Text(text)), .. } => text.len(),
            Self::Expanded { value: Some(ShellValue::Match { pattern, .. }), .. } => pattern.len(),
            Self::Expanded { value: Some(ShellValue::Array(texts)), .. } => {
                texts.iter().map(|text| text.len() + 1).sum()
            }
            _ => 1,
        }
    }
}

/// The pieces as one text, as an assignment or a here-document has them.
pub(crate) fn text_of(pieces: &[WordPiece]) -> Option<String> {
    let mut whole = String::new();
    for piece in pieces {
        match piece {
            WordPiece::Bare(letter) => whole.push(*letter),
            WordPiece::Quoted(text) | WordPiece::Expanded { value: Some(ShellValue::Text(text)), .. } => whole += text,
            WordPiece::Expanded { .. } => return None,
        }
    }
    Some(whole)
}

/// Puts the home folder in for `~` at the start of a word, and after the `=` or a `:` of an assignment.
pub(crate) fn with_home(pieces: Vec<WordPiece>, home: Option<&str>, value_start: Option<usize>) -> Vec<WordPiece> {
    // Bash leaves the `~` of `--file=~/a`, and programs often expand it themselves.
    let is_long_option = pieces.iter().take(2).filter(|piece| piece.is_bare('-')).count() == 2;
    let option_value = pieces.iter().position(|piece| piece.is_bare('=')).filter(|_| is_long_option).map(|at| at + 1);
    let mut replaced = pieces.clone();
    for (position, piece) in replaced.iter_mut().enumerate().filter(|(_, piece)| piece.is_bare('~')) {
        let follows_colon = position > 0 && pieces.get(position - 1).is_some_and(|last| last.is_bare(':'));
        let starts = [Some(0), value_start, option_value].contains(&Some(position));
        if starts || (follows_colon && value_start.is_some()) {
            let is_own = match pieces.get(position + 1) {
                None | Some(WordPiece::Bare('/')) => true,
                Some(next) => next.is_bare(':') && value_start.is_some(),
            };
            *piece = WordPiece::expanded(home.filter(|_| is_own).map(|home| ShellValue::Text(home.into())), true);
        }
    }
    replaced
}

/// The arguments that a word gives.
#[derive(Default)]
pub(crate) struct Fields {
    pub words: Vec<Word>,
    /// Whether a pattern among them was made from a matched name, so that it can name a file that does not exist yet.
    pub has_derived_name: bool,
    text: String,
    is_started: bool,
    is_pattern: bool,
    has_open_bracket: bool,
}

impl Fields {
    /// `None` if the pieces do not fix them.
    pub(crate) fn of(pieces: &[WordPiece], at: &Folders) -> Option<Self> {
        let mut fields = Self::default();
        // After a `$` that starts no expansion, Bash may not split the word.
        let has_dollar = pieces.iter().any(|piece| piece.is_bare('$'));
        for (position, piece) in pieces.iter().enumerate() {
            let (value, is_quoted) = match piece {
                WordPiece::Bare(letter) => {
                    fields.push_unquoted(*letter);
                    continue;
                }
                WordPiece::Quoted(text) => {
                    fields.push_quoted(text);
                    continue;
                }
                WordPiece::Expanded { is_open: true, .. }
                    if pieces.get(position + 1).and_then(WordPiece::as_bare).is_some_and(is_name_char) =>
                {
                    return None;
                }
                WordPiece::Expanded { value, is_quoted, .. } => (value.as_ref()?, *is_quoted),
            };
            match value {
                ShellValue::Text(text) if is_quoted => fields.push_quoted(text),
                ShellValue::Text(text) if !has_dollar => fields.push_split(text)?,
                ShellValue::Array(texts) if is_quoted && !has_dollar && !texts.is_empty() => {
                    for (index, text) in texts.iter().enumerate() {
                        if index > 0 {
                            fields.finish();
                        }
                        fields.push_quoted(text);
                    }
                }
                // Outside quotes the name would be split, and `a .env b.py` is a name that `*.py` matches.
                ShellValue::Match { pattern, folders } if is_quoted => {
                    let before = text_of(pieces.get(..position)?)?;
                    let after = text_of(pieces.get(position + 1..)?)?;
                    let is_path = (before.is_empty() || before.ends_with('/'))
                        && !before.starts_with('-')
                        && !format!("{before}{after}").contains([':', '@', '=', '*', '?', '[', ' ', '\t', '\n']);
                    is_path.then_some(())?;
                    let is_same_name = before.is_empty() && (after.is_empty() || after.starts_with('/'));
                    fields.has_derived_name |= !is_same_name || **folders != *at;
                    fields.push_quoted(pattern);
                    fields.is_pattern = true;
                }
                _ => return None,
            }
        }
        fields.finish();
        Some(fields)
    }

    fn push_quoted(&mut self, text: &str) {
        self.text += text;
        self.is_started = true;
    }

    fn push_unquoted(&mut self, letter: char) {
        self.is_pattern |= matches!(letter, '*' | '?') || (letter == ']' && self.has_open_bracket);
        self.has_open_bracket |= letter == '[';
        self.text.push(letter);
        self.is_started = true;
    }

    fn push_split(&mut self, text: &str) -> Option<()> {
        for letter in text.chars() {
            match letter {
                ' ' | '\t' | '\n' => self.finish(),
                // What these do in a pattern depends on the shell's version and options.
                '\\' | '(' => return None,
                _ => self.push_unquoted(letter),
            }
        }
        Some(())
    }

    fn finish(&mut self) {
        let kind = if std::mem::take(&mut self.is_pattern) { WordKind::Pattern } else { WordKind::Plain };
        self.has_open_bracket = false;
        if std::mem::take(&mut self.is_started) {
            self.words.push(Word { text: std::mem::take(&mut self.text), kind });
        }
    }
}

/// The one path that zsh, which does not split a variable's value, makes of a word that Bash splits.
pub(crate) fn unsplit_path(pieces: &[WordPiece]) -> Option<Word> {
    let is_split = |piece: &WordPiece| {
        matches!(piece, WordPiece::Expanded { value: Some(ShellValue::Text(text)), is_quoted: false, .. }
            if text.contains([' ', '\t', '\n']))
    };
    let text = pieces.iter().any(is_split).then(|| text_of(pieces))??;
    let starts_as_path = text.split_whitespace().next()?.contains('/') && !text.starts_with('-');
    (starts_as_path || text.contains("../")).then(|| Word::plain(&text))
}
