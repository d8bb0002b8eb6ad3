//! International bank account numbers: a country, its length, and the two check digits of ISO 13616.

use std::ops::Range;

use super::super::byte_at;
use super::{digits, is_escape_letter, starts_word};

/// Each country's code and the length of its IBANs, in order.
const COUNTRIES: &[u8] = b"\
    AD24AE23AL28AT20AZ28BA20BE16BG22BH22BI27BR29BY28CH21CR22CY28CZ24DE22DJ27DK18DO28EE20EG29ES24FI18FK18FO18FR27GB22\
    GE22GI23GL18GR27GT28HN28HR21HU28IE22IL23IQ23IS26IT27JO30KW30KZ20LB28LC32LI21LT20LU20LV21LY25MC27MD24ME22MK19MN20\
    MR27MT31MU30NI28NL18NO15OM23PK24PL28PS29PT25QA29RO24RS22RU33SA24SC31SD18SE24SI19SK24SM27SO23ST25SV28TL23TN24TR26\
    UA29VA22VG24XK20YE30";

/// The IBAN whose check digits start at this position.
#[inline]
pub(super) fn around(text: &[u8], check_digits: usize) -> Option<Range<usize>> {
    let start = check_digits.checked_sub(2)?;
    let follows_label = || text.get(start.wrapping_sub(4)..start).is_some_and(|it| it.eq_ignore_ascii_case(b"iban"));
    let may_start = byte_at(text, start).is_ascii_alphabetic()
        && ((starts_word(text, start) && !is_escape_letter(text, start)) || follows_label());
    if may_start { starting_at(text, start) } else { None }
}

fn starting_at(text: &[u8], start: usize) -> Option<Range<usize>> {
    let head = text.get(start..start + 4)?;
    let code = [byte_at(head, 0), byte_at(head, 1)].map(|letter| letter.to_ascii_uppercase());
    let (countries, _) = COUNTRIES.as_chunks::<4>();
    let position = countries.binary_search_by_key(&code, |[first, second, ..]| [*first, *second]).ok()?;
    let [.., tens, ones] = countries.get(position)?;
    let append = |rest: u32, character: u8| {
        let value = char::from(character).to_digit(36)?;
        Some((rest * if value < 10 { 10 } else { 100 } + value) % 97)
    };
    let (mut at, mut rest) = (start + 4, 0);
    for _ in 4..(tens - b'0') * 10 + (ones - b'0') {
        if let Some((b' ' | b'-', length)) = digits::sign_at(text, at) {
            at += length + usize::from(byte_at(text, at + length) == b' ');
        }
        rest = append(rest, byte_at(text, at))?;
        at += 1;
    }
    let is_valid = head.iter().copied().try_fold(rest, append)? == 1 && !byte_at(text, at).is_ascii_alphanumeric();
    is_valid.then_some(start..at)
}
