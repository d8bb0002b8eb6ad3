//! Lays policy files out with Cedar's own formatter.
//!
//! That formatter takes time in the square of its input, joins comments that a blank line keeps apart, and drops a
//! comment in a few places. So it gets one policy at a time, and its result is checked.

use cedar_policy_formatter::lexer::get_token_stream;
use cedar_policy_formatter::token::{Token, WrappedToken};
use cedar_policy_formatter::{Config, policies_str_to_pretty};
use toolgate_core::config::FileError;
use toolgate_core::policy::rules::Rule;
use toolgate_core::policy::{FileErrors, SourceFile};

/// A policy with more tokens than this is left as it is.
const MAX_POLICY_TOKENS: usize = 10_000;
/// The same for brackets, which could overflow the formatter's stack.
const MAX_BRACKET_DEPTH: i32 = 64;
/// A comment can move in the first pass, and change the layout of the second.
const MAX_PASSES: usize = 4;

/// A policy file in the standard layout.
pub struct FormattedFile {
    pub text: String,
    /// The policies that were left as they are, and those whose names have changed with their lines.
    pub notes: Vec<FileError>,
}

/// Fails if the file's policies cannot be read.
pub fn format_policies(file: &SourceFile) -> Result<FormattedFile, FileErrors> {
    let before = rules_of(file)?;
    let unreadable = || FileError::new(&file.path, "Cedar's formatter cannot read this file");
    let (tokens, _) = get_token_stream(&file.text).ok_or_else(unreadable)?;
    let (mut text, mut notes, mut done) = (String::new(), Vec::new(), 0);
    for (policy, rule) in tokens.split_inclusive(|token| token.token == Token::SemiColon).zip(&before) {
        let (Some(first), Some(last)) = (policy.first(), policy.last()) else { continue };
        let written = file.text.get(first.span.start..last.span.end).ok_or_else(unreadable)?;
        push_comments(&mut text, file.text.get(done..first.span.start).ok_or_else(unreadable)?, true);
        match format_policy(written, policy) {
            Ok(formatted) => text += &formatted,
            Err(cause) => {
                text += written;
                notes.push(note(file, rule, format!("policy `{}` is left as it is, since {cause}", rule.id)));
            }
        }
        done = last.span.end;
    }
    push_comments(&mut text, file.text.get(done..).ok_or_else(unreadable)?, false);

    let after = rules_of(&SourceFile { text: text.clone(), ..file.clone() })?;
    if !before.iter().map(Rule::normal_text).eq(after.iter().map(Rule::normal_text)) {
        return Err(FileError::new(&file.path, "formatting would change what a policy means").into());
    }
    for (was, rule) in before.iter().zip(&after).filter(|(was, rule)| was.id != rule.id) {
        let message = format!("policy `{}` has no `@id`, so formatting renames it to `{}`", was.id, rule.id);
        notes.push(note(file, was, message));
    }
    Ok(FormattedFile { text, notes })
}

/// The same for text that toolgate has written itself.
pub(crate) fn format_generated(text: &str) -> Result<String, FileErrors> {
    let file = SourceFile { path: "generated.cedar".into(), name: String::new(), text: text.to_owned() };
    Ok(format_policies(&file)?.text)
}

fn rules_of(file: &SourceFile) -> Result<Vec<Rule>, FileErrors> {
    let (rules, faults) = Rule::parse_all(std::slice::from_ref(file));
    if faults.is_empty() { Ok(rules) } else { Err(FileErrors(faults)) }
}

fn note(file: &SourceFile, rule: &Rule, message: String) -> FileError {
    FileError::new(&file.path, message).at(rule.line, 1)
}

/// One policy in Cedar's layout, or why it cannot have that.
fn format_policy(written: &str, tokens: &[WrappedToken<'_>]) -> Result<String, String> {
    if tokens.len() > MAX_POLICY_TOKENS {
        return Err(format!("it has more than {MAX_POLICY_TOKENS} tokens"));
    }
    let mut depth = 0;
    for token in tokens {
        match token.token {
            Token::LParen | Token::LBracket | Token::LBrace if depth == MAX_BRACKET_DEPTH => {
                return Err(format!("its brackets are more than {MAX_BRACKET_DEPTH} deep"));
            }
            Token::LParen | Token::LBracket | Token::LBrace => depth += 1,
            Token::RParen | Token::RBracket | Token::RBrace => depth -= 1,
            _ => {}
        }
    }
    let mut text = written.to_owned();
    for _ in 0..MAX_PASSES {
        let formatted =
            policies_str_to_pretty(&text, &Config::default()).map_err(|_| "Cedar's formatter fails on it")?;
        let formatted = formatted.trim_end();
        if comments_in(formatted) != comments_in(written) {
            return Err("Cedar's formatter would drop or reorder a comment in it".to_owned());
        }
        if formatted == text {
            return Ok(text);
        }
        text = formatted.to_owned();
    }
    Err("Cedar's formatter lays it out differently each time".to_owned())
}

fn comments_in(text: &str) -> Vec<&str> {
    let Some((tokens, at_end)) = get_token_stream(text) else { return Vec::new() };
    let mut comments = Vec::new();
    for token in &tokens {
        comments.extend(token.comment.leading_comment().iter().copied());
        comments.push(token.comment.trailing_comment());
    }
    comments.extend(at_end);
    comments.retain(|comment| !comment.is_empty());
    comments
}

/// Adds what stands between two policies. A comment keeps its line, and blank lines become one.
fn push_comments(text: &mut String, between: &str, is_before_policy: bool) {
    let mut lines: Vec<_> = between.split(['\n', '\r']).map(str::trim).collect();
    if is_before_policy {
        // This is the start of the policy's own line.
        lines.pop();
    }
    let mut lines = lines.into_iter();
    let is_after_policy = !text.is_empty();
    if is_after_policy {
        if let Some(comment) = lines.next().filter(|comment| !comment.is_empty()) {
            *text += &format!(" {comment}");
        }
        text.push('\n');
    }
    let mut needs_blank_line = is_after_policy && is_before_policy;
    for line in lines {
        if line.is_empty() {
            needs_blank_line = !text.is_empty();
            continue;
        }
        if std::mem::take(&mut needs_blank_line) {
            text.push('\n');
        }
        *text += &format!("{line}\n");
    }
    if needs_blank_line && is_before_policy {
        text.push('\n');
    }
}
