//! URL-encoded forms and query strings, by their decoded pairs.

use crate::fields::Fields;
use crate::hash::{Digest, Hasher};
use crate::omit::Omitted;

/// Returns `None` if there are too many pairs.
pub fn digest(text: &[u8], omitted: &Omitted) -> Option<Digest> {
    let pairs = text.split(|byte| *byte == b'&').filter(|pair| !pair.is_empty());
    let (count, longest) = pairs.clone().fold((0, 0), |(count, longest), pair| (count + 1, pair.len().max(longest)));
    let mut fields = Fields::with_capacity(count);
    let mut decoded = Vec::with_capacity(longest);
    for pair in pairs {
        let mut halves = pair.splitn(2, |byte| *byte == b'=');
        let mut hasher = Hasher::default();
        decoded.clear();
        hash_half(halves.next()?, &mut decoded, &mut hasher);
        let name_length = decoded.len();
        if omitted.has_field(&decoded) {
            continue;
        }
        // Rails reads `a` as nil and `a=` as empty text, so the two differ.
        if let Some(value) = halves.next() {
            hash_half(value, &mut decoded, &mut hasher);
        }
        fields.push(&decoded[..name_length], hasher.finish())?;
    }
    Some(fields.digest())
}

/// Hashes a name or a value, and appends what it decodes to. Some services refuse a stray `%` and others keep it, so
/// text that has one counts as it was sent.
fn hash_half(text: &[u8], decoded: &mut Vec<u8>, hasher: &mut Hasher) {
    let start = decoded.len();
    let mut is_malformed = false;
    let mut rest = text;
    while let [byte, later @ ..] = rest {
        rest = later;
        decoded.push(match byte {
            b'+' => b' ',
            b'%' if let Some(byte) = hex_byte(later) => {
                rest = &later[2..];
                byte
            }
            _ => {
                is_malformed |= *byte == b'%';
                *byte
            }
        });
    }
    hasher.item([u8::from(is_malformed)]).item(if is_malformed { text } else { &decoded[start..] });
}

fn hex_byte(text: &[u8]) -> Option<u8> {
    let digit = |index: usize| char::from(*text.get(index)?).to_digit(16);
    u8::try_from(digit(0)? * 16 + digit(1)?).ok()
}
