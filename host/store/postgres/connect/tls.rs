//! Turns `sslmode` and the certificate parameters into a TLS configuration.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, InconsistentKeys};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::parameters::Parameters;
use super::verifier::{Trust, Verifier};

/// From the weakest to the strongest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl Mode {
    pub fn of(parameters: &Parameters) -> Result<Self, String> {
        let trusts_system = parameters.get("sslrootcert") == Some("system");
        let name = parameters.get("sslmode").unwrap_or(if trusts_system { "verify-full" } else { "prefer" });
        let mode = match name {
            "disable" => Self::Disable,
            "allow" => Self::Allow,
            "prefer" => Self::Prefer,
            "require" => Self::Require,
            "verify-ca" => Self::VerifyCa,
            _ => Self::VerifyFull,
        };
        if trusts_system && mode < Self::VerifyFull {
            // Anyone can get a public authority's certificate for some name of their own.
            Err(format!("sslmode={name} is too weak for sslrootcert=system; use sslmode=verify-full"))
        } else if parameters.get("sslnegotiation") == Some("direct") && mode < Self::Require {
            Err(format!("sslmode={name} is too weak for sslnegotiation=direct; use sslmode=require or stronger"))
        } else if parameters.get("channel_binding") == Some("require") && mode == Self::Disable {
            Err("channel_binding=require needs TLS, which sslmode=disable turns off".into())
        } else {
            Ok(mode)
        }
    }
}

/// Reads every file now, so that a wrong path stops the start. With [`Mode::Disable`] it reads none.
pub fn configure(parameters: &Parameters, mode: Mode) -> Result<MakeRustlsConnect, String> {
    let provider = Arc::new(crate::tls::cryptography());
    let (trust, identity) = match mode {
        Mode::Disable => (None, None),
        _ => (trust(parameters, mode, &provider)?, identity(parameters, &provider)?),
    };
    let mut versions = vec![&TLS13, &TLS12];
    if parameters.get("ssl_min_protocol_version") == Some("TLSv1.3") {
        versions.retain(|version| **version == TLS13);
    }
    if parameters.get("ssl_max_protocol_version") == Some("TLSv1.2") {
        versions.retain(|version| **version == TLS12);
    }
    let verifier = Verifier { trust, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions)
        .map_err(|_| "ssl_min_protocol_version is above ssl_max_protocol_version")?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match identity {
        Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
        None => builder.with_no_client_auth(),
    };
    config.enable_sni = parameters.get("sslsni") != Some("0");
    if parameters.get("sslnegotiation") == Some("direct") {
        config.alpn_protocols = vec![b"postgresql".to_vec()];
    }
    Ok(MakeRustlsConnect::new(config))
}

/// A root certificate is a request to verify the chain in every mode, and no other authority is trusted beside it.
fn trust(parameters: &Parameters, mode: Mode, provider: &Arc<CryptoProvider>) -> Result<Option<Trust>, String> {
    let file = match parameters.get("sslrootcert") {
        Some("system") => None,
        _ => read_pem(parameters, "sslrootcert", "root.crt")?,
    };
    let roots = match file {
        Some(roots) => roots,
        None if mode >= Mode::VerifyCa => rustls_native_certs::load_native_certs().certs,
        None if parameters.get("sslcrl").is_some() => return Err("sslcrl needs sslrootcert".into()),
        None => return Ok(None),
    };
    let revocations = read_pem(parameters, "sslcrl", "root.crl")?.unwrap_or_default();
    Trust::new(roots, revocations, mode == Mode::VerifyFull, provider.clone()).map(Some)
}

fn identity(parameters: &Parameters, provider: &CryptoProvider) -> Result<Option<CertifiedKey>, String> {
    if parameters.get("sslcertmode") == Some("disable") {
        return Ok(None);
    }
    let Some(chain) = read_pem::<CertificateDer>(parameters, "sslcert", "postgresql.crt")? else {
        return if parameters.get("sslkey").is_some() { Err("sslkey needs sslcert".into()) } else { Ok(None) };
    };
    let keys = read_pem::<PrivateKeyDer>(parameters, "sslkey", "postgresql.key")?;
    let key = keys.into_iter().flatten().next().ok_or("the client certificate (sslcert) needs sslkey")?;
    let key = provider.key_provider.load_private_key(key).map_err(|error| format!("cannot use sslkey: {error}"))?;
    let identity = CertifiedKey::new(chain, key);
    // Any other failure means that rustls cannot read the certificate, which the server may accept all the same.
    if identity.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
        return Err("sslkey is not the key of the certificate in sslcert".into());
    }
    Ok(Some(identity))
}

/// The items in the file that the parameter names, or else in its default file in `~/.postgresql` if that exists.
fn read_pem<T: PemObject>(parameters: &Parameters, name: &str, default_file: &str) -> Result<Option<Vec<T>>, String> {
    let default_path = || Some(std::env::home_dir()?.join(".postgresql").join(default_file)).filter(|it| it.exists());
    let (origin, text) = match parameters.get(name) {
        // Where a platform offers no files, the variable holds the PEM text itself, and no message may quote a key.
        Some(text) if text.contains("-----BEGIN") => (name.to_owned(), Ok(text.into())),
        given => match given.map(PathBuf::from).or_else(default_path) {
            Some(path) => (format!("{name} {}", path.display()), std::fs::read(path)),
            None => return Ok(None),
        },
    };
    let text = text.map_err(|error| format!("cannot read {origin}: {error}"))?;
    match T::pem_slice_iter(&text).collect::<Result<Vec<_>, _>>() {
        Ok(items) if !items.is_empty() => Ok(Some(items)),
        _ => Err(format!("cannot use {origin}: it must be PEM of the right kind, and not encrypted")),
    }
}
