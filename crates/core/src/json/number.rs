//! JSON numbers, read exactly.

/// A JSON number as it was written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Number(Box<str>);

/// A number as `digits` × 10^`exponent`, with no zero at either end of the digits. Zero has no digits.
struct DecimalParts {
    negative: bool,
    digits: String,
    exponent: i64,
}

impl Number {
    /// The text must be a number by JSON's grammar.
    pub(crate) fn from_valid(text: &str) -> Self {
        Self(text.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The number times 10^`places`, if that is a whole number that fits in 64 bits.
    pub fn scaled(&self, places: i64) -> Option<i64> {
        let DecimalParts { negative, digits, exponent } = self.parts()?;
        if digits.is_empty() {
            return Some(0);
        }
        let factor = 10i128.checked_pow(u32::try_from(exponent.checked_add(places)?).ok()?)?;
        let magnitude = digits.parse::<i128>().ok()?.checked_mul(factor)?;
        i64::try_from(if negative { -magnitude } else { magnitude }).ok()
    }

    pub fn is_whole(&self) -> bool {
        self.parts().is_some_and(|parts| parts.digits.is_empty() || parts.exponent >= 0)
    }

    /// One spelling for each value, in the style of RFC 8785 but never rounded: `5.0` and `5e0` are `5`.
    pub fn canonical(&self) -> String {
        let Some(DecimalParts { negative, digits, exponent }) = self.parts() else { return self.0.to_string() };
        if digits.is_empty() {
            return "0".to_owned();
        }
        let sign = if negative { "-" } else { "" };
        let point = exponent.saturating_add(digits.len() as i64);
        let zeros = |count: i64| "0".repeat(usize::try_from(count).unwrap_or(0));
        let split = |at: i64| usize::try_from(at).ok().and_then(|at| digits.split_at_checked(at)).unwrap_or_default();
        match point {
            1..=21 if exponent >= 0 => format!("{sign}{digits}{}", zeros(exponent)),
            1..=21 => format!("{sign}{}.{}", split(point).0, split(point).1),
            -5..=0 => format!("{sign}0.{}{digits}", zeros(-point)),
            _ if digits.len() == 1 => format!("{sign}{digits}e{:+}", point.saturating_sub(1)),
            _ => format!("{sign}{}.{}e{:+}", split(1).0, split(1).1, point.saturating_sub(1)),
        }
    }

    fn parts(&self) -> Option<DecimalParts> {
        let unsigned = self.0.trim_start_matches('-');
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = format!("{whole}{fraction}");
        let significant = all.trim_end_matches('0');
        let shift = (all.len() - significant.len()) as i64 - fraction.len() as i64;
        Some(DecimalParts {
            negative: self.0.starts_with('-'),
            digits: significant.trim_start_matches('0').to_owned(),
            exponent: exponent.parse::<i64>().ok()?.checked_add(shift)?,
        })
    }
}

impl From<&serde_json::Number> for Number {
    fn from(number: &serde_json::Number) -> Self {
        Self(number.to_string().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_exact_values_are_scaled() {
        let cases = [
            ("5.0", 0, Some(5)),
            ("1e3", 0, Some(1000)),
            ("-0.0", 0, Some(0)),
            ("5.5", 0, None),
            ("-9223372036854775808", 0, Some(i64::MIN)),
            ("9223372036854775808", 0, None),
            ("50.0001", 4, Some(500_001)),
            ("50.00001", 4, None),
            ("1e999999999999999999999", 0, None),
        ];
        for (text, places, scaled) in cases {
            assert_eq!(Number::from_valid(text).scaled(places), scaled, "{text}");
        }
    }

    #[test]
    fn equal_values_have_one_spelling() {
        let cases = [
            ("5.0", "5"),
            ("1E3", "1000"),
            ("0.50", "0.5"),
            ("-12.5e-1", "-1.25"),
            ("15e-9", "1.5e-8"),
            ("1e21", "1e+21"),
        ];
        for (text, canonical) in cases {
            assert_eq!(Number::from_valid(text).canonical(), canonical);
        }
    }
}
