//! A signed JWT taken apart (RFC 7519), and the checks that every use of one needs.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, AlgorithmFamily};
use serde_json::{Map, Value};
use toolgate_core::text::excerpt;

const SPIFFE: &str = "spiffe://";
const MAX_BYTES: usize = 32 << 10;
/// How far the issuer's clock may be ahead of ours.
const SKEW_SECONDS: f64 = 60.0;

/// The payload of a JWT.
pub type Claims = Map<String, Value>;

/// A parsed JWT. Nothing in it is to be believed before `Provider::verify`.
pub struct Jwt<'a> {
    pub header: Map<String, Value>,
    pub claims: Claims,
    pub(super) algorithm: Algorithm,
    pub(super) message: &'a str,
    pub(super) signature: &'a str,
}

impl<'a> Jwt<'a> {
    pub fn parse(token: &'a str) -> Result<Self, String> {
        if token.len() > MAX_BYTES {
            return Err(format!("The token is longer than {MAX_BYTES} bytes."));
        }
        let object = |part: &str| serde_json::from_slice::<Claims>(&decode(part)?).ok();
        let parts = token.rsplit_once('.').and_then(|(message, signature)| {
            let (header, claims) = message.split_once('.')?;
            Some((object(header)?, object(claims)?, message, signature))
        });
        let (header, claims, message, signature) = parts.ok_or("No agent has this key, and it is not a signed JWT.")?;
        let named = header.get("alg").and_then(Value::as_str).unwrap_or_default();
        let algorithm = algorithm(named).ok_or_else(|| {
            let named = excerpt(named);
            format!("The token's algorithm is `{named}`. It must be signed with RSA, P-256, P-384 or Ed25519.")
        })?;
        if header.contains_key("crit") {
            return Err("The token's header has critical extensions, which are not supported.".to_owned());
        }
        Ok(Self { header, claims, algorithm, message, signature })
    }

    /// A JWT-SVID need have no `iss`. Its issuer is then its subject's trust domain, as in `spiffe://example.org`.
    pub fn issuer(&self) -> &str {
        let text = |name: &str| self.claims.get(name)?.as_str();
        let trust_domain = || {
            let subject = text("sub")?;
            subject.get(..SPIFFE.len() + subject.strip_prefix(SPIFFE)?.find('/')?)
        };
        text("iss").or_else(trust_domain).unwrap_or_default()
    }

    /// Checks that the token is meant for one of `audiences` at this time, and gives its expiry.
    /// The claim `aud_fallback` is read only if there is no `aud`, so a token for another audience never passes.
    pub fn check(&self, audiences: &[String], aud_fallback: Option<&str>, now: Timestamp) -> Result<Timestamp, String> {
        let named = match self.claims.get("aud").or_else(|| self.claims.get(aud_fallback?)) {
            Some(Value::Array(many)) => many.as_slice(),
            Some(one) => std::slice::from_ref(one),
            None => &[],
        };
        if !named.iter().filter_map(Value::as_str).any(|named| audiences.iter().any(|ours| same_url(ours, named))) {
            return Err("The token's audience (`aud`) is not this gateway.".to_owned());
        }
        let expires = self.claims.get("exp").and_then(Value::as_f64).ok_or("The token has no expiry (`exp`).")?;
        let expires = Timestamp::from_second(expires as i64).map_err(|_| "The token's `exp` is not a time.")?;
        if expires <= now {
            return Err(format!("The token expired at {expires}."));
        }
        let has_begun = |nbf: &Value| nbf.as_f64().is_some_and(|start| start <= now.as_second() as f64 + SKEW_SECONDS);
        if !self.claims.get("nbf").is_none_or(has_begun) {
            return Err("The token is not valid yet (`nbf`).".to_owned());
        }
        Ok(expires)
    }
}

/// Clients and providers add and drop a final slash, as URL libraries do.
pub fn same_url(one: &str, other: &str) -> bool {
    one.strip_suffix('/').unwrap_or(one) == other.strip_suffix('/').unwrap_or(other)
}

/// One that a public key can verify.
pub(super) fn algorithm(name: &str) -> Option<Algorithm> {
    let known = if name == "Ed25519" { Some(Algorithm::EdDSA) } else { name.parse().ok() };
    known.filter(|algorithm| algorithm.family() != AlgorithmFamily::Hmac)
}

pub(super) fn decode(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text).ok()
}
