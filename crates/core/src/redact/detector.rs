//! One search for formats, patterns and known values, through every encoding that is taken off.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use regex::bytes::Regex;

use super::findings::{CANARY, Findings};
use super::formats::FormatSet;
use super::literals::Literals;
use super::tokens::{self, JsonRewriter, JsonToken, JsonTokens};
use super::views::EncodingLayer::{self, Backslash, Lines, Percent};
use super::views::{self, DecodedView};
use super::{MARK, pattern};
use crate::json::Raw;

/// The layers that are taken off, each if it is there.
const LAYERS: [EncodingLayer; 5] = [Backslash, Backslash, Percent, Percent, Backslash];

/// A callback that gets a secret's kind, its place, and its bytes without their encoding.
type MatchCallback<'a> = &'a mut dyn FnMut(&str, Range<usize>, &[u8]);

/// Finds secrets in text and JSON by built-in formats, the user's patterns and known values.
#[derive(Clone)]
pub struct Detector {
    pub(super) formats: FormatSet,
    pub(super) patterns: Vec<(String, Regex)>,
    /// The kind and value of each canary. Its position is its number in `literals`.
    pub(super) canaries: Vec<(String, String)>,
    pub(super) literals: Option<Arc<Literals>>,
}

/// How long a part of a known value must be to count, when it stands at the start or the end of a text.
#[derive(Clone, Copy, Default)]
pub(super) struct EdgeLengths {
    pub start: Option<usize>,
    pub end: Option<usize>,
}

impl Detector {
    /// `seeks` chooses among the built-in kinds. Patterns and canaries come with their names.
    pub fn new(seeks: impl Fn(&str) -> bool, patterns: Vec<(String, Regex)>, canaries: Vec<(String, String)>) -> Self {
        let canaries: Vec<_> = canaries.into_iter().map(|(name, value)| (format!("{CANARY}:{name}"), value)).collect();
        let literals = Literals::new(canaries.iter().map(|(_, value)| value.as_str()).enumerate()).map(Arc::new);
        Self { formats: FormatSet::of(seeks), patterns, canaries, literals }
    }

    /// Every kind that it reports, but for the plain `canary`. One may come twice.
    pub fn kinds(&self) -> impl Iterator<Item = &str> {
        let own = self.patterns.iter().map(|(kind, _)| kind).chain(self.canaries.iter().map(|(kind, _)| kind));
        self.formats.kinds().map(|kind| -> &str { kind }).chain(own.map(String::as_str))
    }

    /// Adds what a value's strings, keys and numbers hold.
    pub fn scan(&self, value: &Raw, findings: &mut Findings) {
        if self.may_occur(value.bytes()) {
            self.walk(value.as_str(), false, &mut |kind, _, secret| findings.add(kind, secret));
        }
    }

    pub fn scan_text(&self, text: &str, findings: &mut Findings) {
        self.find(text, EdgeLengths::default(), &mut |kind, _, secret| findings.add(kind, secret));
    }

