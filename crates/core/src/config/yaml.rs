//! Reading users' files, with errors that name the place.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

/// A fault in one of the user's files.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, thiserror::Error)]
pub struct FileError {
    pub file: PathBuf,
    pub line: Option<u32>,
    pub column: Option<u32>,
    /// How many characters from there are at fault.
    pub length: Option<u32>,
    pub message: String,
    pub help: Option<String>,
}

impl FileError {
    pub fn new(file: &Path, message: impl ToString) -> Self {
        Self { file: file.to_owned(), line: None, column: None, length: None, message: message.to_string(), help: None }
    }

    #[must_use]
    pub fn at(self, line: usize, column: usize) -> Self {
        Self { line: line.try_into().ok(), column: column.try_into().ok(), ..self }
    }

    /// Places the fault at these bytes of the file's text.
    #[must_use]
    pub fn spanning(self, text: &str, bytes: std::ops::Range<usize>) -> Self {
        let before = text.get(..bytes.start).unwrap_or(text);
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        let length = text.get(bytes).and_then(|part| part.chars().count().try_into().ok());
        Self { length, ..self.at(before.matches('\n').count() + 1, column) }
    }

    #[must_use]
    pub fn with_help(self, help: Option<String>) -> Self {
        Self { help, ..self }
    }

    pub(crate) fn from_json(file: &Path, error: &serde_json::Error) -> Self {
        Self::new(file, without_position(&error.to_string())).at(error.line(), error.column())
    }
}

impl std::fmt::Display for FileError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.file.display())?;
        for position in [self.line, self.column].into_iter().flatten() {
            write!(f, ":{position}")?;
        }
        write!(f, ": {}", self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}

/// Reads a UTF-8 file, less its byte-order mark and with line feeds for line ends.
pub fn read_text(file: &Path) -> Result<String, FileError> {
    let text = std::fs::read_to_string(file).map_err(|error| FileError::new(file, error))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

pub fn parse<T: DeserializeOwned>(text: &str, file: &Path) -> Result<T, FileError> {
    // A snippet could show a secret that is written in the file.
    let mut options = serde_saphyr::options! { with_snippet: false, strict_booleans: true };
    // The default budget refuses a large suite of vectors. Aliases stay limited, so cost follows the file's size.
    if let Some(budget) = &mut options.budget {
        budget.max_nodes = budget.max_nodes.max(text.len());
        budget.max_events = budget.max_events.max(text.len().saturating_mul(2));
        // Many cases may share one anchor. The events that aliases replay are still counted.
        budget.enforce_alias_anchor_ratio = false;
    }
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let fault =
            FileError::new(file, without_position(&error.render_with_formatter(&serde_saphyr::UserMessageFormatter)));
        let Some(place) = error.location() else { return fault };
        let line = text.lines().nth((place.line() as usize).saturating_sub(1)).unwrap_or_default();
        let help =
            line.contains('\u{a0}').then(|| "this line has a no-break space, which YAML takes for text".to_owned());
        fault.at(place.line() as usize, place.column() as usize).with_help(help)
    })
}

fn without_position(message: &str) -> &str {
    message.rsplit_once(" at line ").map_or(message, |(cause, _)| cause)
}
