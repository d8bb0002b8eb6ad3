//! A request's body. Its start is read before the request is judged, and the rest streams after it.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use futures_util::{StreamExt, stream};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use tokio::time::timeout;
use toolgate_core::digest;
use toolgate_core::json::Raw;

use super::headers;
use super::progress::Progress;
use crate::pipeline::UploadScanner;

const MAX_START_BYTES: usize = 1 << 20;
const MAX_JSON_DEPTH: usize = 64;
/// How much of the text before a chunk is scanned with it.
const OVERLAP_BYTES: usize = 4096;
const MAX_SILENCE: Duration = Duration::from_secs(120);
const MAX_DRAIN: Duration = Duration::from_secs(30);

/// A request's body.
pub(super) struct Upload {
    /// The part that is judged.
    start: Bytes,
    /// What was read beyond the start, and what is still to come.
    rest: Option<(Bytes, Incoming)>,
    /// `None` for a long body in chunks.
    pub length: Option<u64>,
}

/// The start of a body, decompressed.
pub(super) struct BodyText {
    /// Empty when the encoding is not known.
    pub bytes: Bytes,
    pub is_whole: bool,
    pub is_present: bool,
}

impl Upload {
    pub(super) fn whole(body: Bytes) -> Self {
        Self { length: Some(body.len() as u64), start: body, rest: None }
    }

    pub(super) async fn read_start(mut body: Incoming) -> io::Result<Self> {
        let declared = body.size_hint().exact();
        let mut read = Vec::new();
        while read.len() <= MAX_START_BYTES {
            let Some(frame) = timeout(MAX_SILENCE, body.frame()).await? else {
                return Ok(Self { length: Some(read.len() as u64), start: read.into(), rest: None });
            };
            read.extend_from_slice(&frame.map_err(io::Error::other)?.into_data().unwrap_or_default());
        }
        // The cut does not depend on how the chunks fell, so the same request has the same digest when sent again.
        let mut start = Bytes::from(read);
        let beyond = start.split_off(MAX_START_BYTES);
        Ok(Self { start, rest: Some((beyond, body)), length: declared })
    }

    /// The length, as far as it is known.
    pub(super) fn known_bytes(&self) -> u64 {
        self.length.unwrap_or(self.start.len() as u64)
    }

    pub(super) fn digest(&self) -> Option<String> {
        (!self.start.is_empty()).then(|| digest::hex(&self.start))
    }

    pub(super) fn start(&self) -> &Bytes {
        &self.start
    }

    pub(super) fn is_whole(&self) -> bool {
        self.rest.is_none()
    }

    pub(super) fn text(&self, headers: &HeaderMap) -> BodyText {
        let (bytes, is_whole) = match headers::joined(headers, CONTENT_ENCODING).as_str() {
            "" | "identity" => (self.start.clone(), true),
            "gzip" | "x-gzip" => {
                let mut text = Vec::new();
                let read = MultiGzDecoder::new(&*self.start).take(MAX_START_BYTES as u64).read_to_end(&mut text);
                (text.into(), read.is_ok_and(|length| length < MAX_START_BYTES))
            }
            _ => (Bytes::new(), false),
        };
        BodyText { bytes, is_whole: is_whole && self.is_whole(), is_present: !self.start.is_empty() }
    }

    /// The body to send. It breaks off before a chunk in which `scanner` finds a secret.
    pub(super) fn into_body(self, scanner: Option<UploadScanner>, progress: Arc<Progress>) -> Body {
        let Some((beyond, rest)) = self.rest else { return self.start.into() };
        let mut recent = self.start.slice(MAX_START_BYTES - OVERLAP_BYTES..).to_vec();
        let rest = stream::iter([Ok(beyond)]).chain(rest.into_data_stream()).map(move |chunk| {
            let chunk = chunk.map_err(io::Error::other)?;
            progress.note_sent();
            if let Some(scanner) = &scanner {
                recent.extend_from_slice(&chunk);
                if let Some(refusal) = scanner.refusal(&String::from_utf8_lossy(&recent)) {
                    progress.refuse(refusal);
                    return Err(io::Error::other("the body holds a secret"));
                }
                recent.drain(..recent.len().saturating_sub(OVERLAP_BYTES));
            }
            Ok(chunk)
        });
        Body::from_stream(stream::iter([Ok(self.start)]).chain(rest))
    }

    /// Reads and drops the rest. A client that is cut off while it sends does not show the answer.
    pub(super) async fn discard(self) {
        if let Some((_, mut rest)) = self.rest {
            let _ = timeout(MAX_DRAIN, async { while let Some(Ok(_)) = rest.frame().await {} }).await;
        }
    }
}

impl BodyText {
    pub(super) fn whole(&self) -> Option<&[u8]> {
        self.is_whole.then_some(&*self.bytes)
    }

    pub(super) fn json(&self) -> Option<Raw> {
        self.whole().and_then(|_| Raw::parse(self.bytes.clone(), MAX_JSON_DEPTH).ok())
    }
}
