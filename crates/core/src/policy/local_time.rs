//! `context.local`: the time on a clock in the config's `timezone`, and the dates that a rule can mean by it.

use std::collections::HashSet;

use jiff::Timestamp;
use jiff::civil::Date;

use crate::cedar::{Expr, Pattern, PatternElem, Value};
use crate::config::Timezone;

/// The values of `context.local.weekday`.
pub const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
/// No call is made in an earlier year.
pub const FIRST_YEAR: i16 = 2000;

pub(super) fn context_value(timezone: &Timezone, now: Timestamp) -> Value {
    let local = timezone.0.to_datetime(now);
    let members = [
        ("weekday", Value::from(WEEKDAYS.get(weekday_number(local.date())).copied().unwrap_or_default())),
        ("hour", i64::from(local.hour()).into()),
        ("minute", i64::from(local.minute()).into()),
        ("date", local.date().to_string().into()),
    ];
    Value::record(members, None)
}

/// The position of a date's weekday in `WEEKDAYS`.
pub fn weekday_number(date: Date) -> usize {
    date.weekday().to_monday_zero_offset().unsigned_abs().into()
}

/// The date for which `context.local.date` is exactly this text.
pub fn parse_date(text: &str) -> Option<Date> {
    text.parse().ok().filter(|date: &Date| date.to_string() == text)
}

/// `hour` for the expression `context.local.hour`, and so on.
pub fn local_member(expression: &Expr) -> Option<String> {
    match super::rules::context_value_path(expression)?.as_slice() {
        [local, member] if local == "local" => Some(member.to_string()),
        _ => None,
    }
}

/// Whether a pattern matches this date or any later one.
pub fn matches_a_date_from(pattern: &Pattern, first: Date) -> bool {
    let later_years = distinct_years(std::slice::from_ref(pattern), first.year() + 1..=Date::MAX.year());
    let rest_of_year = days_of(first.year()).filter(|date| *date >= first);
    rest_of_year.chain(later_years.flat_map(days_of)).any(|date| pattern.wildcard_match(&date.to_string()))
}

pub fn days_of(year: i16) -> impl Iterator<Item = Date> {
    let days = std::iter::successors(Date::new(year, 1, 1).ok(), |date| date.tomorrow().ok());
    days.take_while(move |date| date.year() == year)
}

/// The first year of each kind. In two years of one kind, each day has the same weekday and matches the same patterns.
pub fn distinct_years<Y: Iterator<Item = i16>>(patterns: &[Pattern], years: Y) -> impl Iterator<Item = i16> + use<Y> {
    // What a pattern makes of the rest of a date depends only on which of its beginnings match the year.
    let mut beginnings = HashSet::new();
    for pattern in patterns {
        let (mut elements, mut characters) = (Vec::new(), 0);
        for element in pattern.iter() {
            characters += usize::from(*element != PatternElem::Wildcard);
            if characters > 4 {
                break;
            }
            elements.push(*element);
            beginnings.insert(Pattern::from(elements.clone()));
        }
    }
    let (beginnings, mut kinds) = (Vec::from_iter(beginnings), HashSet::new());
    years.filter(move |year| {
        let Ok(first_day) = Date::new(*year, 1, 1) else { return false };
        let digits = format!("{year:04}");
        let matches: Vec<_> = beginnings.iter().map(|beginning| beginning.wildcard_match(&digits)).collect();
        kinds.insert((weekday_number(first_day), first_day.in_leap_year(), matches))
    })
}
