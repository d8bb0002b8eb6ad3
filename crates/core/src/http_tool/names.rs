//! Names for imported tools and their arguments that model APIs accept.

use crate::digest;
use crate::text::prefix;

const MAX_BYTES: usize = 64;

/// An imported tool, or one of its arguments, whose name is not the one that the document suggests.
#[derive(Debug, Clone, PartialEq)]
pub enum Rename {
    Tool { from: String, to: String },
    Argument { tool: String, from: String, to: String },
}

/// The runs of letters, digits, `_`, `-` and `.`, with `_` between them.
fn joined_words(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '_' | '-' | '.'));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

/// The name that an operation suggests: `issues/create` gives `issues_create`, and `GET /pets/{id}` `GET_pets_id`.
pub(crate) fn of_operation(label: &str) -> String {
    let name = joined_words(label);
    if name.is_empty() { "_".to_owned() } else { prefix(&name, 128).to_owned() }
}

/// A tool's name has up to 64 letters, digits, `_` and `-`.
pub(crate) fn for_tool(suggested: &str, is_taken: impl Fn(&str) -> bool) -> String {
    fitted(suggested, suggested.replace('.', "_"), is_taken)
}

/// An argument's name may also hold `.`. `include[]` gives `include`, `page[size]` gives `page_size`, and `date<` gives
/// `date_lt`.
pub(crate) fn for_argument(suggested: &str, is_taken: impl Fn(&str) -> bool) -> String {
    fitted(suggested, joined_words(&suggested.replace('<', " lt ").replace('>', " gt ")), is_taken)
}

/// A name that fits stays. One that has to change and is then too long or taken ends in a digest of the suggestion.
fn fitted(suggested: &str, plain: String, is_taken: impl Fn(&str) -> bool) -> String {
    if (1..=MAX_BYTES).contains(&plain.len()) && (plain == suggested || !is_taken(&plain)) {
        return plain;
    }
    format!("{}_{}", prefix(&plain, MAX_BYTES - 9), prefix(&digest::hex(suggested), 8))
}
