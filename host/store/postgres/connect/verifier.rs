//! Checks the server's certificate as far as `sslmode` asks. rustls alone offers only all checks or none.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::{Decode, Encode};
use x509_cert::spki::SubjectPublicKeyInfoOwned;
use x509_cert::{Certificate, TbsCertificate, Version};

#[derive(Debug)]
pub struct Verifier {
    /// Without it any certificate will do, but the server must still hold its key: channel binding relies on that.
    pub trust: Option<Trust>,
    pub algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
pub struct Trust {
    roots: Vec<CertificateDer<'static>>,
    chains: Arc<WebPkiServerVerifier>,
    checks_name: bool,
}

impl Trust {
    pub fn new(
        roots: Vec<CertificateDer<'static>>,
        revocations: Vec<CertificateRevocationListDer<'static>>,
        checks_name: bool,
        provider: Arc<CryptoProvider>,
    ) -> Result<Self, String> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().cloned());
        if store.is_empty() {
            return Err("there is no root certificate to verify the database with; name one in sslrootcert".into());
        }
        let chains = WebPkiServerVerifier::builder_with_provider(Arc::new(store), provider)
            .with_crls(revocations)
            .enforce_revocation_expiration()
            .build()
            .map_err(|error| format!("cannot use the revocation list (sslcrl): {error}"))?;
        Ok(Self { roots, chains, checks_name })
    }

    fn verify(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), Error> {
        if self.roots.contains(certificate) {
            // A self-signed certificate is its own root. OpenSSL marks those as authorities, which webpki refuses in a
            // server's certificate.
            let validity = parse(certificate)?.validity;
            if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
                return Err(CertificateError::NotValidYet.into());
            } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
                return Err(CertificateError::Expired.into());
            }
        } else if version_1_key(certificate).is_some() {
            let cure = "issue it again as version 3, with a subjectAltName";
            return Err(Error::General(format!("an X.509 version 1 certificate cannot be verified; {cure}")));
        } else {
            // The name is checked last, so a wrong name means that the chain is sound.
            match self.chains.verify_server_cert(certificate, intermediates, name, &[], now) {
                Ok(_)
                | Err(Error::InvalidCertificate(
                    CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
                )) => {}
                Err(error) => return Err(error),
            }
        }
        if self.checks_name { verify_server_name(&ParsedCertificate::try_from(certificate)?, name) } else { Ok(()) }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(trust) = &self.trust {
            trust.verify(certificate, intermediates, name, now)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(key) = version_1_key(certificate).map(|info| info.subject_public_key) else {
            return rustls::crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms);
        };
        // In TLS 1.2 a scheme does not name its curve, so it may stand for several algorithms.
        let schemes = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let is_valid = (schemes.flat_map(|(_, algorithms)| *algorithms))
            .any(|algorithm| algorithm.verify_signature(key.raw_bytes(), message, signed.signature()).is_ok());
        is_valid.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(key) = version_1_key(certificate) else {
            return rustls::crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms);
        };
        let key = key.to_der().map_err(|_| CertificateError::BadEncoding)?;
        rustls::crypto::verify_tls13_signature_with_raw_key(message, &key.into(), signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn parse(certificate: &CertificateDer<'_>) -> Result<TbsCertificate, CertificateError> {
    Certificate::from_der(certificate).map(|it| it.tbs_certificate).map_err(|_| CertificateError::BadEncoding)
}

/// The public key of an X.509 version 1 certificate. The commands in PostgreSQL's manual make those, and webpki does
/// not read them.
fn version_1_key(certificate: &CertificateDer<'_>) -> Option<SubjectPublicKeyInfoOwned> {
    parse(certificate).ok().filter(|fields| fields.version == Version::V1).map(|fields| fields.subject_public_key_info)
}
