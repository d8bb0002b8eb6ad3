//! A plain HTTP API as a server: its settings, and how they become tools.

mod credential;
mod declared;
mod document;
mod routes;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

pub use credential::CredentialCarrier;
pub(crate) use credential::HttpCredential;
use ipnet::IpNet;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::value::from_text;
use super::{Server, Size, Text};
use crate::http_tool::{BodyFormat, Routes, Slashes, operation};

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Http {
    /// What every tool's path is added to. Without it, each tool takes its whole URL from the agent.
    pub url: Option<Text>,
    pub headers: BTreeMap<String, Text>,
    pub credential: Option<HttpCredential>,
    /// A PEM file of certificate authorities to trust besides the system's.
    pub ca: Option<Text>,
    /// The proxy's URL, or `none`. By default from `HTTPS_PROXY` and its kin, except for loopback.
    pub proxy: Option<Text>,
    /// Values for these parameters, in every tool that has them. The agent cannot set them. Null leaves one out.
    pub fixed: BTreeMap<String, Value>,
    /// A file in OpenAPI 3 or Swagger 2.0.
    pub openapi: Option<PathBuf>,
    /// The operations that become tools: ids, in which `*` stands for any text, or `METHOD /path`.
    pub operations: Vec<String>,
    /// Tools by name: each is described here, or is an operation under this name.
    pub tools: BTreeMap<String, HttpTool>,
    /// Whether a redirect to another path of the same origin is followed. By default, only if there is no `url`.
    pub follow_redirects: Option<bool>,
    /// The loopback, private and link-local addresses that a URL of the agent's may lead to.
    pub allow_addresses: Vec<AddressRange>,
    /// The largest response, after decompression. By default, 4 MB.
    pub max_response: Option<Size>,
    #[serde(skip)]
    pub routes: Arc<Routes>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct HttpTool {
    /// An operation of the document, in place of `method`, `path`, `parameters` and `body`.
    pub operation: Option<String>,
    /// By default, `GET`.
    pub method: Option<String>,
    /// Such as `/lights/{id}`.
    pub path: Option<String>,
    pub description: Option<String>,
    /// For each argument a JSON Schema, with `in`, `required`, `name`, `style` and `explode` as in OpenAPI.
    pub parameters: BTreeMap<String, Map<String, Value>>,
    /// How the body is written.
    pub body: Option<BodyFormat>,
    /// Values that the agent cannot set, over those of the server.
    pub fixed: BTreeMap<String, Value>,
    /// The path parameters that may hold `/`, and how it is sent.
    pub slashes: BTreeMap<String, Slashes>,
}

/// An IP address, or a range such as `10.1.0.0/16`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AddressRange(IpNet);

impl AddressRange {
    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.contains(&address.to_canonical())
    }
}

impl FromStr for AddressRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = text.parse::<IpAddr>().map(|address| address.to_canonical().into()).or_else(|_| text.parse());
        range.map(Self).map_err(|_| format!("`{text}` is no IP address, and no range such as `10.1.0.0/16`"))
    }
}

from_text!(AddressRange, { "type": "string", "examples": ["10.1.0.0/16"] });

impl Http {
    /// The settings that it shares with an MCP server over HTTP.
    pub fn connection(&self) -> Server {
        let (url, headers, ca, proxy) = (self.url.clone(), self.headers.clone(), self.ca.clone(), self.proxy.clone());
        Server { url, headers, ca, proxy, ..Server::default() }
    }

    /// The rules that need no document.
    pub(super) fn check(&self) -> Result<(), String> {
        let imports = !self.operations.is_empty() || self.tools.values().any(|tool| tool.operation.is_some());
        let holds_secret =
            |(name, value): (&String, &Text)| super::marks_secret(name) || value.variables().next().is_some();
        let fault = match self.url {
            _ if self.openapi.is_some() && !imports => "`openapi` needs `operations`, which lists those to serve",
            _ if self.openapi.is_none() && imports => "`operations` and `operation` need `openapi`",
            _ if self.tools.is_empty() && !imports => "`http` needs `tools`, or `openapi` and `operations`",
            Some(_) if !self.allow_addresses.is_empty() => {
                "`allow_addresses` is for tools whose URL the agent chooses. With `url`, only its origin is reached"
            }
            None if imports => "`openapi` needs `url`: the document's own `servers` are not used",
            None if self.credential.is_some() || self.headers.iter().any(holds_secret) => {
                "a credential, or a header that may hold one, needs `url`, or else the agent could choose who gets it"
            }
            None if self.proxy.as_ref().is_some_and(|proxy| proxy.resolve().ok().as_deref() != Some("none")) => {
                "`proxy` needs `url`: behind a proxy, the address that an agent's URL leads to cannot be checked"
            }
            _ => return self.check_headers(),
        };
        Err(fault.to_owned())
    }

    fn check_headers(&self) -> Result<(), String> {
        let carrier = self.credential.as_ref().map(HttpCredential::carrier).transpose()?;
        for name in self.headers.keys() {
            let header = http::HeaderName::from_str(name).map_err(|_| format!("`{name}` is not a header's name"))?;
            if operation::frames_message(header.as_str()) {
                return Err(format!("the header `{name}` is part of the protocol, and set by toolgate"));
            }
            if carrier.as_ref().and_then(CredentialCarrier::header) == Some(&header) {
                return Err(format!("`{name}` is set by both `headers` and `credential`"));
            }
        }
        Ok(())
    }
}
