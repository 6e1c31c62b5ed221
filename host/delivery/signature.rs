//! Standard Webhooks signatures.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

const PREFIX: &str = "whsec_";

pub fn new_secret() -> String {
    format!("{PREFIX}{}", BASE64_STANDARD.encode(rand::random::<[u8; 32]>()))
}

/// One entry of the `webhook-signature` header, unless the secret is malformed.
pub fn sign(secret: &str, id: &str, timestamp: i64, payload: &str) -> Option<String> {
    let key = BASE64_STANDARD.decode(secret.trim_start_matches(PREFIX)).ok()?;
    let mac =
        Hmac::<Sha256>::new_from_slice(&key).ok()?.chain_update(format!("{id}.{timestamp}.")).chain_update(payload);
    Some(format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes())))
}
