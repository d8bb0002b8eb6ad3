//! `context.local` as variables, and how they are tied to the calendar, to `context.now` and to an older `timezone`.

use std::sync::Arc;

use toolgate_core::cedar::Expr;
use toolgate_core::policy::local_time::{WEEKDAYS, parse_date, weekday_number};
use toolgate_core::policy::rules::RuleReads;

use super::facts::ComparedLiterals;
use super::value::Symbolic;
use super::variables::{VariableKey, Variables, View};
use super::{SideModel, SymbolicCall};
use crate::condition;
use crate::solver::calendar::{Calendar, FIRST_SECOND, NamedTimes, TimeSpan};
use crate::solver::formula::{self, all, any, between, equal, equals_text, extension, implies, not, yes};

const MINUTE_MILLISECONDS: i64 = 60_000;
const DAY_MINUTES: i64 = 24 * 60;
/// Later than any time that the gateway's clock can show.
const LAST_MILLISECOND: i64 = 253_402_300_800_000;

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

    fn minute_of_day(&self) -> Expr {
        self.number("minute of the day")
    }

    /// Absent when no rule reads it.
    fn date(&self) -> Option<Expr> {
        self.variables.used(&VariableKey::Local("date", self.view))
    }

    fn is_read(&self) -> bool {
        self.variables.all().iter().any(|(key, _)| matches!(key, VariableKey::Local(_, view) if *view == self.view))
    }

    /// The bounds come first, so that nothing after them can overflow.
    fn facts(&self) -> Expr {
        let (hour, minute, of_day) = (self.number("hour"), self.number("minute"), self.minute_of_day());
        let bounds = [(&self.number("weekday"), 6), (&hour, 23), (&minute, 59), (&of_day, DAY_MINUTES - 1)];
        let bounds = bounds.map(|(term, most)| between(term, 0, most));
        all(bounds.into_iter().chain([equal(&of_day, &Expr::add(Expr::mul(hour, Expr::val(60)), minute))]))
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
    /// `context.now.toTime()`, if the formula has it.
    utc_time: Option<Expr>,
}

impl SymbolicCall<'_> {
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
        let utc_time = parts().find(|part| condition::only_operand_of("toTime", part) == now.as_ref()).cloned();
        Some(LocalTimeModel { variables, clocks, calendar: self.new.calendar_for(named), date_texts, utc_time })
    }
}

impl LocalTimeModel<'_> {
    pub(super) fn facts(&self) -> Expr {
        let mut facts: Vec<_> = self.clocks.iter().map(ZoneClock::facts).collect();
        let (instant, day_start) = (self.instant(), self.day_start());
        facts.extend([
            between(&instant, FIRST_SECOND * 1000, LAST_MILLISECOND),
            between(&day_start, 0, LAST_MILLISECOND),
            between(&self.milliseconds_in_minute(), 0, MINUTE_MILLISECONDS - 1),
            self.facts_of_offsets(),
        ]);
        for (position, clock) in self.clocks.iter().enumerate() {
            facts.extend(clock.date().map(|date| self.facts_of_date(clock, position, &date)));
        }
        if self.variables.used(&VariableKey::Now).is_some() {
            facts.extend(self.calendar.named_spans.iter().map(|span| {
                implies(between(&instant, span.seconds.start * 1000, span.seconds.end * 1000 - 1), self.is_in(span))
            }));
        }
        all(facts)
    }

    /// A time in a real span. Any other choice would not replay.
    pub(super) fn is_real(&self) -> Expr {
        any(self.calendar.sample_spans.iter().chain(&self.calendar.named_spans).map(|span| self.is_in(span)))
    }

    /// Times that read well.
    pub(super) fn round_times(&self) -> [Expr; 2] {
        [equals_number(&self.milliseconds_in_minute(), 0), equals_number(&self.own().number("minute"), 0)]
    }

    fn own(&self) -> ZoneClock<'_> {
        ZoneClock { variables: self.variables, view: View::Shared }
    }

    fn instant(&self) -> Expr {
        self.variables.of_type(VariableKey::Instant, "Long")
    }

    /// See `TimeSpan::day_start`.
    fn day_start(&self) -> Expr {
        self.own().number("start of the day")
    }

    fn own_milliseconds(&self) -> Expr {
        Expr::mul(self.own().minute_of_day(), Expr::val(MINUTE_MILLISECONDS))
    }

    fn milliseconds_in_minute(&self) -> Expr {
        Expr::sub(Expr::sub(self.instant(), self.day_start()), self.own_milliseconds())
    }

    fn has_offsets(&self, offsets: [i64; 2]) -> Expr {
        all(self.clocks.iter().zip(offsets).map(|(clock, offset)| equals_number(&clock.number("offset"), offset)))
    }

    fn is_in(&self, span: &TimeSpan) -> Expr {
        let minutes = span.minutes();
        let mut tests = vec![
            equals_number(&self.day_start(), span.day_start() * 1000),
            between(&self.own().minute_of_day(), minutes.start, minutes.end - 1),
            self.has_offsets(span.offsets),
        ];
        for (clock, date) in self.clocks.iter().zip(span.dates) {
            tests.push(clock.is_weekday(weekday_number(date)));
            tests.extend(clock.date().map(|term| equals_text(&term, &date.to_string())));
        }
        all(tests)
    }

    /// The zones have one of their pairs of offsets, and the other clocks differ from the new side's by those.
    fn facts_of_offsets(&self) -> Expr {
        any(self.calendar.offsets.iter().map(|offsets @ [own, old]| {
            let of_old = self.clocks.get(1).map_or_else(yes, |clock| self.is_ahead(clock, old - own));
            let of_utc = self.utc_time.clone().map_or_else(yes, |time| {
                let ahead = Expr::sub(extension("toMilliseconds", vec![time]), self.own_milliseconds());
                let starts = (-1..=1).map(|days| (days * DAY_MINUTES - own) * MINUTE_MILLISECONDS);
                any(starts.map(|start| between(&ahead, start, start + MINUTE_MILLISECONDS - 1)))
            });
            all([self.has_offsets(*offsets), of_old, of_utc])
        }))
    }

    /// Whether a clock is this many minutes ahead of the new side's. Two zones can be up to two dates apart.
    fn is_ahead(&self, clock: &ZoneClock<'_>, minutes: i64) -> Expr {
        let own = self.own();
        let minutes_ahead = Expr::sub(clock.minute_of_day(), own.minute_of_day());
        let weekdays_ahead = Expr::sub(clock.number("weekday"), own.number("weekday"));
        let is_same_date = clock.date().zip(own.date()).map(|(theirs, ours)| equal(&theirs, &ours));
        let possible = (-2..=2).filter(|days| (minutes - days * DAY_MINUTES).abs() < DAY_MINUTES);
        any(possible.map(|days| {
            all([
                equals_number(&minutes_ahead, minutes - days * DAY_MINUTES),
                any([days - 7, days, days + 7].map(|days| equals_number(&weekdays_ahead, days))),
                is_same_date.clone().map_or_else(yes, |is_same| if days == 0 { is_same } else { not(is_same) }),
            ])
        }))
    }

    fn facts_of_date(&self, clock: &ZoneClock<'_>, position: usize, date: &Expr) -> Expr {
        let Calendar { named, named_spans, pattern_kinds, .. } = &*self.calendar;
        let mut spans_by_date = std::collections::HashMap::<_, Vec<_>>::new();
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
