//! The connections of an API: trust, proxies and name resolution.

use std::time::Duration;

use anyhow::Context;
use reqwest::{Certificate, Client, Proxy, redirect};
use toolgate_core::config::{Config, Http, Text};
use url::Url;

use super::egress::Egress;
use crate::identity::oidc::is_loopback;

pub fn new(base: Option<&Url>, http: &Http, egress: &Egress, config: &Config) -> anyhow::Result<Client> {
    let builder = Client::builder()
        .connect_timeout(Duration::from_secs(10))
        // Below the five seconds after which Node and Apache close one, so that a write seldom meets a closing connection.
        .pool_idle_timeout(Duration::from_secs(4))
        .retry(reqwest::retry::never())
        .redirect(redirect::Policy::none());
    let proxy = http.proxy.as_ref().map(Text::resolve).transpose()?;
    let (mut builder, is_direct) = match (base, proxy.as_deref()) {
        // A proxy would resolve the name itself, to an address that is never checked.
        (None, _) => (builder.no_proxy().dns_resolver(egress.clone()).pool_max_idle_per_host(0), true),
        (Some(_), Some(proxy)) if proxy != "none" => {
            (builder.proxy(Proxy::all(proxy).ok().context("`proxy` is not a URL")?), false)
        }
        (Some(base), None) if !is_loopback(base) => (builder, false),
        _ => (builder.no_proxy(), true),
    };
    if let Some(file) = &http.ca {
        let file = config.base.join(file.resolve()?);
        let pem = toolgate_core::config::yaml::read_text(&file).context("cannot read `ca`")?;
        let authorities = Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|all| !all.is_empty());
        builder = builder
            .tls_certs_merge(authorities.with_context(|| format!("{} holds no PEM certificate", file.display()))?);
    } else if is_direct && base.is_some_and(|base| base.scheme() == "http") {
        // No TLS will be spoken, so the system's authorities need not be loaded, or exist.
        builder = builder.tls_certs_only([]);
    }
    Ok(builder.build()?)
}
