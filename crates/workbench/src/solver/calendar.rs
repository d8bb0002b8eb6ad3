//! What the calendar and the zones' rules say about the dates and times that a formula names.
//!
//! The solver knows no calendar. It is told what holds on the named days, and is given real stretches of time to
//! choose an example from.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use toolgate_core::cedar::Pattern;
use toolgate_core::policy::local_time::{FIRST_YEAR, days_of, distinct_years, weekday_number};

const DAY_SECONDS: i64 = 86_400;
/// The first second of `FIRST_YEAR`. Since then, every zone's offset has been a whole number of minutes.
pub(crate) const FIRST_SECOND: i64 = 946_684_800;
/// The year 2200. The zones' rules repeat long before it, and every kind of year has come under them.
const LAST_RULE_SECOND: i64 = 7_258_118_400;
/// Examples are from this year where they can be.
const PLAIN_YEAR: i16 = 2030;
/// Bounds on what is worked out for instants and years. Past them an answer may be "unknown".
const MAX_NEAR_DAYS: usize = 800;
const MAX_SAMPLED_YEARS: usize = 12;

/// The times that one formula names.
#[derive(Clone, PartialEq)]
pub(crate) struct NamedTimes {
    /// The new side's zone, and the old side's.
    pub zones: [TimeZone; 2],
    pub dates: BTreeSet<Date>,
    pub patterns: Vec<Pattern>,
    pub instants: BTreeSet<Timestamp>,
}

/// A stretch of time in which neither zone changes its date or its offset, and no named instant passes.
#[derive(Clone)]
pub(crate) struct TimeSpan {
    pub seconds: Range<i64>,
    pub dates: [Date; 2],
    /// In minutes.
    pub offsets: [i64; 2],
}

/// What follows from the calendar for some `NamedTimes`.
pub(crate) struct Calendar {
    pub named: NamedTimes,
    /// Every pair of offsets that the two zones ever have at once.
    pub offsets: BTreeSet<[i64; 2]>,
    /// All of each named date in either zone, and the days around each named instant.
    pub named_spans: Vec<TimeSpan>,
    /// One of each kind of other day.
    pub sample_spans: Vec<TimeSpan>,
    /// For the dates that are not named: which patterns can match together, and on which weekdays.
    pub pattern_kinds: BTreeMap<Vec<bool>, BTreeSet<usize>>,
}

impl Calendar {
    pub(crate) fn of(named: NamedTimes) -> Self {
        let (pattern_kinds, pattern_years) = named.pattern_kinds();
        let (offsets, offset_years) = named.offsets();
        let instant_years = named.instants.iter().map(|instant| TimeZone::UTC.to_datetime(*instant).year());
        let instant_years = instant_years.flat_map(|year| [year, year - 1, year + 1]);
        let mut seen = HashSet::new();
        let years = [PLAIN_YEAR].into_iter().chain(instant_years).chain(pattern_years).chain(offset_years);
        let years = years.filter(|year| seen.insert(*year)).take(MAX_SAMPLED_YEARS);
        let sample_spans = years.flat_map(|year| named.samples_of(year)).collect();
        Self { offsets, named_spans: named.named_spans(), sample_spans, pattern_kinds, named }
    }
}

impl TimeSpan {
    /// The minutes of the day that it covers, on the new side's clock.
    pub(crate) fn minutes(&self) -> Range<i64> {
        let first = (self.seconds.start - self.day_start()) / 60;
        first..first + (self.seconds.end - self.seconds.start) / 60
    }

    /// The second at which the new side's clock would have shown 00:00, had it had this span's offset then.
    pub(crate) fn day_start(&self) -> i64 {
        let [offset, _] = self.offsets;
        self.seconds.start - (self.seconds.start + offset * 60).rem_euclid(DAY_SECONDS)
    }
}

impl NamedTimes {
    /// With a year in which each pair occurs.
    fn offsets(&self) -> (BTreeSet<[i64; 2]>, Vec<i16>) {
        let (mut offsets, mut years) = (BTreeSet::new(), Vec::new());
        let plain = day_number(jiff::civil::date(PLAIN_YEAR, 1, 1)) * DAY_SECONDS;
        for seconds in [plain..LAST_RULE_SECOND, FIRST_SECOND..plain] {
            let mut time = Timestamp::from_second(seconds.start).ok();
            while let Some(now) = time.filter(|time| time.as_second() < seconds.end) {
                if offsets.insert(self.offsets_at(now)) {
                    years.push(TimeZone::UTC.to_datetime(now).year());
                }
                time = self.next_transition(now);
            }
        }
        (offsets, years)
    }

    fn offsets_at(&self, time: Timestamp) -> [i64; 2] {
        self.zones.each_ref().map(|zone| i64::from(zone.to_offset(time).seconds()) / 60)
    }

