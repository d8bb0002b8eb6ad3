//! An argument as a program gets it.

/// One argument as a program gets it, after expansion.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Word {
    pub text: String,
    pub kind: WordKind,
}

/// Whether an argument's text is final, a pattern, or unknown.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum WordKind {
    Plain,
    /// The shell replaces it by the names that match.
    Pattern,
    /// It holds a value that the command's text does not fix. The text is its source.
    Dynamic,
}

impl Word {
    pub(crate) fn plain(text: &str) -> Self {
        Self { text: text.to_owned(), kind: WordKind::Plain }
    }

    pub(crate) fn dynamic(source: &str) -> Self {
        Self { text: source.to_owned(), kind: WordKind::Dynamic }
    }

    /// A part of this word, such as an option's value.
    pub(crate) fn part(&self, text: &str) -> Self {
        Self { text: text.to_owned(), kind: self.kind }
    }

    pub(crate) fn as_plain(&self) -> Option<&str> {
        (self.kind == WordKind::Plain).then_some(&self.text)
    }

    pub(crate) fn is_option(&self) -> bool {
        self.kind != WordKind::Dynamic && self.text.starts_with('-') && self.text.len() > 1
    }

    pub(crate) fn looks_like_a_path(&self) -> bool {
        self.kind != WordKind::Plain || self.text.contains(['/', '.'])
    }
}
