//! libpq's parameters, in the terms of our client library, which knows only some of them.

use std::path::Path;

use anyhow::{bail, ensure};
use percent_encoding::percent_decode_str;

use super::tls::TlsSettings;

/// These tune what we do not use: GSSAPI, TLS compression, encrypted keys, other encodings and newer protocols. The
/// last five are not libpq's, and stand in the URLs that hosting providers hand out.
const IGNORED: &str = "krbsrvname gsslib gssdelegation sslcompression sslpassword client_encoding max_protocol_version \
    pgbouncer supa connection_limit pool_timeout schema";
/// To ignore one of these would drop a check that the operator asked for, or a source of settings.
const UNSUPPORTED: &str = "sslcrl sslcrldir require_auth requirepeer passfile service";

/// The query parameters of a PostgreSQL URL.
#[derive(Default)]
pub(super) struct Parameters {
    pub ssl_mode: Option<String>,
    pub has_system_roots: bool,
    pub tls: TlsSettings,
    pub fallback_application_name: Option<String>,
    hosts: Option<String>,
    ports: Option<String>,
    /// Those for the client library, each as `name=value` and still escaped.
    others: Vec<String>,
}

impl Parameters {
    /// Files are found from `base`.
    pub(crate) fn parse(query: &str, base: &Path) -> anyhow::Result<Self> {
        let mut all = Self::default();
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, escaped) = parameter.split_once('=').unwrap_or((parameter, ""));
            let value = percent_decode_str(escaped).decode_utf8_lossy();
            let is_in = |list: &str| list.split(' ').any(|known| known == name);
            match (name, &*value) {
                _ if is_in(IGNORED) => {}
                ("sslrootcert" | "sslcert" | "sslkey" | "host" | "port" | "connect_timeout", "") => {}
                // node-postgres's word, which Heroku's manual uses.
                ("sslmode", "no-verify") => all.ssl_mode = Some("require".to_owned()),
                ("sslmode", mode) => all.ssl_mode = Some(mode.to_owned()),
                ("ssl", "true") | ("requiressl", "1") => drop(all.ssl_mode.get_or_insert_with(|| "require".to_owned())),
                ("sslrootcert", "system") => all.has_system_roots = true,
                ("sslrootcert", file) => all.tls.roots = Some(base.join(file)),
                ("sslcert", file) => all.tls.certificate = Some(base.join(file)),
                ("sslkey", file) => all.tls.key = Some(base.join(file)),
                ("sslsni", "0" | "1") => all.tls.omits_name = value == "0",
                ("ssl_min_protocol_version", "TLSv1.3") => all.tls.omits_tls12 = true,
                ("ssl_max_protocol_version", "TLSv1.2") => all.tls.omits_tls13 = true,
                ("ssl_min_protocol_version", "TLSv1" | "TLSv1.1" | "TLSv1.2")
                | ("ssl_max_protocol_version", "TLSv1.3")
                | ("min_protocol_version", "3.0")
                | ("gssencmode", "disable" | "prefer")
                | ("sslcertmode", "allow")
                | ("requiressl", "0") => {}
                ("gssencmode", _) => bail!("`gssencmode` must be disable or prefer: toolgate encrypts only with TLS"),
                ("fallback_application_name", name) => all.fallback_application_name = Some(name.to_owned()),
                ("host", _) => all.hosts = Some(escaped.replace("%2C", ",").replace("%2c", ",")),
                ("port", _) => all.ports = Some(escaped.to_owned()),
                ("keepalives_count", _) => all.others.push(format!("keepalives_retries={escaped}")),
                ("target_session_attrs", "primary") => all.others.push(format!("{name}=read-write")),
                ("target_session_attrs", "standby") => all.others.push(format!("{name}=read-only")),
                ("target_session_attrs", "prefer-standby") => {}
                _ => {
                    ensure!(!is_in(UNSUPPORTED), "the parameter `{name}` is not supported");
                    all.others.push(parameter.to_owned());
                }
            }
        }
        Ok(all)
    }

    /// What follows the credentials in the client library's URL. `address` is `HOST:PORT,…/DATABASE`. As in libpq,
    /// the parameters `host` and `port` take the place of those in it.
    pub(crate) fn after(&self, address: &str) -> String {
        if self.hosts.is_none() && self.ports.is_none() {
            return format!("{address}?{}", self.others.join("&"));
        }
        let (authority, database) = address.split_once('/').unwrap_or((address, ""));
        let (mut hosts, mut ports) = (Vec::new(), Vec::new());
        for server in authority.split(',') {
            let (host, port) = server.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((server, ""));
            hosts.push(host.trim_matches(['[', ']']));
            ports.push(port);
        }
        let hosts = self.hosts.as_ref().map_or(hosts, |hosts| hosts.split(',').collect());
        let mut query: Vec<_> =
            hosts.iter().filter(|host| !host.is_empty()).map(|host| format!("host={host}")).collect();
        query.push(format!("port={}", self.ports.clone().unwrap_or_else(|| ports.join(","))));
        query.extend(self.others.iter().cloned());
        format!("/{database}?{}", query.join("&"))
    }
}
