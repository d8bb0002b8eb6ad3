//! Opening a connection for a cleared request: directly, or through the user's own proxy.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::body::Body;
use futures_util::future::select_ok;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderValue, Request};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls_platform_verifier::Verifier;
use tokio::io::BufReader;
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::OnceCell;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{CertificateError, ClientConfig, Error as TlsError, RootCertStore};
use tokio_util::task::AbortOnDropHandle;
use toolgate_core::call::{Code, Refusal};
use toolgate_core::policy::shape::host;

use super::addresses::AddressFilter;
use super::judge::NetClearance;
use super::origin::Origin;
use super::refusal::host_failed;
use super::relay::Duplex;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// Behind a proxy, a network often resolves no outside name at all.
const LOOKUP_BEHIND_PROXY: Duration = Duration::from_secs(2);
const NEXT_ADDRESS_AFTER: Duration = Duration::from_millis(250);
const MAX_ADDRESSES: usize = 16;
const TLS_READ_BYTES: usize = 128 << 10;

/// Opens verified connections to the addresses that the filter allows.
pub(super) struct HostConnector {
    pub filter: AddressFilter,
    /// What `HTTPS_PROXY`, `NO_PROXY` and the related variables say outside the sandbox.
    proxies: Matcher,
    /// `network.ca`, and the roots in it.
    pub ca_file: Option<PathBuf>,
    extra_roots: Vec<CertificateDer<'static>>,
    /// Made at the first use, since loading the system's roots would slow every session's start.
    tls: OnceCell<TlsConnector>,
}

/// A connection on which HTTP can be spoken.
pub(super) struct HostStream {
    pub stream: Box<dyn Duplex>,
    /// Set when it ends at the user's proxy, which takes plain requests in absolute form.
    pub proxy: Option<Intercept>,
}

impl HostConnector {
    pub(super) fn new(filter: AddressFilter, ca_file: Option<PathBuf>) -> anyhow::Result<Self> {
        let read = |file: &Path| read_roots(file).with_context(|| format!("network.ca: cannot use {}", file.display()));
        let extra_roots = ca_file.as_deref().map(read).transpose()?.unwrap_or_default();
        Ok(Self { filter, proxies: Matcher::from_env(), ca_file, extra_roots, tls: OnceCell::new() })
    }

    pub(super) async fn open_for_http(&self, clearance: &NetClearance) -> Result<HostStream, Refusal> {
        let origin = clearance.origin();
        within_timeout(origin, async {
            let HostStream { mut stream, mut proxy } = self.open(clearance).await?;
            if origin.tls {
                let secured = async { self.start_tls(through(stream, proxy.take(), origin).await?, origin).await };
                stream = secured.await.map_err(|error| host_failed(&origin.authority(), error))?;
            }
            Ok(HostStream { stream, proxy })
        })
        .await
    }

    pub(super) async fn open_tunnel(&self, clearance: &NetClearance) -> Result<Box<dyn Duplex>, Refusal> {
        let origin = clearance.origin();
        within_timeout(origin, async {
            let HostStream { stream, proxy } = self.open(clearance).await?;
            through(stream, proxy, origin).await.map_err(|error| host_failed(&origin.authority(), error))
        })
        .await
    }

    /// The name is resolved once, and only the addresses that pass are tried. So a name that changes gains nothing.
    async fn open(&self, clearance: &NetClearance) -> Result<HostStream, Refusal> {
        let origin = clearance.origin();
        let failed = |error: anyhow::Error| host_failed(&origin.authority(), error);
        let refusal = |address: IpAddr| {
            let refusal = self.filter.refusal(origin, address, clearance.may_be_private());
            refusal.filter(|it| it.in_every_mode).map(|it| it.refusal)
        };
        let uri = origin.url("/").parse().ok().filter(|_| !origin.is_loopback());
        let Some(proxy) = uri.and_then(|uri| self.proxies.intercept(&uri)) else {
            let mut addresses = resolve(origin).await.map_err(failed)?;
            let first_refusal = addresses.iter().find_map(|address| refusal(*address));
            addresses.retain(|address| refusal(*address).is_none());
            if let Some(refusal) = first_refusal.filter(|_| addresses.is_empty()) {
                return Err(refusal);
            }
            return Ok(HostStream { stream: connect(&addresses, origin.port).await.map_err(failed)?, proxy: None });
        };
        // The user's proxy chooses the address. What can be told from here still counts.
        let known = timeout(LOOKUP_BEHIND_PROXY, resolve(origin)).await.ok().and_then(Result::ok).unwrap_or_default();
        if let Some(refusal) = known.iter().find_map(|address| refusal(*address)) {
            return Err(refusal);
        }
        let has_private_name = known.is_empty() && host::parse(&origin.authority()).is_ok_and(|host| host.private);
        if has_private_name && !clearance.may_be_private() && !self.filter.log_only {
            return Err(self.filter.private_refusal(origin).refusal);
        }
        let stream =
            self.reach_proxy(&proxy).await.context("the proxy in HTTPS_PROXY or HTTP_PROXY outside cannot be used");
        Ok(HostStream { stream: stream.map_err(failed)?, proxy: Some(proxy) })
    }

