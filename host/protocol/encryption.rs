//! Encrypts the outcomes of a gateway, which sees every route's answers, passwords and new API keys among them.

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use super::{Code, Digest, Keyring, Outcome, Problem, RecordKey};

/// Each outcome has a key of its own, derived from a hash key and this much salt. A fixed nonce is safe with that.
const SALT_BYTES: usize = 24;

/// The one stored header of an imported outcome that is encrypted. No real header can have this name.
pub(super) const IMPORT_MARK: &str = ":encrypted";

/// Encrypts and decrypts one record's outcome.
pub struct OutcomeCipher<'a> {
    pub keyring: &'a Keyring,
    /// The id of the record's hash key.
    pub key_id: Option<&'a str>,
    pub record: &'a RecordKey,
}

impl OutcomeCipher<'_> {
    fn key(&self, salt: &[u8]) -> Option<(LessSafeKey, Nonce, Aad<Digest>)> {
        let key = UnboundKey::new(&AES_256_GCM, self.keyring.derive(self.key_id?, salt)?.as_bytes()).ok()?;
        // An outcome that was copied to another record does not decrypt there.
        let RecordKey { scope, operation, key: name } = self.record;
        let owner = Digest::of_parts([scope.as_str(), operation, name.as_str()].map(str::as_bytes));
        Some((LessSafeKey::new(key), Nonce::assume_unique_for_key([0; NONCE_LEN]), Aad::from(owner)))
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
        let headers = [(IMPORT_MARK.into(), String::new())].into();
        Ok(Outcome { headers, ..self.encrypt(outcome.status, Some(outcome))? })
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
        let headers = serde_json::from_slice(&text[..end_of_headers]).map_err(|_| damaged())?;
        Ok(Outcome { status: stored.status, headers, body: bytes::Bytes::from(text).slice(end_of_headers + 1..length) })
    }
}

fn lacks_key() -> Problem {
    Problem::unavailable("this host lacks the hash key that the record's outcome is encrypted with")
}
