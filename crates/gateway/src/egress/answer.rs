//! A host's answer on its way to the client.

use std::io;

use axum::body::Body;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{Method, Response};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use tokio::sync::mpsc;

use super::headers;
use super::judge::NetClearance;
use super::mask::SecretMask;
use super::progress::Progress;
use crate::upstream::decompressed;

/// The head for the client, and the body that is still to be masked.
pub(super) fn answer_parts(
    clearance: &NetClearance,
    response: Response<Incoming>,
    mask: Option<&SecretMask>,
    is_upgrade: bool,
) -> anyhow::Result<(Response<Body>, Body)> {
    let transfer = headers::joined(response.headers(), TRANSFER_ENCODING);
    anyhow::ensure!(matches!(transfer.as_str(), "" | "chunked"), "its answer has an unknown transfer encoding");
    let is_encoded = !matches!(headers::joined(response.headers(), CONTENT_ENCODING).as_str(), "" | "identity");
    let decodes = mask.is_some() && is_encoded && clearance.request().method != Method::HEAD.as_str();
    let response = match decodes {
        true => decompressed(response.map(reqwest::Body::wrap)).map(Body::new),
        false => response.map(Body::new),
    };
    // The server's own reason phrase is left behind, since it could repeat a secret too.
    let (parts, body) = response.into_parts();
    let mut head = Response::new(Body::empty());
    (*head.status_mut(), *head.headers_mut()) = (parts.status, parts.headers);
    headers::remove_hop_by_hop(head.headers_mut(), is_upgrade);
    if decodes || !transfer.is_empty() {
        head.headers_mut().remove(CONTENT_LENGTH);
    }
    if let Some(mask) = mask {
        mask.headers(head.headers_mut());
    }
    Ok((head, body))
}

/// A body that ends well only on `None`. If the sender is dropped, the client sees that its answer broke off.
pub(super) fn body_channel() -> (mpsc::Sender<Option<Bytes>>, Body) {
    let (sender, mut receiver) = mpsc::channel::<Option<Bytes>>(2);
    let chunks = stream::poll_fn(move |context| {
        receiver.poll_recv(context).map(|next| match next {
            Some(chunk) => chunk.map(Ok),
            None => Some(Err(io::Error::other("the answer broke off"))),
        })
    });
    (sender, Body::from_stream(chunks))
}

/// Whether the client stayed to the end.
pub(super) async fn pass_on(
    mut body: Body,
    sender: &mpsc::Sender<Option<Bytes>>,
    mask: Option<&SecretMask>,
    progress: &Progress,
) -> anyhow::Result<bool> {
    let mut mask = mask.map(SecretMask::stream);
    while !body.is_end_stream() {
        let frame = tokio::select! {
            biased;
            frame = body.frame() => frame,
            () = sender.closed() => return Ok(false),
        };
        let Some(frame) = frame else { break };
        let mut chunk = frame?.into_data().unwrap_or_default();
        progress.note_received(chunk.len());
        if let Some(mask) = &mut mask {
            chunk = mask.push(chunk);
        }
        if !chunk.is_empty() && sender.send(Some(chunk)).await.is_err() {
            return Ok(false);
        }
    }
    // A client that knows the length stops listening at the last byte.
    if let Some(rest) = mask.map(|mask| mask.finish()).filter(|rest| !rest.is_empty()) {
        let _ = sender.send(Some(rest)).await;
    }
    let _ = sender.send(None).await;
    Ok(true)
}

/// Reads about `limit` bytes of a body that the proxy learns from, and gives them and the whole body.
pub(super) async fn read_ahead(mut body: Body, limit: usize) -> anyhow::Result<(Bytes, Body)> {
    let mut read = Vec::new();
    while read.len() < limit {
        let Some(frame) = body.frame().await else {
            let whole = Bytes::from(read);
            return Ok((whole.clone(), whole.into()));
        };
        read.extend_from_slice(&frame?.into_data().unwrap_or_default());
    }
    let start = Bytes::from(read);
    Ok((start.clone(), Body::from_stream(stream::iter([Ok(start)]).chain(body.into_data_stream()))))
}
