//! SHA-256 of bytes, and of lists of them.

use sha2::{Digest as _, Sha256};

pub type Digest = [u8; 32];

pub fn of(bytes: &[u8]) -> Digest {
    Sha256::digest(bytes).into()
}

/// Hashes a list. Each item follows its length, so no bytes can pass from one item to the next unnoticed.
#[derive(Default)]
pub struct Hasher(Sha256);

impl Hasher {
    pub fn item(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        self.0.update((bytes.len() as u64).to_be_bytes());
        self.0.update(bytes);
        self
    }

    pub fn finish(self) -> Digest {
        self.0.finalize().into()
    }
}
