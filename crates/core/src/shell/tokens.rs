//! Splits a script into the grammar's tokens. As in Bash, what a word is depends on what came before it.

use brush_parser::{SourceSpan, Token};

use super::lexer::Lexer;
use super::parser::{BYTES_PER_STEP, SourcePart, SourceWord, is_name, stand_in};

/// The grammar recurses on each, and nothing closes one.
const MAX_COPROCESSES: usize = 4;

/// Longest first.
const REDIRECTIONS: [&str; 12] = ["<<<", "<<-", "&>>", "<<", ">>", "<&", ">&", "<>", ">|", "&>", "<", ">"];
const SEPARATORS: [&str; 9] = [";;&", ";;", ";&", "&&", "||", "|&", ";", "&", "|"];

/// The role that the next word has in the grammar.
#[derive(Clone, Copy, PartialEq)]
enum WordPosition {
    /// The first of a pipeline, where `time` is a keyword too.
    Pipeline,
    /// The first of a command, which may be a keyword.
    Command,
    /// An assignment or the program's name.
    Prefix,
    Argument,
    LoopName,
    LoopIn,
    CaseSubject,
    CaseIn,
    FirstPattern,
    Pattern,
    FunctionName,
    CoprocessName,
}

/// A here-document whose text starts after the next newline.
struct PendingDocument {
    index: usize,
    delimiter: String,
    is_quoted: bool,
    strips_tabs: bool,
}

/// The tokens up to a newline that ends a command.
pub(crate) struct TokenLine {
    pub tokens: Vec<Token>,
    pub is_last: bool,
}

/// Splits a script into the grammar's tokens, one line at a time.
pub(crate) struct Tokenizer<'l, 'a> {
    lexer: &'l mut Lexer<'a>,
    pub words: Vec<SourceWord>,
    tokens: Vec<Token>,
    position: WordPosition,
    /// The token that ends each open construct.
    closers: Vec<&'static str>,
    documents: Vec<PendingDocument>,
    /// Whether the last token needs a command after it, even on another line.
    is_continued: bool,
    is_substitution: bool,
    coprocesses: usize,
    outer_depth: usize,
    outer_awaits_document: bool,
    /// All tokens share one, which also tells the grammar that a number touches the redirection after it.
    span: SourceSpan,
}

impl<'l, 'a> Tokenizer<'l, 'a> {
    pub(crate) fn new(lexer: &'l mut Lexer<'a>, is_substitution: bool) -> Self {
        Self {
            words: Vec::new(),
            tokens: Vec::new(),
            position: WordPosition::Pipeline,
            closers: Vec::new(),
            documents: Vec::new(),
            is_continued: false,
            is_substitution,
            coprocesses: 0,
            outer_depth: lexer.depth,
            outer_awaits_document: lexer.awaits_document,
            span: SourceSpan::default(),
            lexer,
        }
    }

    /// The tokens up to a newline that ends a command. `None` for a syntax error, or past a limit.
    pub(crate) fn line(&mut self) -> Option<TokenLine> {
        let is_last = loop {
            self.lexer.set_depth(self.outer_depth + self.closers.len())?;
            // The grammar may read a `case` twice, so each level of them doubles its work.
            let cases = self.closers.iter().filter(|closer| **closer == "esac").count();
            self.lexer.spend(BYTES_PER_STEP << cases.min(16))?;
            self.lexer.skip_blanks_and_comment();
            match self.lexer.peek() {
                None if self.is_substitution => return None,
                None => {
                    self.read_documents()?;
                    break true;
                }
                Some(')') if self.is_substitution && self.closers.is_empty() => {
                    // Shells disagree on where the text of such a here-document is.
                    if !self.documents.is_empty() {
                        return None;
                    }
                    self.lexer.advance();
                    break true;
                }
                Some('\n') => {
                    self.newline()?;
                    if self.closers.is_empty() && !self.is_continued {
                        break false;
                    }
                    self.push_operator("\n");
                }
                Some(first) => {
                    self.is_continued = false;
                    self.token(first)?;
                }
            }
        };
        Some(TokenLine { tokens: std::mem::take(&mut self.tokens), is_last })
    }

    fn token(&mut self, first: char) -> Option<()> {
        if first == '(' {
            self.open_parenthesis()
        } else if first == ')' {
            self.close_parenthesis()
        } else if !"<>&;|".contains(first) || self.lexer.is_at("<(") || self.lexer.is_at(">(") {
            self.word()
        } else if let Some(operator) = self.lexer.eat_any(&REDIRECTIONS) {
            self.redirection(operator)
        } else {
            let operator = self.lexer.eat_any(&SEPARATORS)?;
            self.position = match operator {
                "|" if self.position == WordPosition::Pattern => WordPosition::Pattern,
                "|" | "|&" => WordPosition::Command,
                ";;" | ";&" | ";;&" => WordPosition::FirstPattern,
                _ => WordPosition::Pipeline,
            };
            self.is_continued = matches!(operator, "&&" | "||" | "|" | "|&");
            self.push_operator(operator);
            Some(())
        }
    }

