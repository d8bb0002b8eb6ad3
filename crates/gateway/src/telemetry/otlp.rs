//! Exporters from the standard `OTEL_*` variables.
//!
//! For spans and metrics the SDK reads the endpoint, headers, timeout and compression. The rest is read here.

use std::borrow::Cow;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry::{Key, KeyValue};
use opentelemetry_otlp::tonic_types::transport::{Certificate, ClientTlsConfig, Identity};
use opentelemetry_otlp::{
    MetricExporter, Protocol, RetryPolicy, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig,
};
use opentelemetry_sdk::Resource;
use percent_encoding::percent_decode_str;
use toolgate_core::redact::Redactor;

use crate::http_client::{ClientOptions, Route, TrustRoots};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// A shorter header value is a tenant's name or a switch, and hiding it would mangle ordinary text.
const MIN_SECRET_BYTES: usize = 8;

/// The endpoint and protocol for one OTLP signal: logs, traces or metrics.
pub(super) struct SignalSettings {
    /// As it stands in the variables' names.
    name: &'static str,
    pub redactor: Redactor,
    protocol: Protocol,
    endpoint: Option<String>,
}

/// The exporters' builders share their methods, and no trait that has them all.
macro_rules! exporter {
    ($signal:expr, $kind:ty) => {{
        if $signal.is_grpc() {
            let mut builder = <$kind>::builder().with_tonic().with_retry_policy(RetryPolicy::recommended());
            if let Some(tls) = $signal.grpc_tls()? {
                builder = builder.with_tls_config(tls);
            }
            Ok(builder.build()?)
        } else {
            let builder = <$kind>::builder().with_http().with_retry_policy(RetryPolicy::recommended());
            Ok(builder.with_protocol($signal.protocol).with_http_client($signal.http_client()?).build()?)
        }
    }};
}

