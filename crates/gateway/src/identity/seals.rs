//! Encrypting sub-agents' credentials, with keys that are kept in the store.
//!
//! Each key is stored under its own random id, so replicas that make one at the same moment overwrite nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use arc_swap::ArcSwap;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};
use toolgate_core::json::Raw;
use toolgate_store::{Entry, StateChange, Store, Unavailable};

use super::Cipher;

pub(crate) const PREFIX: &str = "tgs_";
const SPACE: &str = "seals";
/// Made-up credentials cause no more than one read of the store in this time.
const READ_EVERY: Duration = Duration::from_millis(500);

/// The random id under which a sealing key is stored.
type SealKeyId = [u8; 8];

/// The keys that encrypt sub-agents' credentials, as last read from the store.
pub struct SealKeys {
    store: Store,
    keys: ArcSwap<BTreeMap<SealKeyId, Cipher>>,
    /// When the last read of the store began, and how it ended.
    last_read: Mutex<Option<(Instant, Result<(), Unavailable>)>>,
}

impl SealKeys {
    pub fn new(store: Store) -> Self {
        Self { store, keys: ArcSwap::default(), last_read: Mutex::new(None) }
    }

    pub(super) async fn seal(&self, content: Vec<u8>) -> Result<String, Unavailable> {
        if self.keys.load().is_empty() {
            self.make_first_key().await?;
        }
        let keys = self.keys.load();
        let (id, key) = keys.first_key_value().ok_or(Unavailable)?;
        let sealed = key.seal(content).ok_or(Unavailable)?;
        Ok(format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode([id.as_slice(), &sealed].concat())))
    }

    /// None for anything that was not sealed with a key in this store.
    pub(super) async fn open(&self, sealed: &str) -> Result<Option<Vec<u8>>, Unavailable> {
        let bytes = sealed.strip_prefix(PREFIX).and_then(|text| URL_SAFE_NO_PAD.decode(text).ok()).unwrap_or_default();
        let Some((id, sealed)): Option<(&SealKeyId, _)> = bytes.split_first_chunk() else { return Ok(None) };
        if !self.keys.load().contains_key(id) {
            self.read_again(id).await?;
        }
        Ok(self.keys.load().get(id).and_then(|key| key.open(sealed)))
    }

    async fn make_first_key(&self) -> Result<(), Unavailable> {
        let _alone = self.last_read.lock().await;
        self.read().await?;
        if !self.keys.load().is_empty() {
            return Ok(());
        }
        let (id, key) = (hex::encode(rand::random::<SealKeyId>()), hex::encode(rand::random::<[u8; 32]>()));
        let state = vec![StateChange::Put { space: SPACE, key: id, value: Raw::of(&key) }];
        self.store.reserve().await?.write(Entry { state, durable: true, ..Entry::default() }).on_disk().await?;
        self.read().await
    }

    /// All who wait share one read that began after they asked.
    async fn read_again(&self, wanted: &SealKeyId) -> Result<(), Unavailable> {
        let asked = Instant::now();
        let mut last_read = self.last_read.lock().await;
        match *last_read {
            _ if self.keys.load().contains_key(wanted) => return Ok(()),
            Some((began, outcome)) if began > asked => return outcome,
            Some((began, _)) => sleep_until(began + READ_EVERY).await,
            None => {}
        }
        last_read.insert((Instant::now(), self.read().await)).1
    }

    async fn read(&self) -> Result<(), Unavailable> {
        let key = |(id, key): (String, Raw)| {
            let key = Cipher::new(PREFIX, &hex::decode(key.decode::<String>().ok()?).ok()?)?;
            Some((SealKeyId::try_from(hex::decode(id).ok()?).ok()?, key))
        };
        let keys: BTreeMap<_, _> = self.store.state(SPACE, "").await?.into_iter().filter_map(key).collect();
        self.keys.store(keys.into());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn replicas_that_each_made_a_key_open_each_other_s_credentials() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).await.unwrap();
        let (one, other) = (SealKeys::new(store.clone()), SealKeys::new(store.clone()));
        let by_one = one.seal(b"one".to_vec()).await.unwrap();
        // The lowest id, so that `other` seals with a key that `one` has not read.
        let (key, value) = (hex::encode(SealKeyId::default()), Raw::of(&hex::encode([7; 32])));
        store.settle(Entry { state: vec![StateChange::Put { space: SPACE, key, value }], ..Entry::default() });
        let by_other = other.seal(b"other".to_vec()).await.unwrap();
        assert_eq!(one.keys.load().len(), 1);
        assert_eq!(one.open(&by_other).await.unwrap().unwrap(), b"other");
        assert_eq!(other.open(&by_one).await.unwrap().unwrap(), b"one");
        store.close().await;
    }
}
