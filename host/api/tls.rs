//! The listeners' certificate.

use std::path::Path;

use anyhow::Context;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::files::read_text;
use crate::tls::cryptography;

pub fn config(chain_path: &Path, key_path: &Path) -> anyhow::Result<rustls::ServerConfig> {
    let chain = CertificateDer::pem_slice_iter(read_text(chain_path)?.as_bytes()).collect::<Result<Vec<_>, _>>();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain = chain.with_context(|| format!("{} holds no PEM certificate", chain_path.display()))?;
    let key = PrivateKeyDer::from_pem_slice(read_text(key_path)?.as_bytes());
    let key = key.with_context(|| format!("{} holds no PEM private key", key_path.display()))?;
    let config =
        rustls::ServerConfig::builder_with_provider(cryptography().into()).with_safe_default_protocol_versions()?;
    let config = config.with_no_client_auth().with_single_cert(chain, key);
    config.context("the TLS certificate and key cannot be used together")
}
