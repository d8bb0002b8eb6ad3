//! An issuer that signs whatever it is told to, and fails on request. It shares no code with the gateway.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeySize, PublicKeyComponents};
use aws_lc_rs::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use parking_lot::{Mutex, MutexGuard};

use super::*;

pub const AUDIENCE: &str = "https://gate.example.com";

pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

pub enum Signer {
    Rsa(RsaKeyPair),
    P256(EcdsaKeyPair),
    Ed25519(Ed25519KeyPair),
}

impl Signer {
    pub fn rsa() -> Self {
        Self::Rsa(RsaKeyPair::generate(KeySize::Rsa2048).unwrap())
    }

    pub fn p256() -> Self {
        Self::P256(EcdsaKeyPair::generate(&signature::ECDSA_P256_SHA256_FIXED_SIGNING).unwrap())
    }

    pub fn ed25519() -> Self {
        Self::Ed25519(Ed25519KeyPair::generate().unwrap())
    }

    pub fn jwk(&self, id: &str) -> Value {
        match self {
            Self::Rsa(pair) => {
                let PublicKeyComponents::<Vec<u8>> { n, e } = pair.public_key().into();
                json!({ "kid": id, "kty": "RSA", "n": encode(n), "e": encode(e) })
            }
            Self::P256(pair) => {
                let (x, y) = pair.public_key().as_ref()[1..].split_at(32);
                json!({ "kid": id, "kty": "EC", "crv": "P-256", "x": encode(x), "y": encode(y) })
            }
            Self::Ed25519(pair) => json!({ "kid": id, "kty": "OKP", "crv": "Ed25519", "x": encode(pair.public_key()) }),
        }
    }

    pub fn sign(&self, header: Value, claims: &Value) -> String {
        let message = format!("{}.{}", encode(header.to_string()), encode(claims.to_string()));
        let signature = match self {
            Self::Rsa(pair) => {
                let padding: &dyn signature::RsaEncoding =
                    if header["alg"] == "PS256" { &signature::RSA_PSS_SHA256 } else { &signature::RSA_PKCS1_SHA256 };
                let mut signature = vec![0; pair.public_modulus_len()];
                pair.sign(padding, &SystemRandom::new(), message.as_bytes(), &mut signature).unwrap();
                encode(signature)
            }
            Self::P256(pair) => encode(pair.sign(&SystemRandom::new(), message.as_bytes()).unwrap()),
            Self::Ed25519(pair) => encode(pair.sign(message.as_bytes())),
        };
        format!("{message}.{signature}")
    }
}

pub struct Issuer {
    pub url: String,
    /// Published as `first`.
    pub signer: Signer,
    state: Arc<Mutex<State>>,
}

pub struct State {
    pub discovery: Value,
    pub keys: Vec<Value>,
    pub is_down: bool,
    /// How often the keys were asked for.
    pub fetches: usize,
    /// What the token endpoint gives for any code.
    pub id_token: String,
}

impl Issuer {
    pub fn start() -> Self {
        let (listener, signer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Signer::p256());
        let url = format!("http://{}/realm", listener.local_addr().unwrap());
        let discovery = json!({
            "issuer": url, "jwks_uri": format!("{url}/keys"),
            "authorization_endpoint": format!("{url}/authorize"), "token_endpoint": format!("{url}/token"),
        });
        let state =
            State { discovery, keys: vec![signer.jwk("first")], is_down: false, fetches: 0, id_token: String::new() };
        let state = Arc::new(Mutex::new(state));
        let shared = state.clone();
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                let lines = BufReader::new(&socket).lines().map_while(Result::ok);
                let head: String = lines.take_while(|line| !line.is_empty()).collect();
                let (status, body) = shared.lock().answer(head.split(' ').nth(1).unwrap_or_default());
                let _ = write!(socket, "HTTP/1.1 {status} -\r\nconnection: close\r\n\r\n{body}");
                // Closing with a form unread would reset the connection.
                let _ = socket.shutdown(std::net::Shutdown::Write);
                std::thread::spawn(move || std::io::copy(&mut socket, &mut std::io::sink()));
            }
        });
        Self { url, signer, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// An item for `issuers`, with these further settings.
    pub fn entry(&self, more: &str) -> String {
        format!("{{ issuer: '{}', audience: '{AUDIENCE}', {more} }}", self.url)
    }

    pub fn config(&self, more: &str) -> String {
        config(&format!("issuers: [{}]\n", self.entry(more)))
    }

    /// Those of the agent `bot` acting for `alice`, with changes. Null removes a claim.
    pub fn claims(&self, changes: Value) -> Value {
        let mut claims = json!({ "iss": self.url, "aud": AUDIENCE, "exp": now() + 3600, "azp": "bot", "sub": "alice" });
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        claims
    }

    pub fn token(&self, changes: Value) -> String {
        self.signer.sign(json!({ "alg": "ES256", "kid": "first", "typ": "at+jwt" }), &self.claims(changes))
    }
}

impl State {
    fn answer(&mut self, path: &str) -> (u16, Value) {
        self.fetches += usize::from(path == "/realm/keys");
        match path {
            _ if self.is_down => (503, Value::Null),
            "/realm/.well-known/openid-configuration" => (200, self.discovery.clone()),
            "/realm/keys" => (200, json!({ "keys": self.keys })),
            "/realm/token" => (200, json!({ "id_token": self.id_token })),
            _ => (404, Value::Null),
        }
    }
}
