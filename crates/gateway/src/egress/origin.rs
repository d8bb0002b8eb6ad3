//! Where a request goes. Host, port and path are parsed once, and that result is both judged and sent.

use std::net::{IpAddr, Ipv4Addr};

use percent_encoding::{CONTROLS, percent_decode_str, utf8_percent_encode};
use toolgate_core::config::host_and_port;
pub(super) use toolgate_core::config::is_loopback;
use url::{Host, Url};

const MAX_NAME_BYTES: usize = 253;

/// A host, a port, and whether TLS is spoken to it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Origin {
    pub host: Host,
    pub port: u16,
    pub tls: bool,
}

/// A host with one port, or with every port.
#[derive(Debug, Clone)]
pub(super) struct HostEntry {
    pub host: Host,
    pub port: Option<u16>,
}

impl HostEntry {
    /// Reads `HOST` or `HOST:PORT`.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (host, port) = host_and_port(text)?;
        let host = match host {
            Host::Ipv6(address) => host_of(address.into()),
            Host::Domain(name) if name.len() > MAX_NAME_BYTES => return None,
            host => host,
        };
        Some(Self { host, port })
    }

    pub(super) fn parse_all(texts: &[String]) -> anyhow::Result<Vec<Self>> {
        let parse = |text: &String| Self::parse(text).ok_or_else(|| anyhow::anyhow!("`{text}` is not a host"));
        texts.iter().map(parse).collect()
    }

    pub(super) fn covers(&self, origin: &Origin) -> bool {
        self.host == origin.host && self.port.is_none_or(|port| port == origin.port)
    }

    /// The same, where the usual names of loopback stand for each other.
    pub(super) fn covers_by_any_name(&self, origin: &Origin) -> bool {
        let is_alias = is_localhost(&self.host) && is_localhost(&origin.host);
        self.covers(origin) || (is_alias && self.port.is_none_or(|port| port == origin.port))
    }
}

impl From<&Origin> for HostEntry {
    fn from(origin: &Origin) -> Self {
        Self { host: origin.host.clone(), port: Some(origin.port) }
    }
}

impl Origin {
    pub(super) fn parse(authority: &str, tls: bool) -> Option<Self> {
        let HostEntry { host, port } = HostEntry::parse(authority)?;
        Some(Self { host, port: port.unwrap_or(default_port(tls)), tls })
    }

    pub(super) fn of_url(url: &Url) -> Option<Self> {
        let host = HostEntry::parse(url.host_str()?)?.host;
        Some(Self { host, port: url.port_or_known_default()?, tls: matches!(url.scheme(), "https" | "wss") })
    }

    /// Whether a `Host` header or a TLS name means this origin.
    pub(super) fn is_named_by(&self, authority: &str) -> bool {
        HostEntry::parse(authority).is_some_and(|entry| entry.covers(self))
    }

    pub(super) fn address(&self) -> Option<IpAddr> {
        match self.host {
            Host::Domain(_) => None,
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(address.into()),
        }
    }

    /// The host without brackets, as in a certificate or a policy.
    pub(super) fn name(&self) -> String {
        self.address().map_or_else(|| self.host.to_string(), |address| address.to_string())
    }

    /// The value of the `Host` header.
    pub(super) fn authority(&self) -> String {
        if self.port == default_port(self.tls) { self.host.to_string() } else { format!("{}:{}", self.host, self.port) }
    }

    pub(super) fn url(&self, path_and_query: &str) -> String {
        format!("{}://{}{path_and_query}", if self.tls { "https" } else { "http" }, self.authority())
    }

    pub(super) fn is_loopback(&self) -> bool {
        is_loopback(&self.host)
    }
}

/// Whether it is one of the three usual names of loopback. Another address of 127.0.0.0/8 may be another service.
pub(super) fn is_localhost(host: &Host) -> bool {
    is_loopback(host) && !matches!(host, Host::Ipv4(address) if *address != Ipv4Addr::LOCALHOST)
}

pub(super) fn host_of(address: IpAddr) -> Host {
    match address.to_canonical() {
        IpAddr::V4(address) => Host::Ipv4(address),
        IpAddr::V6(address) => Host::Ipv6(address),
    }
}

fn default_port(tls: bool) -> u16 {
    if tls { 443 } else { 80 }
}

/// The path without needless escapes, doubled slashes and dot segments. One that servers could still read in two ways
/// is an error.
pub(super) fn normal_path(path: &str) -> Result<String, &'static str> {
    let path = path.strip_prefix('/').ok_or("it does not start with a slash")?;
    let path = unescape_unreserved(&utf8_percent_encode(path, CONTROLS).to_string())?;
    let mut segments: Vec<&str> = Vec::new();
    let mut given = path.split('/').peekable();
    while let Some(segment) = given.next() {
        if segment == ".." {
            segments.pop();
        }
        if !matches!(segment, "" | "." | "..") {
            segments.push(segment);
        } else if given.peek().is_none() || (segment.is_empty() && segments.last().is_some_and(|it| it.ends_with(':')))
        {
            // A final slash stays, and so do the two of a URL within the path.
            segments.push("");
        }
    }
    let path = format!("/{}", segments.join("/"));
    let decoded = decoded(&decoded(&path));
    let is_dots = |segment: &str| matches!(segment.split(';').next(), Some("." | ".."));
    if path.contains('\\') || decoded.contains(char::is_control) || decoded.split(['/', '\\']).any(is_dots) {
        return Err("it holds a backslash, a control character or a hidden `..`");
    }
    Ok(path)
}

pub(super) fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn unescape_unreserved(path: &str) -> Result<String, &'static str> {
    let mut pieces = path.split('%');
    let mut normal = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let mut byte = [0];
        let split = piece.split_at_checked(2).filter(|(digits, _)| hex::decode_to_slice(digits, &mut byte).is_ok());
        let (_, rest) = split.ok_or("it holds a `%` that is no escape")?;
        let [byte] = byte;
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            normal.push(byte.into());
            normal.push_str(rest);
        } else {
            normal.push('%');
            normal.push_str(piece);
        }
    }
    Ok(normal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_has_one_spelling() {
        let cases = [
            ("/", "/"),
            ("/docs/../admin/", "/admin/"),
            ("//%61dmin/./x", "/admin/x"),
            ("/a/%2e%2E/%2e%2e/b", "/b"),
            ("/a/b/..", "/a/"),
            ("/@scope%2fname", "/@scope%2fname"),
            ("/web/https://example.com/é", "/web/https://example.com/%C3%A9"),
        ];
        for (given, normal) in cases {
            assert_eq!(normal_path(given).as_deref(), Ok(normal));
        }
    }

    #[test]
    fn a_path_with_two_readings_is_refused() {
        for path in ["*", "/a/..%2fb", "/a/..;/b", "/a/%252e%252e/b", "/a\\b", "/a%5c..%5cb", "/a%00", "/100%", "/%zz"]
        {
            assert!(normal_path(path).is_err(), "{path}");
        }
    }

    #[test]
    fn a_host_header_must_name_the_same_host_and_port() {
        let origin = Origin::parse("Example.COM.:443", true).unwrap();
        assert_eq!(origin.url("/x"), "https://example.com/x");
        assert!(["example.com", "EXAMPLE.com:443"].iter().all(|host| origin.is_named_by(host)));
        assert!(!["example.org", "example.com:8443", "a@example.com", ""].iter().any(|host| origin.is_named_by(host)));
        assert_eq!(Origin::parse("[::ffff:127.0.0.1]:81", false), Origin::parse("0x7f.1:81", false));
    }
}