    fn next_transition(&self, time: Timestamp) -> Option<Timestamp> {
        self.zones.iter().filter_map(|zone| Some(zone.following(time).next()?.timestamp())).min()
    }

    /// With a year in which each kind occurs.
    fn pattern_kinds(&self) -> (BTreeMap<Vec<bool>, BTreeSet<usize>>, Vec<i16>) {
        let (mut kinds, mut years) = (BTreeMap::<_, BTreeSet<_>>::new(), Vec::new());
        if self.patterns.is_empty() {
            return (kinds, years);
        }
        // A year with a named date lacks that day, so it cannot stand for other years.
        let with_dates: BTreeSet<_> = self.dates.iter().map(|date| date.year()).collect();
        // A zone behind UTC is still in the year before when `FIRST_YEAR` begins.
        let all = (PLAIN_YEAR..=Date::MAX.year()).chain((FIRST_YEAR - 1..PLAIN_YEAR).rev());
        let others = distinct_years(&self.patterns, all.filter(|year| !with_dates.contains(year)));
        for date in others.chain(with_dates.iter().copied()).flat_map(days_of) {
            if !self.dates.contains(&date) {
                let weekdays = kinds.entry(self.matches_of(date)).or_default();
                if weekdays.insert(weekday_number(date)) && years.last() != Some(&date.year()) {
                    years.push(date.year());
                }
            }
        }
        (kinds, years)
    }

    fn matches_of(&self, date: Date) -> Vec<bool> {
        if self.patterns.is_empty() {
            return Vec::new();
        }
        let text = date.to_string();
        self.patterns.iter().map(|pattern| pattern.wildcard_match(&text)).collect()
    }

    fn named_spans(&self) -> Vec<TimeSpan> {
        let around = |day: i64, reach: i64| day - reach..=day + reach;
        // A week on each side has every weekday, whichever side of the instant a rule means.
        let near = self.instants.iter().flat_map(|instant| around(instant.as_second().div_euclid(DAY_SECONDS), 8));
        let near: BTreeSet<_> = near.collect::<BTreeSet<_>>().into_iter().take(MAX_NEAR_DAYS).collect();
        let mut days = near.clone();
        days.extend(self.dates.iter().flat_map(|date| around(day_number(*date), 1)));
        let mut spans = self.spans_of(days);
        spans.retain(|span| {
            span.dates.iter().any(|date| self.dates.contains(date))
                || near.contains(&(span.seconds.start / DAY_SECONDS))
        });
        spans
    }

    fn samples_of(&self, year: i16) -> Vec<TimeSpan> {
        let (mut spans, mut kinds) = (self.spans_of(days_of(year).map(day_number)), HashSet::new());
        spans.retain(|span| {
            let is_named = span.dates.iter().any(|date| self.dates.contains(date));
            let days = span.dates.map(|date| (weekday_number(date), self.matches_of(date)));
            !is_named && kinds.insert((days, span.offsets, span.minutes()))
        });
        spans
    }

    /// The spans that make up these days of UTC, which are in order.
    fn spans_of(&self, days: impl IntoIterator<Item = i64>) -> Vec<TimeSpan> {
        // A rule may mean the minute of an instant, or with `toDate()` its day.
        let minutes = self.instants.iter().map(|instant| instant.as_second().div_euclid(60) * 60);
        let breaks: BTreeSet<_> = minutes.flat_map(|minute| [minute, minute + 60, minute + DAY_SECONDS]).collect();
        let mut spans: Vec<TimeSpan> = Vec::new();
        for day in days.into_iter().filter(|day| day * DAY_SECONDS >= FIRST_SECOND) {
            let (mut start, day_end) = (day * DAY_SECONDS, (day + 1) * DAY_SECONDS);
            while let Some(time) = Timestamp::from_second(start).ok().filter(|_| start < day_end) {
                let offsets = self.offsets_at(time);
                let dates = self.zones.each_ref().map(|zone| zone.to_datetime(time).date());
                let midnights =
                    offsets.map(|offset| start + DAY_SECONDS - (start + offset * 60).rem_euclid(DAY_SECONDS));
                let transition = self.next_transition(time).map(Timestamp::as_second);
                let end = midnights
                    .into_iter()
                    .chain(transition)
                    .chain(breaks.range(start + 1..).next().copied())
                    .fold(day_end, i64::min);
                match spans.last_mut().filter(|_| !breaks.contains(&start)) {
                    Some(last) if (last.seconds.end, last.dates, last.offsets) == (start, dates, offsets) => {
                        last.seconds.end = end;
                    }
                    _ => spans.push(TimeSpan { seconds: start..end, dates, offsets }),
                }
                start = end;
            }
        }
        spans
    }
}

/// The days since 1970-01-01.
fn day_number(date: Date) -> i64 {
    date.duration_since(jiff::civil::date(1970, 1, 1)).as_secs() / DAY_SECONDS
}
