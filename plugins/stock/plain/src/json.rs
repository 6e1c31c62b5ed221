//! JSON by value, without building a tree.
//!
//! Each value is rewritten into one buffer, in a spelling that no other value has:
//!
//! | Value | Spelling |
//! |---|---|
//! | String | `"`, its UTF-8 without escapes, and [`END_OF_TEXT`] |
//! | Number | Its sign, its significant digits and any power of ten: `105e-1` |
//! | Array | `[`, each element with a comma after it, and `]` |
//! | Object | `{`, each key and value in the order of the keys with a comma after them, and `}` |
//!
//! A long object, or the long start of an array, is replaced by `#` and its hash. That keeps the buffer short, and
//! keeps sorting from copying the same bytes again at every level.

use sha2::{Digest as _, Sha256};

use crate::hash::{self, Digest};
use crate::omit::Omitted;

/// Bounds the recursion. Deeper JSON counts by its bytes.
const MAX_DEPTH: usize = 256;
const MAX_UNHASHED_OBJECT_BYTES: usize = 256;
const MAX_UNHASHED_ARRAY_BYTES: usize = 4096;

/// Ends a string or a key. UTF-8 never has this byte.
const END_OF_TEXT: u8 = 0xff;
/// Ends a member of an object that is still open. UTF-8 never has this byte either.
const END_OF_MEMBER: u8 = 0xfe;

/// Returns `None` for JSON that is malformed or too deep, or that two services might read differently.
pub fn digest(bytes: &[u8], omitted: &Omitted) -> Option<Digest> {
    let text = str::from_utf8(bytes).ok()?;
    // Neither vector outgrows this room, which matters because growing needs up to three times as much. The value that
    // grows most is `1.5,`, by half, and the shortest member is `"":1,`.
    let mut reader = Reader {
        rest: text.strip_prefix('\u{feff}').unwrap_or(text).as_bytes(),
        output: Vec::with_capacity(bytes.len() + bytes.len() / 2 + MAX_UNHASHED_OBJECT_BYTES + MAX_DEPTH),
        members: Vec::with_capacity(memchr::memchr_iter(b':', bytes).count().min(bytes.len() / 5 + MAX_DEPTH)),
    };
    reader.value(0, &omitted.pointers())?;
    reader.peek_token().is_none().then(|| hash::of(&reader.output))
}

/// What remains of each omitted pointer that leads through the current value.
type Pointers<'a> = [&'a [String]];

struct Reader<'a> {
    rest: &'a [u8],
    output: Vec<u8>,
    /// Where in `output` each member of each open object starts.
    members: Vec<usize>,
}

