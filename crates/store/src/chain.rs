//! Giving records their numbers and hashes.

use std::ops::Range;

use super::Link;
use super::line::Line;
use super::summary::{self, Summary};

/// The room for text that is kept from one commit to the next.
const KEPT_BYTES: usize = 1 << 20;

/// The end of the chain, and what has been added to it since it was last stored.
#[derive(Default)]
pub(super) struct Chain {
    pub head: Link,
    /// Sums up the records after the last full block.
    pub block: Summary,
    /// Those of the blocks that have filled.
    pub summaries: Vec<(i64, Summary)>,
    text: Vec<u8>,
    records: Vec<(Link, Range<usize>)>,
}

impl Chain {
    pub(crate) fn resume(head: Link, block: Summary) -> Self {
        Self { head, block, ..Self::default() }
    }

    pub(crate) fn add(&mut self, line: Line) {
        let (text, seq) = (&mut self.text, self.head.seq.saturating_add(1));
        let start = text.len();
        text.extend_from_slice(br#"{"seq":"#);
        text.extend_from_slice(itoa::Buffer::new().format(seq).as_bytes());
        text.push(b',');
        text.extend_from_slice(line.json.get(1..).unwrap_or_default());
        self.head = self.head.followed_by(text.get(start..).unwrap_or_default());
        self.records.push((self.head, start..text.len()));
        line.mention.into_iter().for_each(|mention| self.block.add(mention));
        if summary::ends_block(seq) {
            self.summaries.push((summary::block_of(seq), self.block.seal()));
        }
    }

    pub(crate) fn records(&self) -> impl ExactSizeIterator<Item = (&Link, &[u8])> {
        self.records.iter().map(|(link, place)| (link, self.text.get(place.clone()).unwrap_or_default()))
    }

    pub(crate) fn has_news(&self) -> bool {
        !self.records.is_empty()
    }

    pub(crate) fn stored(&mut self) {
        self.summaries.clear();
        self.records.clear();
        self.records.shrink_to(KEPT_BYTES / 256);
        self.text.clear();
        self.text.shrink_to(KEPT_BYTES);
    }
}
