//! Responses that a server has compressed, although it was asked not to.

use std::error::Error;
use std::io::{self, Write};

use bytes::Bytes;
use flate2::write::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use http::Response;
use http::header::CONTENT_ENCODING;
use http_body_util::BodyExt;
use reqwest::Body;

/// How much is decompressed at a time. Deflate expands by at most 1,032 times, so a piece stays near 1 MB.
const STEP_BYTES: usize = 1024;

type BoxError = Box<dyn Error + Send + Sync>;

/// The reason why a response's body could not be decompressed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DecodeError {
    #[error("its response is in an encoding that was not asked for, and is neither gzip nor deflate")]
    Unsupported,
    #[error("its response cannot be decompressed ({0})")]
    Corrupt(io::Error),
}

impl DecodeError {
    /// The reason why a body could not be read, if it is one of these.
    pub(crate) fn behind(error: &reqwest::Error) -> Option<&Self> {
        std::iter::successors(error.source(), |cause| (*cause).source()).find_map(|cause| cause.downcast_ref())
    }
}

/// The response with a body that is decompressed as it is read. So a stream's events are not held back, and the
/// reader's limit on size applies to the decompressed text.
pub(crate) fn decompressed(mut response: Response<Body>) -> Response<Body> {
    let listed = response.headers().get_all(CONTENT_ENCODING).iter().map(|value| value.to_str().unwrap_or("?"));
    let codings = listed.flat_map(|list| list.split(',')).map(|coding| coding.trim().to_ascii_lowercase());
    let coding = codings.filter(|coding| !matches!(coding.as_str(), "" | "identity")).collect::<Vec<_>>().join(",");
    if coding.is_empty() {
        return response;
    }
    response.headers_mut().remove(CONTENT_ENCODING);
    response.map(|body| {
        let reader = Decompressor { body, coding, unread: Bytes::new(), decoder: None };
        Body::wrap_stream(futures_util::stream::try_unfold(reader, Decompressor::next_piece))
    })
}

/// A response's body that is decompressed piece by piece.
struct Decompressor {
    body: Body,
    coding: String,
    unread: Bytes,
    /// Made at the first byte, since an empty body may name any coding.
    decoder: Option<Decoder>,
}

impl Decompressor {
    async fn next_piece(mut self) -> Result<Option<(Bytes, Self)>, BoxError> {
        tokio::task::consume_budget().await;
        while self.unread.is_empty() {
            let Some(frame) = self.body.frame().await else {
                if let Some(Decoder::Gzip(decoder)) = &mut self.decoder {
                    // This compares the checksum.
                    decoder.try_finish().map_err(DecodeError::Corrupt)?;
                }
                return Ok(None);
            };
            self.unread = frame?.into_data().unwrap_or_default();
        }
        let input = self.unread.split_to(self.unread.len().min(STEP_BYTES));
        let decoder = match &mut self.decoder {
            Some(decoder) => decoder,
            none => none.insert(Decoder::new(&self.coding, &input)?),
        };
        let output = decoder.decode(&input).map_err(DecodeError::Corrupt)?;
        Ok(Some((output.into(), self)))
    }
}

/// The decoder for one content coding.
enum Decoder {
    Gzip(MultiGzDecoder<Vec<u8>>),
    Zlib(ZlibDecoder<Vec<u8>>),
    /// What some servers send as `deflate`.
    Raw(DeflateDecoder<Vec<u8>>),
}

impl Decoder {
    fn new(coding: &str, start: &[u8]) -> Result<Self, DecodeError> {
        match coding {
            "gzip" | "x-gzip" => Ok(Self::Gzip(MultiGzDecoder::new(Vec::new()))),
            "deflate" if start.first().is_some_and(|byte| byte & 0x0f == 8) => {
                Ok(Self::Zlib(ZlibDecoder::new(Vec::new())))
            }
            "deflate" => Ok(Self::Raw(DeflateDecoder::new(Vec::new()))),
            _ => Err(DecodeError::Unsupported),
        }
    }

    fn decode(&mut self, input: &[u8]) -> io::Result<Vec<u8>> {
        let feed = |decoder: &mut dyn Write| decoder.write_all(input).and_then(|()| decoder.flush());
        let output = match self {
            Self::Gzip(decoder) => feed(decoder).map(|()| decoder.get_mut()),
            Self::Zlib(decoder) => feed(decoder).map(|()| decoder.get_mut()),
            Self::Raw(decoder) => feed(decoder).map(|()| decoder.get_mut()),
        };
        output.map(std::mem::take)
    }
}
