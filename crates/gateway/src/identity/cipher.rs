//! Authenticated encryption, for what leaves the process and must stay secret.

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use toolgate_core::digest;

/// A key for authenticated encryption, bound to one purpose.
pub struct Cipher {
    key: LessSafeKey,
    purpose: &'static str,
}

impl Cipher {
    /// `None` unless the key has 32 bytes.
    pub fn new(purpose: &'static str, key: &[u8]) -> Option<Self> {
        Some(Self { key: LessSafeKey::new(UnboundKey::new(&AES_256_GCM_SIV, key).ok()?), purpose })
    }

    /// One secret gives unrelated keys for different purposes.
    pub fn derived(purpose: &'static str, secret: impl AsRef<[u8]>) -> Option<Self> {
        Self::new(purpose, &digest::of_parts([purpose.as_bytes(), secret.as_ref()]))
    }

    pub(crate) fn seal(&self, mut content: Vec<u8>) -> Option<Vec<u8>> {
        let nonce: [u8; NONCE_LEN] = rand::random();
        let unique = Nonce::assume_unique_for_key(nonce);
        self.key.seal_in_place_append_tag(unique, Aad::from(self.purpose), &mut content).ok()?;
        Some([nonce.as_slice(), &content].concat())
    }

    /// `None` for anything that this key has not sealed.
    pub fn open(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, content) = sealed.split_first_chunk()?;
        let (nonce, mut content) = (Nonce::assume_unique_for_key(*nonce), content.to_vec());
        self.key.open_in_place(nonce, Aad::from(self.purpose), &mut content).ok().map(|opened| opened.to_vec())
    }

    pub fn seal_json(&self, value: &impl serde::Serialize) -> Option<Vec<u8>> {
        self.seal(serde_json::to_vec(value).ok()?)
    }

    pub fn open_json<T: serde::de::DeserializeOwned>(&self, sealed: &[u8]) -> Option<T> {
        serde_json::from_slice(&self.open(sealed)?).ok()
    }
}
