//! The URL in `store`, which is libpq's.

use std::net::IpAddr;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use tokio::sync::OnceCell;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::parameters::Parameters;
use super::tls::{self, Check};

/// The address, credentials and TLS settings of a PostgreSQL server.
pub(crate) struct Server {
    pub(super) config: tokio_postgres::Config,
    pub(super) tls: MakeRustlsConnect,
    /// Whether TLS is demanded only because the URL does not say.
    pub(super) has_default_tls: bool,
    /// Set once it is known that no pooler shares its sessions with other clients.
    pub(super) has_own_sessions: OnceCell<()>,
}

impl Server {
    /// Files are found from `base`. No error shows the password.
    pub(crate) fn parse(url: &str, base: &Path) -> anyhow::Result<Self> {
        let url = url.trim();
        ensure!(
            url.starts_with("postgres://") || url.starts_with("postgresql://"),
            "it must be a URL such as postgres://USER:PASSWORD@HOST/DATABASE; for SQLite, leave it out"
        );
        ensure!(url.matches('@').count() <= 1, "an `@` in the user or password must be written as %40");
        let start = url.find('@').map_or_else(|| url.find("//").unwrap_or(0) + 2, |at| at + 1);
        let (credentials, rest) = url.split_at(start);
        let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
        let parameters = Parameters::parse(query, base)?;
        let mut config: tokio_postgres::Config = format!("{credentials}{}", parameters.after(address)).parse()?;
        ensure!(!config.get_hosts().is_empty(), "it names no host");

        let settings = &parameters.tls;
        let mode = parameters.ssl_mode.as_deref().or(parameters.has_system_roots.then_some("verify-full"));
        let names_roots = settings.roots.is_some() || parameters.has_system_roots;
        let (ssl_mode, check) = match mode {
            None if is_local(&config) && !names_roots => (SslMode::Prefer, Check::Nothing),
            None | Some("verify-full") => (SslMode::Require, Check::Name),
            Some("disable") => (SslMode::Disable, Check::Nothing),
            Some("allow" | "prefer") if settings.roots.is_some() => (SslMode::Prefer, Check::Authority),
            Some("require" | "verify-ca") if settings.roots.is_some() => (SslMode::Require, Check::Authority),
            Some("verify-ca") => bail!("sslmode=verify-ca needs a file in `sslrootcert`; or use verify-full"),
            Some("allow" | "prefer" | "require") if names_roots => {
                bail!("sslrootcert=system needs sslmode=verify-full")
            }
            Some("allow" | "prefer") => (SslMode::Prefer, Check::Nothing),
            Some("require") => (SslMode::Require, Check::Nothing),
            Some(_) => bail!("`sslmode` must be disable, allow, prefer, require, verify-ca or verify-full"),
        };
        config.ssl_mode(ssl_mode);
        if config.get_application_name().is_none() {
            config.application_name(parameters.fallback_application_name.as_deref().unwrap_or("toolgate"));
        }
        if config.get_hosts().len() > 1 {
            // Otherwise a standby, or a host that is gone, would be the end of the search.
            if config.get_target_session_attrs() == TargetSessionAttrs::Any {
                config.target_session_attrs(TargetSessionAttrs::ReadWrite);
            }
            if config.get_connect_timeout().is_none() {
                config.connect_timeout(std::time::Duration::from_secs(1));
            }
        }
        let tls = MakeRustlsConnect::new(tls::client(check, settings)?);
        let has_default_tls = mode.is_none() && ssl_mode == SslMode::Require;
        Ok(Self { config, tls, has_default_tls, has_own_sessions: OnceCell::new() })
    }

    pub(crate) fn unusable(&self) -> String {
        let hosts = self.config.get_hosts().iter().map(|host| match host {
            Host::Tcp(name) => name.clone(),
            Host::Unix(folder) => folder.display().to_string(),
        });
        let database = self.config.get_dbname().or(self.config.get_user()).unwrap_or_default();
        format!("cannot use the PostgreSQL database `{database}` on {}", hosts.collect::<Vec<_>>().join(", "))
    }

    /// Says how to go on when it is the default that stands in the way.
    pub(super) fn explain<T>(&self, connected: anyhow::Result<T>) -> anyhow::Result<T> {
        match connected {
            Err(error) if self.has_default_tls && format!("{error:#}").contains("TLS") => Err(error).context(
                "with no `sslmode` in `store`, the server must show a certificate that can be verified; \
                 name its authority with `?sslrootcert=FILE`, or on a network that you trust add `?sslmode=require`, \
                 which encrypts without verifying, or `?sslmode=disable`",
            ),
            connected => connected,
        }
    }
}

fn is_local(config: &tokio_postgres::Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()),
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_local_server_or_the_url_itself_allows_plain_text() {
        let mode = |rest: &str| {
            Server::parse(&format!("postgres://u:p?w@{rest}"), Path::new("/")).unwrap().config.get_ssl_mode()
        };
        for local in ["localhost/d", "127.0.0.1:5/d", "[::1]/d", "/d?host=/run/postgresql", "db/d?sslmode=prefer"] {
            assert_eq!(mode(local), SslMode::Prefer, "{local}");
        }
        for other in ["db/d", "localhost,db/d", "localhost/d?hostaddr=192.0.2.1", "localhost/d?sslrootcert=system"] {
            assert_eq!(mode(other), SslMode::Require, "{other}");
        }
        assert_eq!(mode("db/d?connect_timeout=2&sslmode=disable"), SslMode::Disable);
    }
}