    fn newline(&mut self) -> Option<()> {
        if self.outer_awaits_document {
            return None;
        }
        self.lexer.advance();
        let stays = matches!(self.position, WordPosition::LoopIn | WordPosition::CaseIn | WordPosition::FirstPattern);
        if !stays {
            self.position = WordPosition::Pipeline;
        }
        self.read_documents()
    }

    fn read_documents(&mut self) -> Option<()> {
        self.lexer.awaits_document = self.outer_awaits_document;
        for document in std::mem::take(&mut self.documents) {
            let text = self.lexer.document_text(&document.delimiter, document.is_quoted, document.strips_tabs)?;
            let parts =
                if document.is_quoted { vec![SourcePart::Quoted(text)] } else { self.lexer.document_parts(&text) };
            self.words.get_mut(document.index)?.parts = parts;
        }
        Some(())
    }

    fn starts_command(&self) -> bool {
        matches!(self.position, WordPosition::Pipeline | WordPosition::Command | WordPosition::CoprocessName)
    }

    fn open_parenthesis(&mut self) -> Option<()> {
        if (self.starts_command() || self.position == WordPosition::LoopName)
            && let Some(parts) = self.lexer.arithmetic("((")
        {
            self.lexer.progress.needs_bash = true;
            let word = SourceWord::of("((", vec![SourcePart::Arithmetic(parts)]);
            if self.position == WordPosition::LoopName {
                self.push_word(word, false);
                self.position = WordPosition::LoopIn;
            } else {
                self.push_test(word);
            }
            return Some(());
        }
        self.lexer.advance();
        self.push_operator("(");
        self.lexer.skip_blanks_and_comment();
        if self.position == WordPosition::FirstPattern {
            self.position = WordPosition::Pattern;
        } else if self.lexer.eat(")") {
            self.push_operator(")");
            self.position = WordPosition::Command;
            self.is_continued = true;
        } else if self.starts_command() {
            // Without it, the grammar takes `( (a) )` for arithmetic.
            self.push_operator("\n");
            self.closers.push(")");
            self.position = WordPosition::Pipeline;
        } else {
            return None;
        }
        Some(())
    }

    fn close_parenthesis(&mut self) -> Option<()> {
        self.lexer.advance();
        if self.position != WordPosition::Pattern {
            self.closers.pop().filter(|closer| *closer == ")")?;
            // Without it, the grammar takes the end of `(case … esac)` for a pattern.
            self.push_operator("\n");
        }
        self.push_operator(")");
        self.position = WordPosition::Pipeline;
        Some(())
    }

    fn redirection(&mut self, operator: &'static str) -> Option<()> {
        self.push_operator(operator);
        if self.starts_command() {
            self.position = WordPosition::Prefix;
        }
        self.lexer.skip_blanks_and_comment();
        // Bash ends the word at this dash, so `cat <&-a` reads `a`.
        let target = if operator.ends_with('&') && self.lexer.eat("-") {
            SourceWord::of("-", vec![SourcePart::Bare("-".to_owned())])
        } else {
            self.lexer.word()?
        };
        if matches!(operator, "<<" | "<<-") {
            return self.await_document(&target, operator == "<<-");
        }
        self.push_word(target, false);
        self.lexer.skip_blanks_and_comment();
        // To `sh`, `a &>b c` is `a &` and then `c`.
        if operator.starts_with('&') && self.lexer.peek().is_some_and(|next| !"\n;&|)".contains(next)) {
            self.lexer.progress.needs_bash = true;
        }
        Some(())
    }

    fn await_document(&mut self, marker: &SourceWord, strips_tabs: bool) -> Option<()> {
        let mut delimiter = String::new();
        for part in &marker.parts {
            let (SourcePart::Bare(text) | SourcePart::Quoted(text)) = part else { return None };
            delimiter += text;
        }
        if marker.target.is_some() || marker.source.contains('$') || delimiter.contains(['\t', '\n']) {
            return None;
        }
        let index = self.words.len();
        self.documents.push(PendingDocument { index, delimiter, is_quoted: marker.as_bare().is_none(), strips_tabs });
        self.lexer.awaits_document = true;
        // The grammar wants the marker, the text, and the marker again.
        self.push_keyword("EOF");
        self.push_word(SourceWord::of(&marker.source, Vec::new()), false);
        self.push_keyword("EOF");
        Some(())
    }

