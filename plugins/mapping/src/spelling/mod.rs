//! Text that has several spellings for one value, and the spelling that the stock canonicalizers choose for it.

mod limits;
mod timestamp;

use serde::{Deserialize, Serialize};

pub use self::limits::Limits;
use self::timestamp::Timestamp;
use crate::json::Decimal;

/// How many zeros may be appended to a fraction to make it fit a schema.
const MAX_PADDING: usize = 40;

/// One of the stock canonicalizers' options for text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Notation {
    Decimal,
    Timestamp,
    IgnoreCase,
}

impl Notation {
    pub const ALL: [Self; 3] = [Self::Decimal, Self::Timestamp, Self::IgnoreCase];

    /// Its key in `[canonicalizer_options]`.
    pub fn option(self) -> &'static str {
        match self {
            Self::Decimal => "decimal",
            Self::Timestamp => "timestamp",
            Self::IgnoreCase => "ignore_case",
        }
    }

    /// The standard spellings of the value that `text` stands for, in order of preference. They depend on the value
    /// alone, and no two values share one. Text that is not in this notation has none.
    pub fn spellings(self, text: &str) -> Box<dyn Iterator<Item = String>> {
        match self {
            Self::Decimal => Box::new(Decimal::parse_text(text).into_iter().flat_map(|amount| {
                (amount.places()..=amount.places() + MAX_PADDING).filter_map(move |places| amount.to_fixed(places))
            })),
            Self::Timestamp => Box::new(Timestamp::parse(text).into_iter().flat_map(|instant| {
                let forms = ["Z", "+00:00"].into_iter().flat_map(|utc| (0..=MAX_PADDING).map(move |it| (it, utc)));
                forms.map(move |(padding, utc)| instant.write(padding, utc))
            })),
            // Folding other letters would depend on a Unicode version and a language, and would merge `ß` with `ss`.
            Self::IgnoreCase => Box::new([text.to_ascii_lowercase(), text.to_ascii_uppercase()].into_iter()),
        }
    }

    /// The first standard spelling that `fits` the schema. Text that does not fit as it is has none, so that
    /// respelling never makes an invalid request valid.
    pub fn respell(self, text: &str, fits: impl Fn(&str) -> bool) -> Option<String> {
        fits(text).then(|| self.spellings(text).find(|spelling| spelling == text || fits(spelling)))?
    }
}
