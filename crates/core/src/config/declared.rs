//! Tools that a harness runs itself. The config describes them, so they need no server and no pins.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Config, Server, ServerName, ToolPattern, ToolSettings, yaml};
use crate::schema_check::SchemaCheck;

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeclaredTool {
    #[serde(default)]
    pub description: Option<String>,
    /// The JSON Schema of its arguments.
    pub schema: Value,
}

/// The contents of `built_in.yaml`.
#[derive(Deserialize)]
struct BuiltInTools {
    declare: BTreeMap<String, DeclaredTool>,
    tools: BTreeMap<ToolPattern, ToolSettings>,
}

/// Whether a tool is one of `built_in.yaml`.
pub fn is_built_in(tool: &str) -> bool {
    ["read", "list", "write", "delete", "shell", "fetch", "web_search", "delegate", "internal"].contains(&tool)
}

impl Server {
    /// Whether the gateway only decides on its tools.
    pub fn is_declared(&self) -> bool {
        self.builtin || !self.declare.is_empty()
    }

    /// Checks what is declared, and adds the built-in tools. The operator's own settings for those win.
    pub(super) fn complete_declared(&mut self) -> Result<(), String> {
        if !self.builtin && !self.programs.is_empty() {
            return Err("`programs` describes a harness's shell commands, so it goes with `builtin: true`".to_owned());
        }
        super::program::check(&self.programs)?;
        if !self.is_declared() {
            return Ok(());
        }
        let Self { declare, builtin, mode, root, local, resources, labels, external, tools, .. } = self.clone();
        let rest =
            Self { allow_findings: self.allow_findings.clone(), programs: self.programs.clone(), ..Self::default() };
        if *self != (Self { declare, builtin, mode, root, local, resources, labels, external, tools, ..rest }) {
            return Err("the harness runs the tools of `declare` and `builtin`, so there is no server to reach: \
                        remove `command`, `url` and their settings"
                .to_owned());
        }
        self.declare.iter().try_for_each(|(name, tool)| tool.check(name))?;
        if !self.builtin {
            return Ok(());
        }
        let BuiltInTools { declare, tools } =
            yaml::parse(include_str!("built_in.yaml"), "built_in.yaml".as_ref()).map_err(|fault| fault.to_string())?;
        if let Some(name) = declare.keys().find(|name| self.declare.contains_key(*name)) {
            return Err(format!("`{name}` is a built-in tool, and cannot be declared again"));
        }
        self.declare.extend(declare);
        for (name, built_in) in tools {
            let inherited = self.settings_of(name.as_str(), |_| false).labels.unwrap_or_default();
            let own = self.tools.entry(name).or_default();
            own.effect = own.effect.or(built_in.effect);
            own.external = own.external.or(built_in.external);
            own.write_if = own.write_if.take().or(built_in.write_if);
            own.labels = own.labels.take().or(built_in.labels.map(|labels| [inherited, labels].concat()));
            own.resources = built_in.resources.into_iter().chain(std::mem::take(&mut own.resources)).collect();
        }
        Ok(())
    }
}

impl DeclaredTool {
    /// No server stands behind the schema to check what it would let through.
    fn check(&self, name: &str) -> Result<(), String> {
        if matches!(name, "" | "*") {
            return Err("a declared tool needs a name other than `*`".to_owned());
        }
        if self.schema.get("type").and_then(Value::as_str) != Some("object") {
            return Err(format!("the schema of `{name}` needs `type: object`"));
        }
        SchemaCheck::whole(&self.schema).map_err(|cause| format!("the schema of `{name}` is not valid: {cause}"))?;
        Ok(())
    }
}

impl Config {
    /// The servers that the gateway connects to.
    pub fn upstreams(&self) -> impl Iterator<Item = (&ServerName, &Server)> {
        self.servers.iter().filter(|(_, server)| !server.is_declared())
    }

    pub fn has_upstream(&self, name: &str) -> bool {
        self.servers.get(name).is_some_and(|server| !server.is_declared())
    }

    /// The name under which hooks' calls of built-in tools are judged.
    pub fn built_in_server(&self) -> &str {
        self.servers.iter().find(|(_, server)| server.builtin).map_or("harness", |(name, _)| name.as_str())
    }
}