    fn word(&mut self) -> Option<()> {
        let mut word = self.lexer.word()?;
        let bare = word.as_bare().unwrap_or_default();
        if matches!(self.lexer.peek(), Some('<' | '>')) {
            if bare.bytes().all(|byte| byte.is_ascii_digit()) && bare.parse::<i32>().is_ok() {
                self.push_keyword(bare);
                return Some(());
            }
            // `{name}>file` assigns a variable.
            if word.source.starts_with('{') && word.source.ends_with('}') {
                word.parts.push(SourcePart::Unreadable);
            }
        }
        if self.keyword(word.as_bare().unwrap_or_default())? {
            return Some(());
        }
        let may_assign = self.starts_command() || self.position == WordPosition::Prefix;
        // Here Bash reads on to the matching `]`, and evaluates what is between.
        let has_subscript = matches!(word.parts.first(), Some(SourcePart::Bare(text))
            if word.target.is_none() && text.split_once('[').is_some_and(|(name, _)| is_name(name)));
        if may_assign && has_subscript {
            word.parts.push(SourcePart::Unreadable);
        }
        let is_assignment = may_assign && word.target.is_some();
        self.push_word(word, is_assignment);
        self.lexer.skip_blanks_and_comment();
        self.is_continued = self.position == WordPosition::FunctionName;
        self.position = match self.position {
            _ if is_assignment => WordPosition::Prefix,
            WordPosition::LoopName => WordPosition::LoopIn,
            WordPosition::CaseSubject => WordPosition::CaseIn,
            WordPosition::FirstPattern | WordPosition::Pattern => WordPosition::Pattern,
            WordPosition::FunctionName => WordPosition::Command,
            WordPosition::CoprocessName if matches!(self.lexer.peek(), Some('{' | '(')) => WordPosition::Command,
            _ => WordPosition::Argument,
        };
        Some(())
    }

    /// Takes the word as a keyword, if it is one here.
    fn keyword(&mut self, word: &str) -> Option<bool> {
        self.position = match (self.position, word) {
            (WordPosition::LoopIn, "in") => WordPosition::Argument,
            (WordPosition::LoopIn, "do") => WordPosition::Pipeline,
            (WordPosition::CaseIn, "in") => WordPosition::FirstPattern,
            (WordPosition::FirstPattern, "esac") => self.close(word)?,
            _ if !self.starts_command() => return Some(false),
            (_, "if") => self.open("fi", WordPosition::Pipeline),
            (_, "{") => self.open("}", WordPosition::Pipeline),
            (_, "while" | "until") => self.open("done", WordPosition::Pipeline),
            (_, "for") => self.open("done", WordPosition::LoopName),
            (_, "select") => return self.select().map(|()| true),
            (_, "case") => self.open("esac", WordPosition::CaseSubject),
            (_, "fi" | "}" | "done" | "esac") => self.close(word)?,
            (_, "then" | "elif" | "else" | "do") => WordPosition::Pipeline,
            (_, "!") => WordPosition::Command,
            (_, "function") => WordPosition::FunctionName,
            (_, "coproc") => {
                self.coprocesses += 1;
                self.lexer.require_within(self.coprocesses, MAX_COPROCESSES)?;
                WordPosition::CoprocessName
            }
            (WordPosition::Pipeline, "time") => {
                self.lexer.skip_blanks_and_comment();
                // With other options it is read as the program of that name.
                if !self.lexer.eat("-p ") && self.lexer.is_at("-") {
                    return Some(false);
                }
                WordPosition::Command
            }
            (_, "[[") => {
                let words = self.lexer.condition()?;
                self.push_test(SourceWord::of(word, vec![SourcePart::Condition(words)]));
                return Some(true);
            }
            (_, "]]" | "in") => return None,
            _ => return Some(false),
        };
        self.push_keyword(word);
        Some(true)
    }

    /// The grammar lacks `select`, so it gets a `for` whose variable cannot be read.
    fn select(&mut self) -> Option<()> {
        self.position = self.open("done", WordPosition::LoopIn);
        self.push_keyword("for");
        self.lexer.skip_blanks_and_comment();
        let mut name = self.lexer.word()?;
        name.parts.push(SourcePart::Unreadable);
        self.push_word(name, false);
        Some(())
    }

    fn open(&mut self, closer: &'static str, next: WordPosition) -> WordPosition {
        self.closers.push(closer);
        next
    }

    fn close(&mut self, word: &str) -> Option<WordPosition> {
        (self.closers.pop()? == word).then_some(WordPosition::Command)
    }

    /// `[[ … ]]` and `(( … ))` both reach the grammar as a test of one word.
    fn push_test(&mut self, word: SourceWord) {
        self.push_keyword("[[");
        self.push_word(word, false);
        self.push_keyword("]]");
        self.position = WordPosition::Command;
    }

    fn push_word(&mut self, word: SourceWord, is_assignment: bool) {
        self.tokens.push(Token::Word(stand_in(self.words.len(), is_assignment), self.span.clone()));
        self.words.push(word);
    }

    fn push_keyword(&mut self, text: &str) {
        self.tokens.push(Token::Word(text.to_owned(), self.span.clone()));
    }

    fn push_operator(&mut self, text: &str) {
        self.tokens.push(Token::Operator(text.to_owned(), self.span.clone()));
    }
}
