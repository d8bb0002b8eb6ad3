//! Payment card numbers: an issuer's prefix and length, and Luhn's check digit.

use std::ops::Range;

use super::super::{byte_at, byte_before};
use super::digits::{self, DigitRun};

const MAX_DIGITS: usize = 19;

/// The card number that starts with this group of digits.
#[inline]
pub(super) fn at(text: &[u8], first: Range<usize>) -> Option<Range<usize>> {
    let may_start = match first.len() {
        // A year is the commonest such group.
        4 => {
            (byte_at(text, first.start), byte_at(text, first.start + 1)) != (b'2', b'0')
                && digits::separator(text, first.end).is_some()
        }
        13..=MAX_DIGITS => {
            let is_fraction =
                byte_before(text, first.start, 1) == b'.' && byte_before(text, first.start, 2).is_ascii_digit();
            !is_fraction
        }
        _ => false,
    };
    if may_start { longest(text, first) } else { None }
}

fn longest(text: &[u8], first: Range<usize>) -> Option<Range<usize>> {
    let run = DigitRun::from(text, first.clone());
    let sign = run.groups().get(1).map(|second| second.sign).filter(|sign| first.len() == 4 && b" -.".contains(sign));
    let (mut number, mut count, mut found) = ([0; MAX_DIGITS], 0, None);
    for group in run.groups() {
        let is_part =
            count == 0 || (Some(group.sign) == sign && group.length <= 6 && (group.length > 3 || count >= 12));
        let Some(room) = number.get_mut(count..count + group.length).filter(|_| is_part) else { break };
        room.copy_from_slice(text.get(group.end - group.length..group.end)?);
        count += group.length;
        if is_card(number.get(..count)?) {
            found = Some(first.start..group.end);
        }
    }
    found
}

fn is_card(number: &[u8]) -> bool {
    let value = |digit: &u8| u32::from(digit - b'0');
    let prefix = number.iter().take(4).fold(0, |prefix, digit| prefix * 10 + value(digit));
    let weighed = |of_every_second: fn(u32) -> u32| {
        let digits = number.iter().rev().map(value).enumerate();
        digits.map(|(place, digit)| if place % 2 == 1 { of_every_second(digit) } else { digit }).sum::<u32>() % 10
    };
    let is_issued = match (prefix, number.len()) {
        // Old Visa cards have the prefix and length of German article numbers, which have another check digit.
        (4000..=4999, 13) => weighed(|digit| digit * 3) != 0,
        // Visa, Maestro, Discover, UnionPay, JCB and Mir.
        (4000..=4999, 16 | 19) | (6000..=6999 | 3528..=3589 | 2200..=2204, 16..=19) => true,
        // Mastercard, Maestro and RuPay.
        (2221..=2720 | 5000..=5899 | 8100..=8299, 16) => true,
        // American Express.
        (3400..=3499 | 3700..=3799, 15) => true,
        // Diners Club.
        (3000..=3059 | 3095 | 3600..=3699 | 3800..=3999, 14 | 16) => true,
        _ => false,
    };
    is_issued && weighed(|digit| digit * 2 % 10 + digit / 5) == 0
}
