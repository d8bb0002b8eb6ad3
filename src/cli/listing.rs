//! Listing a server's tools without a gateway.

use toolgate_core::config::{Config, Server};
use toolgate_core::json::Raw;
use toolgate_gateway::pipeline::list_tools;
use toolgate_gateway::upstream::Upstream;

/// Starts or reaches a server for as long as it takes to list its tools.
pub async fn list_once(name: &str, server: &Server, config: &Config) -> anyhow::Result<Vec<Raw>> {
    if server.is_sealed() {
        // Its document is on disk, so this needs neither the API nor its credential.
        return Ok(server.imported_tools());
    }
    let upstream = Upstream::new(name, server, config, toolgate_gateway::egress::server_egress)?;
    let listed = list_tools(&upstream).await;
    upstream.shutdown().await;
    Ok(listed.map_err(|refusal| anyhow::anyhow!(refusal.message))?.items)
}
