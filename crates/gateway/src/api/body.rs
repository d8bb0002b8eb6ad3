//! JSON bodies in and out, and faults in the caller's own protocol.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream;
use http::{HeaderValue, StatusCode, Uri, header};
use http_body_util::BodyExt;
use tokio::time::timeout;
use toolgate_core::call::{Code, Refusal};
use toolgate_core::config::Limits;
use toolgate_core::json::{JsonError, Object, Raw, count_values, deeper_than};

use super::capacity::{CapacityKind, CapacityPermit, OverCapacity};
use crate::mcp::{Message, error};
use crate::telemetry::metrics;

const UPLOAD_TIME: Duration = Duration::from_secs(120);
const DISCARD_TIME: Duration = Duration::from_secs(5);
/// A refused request with a body up to this size keeps its connection, and an answer counts as sent at once.
const SMALL_BYTES: u64 = 64 << 10;
/// A body up to this size has fewer values than any `limits.values`, and they take no room.
const UNCOUNTED_BYTES: usize = 1024;

/// The protocol in which a request's errors are written: JSON-RPC for MCP, or plain JSON.
#[derive(Clone, Copy)]
pub(crate) enum ErrorFormat {
    Mcp,
    Http,
}

impl ErrorFormat {
    pub(crate) fn of(uri: &Uri) -> Self {
        if uri.path().starts_with("/mcp") { Self::Mcp } else { Self::Http }
    }
}

/// The error response to a request that never became a call.
pub(crate) struct RequestFault {
    status: StatusCode,
    pub message: String,
    code: i64,
    id: Raw,
    data: Option<Raw>,
}

impl RequestFault {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), code: error::INVALID_REQUEST, id: Raw::NULL, data: None }
    }

    /// A 400, with this code for a JSON-RPC caller.
    pub(crate) fn coded(code: i64, message: impl Into<String>) -> Self {
        Self { code, ..bad(message) }
    }

    pub(crate) fn with_id(self, id: Raw) -> Self {
        Self { id, ..self }
    }

    pub(crate) fn with_data(self, data: impl Into<Raw>) -> Self {
        Self { data: Some(data.into()), ..self }
    }

    pub(crate) fn respond(&self, protocol: ErrorFormat) -> Response {
        let mut response = match protocol {
            ErrorFormat::Mcp => json(self.status, vec![self.to_message().encode()]),
            ErrorFormat::Http => {
                let body = Object::new().with("error", Raw::of(self.status.canonical_reason().unwrap_or_default()));
                json_value(self.status, body.with("message", Raw::of(&self.message)))
            }
        };
        let (name, value) = match self.status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "1"),
            // What is left of the body may end the connection. Unless told so, a client would send its next request into it.
            StatusCode::PAYLOAD_TOO_LARGE | StatusCode::REQUEST_TIMEOUT => (header::CONNECTION, "close"),
            StatusCode::METHOD_NOT_ALLOWED => (header::ALLOW, "POST"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }

    pub(crate) fn to_message(&self) -> Message {
        let error = match &self.data {
            Some(data) => error::with_data(self.code, &self.message, data.clone()),
            None => error::new(self.code, &self.message),
        };
        Message::Response { id: self.id.clone(), reply: Err(error) }
    }
}

/// A plain 400.
pub(crate) fn bad(message: impl Into<String>) -> RequestFault {
    RequestFault::new(StatusCode::BAD_REQUEST, message)
}

/// A handler's error is written as plain JSON.
impl IntoResponse for RequestFault {
    fn into_response(self) -> Response {
        self.respond(ErrorFormat::Http)
    }
}

impl From<OverCapacity> for RequestFault {
    fn from(over_capacity: OverCapacity) -> Self {
        let (status, who, room) = match over_capacity {
            OverCapacity::Caller(room) => (StatusCode::TOO_MANY_REQUESTS, "this caller has its share of", room),
            OverCapacity::Gateway(room) => (StatusCode::SERVICE_UNAVAILABLE, "the gateway has no room for more", room),
        };
        let (label, what) = match room {
            CapacityKind::Requests => ("requests", "requests in flight (`limits.requests`, `limits.connections`)"),
            CapacityKind::Streams => ("streams", "open streams (`limits.connections`)"),
            CapacityKind::BodyBytes => ("bodies", "bytes of requests in flight (`limits.body`)"),
            CapacityKind::Values => ("values", "JSON values of requests in flight (`limits.values`)"),
        };
        metrics::shed(label);
        let message = format!("{who} {what}, so nothing was done; try again");
        Self { code: error::INTERNAL_ERROR, ..Self::new(status, message) }
    }
}

