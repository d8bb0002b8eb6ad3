//! Quick tests of a file's name, which pass over nearly all names that no rule or pattern can match.

use std::collections::BTreeSet;

use super::rulings::ANY_NAME;
use crate::paths::path::PathAttribute;
use crate::paths::{PathTest, TextPattern};

/// The texts that a pattern asks of a name, in either case. More names may fit this than match the pattern.
#[derive(Debug, Default)]
pub(super) struct NameShape {
    start: String,
    middle: String,
    end: String,
    is_exact: bool,
}

impl NameShape {
    /// Of the literal pieces of a pattern, with a wildcard between each two.
    pub(super) fn new(pieces: &[impl AsRef<str>]) -> Self {
        let text = |piece: Option<&_>| piece.map(AsRef::<str>::as_ref).unwrap_or_default().to_owned();
        let middle = text(pieces.get(1).filter(|_| pieces.len() > 2));
        Self { start: text(pieces.first()), middle, end: text(pieces.last()), is_exact: pieces.len() == 1 }
    }

    fn fits(&self, name: &[u8]) -> bool {
        let (start, middle, end) = (self.start.as_bytes(), self.middle.as_bytes(), self.end.as_bytes());
        if self.is_exact {
            return name.eq_ignore_ascii_case(start);
        }
        let is = |part: Option<&[u8]>, text| part.is_some_and(|part| part.eq_ignore_ascii_case(text));
        is(name.get(..start.len()), start)
            && is(name.get(name.len().saturating_sub(end.len())..), end)
            && (middle.is_empty() || name.windows(middle.len()).any(|part| part.eq_ignore_ascii_case(middle)))
    }
}

/// Shapes, each with a number, indexed by the first or last byte of the names that they fit.
#[derive(Debug)]
pub(super) struct NameIndex {
    shapes: Vec<(NameShape, usize)>,
    /// For each byte, whether a shape that says how names start or end has it there.
    starts: [bool; 256],
    ends: [bool; 256],
    has_unindexed: bool,
}

impl NameIndex {
    pub(super) fn new(shapes: Vec<(NameShape, usize)>) -> Self {
        let (mut starts, mut ends, mut has_unindexed) = ([false; 256], [false; 256], false);
        for (shape, _) in &shapes {
            let (table, byte) = match (shape.start.bytes().next(), shape.end.bytes().next_back()) {
                (Some(first), _) => (&mut starts, first),
                (_, Some(last)) => (&mut ends, last),
                _ => {
                    has_unindexed = true;
                    continue;
                }
            };
            for byte in [byte.to_ascii_lowercase(), byte.to_ascii_uppercase()] {
                if let Some(is_used) = table.get_mut(usize::from(byte)) {
                    *is_used = true;
                }
            }
        }
        Self { shapes, starts, ends, has_unindexed }
    }

    /// The greatest number of a shape that the name fits.
    pub(super) fn find(&self, name: &[u8]) -> Option<usize> {
        let ([first, ..], [.., last]) = (name, name) else { return None };
        let is_indexed = matches!(self.starts.get(usize::from(*first)), Some(true))
            || matches!(self.ends.get(usize::from(*last)), Some(true));
        if !is_indexed && !self.has_unindexed {
            return None;
        }
        self.shapes.iter().filter(|(shape, _)| shape.fits(name)).map(|(_, number)| *number).max()
    }
}

/// Finds the entries of a folder that the rules may tell from one called [`ANY_NAME`].
#[derive(Debug)]
pub(super) struct NameTests {
    names: NameIndex,
    paths: Vec<TextPattern>,
}

impl NameTests {
    pub(super) fn new(tests: &BTreeSet<PathTest>) -> Self {
        let (mut shapes, mut paths) = (Vec::new(), Vec::new());
        for PathTest { attribute, pattern } in tests {
            let shape = match (attribute, pattern) {
                (PathAttribute::Path, Some(pattern)) => {
                    // An exact path is among those that the rules name.
                    paths.extend((pattern.pieces().len() > 1).then(|| pattern.clone()));
                    continue;
                }
                (PathAttribute::Name, Some(pattern)) => NameShape::new(pattern.pieces()),
                (PathAttribute::Extension, Some(pattern)) if pattern.find("").is_none() => {
                    let mut pieces = pattern.pieces().to_vec();
                    if let Some(first) = pieces.first_mut() {
                        first.insert(0, '.');
                    }
                    pieces.insert(0, String::new());
                    NameShape::new(&pieces)
                }
                _ => NameShape::default(),
            };
            shapes.push((shape, 0));
        }
        Self { names: NameIndex::new(shapes), paths }
    }

    /// Outside ASCII, case and replacement characters are left to the rules themselves.
    pub(super) fn may_test(&self, name: &[u8]) -> bool {
        self.names.find(name).is_some() || !name.is_ascii()
    }

    /// The patterns of whole paths that some entries of this folder may match, and others not.
    pub(super) fn open_patterns(&self, folder: &str) -> Vec<&TextPattern> {
        let any = format!("{folder}/{ANY_NAME}");
        self.paths.iter().filter(|pattern| pattern.find(&any).is_none()).collect()
    }
}
