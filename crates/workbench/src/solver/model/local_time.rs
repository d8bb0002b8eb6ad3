//! `context.local` as variables, and how they are tied to the calendar, to `context.now` and to an older `timezone`.
//!
//! The ties are comparisons with constants, and no arithmetic. The solver works on 64 bits, where a few sums cost it seconds.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use toolgate_core::cedar::{Expr, ExprKind, Extensions, PartialValue, Value};
use toolgate_core::policy::local_time::{WEEKDAYS, parse_date, weekday_number};
use toolgate_core::policy::rules::RuleReads;

use super::facts::ComparedLiterals;
use super::preferences::PLAIN_TIMES;
use super::value::Symbolic;
use super::variables::{Choice, VariableKey, Variables, View};
use super::{SideModel, SymbolicCall};
use crate::condition;
use crate::solver::calendar::{Calendar, FIRST_SECOND, NamedTimes, TimeSpan};
use crate::solver::formula::{self, all, any, at_most, between, equal, equals_text, extension, implies, no, not, yes};

/// The name of a variable that no rule reads. See `TimeSpan::day_start`.
const DAY_START: &str = "start of the day";
/// The variables for `context.now.toTime()`, for the same in milliseconds, and for `context.now.toDate()`.
const UTC_TIME: VariableKey = VariableKey::Local("time in UTC", View::Shared);
const UTC_MILLISECONDS: VariableKey = VariableKey::Local("milliseconds in UTC", View::Shared);
const UTC_DATE: VariableKey = VariableKey::Local("date in UTC", View::Shared);
const MINUTE_MILLISECONDS: i64 = 60_000;
const DAY_MINUTES: i64 = 24 * 60;
const DAY_MILLISECONDS: i64 = DAY_MINUTES * MINUTE_MILLISECONDS;

impl SideModel<'_> {
    pub(super) fn local_time(&self, reads: &RuleReads) -> Symbolic {
        let has_own_zone = self.is_old && self.side.config().timezone != self.call.new.config().timezone;
        let clock =
            ZoneClock { variables: &self.call.variables, view: if has_own_zone { View::Old } else { View::Shared } };
        let members = ["weekday", "hour", "minute", "date"].into_iter().filter(|name| reads.needs(&["local", name]));
        Symbolic::record(members.map(|name| (name.into(), clock.member(name))))
    }
}

/// The variables of the clock in one zone.
#[derive(Clone, Copy)]
struct ZoneClock<'a> {
    variables: &'a Variables,
    view: View,
}

impl ZoneClock<'_> {
    fn member(&self, name: &'static str) -> Symbolic {
        match name {
            "date" => Symbolic::Term(self.variables.text(VariableKey::Local(name, self.view))),
            // As a number it leaves the solver no text to reason about.
            "weekday" => {
                let cases = WEEKDAYS.into_iter().enumerate();
                Symbolic::Cases(
                    cases.map(|(day, name)| (self.is_weekday(day), Symbolic::Term(Expr::val(name)))).collect(),
                )
            }
            _ => Symbolic::Term(self.number(name)),
        }
    }

    fn number(&self, name: &'static str) -> Expr {
        self.variables.of_type(VariableKey::Local(name, self.view), "Long")
    }

    fn is_weekday(&self, day: usize) -> Expr {
        equals_number(&self.number("weekday"), day as i64)
    }

    /// Whether the clock shows this minute of the day or a later one.
    fn has_reached(&self, minute_of_day: i64) -> Expr {
        let is_at_least = |name, least| at_most(&Expr::val(least), &self.number(name));
        match (minute_of_day / 60, minute_of_day % 60) {
            (0, 0) => yes(),
            (24, _) => no(),
            (hour, 0) => is_at_least("hour", hour),
            (hour, minute) => {
                any([is_at_least("hour", hour + 1), all([is_at_least("hour", hour), is_at_least("minute", minute)])])
            }
        }
    }

    /// Whether it shows one of the `length` minutes from this one on, which may run past midnight.
    fn is_within(&self, first: i64, length: i64) -> Expr {
        let first = first.rem_euclid(DAY_MINUTES);
        match first + length {
            end @ ..=DAY_MINUTES => all([self.has_reached(first), not(self.has_reached(end))]),
            end => any([self.has_reached(first), not(self.has_reached(end - DAY_MINUTES))]),
        }
    }

    /// Whether it is this many minutes ahead of another clock. Two zones can be up to two dates apart.
    fn is_ahead_of(&self, other: &Self, minutes: i64) -> Expr {
        let is_ahead_by = |name, step: i64, count: i64| {
            let (ours, theirs) = (self.number(name), other.number(name));
            if step.rem_euclid(count) == 0 {
                return equal(&ours, &theirs);
            }
            let pair = |value: i64| {
                all([equals_number(&theirs, value), equals_number(&ours, (value + step).rem_euclid(count))])
            };
            any((0..count).map(pair))
        };
        let carries = if minutes % 60 == 0 {
            no()
        } else {
            at_most(&Expr::val(60 - minutes.rem_euclid(60)), &other.number("minute"))
        };
        let hours = [(not(carries.clone()), 0), (carries, 1)]
            .map(|(holds, carry)| implies(holds, is_ahead_by("hour", minutes.div_euclid(60) + carry, 24)));
        let turns = other.has_reached(DAY_MINUTES - minutes.rem_euclid(DAY_MINUTES));
        let is_same_date = self.date().zip(other.date()).map(|(ours, theirs)| equal(&ours, &theirs));
        let days = [(not(turns.clone()), 0), (turns, 1)].map(|(holds, carry)| {
            let days = minutes.div_euclid(DAY_MINUTES) + carry;
            let of_dates =
                is_same_date.clone().map_or_else(yes, |is_same| if days == 0 { is_same } else { not(is_same) });
            implies(holds, all([is_ahead_by("weekday", days, 7), of_dates]))
        });
        all([is_ahead_by("minute", minutes, 60)].into_iter().chain(hours).chain(days))
    }

    /// Absent when no rule reads it.
    fn date(&self) -> Option<Expr> {
        self.variables.used(&VariableKey::Local("date", self.view))
    }

    fn is_read(&self) -> bool {
        self.variables.all().iter().any(|(key, _)| matches!(key, VariableKey::Local(_, view) if *view == self.view))
    }

    fn bounds(&self) -> Expr {
        all([("weekday", 6), ("hour", 23), ("minute", 59)].map(|(name, most)| between(&self.number(name), 0, most)))
    }
}