impl SignalSettings {
    /// `None` when the signal is off, as it is until an endpoint or the exporter is named.
    pub(crate) fn read(name: &'static str, redactor: &Redactor) -> anyhow::Result<Option<Self>> {
        let endpoint = setting(name, "ENDPOINT");
        let headers = setting(name, "HEADERS").map(|(_, headers)| headers).unwrap_or_default();
        let secrets = secrets(&headers, endpoint.as_ref().map(|(_, url)| url.as_str()));
        // They are in use until the process ends.
        std::mem::forget(redactor.register_in_use("collector", secrets));

        let exporter = format!("OTEL_{name}_EXPORTER");
        let is_on = match variable(&exporter).map(|value| value.to_ascii_lowercase()).as_deref() {
            _ if variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) => false,
            None => endpoint.is_some(),
            Some(list) if list.split(',').any(|kind| kind.trim() == "otlp") => true,
            Some("none") => false,
            Some(other) => {
                tracing::warn!("{exporter} is `{other}`, and toolgate knows only `otlp`, so this signal is not sent");
                false
            }
        };
        if !is_on {
            return Ok(None);
        }
        let protocol = protocol(name)?;
        if let Some((variable, url)) = &endpoint {
            let is_url = url::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
            let is_grpc_address = protocol == Protocol::Grpc && !url.contains("://");
            ensure!(is_url || is_grpc_address, "{variable} must be an http or https URL");
        }
        Ok(Some(Self { name, redactor: redactor.clone(), protocol, endpoint: endpoint.map(|(_, url)| url) }))
    }

    pub(crate) fn is_grpc(&self) -> bool {
        self.protocol == Protocol::Grpc
    }

    pub(crate) fn timeout(&self) -> Duration {
        let milliseconds = setting(self.name, "TIMEOUT").and_then(|(_, value)| value.parse().ok());
        milliseconds.map_or(DEFAULT_TIMEOUT, Duration::from_millis)
    }

    pub(crate) fn is_json(&self) -> bool {
        self.protocol == Protocol::HttpJson
    }

    /// Over HTTP, `path` follows an endpoint that all signals share.
    pub(crate) fn url(&self, path: &str) -> anyhow::Result<url::Url> {
        let default = if self.is_grpc() { "http://localhost:4317" } else { "http://localhost:4318" };
        let endpoint = self.endpoint.as_deref().unwrap_or(default);
        let scheme = if self.grpc_tls()?.is_some() { "https" } else { "http" };
        let endpoint = if endpoint.contains("://") { endpoint.to_owned() } else { format!("{scheme}://{endpoint}") };
        let mut url = url::Url::parse(&endpoint).context("the endpoint is not a URL")?;
        if !self.is_grpc() && variable(&format!("OTEL_EXPORTER_OTLP_{}_ENDPOINT", self.name)).is_none() {
            url.set_path(&format!("{}{path}", url.path().trim_end_matches('/')));
        }
        Ok(url)
    }

    /// As in the SDK, an entry that is no valid header is left out.
    pub(crate) fn headers(&self) -> HeaderMap {
        let list = setting(self.name, "HEADERS").map(|(_, list)| list).unwrap_or_default();
        let header = |(name, value): (&str, &str)| {
            let mut value = HeaderValue::from_bytes(&Cow::from(percent_decode_str(value.trim()))).ok()?;
            value.set_sensitive(true);
            Some((HeaderName::try_from(name.trim()).ok()?, value))
        };
        list.split(',').filter_map(|entry| entry.split_once('=')).filter_map(header).collect()
    }

    pub(crate) fn uses_gzip(&self) -> anyhow::Result<bool> {
        let Some((variable, value)) = setting(self.name, "COMPRESSION") else { return Ok(false) };
        match value.to_ascii_lowercase().as_str() {
            "gzip" => Ok(true),
            "none" => Ok(false),
            _ => bail!("{variable} is `{value}`, and must be `gzip` or `none`"),
        }
    }

    pub(crate) fn span_exporter(&self) -> anyhow::Result<SpanExporter> {
        exporter!(self, SpanExporter)
    }

    pub(crate) fn metric_exporter(&self) -> anyhow::Result<MetricExporter> {
        exporter!(self, MetricExporter)
    }

    /// Left to itself, the SDK would trust no certificate at all.
    pub(crate) fn grpc_tls(&self) -> anyhow::Result<Option<ClientTlsConfig>> {
        let is_insecure = setting(self.name, "INSECURE").is_some_and(|(_, value)| value.eq_ignore_ascii_case("true"));
        let is_secure = |url: &str| url.starts_with("https://") || !(url.contains("://") || is_insecure);
        if !self.endpoint.as_deref().is_some_and(is_secure) {
            return Ok(None);
        }
        let mut tls = match self.file("CERTIFICATE")? {
            Some(roots) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(roots)),
            None => ClientTlsConfig::new().with_enabled_roots(),
        };
        if let Some((certificate, key)) = self.identity()? {
            tls = tls.identity(Identity::from_pem(certificate, key));
        }
        Ok(Some(tls))
    }

    pub(crate) fn http_client(&self) -> anyhow::Result<reqwest::blocking::Client> {
        // No redirect is followed. It would turn the POST into a GET that seems to succeed.
        let mut options =
            ClientOptions { route: Route::EnvironmentProxy, timeout: Some(self.timeout()), ..ClientOptions::default() };
        if let Some(roots) = self.file("CERTIFICATE")? {
            options.roots = TrustRoots::Only(reqwest::Certificate::from_pem_bundle(&roots)?);
        } else if !self.endpoint.as_ref().is_some_and(|url| url.starts_with("https://")) {
            options.roots = TrustRoots::Only(Vec::new());
        }
        if let Some((certificate, key)) = self.identity()? {
            options.identity = Some(reqwest::Identity::from_pem(&[certificate, key].join(&b'\n'))?);
        }
        options.build_blocking()
    }

    fn identity(&self) -> anyhow::Result<Option<(Vec<u8>, Vec<u8>)>> {
        match (self.file("CLIENT_CERTIFICATE")?, self.file("CLIENT_KEY")?) {
            (Some(certificate), Some(key)) => Ok(Some((certificate, key))),
            (None, None) => Ok(None),
            _ => bail!("set both OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY, or neither"),
        }
    }

    fn file(&self, part: &str) -> anyhow::Result<Option<Vec<u8>>> {
        let Some((variable, path)) = setting(self.name, part) else { return Ok(None) };
        let text = std::fs::read_to_string(&path)
            .with_context(|| format!("cannot read the PEM file that {variable} names"))?;
        ensure!(text.contains("-----BEGIN "), "the file that {variable} names is not in PEM format");
        Ok(Some(text.trim_start_matches('\u{feff}').into()))
    }
}

