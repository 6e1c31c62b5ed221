//! Strings and numbers for a field: at its bounds, and of the kinds that careless code rounds, trims or folds.

use std::collections::HashMap;

use canonhost_mapping::json::Decimal;
use canonhost_mapping::schema::{Kinds, Node};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

/// Fixed, so that a release passes or fails the same way on every machine.
const SEED: u64 = 1;
const MAX_STRING_CHARACTERS: usize = 20_000;

const FORMATS: [(&str, &str); 11] = [
    ("date-time", r"20[0-9]{2}-0[1-9]-1[0-9]T1[0-9]:[0-5][0-9]:[0-5][0-9](\.[0-9]{3})?(Z|\+0[1-9]:00)"),
    ("date", "20[0-9]{2}-0[1-9]-1[0-9]"),
    ("time", "1[0-9]:[0-5][0-9]:[0-5][0-9]Z"),
    ("duration", "P[1-9]DT[1-9]H"),
    ("email", r"[A-Z][a-z]{4}@example\.com"),
    ("hostname", r"[a-z]{5}\.example"),
    ("ipv4", r"192\.0\.2\.[1-9][0-9]"),
    ("ipv6", "2001:db8::[1-9a-f]{4}"),
    ("uri", r"https://example\.com/[A-Za-z]{5}"),
    ("url", r"https://example\.com/[A-Za-z]{5}"),
    ("uuid", "[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-8[0-9a-f]{3}-[0-9a-f]{12}"),
];

const AWKWARD_NUMBERS: [&str; 12] =
    ["12.3456789", "1237", "0", "-1", "0.5", "1", "-20.05", "65537", "2147483648", "9007199254740993", "1e30", "-1e30"];

const AWKWARD_STRINGS: [&str; 7] = [" Ab é😀\"\\ ", "", "80", "007", "1.50", "true", "a,b;c|d/e"];

/// A keyword that counts something, combined over the subschemas that have it.
pub fn bound(nodes: &[&Node], keyword: &str, combine: fn(usize, usize) -> usize) -> Option<usize> {
    nodes.iter().filter_map(|node| node.keywords.get(keyword)?.as_f64()).map(|count| count as usize).reduce(combine)
}

fn keyword<'a>(nodes: &[&'a Node], name: &str) -> Option<&'a Value> {
    nodes.iter().find_map(|node| node.keywords.get(name))
}

pub struct Sampler {
    pub rng: ChaCha8Rng,
    patterns: HashMap<(String, u32), Option<rand_regex::Regex>>,
}

impl Sampler {
    pub fn new() -> Self {
        Self { rng: ChaCha8Rng::seed_from_u64(SEED), patterns: HashMap::new() }
    }

    /// One ordinary value.
    pub fn scalar(&mut self, nodes: &[&Node], kind: Kinds) -> Value {
        match kind {
            Kinds::BOOLEAN => self.rng.random_bool(0.5).into(),
            Kinds::STRING => self.string(nodes, 6).map(Value::from).or_else(|| given(nodes).next()).unwrap_or_default(),
            Kinds::NUMBER => {
                let ordinary = self.rng.random_range(2..100).to_string();
                numbers(nodes, &[&ordinary]).into_iter().next().unwrap_or_default()
            }
            _ => Value::Null,
        }
    }

    /// Values to try, ordered so that those most likely to expose a fault come first.
    pub fn scalars(&mut self, nodes: &[&Node], kind: Kinds) -> Vec<Value> {
        match kind {
            Kinds::BOOLEAN => vec![true.into(), false.into()],
            Kinds::NUMBER => numbers(nodes, &AWKWARD_NUMBERS),
            Kinds::STRING => {
                let is_free = keyword(nodes, "pattern").or(keyword(nodes, "format")).is_none();
                let awkward =
                    AWKWARD_STRINGS.iter().filter(|text| is_free && fits_length(nodes, text)).map(|&text| text.into());
                let longest = bound(nodes, "maxLength", usize::min).unwrap_or(300);
                let sized = [6, longest, 0, 12, 3].into_iter().filter_map(|length| self.string(nodes, length));
                awkward.chain(sized.map(Value::from)).chain(given(nodes)).collect()
            }
            _ => vec![Value::Null],
        }
    }

    fn string(&mut self, nodes: &[&Node], length: usize) -> Option<String> {
        let least = bound(nodes, "minLength", usize::max).unwrap_or(0);
        let length = length.max(least).min(bound(nodes, "maxLength", usize::min).unwrap_or(usize::MAX));
        let format = FORMATS.iter().find(|(name, _)| keyword(nodes, "format").is_some_and(|format| format == name));
        let pattern = keyword(nodes, "pattern").and_then(Value::as_str);
        let shaped = pattern.or(format.map(|(_, pattern)| *pattern)).and_then(|pattern| {
            (0..32)
                .filter_map(|_| self.matching(pattern, length.clamp(1, 64) as u32))
                .find(|text| fits_length(nodes, text))
        });
        shaped.or_else(|| {
            let letter = |index| char::from(self.rng.random_range(if index == 0 { b'A'..=b'Z' } else { b'a'..=b'z' }));
            (length <= MAX_STRING_CHARACTERS).then(|| (0..length).map(letter).collect())
        })
    }

