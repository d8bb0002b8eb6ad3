//! The address of a request's client, also behind a load balancer.

use std::net::{IpAddr, SocketAddr};

use http::HeaderMap;
use toolgate_core::config::AddressRange;

const MAX_HOPS: usize = 16;

/// Each proxy appends its own peer to `X-Forwarded-For`, and a client can write anything before that. So the list is
/// read from its end, and only for as long as a trusted proxy is speaking.
pub(super) fn client_address(peer: IpAddr, headers: &HeaderMap, proxies: &[AddressRange]) -> IpAddr {
    let is_proxy = |address: IpAddr| proxies.iter().any(|range| range.contains(address));
    let mut client = peer;
    if is_proxy(peer) {
        let lists = headers.get_all("x-forwarded-for").iter().rev();
        for hop in lists.flat_map(|list| list.as_bytes().rsplit(|byte| *byte == b',')).take(MAX_HOPS) {
            let Some(address) = parse(hop).filter(|_| is_proxy(client)) else { break };
            client = address;
        }
    }
    client.to_canonical()
}

/// Some proxies add the port.
fn parse(hop: &[u8]) -> Option<IpAddr> {
    let text = std::str::from_utf8(hop).ok()?.trim();
    text.parse().ok().or_else(|| Some(text.parse::<SocketAddr>().ok()?.ip()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_trusted_proxy_added_is_believed() {
        let proxies = ["10.0.0.0/8".parse().unwrap()];
        for (peer, lists, client) in [
            ("192.0.2.1", &["198.51.100.9"][..], "192.0.2.1"),
            ("10.0.0.1", &[], "10.0.0.1"),
            ("::ffff:10.0.0.1", &["198.51.100.9, 192.0.2.1, 10.0.0.2"], "192.0.2.1"),
            ("10.0.0.1", &["198.51.100.9", "[2001:db8::1]:443"], "2001:db8::1"),
            ("10.0.0.1", &["198.51.100.9, unknown"], "10.0.0.1"),
        ] {
            let mut headers = HeaderMap::new();
            for list in lists {
                headers.append("x-forwarded-for", list.parse().unwrap());
            }
            assert_eq!(client_address(peer.parse().unwrap(), &headers, &proxies).to_string(), client, "{lists:?}");
        }
    }
}
