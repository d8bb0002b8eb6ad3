//! How a command trusts the gateway of its own state folder.
//!
//! It connects to a local address that the certificate seldom names, and the authority may be private. So it accepts
//! exactly the certificate that the gateway says it serves.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::version::TLS13;
use tokio_rustls::rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};

use super::ListenerKind;
use crate::http_client::TrustRoots;

/// The roots of a client that trusts one listener of the gateway that runs on `state`, and nobody else.
pub fn trust_own_gateway(state: &Path, side: ListenerKind) -> anyhow::Result<TrustRoots> {
    let provider = Arc::new(default_provider());
    let pinned = PinnedVerifier { file: side.served(state), algorithms: provider.signature_verification_algorithms };
    let tls = ClientConfig::builder_with_provider(provider).with_protocol_versions(&[&TLS13])?;
    let tls = tls.dangerous().with_custom_certificate_verifier(Arc::new(pinned)).with_no_client_auth();
    Ok(TrustRoots::Custom(Box::new(tls)))
}

/// A TLS verifier that accepts only the certificate in one file.
#[derive(Debug)]
struct PinnedVerifier {
    /// Read at each handshake, since the certificate may have been renewed.
    file: PathBuf,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for PinnedVerifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match std::fs::read(&self.file) {
            Ok(served) if served == shown.as_ref() => Ok(ServerCertVerified::assertion()),
            _ => Err(Error::General(format!("its certificate is not the one in {}", self.file.display()))),
        }
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(Error::General("TLS 1.2 was not offered".to_owned()))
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
