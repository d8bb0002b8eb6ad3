//! Response bodies, read within a limit.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http_body_util::BodyExt;
use hyper::body::Body;

use super::Response;
use crate::mcp::sse::{EventTooLarge, SseEvent, SseParser};
use crate::upstream::decompress::{DecodeError, decompressed};
use crate::upstream::fault::Fault;

pub(crate) async fn read_body(response: impl Into<Response>, limit: usize) -> Result<Bytes, Fault> {
    let mut rest = decompressed(response.into()).into_body();
    let declared = rest.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
    if declared.is_some_and(|length| length > limit) {
        return Err(Fault::too_large(limit));
    }
    let mut body = Vec::new();
    while let Some(piece) = next_piece(&mut rest).await? {
        if body.is_empty() && Some(piece.len()) == declared {
            return Ok(piece);
        }
        if body.len() + piece.len() > limit {
            return Err(Fault::too_large(limit));
        }
        body.reserve(declared.unwrap_or(0).saturating_sub(body.len()));
        body.extend_from_slice(&piece);
    }
    Ok(body.into())
}

async fn next_piece(body: &mut reqwest::Body) -> reqwest::Result<Option<Bytes>> {
    Ok(body.frame().await.transpose()?.map(|frame| frame.into_data().unwrap_or_default()))
}

pub(crate) fn is_event_stream(response: &Response) -> bool {
    let media_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    response.status().is_success()
        && media_type.is_some_and(|name| name.trim().eq_ignore_ascii_case(super::EVENT_STREAM))
}

/// The next event, or none when the stream has ended or broken.
pub(crate) async fn next_event(response: &mut Response, parser: &mut SseParser) -> Result<Option<SseEvent>, Fault> {
    loop {
        // A flood arrives in large pieces, and must not keep the thread to itself.
        tokio::task::consume_budget().await;
        if let Some(event) = parser.next_event().map_err(|EventTooLarge(limit)| Fault::too_large(limit))? {
            return Ok(Some(event));
        }
        match next_piece(response.body_mut()).await {
            Ok(Some(piece)) => parser.push(piece),
            Err(error) if DecodeError::behind(&error).is_some() => return Err(error.into()),
            Ok(None) | Err(_) => return Ok(None),
        }
    }
}