impl<'a> Reader<'a> {
    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let (taken, rest) = self.rest.split_at(self.rest.iter().take_while(|byte| wanted(**byte)).count());
        self.rest = rest;
        taken
    }

    fn eat(&mut self, text: &[u8]) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn peek_token(&mut self) -> Option<u8> {
        self.take_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r'));
        self.rest.first().copied()
    }

    fn eat_token(&mut self, token: u8) -> bool {
        self.peek_token() == Some(token) && self.eat(&[token])
    }

    fn expect(&mut self, token: u8) -> Option<()> {
        self.eat_token(token).then_some(())
    }

    fn value(&mut self, depth: usize, omitted: &Pointers<'_>) -> Option<()> {
        match self.peek_token()? {
            b'{' | b'[' if depth == MAX_DEPTH => None,
            b'{' => self.object(depth, omitted),
            b'[' => self.array(depth, omitted),
            b'"' => {
                self.output.push(b'"');
                self.text()
            }
            b'-' | b'0'..=b'9' => self.number(),
            _ => {
                let word = ["true", "false", "null"].into_iter().find(|word| self.eat(word.as_bytes()))?;
                self.output.extend_from_slice(word.as_bytes());
                Some(())
            }
        }
    }

    fn array(&mut self, depth: usize, omitted: &Pointers<'_>) -> Option<()> {
        self.expect(b'[')?;
        self.output.push(b'[');
        let start = self.output.len();
        let mut index = 0_usize;
        while !self.eat_token(b']') {
            if index > 0 {
                self.expect(b',')?;
            }
            let inside = if omitted.is_empty() { Vec::new() } else { descend(omitted, index.to_string().as_bytes()) };
            self.value(depth + 1, &inside)?;
            self.output.push(b',');
            if self.output.len() - start > MAX_UNHASHED_ARRAY_BYTES {
                // The hash covers the bracket, so it is never that of an object.
                self.replace_with_hash(start, hash::of(&self.output[start - 1..]));
            }
            index += 1;
        }
        self.output.push(b']');
        Some(())
    }

    fn object(&mut self, depth: usize, omitted: &Pointers<'_>) -> Option<()> {
        self.expect(b'{')?;
        let (start, first_member) = (self.output.len(), self.members.len());
        while !self.eat_token(b'}') {
            if self.members.len() > first_member {
                self.expect(b',')?;
            }
            let key_start = self.output.len();
            self.text()?;
            self.expect(b':')?;
            self.members.push(key_start);
            let value_start = self.output.len();
            let inside = descend(omitted, &self.output[key_start..value_start - 1]);
            self.value(depth + 1, &inside)?;
            if inside.iter().any(|rest| rest.is_empty()) {
                // The key stays until the object closes, so that a repetition of it is noticed.
                self.output.truncate(value_start);
            }
            self.output.push(END_OF_MEMBER);
        }
        self.close_object(start, first_member)
    }

    /// Puts an object's members in order. Returns `None` if a key is repeated.
    // Inlining this would add its hasher to every level of the recursion.
    #[inline(never)]
    fn close_object(&mut self, start: usize, first_member: usize) -> Option<()> {
        let (output, members) = (&self.output, &mut self.members[first_member..]);
        let compare_keys = |a: &usize, b: &usize| {
            let deciding = output[*a..].iter().zip(&output[*b..]).find(|(a, b)| a != b || **a == END_OF_TEXT);
            deciding.map_or(std::cmp::Ordering::Equal, |(a, b)| a.cmp(b))
        };
        members.sort_unstable_by(compare_keys);
        if members.windows(2).any(|pair| compare_keys(&pair[0], &pair[1]).is_eq()) {
            return None;
        }

        let is_omitted = |member: &[u8]| memchr::memchr(END_OF_TEXT, member) == Some(member.len() - 1);
        let kept = (members.iter())
            .filter_map(|&start| Some(&output[start..start + memchr::memchr(END_OF_MEMBER, &output[start..])?]))
            .filter(|member| !is_omitted(member));
        // Each key follows a quote, so a key that starts with `}` is not taken for the end of the object.
        let pieces = [&b"{"[..]].into_iter().chain(kept.flat_map(|member| [b"\"", member, b","])).chain([&b"}"[..]]);
        if pieces.clone().map(<[u8]>::len).sum::<usize>() > MAX_UNHASHED_OBJECT_BYTES {
            let digest = pieces.fold(Sha256::new(), Sha256::chain_update).finalize().into();
            self.replace_with_hash(start, digest);
        } else {
            let mut sorted = Vec::with_capacity(MAX_UNHASHED_OBJECT_BYTES);
            pieces.for_each(|piece| sorted.extend_from_slice(piece));
            self.output.truncate(start);
            self.output.extend_from_slice(&sorted);
        }
        self.members.truncate(first_member);
        Some(())
    }

    /// Writes the hash in hexadecimal, since its own bytes could be taken for [`END_OF_MEMBER`].
    fn replace_with_hash(&mut self, start: usize, digest: Digest) {
        self.output.truncate(start);
        self.output.push(b'#');
        self.output.extend_from_slice(hex::encode(digest).as_bytes());
    }

    fn digits(&mut self) -> Option<&'a [u8]> {
        Some(self.take_while(|byte| byte.is_ascii_digit())).filter(|digits| !digits.is_empty())
    }

    fn number(&mut self) -> Option<()> {
        let is_negative = self.eat(b"-");
        let whole = self.digits().filter(|digits| !matches!(digits, [b'0', _, ..]))?;
        let fraction = if self.eat(b".") { self.digits()? } else { &[] };
        let has_exponent = self.eat(b"e") || self.eat(b"E");
        let exponent_sign = if has_exponent && !self.eat(b"+") && self.eat(b"-") { -1 } else { 1 };
        let exponent = if has_exponent { self.digits()? } else { b"0" };

        let digits = || whole.iter().chain(fraction);
        let leading_zeros = digits().take_while(|digit| **digit == b'0').count();
        let length = whole.len() + fraction.len();
        if leading_zeros == length {
            self.output.push(b'0');
            return Some(());
        }
        let trailing_zeros = digits().rev().take_while(|digit| **digit == b'0').count();
        if is_negative {
            self.output.push(b'-');
        }
        self.output.extend(digits().take(length - trailing_zeros).skip(leading_zeros));
        // A number whose exponent does not fit in 64 bits makes the body count by its bytes.
        let exponent = exponent_sign * str::from_utf8(exponent).ok()?.parse::<i64>().ok()?;
        let exponent = exponent.checked_add(trailing_zeros as i64 - fraction.len() as i64)?;
        if exponent != 0 {
            self.output.push(b'e');
            self.output.extend_from_slice(exponent.to_string().as_bytes());
        }
        Some(())
    }

    /// Reads a string or a key.
    fn text(&mut self) -> Option<()> {
        self.expect(b'"')?;
        loop {
            let unescaped = self.take_while(|byte| !matches!(byte, b'"' | b'\\' | 0..0x20));
            self.output.extend_from_slice(unescaped);
            if self.eat(b"\"") {
                self.output.push(END_OF_TEXT);
                return Some(());
            }
            let character = self.escape()?;
            self.output.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }

    fn escape(&mut self) -> Option<char> {
        let [b'\\', letter, rest @ ..] = self.rest else { return None };
        self.rest = rest;
        match letter {
            b'"' | b'\\' | b'/' => Some(char::from(*letter)),
            b'b' => Some('\u{8}'),
            b'f' => Some('\u{c}'),
            b'n' => Some('\n'),
            b'r' => Some('\r'),
            b't' => Some('\t'),
            b'u' => {
                let first = self.code_unit()?;
                let is_pair = (0xd800..0xdc00).contains(&first) && self.eat(b"\\u");
                let second = if is_pair { Some(self.code_unit()?) } else { None };
                char::decode_utf16([first].into_iter().chain(second)).next()?.ok()
            }
            _ => None,
        }
    }

    fn code_unit(&mut self) -> Option<u16> {
        let (digits, rest) = self.rest.split_at_checked(4)?;
        self.rest = rest;
        let mut bytes = [0; 2];
        hex::decode_to_slice(digits, &mut bytes).ok()?;
        Some(u16::from_be_bytes(bytes))
    }
}

/// What remains of the pointers that lead through `key`.
fn descend<'a>(pointers: &Pointers<'a>, key: &[u8]) -> Vec<&'a [String]> {
    let split = pointers.iter().filter_map(|pointer| pointer.split_first());
    split.filter(|(first, _)| first.as_bytes() == key).map(|(_, rest)| rest).collect()
}