impl Choice {
    /// The time of the call, in milliseconds. Absent when no rule reads it.
    pub(crate) fn instant(&self) -> Option<i64> {
        let local = |name| self.long(&VariableKey::Local(name, View::Shared));
        let chosen = self.long(&VariableKey::Instant);
        let in_minute = self.long(&UTC_MILLISECONDS).or(chosen).unwrap_or(0) % MINUTE_MILLISECONDS;
        // The solver's own instant agrees with the clock only as far as the rules can tell, so the clock decides.
        let on_the_clock = || {
            let minutes = local("hour")? * 60 + local("minute")?;
            local(DAY_START)?.checked_add(minutes * MINUTE_MILLISECONDS + in_minute)
        };
        on_the_clock().or(chosen)
    }
}

/// The local time in one formula.
pub(super) struct LocalTimeModel<'a> {
    variables: &'a Variables,
    /// The new side's clock, and the old side's if that is read and has another zone.
    clocks: Vec<ZoneClock<'a>>,
    calendar: Arc<Calendar>,
    /// The texts that a date is compared with.
    date_texts: Vec<String>,
    /// Each `context.now.toTime()` or `context.now.offset(…).toTime()` in the formula, with its offset in minutes.
    times_of_day: Vec<(Expr, i64)>,
    /// The minutes of the day that those may be compared with.
    named_minutes: BTreeSet<i64>,
}

