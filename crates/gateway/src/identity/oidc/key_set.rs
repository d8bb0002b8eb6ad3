//! A provider's public keys (RFC 7517), each with the algorithms that its kind allows.

use jsonwebtoken::Algorithm::{self, ES256, ES384, EdDSA, PS256, PS384, PS512, RS256, RS384, RS512};
use jsonwebtoken::DecodingKey;
use serde_json::Value;

use super::Jwt;
use super::jwt::algorithm;

/// How many keys one token is tried with, which bounds the cost of one that names none.
const MAX_TRIES: usize = 8;

/// A provider's public keys. The default stands for keys that were never fetched.
#[derive(Default, PartialEq)]
pub struct KeySet(Option<Vec<ProviderKey>>);

/// One of a provider's public keys, and the algorithms that it may verify.
struct ProviderKey {
    published: Value,
    algorithms: Vec<Algorithm>,
    public: DecodingKey,
}

impl KeySet {
    /// Keys for encryption, shared secrets and unknown kinds are left out.
    pub(super) fn new(published: &[Value]) -> Self {
        Self(Some(published.iter().filter_map(ProviderKey::new).collect()))
    }

    pub(super) fn was_fetched(&self) -> bool {
        self.0.is_some()
    }

    pub(super) fn count(&self) -> usize {
        self.0.as_ref().map_or(0, Vec::len)
    }

    pub(super) fn signed(&self, token: &Jwt<'_>) -> bool {
        let fits = |key: &&ProviderKey| {
            let ids = key.published.get("kid").zip(token.header.get("kid"));
            key.algorithms.contains(&token.algorithm) && ids.is_none_or(|(ours, theirs)| ours == theirs)
        };
        self.0.iter().flatten().filter(fits).take(MAX_TRIES).any(|key| {
            jsonwebtoken::crypto::verify(token.signature, token.message.as_bytes(), &key.public, token.algorithm)
                .unwrap_or(false)
        })
    }
}

impl ProviderKey {
    fn new(published: &Value) -> Option<Self> {
        let text = |name: &str| published.get(name)?.as_str();
        let number = |name: &str| Some(text(name)?.trim_end_matches('='));
        let operations = published.get("key_ops").and_then(Value::as_array);
        // A SPIFFE bundle also has keys for certificates, as `x509-svid`.
        if text("use").is_some_and(|purpose| !matches!(purpose, "sig" | "jwt-svid"))
            || operations.is_some_and(|operations| !operations.iter().any(|operation| operation == "verify"))
        {
            return None;
        }
        let (mut algorithms, public) = match (text("kty")?, text("crv")) {
            ("RSA", _) => (vec![RS256, RS384, RS512, PS256, PS384, PS512], rsa(number("n")?, number("e")?)?),
            ("EC", Some("P-256")) => (vec![ES256], DecodingKey::from_ec_components(number("x")?, number("y")?).ok()?),
            ("EC", Some("P-384")) => (vec![ES384], DecodingKey::from_ec_components(number("x")?, number("y")?).ok()?),
            ("OKP", Some("Ed25519")) => (vec![EdDSA], DecodingKey::from_ed_components(number("x")?).ok()?),
            _ => return None,
        };
        algorithms.retain(|allowed| text("alg").is_none_or(|named| algorithm(named) == Some(*allowed)));
        (!algorithms.is_empty()).then(|| Self { published: published.clone(), algorithms, public })
    }
}

impl PartialEq for ProviderKey {
    fn eq(&self, other: &Self) -> bool {
        self.published == other.published
    }
}

/// Some providers write a sign byte before the modulus (RFC 7518, 6.3.1.1), which the verifier would refuse.
fn rsa(modulus: &str, exponent: &str) -> Option<DecodingKey> {
    let (modulus, exponent) = (super::jwt::decode(modulus)?, super::jwt::decode(exponent)?);
    Some(DecodingKey::from_rsa_raw_components(modulus.strip_prefix(&[0]).unwrap_or(&modulus), &exponent))
}
