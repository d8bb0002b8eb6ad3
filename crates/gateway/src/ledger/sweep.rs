//! Forgetting the runs and rate meters that have been quiet for long.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use jiff::Timestamp;
use toolgate_core::call::{Caller, EventKind, Notice};
use toolgate_core::config::Config;
use toolgate_core::json::{Object, Raw};
use toolgate_core::policy::Run;
use toolgate_store::{Entry, Unavailable};

use super::replica::LockKey;
use super::runs::RunOverview;
use super::{Ledger, rows};

/// How many are forgotten between two pauses, and by a replica in one transaction.
const AT_ONCE: usize = 64;

impl Ledger {
    pub(crate) async fn sweep(self: &Arc<Self>, config: &Arc<Config>) -> Result<(), Unavailable> {
        let now = self.now();
        self.sweep_receipts(now).await?;
        for ids in self.expired_runs(config, now).await?.chunks(AT_ONCE) {
            try_join_all(ids.iter().map(|id| self.forget_run(config, id, now))).await?;
            tokio::task::yield_now().await;
        }
        let longest = config.rates().map(|rate| rate.per.0).max().unwrap_or_default();
        for meters in self.quiet_meters(longest, now).await?.chunks(AT_ONCE) {
            let transaction = self.begin(|| meters.iter().cloned().map(LockKey::Meter).collect()).await?;
            let written = {
                let mut shared = self.shared.lock();
                let expired = meters.iter().flat_map(|meter| shared.meters.forget_if_quiet(meter, now, longest));
                let state = expired.map(|delta| rows::of_delta("", delta)).collect();
                transaction.write(Entry { state, ..Entry::default() })
            };
            written.in_force().await?;
        }
        Ok(())
    }

    async fn expired_runs(self: &Arc<Self>, config: &Arc<Config>, now: Timestamp) -> Result<Vec<String>, Unavailable> {
        let mut over = Vec::new();
        let Some(replica) = &self.replica else {
            let (ledger, config) = (self.clone(), config.clone());
            let visit = move || {
                ledger.runs.for_each(|id, run| over.extend(is_over(&config, id, &run, now).then(|| id.to_owned())));
                over
            };
            return tokio::task::spawn_blocking(visit).await.map_err(|_| Unavailable);
        };
        let scanned = replica.scan(rows::RUN, |id, row| {
            let is_over = row.decode::<Run>().is_ok_and(|run| is_over(config, id, &RunOverview::at(&run), now));
            over.extend(is_over.then(|| id.to_owned()));
        });
        scanned.await?;
        Ok(over)
    }

    async fn forget_run(&self, config: &Config, id: &str, now: Timestamp) -> Result<(), Unavailable> {
        let has_approvals = self.has_approvals_for_run(id);
        let approvals = has_approvals.then_some(LockKey::Approvals);
        let transaction = self.begin(|| approvals.into_iter().chain([LockKey::Run(id.to_owned())]).collect()).await?;
        let written = self.runs.edit(id, |run| {
            // A replica may not have had the run when it swept receipts.
            let mut expired = Vec::new();
            run.receipts.expire(now, &mut expired);
            let state = expired.into_iter().map(|delta| rows::of_delta(id, delta)).collect();
            let mut entry = Entry { state, ..Entry::default() };
            // It may have had a call since, or another replica may have been first.
            if run.is_open() && is_over(config, id, &RunOverview::at(run), now) {
                *run = Run::default();
                let fields = Object::new().with("run", Raw::of(id));
                entry.notices.push(Notice { time: now, event: EventKind::RunExpired, fields });
                entry.state.extend(rows::without_run(id));
                if has_approvals {
                    return self.withdraw_approvals(id, entry, |entry| transaction.write(entry));
                }
            }
            transaction.write(entry)
        });
        written.in_force().await
    }

    async fn quiet_meters(&self, longest: Duration, now: Timestamp) -> Result<Vec<String>, Unavailable> {
        let Some(replica) = &self.replica else { return Ok(self.shared.lock().meters.quiet(now, longest)) };
        // The ticks of one meter are stored side by side.
        let mut meters = Vec::<(String, bool)>::new();
        let scanned = replica.scan(rows::TICK, |key, _| {
            let Ok((meter, at)) = rows::parts(key) else { return };
            let is_old = is_quiet_for(longest, at.parse().ok(), now);
            match meters.last_mut() {
                Some((last, is_quiet)) if *last == meter => *is_quiet &= is_old,
                _ => meters.push((meter, is_old)),
            }
        });
        scanned.await?;
        Ok(meters.into_iter().filter_map(|(meter, is_quiet)| is_quiet.then_some(meter)).collect())
    }
}

fn is_over(config: &Config, id: &str, run: &RunOverview<'_>, now: Timestamp) -> bool {
    let is_quiet_for = |least| is_quiet_for(least, run.last_call, now);
    // To forget an agent's own run before `idle` would start its budget afresh early.
    is_quiet_for(config.runs.keep.0)
        && run.next_expiry.is_none()
        && (run.owner != id || (!run.has_labels && is_quiet_for(config.idle_of(&Caller::owner_of(id).0))))
}

fn is_quiet_for(least: Duration, last: Option<Timestamp>, now: Timestamp) -> bool {
    last.is_none_or(|last| Duration::try_from(now.duration_since(last)).is_ok_and(|pause| pause >= least))
}

#[cfg(test)]
mod tests {
    use toolgate_store::Store;

    use super::*;

    #[tokio::test]
    async fn an_agent_s_own_run_is_kept_for_its_idle_time() {
        let folder = tempfile::tempdir().unwrap();
        let config = Config::parse("agents: { monthly: { budget: { idle: 30d } } }", "toolgate.yaml".as_ref()).unwrap();
        let ledger = Ledger::open(Store::open(folder.path()).await.unwrap(), &config).await.unwrap();
        let last_call = Some(Timestamp::now() - Duration::from_secs(8 * 86_400));
        let runs = [("@monthly", "@monthly"), ("named", "@monthly"), ("@other", "@other")];
        for (id, owner) in runs {
            ledger.runs.edit(id, |run| *run = Run { owner: owner.to_owned(), last_call, ..Run::default() });
        }
        ledger.sweep(&Arc::new(config)).await.unwrap();
        assert_eq!(runs.map(|(id, _)| ledger.runs.edit(id, |run| run.is_open())), [true, false, false]);
        ledger.store().close().await;
    }
}
