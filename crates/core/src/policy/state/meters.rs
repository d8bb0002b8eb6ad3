//! Rate limits. Each keeps the times of its last calls, so that no stretch of time ever holds more than it allows.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::clock::{elapsed, is_ahead, moved_back, wait_left};
use super::{ClockTracker, Delta};
use crate::call::{Caller, Code, Refusal};
use crate::config::{Period, Rate};
use crate::policy::{Rulebook, Shaped};

/// The times of recent calls (ticks) for each rate limit (meter), by the meter's key.
///
/// A meter keeps one more than its rate allows, so that it can still tell whether an announced call, which
/// has ticked already, was beyond the rate.
#[derive(Debug, Default)]
pub struct Meters(HashMap<String, BTreeSet<Timestamp>>);

/// What a rate is set on.
#[derive(Debug, Clone, Copy)]
pub enum MeterKind {
    Agent,
    User,
    Tool,
    NewRuns,
}

impl MeterKind {
    /// The meter's key. It is stored, so a change to it needs a migration.
    pub fn key(self, name: &str) -> String {
        let prefix = match self {
            Self::Agent => "agent",
            Self::User => "user",
            Self::Tool => "tool",
            Self::NewRuns => "new_runs",
        };
        format!("{prefix}:{name}")
    }

    fn description(self) -> &'static str {
        match self {
            Self::Agent => "calls by the agent",
            Self::User => "calls for the user",
            Self::Tool => "calls of",
            Self::NewRuns => "new runs of the agent",
        }
    }
}

/// A rate that a call counts against.
pub(super) struct MeteredRate {
    kind: MeterKind,
    meter: String,
    pub rate: Rate,
}

impl MeteredRate {
    pub(crate) fn new(kind: MeterKind, name: &str, rate: Rate) -> Self {
        Self { kind, meter: kind.key(name), rate }
    }
}

impl Rulebook {
    pub(super) fn rates_of(&self, shaped: &Shaped) -> Vec<MeteredRate> {
        let config = self.config();
        let mut rates = Vec::new();
        for agent in shaped.caller.agents() {
            rates.extend(config.agent(&agent.id).rate.map(|rate| MeteredRate::new(MeterKind::Agent, &agent.id, rate)));
        }
        if let Some(user) = &shaped.caller.user {
            let rate = config.users.get(&user.id).and_then(|user| user.rate).or(config.user_rate);
            rates.extend(rate.map(|rate| MeteredRate::new(MeterKind::User, &user.id, rate)));
        }
        for action in shaped.judged().filter_map(|part| part.action.as_ref()) {
            rates.extend(action.rate.map(|rate| MeteredRate::new(MeterKind::Tool, &action.id, rate)));
        }
        // An agent can stand in a chain twice.
        rates.sort_by(|first, second| first.meter.cmp(&second.meter));
        rates.dedup_by(|first, second| first.meter == second.meter);
        rates
    }
}

impl Meters {
    /// The names of the meters that this call could tick, for a store that has to lock them.
    pub fn names_for(rulebook: &Rulebook, shaped: &Shaped) -> Vec<String> {
        let rates = rulebook.rates_of(shaped).into_iter().chain(rulebook.new_runs_rate(&shaped.caller));
        rates.map(|metered| metered.meter).collect()
    }

    /// The same for a run that a new sub-agent opens.
    pub fn name_to_open(rulebook: &Rulebook, caller: &Caller) -> Option<String> {
        rulebook.new_runs_rate(caller).map(|metered| metered.meter)
    }

    /// `has_ticked` is true for a call that is among the ticks already.
    pub(super) fn refusal(&self, metered: &MeteredRate, has_ticked: bool, now: Timestamp) -> Option<Refusal> {
        let MeteredRate { kind, meter, rate } = metered;
        let ticks = self.0.get(meter)?;
        let oldest = ticks.iter().nth(ticks.len().checked_sub(rate.count + usize::from(has_ticked))?)?;
        let wait = wait_left(*oldest, rate.per.0, now)?;
        let (_, name) = meter.split_once(':').unwrap_or_default();
        let message =
            format!("The rate of {} {name} is limited to {rate}. Retry in {}.", kind.description(), Period(wait));
        Some(Refusal::new(Code::RateLimited, message).retry_after(Some(wait)))
    }

    /// Moves back the ticks that were taken before the clock was set back.
    pub(super) fn follow_clock(
        &mut self,
        MeteredRate { meter, .. }: &MeteredRate,
        clock: &mut ClockTracker,
        now: Timestamp,
        deltas: &mut Vec<Delta>,
    ) {
        let Some(ticks) = self.0.get_mut(meter) else { return };
        let Some(correction) = ticks.last().and_then(|last| clock.correction(*last, now)) else { return };
        let ahead: Vec<_> = ticks.iter().rev().copied().take_while(|tick| is_ahead(*tick, now)).collect();
        for at in &ahead {
            ticks.remove(at);
            deltas.push(Delta::Expired { meter: meter.clone(), at: *at });
        }
        for at in ahead.into_iter().map(|at| moved_back(at, correction)) {
            ticks.insert(at);
            deltas.push(Delta::Ticked { meter: meter.clone(), at });
        }
    }

    pub(super) fn tick(&mut self, metered: MeteredRate, now: Timestamp, deltas: &mut Vec<Delta>) {
        let MeteredRate { meter, rate, .. } = metered;
        let ticks = self.0.entry(meter.clone()).or_default();
        let after_last = ticks.last().and_then(|last| last.checked_add(SignedDuration::from_nanos(1)).ok());
        let at = after_last.map_or(now, |after_last| after_last.max(now));
        ticks.insert(at);
        while let Some(oldest) =
            ticks.first().copied().filter(|oldest| ticks.len() > rate.count + 1 || elapsed(*oldest, now) >= rate.per.0)
        {
            ticks.remove(&oldest);
            deltas.push(Delta::Expired { meter: meter.clone(), at: oldest });
        }
        deltas.push(Delta::Ticked { meter, at });
    }

    /// Sets or removes a tick as the store has it.
    pub fn restore(&mut self, meter: &str, at: Timestamp, is_present: bool) {
        let ticks = self.0.entry(meter.to_owned()).or_default();
        let _ = if is_present { ticks.insert(at) } else { ticks.remove(&at) };
    }

    /// The meters that have not ticked for longer than any window. They must go, since a token can name ever new users.
    pub fn quiet(&self, now: Timestamp, longest: Duration) -> Vec<String> {
        self.0.keys().filter(|meter| self.is_quiet(meter, now, longest)).cloned().collect()
    }

    pub fn sweep(&mut self, now: Timestamp, longest: Duration) {
        self.quiet(now, longest).iter().for_each(|meter| drop(self.forget(meter)));
    }

    pub fn forget_if_quiet(&mut self, meter: &str, now: Timestamp, longest: Duration) -> Vec<Delta> {
        let ticks = self.is_quiet(meter, now, longest).then(|| self.forget(meter)).flatten();
        ticks.into_iter().flatten().map(|at| Delta::Expired { meter: meter.to_owned(), at }).collect()
    }

    pub fn forget(&mut self, meter: &str) -> Option<BTreeSet<Timestamp>> {
        self.0.remove(meter)
    }

    fn is_quiet(&self, meter: &str, now: Timestamp, longest: Duration) -> bool {
        self.0.get(meter).and_then(BTreeSet::last).is_none_or(|last| elapsed(*last, now) >= longest)
    }
}
