//! The fields of a form, in any order that cannot change what a service reads.
//!
//! Fields keep their order only within a group, which holds those that some service writes to one place:
//!
//! - The values of one name.
//! - A name and the names inside it, such as `a` and `a[x]`, of which the last wins in PHP.
//! - Everything in a list that has a `[]`. Rails starts a new element of `a[][x]=1&a[][y]=2` when a key repeats.
//! - Names that differ only in ASCII case, which ASP.NET ignores, or in `.`, a space and `_`, which PHP merges.

use crate::hash::{Digest, Hasher};

/// Bounds the memory for sorting. A form with more fields counts by its bytes.
const MAX_FIELDS: usize = 1 << 20;

/// Stands for `[` in a place. It sorts first, so the places inside a place come straight after it.
const OPEN: u8 = 0;

struct Field {
    place: Box<[u8]>,
    position: usize,
    digest: Digest,
}

pub struct Fields(Vec<Field>);

impl Fields {
    /// Takes all its room at once, since a vector that grows needs up to three times as much.
    pub fn with_capacity(count: usize) -> Self {
        Self(Vec::with_capacity(count.min(MAX_FIELDS)))
    }

    /// Adds a field, whose `digest` must cover its name too. Returns `None` if there are too many.
    pub fn push(&mut self, name: &[u8], digest: Digest) -> Option<()> {
        let position = self.0.len();
        (position < MAX_FIELDS).then(|| self.0.push(Field { place: place(name), position, digest }))
    }

    pub fn digest(mut self) -> Digest {
        self.0.sort_unstable_by(|a, b| a.place.cmp(&b.place));
        let mut hasher = Hasher::default();
        let mut rest = self.0.as_mut_slice();
        while let Some(outermost) = rest.first() {
            let is_inside =
                |field: &&Field| matches!(field.place.strip_prefix(&*outermost.place), Some([] | [OPEN, ..]));
            let (group, later) = rest.split_at_mut(rest.iter().take_while(is_inside).count());
            group.sort_unstable_by_key(|field| field.position);
            for field in group {
                hasher.item(field.digest);
            }
            rest = later;
        }
        hasher.finish()
    }
}

/// Where a field is written: its name, up to the first bracket that does not hold a key.
fn place(name: &[u8]) -> Box<[u8]> {
    let name = name.trim_ascii_start();
    let next_bracket = |text: &[u8]| text.iter().position(|byte| matches!(byte, b'[' | b']'));
    let mut end = next_bracket(name).unwrap_or(name.len());
    while let [b'[', rest @ ..] = &name[end..]
        && let Some(length) = next_bracket(rest)
        && rest[length] == b']'
        && !rest[..length].trim_ascii().is_empty()
    {
        end += length + 2;
    }
    let fold = |byte: &u8| match byte {
        b'[' => OPEN,
        b'.' | b' ' => b'_',
        _ => byte.to_ascii_lowercase(),
    };
    name[..end].iter().map(fold).collect()
}
