//! Listing a server's tools without a gateway.

use toolgate_core::config::{Config, Server};
use toolgate_core::json::Raw;
use toolgate_gateway::pipeline::list_tools_once;

/// Starts or reaches a server for as long as it takes to list its tools.
pub async fn list_once(name: &str, server: &Server, config: &Config) -> anyhow::Result<Vec<Raw>> {
    if server.is_sealed() {
        // Its document is on disk, so this needs neither the API nor its credential.
        return Ok(server.imported_tools());
    }
    list_tools_once(name, server, config, None, toolgate_gateway::egress::server_egress).await
}
