//! RFC 3339 timestamps, moved to UTC.
//!
//! Date libraries round a long fraction and turn a leap second into its neighbour, either of which would merge two
//! instants. An offset is a whole number of minutes, so the seconds are carried over here as text.

const MINUTES_PER_DAY: i32 = 24 * 60;

pub struct Timestamp {
    date: Date,
    minute_of_day: i32,
    second: i32,
    /// Has no trailing zero.
    fraction: String,
}

#[derive(Clone, Copy)]
struct Date {
    year: i32,
    month: i32,
    day: i32,
}

impl Timestamp {
    /// A time without an offset is no instant, and is not read.
    pub fn parse(text: &str) -> Option<Self> {
        let [year, month, day] = fields(text.get(..10)?, '-', [4, 2, 2])?;
        let (time, rest) = text[10..].strip_prefix(['T', 't', ' '])?.split_at_checked(8)?;
        let [hour, minute, second] = fields(time, ':', [2, 2, 2])?;
        let (fraction, offset) = match rest.strip_prefix('.') {
            Some(rest) => rest.split_at(rest.find(|it: char| !it.is_ascii_digit()).filter(|length| *length > 0)?),
            None => ("", rest),
        };
        let date = Date { year, month, day };
        let is_date = (1..=12).contains(&month) && (1..=date.days_in_month()).contains(&day);
        (is_date && second <= 60).then_some(())?;
        let minutes = minutes(hour, minute)? - offset_minutes(offset)?;
        let date = match minutes {
            ..0 => date.previous(),
            MINUTES_PER_DAY.. => date.next(),
            _ => date,
        };
        (0..=9999).contains(&date.year).then(|| Self {
            date,
            minute_of_day: minutes.rem_euclid(MINUTES_PER_DAY),
            second,
            fraction: fraction.trim_end_matches('0').to_owned(),
        })
    }

    /// `padding` zeros follow the fraction, and `utc` is how the offset is spelled.
    pub fn write(&self, padding: usize, utc: &str) -> String {
        let Self { date: Date { year, month, day }, minute_of_day, second, fraction } = self;
        let (hour, minute, zeros) = (minute_of_day / 60, minute_of_day % 60, "0".repeat(padding));
        let point = if fraction.len() + padding > 0 { "." } else { "" };
        format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{point}{fraction}{zeros}{utc}")
    }
}

impl Date {
    fn days_in_month(self) -> i32 {
        match self.month {
            2 => 28 + i32::from(self.year % 4 == 0 && (self.year % 100 != 0 || self.year % 400 == 0)),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        }
    }

    fn next(self) -> Self {
        match self {
            _ if self.day < self.days_in_month() => Self { day: self.day + 1, ..self },
            Self { month: 12, year, .. } => Self { year: year + 1, month: 1, day: 1 },
            Self { month, .. } => Self { month: month + 1, day: 1, ..self },
        }
    }

    fn previous(self) -> Self {
        match self {
            Self { day: 2.., .. } => Self { day: self.day - 1, ..self },
            Self { month: 1, year, .. } => Self { year: year - 1, month: 12, day: 31 },
            Self { month, .. } => {
                let earlier = Self { month: month - 1, ..self };
                Self { day: earlier.days_in_month(), ..earlier }
            }
        }
    }
}

fn minutes(hour: i32, minute: i32) -> Option<i32> {
    (hour < 24 && minute < 60).then_some(hour * 60 + minute)
}

fn offset_minutes(text: &str) -> Option<i32> {
    if text.eq_ignore_ascii_case("z") {
        return Some(0);
    }
    let [hour, minute] = fields(text.strip_prefix(['+', '-'])?, ':', [2, 2])?;
    Some(minutes(hour, minute)? * if text.starts_with('-') { -1 } else { 1 })
}

/// Numbers of exactly these widths, with `separator` between them.
fn fields<const N: usize>(text: &str, separator: char, widths: [usize; N]) -> Option<[i32; N]> {
    let (mut parts, mut numbers) = (text.split(separator), [0; N]);
    for (number, width) in numbers.iter_mut().zip(widths) {
        let part = parts.next().filter(|part| part.len() == width && part.bytes().all(|it| it.is_ascii_digit()))?;
        *number = part.parse().ok()?;
    }
    parts.next().is_none().then_some(numbers)
}
