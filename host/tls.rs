//! The cryptography behind every TLS connection, in and out.

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but the other provider needs a large C build")]
pub fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
