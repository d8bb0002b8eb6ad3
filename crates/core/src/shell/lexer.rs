//! Reads a script's text: words with their quotes, conditions and here-documents.
//!
//! Each method gives `None` for text that Bash rejects or that shells read differently, and past a limit.

use super::parser::{AssignmentTarget, BYTES_PER_STEP, SourcePart, SourceWord, is_name};

/// How deep compound commands and expansions may lie in each other.
const MAX_NESTING: usize = 32;
/// Outside quotes, each of these ends a word.
const METACHARACTERS: &str = " \t\n;&|<>()";

/// The work limit and progress that all lexers of one command share. Work is counted in bytes.
pub(crate) struct LexerBudget {
    pub work: usize,
    pub budget: usize,
    pub needs_bash: bool,
}

/// Reads the words, quotes and here-documents in a script's text.
pub(crate) struct Lexer<'a> {
    pub rest: &'a str,
    pub progress: &'a mut LexerBudget,
    pub depth: usize,
    /// Whether a here-document starts after the next newline.
    pub awaits_document: bool,
    pub is_in_substitution: bool,
}

/// Adds a character to the last part, if that is text of the same kind.
pub(crate) fn push_char(parts: &mut Vec<SourcePart>, letter: char, is_quoted: bool) {
    match (parts.last_mut(), is_quoted) {
        (Some(SourcePart::Quoted(text)), true) | (Some(SourcePart::Bare(text)), false) => text.push(letter),
        (_, true) => parts.push(SourcePart::Quoted(letter.to_string())),
        (_, false) => parts.push(SourcePart::Bare(letter.to_string())),
    }
}

impl<'a> Lexer<'a> {
    pub(crate) fn new(source: &'a str, progress: &'a mut LexerBudget, depth: usize) -> Self {
        Self { rest: source, progress, depth, awaits_document: false, is_in_substitution: false }
    }

    pub(crate) fn spend(&mut self, work: usize) -> Option<()> {
        self.progress.work += work;
        (self.progress.work < self.progress.budget).then_some(())
    }

    /// Past a limit the whole budget is spent, so that the command is refused.
    pub(crate) fn require_within(&mut self, count: usize, limit: usize) -> Option<()> {
        self.spend(if count > limit { self.progress.budget } else { 0 })
    }

    pub(crate) fn set_depth(&mut self, depth: usize) -> Option<()> {
        self.depth = depth;
        self.require_within(depth, MAX_NESTING)
    }

