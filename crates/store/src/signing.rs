//! What the gateway signs: that the chain had a hash at a place, and that it removed the records up to one.
//!
//! A statement is one word, `toolgate-KIND-1.SEQ.HASH.MILLISECONDS.SIGNATURE`, so that it survives any log store.
//! The Ed25519 signature is over all that stands before the last dot.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::Context;
use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{PrivatePkcs8KeyDer, SubjectPublicKeyInfoDer};
use toolgate_core::call::{EventKind, Notice};
use toolgate_core::config::yaml::read_text;
use toolgate_core::json::{Object, Raw};

use super::{Link, Record};

const PRIVATE_FILE: &str = "checkpoint.key";
const PUBLIC_FILE: &str = "checkpoint.pub";
/// What stands before the key in every Ed25519 SubjectPublicKeyInfo (RFC 8410).
const SPKI_START: [u8; 12] = [0x30, 0x2a, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x03, 0x21, 0x00];

/// The gateway's Ed25519 key, which signs checkpoints and removals.
#[derive(Debug)]
pub struct Signer(Ed25519KeyPair);

impl Signer {
    /// Reads `file`, or else the key in the state folder, which is made on first use. The public key is left there.
    pub fn open(state_dir: &Path, file: Option<&Path>) -> anyhow::Result<Self> {
        let own = state_dir.join(PRIVATE_FILE);
        if file.is_none() && !own.try_exists()? {
            write_pem(&own, "PRIVATE KEY", Ed25519KeyPair::generate()?.to_pkcs8v1()?.as_ref())?;
        }
        let file = file.unwrap_or(&own);
        let der = PrivatePkcs8KeyDer::from_pem_slice(read_text(file)?.as_bytes()).ok();
        let pair = der.and_then(|der| Ed25519KeyPair::from_pkcs8(der.secret_pkcs8_der()).ok()).with_context(|| {
            format!("{} is no unencrypted Ed25519 key, as `openssl genpkey -algorithm ed25519` makes", file.display())
        })?;
        let public = state_dir.join(PUBLIC_FILE);
        if !PublicKey::read(&public).is_ok_and(|known| known.0 == pair.public_key().as_ref()) {
            write_pem(&public, "PUBLIC KEY", &[&SPKI_START, pair.public_key().as_ref()].concat())?;
        }
        Ok(Self(pair))
    }

    /// A record of the kind `checkpoint` or `pruned`, about the chain up to `link`.
    pub(super) fn notice(&self, kind: EventKind, link: Link) -> Notice {
        let time = Timestamp::now();
        let signed = format!("toolgate-{kind}-1.{}.{}.{}", link.seq, hex::encode(link.hash), time.as_millisecond());
        let signature = self.0.try_sign(signed.as_bytes()).map(hex::encode).unwrap_or_default();
        let fields = Object::new()
            .with("through", Raw::of(&link.seq))
            .with("key", Raw::of(&hex::encode(self.0.public_key())))
            .with("statement", Raw::of(&format!("{signed}.{signature}")));
        Notice { time, event: kind, fields }
    }
}

/// The file appears whole or not at all.
fn write_pem(file: &Path, label: &str, der: &[u8]) -> anyhow::Result<()> {
    let draft = file.with_extension("new");
    let _ = fs::remove_file(&draft);
    let write = || {
        let mut written = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
        writeln!(written, "-----BEGIN {label}-----\n{}\n-----END {label}-----", STANDARD.encode(der))?;
        written.sync_all()?;
        fs::rename(&draft, file)
    };
    write().with_context(|| format!("cannot write {}", file.display()))
}

/// An Ed25519 key with which statements are verified.
#[derive(Debug)]
pub struct PublicKey(Vec<u8>);

impl PublicKey {
    pub fn read(file: &Path) -> anyhow::Result<Self> {
        let der = SubjectPublicKeyInfoDer::from_pem_slice(read_text(file)?.as_bytes()).ok();
        let key = der.as_ref().and_then(|der| der.strip_prefix(&SPKI_START)).map(|key| Self(key.to_vec()));
        key.with_context(|| format!("{} is no Ed25519 public key in PEM format, as {PUBLIC_FILE} is", file.display()))
    }
}

/// A statement as it was read, whoever signed it.
#[derive(Debug)]
pub struct Statement {
    pub link: Link,
    pub time: Timestamp,
    signed: String,
    signature: Vec<u8>,
}

impl Statement {
    /// Every checkpoint in a text, such as a line of an export or of a collector's log.
    pub fn checkpoints_in(text: &str) -> impl Iterator<Item = Option<Self>> {
        let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && !matches!(letter, '-' | '.'));
        let statements = words.filter(|word| word.starts_with("toolgate-checkpoint-"));
        statements.map(|word| Self::parse(EventKind::Checkpoint, word))
    }

    pub(super) fn of(record: &Record, kind: EventKind) -> Option<Self> {
        let members: serde_json::Value = serde_json::from_slice(&record.json).ok()?;
        Self::parse(kind, members.get("statement")?.as_str()?)
    }

    fn parse(kind: EventKind, word: &str) -> Option<Self> {
        let (signed, signature) = word.rsplit_once('.')?;
        let (seq, rest) = signed.strip_prefix(&format!("toolgate-{kind}-1."))?.split_once('.')?;
        let (hash, time) = rest.split_once('.')?;
        Some(Self {
            link: Link::parse(seq.parse().ok()?, hash)?,
            time: Timestamp::from_millisecond(time.parse().ok()?).ok()?,
            signed: signed.to_owned(),
            signature: hex::decode(signature).ok()?,
        })
    }

    pub fn is_signed_by(&self, keys: &[PublicKey]) -> bool {
        let mut keys = keys.iter().map(|key| UnparsedPublicKey::new(&ED25519, &key.0));
        keys.any(|key| key.verify(self.signed.as_bytes(), &self.signature).is_ok())
    }
}
