//! The certificate authority of one session. Its key exists only in this process's memory.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, date_time_ymd,
};
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

const MAX_CACHED: usize = 256;
const DAY: Duration = Duration::from_secs(86_400);

/// Issues the certificates with which the proxy answers for each host.
pub(super) struct SessionAuthority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    /// Every host's certificate has this key.
    host_key: KeyPair,
    by_name: Mutex<HashMap<String, Arc<ServerConfig>>>,
}

impl SessionAuthority {
    pub(super) fn generate() -> anyhow::Result<Self> {
        // A name of its own, so that a client which has kept an earlier session's authority does not confuse the two.
        let name = format!("toolgate session {}", hex::encode(rand::random::<[u8; 6]>()));
        let mut params = certificate_params(&name, Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        Ok(Self { issuer, host_key: KeyPair::generate()?, by_name: Mutex::default() })
    }

    pub(super) fn pem(&self) -> String {
        self.issuer.pem()
    }

    /// The TLS settings for answering as this name or address.
    pub(super) fn server_config(&self, name: &str) -> anyhow::Result<Arc<ServerConfig>> {
        if let Some(config) = self.by_name.lock().get(name) {
            return Ok(config.clone());
        }
        let config = Arc::new(self.issue(name)?);
        let mut by_name = self.by_name.lock();
        if by_name.len() >= MAX_CACHED {
            by_name.clear();
        }
        by_name.insert(name.to_owned(), config.clone());
        Ok(config)
    }

    fn issue(&self, name: &str) -> anyhow::Result<ServerConfig> {
        // A common name may have only 64 characters, and clients go by the alternative name.
        let mut params = certificate_params("toolgate proxy", vec![name.to_owned()])?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python's strict checks ask for it.
        params.use_authority_key_identifier_extension = true;
        let certificate = params.signed_by(&self.host_key, &self.issuer)?;
        let key = PrivatePkcs8KeyDer::from(self.host_key.serialize_der());
        let mut config = ServerConfig::builder_with_provider(Arc::new(default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], key.into())?;
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        Ok(config)
    }
}

fn certificate_params(common_name: &str, alternative_names: Vec<String>) -> anyhow::Result<CertificateParams> {
    let mut params = CertificateParams::new(alternative_names)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.serial_number = Some(rand::random::<u64>().into());
    let now = date_time_ymd(1970, 1, 1) + std::time::UNIX_EPOCH.elapsed()?;
    params.not_before = now - DAY;
    params.not_after = now + 365 * DAY;
    Ok(params)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn certificates_are_kept_but_not_without_bound() {
        let authority = SessionAuthority::generate().unwrap();
        let first = authority.server_config("example.com").unwrap();
        assert!(Arc::ptr_eq(&first, &authority.server_config("example.com").unwrap()));
        for number in 0..MAX_CACHED {
            authority.server_config(&format!("{number}.example.com")).unwrap();
        }
        assert!(authority.by_name.lock().len() <= MAX_CACHED);
        assert!(!authority.pem().contains("PRIVATE"));
    }
}
