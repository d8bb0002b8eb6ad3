//! One client's messages, relayed so that it never learns that the gateway restarted.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use toolgate_core::json::{Object, Raw};
use toolgate_gateway::mcp::{Message, Reply, error, meta, mirror};

use super::link::{BROKEN, BridgeClient, ResponseStream};

const RECONNECT_PAUSE: Duration = Duration::from_millis(500);
const LISTS: [&str; 3] = ["tools", "prompts", "resources"];

/// One line from the client. A batch or a malformed message is passed on for the gateway to read.
pub struct ClientMessage {
    body: Raw,
    pub message: Option<Message>,
}

impl ClientMessage {
    pub fn new(body: Raw) -> Self {
        Self { message: Message::parse(&body).ok(), body }
    }

    pub fn id(&self) -> Option<&Raw> {
        self.request().map(|(id, ..)| id)
    }

    pub fn method(&self) -> &str {
        self.request().map_or("", |(_, method, _)| method)
    }

    pub fn is_modern(&self) -> bool {
        self.version().is_some()
    }

    fn request(&self) -> Option<(&Raw, &str, &Object)> {
        match &self.message {
            Some(Message::Request { id, method, params }) => Some((id, method, params)),
            _ => None,
        }
    }

    fn version(&self) -> Option<String> {
        self.request()?.2.object(meta::KEY)?.string(meta::PROTOCOL_VERSION)
    }

    /// The ids that the client waits for an answer to.
    fn awaited(&self) -> Vec<Raw> {
        let batch = self.body.to_array().unwrap_or_default().into_iter().map(Self::new);
        batch.filter_map(|element| element.id().cloned()).chain(self.id().cloned()).collect()
    }
}

/// Relays one stdio client's messages to the gateway, and restores its session after a restart.
pub struct Bridge {
    link: BridgeClient,
    output: mpsc::Sender<Bytes>,
    /// Locked while a session is being opened, so that only one is.
    session: tokio::sync::Mutex<Option<Session>>,
    /// The requests that set the log level and subscriptions, to make again in a new session.
    settings: Mutex<HashMap<String, Raw>>,
    /// The tools that mirror arguments in headers.
    mirroring: Mutex<HashMap<String, Raw>>,
}

/// A legacy session with the gateway, with the `initialize` request that can open it again.
struct Session {
    initialize: Raw,
    headers: HeaderMap,
    capabilities: Object,
}

impl Bridge {
    pub fn new(link: BridgeClient, output: mpsc::Sender<Bytes>) -> Self {
        Self { link, output, session: None.into(), settings: Mutex::default(), mirroring: Mutex::default() }
    }

    /// Says whether a session was opened.
    pub async fn initialize(&self, sent: &ClientMessage) -> bool {
        self.close().await;
        let reply = self.open_session(sent.body.detached(), &mut *self.session.lock().await).await;
        let opened = reply.is_ok();
        self.write(Message::Response { id: sent.id().cloned().unwrap_or(Raw::NULL), reply }.encode()).await;
        opened
    }

    async fn open_session(&self, initialize: Raw, session: &mut Option<Session>) -> Reply {
        let incoming = self.link.send(Method::POST, &HeaderMap::new(), initialize.bytes()).await;
        let incoming = incoming.map_err(|cause| failure(&cause))?;
        let id = incoming.headers().get(mirror::SESSION_ID).cloned();
        let result = reply_in(incoming).await?;
        let greeting = result.to_object().unwrap_or_default();
        let version = greeting.string("protocolVersion").and_then(|version| HeaderValue::try_from(version).ok());
        let named = [(mirror::SESSION_ID, id), (mirror::PROTOCOL_VERSION, version)];
        let headers = named.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        let settings: Vec<_> = self.settings.lock().values().cloned().collect();
        for setting in settings {
            if let Ok(incoming) = self.link.send(Method::POST, &headers, setting.bytes()).await {
                let _ = reply_in(incoming).await;
            }
        }
        *session =
            Some(Session { initialize, headers, capabilities: greeting.object("capabilities").unwrap_or_default() });
        Ok(result)
    }

