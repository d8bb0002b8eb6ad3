//! Text with `{parameter}` in it. It always gives one word, whatever the values are.

use std::str::FromStr;

use crate::config::value::from_text;

/// Text with `{parameter}` in it, which always gives one word of a command line.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct WordTemplate {
    /// Each parameter, with the text before it.
    slots: Vec<(String, String)>,
    tail: String,
}

impl WordTemplate {
    pub(crate) fn parameters(&self) -> impl Iterator<Item = &str> {
        self.slots.iter().map(|(_, name)| name.as_str())
    }

    /// The text before the first parameter.
    fn head(&self) -> &str {
        self.slots.first().map_or(&self.tail, |(before, _)| before)
    }

    pub(crate) fn ends_options(&self) -> bool {
        self.slots.is_empty() && matches!(self.tail.as_str(), "--" | "--end-of-options")
    }

    pub(crate) fn is_option(&self) -> bool {
        self.head().starts_with('-')
    }

    /// The parameter that decides how the word starts.
    pub(crate) fn opener(&self) -> Option<&str> {
        self.parameters().next().filter(|_| self.head().is_empty())
    }

    /// The parameters between a leading `-` and the first `=`.
    pub(crate) fn in_option_name(&self) -> impl Iterator<Item = &str> {
        let slots = self.slots.iter().take_while(|(before, _)| self.is_option() && !before.contains('='));
        slots.map(|(_, name)| name.as_str())
    }

    pub(crate) fn filled<T: AsRef<str>>(&self, value_of: impl Fn(&str) -> Option<T>) -> Option<String> {
        let mut word = String::new();
        for (before, name) in &self.slots {
            word.extend([before.as_str(), value_of(name)?.as_ref()]);
        }
        Some(word + &self.tail)
    }
}

/// The name in a leading `{name}`, and what follows it.
fn leading_name(text: &str) -> Option<(&str, &str)> {
    let inner = text.strip_prefix('{').filter(|inner| inner.starts_with(|c: char| c.is_alphabetic() || c == '_'))?;
    let (name, rest) = inner.split_at(inner.find(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '-'))?);
    Some((name, rest.strip_prefix('}')?))
}

/// Other braces are plain text, since programs have many uses for them.
impl FromStr for WordTemplate {
    type Err = String;

    fn from_str(mut text: &str) -> Result<Self, String> {
        let (mut slots, mut plain) = (Vec::new(), String::new());
        while let Some(first) = text.chars().next() {
            let after_first = text.get(first.len_utf8()..).unwrap_or_default();
            let doubled = leading_name(after_first).and_then(|(name, rest)| Some((name, rest.strip_prefix('}')?)));
            text = match (leading_name(text), doubled) {
                (_, Some((name, rest))) if first == '{' => {
                    plain.extend(["{", name, "}"]);
                    rest
                }
                (Some((name, rest)), _) => {
                    slots.push((std::mem::take(&mut plain), name.to_owned()));
                    rest
                }
                _ => {
                    plain.push(first);
                    after_first
                }
            };
        }
        Ok(Self { slots, tail: plain })
    }
}

from_text!(WordTemplate, { "type": "string", "description": "`{name}` stands for a parameter, and `{{name}}` for that text." });