    pub fn matching(&mut self, pattern: &str, most_repeats: u32) -> Option<String> {
        let compiled = self.patterns.entry((pattern.to_owned(), most_repeats)).or_insert_with(|| {
            let parser = || regex_syntax::ParserBuilder::new().unicode(false).utf8(false).build();
            let pattern = without_assertions(pattern);
            let hir = parser().parse(&pattern).ok().or_else(|| regex_syntax::parse(&pattern).ok())?;
            let compiled = rand_regex::Regex::with_hir(hir, most_repeats).ok()?;
            (compiled.capacity() <= MAX_STRING_CHARACTERS * 4).then_some(compiled)
        });
        let bytes: Vec<u8> = self.rng.sample(compiled.as_ref()?);
        // `.` and negated classes yield any byte at all, and a letter is the likeliest to fit them.
        let printable = |byte: &u8| char::from(if (b' '..=b'~').contains(byte) { *byte } else { b'a' + byte % 26 });
        let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains(char::is_control));
        Some(text.map_or_else(|| bytes.iter().map(printable).collect(), str::to_owned))
    }
}

fn given<'a>(nodes: &[&'a Node]) -> impl Iterator<Item = Value> + use<'a> {
    let examples = keyword(nodes, "examples").and_then(Value::as_array).into_iter().flatten();
    examples.chain(keyword(nodes, "default")).cloned()
}

fn fits_length(nodes: &[&Node], text: &str) -> bool {
    let (least, most) = (bound(nodes, "minLength", usize::max), bound(nodes, "maxLength", usize::min));
    (least.unwrap_or(0)..=most.unwrap_or(usize::MAX)).contains(&text.chars().count())
}

/// Drops anchors, word boundaries and look-arounds, which a generator cannot honour. Validation still does.
fn without_assertions(pattern: &str) -> String {
    let (mut kept, mut in_class, mut skipped_depth) = (String::new(), false, 0);
    let mut characters = pattern.char_indices();
    while let Some((at, character)) = characters.next() {
        let escaped = if character == '\\' { characters.next().map(|(_, escaped)| escaped) } else { None };
        let is_look_around = ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|opening| pattern[at..].starts_with(opening));
        in_class = character == '[' || (in_class && character != ']');
        match (character, escaped) {
            ('(', _) if !in_class && (is_look_around || skipped_depth > 0) => skipped_depth += 1,
            (')', _) if !in_class && skipped_depth > 0 => skipped_depth -= 1,
            ('^' | '$', _) | (_, Some('b' | 'B')) if !in_class => {}
            _ if skipped_depth > 0 => {}
            _ => kept.extend([character].into_iter().chain(escaped)),
        }
    }
    kept
}

/// Those of `wanted` that fit the field, and then values at and between its bounds.
fn numbers(nodes: &[&Node], wanted: &[&str]) -> Vec<Value> {
    let limit = |name| keyword(nodes, name).and_then(Decimal::of);
    let rough = |names: [&str; 2]| names.into_iter().find_map(|name| keyword(nodes, name)?.as_f64());
    let (low, high) = (rough(["minimum", "exclusiveMinimum"]), rough(["maximum", "exclusiveMaximum"]));
    let step = keyword(nodes, "multipleOf").and_then(Value::as_f64);
    let between = low.zip(high).map(|(low, high)| low + (high - low) * 0.37);
    let inside = [
        low.map(|low| low + step.unwrap_or(1.0)),
        high.map(|high| high - step.unwrap_or(1.0)),
        between,
        between.map(f64::round),
    ];

    let wanted = wanted.iter().filter_map(|text| Decimal::parse(text).ok());
    let inside = inside.into_iter().flatten().filter_map(|number| Decimal::parse(&format!("{number:.11e}")).ok());
    let on_step = |number: Decimal| match step {
        Some(step) => Decimal::parse(&format!("{:.11e}", (number.to_value().as_f64()? / step).round() * step)).ok(),
        None => Some(number),
    };
    let is_integer =
        |name: &Value| name == "integer" || name.as_array().is_some_and(|names| names.contains(&"integer".into()));
    let only_integers = nodes.iter().any(|node| node.keywords.get("type").is_some_and(is_integer));
    let fits = |number: &Decimal| {
        limit("minimum").is_none_or(|limit| *number >= limit)
            && limit("maximum").is_none_or(|limit| *number <= limit)
            && limit("exclusiveMinimum").is_none_or(|limit| *number > limit)
            && limit("exclusiveMaximum").is_none_or(|limit| *number < limit)
            && !(only_integers && number.to_value().as_f64().is_some_and(|number| number.fract() != 0.0))
    };
    let all = wanted.chain(limit("minimum")).chain(limit("maximum")).chain(inside);
    all.filter_map(on_step).filter(fits).map(|number| number.to_value()).collect()
}
