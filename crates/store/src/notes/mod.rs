//! Short-lived state, such as a console session or a call that awaits its outcome.
//!
//! A lone gateway keeps it in memory. Replicas keep it in PostgreSQL, since any of them may get the next request.

mod table;

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
pub use table::NoteTable;

use crate::note::{Note, NoteSpace};
use crate::postgres::Replica;
use crate::{Store, Unavailable};

/// How much one owner's notes of one space may take in PostgreSQL.
const MAX_STORED_BYTES: usize = 128 << 20;
const EXPIRY_INTERVAL: Duration = Duration::from_secs(1);

/// A value that can be kept in [`Notes`]. In memory it is kept as it is, and none of these methods is called.
///
/// An evicted value is dropped on either store. One that expires is dropped only in memory.
pub trait NoteValue: Sized + Send + 'static {
    fn encode(&self) -> Vec<u8>;

    /// `None` for bytes that cannot be read. The note then counts as absent.
    fn decode(bytes: Vec<u8>, store: &Store) -> Option<Self>;

    /// Disposes of the original once its encoding has been stored, or could not be.
    fn release(self, _stored: Result<(), Unavailable>) {}
}

impl NoteValue for Vec<u8> {
    fn encode(&self) -> Vec<u8> {
        self.clone()
    }

    fn decode(bytes: Vec<u8>, _: &Store) -> Option<Self> {
        Some(bytes)
    }
}

/// The notes of one space. In memory no method fails. On PostgreSQL each fails at once during an outage.
#[derive(Clone)]
pub struct Notes<T = Vec<u8>>(Backend<T>);

/// Where the notes of a space are kept.
#[derive(Clone)]
enum Backend<T> {
    Memory(Arc<Mutex<NoteTable<T>>>),
    Postgres { replica: Arc<Replica>, store: Store, space: NoteSpace },
}

impl Store {
    /// Opens a space of notes. Open each once and keep it: in memory, the notes live in what this returns.
    pub fn notes<T: NoteValue>(&self, space: NoteSpace) -> Notes<T> {
        if let Some(replica) = &self.0.replica {
            return Notes(Backend::Postgres { replica: replica.clone(), store: self.clone(), space });
        }
        let table = Arc::new(Mutex::new(NoteTable::new(space)));
        tokio::spawn(keep_removing_expired(Arc::downgrade(&table)));
        Notes(Backend::Memory(table))
    }
}

impl<T: NoteValue> Notes<T> {
    /// Adds a note, and evicts others if a bound of the space requires it.
    pub async fn put(&self, note: Note<T>) -> Result<(), Unavailable> {
        match &self.0 {
            Backend::Memory(table) => {
                table.lock().put(note, Instant::now());
                Ok(())
            }
            Backend::Postgres { replica, store, space } => {
                let Note { names, value, lifetime, owner, account, weight } = note;
                let encoded = Note { names, value: value.encode(), lifetime, owner, account, weight };
                let evicted = replica.put_note(*space, encoded, MAX_STORED_BYTES).await;
                let stored = evicted.map(|evicted| {
                    for bytes in evicted {
                        drop(T::decode(bytes, store));
                    }
                });
                value.release(stored);
                stored
            }
        }
    }

    /// Removes the newest note with this name. Of several who ask at once, only one gets it.
    pub async fn take(&self, name: &str) -> Result<Option<T>, Unavailable> {
        match &self.0 {
            Backend::Memory(table) => Ok(table.lock().take(name, Instant::now()).map(|note| note.value)),
            Backend::Postgres { replica, store, space } => {
                Ok(replica.take_note(space.name, name).await?.and_then(|bytes| T::decode(bytes, store)))
            }
        }
    }

    /// Reads the newest note with this name, and makes it last this long from now.
    pub async fn renew(&self, name: &str, lifetime: Duration) -> Result<Option<T>, Unavailable>
    where
        T: Clone,
    {
        match &self.0 {
            Backend::Memory(table) => Ok(table.lock().renew(name, lifetime, Instant::now())),
            Backend::Postgres { replica, store, space } => {
                Ok(replica.renew_note(space.name, name, lifetime).await?.and_then(|bytes| T::decode(bytes, store)))
            }
        }
    }

    /// Drops the notes that would not outlive this process. Those in PostgreSQL stay for the other replicas.
    pub fn shut_down(&self) {
        if let Backend::Memory(table) = &self.0 {
            table.lock().clear();
        }
    }
}

async fn keep_removing_expired<T>(table: Weak<Mutex<NoteTable<T>>>) {
    loop {
        tokio::time::sleep(EXPIRY_INTERVAL).await;
        let Some(table) = table.upgrade() else { return };
        table.lock().remove_expired(Instant::now());
    }
}
