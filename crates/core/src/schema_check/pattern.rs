//! JavaScript's patterns that need backtracking, such as lookaround and backreferences, at a bounded cost.
//!
//! The engine limits only how often one match backtracks. Each time may scan the whole text, and a call may hold many
//! texts. So a match is tried under growing limits, and each try is charged its worst case.

use std::cell::Cell;
use std::sync::OnceLock;

use fancy_regex::{Expr, Regex, RegexBuilder};
use jsonschema::{Keyword, ValidationError};
use serde_json::Value;

/// Stands in place of `pattern` where that backtracks.
pub const BACKTRACKING_KEYWORD: &str = "x-toolgate-pattern";

const BACKTRACK_LIMITS: [usize; 8] = [4, 16, 64, 256, 1024, 4096, 16_384, 65_536];
/// How many bytes the matches for one value may scan, besides `SCANS_FOR_FREE` times each text.
const MAX_SCANNED_BYTES: usize = 1 << 24;
const SCANS_FOR_FREE: usize = 4;
/// What it costs to backtrack once, apart from the scan.
const BACKTRACK_BYTES: usize = 64;

thread_local! {
    /// The validator calls a keyword with nothing but the value. It runs on one thread, and never awaits.
    static BYTES_LEFT: Cell<Option<usize>> = const { Cell::new(Some(MAX_SCANNED_BYTES)) };
}

/// The work that pattern matches may still do for the value that this thread is validating.
pub(crate) struct BacktrackBudget;

impl BacktrackBudget {
    pub(crate) fn reset() {
        BYTES_LEFT.set(Some(MAX_SCANNED_BYTES));
    }

    pub(crate) fn is_spent() -> bool {
        BYTES_LEFT.get().is_none()
    }

    fn charge(bytes: usize) -> Option<()> {
        BYTES_LEFT.set(BYTES_LEFT.get()?.checked_sub(bytes));
        BYTES_LEFT.get().map(drop)
    }
}

/// A schema's `pattern` that needs a backtracking engine.
#[derive(Debug)]
pub(crate) struct BacktrackingPattern {
    written: String,
    translated: String,
    /// A lookaround inside a repetition scans the text once for each turn, even when nothing backtracks.
    nested_scans: u32,
    /// For each of `BACKTRACK_LIMITS`.
    engines: [OnceLock<Option<Regex>>; BACKTRACK_LIMITS.len()],
}

impl BacktrackingPattern {
    pub(crate) fn new(written: &str) -> Option<Self> {
        let strict = in_strict_syntax(written);
        let translated = jsonschema_regex::to_rust_regex(&strict).ok()?.into_owned();
        Regex::new(&translated).ok()?;
        let nested_scans = nested_scans(&Expr::parse_tree(&translated).ok()?.expr, false);
        Some(Self { written: written.to_owned(), translated, nested_scans, engines: Default::default() })
    }

    /// Absent when the budget does not reach an answer.
    pub(crate) fn matches(&self, text: &str) -> Option<bool> {
        let least_scans = text.len().saturating_pow(self.nested_scans);
        let engines = BACKTRACK_LIMITS.into_iter().zip(&self.engines);
        for (limit, engine) in engines.filter(|(limit, _)| *limit >= least_scans) {
            BacktrackBudget::charge((limit - SCANS_FOR_FREE).saturating_mul(text.len() + BACKTRACK_BYTES))?;
            let engine = engine.get_or_init(|| RegexBuilder::new(&self.translated).backtrack_limit(limit).build().ok());
            if let Some(Ok(is_match)) = engine.as_ref().map(|engine| engine.is_match(text)) {
                return Some(is_match);
            }
        }
        BYTES_LEFT.set(None);
        None
    }
}

/// JavaScript takes `\<` and `\>` for those characters. The library takes them for the ends of a word.
pub(crate) fn is_misread(pattern: &str) -> bool {
    pattern.contains("\\<") || pattern.contains("\\>")
}

/// Escapes what JavaScript takes literally when a pattern has no flag `u`: the `-` in `[\w-.]`, and a lone brace or `]`.
pub(crate) fn in_strict_syntax(pattern: &str) -> String {
    let is_class_escape =
        |text: &str| text.strip_prefix('\\').is_some_and(|rest| rest.starts_with(['d', 'D', 's', 'S', 'w', 'W']));
    let is_count = |text: &str| {
        text.starts_with(|first: char| first.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_digit() || c == ',')
    };
    let (mut strict, mut rest) = (String::new(), pattern);
    let (mut in_class, mut follows_class_escape) = (false, false);
    while let Some(first) = rest.chars().next() {
        let after = rest.get(first.len_utf8()..).unwrap_or_default();
        let braced = || after.split_once('}').map(|(inside, _)| inside);
        let (length, is_literal) = match (first, in_class) {
            ('\\', _) if ["p{", "P{", "u{"].iter().any(|start| after.starts_with(start)) => {
                (braced().map_or(2, |it| it.len() + 2), false)
            }
            ('\\', _) => (1 + after.chars().next().map_or(0, char::len_utf8), false),
            ('[', false) | (']', true) => {
                in_class = !in_class;
                (1, false)
            }
            ('-', true) => (1, follows_class_escape || is_class_escape(after)),
            ('{', false) => {
                braced().filter(|inside| is_count(inside)).map_or((1, true), |count| (count.len() + 2, false))
            }
            ('}' | ']', false) => (1, true),
            _ => (first.len_utf8(), false),
        };
        follows_class_escape = is_class_escape(rest);
        let (token, next) = rest.split_at_checked(length).unwrap_or((rest, ""));
        strict.extend(is_literal.then_some('\\'));
        strict.push_str(if is_misread(token) { token.trim_start_matches('\\') } else { token });
        rest = next;
    }
    strict
}

fn nested_scans(expression: &Expr, is_repeated: bool) -> u32 {
    let (own, repeats) = match expression {
        Expr::LookAround(..) | Expr::Backref { .. } => (u32::from(is_repeated), false),
        Expr::Repeat { hi, .. } => (0, is_repeated || *hi > 1),
        _ => (0, is_repeated),
    };
    own + expression.children_iter().map(|child| nested_scans(child, repeats)).max().unwrap_or(0)
}

impl<'i> Keyword<'i> for BacktrackingPattern {
    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        match self.is_valid(value) {
            true => Ok(()),
            false => Err(ValidationError::custom(format!("does not match \"{}\"", self.written))),
        }
    }

    fn is_valid(&self, value: &'i Value) -> bool {
        value.as_str().is_none_or(|text| self.matches(text) == Some(true))
    }
}