    /// Adds kinds that were found elsewhere, as far as it looks for them.
    pub fn assume<'a>(&self, kinds: impl IntoIterator<Item = &'a str>, findings: &mut Findings) {
        kinds.into_iter().filter(|kind| self.kinds().any(|own| own == *kind)).for_each(|kind| findings.add(kind, &[]));
    }

    /// The value without what it finds, or `None` when that is nothing.
    pub fn remove(&self, value: &Raw) -> Option<Raw> {
        self.may_occur(value.bytes()).then(|| self.walk(value.as_str(), true, &mut |_, _, _| {}))?.map(super::parse)
    }

    pub(super) fn remove_text(&self, text: &str, edges: EdgeLengths) -> Option<String> {
        let mut spans = Vec::new();
        self.find(text, edges, &mut |_, span, _| note(&mut spans, span));
        marked(text, spans)
    }

    /// False only if nothing can be found, whether this is plain text or JSON. It allocates nothing.
    fn may_occur(&self, text: &[u8]) -> bool {
        let seeks_any = self.literals.is_some() || self.formats != FormatSet::NONE;
        !self.patterns.is_empty()
            || self.formats.may_occur(text)
            || self.literals_in(text).is_some()
            || (seeks_any && views::has_letter_escapes(text))
    }

    fn literals_in(&self, text: &[u8]) -> Option<&Literals> {
        self.literals.as_deref().filter(|literals| literals.may_occur(text))
    }

    /// Searches each string of valid JSON as its reader will decode it, and if it `rewrites`, gives what is left.
    fn walk(&self, json: &str, rewrites: bool, report: MatchCallback<'_>) -> Option<String> {
        let mut split = self.split_values(json, report);
        let (mut rewrite, mut key) = (JsonRewriter::new(json), "");
        for (token, place) in JsonTokens::new(json) {
            let (JsonToken::Key(written) | JsonToken::Text(written) | JsonToken::Number(written)) = token else {
                continue;
            };
            let mut spans = split.remove(&place.start).unwrap_or_default();
            if matches!(token, JsonToken::Key(_)) {
                key = written;
            }
            // An AWS key has 40 characters, and no anchor of its own.
            if spans.is_empty() && written.len() != 42 && !self.may_occur(written.as_bytes()) {
                continue;
            }
            let text = tokens::text_of(written);
            let mut found = |kind: &str, span: Range<usize>, secret: &[u8]| {
                report(kind, span.clone(), secret);
                note(&mut spans, span);
            };
            if let Some(kind) = self.formats.of_member(key, &text) {
                found(kind, 0..text.len(), text.as_bytes());
            }
            self.find(&text, EdgeLengths::default(), &mut found);
            match rewrites.then(|| marked(&text, spans)).flatten() {
                Some(_) if matches!(token, JsonToken::Number(_)) => rewrite.replace(place, MARK),
                Some(clean) => rewrite.replace(place, &clean),
                None => {}
            }
        }
        rewrite.finish()
    }

    /// The parts of known values that are spread over several strings under one key, as over the blocks of a result.
    /// They are given by where each string starts.
    fn split_values(&self, json: &str, report: MatchCallback<'_>) -> HashMap<usize, Vec<Range<usize>>> {
        let mut parts = HashMap::<usize, Vec<_>>::new();
        let Some(literals) = self.literals_in(json.as_bytes()) else { return parts };
        let (mut joined, mut key) = (HashMap::<&str, (String, Vec<(usize, Range<usize>)>)>::new(), "");
        for (token, place) in JsonTokens::new(json) {
            match token {
                JsonToken::Key(written) => key = written,
                JsonToken::Text(written) => {
                    let (all, strings) = joined.entry(key).or_default();
                    let start = all.len();
                    all.push_str(&tokens::text_of(written));
                    strings.push((place.start, start..all.len()));
                }
                _ => {}
            }
        }
        for (all, strings) in joined.values().filter(|(_, strings)| strings.len() > 1) {
            self.find_literals(literals, all.as_bytes(), EdgeLengths::default(), &mut |kind, span, secret| {
                report(kind, span.clone(), secret);
                let from = strings.get(strings.partition_point(|(_, own)| own.end <= span.start)..).unwrap_or_default();
                for (start, own) in from.iter().take_while(|(_, own)| own.start < span.end) {
                    let part = span.start.max(own.start) - own.start..span.end.min(own.end) - own.start;
                    note(parts.entry(*start).or_default(), part);
                }
            });
        }
        parts
    }

    fn find(&self, text: &str, edges: EdgeLengths, report: MatchCallback<'_>) {
        if edges.end.is_some() || self.may_occur(text.as_bytes()) {
            self.find_through(&LAYERS, text.as_bytes(), edges, report);
        }
    }

    fn find_through(&self, layers: &[EncodingLayer], text: &[u8], edges: EdgeLengths, report: MatchCallback<'_>) {
        let mut found = |kind: &str, span: Range<usize>| report(kind, span.clone(), text.get(span).unwrap_or_default());
        self.formats.find(text, &mut |kind, span| found(kind, span));
        for (kind, regex) in &self.patterns {
            pattern::secrets(regex, text).for_each(|span| found(kind, span));
        }
        if let Some(literals) = self.literals.as_deref().filter(|it| edges.end.is_some() || it.may_occur(text)) {
            self.find_literals(literals, text, edges, report);
        }
        let mut layers = layers.iter();
        if let Some(view) = layers.find_map(|layer| DecodedView::of(text, *layer)) {
            let mut report = |kind: &str, span, secret: &[u8]| report(kind, view.back(span), secret);
            self.find_through(layers.as_slice(), &view.text, edges, &mut report);
        }
    }

    fn find_literals(&self, literals: &Literals, text: &[u8], edges: EdgeLengths, report: MatchCallback<'_>) {
        let unwrapped = DecodedView::of(text, Lines);
        for view in [None].into_iter().chain(unwrapped.as_ref().map(Some)) {
            let text = view.map_or(text, |view| &view.text);
            let at_start = edges.start.and_then(|least| literals.at_start(text, least));
            let at_edges = at_start.into_iter().chain(edges.end.and_then(|least| literals.at_end(text, least)));
            for (number, span) in literals.find(text).chain(at_edges.map(|span| (usize::MAX, span))) {
                let kind = self.canaries.get(number).map_or("", |(kind, _)| kind);
                let secret = text.get(span.clone()).unwrap_or_default();
                report(kind, view.map_or(span.clone(), |view| view.back(span)), secret);
            }
        }
    }
}

/// Secrets that overlap make one stretch, so that no part of either is left.
fn note(spans: &mut Vec<Range<usize>>, span: Range<usize>) {
    match spans.last_mut() {
        _ if span.is_empty() => {}
        Some(last) if last.contains(&span.start) => last.end = last.end.max(span.end),
        _ => spans.push(span),
    }
}

/// The text with a mark for each stretch, or `None` when there are none.
pub(super) fn marked(text: &str, mut spans: Vec<Range<usize>>) -> Option<String> {
    spans.first()?;
    spans.sort_unstable_by_key(|span| span.start);
    let (mut clean, mut copied) = (String::with_capacity(text.len()), 0);
    for span in spans {
        if let Some(kept) = text.get(copied..text.floor_char_boundary(span.start)) {
            clean.extend([kept, MARK]);
        }
        copied = copied.max(text.ceil_char_boundary(span.end));
    }
    clean.push_str(text.get(copied..).unwrap_or_default());
    Some(clean)
}
