//! Telling a read from a write. Whatever is not known to be a read is a write.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, Method};
use toolgate_core::json::{Object, Raw};
use toolgate_core::text::essence;

use super::git::{self, GitPush};
use super::origin::decoded;
use super::upload::BodyText;
use super::{graphql, headers};

const AUDIT_PATHS: [&str; 3] =
    ["/-/npm/v1/security/advisories/bulk", "/-/npm/v1/security/audits/quick", "/-/npm/v1/security/audits"];

/// The parts of a request that decide whether it is a read.
pub(super) struct RequestFacts<'a> {
    pub method: &'a Method,
    pub path: &'a str,
    pub query: &'a str,
    pub headers: &'a HeaderMap,
    pub body: &'a BodyText,
    pub is_websocket: bool,
    pub is_registry: bool,
    /// Whether the harness's own provider does inference at this path, or renews the harness's sign-in.
    pub is_inference: bool,
}

/// What a request does.
pub(super) enum RequestClass {
    Read,
    Write,
    Push(GitPush),
    /// A push whose refs cannot be told. As a plain write it would escape a rule on them.
    UnreadablePush,
}

impl RequestFacts<'_> {
    pub(super) fn classify(&self) -> RequestClass {
        let is_plain_method = !headers::overrides_method(self.headers, self.query);
        if self.is_for_receive_pack() {
            if is_plain_method && self.method == Method::POST && self.body.whole().is_some_and(git::is_probe) {
                return RequestClass::Read;
            }
            return GitPush::parse(&self.body.bytes).map_or(RequestClass::UnreadablePush, RequestClass::Push);
        }
        if is_plain_method && self.only_reads() { RequestClass::Read } else { RequestClass::Write }
    }

    /// Servers differ in the spellings that they route there, so each counts.
    fn is_for_receive_pack(&self) -> bool {
        let path = decoded(self.path).to_ascii_lowercase();
        let last = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let mut types = self.headers.get_all(CONTENT_TYPE).iter();
        self.body.is_present
            && (last.split(';').next() == Some("git-receive-pack")
                || types.any(|value| essence(&headers::text(value)) == "application/x-git-receive-pack-request"))
    }

    fn only_reads(&self) -> bool {
        match *self.method {
            Method::GET if self.is_websocket => self.is_inference,
            Method::GET | Method::HEAD => {
                let is_graphql = graphql::is_endpoint(&self.path.to_ascii_lowercase());
                !self.body.is_present && (!is_graphql || graphql::query_only_reads(self.query))
            }
            // Many servers take a form's fields from the query string too.
            Method::POST => self.is_inference || (self.query.is_empty() && self.is_reading_post()),
            _ => false,
        }
    }

    fn is_reading_post(&self) -> bool {
        match headers::media_type(self.headers).as_str() {
            "application/x-git-upload-pack-request" => {
                self.path.ends_with("/git-upload-pack")
                    && !self.body.bytes.is_empty()
                    && git::is_fetch(&self.body.bytes, self.body.is_whole)
            }
            "application/vnd.git-lfs+json" => {
                let batch = self.body.json().and_then(|json| json.to_object().ok());
                self.path.ends_with("/info/lfs/objects/batch") && batch.as_ref().is_some_and(is_lfs_download)
            }
            "application/json" if graphql::is_endpoint(self.path) => {
                self.body.json().as_ref().is_some_and(graphql::body_only_reads)
            }
            "application/json" => self.is_registry && AUDIT_PATHS.iter().any(|path| self.path.ends_with(path)),
            _ => false,
        }
    }
}

fn is_lfs_download(batch: &Object) -> bool {
    let is_known = |(key, _): (&str, &Raw)| matches!(key, "operation" | "objects" | "transfers" | "ref" | "hash_algo");
    batch.iter().all(is_known) && batch.string("operation").as_deref() == Some("download")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::egress::git::tests::packets;

    /// `line` is a method, a target, and headers as `name:value`.
    fn class(line: &str, body: &[u8]) -> &'static str {
        let mut words = line.split(' ');
        let (method, target) = (words.next().unwrap().parse().unwrap(), words.next().unwrap());
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let pairs = words.map(|header| header.split_once(':').unwrap());
        let headers: HeaderMap = pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        let facts = RequestFacts {
            method: &method,
            path,
            query,
            headers: &headers,
            body: &BodyText { bytes: body.to_vec().into(), is_whole: true, is_present: !body.is_empty() },
            is_websocket: headers.contains_key("upgrade"),
            is_registry: path.starts_with("/registry"),
            is_inference: path == "/v1/responses",
        };
        match facts.classify() {
            RequestClass::Read => "read",
            RequestClass::Write => "write",
            RequestClass::Push(_) => "push",
            RequestClass::UnreadablePush => "unreadable",
        }
    }

    #[test]
    fn each_request_has_its_class() {
        let (fetch, push) = (packets(&["want @\n"]), packets(&["@ @ refs/heads/main"]));
        let query = br#"{"query":"{ a }"}"#;
        let lfs = "POST /a.git/info/lfs/objects/batch content-type:application/vnd.git-lfs+json";
        let upload_pack = "POST /a.git/git-upload-pack content-type:application/x-git-upload-pack-request";
        let cases: [(&str, &[u8], &str); 24] = [
            ("GET /", b"", "read"),
            ("HEAD /a?b", b"", "read"),
            ("GET /", b"x", "write"),
            ("OPTIONS /", b"", "write"),
            ("GET / x-http-method-override:DELETE", b"", "write"),
            ("GET / x_method_override:DELETE", b"", "write"),
            ("GET /?%5Fmethod=DELETE", b"", "write"),
            ("GET /chat upgrade:websocket", b"", "write"),
            ("GET /v1/responses upgrade:websocket", b"", "read"),
            ("POST /v1/responses?beta=true", b"{}", "read"),
            ("DELETE /v1/responses", b"", "write"),
            (upload_pack, &fetch, "read"),
            (upload_pack, b"{}", "write"),
            ("POST /a.git/git-receive-pack", b"0000", "read"),
            ("POST /a.git%2FGit-Receive-Pack/", &push, "push"),
            ("POST /a.git/git-receive-pack", b"0000PACK", "unreadable"),
            (lfs, br#"{"operation":"download","objects":[]}"#, "read"),
            (lfs, br#"{"operation":"download","Operation":"upload"}"#, "write"),
            ("POST /graphql content-type:application/json", query, "read"),
            ("POST /graphql?query=mutation{a} content-type:application/json", query, "write"),
            ("GET /graphql?query=mutation{a}", b"", "write"),
            ("POST /gists content-type:application/json", query, "write"),
            ("POST /registry/-/npm/v1/security/advisories/bulk content-type:application/json", b"{}", "read"),
            ("POST /-/npm/v1/security/advisories/bulk content-type:application/json", b"{}", "write"),
        ];
        for (line, body, expected) in cases {
            assert_eq!(class(line, body), expected, "{line}");
        }
    }
}
