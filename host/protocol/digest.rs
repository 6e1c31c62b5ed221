//! Hashes, and the optional keys that hide guessable requests behind them.

use std::fmt;

use hmac::{KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Digest(
    #[serde(with = "hex")]
    #[schemars(with = "String")]
    Vec<u8>,
);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Algorithm::Sha256.hash(bytes.as_ref())
    }

    /// Each part is hashed behind its length, so that no two lists of parts run together.
    pub fn of_parts<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update((part.len() as u64).to_be_bytes());
            hasher.update(part);
        }
        hasher.into()
    }

    /// The first 128 bits, which are enough where a hash is only compared with one other.
    #[must_use]
    pub fn shortened(mut self) -> Self {
        self.0.truncate(16);
        self
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl From<Sha256> for Digest {
    fn from(hasher: Sha256) -> Self {
        Self(hasher.finalize().to_vec())
    }
}

impl From<Vec<u8>> for Digest {
    fn from(stored: Vec<u8>) -> Self {
        Self(stored)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(&self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Only a release that verifies imported records may use another than SHA-256.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Algorithm {
    #[default]
    Sha256,
    Sha1,
    Md5,
}

impl Algorithm {
    pub fn length_bytes(self) -> usize {
        self.hash(b"").0.len()
    }

    pub fn hash(self, bytes: &[u8]) -> Digest {
        Digest(match self {
            Self::Sha256 => Sha256::digest(bytes).to_vec(),
            Self::Sha1 => sha1::Sha1::digest(bytes).to_vec(),
            Self::Md5 => md5::Md5::digest(bytes).to_vec(),
        })
    }
}

/// Keys for the hashes in the ledger. The first seals new records, and the rest still verify old ones.
#[derive(Clone, Default)]
pub struct Keyring(Vec<(String, hmac::Hmac<Sha256>)>);

impl Keyring {
    const MIN_SECRET_BYTES: usize = 32;

    pub fn current_id(&self) -> Option<&str> {
        self.0.first().map(|(id, _)| id.as_str())
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(id, _)| id.as_str())
    }

    /// A secret for another use than sealing, unless this host lacks that key.
    pub(super) fn derive(&self, key_id: &str, salt: &[u8]) -> Option<Digest> {
        // Longer than any hash that is ever sealed, so that no sealed hash in the ledger is a derived secret.
        const PURPOSE: &[u8; 65] = &[b'k'; 65];
        self.seal_as(Some(key_id), [PURPOSE, salt].concat().into())
    }

    /// A hash as a new record stores it.
    pub fn seal(&self, hash: Digest) -> Digest {
        match self.0.first() {
            Some((_, key)) => keyed(key, &hash),
            None => hash,
        }
    }

    /// A hash as a record under `key_id` stores it, unless this host lacks that key.
    pub fn seal_as(&self, key_id: Option<&str>, hash: Digest) -> Option<Digest> {
        match key_id {
            Some(wanted) => self.0.iter().find(|(id, _)| id == wanted).map(|(_, key)| keyed(key, &hash)),
            None => Some(hash),
        }
    }
}

fn keyed(key: &hmac::Hmac<Sha256>, hash: &Digest) -> Digest {
    Digest(key.clone().chain_update(&hash.0).finalize().into_bytes().to_vec())
}

impl std::str::FromStr for Keyring {
    type Err = &'static str;

    /// Reads `id:secret,id:secret`. The error never quotes the text.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut keys = Vec::new();
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let (id, secret) = entry.split_once(':').ok_or("hash keys have the form `id:secret,id:secret`")?;
            if id.is_empty() || keys.iter().any(|(known, _)| known == id) {
                return Err("each hash key needs an id of its own");
            }
            let key = hmac::Hmac::new_from_slice(secret.as_bytes()).ok();
            let key = key.filter(|_| secret.len() >= Self::MIN_SECRET_BYTES);
            keys.push((id.to_owned(), key.ok_or("a hash key's secret needs at least 32 characters")?));
        }
        Ok(Self(keys))
    }
}
