//! What a record is unique on.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Code, Problem};

const MAX_NAME_BYTES: usize = 255;
const PATH_HASH_DIGITS: usize = 32;

/// Whose keys these are. It comes from authentication, never from the request alone.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct Scope(Arc<str>);

impl TryFrom<String> for Scope {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) || name.trim() != name {
            return Err("a scope is 1 to 255 bytes of text, with no control characters or spaces around it".into());
        }
        Ok(Self(name.into()))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct IdempotencyKey(Arc<str>);

impl TryFrom<String> for IdempotencyKey {
    type Error = String;

    fn try_from(key: String) -> Result<Self, String> {
        // As the ledger holds it, a key may end in the hash of its path.
        let is_path_hash =
            |text: &str| text.len() == PATH_HASH_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let own_part = key.rsplit_once('@').filter(|(own, hash)| !own.is_empty() && is_path_hash(hash));
        Self::from_client(own_part.map_or(&*key, |(own, _)| own))?;
        Ok(Self(key.into()))
    }
}

impl IdempotencyKey {
    pub fn from_client(key: &str) -> Result<Self, String> {
        if key.is_empty() || key.len() > MAX_NAME_BYTES || !key.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
            return Err("a key is 1 to 255 printable ASCII characters".into());
        }
        Ok(Self(key.into()))
    }

    /// For a request that has no key, and leaves no record.
    pub fn random() -> Self {
        Self(format!("{:032x}", rand::random::<u128>()).into())
    }

    /// Reads every value that was sent for the key header: one structured-field string, or one bare key.
    pub fn from_header<'a>(name: &str, mut values: impl Iterator<Item = &'a [u8]>) -> Result<Option<Self>, Problem> {
        let invalid = |reason: &str| Problem::new(Code::KeyInvalid, format!("Correct the {name} header: {reason}."));
        let Some(value) = values.next().map(<[u8]>::trim_ascii) else { return Ok(None) };
        if values.next().is_some() {
            return Err(invalid("it is repeated"));
        }
        let key = if value.starts_with(b"\"") {
            let item = sfv::Parser::new(value).parse::<sfv::Item>().map_err(|error| invalid(&error.to_string()))?;
            item.bare_item.as_string().map(|key| key.as_str().to_owned()).unwrap_or_default()
        } else {
            String::from_utf8_lossy(value).into_owned()
        };
        Self::from_client(&key).map(Some).map_err(|reason| invalid(&reason))
    }
}

macro_rules! text_type {
    ($name:ident) => {
        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                text.to_owned().try_into()
            }
        }
    };
}

text_type!(Scope);
text_type!(IdempotencyKey);

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
pub struct RecordKey {
    pub scope: Scope,
    pub operation: Arc<str>,
    pub key: IdempotencyKey,
}

/// Within what a key is unique, beside its scope.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum KeySpace {
    /// One space for all routes.
    Api,
    /// One for each method and concrete path.
    Path,
    /// One for each operation.
    Operation,
}

impl KeySpace {
    /// What stands for the operation in the keys of records whose key space is not an operation's own.
    pub const SHARED: &str = "*";

    /// The name under which an operation's records are filed.
    pub fn name_for(self, operation: &Arc<str>) -> Arc<str> {
        if self == Self::Operation { operation.clone() } else { Self::SHARED.into() }
    }

    /// That name, and the operation where its records' releases must name it instead.
    pub fn filing_of(self, operation: &str) -> (&str, Option<&str>) {
        if self == Self::Operation { (operation, None) } else { (Self::SHARED, Some(operation)) }
    }

    /// The key of a request's record. Records keep it, so its recipe never changes.
    pub fn record_key(
        self,
        scope: Scope,
        key: IdempotencyKey,
        operation: Option<&Arc<str>>,
        (method, path): (&str, &str),
    ) -> RecordKey {
        let operation = operation.map_or_else(|| Self::SHARED.into(), |operation| self.name_for(operation));
        if self != Self::Path {
            return RecordKey { scope, operation, key };
        }
        let segments = super::paths::segments(path);
        let hash = super::Digest::of_parts([method.as_bytes()].into_iter().chain(segments.iter().map(Vec::as_slice)));
        RecordKey { scope, operation, key: IdempotencyKey(format!("{key}@{}", hash.shortened()).into()) }
    }
}

impl RecordKey {
    /// For operators. It is no `Display`, since a key and a scope must stay out of logs.
    pub fn describe(&self) -> String {
        format!("{} {:?} of {:?}", self.operation, self.key.as_str(), self.scope.as_str())
    }

    /// The key for a provider. Providers remember it, so its recipe never changes.
    pub fn downstream_key(&self) -> String {
        let parts = ["canonhost-downstream-1", self.scope.as_str(), &self.operation, self.key.as_str()];
        // Several providers take no more than 45 characters.
        hex::encode(&super::Digest::of_parts(parts.map(str::as_bytes)).as_bytes()[..20])
    }
}
