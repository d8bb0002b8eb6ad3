//! The settings of the egress proxy.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;

use schemars::JsonSchema;
use serde::Deserialize;
use url::Host;

use super::Text;
use crate::text::excerpt;

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Network {
    /// By the name of a variable. The sandbox gets a placeholder in it, which the proxy replaces with the real value.
    pub credentials: BTreeMap<String, NetworkCredential>,
    /// Hosts that may resolve to a private address, or to loopback. Each is `HOST` or `HOST:PORT`.
    pub private: Vec<String>,
    /// Hosts whose TLS is not terminated. A connection to one is a `net:tunnel`.
    pub tunnel: Vec<String>,
    /// A PEM file of further roots for verifying the hosts that the proxy connects to.
    pub ca: Option<Text>,
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NetworkCredential {
    /// The real value, usually `${NAME}`.
    pub value: Text,
    /// The only hosts that get it. Each is `HOST` or `HOST:PORT`.
    pub hosts: Vec<String>,
}

impl Network {
    /// The credentials whose variables are set.
    pub(super) fn secrets(&self) -> impl Iterator<Item = String> {
        self.credentials.values().filter_map(|credential| Some(credential.value.resolve().ok()?.trim().to_owned()))
    }

    pub(super) fn check(&self) -> Result<(), String> {
        hosts_in("network.private", &self.private)?;
        let tunnelled = hosts_in("network.tunnel", &self.tunnel)?;
        for (name, credential) in &self.credentials {
            let is_variable = name.starts_with(|first: char| !first.is_ascii_digit())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            if !is_variable {
                let name = excerpt(name);
                return Err(format!("network.credentials: `{name}` is not the name of an environment variable"));
            }
            let key = format!("network.credentials.{name}.hosts");
            if credential.hosts.is_empty() {
                return Err(format!("{key}: name the hosts that may get this credential"));
            }
            for (host, port) in hosts_in(&key, &credential.hosts)? {
                let overlaps = |other: &Option<u16>| port.is_none() || other.is_none() || port == *other;
                if tunnelled.iter().any(|(other, other_port)| *other == host && overlaps(other_port)) {
                    return Err(format!("{key}: `{host}` is in `network.tunnel`, where no credential can be put in"));
                }
            }
        }
        Ok(())
    }
}

pub(super) fn hosts_in(key: &str, entries: &[String]) -> Result<Vec<(Host, Option<u16>)>, String> {
    let fault = |entry: &str| {
        let advice = "write a name or an address, with or without a port, such as `git.example.com:3000`";
        format!("{key}: `{}` is not a host; {advice}", excerpt(entry))
    };
    entries.iter().map(|entry| host_and_port(entry).ok_or_else(|| fault(entry))).collect()
}

/// Reads an entry of one of the lists of hosts: `HOST` or `HOST:PORT`. With a port, an IPv6 address is in brackets.
pub fn host_and_port(entry: &str) -> Option<(Host, Option<u16>)> {
    if let Ok(address) = entry.parse::<Ipv6Addr>() {
        return Some((Host::Ipv6(address), None));
    }
    let (name, port) = match entry.rsplit_once(':').filter(|_| !entry.ends_with(']')) {
        Some((name, port)) => (name, Some(port.parse().ok().filter(|port| *port != 0)?)),
        None => (entry, None),
    };
    let host = Host::parse(name.strip_suffix('.').unwrap_or(name)).ok()?;
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    match &host {
        Host::Domain(name) if !name.split('.').all(is_label) => None,
        _ => Some((host, port)),
    }
}

pub fn is_loopback(host: &Host) -> bool {
    match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    }
}
