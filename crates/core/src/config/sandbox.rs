//! What a server's programs may see and reach.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::Text;
use super::network::{hosts_in, is_loopback};

/// Confines a server's programs with bubblewrap. They see the system's programs, these paths, and nothing else.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Sandbox {
    /// Folders and files that can be read.
    pub read: Vec<Text>,
    /// Folders and files that can be read and written.
    pub write: Vec<Text>,
    /// Folders and files within those that cannot be seen.
    pub hide: Vec<Text>,
    /// Whether the machine's network can be reached, loopback included.
    pub network: bool,
    /// The only hosts that can be reached, through the egress proxy. Each is `HOST` or `HOST:PORT`.
    pub hosts: Vec<String>,
    /// Whether Unix sockets can be opened, among them the machine's own that are in sight.
    pub sockets: bool,
}

impl Sandbox {
    fn check_hosts(&self) -> Result<(), String> {
        if self.network && !self.hosts.is_empty() {
            return Err("a sandbox takes either `network: true` or `hosts`".to_owned());
        }
        for (host, port) in hosts_in("sandbox.hosts", &self.hosts)? {
            // The port is bound on the sandbox's own loopback, without privileges.
            if is_loopback(&host) && port.is_none_or(|port| port < 1024) {
                return Err(format!(
                    "sandbox.hosts: the service on `{host}` needs its port, which must be 1024 or above"
                ));
            }
        }
        Ok(())
    }
}

/// `sandbox:` with nothing after it asks for one too.
pub(super) fn even_if_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Sandbox>, D::Error> {
    let sandbox: Sandbox = Option::deserialize(deserializer)?.unwrap_or_default();
    sandbox.check_hosts().map_err(serde::de::Error::custom)?;
    // What `hide` names need not exist, so a pattern would hide nothing and no one would hear of it.
    match sandbox.hide.iter().filter_map(|path| path.resolve().ok()).find(|path| path.contains('*')) {
        Some(path) => Err(serde::de::Error::custom(format!("`hide` takes paths, and `{path}` is a pattern"))),
        None => Ok(Some(sandbox)),
    }
}
