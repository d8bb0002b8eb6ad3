//! The port of a new project. Each gets its own, so that the URLs in a harness's config reach no other project's gateway.

use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;

use url::Url;

/// The port of a config that sets none.
const DEFAULT: u16 = 8420;
/// Above the ports that programs commonly take, and below those that systems and Kubernetes hand out.
const PORTS: Range<u16> = 20_000..30_000;

/// A random port, and one that is free now unless many tries find none.
pub(crate) fn choose() -> u16 {
    let random = || rand::random_range(PORTS);
    let is_free = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok();
    std::iter::repeat_with(random).take(100).find(is_free).unwrap_or_else(random)
}

/// Whether a URL is one that `init` prints, or that of a gateway on the default port.
pub(crate) fn is_gateway_url(url: &str) -> bool {
    let Ok(url) = Url::parse(url) else { return false };
    let is_local = url.scheme() == "http" && matches!(url.host_str(), Some("127.0.0.1" | "localhost"));
    let names_a_server = url.path().strip_prefix("/mcp/").is_some_and(|name| !name.is_empty());
    match url.port() {
        Some(DEFAULT) => is_local && url.path().starts_with("/mcp"),
        port => is_local && names_a_server && port.is_some_and(|port| PORTS.contains(&port)),
    }
}
