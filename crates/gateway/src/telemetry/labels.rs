//! Values for metric labels. Agents choose names freely, so only those that the gateway knows become labels.

use std::sync::{Arc, LazyLock, OnceLock};

use arc_swap::ArcSwap;
use foldhash::HashMap;
use opentelemetry::StringValue;
use opentelemetry::metrics::{BoundCounter, BoundHistogram};

/// OpenTelemetry's word for a value outside the known set.
pub(super) const OTHER: &str = "_OTHER";

const MAX_TOOLS: usize = 1000;
const MAX_PERMITS: usize = 1000;
const MAX_NAME_BYTES: usize = 128;

const METHODS: &[&str] = &[
    "tools/call",
    "tools/list",
    "resources/read",
    "resources/list",
    "resources/templates/list",
    "resources/subscribe",
    "resources/unsubscribe",
    "prompts/get",
    "prompts/list",
    "completion/complete",
    "initialize",
    "ping",
    "logging/setLevel",
    "server/discover",
    "subscriptions/listen",
    "notifications/initialized",
    "notifications/cancelled",
    "notifications/progress",
    "notifications/roots/list_changed",
];

/// A tool of one server, with the series of a call that goes well. They are looked up once, and not for each call.
#[derive(Default)]
pub(super) struct KnownTool {
    server: Arc<str>,
    tool: Arc<str>,
    pub requested: OnceLock<BoundCounter<u64>>,
    pub permitted: OnceLock<BoundCounter<u64>>,
    pub executed: OnceLock<BoundCounter<u64>>,
    pub as_server: OnceLock<BoundHistogram<f64>>,
    pub as_client: OnceLock<BoundHistogram<f64>>,
}

/// The tools whose names may be labels: by name, with an entry for each server that has the tool.
type KnownTools = HashMap<Arc<str>, Vec<Arc<KnownTool>>>;

static TOOLS: LazyLock<ArcSwap<KnownTools>> = LazyLock::new(ArcSwap::default);
/// The series of the calls that each policy allows.
static PERMITS: LazyLock<ArcSwap<HashMap<String, Arc<BoundCounter<u64>>>>> = LazyLock::new(ArcSwap::default);

pub(super) fn method(name: &str) -> &'static str {
    METHODS.iter().find(|known| **known == name).copied().unwrap_or(OTHER)
}

/// Our own words, and the codes that JSON-RPC reserves. A server may make up any number of others.
pub(super) fn error(kind: &str) -> StringValue {
    let is_known = match kind.parse::<i32>() {
        Ok(code) => matches!(code, -32700 | -32603..=-32600 | -32099..=-32000),
        Err(_) => kind.len() <= 32 && kind.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_'),
    };
    if is_known { kind.to_owned().into() } else { OTHER.into() }
}

/// Lets a pinned tool's name be a label from now on.
pub(super) fn learn(server: &str, tool: &str) {
    let tools = TOOLS.load();
    if find(&tools, server, tool).is_some() || tools.len() >= MAX_TOOLS || tool.len() > MAX_NAME_BYTES {
        return;
    }
    TOOLS.rcu(|tools| {
        let mut tools = KnownTools::clone(tools);
        if find(&tools, server, tool).is_none() {
            let known = KnownTool { server: server.into(), tool: tool.into(), ..KnownTool::default() };
            tools.entry(tool.into()).or_default().push(known.into());
        }
        tools
    });
}

/// Counts a call that a policy allowed, in a series that is looked up only once. False when too many are kept.
pub(super) fn count_permit(policy: &str, bind: impl FnOnce() -> BoundCounter<u64>) -> bool {
    let permits = PERMITS.load();
    match permits.get(policy) {
        Some(series) => series.add(1),
        None if permits.len() >= MAX_PERMITS => return false,
        None => {
            let series = Arc::new(bind());
            series.add(1);
            PERMITS.rcu(|permits| {
                let mut permits = HashMap::clone(permits);
                permits.entry(policy.to_owned()).or_insert_with(|| series.clone());
                permits
            });
        }
    }
    true
}

/// Lends what is known of a server's tool.
pub(super) fn with_tool_of<T>(server: &str, tool: &str, work: impl FnOnce(Option<&KnownTool>) -> T) -> T {
    work(find(&TOOLS.load(), server, tool))
}

/// The same by the name alone. The merged endpoint puts the server before it.
pub(super) fn with_tool<T>(name: &str, work: impl FnOnce(Option<&KnownTool>) -> T) -> T {
    let tools = TOOLS.load();
    let servers = tools.get(name).or_else(|| tools.get(name.split_once("__")?.1));
    work(servers.and_then(|servers| servers.first()).map(Arc::as_ref))
}

pub(super) fn server(known: Option<&KnownTool>) -> StringValue {
    known.map_or(OTHER.into(), |known| known.server.clone().into())
}

pub(super) fn tool(known: Option<&KnownTool>) -> StringValue {
    known.map_or(OTHER.into(), |known| known.tool.clone().into())
}

fn find<'a>(tools: &'a KnownTools, server: &str, tool: &str) -> Option<&'a KnownTool> {
    tools.get(tool)?.iter().map(Arc::as_ref).find(|known| *known.server == *server)
}