    /// Sends within the session. A 404 means that nothing ran, so the request is sent again in a new one.
    async fn send_legacy(&self, method: Method, body: &Bytes) -> Result<ResponseStream, String> {
        let current = |session: &Option<Session>| session.as_ref().map(|open| open.headers.clone()).unwrap_or_default();
        let headers = current(&*self.session.lock().await);
        let incoming = self.link.send(method.clone(), &headers, body).await?;
        if incoming.status() != StatusCode::NOT_FOUND {
            return Ok(incoming);
        }
        let mut session = self.session.lock().await;
        if let Some(stale) = session.as_ref().filter(|open| open.headers == headers) {
            if self.open_session(stale.initialize.clone(), &mut session).await.is_err() {
                return Ok(incoming);
            }
            let offered = |list: &str| session.as_ref().is_some_and(|open| open.capabilities.get(list).is_some());
            self.announce_lists(offered, &Object::new()).await;
        }
        let headers = current(&session);
        drop(session);
        self.link.send(method, &headers, body).await
    }

    async fn send_modern(&self, sent: &ClientMessage) -> Result<ResponseStream, String> {
        let mut headers = HeaderMap::new();
        if let Some((_, method, params)) = sent.request() {
            let tool = params.string("name").filter(|_| method == "tools/call");
            let definition = tool.and_then(|tool| self.mirroring.lock().get(&tool).cloned());
            mirror::make(&mut headers, method, params, definition.as_ref());
        }
        headers.extend(sent.version().and_then(|version| Some((mirror::PROTOCOL_VERSION, version.try_into().ok()?))));
        self.link.send(Method::POST, &headers, sent.body.bytes()).await
    }

    pub async fn forward(&self, sent: &ClientMessage) {
        if let Err(cause) = self.try_forward(sent).await {
            self.refuse(sent, &cause).await;
        }
    }

    async fn try_forward(&self, sent: &ClientMessage) -> Result<(), String> {
        let mut incoming = match sent.is_modern() {
            true => self.send_modern(sent).await?,
            false => self.send_legacy(Method::POST, sent.body.bytes()).await?,
        };
        let mut first = incoming.next().await;
        // A stdio client sends no headers, so the bridge learns of `Mcp-Param-*` when a call is turned away unrun.
        if incoming.status() == StatusCode::BAD_REQUEST
            && let Some(Ok(Message::Response { reply: Err(error), .. })) = first.as_ref().map(Message::parse)
            && error::code_of(&error) == Some(error::HEADER_MISMATCH)
        {
            self.learn_mirroring(sent).await;
            incoming = self.send_modern(sent).await?;
            first = incoming.next().await;
        }
        let mut awaited = sent.awaited();
        while let Some(body) = first {
            for element in body.to_array().unwrap_or_else(|_| vec![body.clone()]) {
                match Message::parse(&element) {
                    // The gateway turned the request away before it had read its id.
                    Ok(Message::Response { id, reply })
                        if id.is_null() && !incoming.status().is_success() && !awaited.is_empty() =>
                    {
                        for id in awaited {
                            self.write(Message::Response { id, reply: reply.clone() }.encode()).await;
                        }
                        return Ok(());
                    }
                    Ok(Message::Response { id, reply }) => {
                        awaited.retain(|other| *other != id);
                        reply.inspect(|_| self.remember(sent)).ok();
                    }
                    Ok(_) => {}
                    Err(_) => return Err(unexpected(&incoming)),
                }
            }
            // Notifications and responses get no answer, even when they are turned away.
            if sent.id().is_some() || sent.message.is_none() {
                self.write(body.on_one_line().bytes().clone()).await;
            }
            first = incoming.next().await;
        }
        for id in awaited {
            self.fail(id, error::INTERNAL_ERROR, &unexpected(&incoming)).await;
        }
        Ok(())
    }

    async fn learn_mirroring(&self, sent: &ClientMessage) -> Option<()> {
        let (id, _, params) = sent.request()?;
        let params = Object::new().with(meta::KEY, params.get(meta::KEY)?.clone());
        let request = Message::Request { id: id.clone(), method: "tools/list".to_owned(), params };
        let list = ClientMessage { body: Raw::parse(request.encode(), super::MAX_DEPTH).ok()?, message: Some(request) };
        let result = reply_in(self.send_modern(&list).await.ok()?).await.ok()?;
        let tools = result.to_object().ok()?.get("tools")?.to_array().ok()?;
        let named = tools.into_iter().filter_map(|tool| Some((tool.to_object().ok()?.string("name")?, tool)));
        *self.mirroring.lock() = named.collect();
        Some(())
    }

