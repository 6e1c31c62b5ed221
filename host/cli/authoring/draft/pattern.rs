//! Rewrites the patterns that JavaScript and Java take into the stricter syntax that JSON Schema has.

use serde_json::Value;

use crate::release::schema::dialect::subschemas;

/// The ASCII classes that Java writes as `\p{Alnum}`, and Ruby as `[:alnum:]`.
const NAMED_CLASSES: [(&str, &str); 12] = [
    ("Alnum", "0-9A-Za-z"),
    ("Alpha", "A-Za-z"),
    ("ASCII", r"\x00-\x7F"),
    ("Blank", r" \t"),
    ("Digit", "0-9"),
    ("Graph", "!-~"),
    ("Lower", "a-z"),
    ("Print", " -~"),
    ("Punct", r"!-/:-@\[-`{-~"),
    ("Space", r" \t-\r"),
    ("Upper", "A-Z"),
    ("XDigit", "0-9A-Fa-f"),
];

fn named_class(name: &str) -> Option<&'static str> {
    NAMED_CLASSES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, members)| *members)
}

pub fn rewrite_all(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    if let Some(Value::String(pattern)) = keywords.get_mut("pattern") {
        *pattern = rewrite(pattern);
    }
    if let Some(Value::Object(schemas)) = keywords.get_mut("patternProperties") {
        *schemas = std::mem::take(schemas).into_iter().map(|(pattern, schema)| (rewrite(&pattern), schema)).collect();
    }
    subschemas(keywords).into_iter().for_each(rewrite_all);
}

fn rewrite(pattern: &str) -> String {
    // NestJS writes a whole literal, which as a pattern would match nothing.
    if let Some((inner, flags)) = pattern.strip_prefix("/^").and_then(|rest| rest.rsplit_once('/'))
        && flags.chars().all(|flag| "dgimsuvy".contains(flag))
    {
        let flags: String = flags.chars().filter(|flag| "ims".contains(*flag)).collect();
        return if flags.is_empty() { String::new() } else { format!("(?{flags})") } + &rewrite(&format!("^{inner}"));
    }
    let (mut written, mut rest, mut in_class, mut follows_set) = (String::new(), pattern, false, false);
    while let Some(first) = rest.chars().next() {
        let after = &rest[first.len_utf8()..];
        let (length, text) = match first {
            '\\' => escape(rest, in_class, written.ends_with('-')),
            '\0' => (1, r"\x00".into()),
            '[' if !in_class && after.starts_with("^]") => (3, r"[\s\S]".into()),
            '[' if in_class => {
                let name = after.strip_prefix(':').and_then(|rest| rest.split_once(":]")).map(|(name, _)| name);
                let class = name.and_then(|name| Some((name.len() + 4, named_class(name)?.into())));
                class.unwrap_or((1, r"\[".into()))
            }
            '-' if in_class && (follows_set || starts_with_set(after) || written.ends_with('-')) => (1, r"\-".into()),
            '~' if in_class && written.ends_with('~') => (1, r"\~".into()),
            '{' if !in_class && !starts_with_count(after) => (1, r"\{".into()),
            other => {
                in_class = other == '[' || (in_class && other != ']');
                (other.len_utf8(), other.into())
            }
        };
        follows_set = starts_with_set(rest);
        written += &text;
        rest = &rest[length..];
    }
    written
}

/// Such as `\w`, which cannot be the end of a range.
fn starts_with_set(text: &str) -> bool {
    text.strip_prefix('\\').is_some_and(|rest| rest.starts_with(['d', 'D', 's', 'S', 'w', 'W', 'p', 'P']))
}

fn starts_with_count(text: &str) -> bool {
    let is_count =
        |it: &str| it.starts_with(|c: char| c.is_ascii_digit()) && it.chars().all(|c| c.is_ascii_digit() || c == ',');
    text.split_once('}').is_some_and(|(count, _)| is_count(count))
}

/// How many bytes of `text` its first escape takes, and what stands for that.
fn escape(text: &str, in_class: bool, ends_range: bool) -> (usize, String) {
    let Some(letter) = text[1..].chars().next() else { return (1, r"\\".into()) };
    let length = 1 + letter.len_utf8();
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix(r"\u")?, 16).ok();
    let braced = text[length..].strip_prefix('{').and_then(|rest| rest.split_once('}')).map(|(inner, _)| inner);
    match (letter, braced) {
        ('p', Some(name)) if let Some(members) = named_class(name) => {
            (length + name.len() + 2, if in_class { members.into() } else { format!("[{members}]") })
        }
        ('p' | 'P' | 'u' | 'x', Some(inner)) => (length + inner.len() + 2, text[..length + inner.len() + 2].into()),
        ('u', _) if unit(0).is_some_and(|unit| (0xd800..0xe000).contains(&unit)) => {
            match char::decode_utf16([0, 6].into_iter().filter_map(unit)).next() {
                Some(Ok(pair)) => (12, pair.into()),
                // A range of surrogates is there for the characters that they make up.
                _ => (6, if ends_range { '\u{10ffff}' } else { '\u{10000}' }.into()),
            }
        }
        ('0', _) => (2, r"\x00".into()),
        ('b', _) if in_class => (2, r"\x08".into()),
        ('A', _) if !in_class => (2, "^".into()),
        ('z' | 'Z', _) if !in_class => (2, "$".into()),
        _ if "bBcdDfknpPrsStuvwWx123456789".contains(letter) => (length, text[..length].into()),
        _ if letter.is_ascii_punctuation() && !"<>_".contains(letter) => (length, text[..length].into()),
        _ => (length, letter.into()),
    }
}
