//! Reads what follows a `$` or a backquote.

use super::lexer::{Lexer, push_char};
use super::parser::{BYTES_PER_STEP, ParameterExpansion, Script, SourcePart, is_name_char};

const SPECIAL_PARAMETERS: &str = "@*#?-$!";
/// Longest first.
const OPERATORS: [&str; 18] =
    [":-", ":+", ":?", ":=", "##", "%%", "^^", ",,", "-", "+", "?", "=", "#", "%", "/", "^", ",", ":"];

impl Lexer<'_> {
    pub(crate) fn dollar(&mut self, parts: &mut Vec<SourcePart>, is_quoted: bool) -> Option<()> {
        self.spend(BYTES_PER_STEP / 4)?;
        if let Some(expression) = self.arithmetic("((") {
            parts.push(SourcePart::Arithmetic(expression));
        } else if self.eat("(") {
            // Whether `$((a) | b)` is a command, Bash decides by other rules when it runs it.
            parts.extend(self.is_at("(").then_some(SourcePart::Unreadable));
            parts.push(SourcePart::Command { script: self.substitution()?, is_quoted });
        } else if self.eat("{") {
            parts.push(SourcePart::Parameter(self.nested(|lexer| lexer.braced_parameter(is_quoted))?));
        } else if !is_quoted && self.eat("'") {
            parts.push(self.ansi_c_quoted()?.map_or(SourcePart::Unknown, SourcePart::Quoted));
        } else if let Some(name) = self.parameter_name(false) {
            parts.push(SourcePart::Parameter(ParameterExpansion { name, is_quoted, ..ParameterExpansion::default() }));
            // zsh takes these for a subscript and a modifier.
            let has_modifier = self.rest.strip_prefix(':').is_some_and(|rest| rest.starts_with(is_zsh_modifier));
            parts.extend((has_modifier || self.is_at("[")).then_some(SourcePart::Unknown));
        } else {
            match self.peek() {
                Some('[') => parts.push(SourcePart::Unreadable),
                Some('"') if !is_quoted => parts.push(SourcePart::Unknown),
                // These are expansions in zsh.
                Some('=' | '~' | '^' | '+') => parts.push(SourcePart::Unknown),
                _ => push_char(parts, '$', is_quoted),
            }
        }
        Some(())
    }

    /// The script after `$(`, `<(` or `>(`.
    pub(crate) fn substitution(&mut self) -> Option<Script> {
        let was_in_substitution = std::mem::replace(&mut self.is_in_substitution, true);
        let script = self.nested(|lexer| Some(lexer.script(true)));
        self.is_in_substitution = was_in_substitution;
        script.filter(|script| !script.is_cut)
    }

    pub(crate) fn backquoted(&mut self, parts: &mut Vec<SourcePart>, is_quoted: bool) -> Option<()> {
        let mut text = String::new();
        loop {
            match self.advance()? {
                '`' => break,
                '\\' => match self.advance_raw()? {
                    letter @ ('$' | '`' | '\\') => text.push(letter),
                    letter => {
                        // Whether this backslash stays depends on the shell and on the quotes outside.
                        parts.extend((letter == '"' && is_quoted).then_some(SourcePart::Unreadable));
                        text.extend(['\\', letter]);
                    }
                },
                letter => text.push(letter),
            }
        }
        let script = Lexer::new(&text, self.progress, self.depth + 1).script(false);
        parts.push(SourcePart::Command { script, is_quoted });
        Some(())
    }

    /// The expression between `opener` and `))`. Takes nothing if they do not match, as in `((a) | b)`.
    pub(crate) fn arithmetic(&mut self, opener: &str) -> Option<Vec<SourcePart>> {
        let start = self.rest;
        let parts = if self.eat(opener) { self.nested(Self::expression) } else { None };
        if parts.is_none() {
            self.rest = start;
        }
        parts
    }

    fn expression(&mut self) -> Option<Vec<SourcePart>> {
        let mut parts = Vec::new();
        let mut open = 0_usize;
        loop {
            match self.peek() {
                Some(')') if open == 0 => return self.eat("))").then_some(parts),
                Some(')') => open -= 1,
                Some('(') => open += 1,
                _ => {}
            }
            let read = if self.eat("\"") {
                self.double_quoted(&mut parts)
            } else if self.eat("'") {
                parts.push(SourcePart::Unreadable);
                self.single_quoted().map(drop)
            } else {
                self.quoted_part(&mut parts, "$`\\\"'()")
            };
            if read.is_none() {
                // It may still be arithmetic to Bash, so it must not be read again as a command.
                parts.push(SourcePart::Unreadable);
                return Some(parts);
            }
        }
    }

    fn parameter_name(&mut self, is_braced: bool) -> Option<String> {
        let first = self.peek()?;
        if SPECIAL_PARAMETERS.contains(first) || (first.is_ascii_digit() && !is_braced) {
            return self.advance().map(String::from);
        }
        Some(self.eat_while(is_name_char)).filter(|name| !name.is_empty())
    }

    /// What follows `${`. A form that is not followed here, such as `${!name}` or `${name@P}`, is unreadable.
    fn braced_parameter(&mut self, is_quoted: bool) -> Option<ParameterExpansion> {
        let is_length = !self.is_at("#}") && self.eat("#");
        // In `${$(a)}` and the like, the `$` starts an expansion.
        let name = if self.is_at("$") && !self.is_at("$}") { None } else { self.parameter_name(true) };
        let mut is_readable = name.as_ref().is_some_and(|name| name != "!" || self.is_at("}"));
        let mut subscript = None;
        if self.eat("[") {
            subscript = Some(self.eat_while(|letter| is_name_char(letter) || "@*+-".contains(letter)));
            is_readable &= self.eat("]");
        }
        let operator = if is_length { "length" } else { self.eat_any(&OPERATORS).unwrap_or_default() };
        is_readable &= !matches!(operator, "" | "length") || self.is_at("}");
        let mut operand = self.operand(is_quoted)?;
        operand.extend((!is_readable).then_some(SourcePart::Unreadable));
        let name = name.unwrap_or_default();
        Some(ParameterExpansion { name, subscript, operator, operand, is_braced: true, is_quoted })
    }

    /// The text up to a parameter's `}`.
    fn operand(&mut self, is_quoted: bool) -> Option<Vec<SourcePart>> {
        let mut parts = Vec::new();
        while self.peek()? != '}' {
            let start = self.rest;
            self.spend(BYTES_PER_STEP / 8)?;
            let mut next = Vec::new();
            let is_ansi_c = self.is_at("$'");
            if is_quoted && !is_ansi_c && self.eat("$") {
                self.dollar(&mut next, true)?;
            } else {
                self.unquoted_part(&mut next)?;
            }
            if (is_quoted || is_ansi_c) && may_be_read_twice(start.strip_suffix(self.rest)?, &next) {
                parts.push(SourcePart::Unreadable);
            }
            parts.append(&mut next);
        }
        self.advance();
        Some(parts)
    }

    /// The text after `$'`. It is `Some(None)` where that is not text, or depends on the locale.
    fn ansi_c_quoted(&mut self) -> Option<Option<String>> {
        self.progress.needs_bash = true;
        let start = self.rest;
        loop {
            match self.advance_raw()? {
                '\'' => return Some(unescape(start.strip_suffix(self.rest)?.strip_suffix('\'')?)),
                '\\' => drop(self.advance_raw()?),
                _ => {}
            }
        }
    }
}

