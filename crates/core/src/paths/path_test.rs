//! A policy's test of a path's `path`, `name` or `extension`.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::path::{self, PathAttribute};
use crate::cedar::{Pattern, PatternElem};

/// A policy's test of one attribute of a path.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PathTest {
    pub attribute: PathAttribute,
    /// Absent when the value is used in some other way, so that any two values may be told apart.
    pub pattern: Option<TextPattern>,
}

/// The literal pieces of a `like` pattern, with a wildcard between each two. One piece is an exact text.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TextPattern(Vec<String>);

impl PathTest {
    /// A path below the folder that passes the test, with `*` for each wildcard.
    pub(crate) fn example_in(&self, folder: &str) -> Option<String> {
        let text = self.pattern.as_ref()?.0.join("*");
        let example = match self.attribute {
            PathAttribute::Path if text.starts_with('/') => text,
            PathAttribute::Path | PathAttribute::Name => path::join(folder, &text),
            PathAttribute::Extension if text.is_empty() => path::join(folder, "*"),
            PathAttribute::Extension => path::join(folder, &format!("*.{text}")),
        };
        (path::is_normal(&example) && path::below(&example, folder).is_some()).then_some(example)
    }
}

impl TextPattern {
    pub fn exact(text: &str) -> Self {
        Self(vec![text.to_owned()])
    }

    pub fn like(pattern: &Pattern) -> Self {
        let pieces = pattern.get_elems().split(|element| *element == PatternElem::Wildcard);
        let character = |element: &PatternElem| match element {
            PatternElem::Char(character) => Some(*character),
            PatternElem::Wildcard => None,
        };
        Self(pieces.map(|piece| piece.iter().filter_map(character).collect()).collect())
    }

    pub fn pieces(&self) -> &[String] {
        &self.0
    }

    pub(crate) fn map(&self, change: impl Fn(&str) -> String) -> Self {
        Self(self.0.iter().map(|piece| change(piece)).collect())
    }

    /// Whether it tells paths apart only by their folders, as `*/node_modules/*` does.
    pub(crate) fn ignores_last_name(&self) -> bool {
        matches!(self.0.as_slice(), [.., folders, last] if last.is_empty() && folders.ends_with('/'))
    }

    /// Where each piece stands in the text, if the text matches.
    pub(crate) fn find(&self, text: &str) -> Option<Vec<Range<usize>>> {
        let (first, rest) = self.0.split_first().filter(|(first, _)| text.starts_with(first.as_str()))?;
        let Some((last, middle)) = rest.split_last() else {
            return (text == first).then(|| std::iter::once(0..text.len()).collect());
        };
        let inner = text.strip_suffix(last.as_str()).filter(|inner| inner.len() >= first.len())?;
        let mut position = first.len();
        let mut places = Vec::new();
        for piece in middle {
            let start = position + inner.get(position..)?.find(piece.as_str())?;
            position = start + piece.len();
            places.push(start..position);
        }
        places.insert(0, 0..first.len());
        places.push(inner.len()..text.len());
        Some(places)
    }
}
