//! SHA-256, the one digest that toolgate uses.

use sha2::{Digest, Sha256};

pub fn bytes(data: impl AsRef<[u8]>) -> [u8; 32] {
    Sha256::digest(data).into()
}

pub fn hex(data: impl AsRef<[u8]>) -> String {
    to_hex(&bytes(data))
}

/// A digest of several parts, in which text cannot move from one part to the next unnoticed.
pub fn of_parts<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> [u8; 32] {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize().into()
}

/// `hex::encode` adds one character at a time, which shows in the cost of a call.
pub fn to_hex(bytes: &[u8]) -> String {
    let mut digits = vec![0; bytes.len() * 2];
    let _ = hex::encode_to_slice(bytes, &mut digits);
    String::from_utf8(digits).unwrap_or_default()
}
