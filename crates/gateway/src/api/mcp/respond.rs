//! Sends a request's messages: as plain JSON when the answer comes first and soon, else as events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, StatusCode, header};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::Messages;
use super::client::McpClient;
use super::session::Session;
use crate::api::Api;
use crate::api::body;
use crate::mcp::{Message, error, sse};

/// How long a response stays silent. Proxies and clients commonly give up after 30 or 60 seconds.
const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// How long a client may read nothing before it counts as gone.
const STALL: Duration = Duration::from_secs(60);

/// What nearly every client sends.
const AS_SPECIFIED: &str = "application/json, text/event-stream";

/// The forms of response that a client takes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct AcceptedFormats {
    pub json: bool,
    pub events: bool,
}

impl AcceptedFormats {
    pub(crate) fn of(headers: &HeaderMap) -> Self {
        let mut values = headers.get_all(header::ACCEPT).iter();
        if values.next().is_some_and(|value| value == AS_SPECIFIED) && values.next().is_none() {
            return Self { json: true, events: true };
        }
        let ranges = || {
            let values = headers.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok());
            values.flat_map(|value| value.split(',')).filter(|range| !range.trim().is_empty())
        };
        // The most specific range that is named decides.
        let takes = |names: [&str; 3]| {
            let named = names.iter().find_map(|name| ranges().find_map(|range| verdict(range, name)));
            named.unwrap_or(ranges().next().is_none())
        };
        let json = takes(["application/json", "application/*", "*/*"]);
        let events = takes(["text/event-stream", "text/*", "*/*"]);
        Self { json, events }
    }
}

/// If the range is this name, whether its weight is above zero.
fn verdict(range: &str, name: &str) -> Option<bool> {
    let mut parts = range.split(';').map(str::trim);
    parts.next().filter(|kind| kind.eq_ignore_ascii_case(name))?;
    let weight = parts.find_map(|part| part.strip_prefix(['q', 'Q'])?.strip_prefix('=')?.parse::<f32>().ok());
    Some(weight.is_none_or(|weight| weight > 0.0))
}

/// The sender of a request's messages to its client, as JSON or as events.
pub(crate) struct Responder {
    api: Arc<Api>,
    accept: AcceptedFormats,
    is_modern: bool,
    /// In a legacy session, to disconnect is not to cancel.
    session: Option<Arc<Session>>,
    unsent: Option<Messages>,
}

impl Responder {
    pub(crate) fn to(client: &McpClient) -> Self {
        let (api, session) = (client.api.clone(), client.session.clone());
        Self { api, accept: client.accept, is_modern: client.is_modern(), session, unsent: None }
    }

    pub(crate) async fn one(mut self, messages: Messages) -> Response {
        self.unsent = Some(messages);
        match self.next_soon().await {
            FirstMessage::Response(response) => {
                self.unsent = None;
                match self.status_of(&response) {
                    StatusCode::OK if !self.accept.json => self.stream(vec![response]),
                    status => body::json(status, response.chunks(b"", b"")),
                }
            }
            FirstMessage::End => self.cancelled(),
            FirstMessage::Stream(first) => self.stream(first.into_iter().collect()),
        }
    }

    pub(crate) async fn batch(mut self, messages: Messages) -> Response {
        self.unsent = Some(messages);
        let mut early = Vec::new();
        loop {
            match self.next_soon().await {
                FirstMessage::Response(response) => early.push(response),
                FirstMessage::End if early.is_empty() => return self.cancelled(),
                FirstMessage::End if !self.accept.json => return self.stream(early),
                FirstMessage::End => break,
                FirstMessage::Stream(next) => return self.stream(early.into_iter().chain(next).collect()),
            }
        }
        let opening = |index| if index == 0 { b"[" } else { b"," };
        let pieces = early.iter().enumerate().flat_map(|(index, response)| response.chunks(opening(index), b""));
        body::json(StatusCode::OK, pieces.chain([Bytes::from_static(b"]")]).collect())
    }