    async fn reach_proxy(&self, proxy: &Intercept) -> anyhow::Result<Box<dyn Duplex>> {
        let (scheme, authority) = (proxy.uri().scheme_str(), proxy.uri().authority());
        ensure!(matches!(scheme, Some("http" | "https")), "it must be an HTTP or HTTPS proxy");
        let origin = authority.and_then(|authority| Origin::parse(authority.as_str(), scheme == Some("https")));
        let origin = origin.context("its URL names no host")?;
        let stream = connect(&resolve(&origin).await?, origin.port).await?;
        if origin.tls { self.start_tls(stream, &origin).await } else { Ok(stream) }
    }

    async fn start_tls(&self, stream: Box<dyn Duplex>, origin: &Origin) -> anyhow::Result<Box<dyn Duplex>> {
        let build = || {
            let roots = self.extra_roots.clone();
            async move { tokio::task::spawn_blocking(move || tls_connector(roots)).await? }
        };
        let connector = self.tls.get_or_try_init(build).await?;
        // rustls asks for 4 KiB at a time, and each would be a system call.
        let stream = BufReader::with_capacity(TLS_READ_BYTES, stream);
        let secured = connector.connect(ServerName::try_from(origin.name())?, stream).await;
        Ok(Box::new(secured.map_err(with_advice)?))
    }
}

fn with_advice(error: std::io::Error) -> anyhow::Error {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(TlsError::InvalidCertificate(CertificateError::UnknownIssuer)) => {
            anyhow::anyhow!("its certificate is from an unknown authority, which a person can name in `network.ca`")
        }
        _ => error.into(),
    }
}

fn read_roots(file: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let roots = CertificateDer::pem_slice_iter(&crate::identity::read_pem(file)?).collect::<Result<Vec<_>, _>>()?;
    let (usable, unusable) = RootCertStore::empty().add_parsable_certificates(roots.iter().cloned());
    ensure!(usable > 0 && unusable == 0, "it must hold valid PEM certificates");
    Ok(roots)
}

fn tls_connector(extra_roots: Vec<CertificateDer<'static>>) -> anyhow::Result<TlsConnector> {
    let provider = Arc::new(default_provider());
    let verifier = Arc::new(Verifier::new_with_extra_roots(extra_roots, provider.clone())?);
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let mut config = builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

async fn within_timeout<T>(origin: &Origin, work: impl Future<Output = Result<T, Refusal>>) -> Result<T, Refusal> {
    timeout(CONNECT_TIMEOUT, work).await.unwrap_or_else(|_| {
        Err(Refusal::new(Code::UpstreamTimeout, format!("`{}` did not take a connection in time.", origin.authority())))
    })
}

async fn resolve(origin: &Origin) -> anyhow::Result<Vec<IpAddr>> {
    if let Some(address) = origin.address() {
        return Ok(vec![address]);
    }
    if origin.is_loopback() {
        return Ok(vec![Ipv6Addr::LOCALHOST.into(), Ipv4Addr::LOCALHOST.into()]);
    }
    Ok(lookup_host((origin.name(), origin.port)).await?.map(|found| found.ip()).take(MAX_ADDRESSES).collect())
}

/// Tries the addresses in turn, without waiting for one that is silent.
async fn connect(addresses: &[IpAddr], port: u16) -> anyhow::Result<Box<dyn Duplex>> {
    ensure!(!addresses.is_empty(), "it has no address");
    let mut attempts = Vec::new();
    let mut delay = Duration::ZERO;
    for address in addresses {
        let address = SocketAddr::new(*address, port);
        attempts.push(Box::pin(async move {
            if !delay.is_zero() {
                sleep(delay).await;
            }
            TcpStream::connect(address).await
        }));
        // Loopback answers at once.
        delay += if address.ip().is_loopback() { Duration::ZERO } else { NEXT_ADDRESS_AFTER };
    }
    let (stream, _) = select_ok(attempts).await?;
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

/// Turns a connection to the user's proxy into one to `origin`.
async fn through(
    stream: Box<dyn Duplex>,
    proxy: Option<Intercept>,
    origin: &Origin,
) -> anyhow::Result<Box<dyn Duplex>> {
    let Some(proxy) = proxy else { return Ok(stream) };
    let target = format!("{}:{}", origin.host, origin.port);
    let mut request = Request::connect(&target).header(HOST, HeaderValue::try_from(&target)?).body(Body::empty())?;
    if let Some(credential) = proxy.basic_auth() {
        request.headers_mut().insert(PROXY_AUTHORIZATION, credential.clone());
    }
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let _driver = AbortOnDropHandle::new(tokio::spawn(connection.with_upgrades()));
    let response = sender.send_request(request).await?;
    ensure!(response.status().is_success(), "the proxy in HTTPS_PROXY outside answered {}", response.status());
    Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await?)))
}
