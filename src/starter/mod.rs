//! Starting a project from a harness's MCP config, and keeping its pins up to date.

pub mod drift;
pub mod harness;
mod port;
pub mod profile;
pub mod project;

use crate::call::Raw;
use crate::config::{Config, Server};
use crate::executor::Upstream;

/// Starts or reaches a server for as long as it takes to list its tools.
pub async fn list_once(name: &str, server: &Server, config: &Config) -> anyhow::Result<Vec<Raw>> {
    if server.is_sealed() {
        // Its document is on disk, so this needs neither the API nor its credential.
        return Ok(server.imported_tools());
    }
    let upstream = Upstream::new(name, server, config)?;
    let listed = crate::gate::list_tools(&upstream).await;
    upstream.shutdown().await;
    Ok(listed.map_err(|refusal| anyhow::anyhow!(refusal.message))?.items)
}
