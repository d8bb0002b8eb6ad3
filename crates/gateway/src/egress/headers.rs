//! The headers that the proxy reads or removes.

use std::borrow::Cow;

use http::header::{ACCEPT_ENCODING, CONNECTION, CONTENT_TYPE, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue};
use toolgate_core::text::essence;

/// They concern one connection.
const HOP_BY_HOP: &str = "connection keep-alive proxy-connection proxy-authorization proxy-authenticate te trailer \
    transfer-encoding upgrade http2-settings expect alt-svc";
/// Some servers route by these, and so would serve another host or path than the one judged.
const REROUTING: &str = "forwarded x-forwarded-host x-forwarded-server x-forwarded-prefix x-forwarded-uri x-host \
    x-http-host-override x-original-host x-original-url x-original-uri x-rewrite-url";
const METHOD_OVERRIDES: &str = "x-http-method-override x-http-method x-method-override";
/// With these an answer could hold a secret in pieces or in another encoding.
const ENCODING: &str =
    "range if-range request-range x-ms-range accept-encoding accept-charset sec-websocket-extensions";

/// Whether the name is in a list of words. Many servers take `_` in a name for `-`.
pub(super) fn is_one_of(name: &HeaderName, list: &str) -> bool {
    let name = name.as_str().replace('_', "-");
    list.split(' ').any(|listed| listed == name)
}

pub(super) fn text(value: &HeaderValue) -> Cow<'_, str> {
    String::from_utf8_lossy(value.as_bytes())
}

/// Every value of one header, as one list in lower case.
pub(super) fn joined(headers: &HeaderMap, name: HeaderName) -> String {
    headers.get_all(name).iter().map(text).collect::<Vec<_>>().join(",").to_ascii_lowercase()
}

/// Empty unless the type is given exactly once.
pub(super) fn media_type(headers: &HeaderMap) -> String {
    let given = joined(headers, CONTENT_TYPE);
    if given.contains(',') { String::new() } else { essence(&given) }
}

pub(super) fn overrides_method(headers: &HeaderMap, query: &str) -> bool {
    let is_override = |key: &str| ["_method", "$httpMethod"].iter().any(|known| key.eq_ignore_ascii_case(known));
    headers.keys().any(|name| is_one_of(name, METHOD_OVERRIDES))
        || url::form_urlencoded::parse(query.as_bytes()).any(|(key, _)| is_override(&key))
}

pub(super) fn names_websocket(headers: &HeaderMap) -> bool {
    joined(headers, UPGRADE) == "websocket"
}

/// Removes what concerns only the connection that the headers came on.
pub(super) fn remove_hop_by_hop(headers: &mut HeaderMap, is_websocket: bool) {
    for named in joined(headers, CONNECTION).split(',') {
        headers.remove(named.trim());
    }
    remove(headers, HOP_BY_HOP);
    if is_websocket {
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
    }
}

pub(super) fn remove_rerouting(headers: &mut HeaderMap) {
    remove(headers, REROUTING);
}

/// Asks for the whole answer as plain bytes, so that a secret in it can be found.
pub(super) fn ask_for_plain_answer(headers: &mut HeaderMap) {
    remove(headers, ENCODING);
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
}

/// Leaves a client the one compression that the proxy can read too.
pub(super) fn accept_only_gzip(headers: &mut HeaderMap) {
    let coding = if joined(headers, ACCEPT_ENCODING).contains("gzip") { "gzip" } else { "identity" };
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static(coding));
}

fn remove(headers: &mut HeaderMap, list: &str) {
    let listed: Vec<_> = headers.keys().filter(|name| is_one_of(name, list)).cloned().collect();
    for name in listed {
        headers.remove(name);
    }
}
