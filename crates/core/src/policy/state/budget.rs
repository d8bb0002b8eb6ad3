//! Whether a call fits into what its run has left.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Run;
use crate::call::{Code, Refusal};
use crate::config::{Amount, Budget, Period, Sum};
use crate::policy::Shaped;
use crate::text::matches_stars;

/// What a call takes from its run beyond the plain counts.
#[derive(Debug, Default)]
pub(super) struct Spending {
    pub sums: BTreeMap<String, i64>,
    /// Whether it passes only through `except`.
    pub is_excepted: bool,
    pub refusals: Vec<Refusal>,
}

impl Spending {
    /// `idle` is when the budget starts afresh, if it ever does.
    pub(crate) fn of(shaped: &Shaped, budgets: &[&Budget], run: &Run, now: Timestamp, idle: Option<Duration>) -> Self {
        let mut spending = Self::default();
        let action = shaped.action.as_ref().map_or("", |action| &action.id);
        for budget in budgets {
            let used = |action: &str| run.excepted.get(action).copied().unwrap_or(0);
            let left = |action: &str| budget.except.get(action).map_or(0, |times| times.saturating_sub(used(action)));
            // An announced call has taken its exception already, if it needed one.
            let has_exception = match (shaped.announced_as, budget.except.get(action)) {
                (Some(_), Some(times)) => *times >= used(action).max(1),
                _ => left(action) > 0,
            };
            match exhausted(budget, shaped, run, now) {
                Some(_) if has_exception => spending.is_excepted = true,
                Some(what) => {
                    let open = budget.except.keys().filter(|action| left(action) > 0);
                    let open: Vec<_> = open.map(|action| format!("{action} ({} left)", left(action))).collect();
                    let still = (!open.is_empty()).then(|| format!(" You can still call {}.", open.join(" and ")));
                    spending.refusals.push(refusal(&format!("{what}.{}", still.unwrap_or_default()), idle));
                }
                None => {}
            }
            let counts_it = |sum: &Sum| sum.tools.iter().any(|tools| matches_stars(tools, action));
            for (name, sum) in budget.sums.iter().filter(|(_, sum)| counts_it(sum)) {
                spending.add(name, sum, shaped, run, idle);
            }
        }
        spending
    }

    fn add(&mut self, name: &str, sum: &Sum, shaped: &Shaped, run: &Run, idle: Option<Duration>) {
        match amount(sum, shaped) {
            Ok(amount) => {
                let own = if shaped.announced_as.is_some() { amount } else { 0 };
                let spent = run.sums.get(name).copied().unwrap_or(0).saturating_sub(own).max(0);
                // Two agents of a chain may count different arguments under one name.
                let total = self.sums.entry(name.to_owned()).or_default();
                *total = spent.saturating_add(amount).max(*total);
                if spent.checked_add(amount).is_none_or(|total| total > sum.max.0) {
                    let left = Amount(sum.max.0.saturating_sub(spent).max(0));
                    self.refusals
                        .push(refusal(&format!("{} in all for `{name}`, of which {left} is left.", sum.max), idle));
                }
            }
            Err(cause) => {
                let message = format!("The budget counts `{}` towards `{name}`, so {cause}.", sum.argument.as_str());
                self.refusals.push(Refusal::new(Code::InvalidArguments, message));
            }
        }
    }
}

/// An absent amount is refused, since to a server it may mean all there is.
fn amount(sum: &Sum, shaped: &Shaped) -> Result<i64, String> {
    let values = shaped.argument_values(&sum.argument)?;
    if values.is_empty() {
        return Err("it must be given".to_owned());
    }
    values.iter().try_fold(0i64, |total, value| Ok(total.saturating_add(value.parse::<Amount>()?.0)))
}

fn exhausted(budget: &Budget, shaped: &Shaped, run: &Run, now: Timestamp) -> Option<String> {
    let mut spent = run.counts_before(shaped);
    if shaped.announced_as.is_some() {
        // Calls that passed through `except` since then do not take the place that it was given.
        let excepted: u64 = run.excepted.values().sum();
        spent.calls = spent.calls.saturating_sub(excepted);
        spent.writes = spent.writes.saturating_sub(excepted);
    }
    let calls = budget.calls.filter(|calls| spent.calls >= *calls).map(|calls| format!("{calls} calls"));
    let duration =
        || budget.duration.filter(|duration| run.age(now) >= duration.0).map(|duration| duration.to_string());
    let writes = || {
        let most = budget.writes.filter(|_| shaped.counts_as_write())?;
        (spent.writes >= most).then(|| format!("{most} writes"))
    };
    let bytes = || {
        let most = budget.bytes_out.filter(|_| shaped.is_external())?.0;
        let left = (most as u64).saturating_sub(spent.bytes_out);
        let is_exceeded = spent.bytes_out.saturating_add(shaped.bytes_out()) > most as u64;
        is_exceeded.then(|| format!("{most} bytes sent out, of which {left} are left"))
    };
    let repeats = || {
        let most = budget.repeats?;
        match run.repeats_of(shaped) {
            Some(earlier) => (earlier > most).then(|| format!("{most} repeats of one call with the same arguments")),
            None => Some("different calls whose repeats can be counted".to_owned()),
        }
    };
    calls.or_else(duration).or_else(writes).or_else(bytes).or_else(repeats)
}

fn refusal(what: &str, idle: Option<Duration>) -> Refusal {
    let retry = idle.map_or_else(
        || "Retrying in this run will not help.".to_owned(),
        |idle| format!("It starts afresh after {} without calls.", Period(idle)),
    );
    Refusal::new(Code::BudgetExhausted, format!("This call is beyond the run's budget of {what} {retry}"))
        .retry_after(idle)
}

/// What a run can still spend. A limit that is not set is absent.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct BudgetLeft {
    #[serde(flatten)]
    pub counts: BTreeMap<String, u64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sums: BTreeMap<String, String>,
}

impl BudgetLeft {
    pub fn of(budget: &Budget, run: &Run, now: Timestamp) -> Self {
        let limits = [
            ("calls", budget.calls, run.calls),
            ("writes", budget.writes, run.writes),
            ("seconds", budget.duration.map(|duration| duration.0.as_secs()), run.age(now).as_secs()),
            ("bytes_out", budget.bytes_out.map(|most| most.0 as u64), run.bytes_out),
        ];
        let left = |name, sum: &Sum| {
            Amount(sum.max.0.saturating_sub(run.sums.get(name).copied().unwrap_or(0)).max(0)).to_string()
        };
        let counts =
            limits.into_iter().filter_map(|(name, most, spent)| Some((name.to_owned(), most?.saturating_sub(spent))));
        let sums = budget.sums.iter().map(|(name, sum)| (name.clone(), left(name, sum)));
        Self { counts: counts.collect(), sums: sums.collect() }
    }
}