fn protocol(signal: &str) -> anyhow::Result<Protocol> {
    let Some((variable, value)) = setting(signal, "PROTOCOL") else { return Ok(Protocol::HttpBinary) };
    match value.to_ascii_lowercase().as_str() {
        "grpc" => Ok(Protocol::Grpc),
        "http/protobuf" => Ok(Protocol::HttpBinary),
        "http/json" => Ok(Protocol::HttpJson),
        _ => bail!("{variable} is `{value}`, and must be `grpc`, `http/protobuf` or `http/json`"),
    }
}

/// The signal's own variable, or else the one for all signals, and its value.
fn setting(signal: &str, part: &str) -> Option<(String, String)> {
    let names = [format!("OTEL_EXPORTER_OTLP_{signal}_{part}"), format!("OTEL_EXPORTER_OTLP_{part}")];
    names.into_iter().find_map(|name| variable(&name).map(|value| (name, value)))
}

/// The specification reads an empty variable as an unset one.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Vendors name their credentials freely, so every value in the headers and the endpoint's query counts as one.
fn secrets(headers: &str, endpoint: Option<&str>) -> Vec<String> {
    let url = endpoint.and_then(|url| url::Url::parse(url).ok());
    let query = url.as_ref().and_then(url::Url::query).unwrap_or_default();
    let pairs = headers.split(',').chain(query.split('&')).filter_map(|pair| pair.split_once('='));
    let values = pairs.filter(|(name, _)| !is_routing(name)).map(|(_, value)| value);
    let mut secrets = Vec::new();
    for value in values.chain(url.as_ref().and_then(url::Url::password)) {
        let decoded = percent_decode_str(value).decode_utf8_lossy();
        let after_scheme = decoded.split_whitespace().next_back().unwrap_or_default();
        secrets.extend([value.trim(), decoded.trim(), after_scheme].map(str::to_owned));
    }
    secrets.retain(|secret| secret.len() >= MIN_SECRET_BYTES);
    secrets
}

/// These hold words such as `production`, which would otherwise vanish from tools' results.
fn is_routing(header: &str) -> bool {
    let header = header.trim().to_ascii_lowercase();
    let endings = ["orgid", "tenant", "dataset", "project", "name", "content-type", "user-agent"];
    endings.iter().any(|ending| header.ends_with(ending))
}

/// `toolgate` at its version, unless `OTEL_SERVICE_NAME` or `OTEL_RESOURCE_ATTRIBUTES` says otherwise.
pub(super) fn resource() -> Resource {
    let detected = Resource::builder().build();
    let given =
        |key| detected.get(&Key::from_static_str(key)).filter(|value| !value.as_str().starts_with("unknown_service"));
    let defaults = [
        ("service.name", "toolgate".to_owned()),
        ("service.version", env!("CARGO_PKG_VERSION").to_owned()),
        ("service.instance.id", ulid::Ulid::generate().to_string()),
    ];
    let missing = defaults.into_iter().filter(|(key, _)| given(key).is_none());
    Resource::builder().with_attributes(missing.map(|(key, value)| KeyValue::new(key, value))).build()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_secrets_and_routing_is_not() {
        let headers = "Authorization=Bearer%20abcdefgh,x-honeycomb-team=ijklmnop,X-Scope-OrgID=production,on=1";
        let mut found = secrets(headers, Some("https://me:qrstuvwx@collector.example/?sig=12345678"));
        found.dedup();
        assert_eq!(found, ["Bearer%20abcdefgh", "Bearer abcdefgh", "abcdefgh", "ijklmnop", "12345678", "qrstuvwx"]);
    }
}
