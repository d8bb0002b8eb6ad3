//! The HTTP+SSE transport of 2024-11-05: one stream from the server, which names an address to post to.

use std::sync::Arc;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::body::{is_event_stream, next_event};
use super::{AccountClient, EVENT_STREAM, JSON, Response};
use crate::mcp::{Message, sse};
use crate::upstream::connection::{Connection, ERRAND_TIMEOUT, Transport};
use crate::upstream::fault::UpstreamFault;
use crate::upstream::inbound;
use crate::upstream::setup::ServerSetup;

/// A connection over the HTTP+SSE transport of 2024-11-05.
pub(crate) struct OldSseTransport {
    link: AccountClient,
    endpoint: Url,
}

impl OldSseTransport {
    /// Fails with `UpstreamFault::Status` if the server does not speak this transport.
    pub(crate) async fn open(
        link: AccountClient,
        setup: &Arc<ServerSetup>,
        is_private: bool,
        closed: CancellationToken,
    ) -> Result<Arc<Connection>, UpstreamFault> {
        let mut headers = link.headers(&HeaderMap::new());
        headers.insert(ACCEPT, HeaderValue::from_static(EVENT_STREAM));
        let mut response = link.send(Method::GET, &link.remote.url, headers, None).await?;
        let other_transport = UpstreamFault::Status(response.status());
        if !is_event_stream(&response) {
            return Err(other_transport);
        }
        let mut parser = sse::SseParser::new(setup.limit);
        let first = timeout(ERRAND_TIMEOUT, next_event(&mut response, &mut parser)).await.unwrap_or(Ok(None))?;
        let named = first.filter(|event| event.name == "endpoint").ok_or(other_transport)?;
        let endpoint = link.remote.url.join(String::from_utf8_lossy(&named.data).trim()).ok();
        let endpoint = endpoint.filter(|endpoint| endpoint.origin() == link.remote.url.origin());
        let endpoint =
            endpoint.ok_or_else(|| UpstreamFault::failed("named an address for messages outside its own origin"))?;

        let connection = Connection::new(setup, Transport::OldSse(Self { link, endpoint }), is_private, closed.clone());
        let reader = Arc::clone(&connection);
        tokio::spawn(closed.run_until_cancelled_owned(async move {
            let ended = read_messages(&reader, response, parser).await;
            reader.close(ended.err().unwrap_or_else(|| UpstreamFault::Closed("ended its stream".to_owned())));
        }));
        Ok(connection)
    }

    pub(crate) async fn post(
        &self,
        connection: &Connection,
        message: &Message,
        forwarded: &HeaderMap,
    ) -> Result<(), UpstreamFault> {
        let mut headers = self.link.headers(forwarded);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        match self.link.send(Method::POST, &self.endpoint, headers, Some(message.encode())).await?.status() {
            StatusCode::NOT_FOUND => {
                connection.close(UpstreamFault::Closed("has forgotten its session".to_owned()));
                Err(UpstreamFault::SessionLost)
            }
            status if status.is_success() => Ok(()),
            status => Err(UpstreamFault::Status(status)),
        }
    }
}

async fn read_messages(
    connection: &Arc<Connection>,
    mut response: Response,
    mut parser: sse::SseParser,
) -> Result<(), UpstreamFault> {
    while let Some(event) = next_event(&mut response, &mut parser).await? {
        if event.name == "message" {
            for message in inbound::parse(event.data)? {
                connection.receive(message, None).await;
            }
        }
    }
    Ok(())
}
