//! The host that a request means. Every place that names it must agree.

use http::header::HOST;
use http::request::Parts;

use super::headers;
use super::origin::{Origin, is_localhost};

/// What a connection has said about its host before its requests.
#[derive(Clone)]
pub(super) enum Destination {
    /// Nothing: each request has an absolute URL.
    InUrl,
    /// The target of a `CONNECT`.
    Connected(Origin),
    /// A port of the host's loopback, which a request may call by any of loopback's names.
    Loopback(Origin),
    /// One of the two before, on which TLS was begun for another host.
    Misnamed(Origin),
}

impl Destination {
    pub(super) fn origin(&self) -> Option<&Origin> {
        match self {
            Self::InUrl => None,
            Self::Connected(origin) | Self::Loopback(origin) | Self::Misnamed(origin) => Some(origin),
        }
    }

    pub(super) fn without_tls(mut self) -> Self {
        if let Self::Connected(origin) | Self::Loopback(origin) = &mut self {
            origin.tls = false;
        }
        self
    }

    /// A client gives no name when it means an address.
    pub(super) fn with_tls_name(self, name: Option<String>) -> Self {
        let (Some(name), Some(origin)) = (name, self.origin()) else { return self };
        let origin = self.called(origin, &name);
        if origin.is_named_by(&name) { Self::Connected(origin) } else { Self::Misnamed(origin) }
    }

    /// The request's origin, and whether its URL, its `Host` header and the connection all name that one.
    pub(super) fn resolve(&self, request: &Parts) -> Option<(Origin, bool)> {
        let in_url = match (request.uri.scheme_str(), request.uri.authority()) {
            (Some(scheme @ ("http" | "https" | "ws" | "wss")), Some(authority)) => {
                Some(Origin::parse(authority.as_str(), matches!(scheme, "https" | "wss"))?)
            }
            (None, None) => None,
            _ => return None,
        };
        let hosts: Vec<_> = request.headers.get_all(HOST).iter().map(headers::text).collect();
        let origin = self.origin().or(in_url.as_ref())?;
        let origin = hosts.first().map_or_else(|| origin.clone(), |host| self.called(origin, host));
        let agrees = !matches!(self, Self::Misnamed(_))
            && in_url.as_ref().is_none_or(|in_url| *in_url == origin)
            && hosts.iter().all(|host| origin.is_named_by(host));
        Some((origin, agrees))
    }

    fn called(&self, origin: &Origin, name: &str) -> Origin {
        match Origin::parse(name, origin.tls) {
            Some(named) if matches!(self, Self::Loopback(_)) && is_localhost(&named.host) => {
                Origin { port: origin.port, ..named }
            }
            _ => origin.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved(destination: &Destination, uri: &str, hosts: &[&str]) -> Option<(String, bool)> {
        let request = hosts.iter().fold(http::Request::get(uri), |request, host| request.header(HOST, *host));
        destination.resolve(&request.body(()).unwrap().into_parts().0).map(|(origin, agrees)| (origin.url(""), agrees))
    }

    #[test]
    fn every_name_of_a_request_must_agree() {
        let connected = Destination::Connected(Origin::parse("a.example:443", true).unwrap());
        let agrees = |destination: &Destination, uri, hosts: &[&str]| resolved(destination, uri, hosts).unwrap().1;
        assert!(agrees(&connected.clone().with_tls_name(Some("A.example".to_owned())), "/", &["a.example"]));
        assert!(!agrees(&connected.clone().with_tls_name(Some("b.example".to_owned())), "/", &["a.example"]));
        assert!(!agrees(&connected, "/", &["b.example"]));
        assert!(!agrees(&connected, "/", &["a.example", "b.example"]));
        assert!(!agrees(&connected, "https://b.example/", &["a.example"]));
        assert!(!agrees(&Destination::InUrl, "http://a.example/", &["b.example"]));
        assert_eq!(resolved(&Destination::InUrl, "/", &["a.example"]), None);
        assert_eq!(resolved(&Destination::InUrl, "ftp://a.example/", &[]), None);
    }

    #[test]
    fn a_loopback_port_leads_only_to_itself() {
        let port = Destination::Loopback(Origin::parse("127.0.0.1:3000", true).unwrap()).without_tls();
        assert_eq!(resolved(&port, "/", &["localhost:3000"]), Some(("http://localhost:3000".to_owned(), true)));
        for host in ["localhost:3001", "a.example:3000", "127.0.0.2:3000"] {
            assert!(!resolved(&port, "/", &[host]).unwrap().1, "{host}");
        }
    }
}