impl SymbolicCall<'_> {
    /// `toTime()` and `toDate()` divide, which is slow. Beside `context.local` they become variables, tied to its clock.
    pub(crate) fn with_variables_for_parts_of_now(&self, goal: Expr) -> Expr {
        let reads_local = self.variables.all().iter().any(|(key, _)| matches!(key, VariableKey::Local(..)));
        match self.variables.used(&VariableKey::Now) {
            Some(now) if reads_local => formula::replace(&goal, &|term| {
                let is_of_now = |function| condition::only_operand_of(function, term) == Some(&now);
                let time = is_of_now("toTime").then(|| self.variables.of_type(UTC_TIME, "duration"));
                time.or_else(|| is_of_now("toDate").then(|| self.variables.of_type(UTC_DATE, "datetime")))
            }),
            _ => goal,
        }
    }

    /// Whether the call's time is one that an example can have.
    pub(crate) fn has_a_real_time(&self, goal: &Expr) -> Expr {
        self.local_time_model(goal, &ComparedLiterals::of(goal)).map_or_else(yes, |time| time.is_real())
    }

    /// Absent when no rule reads `context.local`.
    pub(super) fn local_time_model(&self, goal: &Expr, mentions: &ComparedLiterals) -> Option<LocalTimeModel<'_>> {
        let variables = &self.variables;
        let [own, older] = [View::Shared, View::Old].map(|view| ZoneClock { variables, view });
        let old = self.old().filter(|_| older.is_read());
        if old.is_none() && !own.is_read() {
            return None;
        }
        let clocks: Vec<_> = [own].into_iter().chain(old.map(|_| older)).collect();
        let dates: Vec<_> = clocks.iter().filter_map(ZoneClock::date).collect();
        let date_texts: Vec<_> = dates.iter().flat_map(|date| mentions.texts(date)).map(str::to_owned).collect();
        let mut patterns: Vec<_> = dates.iter().flat_map(|date| mentions.patterns(date)).cloned().collect();
        patterns.sort();
        patterns.dedup();
        let now = variables.used(&VariableKey::Now);
        let parts = || goal.subexpressions().filter(|_| now.is_some());
        let named = NamedTimes {
            zones: [self.new, old.unwrap_or(self.new)].map(|side| side.config().timezone.0.clone()),
            dates: date_texts.iter().filter_map(|text| parse_date(text)).collect(),
            patterns,
            instants: parts().filter_map(condition::datetime_literal).collect(),
        };
        let mut seen = HashSet::new();
        let times_of_day = parts().filter_map(|part| Some((part.clone(), offset_of_time(part, now.as_ref()?)?)));
        let times_of_day = times_of_day.chain(variables.used(&UTC_TIME).map(|time| (time, 0)));
        let times_of_day = times_of_day.filter(|(time, _)| seen.insert(time.clone())).collect();
        let durations = parts().filter_map(duration_literal).map(|duration| duration / MINUTE_MILLISECONDS);
        let reads_hours = parts().any(|part| condition::only_operand_of("toHours", part).is_some());
        let hours = (0..24).map(|hour| hour * 60).filter(|_| reads_hours);
        let named_minutes = durations.flat_map(|minute| [minute, minute + 1]).chain(hours);
        let named_minutes = named_minutes.filter(|minute| (1..DAY_MINUTES).contains(minute)).collect();
        let calendar = self.new.calendar_for(named);
        Some(LocalTimeModel { variables, clocks, calendar, date_texts, times_of_day, named_minutes })
    }
}

/// The minutes by which `time`, if it is a time of day that is taken from `now`, is ahead of UTC.
fn offset_of_time(time: &Expr, now: &Expr) -> Option<i64> {
    let instant = condition::only_operand_of("toTime", time)?;
    match instant.expr_kind() {
        ExprKind::ExtensionFunctionApp { fn_name, args } if fn_name.to_string() == "offset" => {
            let offset = duration_literal(args.get(1).filter(|_| args.first() == Some(now))?)?;
            (offset % MINUTE_MILLISECONDS == 0).then_some(offset / MINUTE_MILLISECONDS)
        }
        _ => (instant == now).then_some(0),
    }
}

/// The milliseconds in `duration("…")`.
fn duration_literal(expression: &Expr) -> Option<i64> {
    let call =
        |name: &str, operand: Value| match Extensions::all_available().func(&name.parse().ok()?).ok()?.call(&[operand])
        {
            Ok(PartialValue::Value(value)) => Some(value),
            _ => None,
        };
    let text = formula::text(condition::only_operand_of("duration", expression)?)?;
    formula::long(&call("toMilliseconds", call("duration", text.into())?)?.into())
}

