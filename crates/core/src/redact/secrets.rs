//! The secrets that a `Redactor` knows, and how long it remembers each.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, LazyLock};

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;

use super::Detector;
use super::formats::FormatSet;
use super::literals::{Literals, MIN_BYTES};

/// How many secrets are remembered besides those of the latest registration.
const MAX_EARLIER: usize = 16_384;
/// How many tokens are remembered after their use has ended: of one source, and of all.
const MAX_RETIRED_OF_SOURCE: usize = 128;
const MAX_RETIRED: usize = 1024;
const MAX_EARLIER_CANARIES: usize = 1024;
const MAX_ROTATIONS: usize = 8;
const MAX_EARLIER_DETECTORS: usize = 64;

/// Finds every built-in format.
pub(super) static BUILT_IN: LazyLock<Detector> = LazyLock::new(|| SecretRegistry::default().compile().from_records);

/// Removes secrets from what is stored, logged or returned.
///
/// It is a handle: a secret that is registered through one clone is removed by all. A program makes one, and gives it
/// to each config that it loads, so that it lasts through reloads. Handles are equal when one is a clone of the other.
#[derive(Clone)]
pub struct Redactor(Arc<Secrets>);

struct Secrets {
    known: Mutex<SecretRegistry>,
    /// Made again whenever a secret is added, so that readers take no lock.
    compiled: ArcSwap<ActiveDetectors>,
}

/// The detectors that the process now uses for results and for records.
pub(super) struct ActiveDetectors {
    /// Configured secrets and sub-agents' keys.
    pub from_results: Detector,
    /// Those, and findings.
    pub from_records: Detector,
}

/// Every secret that the process has registered. Each list has its newest first.
#[derive(Default)]
struct SecretRegistry {
    configured: Vec<String>,
    /// By the number of their `TokenGuard`.
    in_use: BTreeMap<u64, Vec<String>>,
    last_number: u64,
    /// By source.
    retired: BTreeMap<String, Vec<String>>,
    rotating: BTreeMap<String, Vec<String>>,
    detector: Option<Detector>,
}

/// A guard that keeps tokens redacted while it lives. After that they stay so until newer ones need the room.
pub struct TokenGuard {
    redactor: Redactor,
    number: u64,
    source: String,
}

impl Redactor {
    /// Adds configured secrets. Those that a reload drops stay hidden, since they may still be valid.
    pub fn register(&self, secrets: impl IntoIterator<Item = String>) {
        let fresh: Vec<String> = secrets.into_iter().collect();
        self.update(|known| remember(&mut known.configured, fresh, MAX_EARLIER));
    }

    /// Adds tokens that will be replaced by others. `source` names the account that they belong to.
    #[must_use]
    pub fn register_in_use(&self, source: &str, tokens: impl IntoIterator<Item = String>) -> TokenGuard {
        let (tokens, mut number) = (Vec::from_iter(tokens), 0);
        self.update(|known| {
            let any_new = tokens.iter().any(|token| known.secrets().all(|secret| secret != token));
            known.last_number += 1;
            number = known.last_number;
            known.in_use.insert(number, tokens.into_iter().filter(|token| token.trim().len() >= MIN_BYTES).collect());
            any_new
        });
        TokenGuard { redactor: self.clone(), number, source: source.to_owned() }
    }

    /// Adds the present value of a credential that the config names. It pushes out only older values of that `source`.
    pub fn register_rotating(&self, source: &str, secret: String) {
        self.update(|known| {
            remember(known.rotating.entry(source.into()).or_default(), vec![secret], MAX_ROTATIONS - 1)
        });
    }

    /// Keeps what it finds out of records. What earlier ones looked for stays hidden, since calls may still use them.
    pub(crate) fn register_detector(&self, mut fresh: Detector) {
        self.update(|known| {
            if let Some(earlier) = known.detector.take() {
                fresh.formats = fresh.formats.with(earlier.formats);
                let (mut patterns, mut canaries) = (earlier.patterns, earlier.canaries);
                patterns.retain(|(_, old)| !fresh.patterns.iter().any(|(_, new)| new.as_str() == old.as_str()));
                canaries.retain(|old| !fresh.canaries.contains(old));
                fresh.patterns.extend(patterns.into_iter().take(MAX_EARLIER_DETECTORS));
                fresh.canaries.extend(canaries.into_iter().take(MAX_EARLIER_CANARIES));
            }
            known.detector = Some(fresh);
            true
        });
    }

    pub(super) fn current(&self) -> Guard<Arc<ActiveDetectors>> {
        self.0.compiled.load()
    }

    fn update(&self, change: impl FnOnce(&mut SecretRegistry) -> bool) {
        let mut known = self.0.known.lock();
        if change(&mut known) {
            self.0.compiled.store(Arc::new(known.compile()));
        }
    }
}

impl Default for Redactor {
    /// One that knows only the built-in formats.
    fn default() -> Self {
        let compiled = ArcSwap::from_pointee(SecretRegistry::default().compile());
        Self(Arc::new(Secrets { known: Mutex::default(), compiled }))
    }
}

impl PartialEq for Redactor {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl std::fmt::Debug for Redactor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Redactor")
    }
}

impl Drop for TokenGuard {
    /// Nothing is compiled: what has lost its room stays hidden until the next secret is added.
    fn drop(&mut self) {
        let mut known = self.redactor.0.known.lock();
        let tokens = known.in_use.remove(&self.number).unwrap_or_default();
        remember(known.retired.entry(std::mem::take(&mut self.source)).or_default(), tokens, MAX_RETIRED_OF_SOURCE);
        let total: usize = known.retired.values().map(Vec::len).sum();
        for _ in MAX_RETIRED..total {
            known.retired.values_mut().max_by_key(|tokens| tokens.len()).and_then(Vec::pop);
        }
        known.retired.retain(|_, tokens| !tokens.is_empty());
    }
}

/// Whether any secret is new.
fn remember(list: &mut Vec<String>, fresh: Vec<String>, max_earlier: usize) -> bool {
    let fresh: HashSet<String> = fresh.into_iter().filter(|secret| secret.trim().len() >= MIN_BYTES).collect();
    let before = list.len();
    list.retain(|secret| !fresh.contains(secret));
    let any_new = before - list.len() < fresh.len();
    list.truncate(max_earlier);
    list.splice(..0, fresh);
    any_new
}

impl SecretRegistry {
    fn secrets(&self) -> impl Iterator<Item = &String> {
        let lists = self.in_use.values().chain(self.retired.values()).chain(self.rotating.values());
        self.configured.iter().chain(lists.flatten())
    }

    fn compile(&self) -> ActiveDetectors {
        let secrets: Vec<_> = self.secrets().collect();
        let literals = |canaries: &[(String, String)]| {
            let values = canaries.iter().map(|(_, value)| value.as_str()).chain(secrets.iter().map(|it| it.as_str()));
            Literals::new(values.enumerate()).map(Arc::new)
        };
        let nothing = Detector::new(|_| false, Vec::new(), Vec::new());
        let from_results = Detector { formats: FormatSet::SUB_AGENT_KEY, literals: literals(&[]), ..nothing };
        let sought = self.detector.clone().unwrap_or_else(|| Detector::new(|_| true, Vec::new(), Vec::new()));
        let literals =
            if sought.canaries.is_empty() { from_results.literals.clone() } else { literals(&sought.canaries) };
        let formats = sought.formats.with(FormatSet::CREDENTIALS);
        ActiveDetectors { from_results, from_records: Detector { formats, literals, ..sought } }
    }
}