    pub(crate) fn events(mut self, messages: Messages) -> Response {
        self.unsent = Some(messages);
        self.stream(Vec::new())
    }

    async fn next(&mut self) -> Option<Message> {
        let next = self.unsent.as_mut()?.next().await;
        if next.is_none() {
            self.unsent = None;
        }
        next
    }

    async fn next_soon(&mut self) -> FirstMessage {
        loop {
            match timeout(KEEP_ALIVE, self.next()).await {
                Ok(Some(response @ Message::Response { .. })) => return FirstMessage::Response(response),
                Ok(None) => return FirstMessage::End,
                other if self.accept.events => return FirstMessage::Stream(other.ok().flatten()),
                Ok(Some(message)) => decline(self.session.as_deref(), message),
                Err(_) => {}
            }
        }
    }

    /// Modern clients learn of some errors from the status.
    fn status_of(&self, response: &Message) -> StatusCode {
        match response {
            Message::Response { reply: Err(error), .. } if self.is_modern => match error::code_of(error) {
                Some(error::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
                Some(error::HEADER_MISMATCH | error::MISSING_CAPABILITY) => StatusCode::BAD_REQUEST,
                _ => StatusCode::OK,
            },
            _ => StatusCode::OK,
        }
    }

    /// A cancelled request gets no response.
    fn cancelled(self) -> Response {
        if self.accept.events { self.stream(Vec::new()) } else { StatusCode::ACCEPTED.into_response() }
    }

    /// The channel holds one piece, so a client that reads slowly slows the server down, and nothing piles up here.
    fn stream(self, first: Vec<Message>) -> Response {
        let (sender, mut receiver) = mpsc::channel(1);
        self.api.tasks.clone().spawn(self.pump(first, sender));
        let body = stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok::<_, Infallible>);
        let headers = [
            ("content-type", "text/event-stream"),
            ("cache-control", "no-cache, no-transform"),
            ("x-accel-buffering", "no"),
        ];
        (headers, Body::from_stream(body)).into_response()
    }

    async fn pump(mut self, first: Vec<Message>, sender: mpsc::Sender<Bytes>) {
        let comment = || vec![Bytes::from_static(b": alive\n\n")];
        let frame = |message: &Message| message.chunks(sse::BEFORE, sse::AFTER);
        // Some proxies hold the headers back until the body begins.
        let mut pieces = if first.is_empty() { comment() } else { first.iter().flat_map(frame).collect() };
        drop(first);
        loop {
            for piece in pieces {
                if sender.send_timeout(piece, STALL).await.is_err() {
                    return;
                }
            }
            pieces = tokio::select! {
                () = sender.closed() => return,
                next = timeout(KEEP_ALIVE, self.next()) => match next {
                    Ok(Some(message)) => frame(&message),
                    Ok(None) => return,
                    Err(_) => comment(),
                },
            };
        }
    }
}

/// What a request yields first, which decides whether the response is JSON or a stream.
enum FirstMessage {
    Response(Message),
    End,
    /// Something other than a response came, or nothing for long.
    Stream(Option<Message>),
}

impl Drop for Responder {
    /// Dropping the messages cancels the call, as a modern client means by leaving. A legacy one's runs to its end.
    fn drop(&mut self) {
        let (Some(mut messages), Some(session)) = (self.unsent.take(), self.session.take()) else { return };
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let finish = async move {
                while let Some(message) = messages.next().await {
                    decline(Some(&session), message);
                }
            };
            self.api.tasks.spawn_on(finish, &runtime);
        }
    }
}

/// A server must not wait for the answer to a question that cannot be delivered.
fn decline(session: Option<&Session>, message: Message) {
    if let (Some(session), Message::Request { id, .. }) = (session, message) {
        session.answer(&id, Err(error::new(error::INTERNAL_ERROR, "the client cannot be reached")));
    }
}
