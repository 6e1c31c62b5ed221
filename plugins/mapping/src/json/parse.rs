//! A JSON reader that refuses whatever two parsers might read differently.
//!
//! `serde_json` cannot serve: it keeps the last of two equal keys, and with exact numbers turned on it takes an
//! object with one reserved key for a number.

use serde_json::map::Entry;
use serde_json::{Map, Value};

use super::Decimal;
use crate::Fault;

/// Bounds the recursion of everything that walks a document. A host may set a lower limit.
pub const MAX_DEPTH: usize = 256;

pub fn parse(bytes: &[u8]) -> Result<Value, Fault> {
    parse_to_depth(bytes, MAX_DEPTH)
}

/// Reads one JSON text, with at most `max_depth` arrays and objects inside one another.
pub fn parse_to_depth(bytes: &[u8], max_depth: usize) -> Result<Value, Fault> {
    let text = str::from_utf8(bytes)
        .map_err(|error| Fault::here(format!("the text is not UTF-8 at byte {}", error.valid_up_to())))?;
    let mut parser = Parser { text: text.strip_prefix('\u{feff}').unwrap_or(text), at: 0, max_depth };
    let value = parser.value(0)?;
    match parser.next_token() {
        None => Ok(value),
        Some(_) => Err(parser.malformed("the end of the text")),
    }
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    max_depth: usize,
}

impl Parser<'_> {
    fn rest(&self) -> &[u8] {
        &self.text.as_bytes()[self.at..]
    }

    fn next_token(&mut self) -> Option<u8> {
        while let [b' ' | b'\t' | b'\n' | b'\r', ..] = self.rest() {
            self.at += 1;
        }
        self.rest().first().copied()
    }

    fn eat(&mut self, token: u8) -> bool {
        let found = self.next_token() == Some(token);
        self.at += usize::from(found);
        found
    }

    fn eat_word(&mut self, word: &str) -> bool {
        let found = self.rest().starts_with(word.as_bytes());
        self.at += if found { word.len() } else { 0 };
        found
    }

    fn malformed(&self, expected: &str) -> Fault {
        let before = &self.text[..self.text.floor_char_boundary(self.at)];
        let line = before.matches('\n').count() + 1;
        let column = before.rsplit('\n').next().map_or(0, |line| line.chars().count()) + 1;
        Fault::here(format!("malformed JSON at line {line}, column {column}: expected {expected}"))
    }

    fn value(&mut self, depth: usize) -> Result<Value, Fault> {
        match self.next_token() {
            Some(b'{' | b'[') if depth >= self.max_depth => {
                Err(Fault::here(format!("the JSON is nested more than {} levels deep", self.max_depth)))
            }
            Some(b'{') => self.object(depth),
            Some(b'[') => self.array(depth),
            Some(b'"') => self.string().map(Value::String),
            Some(b'-' | b'0'..=b'9') => self.number(),
            _ if self.eat_word("true") => Ok(Value::Bool(true)),
            _ if self.eat_word("false") => Ok(Value::Bool(false)),
            _ if self.eat_word("null") => Ok(Value::Null),
            _ => Err(self.malformed("a value")),
        }
    }

    fn object(&mut self, depth: usize) -> Result<Value, Fault> {
        self.at += 1;
        let mut members = Map::new();
        while !self.eat(b'}') {
            if !members.is_empty() && !self.eat(b',') {
                return Err(self.malformed("`,` or `}`"));
            }
            if self.next_token() != Some(b'"') {
                return Err(self.malformed("a key in double quotes"));
            }
            let key = self.string()?;
            if !self.eat(b':') {
                return Err(self.malformed("`:`"));
            }
            let value = self.value(depth + 1).map_err(|fault| fault.within(&key))?;
            match members.entry(key) {
                Entry::Vacant(slot) => slot.insert(value),
                Entry::Occupied(slot) => return Err(Fault::here("this key is repeated").within(slot.key())),
            };
        }
        Ok(Value::Object(members))
    }

    fn array(&mut self, depth: usize) -> Result<Value, Fault> {
        self.at += 1;
        let mut elements = Vec::new();
        while !self.eat(b']') {
            if !elements.is_empty() && !self.eat(b',') {
                return Err(self.malformed("`,` or `]`"));
            }
            let element = self.value(depth + 1).map_err(|fault| fault.within(&elements.len().to_string()))?;
            elements.push(element);
        }
        Ok(Value::Array(elements))
    }

    fn number(&mut self) -> Result<Value, Fault> {
        let in_number = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
        let length = self.rest().iter().take_while(in_number).count();
        let text = &self.text[self.at..self.at + length];
        self.at += length;
        match text.parse::<u64>() {
            Ok(plain) if !text.starts_with('0') => Ok(plain.into()),
            _ => Decimal::parse(text).map(|number| number.to_value()).map_err(Fault::here),
        }
    }

    fn string(&mut self) -> Result<String, Fault> {
        self.at += 1;
        let mut string = String::new();
        loop {
            let plain = self.rest().iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | 0..0x20)).count();
            string.push_str(&self.text[self.at..self.at + plain]);
            self.at += plain;
            match self.rest().first() {
                Some(b'"') => {
                    self.at += 1;
                    return Ok(string);
                }
                Some(b'\\') => string.push(self.escape()?),
                Some(_) => return Err(self.malformed("an escape in place of this control character")),
                None => return Err(self.malformed("a closing quote")),
            }
        }
    }

    fn escape(&mut self) -> Result<char, Fault> {
        let simple = match self.rest().get(1) {
            Some(b'u') => return self.unicode_escape(),
            Some(&byte @ (b'"' | b'\\' | b'/')) => char::from(byte),
            Some(b'b') => '\u{8}',
            Some(b'f') => '\u{c}',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            _ => return Err(self.malformed("a valid escape")),
        };
        self.at += 2;
        Ok(simple)
    }

    fn unicode_escape(&mut self) -> Result<char, Fault> {
        let first = self.code_unit()?;
        let pairs = (0xd800..0xdc00).contains(&first) && self.rest().starts_with(b"\\u");
        let second = if pairs { Some(self.code_unit()?) } else { None };
        match char::decode_utf16([first].into_iter().chain(second)).next() {
            Some(Ok('\0')) => Err(Fault::here("a string may not hold \\u0000")),
            Some(Ok(character)) => Ok(character),
            _ => Err(Fault::here("a string may not hold a lone surrogate")),
        }
    }

    fn code_unit(&mut self) -> Result<u16, Fault> {
        let unit = (self.text.get(self.at + 2..self.at + 6))
            .filter(|hex| !hex.starts_with('+'))
            .and_then(|hex| u16::from_str_radix(hex, 16).ok())
            .ok_or_else(|| self.malformed("four hexadecimal digits after \\u"))?;
        self.at += 6;
        Ok(unit)
    }
}
