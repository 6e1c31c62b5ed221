//! How much memory a JSON text takes once it is parsed. That can be over a hundred times its bytes, so the limit on a
//! body's bytes does not bound it.

use crate::protocol::{Code, Problem};

const MAX_OBJECTS: usize = 250_000;
const MAX_VALUES: usize = 1_000_000;

/// No shorter text can pass either limit.
const MIN_COUNTED_BYTES: usize = 2 * MAX_OBJECTS;

/// The node of a `BTreeMap`, and a `Value` with a small allocation and the spare room of its list.
const OBJECT_BYTES: usize = 640;
const VALUE_BYTES: usize = 80;

#[derive(Default)]
pub struct ParsedSize {
    /// Those that are not empty.
    objects: usize,
    values: usize,
    text_bytes: usize,
}

impl ParsedSize {
    /// The text need not be JSON, and then the counts mean little.
    pub fn of(text: &[u8]) -> Self {
        let mut size = Self { text_bytes: text.len(), ..Self::default() };
        let (mut bytes, mut is_first_member) = (text.iter(), false);
        while let Some(byte) = bytes.next() {
            match byte {
                b'"' => {
                    size.objects += usize::from(std::mem::take(&mut is_first_member));
                    while bytes.find(|byte| matches!(byte, b'"' | b'\\')) == Some(&b'\\') {
                        bytes.next();
                    }
                }
                b'{' | b'[' | b',' => (size.values, is_first_member) = (size.values + 1, *byte == b'{'),
                b'}' => size.values -= usize::from(std::mem::take(&mut is_first_member)),
                _ => {}
            }
        }
        size
    }

    pub fn memory_bytes(&self) -> usize {
        self.objects * OBJECT_BYTES + self.values * VALUE_BYTES + self.text_bytes
    }

    pub fn check(text: &[u8]) -> Result<(), Problem> {
        let size = if text.len() < MIN_COUNTED_BYTES { Self::default() } else { Self::of(text) };
        match size.objects <= MAX_OBJECTS && size.values <= MAX_VALUES {
            true => Ok(()),
            false => Err(Problem::new(
                Code::TooLarge,
                format!(
                    "Send at most {MAX_VALUES} values and {MAX_OBJECTS} objects, counting the defaults that are filled in."
                ),
            )),
        }
    }
}