    /// Only what the gateway accepted is kept, so its limit on subscriptions bounds this too.
    fn remember(&self, sent: &ClientMessage) {
        let Some((_, method, params)) = sent.request() else { return };
        let subscription = || format!("to {}", params.string("uri").unwrap_or_default());
        match method {
            "logging/setLevel" => self.settings.lock().insert("level".to_owned(), sent.body.detached()),
            "resources/subscribe" => self.settings.lock().insert(subscription(), sent.body.detached()),
            "resources/unsubscribe" => self.settings.lock().remove(&subscription()),
            _ => None,
        };
    }

    /// Relays a legacy session's notifications for as long as the bridge runs.
    pub async fn follow_session(&self) {
        loop {
            match self.send_legacy(Method::GET, &Bytes::new()).await {
                Ok(mut incoming) if incoming.status().is_success() => {
                    while let Some(news) = incoming.next().await {
                        self.write(news.on_one_line().bytes().clone()).await;
                    }
                    tokio::time::sleep(RECONNECT_PAUSE).await;
                }
                _ => tokio::time::sleep(RECONNECT_PAUSE * 10).await,
            }
        }
    }

    /// Keeps a modern `subscriptions/listen` going across restarts.
    pub async fn listen(&self, sent: &ClientMessage) {
        let mut is_acknowledged = false;
        loop {
            let mut incoming = match self.send_modern(sent).await {
                Ok(incoming) => Some(incoming),
                Err(cause) if !is_acknowledged => return self.refuse(sent, &cause).await,
                Err(_) => None,
            };
            while let Some(body) = async { incoming.as_mut()?.next().await }.await {
                match Message::parse(&body) {
                    Ok(Message::Notification { method, mut params }) if method.ends_with("/acknowledged") => {
                        if std::mem::replace(&mut is_acknowledged, true) {
                            let accepted = params.object("notifications").unwrap_or_default();
                            params.retain(|key| key == meta::KEY);
                            self.announce_lists(|list| accepted.is_true(&format!("{list}ListChanged")), &params).await;
                        } else {
                            self.write(body.on_one_line().bytes().clone()).await;
                        }
                    }
                    Ok(Message::Notification { .. }) => self.write(body.on_one_line().bytes().clone()).await,
                    Ok(Message::Response { reply: reply @ Err(_), .. }) => {
                        let id = sent.id().cloned().unwrap_or(Raw::NULL);
                        return self.write(Message::Response { id, reply }.encode()).await;
                    }
                    _ => break,
                }
            }
            if !is_acknowledged {
                return self.refuse(sent, &incoming.as_ref().map_or(BROKEN.to_owned(), unexpected)).await;
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    /// Anything may have changed while the gateway was away.
    async fn announce_lists(&self, is_wanted: impl Fn(&str) -> bool, params: &Object) {
        for list in LISTS {
            if is_wanted(list) {
                let notice = Message::notification(&format!("notifications/{list}/list_changed"), params.clone());
                self.write(notice.encode()).await;
            }
        }
    }

    /// Ends the session, if the gateway is there to hear of it.
    pub async fn close(&self) {
        let ending = async {
            let session = self.session.lock().await.take()?;
            self.link.send(Method::DELETE, &session.headers, &Bytes::new()).await.ok()
        };
        let _ = tokio::time::timeout(Duration::from_secs(1), ending).await;
        self.settings.lock().clear();
    }

    pub async fn refuse(&self, sent: &ClientMessage, cause: &str) {
        for id in sent.awaited() {
            self.fail(id, error::INTERNAL_ERROR, cause).await;
        }
    }

    pub async fn fail(&self, id: Raw, code: i64, cause: &str) {
        tracing::warn!("{cause}");
        self.write(Message::Response { id, reply: Err(error::new(code, cause)) }.encode()).await;
    }

    async fn write(&self, line: Bytes) {
        // When the output is closed, the bridge is ending.
        let _ = self.output.send(line).await;
    }
}

async fn reply_in(mut incoming: ResponseStream) -> Reply {
    while let Some(body) = incoming.next().await {
        if let Ok(Message::Response { reply, .. }) = Message::parse(&body) {
            return reply;
        }
    }
    Err(failure(&unexpected(&incoming)))
}

/// Why a response held no answer.
fn unexpected(incoming: &ResponseStream) -> String {
    match incoming.status() {
        StatusCode::OK => BROKEN.to_owned(),
        status => format!("the gateway's address answered {status}, and not in MCP"),
    }
}

fn failure(cause: &str) -> Raw {
    tracing::warn!("{cause}");
    error::new(error::INTERNAL_ERROR, cause)
}
