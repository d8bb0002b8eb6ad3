//! Payment card numbers: an issuer's prefix and length, and Luhn's check digit.

use std::ops::Range;

use super::super::{byte_at, byte_before};
use super::digits::{self, DigitRun};
use super::{label, starts_word};

const MIN_DIGITS: usize = 12;
const MAX_DIGITS: usize = 19;
/// After one of these, a number counts whoever has issued it.
const LABELS: [&str; 6] = ["card", "cards", "cardnumber", "creditcard", "cc", "pan"];

/// The card number that starts with this group of digits.
#[inline]
pub(super) fn at(text: &[u8], first: Range<usize>) -> Option<Range<usize>> {
    let may_start = match first.len() {
        // A year is the commonest such group.
        4 => {
            (byte_at(text, first.start), byte_at(text, first.start + 1)) != (b'2', b'0')
                && separator(text, first.end).is_some()
        }
        MIN_DIGITS..=MAX_DIGITS => {
            let is_fraction =
                byte_before(text, first.start, 1) == b'.' && byte_before(text, first.start, 2).is_ascii_digit();
            let is_phone = byte_before(text, first.start, 1) == b'+' && starts_word(text, first.start - 1);
            !is_fraction && !is_phone
        }
        _ => false,
    };
    if may_start { longest(text, first) } else { None }
}

/// Two spaces count too. A phone number has no check digit to tell such groups from the columns of a table.
#[inline]
fn separator(text: &[u8], at: usize) -> Option<(u8, usize)> {
    match text.get(at..) {
        Some([b' ', b' ', b'0'..=b'9', ..]) => Some((b' ', at + 2)),
        _ => digits::separator(text, at),
    }
}

fn longest(text: &[u8], first: Range<usize>) -> Option<Range<usize>> {
    let run = DigitRun::joined_by(text, first.clone(), separator);
    let sign = run.groups().get(1).map(|second| second.sign).filter(|sign| first.len() == 4 && b" -.".contains(sign));
    let (mut number, mut count, mut found) = ([0; MAX_DIGITS], 0, None);
    for group in run.groups() {
        let is_part =
            count == 0 || (Some(group.sign) == sign && group.length <= 6 && (group.length > 3 || count >= MIN_DIGITS));
        let Some(room) = number.get_mut(count..count + group.length).filter(|_| is_part) else { break };
        room.copy_from_slice(text.get(group.end - group.length..group.end)?);
        count += group.length;
        let number = number.get(..count)?;
        let passes_luhn = count >= MIN_DIGITS && check_sum(number, |digit| digit * 2 % 10 + digit / 5) == 0;
        if passes_luhn && (is_issued(number) || label::stands_before(text, first.start, &LABELS)) {
            found = Some(first.start..group.end);
        }
    }
    found
}

/// The last digit of the sum of the digits, with every second one from the end weighed.
fn check_sum(number: &[u8], weigh: impl Fn(u32) -> u32) -> u32 {
    let digits = number.iter().rev().map(|digit| u32::from(digit - b'0')).enumerate();
    digits.map(|(place, digit)| if place % 2 == 1 { weigh(digit) } else { digit }).sum::<u32>() % 10
}

fn is_issued(number: &[u8]) -> bool {
    let prefix = number.iter().take(4).fold(0, |prefix, digit| prefix * 10 + u32::from(digit - b'0'));
    match (prefix, number.len()) {
        // Old Visa cards have the prefix and length of German article numbers, which have another check digit.
        (4000..=4999, 13) => check_sum(number, |digit| digit * 3) != 0,
        // Visa, Maestro, Discover, UnionPay, JCB and Mir.
        (4000..=4999, 16 | 19) | (6000..=6999 | 3500..=3599 | 2200..=2204, 16..=19) => true,
        // Mastercard, Maestro and RuPay.
        (2221..=2720 | 5000..=5899 | 8100..=8299, 16) => true,
        // American Express.
        (3400..=3499 | 3700..=3799, 15) => true,
        // Diners Club.
        (3000..=3059 | 3095 | 3600..=3699 | 3800..=3999, 14 | 16) => true,
        _ => false,
    }
}
