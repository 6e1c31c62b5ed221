//! Numbers of any precision, and their one spelling.

use std::cmp::Ordering;
use std::fmt;

use serde_json::Value;

/// Past these a number is refused, so that a few bytes of input cannot demand a huge calculation downstream.
const MAX_DIGITS: usize = 1000;
const MAX_EXPONENT: i64 = 1000;

/// The number `0.digits × 10^point`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decimal {
    negative: bool,
    /// Has no leading or trailing zero, and is empty for zero.
    digits: String,
    point: i64,
}

impl Decimal {
    /// Reads a JSON number.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let all_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
        let well_formed = all_digits(whole)
            && (whole == "0" || !whole.starts_with('0'))
            && all_digits(fraction)
            && all_digits(exponent.strip_prefix(['+', '-']).unwrap_or(exponent));
        if !well_formed {
            return Err("this is not a JSON number");
        }
        let written = [whole, fraction].concat();
        let significant = written.trim_start_matches('0');
        let digits = significant.trim_end_matches('0');
        if digits.is_empty() {
            return Ok(Self { negative: false, digits: String::new(), point: 0 });
        }
        if digits.len() > MAX_DIGITS {
            return Err("a number may have at most 1000 significant digits");
        }
        let point = significant.len() as i64 - fraction.len() as i64;
        Self { negative: text.starts_with('-'), digits: digits.to_owned(), point }
            .scaled(exponent.parse().unwrap_or(i64::MAX))
    }

    /// Reads an amount that is written as text: digits, with an optional sign and an optional point.
    pub fn parse_text(text: &str) -> Result<Self, &'static str> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        if whole.len() + fraction.len() == 0 || !whole.bytes().chain(fraction.bytes()).all(|it| it.is_ascii_digit()) {
            return Err("this is not decimal text, such as \"10.50\"");
        }
        let sign = if text.starts_with('-') { "-" } else { "" };
        Self::parse(&format!("{sign}{:0>1}.{fraction}0", whole.trim_start_matches('0')))
    }

    /// Reads a JSON number or decimal text.
    pub fn parse_any(text: &str) -> Option<Self> {
        Self::parse(text).or_else(|_| Self::parse_text(text)).ok()
    }

    pub fn of(value: &Value) -> Option<Self> {
        Self::parse(value.as_number()?.as_str()).ok()
    }

    /// Multiplies by `10^exponent`.
    pub fn scaled(mut self, exponent: i64) -> Result<Self, &'static str> {
        if !self.digits.is_empty() {
            self.point = self.point.saturating_add(exponent);
        }
        if (1 - MAX_EXPONENT..=1 + MAX_EXPONENT).contains(&self.point) {
            Ok(self)
        } else {
            Err("a number's exponent must lie between -1000 and 1000")
        }
    }

    /// The `n` for which this is `10^n`.
    pub fn power_of_ten(&self) -> Option<i64> {
        (!self.negative && self.digits == "1").then_some(self.point - 1)
    }

    /// How many digits it needs after the point.
    pub fn places(&self) -> usize {
        usize::try_from(self.digits.len() as i64 - self.point).unwrap_or(0)
    }

    /// Its text with exactly `places` digits after the point and no exponent, unless that would round it.
    pub fn to_fixed(&self, places: usize) -> Option<String> {
        let zeros = usize::try_from(self.point + places as i64 - self.digits.len() as i64).ok()?;
        let digits = format!("{:0>1$}", self.digits.clone() + &"0".repeat(zeros), places + 1);
        let (whole, fraction) = digits.split_at(digits.len() - places);
        let (sign, point) = (if self.negative { "-" } else { "" }, if places > 0 { "." } else { "" });
        Some([sign, whole, point, fraction].concat())
    }

    pub fn to_value(&self) -> Value {
        self.to_string().parse().map_or(Value::Null, Value::Number)
    }
}

/// The layout of RFC 8785, with every significant digit kept.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { negative, digits, point } = self;
        if digits.is_empty() {
            return f.write_str("0");
        }
        if *negative {
            f.write_str("-")?;
        }
        let distance = point.unsigned_abs() as usize;
        match point {
            1..=21 if digits.len() <= distance => write!(f, "{digits:0<distance$}"),
            1..=21 => write!(f, "{}.{}", &digits[..distance], &digits[distance..]),
            -5..=0 => write!(f, "0.{}{digits}", "0".repeat(distance)),
            _ if digits.len() == 1 => write!(f, "{digits}e{:+}", point - 1),
            _ => write!(f, "{}.{}e{:+}", &digits[..1], &digits[1..], point - 1),
        }
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        let size = |number: &Self| (!number.digits.is_empty(), number.point);
        let magnitude = size(self).cmp(&size(other)).then_with(|| self.digits.cmp(&other.digits));
        other.negative.cmp(&self.negative).then(if self.negative { magnitude.reverse() } else { magnitude })
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
