//! Encrypts the outcomes of a whole service. Every route's answers are among them, with passwords and new API keys.

use std::collections::BTreeMap;

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use super::{Code, Digest, Keyring, Outcome, Problem, RecordKey};

/// Each outcome has a key of its own, derived from a hash key and this much salt. A fixed nonce is safe with that.
const SALT_BYTES: usize = 24;

/// The one stored header of an encrypted outcome whose record does not say so itself. No real header can have this name.
pub(super) const IMPORT_MARK: &str = ":encrypted";

/// Encrypts and decrypts one record's outcome.
pub struct OutcomeCipher<'a> {
    pub keyring: &'a Keyring,
    /// The id of the record's hash key.
    pub key_id: Option<&'a str>,
    pub record: &'a RecordKey,
}

/// What a middleware needs to encrypt one outcome as [`OutcomeCipher::encrypt`] would. It opens no other outcome.
pub struct OutcomeKey {
    /// Stored in front of the ciphertext.
    pub salt: [u8; SALT_BYTES],
    pub key: Digest,
    pub associated_data: Digest,
}

impl OutcomeCipher<'_> {
    /// An outcome that was copied to another record does not decrypt there.
    fn associated_data(&self) -> Digest {
        let RecordKey { scope, operation, key } = self.record;
        Digest::of_parts([scope.as_str(), operation, key.as_str()].map(str::as_bytes))
    }

    fn key(&self, salt: &[u8]) -> Option<(LessSafeKey, Nonce, Aad<Digest>)> {
        let key = UnboundKey::new(&AES_256_GCM, self.keyring.derive(self.key_id?, salt)?.as_bytes()).ok()?;
        Some((LessSafeKey::new(key), Nonce::assume_unique_for_key([0; NONCE_LEN]), Aad::from(self.associated_data())))
    }

    /// `None` without a hash key.
    pub fn new_key(&self) -> Option<OutcomeKey> {
        let salt: [u8; SALT_BYTES] = rand::random();
        Some(OutcomeKey {
            key: self.keyring.derive(self.key_id?, &salt)?,
            salt,
            associated_data: self.associated_data(),
        })
    }

    /// The stored headers that mark an outcome as encrypted.
    pub fn mark() -> BTreeMap<String, String> {
        [(IMPORT_MARK.into(), String::new())].into()
    }

    /// The outcome as the ledger holds it: the status stays readable. `None` stands for an answer too large to keep.
    pub fn encrypt(&self, status: u16, outcome: Option<&Outcome>) -> Result<Outcome, Problem> {
        let salt: [u8; SALT_BYTES] = rand::random();
        let mut stored = salt.to_vec();
        if let Some(outcome) = outcome {
            stored.extend([serde_json::json!(outcome.headers).to_string().as_bytes(), b"\n", &outcome.body].concat());
        }
        let (key, nonce, owner) = self.key(&salt).ok_or_else(lacks_key)?;
        let tag = key.seal_in_place_separate_tag(nonce, owner, &mut stored[SALT_BYTES..]).map_err(|_| lacks_key())?;
        stored.extend_from_slice(tag.as_ref());
        Ok(Outcome { status, headers: Default::default(), body: stored.into() })
    }

    /// An imported record has no details to say that it is a gateway's, so its outcome is marked.
    pub fn encrypt_imported(&self, outcome: &Outcome) -> Result<Outcome, Problem> {
        Ok(Outcome { headers: Self::mark(), ..self.encrypt(outcome.status, Some(outcome))? })
    }

    pub fn decrypt(&self, stored: &Outcome) -> Result<Outcome, Problem> {
        let damaged = || Problem::unavailable("the record's outcome does not decrypt with the hash key of that id");
        let (salt, sealed) = stored.body.split_at_checked(SALT_BYTES).ok_or_else(damaged)?;
        let (key, nonce, owner) = self.key(salt).ok_or_else(lacks_key)?;
        let mut text = sealed.to_vec();
        let length = key.open_in_place(nonce, owner, &mut text).map_err(|_| damaged())?.len();
        let Some(end_of_headers) = text[..length].iter().position(|byte| *byte == b'\n') else {
            let detail =
                format!("The mutation stands, and was answered {}. That answer was too large to keep.", stored.status);
            return Err(Problem::new(Code::RepresentationUnavailable, detail));
        };
        let headers: BTreeMap<_, _> = serde_json::from_slice(&text[..end_of_headers]).map_err(|_| damaged())?;
        // The host has not seen what a middleware stored, so a cookie that one left in stops here.
        Outcome::new(stored.status.into(), headers, bytes::Bytes::from(text).slice(end_of_headers + 1..length))
            .map_err(Problem::unavailable)
    }
}

fn lacks_key() -> Problem {
    Problem::unavailable("this host lacks the hash key that the record's outcome is encrypted with")
}
