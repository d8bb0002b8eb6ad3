//! TLS on the listeners, with certificates that are renewed while they serve.

mod pinned;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use arc_swap::ArcSwap;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::{ClientHello, ResolvesServerCert};
use tokio_rustls::rustls::sign::CertifiedKey;
use tokio_rustls::rustls::{Error, ServerConfig};
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use toolgate_core::config::Config;

pub use self::pinned::trust_own_gateway;
use super::project::ProjectId;
use super::read_pem;

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_secs(1);

/// Which of the gateway's two listeners is meant.
#[derive(Clone, Copy)]
pub enum ListenerKind {
    Agents,
    Admin,
}

impl ListenerKind {
    /// The file in the state folder that holds the certificate being served.
    fn served(self, state: &Path) -> PathBuf {
        state.join(match self {
            Self::Agents => "listen.der",
            Self::Admin => "admin.der",
        })
    }
}

/// A bound socket, with its TLS settings and the project that it serves.
pub struct Listener {
    pub tcp: TcpListener,
    pub security: OptionalTls,
    pub project: ProjectId,
}

/// The TLS handshake, if any, that a connection goes through before it carries HTTP.
#[derive(Clone)]
pub struct OptionalTls(Option<TlsAcceptor>);

impl From<TcpListener> for Listener {
    fn from(tcp: TcpListener) -> Self {
        Self { tcp, security: OptionalTls(None), project: ProjectId::default() }
    }
}

/// Where this process has listened. It does so once or twice, at its start.
static ADDRESSES: parking_lot::Mutex<Vec<SocketAddr>> = parking_lot::Mutex::new(Vec::new());

impl Listener {
    pub(crate) fn all_addresses() -> Vec<SocketAddr> {
        ADDRESSES.lock().clone()
    }

    /// With TLS if the config has it for this side.
    pub fn new(tcp: TcpListener, side: ListenerKind, config: &Config) -> anyhow::Result<Self> {
        let (name, settings) = match side {
            ListenerKind::Agents => ("tls", &config.tls),
            ListenerKind::Admin => ("admin.tls", &config.admin.tls),
        };
        ADDRESSES.lock().push(tcp.local_addr()?);
        let project = ProjectId::of(config);
        let Some(settings) = settings else { return Ok(Self { project, ..tcp.into() }) };
        let files = CertificateFiles {
            cert: config.base.join(settings.cert.resolve().context(name)?),
            key: config.base.join(settings.key.resolve().context(name)?),
            served: side.served(&config.state_dir()?),
        };
        let first = files.read().and_then(|first| files.publish(&first).map(|()| first)).context(name)?;
        let certificate = Arc::new(ServedCertificate { files, current: ArcSwap::from_pointee(first) });
        tokio::spawn(ServedCertificate::follow(Arc::downgrade(&certificate)));
        let mut tls = ServerConfig::builder_with_provider(Arc::new(default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(certificate);
        tls.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Self { tcp, security: OptionalTls(Some(Arc::new(tls).into())), project })
    }

    pub fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.tcp.local_addr()
    }

    pub fn scheme(&self) -> &'static str {
        if self.security.0.is_some() { "https" } else { "http" }
    }
}

impl OptionalTls {
    pub async fn open(&self, socket: TcpStream) -> std::io::Result<Either<TcpStream, Box<TlsStream<TcpStream>>>> {
        let Some(tls) = &self.0 else { return Ok(Either::Left(socket)) };
        let stream = tokio::time::timeout(HANDSHAKE_TIME, Box::pin(tls.accept(socket))).await??;
        Ok(Either::Right(Box::new(stream)))
    }
}

/// A listener's current certificate, which is replaced when its files change.
#[derive(Debug)]
struct ServedCertificate {
    files: CertificateFiles,
    current: ArcSwap<CertifiedKey>,
}

impl ResolvesServerCert for ServedCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.load_full())
    }
}

impl ServedCertificate {
    async fn follow(certificate: Weak<Self>) {
        let mut failures = 0_u32;
        loop {
            tokio::time::sleep(POLL).await;
            let Some(certificate) = certificate.upgrade() else { return };
            let Ok(renewed) = tokio::task::spawn_blocking(move || certificate.renew()).await else { return };
            failures = if renewed.is_ok() { 0 } else { failures.saturating_add(1) };
            // Two files cannot be replaced at one instant, so a single failure is not reported.
            if let (Err(error), 2) = (renewed, failures) {
                tracing::error!("the certificate is not renewed, so the last good one stays: {error:#}");
            }
        }
    }

    fn renew(&self) -> anyhow::Result<()> {
        if self.files.chain()? != self.current.load().cert {
            let renewed = Arc::new(self.files.read()?);
            // A full disk must not let the certificate run out.
            let published = self.files.publish(&renewed);
            self.current.store(renewed);
            tracing::info!("now serving the renewed certificate {}", self.files.cert.display());
            published.unwrap_or_else(|error| tracing::warn!("commands will not trust it: {error:#}"));
        }
        Ok(())
    }
}

/// The paths of a listener's certificate and key, and of the copy in the state folder.
#[derive(Debug)]
struct CertificateFiles {
    cert: PathBuf,
    key: PathBuf,
    served: PathBuf,
}

impl CertificateFiles {
    fn chain(&self) -> anyhow::Result<Vec<CertificateDer<'static>>> {
        let chain = CertificateDer::pem_slice_iter(&read_pem(&self.cert)?).collect::<Result<Vec<_>, _>>();
        let chain = chain.unwrap_or_default();
        ensure!(!chain.is_empty(), "{} is not a certificate chain in PEM", self.cert.display());
        Ok(chain)
    }

    fn read(&self) -> anyhow::Result<CertifiedKey> {
        let (chain, cert_file, key_file) = (self.chain()?, self.cert.display(), self.key.display());
        let key = PrivateKeyDer::from_pem_slice(&read_pem(&self.key)?).ok();
        let key = key.with_context(|| format!("{key_file} holds no private key in PEM without a passphrase"))?;
        CertifiedKey::from_der(chain, key, &default_provider()).map_err(|error| match error {
            Error::InconsistentKeys(_) => anyhow!("{key_file} is not the key of the first certificate in {cert_file}"),
            other => anyhow!("{cert_file} and {key_file} cannot be used: {other}"),
        })
    }

    fn publish(&self, serving: &CertifiedKey) -> anyhow::Result<()> {
        let (draft, certificate) = (self.served.with_extension("new"), serving.end_entity_cert()?);
        let written = std::fs::write(&draft, certificate).and_then(|()| std::fs::rename(&draft, &self.served));
        written.with_context(|| format!("cannot write {}", self.served.display()))
    }
}