/// Receives the request's body, takes room for its bytes and values, and puts it back in one piece.
pub(crate) async fn receive(
    request: &mut Request,
    permit: &CapacityPermit,
    limits: &Limits,
) -> Result<(), RequestFault> {
    let take = |bytes| Ok(permit.take(CapacityKind::BodyBytes, bytes, limits)?);
    let whole = match request.body().size_hint().exact().map(usize::try_from) {
        Some(Ok(0)) => return Ok(()),
        Some(Ok(bytes)) if bytes <= limits.body.0 => {
            take(bytes)?;
            collect(request.body_mut(), limits, |_| Ok(())).await?
        }
        Some(_) => return Err(too_large(limits)),
        // One of unknown length takes its room as it comes.
        None => Box::pin(collect(request.body_mut(), limits, take)).await?,
    };
    if whole.len() > UNCOUNTED_BYTES {
        let values = count_values(&whole, limits.values).ok_or_else(|| {
            if deeper_than(&whole, limits.depth) {
                return too_deep(limits);
            }
            let message = format!("the body holds more than {} JSON values (`limits.values`)", limits.values);
            RequestFault::new(StatusCode::PAYLOAD_TOO_LARGE, message)
        })?;
        permit.take(CapacityKind::Values, values, limits)?;
    }
    *request.body_mut() = whole.into();
    Ok(())
}

/// Whether a body that was received may take long to judge.
pub(crate) fn is_large(request: &Request) -> bool {
    request.body().size_hint().lower() > SMALL_BYTES
}

/// Disposes of the body of a refused request, and says whether its connection can be used again.
pub(crate) fn give_up(request: &mut Request) -> bool {
    // A client that waits for `100 Continue` has sent nothing.
    if request.headers().contains_key(header::EXPECT) && request.body().size_hint().exact().is_some() {
        return false;
    }
    let mut rest = std::mem::take(request.body_mut());
    let is_small = rest.size_hint().exact().is_some_and(|bytes| bytes <= SMALL_BYTES);
    // Closing a socket with unread data resets it, and the client would lose our answer.
    tokio::spawn(timeout(DISCARD_TIME, async move { while let Some(Ok(_)) = rest.frame().await {} }));
    is_small
}

/// Parses a body that was received.
pub(crate) async fn read(body: Body, limits: &Limits) -> Result<Raw, RequestFault> {
    let bytes = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let text = if bytes.starts_with("\u{feff}".as_bytes()) { bytes.slice('\u{feff}'.len_utf8()..) } else { bytes };
    Raw::parse(text, limits.depth).map_err(|cause| match cause {
        JsonError::TooDeep(_) => too_deep(limits),
        _ => RequestFault::coded(error::PARSE_ERROR, format!("the body is not JSON in UTF-8: {cause}")),
    })
}

/// Pieces are joined as they come, since a list of tiny ones would cost many times their size.
async fn collect(
    body: &mut Body,
    limits: &Limits,
    take_room: impl Fn(usize) -> Result<(), RequestFault>,
) -> Result<Bytes, RequestFault> {
    let joined = async {
        let mut whole = Vec::new();
        while !body.is_end_stream()
            && let Some(frame) = body.frame().await
        {
            let frame = frame.map_err(|cause| bad(format!("the body is cut short: {cause}")))?;
            let piece = frame.into_data().unwrap_or_default();
            if whole.len() + piece.len() > limits.body.0 {
                return Err(too_large(limits));
            }
            take_room(piece.len())?;
            whole.extend_from_slice(&piece);
        }
        Ok(whole.into())
    };
    let late = |_| Err(RequestFault::new(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive"));
    timeout(UPLOAD_TIME, joined).await.unwrap_or_else(late)
}

fn too_deep(limits: &Limits) -> RequestFault {
    bad(format!("the body's {} (`limits.depth`)", JsonError::TooDeep(limits.depth)))
}

fn too_large(limits: &Limits) -> RequestFault {
    let message = format!("the body is larger than {} bytes (`limits.body`)", limits.body.0);
    RequestFault::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

/// The answer to a request that is no call, and that is refused.
pub(crate) fn refusal(refusal: &Refusal) -> Response {
    let is_outage = refusal.code == Code::JournalUnavailable;
    json_value(if is_outage { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::FORBIDDEN }, Raw::of(refusal))
}

/// A response whose body is this value.
pub(crate) fn json_value(status: StatusCode, value: impl Into<Raw>) -> Response {
    json(status, vec![value.into().bytes().clone()])
}

/// A response whose body is these pieces, none of them copied.
pub(crate) fn json(status: StatusCode, mut pieces: Vec<Bytes>) -> Response {
    let length: usize = pieces.iter().map(Bytes::len).sum();
    // hyper drops a body once it has taken the last piece, however much of that is still to be sent.
    if let Some(last) = pieces.last_mut().filter(|last| last.len() as u64 > SMALL_BYTES) {
        let end = last.split_off(last.len() - 1);
        pieces.push(end);
    }
    let mut response = Response::default();
    if pieces.len() > 1 {
        response.headers_mut().insert(header::CONTENT_LENGTH, length.into());
        *response.body_mut() = Body::from_stream(stream::iter(pieces.into_iter().map(Ok::<_, Infallible>)));
    } else {
        *response.body_mut() = Body::from(pieces.pop().unwrap_or_default());
    }
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
    response
}

/// Tells the client that the connection ends with this response, so that it sends no further request into it.
pub(crate) fn closing(mut response: Response) -> Response {
    response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    response
}

/// Keeps `held` until a stream has ended, or a large answer is all but sent.
pub(crate) fn while_sending(response: Response, held: impl Send + 'static) -> Response {
    if response.body().size_hint().exact().is_some() {
        return response;
    }
    response.map(|body| {
        Body::new(body.map_frame(move |frame| {
            let _ = &held;
            frame
        }))
    })
}