/// Inside double quotes, Bash finds a parameter's `}` by one set of rules and expands its operand by another. In that,
/// a single quote is a letter, and double quotes and `$'…'` are resolved first.
fn may_be_read_twice(written: &str, parts: &[SourcePart]) -> bool {
    if written.starts_with('\\') {
        return false;
    }
    let has_live_text = parts.iter().any(|part| match part {
        SourcePart::Quoted(text) => text.contains(['$', '`', '}', '"', '\'', '\\', '(']),
        SourcePart::Unknown | SourcePart::Process(_) => true,
        _ => false,
    });
    has_live_text || (written.starts_with(['"', '`']) && written.contains('\\'))
}

fn is_zsh_modifier(letter: char) -> bool {
    "aAcefFghlPqQrsStuwWx&".contains(letter)
}

fn unescape(written: &str) -> Option<String> {
    let mut text = String::new();
    let mut rest = written;
    while let Some((before, escape)) = rest.split_once('\\') {
        text += before;
        let mut letters = escape.chars();
        let letter = letters.next()?;
        rest = letters.as_str();
        text.push(match letter {
            'a' => '\x07',
            'b' => '\x08',
            'e' | 'E' => '\x1b',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            '\\' | '\'' | '"' | '?' => letter,
            '0'..='7' => {
                rest = escape;
                ascii_code(&mut rest, 8, 3)?
            }
            'x' => ascii_code(&mut rest, 16, 2)?,
            'u' => ascii_code(&mut rest, 16, 4)?,
            'U' => ascii_code(&mut rest, 16, 8)?,
            _ => return None,
        });
    }
    Some(text + rest)
}

/// Takes the digits of a character's code. Bash ends the text at 0, and uses 1 and 127 as marks of its own.
fn ascii_code(rest: &mut &str, radix: u32, max_digits: usize) -> Option<char> {
    let count = rest.chars().take(max_digits).take_while(|digit| digit.is_digit(radix)).count();
    let (digits, after) = rest.split_at_checked(count)?;
    *rest = after;
    u8::from_str_radix(digits, radix).ok().filter(|code| (2..127).contains(code)).map(char::from)
}
