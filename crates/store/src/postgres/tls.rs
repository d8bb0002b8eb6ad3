//! TLS to the database, with libpq's three degrees of checking.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::version::{TLS12, TLS13};
use tokio_rustls::rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use toolgate_core::config::yaml::read_text;

/// The degrees to which a server's certificate is checked.
/// Each includes the one before.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Check {
    Nothing,
    Authority,
    Name,
}

/// The TLS options that a PostgreSQL URL gives.
#[derive(Default)]
pub(super) struct TlsSettings {
    /// By default the system's.
    pub roots: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    /// Whether the host's name is left out of the handshake.
    pub omits_name: bool,
    pub omits_tls12: bool,
    pub omits_tls13: bool,
}

pub(super) fn client(check: Check, settings: &TlsSettings) -> anyhow::Result<ClientConfig> {
    let provider = Arc::new(default_provider());
    let verifier: Arc<dyn ServerCertVerifier> = match settings.roots.as_deref().filter(|_| check != Check::Nothing) {
        None if check != Check::Nothing => Arc::new(rustls_platform_verifier::Verifier::new(provider.clone())?),
        file => {
            let listed = file.map(certificates).transpose()?.unwrap_or_default();
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(listed.iter().cloned());
            Arc::new(Verifier { check, listed, roots, algorithms: provider.signature_verification_algorithms })
        }
    };
    let versions = [(&TLS13, settings.omits_tls13), (&TLS12, settings.omits_tls12)];
    let versions: Vec<_> = versions.into_iter().filter_map(|(version, omit)| (!omit).then_some(version)).collect();
    let builder = ClientConfig::builder_with_provider(provider).with_protocol_versions(&versions)?;
    let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
    let mut config = match (&settings.certificate, &settings.key) {
        (None, None) => builder.with_no_client_auth(),
        (Some(certificate), Some(key)) => {
            let der = PrivateKeyDer::from_pem_slice(read_text(key)?.as_bytes());
            let der = der.with_context(|| format!("{} holds no unencrypted key in PEM format", key.display()))?;
            builder.with_client_auth_cert(certificates(certificate)?, der).context("`sslcert` and `sslkey`")?
        }
        _ => bail!("`sslcert` and `sslkey` must be given together"),
    };
    // `sslnegotiation=direct` needs it.
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    config.enable_sni = !settings.omits_name;
    Ok(config)
}

fn certificates(file: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(read_text(file)?.as_bytes()).collect();
    let found = found.unwrap_or_default();
    ensure!(!found.is_empty(), "{} holds no certificates in PEM format", file.display());
    Ok(found)
}

/// Checks a server's certificate to the chosen degree, against the roots from a file.
#[derive(Debug)]
struct Verifier {
    check: Check,
    listed: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.check >= Check::Authority {
            let parsed = ParsedCertificate::try_from(shown)?;
            let algorithms = self.algorithms.all;
            match verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, algorithms) {
                // A self-signed certificate is its own authority, and webpki lets no authority be a server.
                Err(Error::InvalidCertificate(CertificateError::Other(_)))
                    if self.listed.iter().any(|listed| listed.as_ref() == shown.as_ref()) => {}
                verified => verified?,
            }
            if self.check == Check::Name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