impl LocalTimeModel<'_> {
    pub(super) fn facts(&self) -> Expr {
        let mut facts: Vec<_> = self.clocks.iter().map(ZoneClock::bounds).collect();
        facts.extend(self.variables.used(&VariableKey::Instant).map(|instant| self.facts_of_instant(&instant)));
        if let Some(time) = self.variables.used(&UTC_TIME) {
            let milliseconds = self.variables.of_type(UTC_MILLISECONDS, "Long");
            facts.push(equal(&milliseconds, &extension("toMilliseconds", vec![time])));
            facts.push(between(&milliseconds, 0, DAY_MILLISECONDS - 1));
        }
        facts.push(self.facts_of_offsets());
        for (position, clock) in self.clocks.iter().enumerate() {
            facts.extend(clock.date().map(|date| self.facts_of_date(clock, position, &date)));
        }
        all(facts)
    }

    fn facts_of_instant(&self, instant: &Expr) -> Expr {
        let spans = self.calendar.named_spans.iter();
        let of_spans = spans.map(|span| implies(instant_in(instant, span), self.is_in(span)));
        let mut facts: Vec<_> =
            [at_most(&Expr::val(FIRST_SECOND * 1000), instant)].into_iter().chain(of_spans).collect();
        let Some(date) = self.variables.used(&UTC_DATE) else { return all(facts) };
        for named in self.calendar.named.instants.iter().filter(|named| named.as_second() >= 0) {
            let day = named.as_millisecond() / DAY_MILLISECONDS * DAY_MILLISECONDS;
            let start = extension("datetime", vec![Expr::val(named.strftime("%F").to_string())]);
            facts.push(equal(&at_most(&start, &date), &at_most(&Expr::val(day), instant)));
            facts.push(equal(&at_most(&date, &start), &at_most(instant, &Expr::val(day + DAY_MILLISECONDS - 1))));
        }
        all(facts)
    }

    /// A time in a real span. Any other choice would not replay.
    pub(super) fn is_real(&self) -> Expr {
        any(self.calendar.sample_spans.iter().chain(&self.calendar.named_spans).map(|span| self.is_in(span)))
    }

    /// Preferences for times that read well.
    pub(super) fn plain_times(&self) -> Vec<Expr> {
        let mut wanted = vec![equals_number(&self.own().number("minute"), 0)];
        if self.calendar.named.dates.is_empty() && self.calendar.named.instants.is_empty() {
            wanted.push(between(&self.day_start(), PLAIN_TIMES.0, PLAIN_TIMES.1));
        }
        wanted.extend(self.variables.used(&UTC_MILLISECONDS).map(|milliseconds| {
            let minutes = self.named_minutes.iter().copied().chain([0]);
            any(minutes.map(|minute| equals_number(&milliseconds, minute * MINUTE_MILLISECONDS)))
        }));
        wanted.extend(self.variables.used(&VariableKey::Instant).map(|instant| {
            let spans = self.calendar.sample_spans.iter().chain(&self.calendar.named_spans);
            any(spans.map(|span| equals_number(&instant, span.seconds.start * 1000)))
        }));
        wanted
    }

    fn own(&self) -> ZoneClock<'_> {
        ZoneClock { variables: self.variables, view: View::Shared }
    }

    fn day_start(&self) -> Expr {
        self.own().number(DAY_START)
    }

    fn has_offsets(&self, offsets: [i64; 2]) -> Expr {
        all(self.clocks.iter().zip(offsets).map(|(clock, offset)| equals_number(&clock.number("offset"), offset)))
    }

    fn is_in(&self, span: &TimeSpan) -> Expr {
        let minutes = span.minutes();
        let mut tests = vec![
            equals_number(&self.day_start(), span.day_start() * 1000),
            self.own().is_within(minutes.start, minutes.end - minutes.start),
            self.has_offsets(span.offsets),
        ];
        tests.extend(self.variables.used(&VariableKey::Instant).map(|instant| instant_in(&instant, span)));
        for (clock, date) in self.clocks.iter().zip(span.dates) {
            tests.push(clock.is_weekday(weekday_number(date)));
            tests.extend(clock.date().map(|term| equals_text(&term, &date.to_string())));
        }
        all(tests)
    }

    /// The zones have one of their pairs of offsets, and the other clocks differ from the new side's by those.
    fn facts_of_offsets(&self) -> Expr {
        any(self.calendar.offsets.iter().map(|offsets @ [own, old]| {
            let mut facts = vec![self.has_offsets(*offsets)];
            facts.extend(self.clocks.get(1).map(|clock| clock.is_ahead_of(&self.own(), old - own)));
            for (time, offset) in &self.times_of_day {
                let milliseconds = extension("toMilliseconds", vec![time.clone()]);
                facts.extend(self.named_minutes.iter().map(|minute| {
                    let has_reached = at_most(&Expr::val(minute * MINUTE_MILLISECONDS), &milliseconds);
                    equal(&has_reached, &self.own().is_within(minute + own - offset, DAY_MINUTES - minute))
                }));
            }
            all(facts)
        }))
    }

    fn facts_of_date(&self, clock: &ZoneClock<'_>, position: usize, date: &Expr) -> Expr {
        let Calendar { named, named_spans, pattern_kinds, .. } = &*self.calendar;
        let mut spans_by_date = HashMap::<_, Vec<_>>::new();
        for span in named_spans {
            spans_by_date.entry(span.dates.get(position).copied()).or_default().push(span);
        }
        // A text that is no date has no spans.
        let of_texts = self.date_texts.iter().map(|text| {
            let spans = spans_by_date.get(&parse_date(text)).into_iter().flatten();
            implies(equals_text(date, text), any(spans.map(|span| self.is_in(span))))
        });
        let is_named = self.date_texts.iter().map(|text| equals_text(date, text));
        let is_of_a_kind = pattern_kinds.iter().map(|(matches, weekdays)| {
            let tests = named.patterns.iter().zip(matches).map(|(pattern, does_match)| {
                let test = formula::like(date, pattern.clone());
                if *does_match { test } else { not(test) }
            });
            all(tests.chain([any(weekdays.iter().map(|day| clock.is_weekday(*day)))]))
        });
        let of_patterns = (!named.patterns.is_empty()).then(|| any(is_named.chain(is_of_a_kind)));
        all(of_texts.chain(of_patterns))
    }
}

fn equals_number(term: &Expr, number: i64) -> Expr {
    equal(term, &Expr::val(number))
}

fn instant_in(instant: &Expr, span: &TimeSpan) -> Expr {
    between(instant, span.seconds.start * 1000, span.seconds.end * 1000 - 1)
}
