//! Notes in this process's memory.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use toolgate_core::policy::state::PoolUsage;

use crate::note::{Note, NoteSpace};

/// A longer lifetime could overflow the clock.
const MAX_LIFETIME: Duration = Duration::from_secs(100 * 365 * 86_400);

/// A bounded table of notes, shared fairly between their owners. A note that expires or is evicted is dropped.
///
/// It backs the [`Notes`](super::Notes) of a lone gateway. Use it directly for values that cannot leave the process.
pub struct NoteTable<T> {
    space: NoteSpace,
    /// Ids grow, so the lowest is the oldest note's.
    last_id: u64,
    notes: HashMap<u64, (Note<T>, Instant)>,
    by_name: BTreeSet<(String, u64)>,
    by_expiry: BTreeSet<(Instant, u64)>,
    by_owner: BTreeMap<String, OwnedNotes>,
    by_account: PoolUsage,
}

/// The notes of one owner, and their total weight.
#[derive(Default)]
struct OwnedNotes {
    account: String,
    ids: BTreeSet<u64>,
    weight: usize,
}

impl<T> NoteTable<T> {
    pub fn new(space: NoteSpace) -> Self {
        Self {
            space,
            last_id: 0,
            notes: HashMap::new(),
            by_name: BTreeSet::new(),
            by_expiry: BTreeSet::new(),
            by_owner: BTreeMap::new(),
            by_account: PoolUsage::default(),
        }
    }

    /// Adds a note. Past a bound, whoever holds the most loses their oldest, so nobody pays for another's excess.
    pub fn put(&mut self, note: Note<T>, now: Instant) {
        self.remove_expired(now);
        self.last_id += 1;
        let (id, expiry) = (self.last_id, now + note.lifetime.min(MAX_LIFETIME));
        self.by_name.extend(note.names.iter().map(|name| (name.clone(), id)));
        self.by_expiry.insert((expiry, id));
        self.by_account.add(&note.account, note.weight);
        let owned = self.by_owner.entry(note.owner.clone()).or_default();
        owned.account.clone_from(&note.account);
        owned.ids.insert(id);
        owned.weight += note.weight;
        let excess = owned.ids.first().copied().filter(|_| owned.ids.len() > self.space.max_per_owner);
        self.notes.insert(id, (note, expiry));

        if let Some(oldest) = excess {
            self.remove(oldest);
        }
        while self.by_account.total() > self.space.max_weight
            && let Some(oldest) = self.oldest_of_heaviest()
        {
            self.remove(oldest);
        }
    }

    /// The value of the newest note that has this name and fits.
    pub fn find(&mut self, name: &str, now: Instant, fits: impl Fn(&T) -> bool) -> Option<&mut T> {
        let id = self.newest(name, now, fits)?;
        self.notes.get_mut(&id).map(|(note, _)| &mut note.value)
    }

    /// Removes the newest note with this name.
    pub fn take(&mut self, name: &str, now: Instant) -> Option<Note<T>> {
        self.remove(self.newest(name, now, |_| true)?)
    }

    /// Reads the newest note with this name, and gives it a new lifetime. It then counts as its owner's newest.
    pub fn renew(&mut self, name: &str, lifetime: Duration, now: Instant) -> Option<T>
    where
        T: Clone,
    {
        let note = self.take(name, now)?;
        let value = note.value.clone();
        self.put(Note { lifetime, ..note }, now);
        Some(value)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.notes.values().map(|(note, _)| &note.value)
    }

    pub fn remove_expired(&mut self, now: Instant) {
        while let Some(&(expiry, id)) = self.by_expiry.first()
            && expiry <= now
        {
            self.remove(id);
        }
    }

    pub fn clear(&mut self) {
        while let Some(&(_, id)) = self.by_expiry.first() {
            self.remove(id);
        }
    }

    fn newest(&self, name: &str, now: Instant, fits: impl Fn(&T) -> bool) -> Option<u64> {
        let named = self.by_name.range((name.to_owned(), 0)..=(name.to_owned(), u64::MAX));
        let is_wanted = |id: &u64| self.notes.get(id).is_some_and(|(note, expiry)| now < *expiry && fits(&note.value));
        named.rev().map(|(_, id)| *id).find(is_wanted)
    }

    fn oldest_of_heaviest(&self) -> Option<u64> {
        let ranked = self.by_owner.values().filter_map(|owned| {
            Some((self.by_account.held_by(&owned.account), owned.weight, std::cmp::Reverse(*owned.ids.first()?)))
        });
        ranked.max().map(|(.., oldest)| oldest.0)
    }

    fn remove(&mut self, id: u64) -> Option<Note<T>> {
        let (note, expiry) = self.notes.remove(&id)?;
        self.by_expiry.remove(&(expiry, id));
        for name in &note.names {
            self.by_name.remove(&(name.clone(), id));
        }
        self.by_account.remove(&note.account, note.weight);
        if let Some(owned) = self.by_owner.get_mut(&note.owner) {
            owned.ids.remove(&id);
            owned.weight -= note.weight;
            if owned.ids.is_empty() {
                self.by_owner.remove(&note.owner);
            }
        }
        Some(note)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn table(max_per_owner: usize, max_weight: usize) -> NoteTable<u32> {
        NoteTable::new(NoteSpace { name: "test", max_per_owner, max_weight })
    }

    fn note(account: &str, owner: &str, value: u32) -> Note<u32> {
        Note { account: account.to_owned(), ..Note::new(owner, value.to_string(), value, HOUR) }
    }

    fn values(table: &NoteTable<u32>) -> Vec<u32> {
        BTreeSet::from_iter(table.values().copied()).into_iter().collect()
    }

    #[test]
    fn many_sub_agents_or_users_of_one_agent_push_out_only_each_other() {
        for has_users in [false, true] {
            let (mut table, now) = (table(10, 5), Instant::now());
            table.put(note("@quiet", "quiet", 0), now);
            table.put(note("@quiet", "quiet", 1), now);
            for number in 2..20 {
                let account = if has_users { format!("@busy/{number}") } else { "@busy".to_owned() };
                table.put(note(&account, &format!("busy {number}"), number), now);
            }
            assert_eq!(values(&table), [0, 1, 17, 18, 19]);
        }
    }

    #[test]
    fn a_heavy_note_counts_for_its_weight() {
        let (mut table, now) = (table(10, 10), Instant::now());
        table.put(note("@a", "a", 1), now);
        table.put(Note { weight: 9, ..note("@b", "b", 2) }, now);
        table.put(note("@a", "a", 3), now);
        assert_eq!(values(&table), [1, 3]);
    }

    #[test]
    fn a_renewed_note_outlasts_the_others_and_nothing_is_left_behind() {
        let (mut table, now) = (table(2, 10), Instant::now());
        table.put(note("@a", "a", 1), now);
        table.put(note("@a", "a", 2), now);
        assert_eq!(table.renew("1", 2 * HOUR, now), Some(1));
        table.put(note("@a", "a", 3), now);
        assert_eq!(values(&table), [1, 3]);
        assert!(table.take("3", now + HOUR).is_none());
        table.remove_expired(now + HOUR);
        assert_eq!(values(&table), [1]);
        table.clear();
        assert!(table.by_name.is_empty() && table.by_owner.is_empty() && table.by_account.total() == 0);
    }
}
