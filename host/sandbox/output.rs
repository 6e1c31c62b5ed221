//! What a plugin prints, for its author to read.

use std::collections::VecDeque;

pub const MAX_OUTPUT_BYTES: usize = 16 << 10;

/// Standard output and standard error together. It keeps their end, since that is where an exception's message is.
#[derive(Default)]
pub struct Output {
    bytes: VecDeque<u8>,
    is_cut: bool,
}

impl Output {
    pub fn write(&mut self, bytes: &[u8]) {
        let excess = (self.bytes.len() + bytes.len()).saturating_sub(MAX_OUTPUT_BYTES);
        let dropped = excess.min(self.bytes.len());
        self.bytes.drain(..dropped);
        self.bytes.extend(&bytes[excess - dropped..]);
        self.is_cut |= excess > 0;
    }

    pub fn append(&mut self, mut later: Self) {
        self.write(later.bytes.make_contiguous());
        self.is_cut |= later.is_cut;
    }

    /// `None` if nothing was printed.
    pub fn into_text(mut self) -> Option<String> {
        let text = String::from_utf8_lossy(self.bytes.make_contiguous());
        let note =
            if self.is_cut { format!("[only the last {} KiB]\n", MAX_OUTPUT_BYTES >> 10) } else { String::new() };
        (!text.is_empty()).then(|| note + text.trim_end_matches('\n'))
    }
}
