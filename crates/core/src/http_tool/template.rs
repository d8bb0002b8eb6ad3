//! Path templates, and the rules that keep a value from leading to another path.

use percent_encoding::percent_decode_str;

use crate::text::{excerpt, matches_stars};

/// A URL path with parameters, such as `/repos/{owner}/{repo}/pulls/{index}.{format}`.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct PathTemplate {
    pub text: String,
    pub segments: Vec<Vec<SegmentPiece>>,
    /// Each segment in lower case, with `*` for its parameters.
    shape: Vec<String>,
    /// The positions of the segments that may each stand for several, in order.
    spanning: Vec<usize>,
}

/// Literal text or a parameter, within one segment of a path template.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum SegmentPiece {
    Literal(String),
    Parameter(String),
}

impl PathTemplate {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let fault = |cause: &str| format!("the path `{}` {cause}", excerpt(text));
        let inner = text.strip_prefix('/').ok_or_else(|| fault("must start with `/`"))?;
        if text.contains(['?', '#', '\\', ' ']) || text.contains(char::is_control) {
            return Err(fault("holds `?`, `#`, `\\` or a space. A query is made of parameters"));
        }
        let (mut segments, mut shape) = (Vec::new(), Vec::new());
        for segment in inner.split_terminator('/') {
            if leaves_its_place(&decoded(segment)) {
                return Err(fault("has an empty segment, `.` or `..`"));
            }
            let pieces = pieces_of(segment).ok_or_else(|| fault("has a `{` or `}` without its partner"))?;
            let parts = pieces.iter().map(|piece| match piece {
                SegmentPiece::Literal(text) => decoded(text).to_lowercase(),
                SegmentPiece::Parameter(_) => "*".to_owned(),
            });
            shape.push(parts.collect());
            segments.push(pieces);
        }
        Ok(Self { text: text.to_owned(), segments, shape, spanning: Vec::new() })
    }

    pub(crate) fn parameters(&self) -> impl Iterator<Item = &str> {
        self.segments.iter().flatten().filter_map(|piece| match piece {
            SegmentPiece::Parameter(name) => Some(name.as_str()),
            SegmentPiece::Literal(_) => None,
        })
    }

    /// The path in lower case, with `*` for each parameter.
    pub(crate) fn shape(&self) -> String {
        self.shape.join("/")
    }

    /// The same, with a plain `*` for each segment that holds several parameters.
    pub(crate) fn shape_with_whole_parameters(&self) -> String {
        let whole = self.shape.iter().map(|shape| if shape.matches('*').count() > 1 { "*" } else { shape.as_str() });
        whole.collect::<Vec<_>>().join("/")
    }

    /// Says which parameters may hold slashes that are sent as they are.
    pub(crate) fn set_spanning(&mut self, spans: impl Fn(&str) -> bool) {
        let has_one = |pieces: &[SegmentPiece]| {
            pieces.iter().any(|piece| matches!(piece, SegmentPiece::Parameter(name) if spans(name)))
        };
        self.spanning = (0..).zip(&self.segments).filter(|(_, pieces)| has_one(pieces)).map(|(at, _)| at).collect();
    }

    /// Whether a router would give `path`, which was made from `own`, to this template: `/users/search` is no
    /// `/users/{name}`. Many routers ignore case.
    pub(crate) fn takes_from(&self, own: &Self, path: &[String]) -> bool {
        match own.spanning.first().filter(|_| path.len() > own.shape.len()) {
            None => self.shape.len() == path.len() && self.matches(path) && self.exactness().gt(own.exactness()),
            // Once a value has added segments, any template that fits may win. Only one that is vaguer before that
            // value, or that covers all of `own`, does not: `/branches/{branch}` beside `/branches/{branch}/rename`.
            Some(&first) => {
                self.matches(path)
                    && self.exactness().take(first).ge(own.exactness().take(first))
                    && !(self.spanning.contains(&first) && self.matches(&own.shape))
                    && self.shape != own.shape
            }
        }
    }

    fn matches(&self, path: &[String]) -> bool {
        let fit = |(shape, segment): (&String, &String)| matches_stars(shape, segment);
        let Some((&first, &last)) = self.spanning.first().zip(self.spanning.last()) else {
            return self.shape.len() == path.len() && self.shape.iter().zip(path).all(fit);
        };
        let mut rest = path.iter().skip(first);
        path.len() >= self.shape.len()
            && self.shape.iter().take(first).zip(path).all(fit)
            && self.shape.iter().skip(last + 1).rev().zip(path.iter().rev()).all(fit)
            && self.shape.iter().take(last).skip(first).all(|shape| rest.any(|segment| matches_stars(shape, segment)))
    }

    fn exactness(&self) -> impl Iterator<Item = usize> {
        self.shape.iter().map(|shape| shape.bytes().filter(|byte| *byte != b'*').count())
    }
}

fn pieces_of(mut segment: &str) -> Option<Vec<SegmentPiece>> {
    let mut pieces = Vec::new();
    let literal = |text: &str| (!text.contains('}')).then(|| SegmentPiece::Literal(text.to_owned()));
    while let Some((before, after)) = segment.split_once('{') {
        let (name, rest) = after.split_once('}').filter(|(name, _)| !name.is_empty() && !name.contains('{'))?;
        pieces.extend([literal(before)?, SegmentPiece::Parameter(name.to_owned())]);
        segment = rest;
    }
    pieces.push(literal(segment)?);
    Some(pieces)
}

pub(crate) fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Whether some server would drop this segment or go up by it. Servlet containers cut a segment at `;`, and Windows
/// ignores spaces at its end.
pub(crate) fn leaves_its_place(segment: &str) -> bool {
    segment.trim().is_empty() || matches!(segment.split(';').next().map(str::trim), Some("." | ".."))
}
