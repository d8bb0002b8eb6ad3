//! Where a provider's documents are, and fetching them (OpenID Connect Discovery and RFC 8414).

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use http_body_util::{BodyExt, Limited};
use serde_json::{Map, Value};
use toolgate_core::config::{Config, Issuer};
use toolgate_core::text::excerpt;
use url::Url;

use super::{KeySet, same_url};
use crate::http_client::{ClientOptions, Redirects, TrustRoots, is_loopback};
use crate::identity::read_pem;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;
const DEFAULT_REFRESH: Duration = Duration::from_secs(5 * 60);

/// The settings that decide which keys a provider has. While they stay equal, a reload keeps the keys.
#[derive(PartialEq)]
pub struct ProviderSource {
    pub issuer: String,
    pub refresh: Duration,
    keys: KeysLocation,
    ca: Option<Vec<u8>>,
}

#[derive(PartialEq)]
enum KeysLocation {
    Given(Url),
    DiscoveredAt(Url),
}

impl ProviderSource {
    pub fn new(settings: &Issuer, config: &Config) -> anyhow::Result<Self> {
        let issuer = settings.issuer.resolve()?.trim().to_owned();
        ensure!(!issuer.is_empty(), "`issuer` is empty");
        let keys = match &settings.jwks_url {
            Some(url) => KeysLocation::Given(safe_url(url.resolve()?.trim()).context("jwks_url")?),
            None => KeysLocation::DiscoveredAt(safe_url(&issuer).context("issuer")?),
        };
        let ca = settings.ca.as_ref().map(|file| read_pem(&config.base.join(file.resolve()?)));
        let refresh = settings.refresh.map_or(DEFAULT_REFRESH, |period| period.0);
        ensure!(refresh >= Duration::from_secs(1), "`refresh` must be at least 1s");
        Ok(Self { issuer, refresh, keys, ca: ca.transpose().context("ca")? })
    }

    fn url(&self) -> &Url {
        let (KeysLocation::Given(url) | KeysLocation::DiscoveredAt(url)) = &self.keys;
        url
    }
}

/// The HTTP client for one provider's metadata, keys and endpoints.
pub struct ProviderClient {
    pub source: ProviderSource,
    pub http: reqwest::Client,
}

impl ProviderClient {
    pub(super) fn new(source: ProviderSource) -> anyhow::Result<Self> {
        let mut options = ClientOptions {
            redirects: Redirects::SameOrigin,
            timeout: Some(TIMEOUT),
            keep_idle: None,
            ..ClientOptions::for_url(source.url())
        };
        if let Some(pem) = &source.ca {
            options.roots = TrustRoots::system_and_pem(pem).context("`ca` holds no PEM certificate")?;
        }
        Ok(Self { source, http: options.build()? })
    }

    /// The provider's metadata.
    pub async fn discover(&self) -> anyhow::Result<Map<String, Value>> {
        let issuer = safe_url(&self.source.issuer)?;
        let (origin, path) = (issuer.origin().ascii_serialization(), issuer.path().trim_end_matches('/'));
        let found = match self.get(format!("{origin}{path}/.well-known/openid-configuration").parse()?).await {
            Ok(found) => found,
            Err(first) => {
                let oauth = format!("{origin}/.well-known/oauth-authorization-server{path}").parse()?;
                self.get(oauth).await.map_err(|_| first.context("its discovery document"))?
            }
        };
        let named = found.get("issuer").and_then(Value::as_str).unwrap_or_default();
        ensure!(same_url(named, &self.source.issuer), "its discovery document is that of `{}`", excerpt(named));
        Ok(found)
    }

    /// An address in the metadata. A provider that is elsewhere cannot point at this machine's services.
    pub fn endpoint(&self, metadata: &Map<String, Value>, name: &str) -> anyhow::Result<Url> {
        let url = metadata.get(name).and_then(Value::as_str);
        let url = safe_url(url.with_context(|| format!("its discovery document has no `{name}`"))?)?;
        ensure!(!is_loopback(&url) || is_loopback(self.source.url()), "its `{name}` is on this machine");
        Ok(url)
    }

    pub(super) async fn keys(&self) -> anyhow::Result<KeySet> {
        let url = match &self.source.keys {
            KeysLocation::Given(url) => url.clone(),
            KeysLocation::DiscoveredAt(_) => self.endpoint(&self.discover().await?, "jwks_uri")?,
        };
        let document = self.get(url).await?;
        Ok(KeySet::new(document.get("keys").and_then(Value::as_array).context("the answer has no list `keys`")?))
    }

    async fn get(&self, url: Url) -> anyhow::Result<Map<String, Value>> {
        // A query may hold a secret.
        let response = self.http.get(url).send().await.map_err(reqwest::Error::without_url)?;
        ensure!(response.status().is_success(), "the answer is {}", response.status());
        let body = Limited::new(reqwest::Body::from(response), MAX_DOCUMENT_BYTES).collect().await;
        let body = body.map_err(|_| anyhow!("the answer is cut short, or larger than {MAX_DOCUMENT_BYTES} bytes"))?;
        let body = body.to_bytes();
        serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body))
            .context("the answer is not a JSON object")
    }
}

fn safe_url(text: &str) -> anyhow::Result<Url> {
    let url = Url::parse(text).context("it is not a URL")?;
    let is_safe = url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url));
    let origin = url.origin().ascii_serialization();
    ensure!(is_safe, "keys are fetched over HTTPS, or HTTP on loopback, and `{}` is neither", excerpt(&origin));
    Ok(url)
}
