//! An argument as a program gets it.

/// One argument as a program gets it, after expansion.
#[derive(Debug, Clone, PartialEq)]
pub struct Word {
    pub text: String,
    pub kind: WordKind,
}

/// Whether an argument's text is final, a pattern, or unknown.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WordKind {
    Plain,
    /// The shell replaces it by the names that match.
    Pattern,
    /// It holds a value that the command's text does not fix. The text is its source.
    Dynamic,
}

impl Word {
    pub fn plain(text: &str) -> Self {
        Self { text: text.to_owned(), kind: WordKind::Plain }
    }

    pub fn dynamic(source: &str) -> Self {
        Self { text: source.to_owned(), kind: WordKind::Dynamic }
    }

    /// A part of this word, such as an option's value.
    pub fn part(&self, text: &str) -> Self {
        Self { text: text.to_owned(), kind: self.kind }
    }

    pub fn as_plain(&self) -> Option<&str> {
        (self.kind == WordKind::Plain).then_some(&self.text)
    }

    pub fn is_option(&self) -> bool {
        self.kind != WordKind::Dynamic && self.text.starts_with('-') && self.text.len() > 1
    }

    pub fn looks_like_a_path(&self) -> bool {
        self.kind != WordKind::Plain || self.text.contains(['/', '.'])
    }
}
