//! An OpenID provider's signing keys, kept fresh, and the tokens that they sign.

mod jwt;
mod key_set;
mod source;

use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::{Instant, sleep, timeout};

pub use self::jwt::{Claims, Jwt, same_url};
pub(crate) use self::key_set::KeySet;
pub use self::source::{ProviderClient, ProviderSource};
use super::Rejection;

/// Tokens that no known key signed cause one fetch in this time, after a first few.
const REFETCH_EVERY: Duration = Duration::from_secs(10);
const REFETCH_BURST: u32 = 3;
/// How long a request waits for keys.
const PATIENCE: Duration = Duration::from_secs(10);

/// An OpenID provider, with its current signing keys.
pub struct Provider {
    pub remote: ProviderClient,
    /// The last set that was fetched. It stays for as long as no other can be.
    keys: ArcSwap<KeySet>,
    /// Held during a fetch.
    fetches: Arc<Mutex<FetchState>>,
}

/// The rate limit on fetching a provider's keys, and whether the last fetch failed.
struct FetchState {
    /// When the allowance for refetches is whole again.
    refilled_at: Instant,
    is_failing: bool,
}

impl Provider {
    /// Fetches the keys now, and again from time to time until it is dropped.
    pub fn start(source: ProviderSource) -> anyhow::Result<Arc<Self>> {
        let provider = Arc::new(Self {
            remote: ProviderClient::new(source)?,
            keys: ArcSwap::default(),
            fetches: Arc::new(Mutex::new(FetchState { refilled_at: Instant::now(), is_failing: false })),
        });
        tokio::spawn(Self::keep_fresh(Arc::downgrade(&provider)));
        Ok(provider)
    }

    /// Checks the signature alone, and gives the set that holds its key.
    pub async fn verify(self: &Arc<Self>, token: &Jwt<'_>) -> Result<Arc<KeySet>, Rejection> {
        let known = self.keys.load_full();
        if known.signed(token) {
            return Ok(known);
        }
        let _ = timeout(PATIENCE, self.refetch(&known)).await;
        let fresh = self.keys.load_full();
        if !Arc::ptr_eq(&known, &fresh) && fresh.signed(token) {
            Ok(fresh)
        } else if fresh.was_fetched() {
            Err(Rejection::invalid("The token is not signed with a key of its issuer."))
        } else {
            Err(Rejection::undecided("The issuer's keys cannot be fetched, so the token cannot be checked yet."))
        }
    }

    pub(crate) fn still_has(&self, keys: &Arc<KeySet>) -> bool {
        Arc::ptr_eq(&self.keys.load(), keys)
    }

    async fn refetch(self: &Arc<Self>, known: &Arc<KeySet>) {
        let mut fetches = self.fetches.clone().lock_owned().await;
        let now = Instant::now();
        let refilled_at = fetches.refilled_at.max(now) + REFETCH_EVERY;
        if self.still_has(known) && refilled_at <= now + REFETCH_EVERY * REFETCH_BURST {
            fetches.refilled_at = refilled_at;
            // In a task of its own, so that a client who hangs up cannot waste the allowance.
            let _ = tokio::spawn(self.clone().fetch(fetches)).await;
        }
    }

    async fn keep_fresh(provider: Weak<Self>) {
        while let Some(provider) = provider.upgrade() {
            let (period, fetches) = (provider.remote.source.refresh, provider.fetches.clone().lock_owned().await);
            let fetched = provider.fetch(fetches).await;
            sleep(if fetched { period } else { period.min(REFETCH_EVERY) }).await;
        }
    }

    async fn fetch(self: Arc<Self>, mut fetches: OwnedMutexGuard<FetchState>) -> bool {
        let (issuer, fetched) = (&self.remote.source.issuer, self.remote.keys().await);
        let was_failing = std::mem::replace(&mut fetches.is_failing, fetched.is_err());
        match fetched {
            Ok(keys) if keys != **self.keys.load() => {
                match keys.count() {
                    0 => tracing::warn!("{issuer} publishes no key that can be used, so its tokens are refused"),
                    count => tracing::info!("signing keys of {issuer}: {count}"),
                }
                self.keys.store(Arc::new(keys));
            }
            Ok(_) if was_failing => tracing::info!("the keys of {issuer} can be fetched again"),
            Err(error) if !was_failing => tracing::warn!("cannot fetch the keys of {issuer}: {error:#}"),
            _ => {}
        }
        !fetches.is_failing
    }
}
