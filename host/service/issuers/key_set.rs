//! An issuer's public keys, from its JWKS address or from a file.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::ensure;
use jsonwebtoken::DecodingKey;
use jsonwebtoken::jwk::{AlgorithmParameters, Jwk, PublicKeyUse};
use serde_json::Value;

use crate::delivery::http;
use crate::files::read_text;

const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_KEY_SET_BYTES: usize = 1 << 20;

pub struct KeySet {
    keys: Vec<(Option<String>, DecodingKey)>,
    pub fetched: Instant,
}

impl KeySet {
    pub fn named(&self, wanted: Option<&str>) -> impl Iterator<Item = &DecodingKey> {
        self.keys
            .iter()
            .filter(move |(id, _)| id.is_none() || wanted.is_none() || id.as_deref() == wanted)
            .map(|(_, key)| key)
    }

    pub async fn fetch(url: &str) -> Result<Self, String> {
        let request = http::own_request("GET", url).body(http::whole_body(""));
        match http::call_within(FETCH_TIMEOUT, request, MAX_KEY_SET_BYTES).await? {
            answer if answer.is_success() => Self::from_jwks(answer.whole_body()?),
            answer => Err(format!("the answer is a {}", answer.status)),
        }
    }

    /// Passes over keys of kinds that cannot verify a signature here.
    fn from_jwks(text: &[u8]) -> Result<Self, String> {
        let set: Value = serde_json::from_slice(text).map_err(|error| error.to_string())?;
        let key = |written: &Value| {
            let jwk: Jwk = serde_json::from_value(written.clone()).ok()?;
            let signs = jwk.common.public_key_use.as_ref().is_none_or(|usage| *usage == PublicKeyUse::Signature);
            let key = DecodingKey::from_jwk(&jwk)
                .ok()
                .filter(|_| signs && !matches!(jwk.algorithm, AlgorithmParameters::OctetKey(_)));
            Some((jwk.common.key_id, key?))
        };
        let keys: Vec<_> = set["keys"].as_array().into_iter().flatten().filter_map(key).collect();
        if keys.is_empty() {
            Err("it holds no public signing key".into())
        } else {
            Ok(Self { keys, fetched: Instant::now() })
        }
    }

    pub fn from_file(path: &Path) -> anyhow::Result<Self> {
        let text = read_text(path)?;
        ensure!(!text.contains("PRIVATE KEY-----"), "{} holds a private key; give the public one", path.display());
        let pem = [DecodingKey::from_rsa_pem, DecodingKey::from_ec_pem, DecodingKey::from_ed_pem];
        match pem.iter().find_map(|read| read(text.as_bytes()).ok()) {
            Some(key) => Ok(Self { keys: vec![(None, key)], fetched: Instant::now() }),
            None => Self::from_jwks(text.as_bytes()).map_err(|reason| {
                anyhow::anyhow!("{} is neither a PEM public key nor a JWKS: {reason}", path.display())
            }),
        }
    }
}