    /// Reads something that lies one level deeper.
    pub(crate) fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let depth = self.depth;
        let inner = self.set_depth(depth + 1).and_then(|()| read(self));
        self.depth = depth;
        inner
    }

    /// The next character, past any line continuations.
    pub(crate) fn peek(&mut self) -> Option<char> {
        while let Some(rest) = self.rest.strip_prefix("\\\n") {
            self.rest = rest;
            self.progress.work += 2;
        }
        self.rest.chars().next()
    }

    pub(crate) fn advance(&mut self) -> Option<char> {
        self.peek()?;
        self.advance_raw()
    }

    /// Takes a character where a backslash and a newline are no continuation.
    pub(crate) fn advance_raw(&mut self) -> Option<char> {
        let mut letters = self.rest.chars();
        let letter = letters.next()?;
        self.rest = letters.as_str();
        self.progress.work += 1;
        Some(letter)
    }

    pub(crate) fn eat(&mut self, text: &str) -> bool {
        let start = self.rest;
        let is_there = text.chars().all(|wanted| self.peek() == Some(wanted) && self.advance_raw().is_some());
        if !is_there {
            self.rest = start;
        }
        is_there
    }

    pub(crate) fn eat_any(&mut self, texts: &[&'static str]) -> Option<&'static str> {
        texts.iter().copied().find(|text| self.eat(text))
    }

    pub(crate) fn eat_while(&mut self, is_wanted: impl Fn(char) -> bool) -> String {
        let mut text = String::new();
        while self.peek().is_some_and(&is_wanted) {
            text.extend(self.advance());
        }
        text
    }

    pub(crate) fn is_at(&mut self, text: &str) -> bool {
        let start = self.rest;
        let is_there = self.eat(text);
        self.rest = start;
        is_there
    }

    pub(crate) fn skip_blanks_and_comment(&mut self) {
        while matches!(self.peek(), Some(' ' | '\t')) {
            self.advance();
        }
        if self.peek() == Some('#') {
            while !self.rest.starts_with('\n') && self.advance_raw().is_some() {}
        }
    }

    pub(crate) fn word(&mut self) -> Option<SourceWord> {
        let start = self.rest;
        let mut word = SourceWord::default();
        let mut may_be_name = true;
        while let Some(letter) = self.peek() {
            if letter == '=' && std::mem::take(&mut may_be_name) && self.assignment_target(&mut word) {
                if self.eat("(") {
                    word.parts.push(SourcePart::Array(self.nested(Self::array)?));
                }
            } else if !METACHARACTERS.contains(letter) || self.is_at("<(") || self.is_at(">(") {
                self.unquoted_part(&mut word.parts)?;
            } else {
                break;
            }
        }
        word.source = start.strip_suffix(self.rest)?.trim_end_matches("\\\n").to_owned();
        (!word.source.is_empty()).then_some(word)
    }

    /// Takes a `=` that follows a name.
    fn assignment_target(&mut self, word: &mut SourceWord) -> bool {
        let text = word.as_bare().unwrap_or_default();
        let name = text.strip_suffix('+').unwrap_or(text);
        if !is_name(name) {
            return false;
        }
        let appends = name != text;
        self.progress.needs_bash |= appends;
        word.target = Some(AssignmentTarget { name: name.to_owned(), appends });
        word.parts.clear();
        self.eat("=")
    }

    fn array(&mut self) -> Option<Vec<SourceWord>> {
        let mut elements = Vec::new();
        loop {
            self.spend(BYTES_PER_STEP / 2)?;
            self.skip_blanks_and_comment();
            if self.eat(")") {
                return Some(elements);
            }
            if self.awaits_document || !self.eat("\n") {
                let has_subscript = self.is_at("[");
                let mut element = self.word()?;
                element.parts.extend(has_subscript.then_some(SourcePart::Unreadable));
                elements.push(element);
            }
        }
    }

    /// Takes one character, quotation or expansion from outside quotes.
    pub(crate) fn unquoted_part(&mut self, parts: &mut Vec<SourcePart>) -> Option<()> {
        self.spend(0)?;
        match self.advance()? {
            '\\' => match self.advance_raw() {
                Some(letter) => push_char(parts, letter, true),
                // What follows the command in the harness's own script decides this.
                None => parts.push(SourcePart::Unknown),
            },
            '\'' => parts.push(SourcePart::Quoted(self.single_quoted()?)),
            '"' => self.double_quoted(parts)?,
            '$' => self.dollar(parts, false)?,
            '`' => self.backquoted(parts, false)?,
            '<' | '>' if self.eat("(") => parts.push(SourcePart::Process(self.substitution()?)),
            letter => push_char(parts, letter, false),
        }
        Some(())
    }

    pub(crate) fn single_quoted(&mut self) -> Option<String> {
        let (text, rest) = self.rest.split_once('\'')?;
        self.rest = rest;
        self.spend(text.len())?;
        Some(text.to_owned())
    }

    pub(crate) fn double_quoted(&mut self, parts: &mut Vec<SourcePart>) -> Option<()> {
        parts.push(SourcePart::Quoted(String::new()));
        while !self.eat("\"") {
            self.quoted_part(parts, "$`\\\"")?;
        }
        Some(())
    }

    /// Takes one character or expansion from text in which a backslash escapes only these characters.
    pub(crate) fn quoted_part(&mut self, parts: &mut Vec<SourcePart>, escapable: &str) -> Option<()> {
        self.spend(0)?;
        match self.advance()? {
            '\\' if self.rest.starts_with(|next| escapable.contains(next)) => {
                push_char(parts, self.advance_raw()?, true);
            }
            '$' => self.dollar(parts, true)?,
            '`' => self.backquoted(parts, true)?,
            letter => push_char(parts, letter, true),
        }
        Some(())
    }

    /// The words between `[[` and `]]`, without the operators that join them.
    pub(crate) fn condition(&mut self) -> Option<Vec<SourceWord>> {
        self.progress.needs_bash = true;
        let mut words = Vec::new();
        let mut open = 0_usize;
        loop {
            self.spend(BYTES_PER_STEP / 2)?;
            let follows_blank = !self.eat_while(|letter| " \t".contains(letter)).is_empty();
            match self.peek()? {
                // In a pattern these are text, and elsewhere they end or hide the rest.
                '#' | ';' => return None,
                '\n' if self.awaits_document => return None,
                '(' => open += 1,
                ')' => open = open.checked_sub(1)?,
                '<' | '>' if !self.is_at("<(") && !self.is_at(">(") => {}
                '\n' | '&' | '|' => {}
                _ => {
                    let word = self.word()?;
                    if open == 0 && word.as_bare() == Some("]]") {
                        return follows_blank.then_some(words);
                    }
                    words.push(word);
                    continue;
                }
            }
            self.advance();
        }
    }

    /// Takes a here-document's lines and the one that ends it. As in Bash, the end of the script ends it too.
    pub(crate) fn document_text(&mut self, delimiter: &str, is_quoted: bool, strips_tabs: bool) -> Option<String> {
        let mut text = String::new();
        while !self.rest.is_empty() {
            let start = self.rest;
            let written = self.document_line(is_quoted);
            let line = if strips_tabs { written.trim_start_matches('\t') } else { &written };
            let after_delimiter = line.strip_prefix(delimiter);
            if after_delimiter == Some("") {
                break;
            }
            // Inside `$(…)`, Bash also ends it at a line such as `EOF)`, where other shells read on.
            if self.is_in_substitution && after_delimiter.is_some_and(|after| after.contains(')')) {
                self.rest = start.trim_start_matches('\t').strip_prefix(delimiter)?;
                self.spend(self.rest.len())?;
                return (self.rest.starts_with(')') && !self.rest.contains(delimiter)).then_some(text);
            }
            text += line;
            text.push('\n');
        }
        Some(text)
    }

    fn document_line(&mut self, is_quoted: bool) -> String {
        let mut line = String::new();
        while let Some(letter) = self.advance_raw().filter(|letter| *letter != '\n') {
            if letter != '\\' || is_quoted {
                line.push(letter);
                continue;
            }
            match self.advance_raw() {
                Some('\n') => {}
                next => line.extend(['\\'].into_iter().chain(next)),
            }
        }
        line
    }

    /// The parts of a here-document whose marker is not quoted.
    pub(crate) fn document_parts(&mut self, text: &str) -> Vec<SourcePart> {
        let mut inner = Lexer::new(text, self.progress, self.depth);
        let mut parts = Vec::new();
        while inner.peek().is_some() {
            if inner.quoted_part(&mut parts, "$`\\").is_none() {
                parts.push(SourcePart::Unreadable);
                break;
            }
        }
        parts
    }
}
