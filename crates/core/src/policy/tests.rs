mod arguments;
mod index;
mod loading;
mod net;
mod oddities;
mod parties;
mod portable;
mod queries;
mod resources;

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::call::{Call, Code, Decision};
use crate::catalog::{Pins, ServerPins};
use crate::config::Config;
use crate::json::Raw;
use crate::paths::Links;

const PERMIT_ALL: &str = "@id(\"all\") permit (principal, action, resource);\n";

/// A project in `/project` with the one server `s`, which is asked by the agent `a`.
#[derive(Clone)]
struct Project {
    config: String,
    server: String,
    tools: Vec<Value>,
    sources: Sources,
}

fn tool(name: &str, reads: bool, properties: Value) -> Value {
    let hints = json!({"readOnlyHint": reads, "destructiveHint": false, "openWorldHint": false});
    json!({"name": name, "annotations": hints, "inputSchema": {"type": "object", "properties": properties}})
}

fn file(name: &str, text: &str) -> SourceFile {
    SourceFile { path: name.into(), name: name.to_owned(), text: text.to_owned() }
}

impl Project {
    fn new(tools: impl IntoIterator<Item = Value>) -> Self {
        Self {
            config: "allow_writes: true".to_owned(),
            server: String::new(),
            tools: tools.into_iter().collect(),
            sources: Sources::default(),
        }
    }

    /// `read` and `write`, with `path` bound.
    fn files() -> Self {
        let path = json!({"path": {"type": "string"}});
        Self::new([tool("read", true, path.clone()), tool("write", false, path)]).server("resources: { path: Path }")
    }

    fn config(self, config: &str) -> Self {
        Self { config: config.to_owned(), ..self }
    }

    fn server(self, server: &str) -> Self {
        Self { server: server.to_owned(), ..self }
    }

    fn entities(mut self, entities: Value, schema: &str) -> Self {
        self.sources.entities = vec![file("entities.json", &serde_json::to_string_pretty(&entities).unwrap())];
        self.sources.schemas = vec![file("own.cedarschema", schema)];
        self
    }

    fn try_compile(&self, policies: &str) -> Result<Rulebook, String> {
        let text =
            format!("state: /var/state/own\n{}\nservers:\n  s: {{ command: x, {} }}\n", self.config, self.server);
        let config = Config::parse(&text, Path::new("/project/toolgate.yaml")).unwrap();
        let tools: Vec<_> = self.tools.iter().map(Raw::of).collect();
        let pins = Pins {
            servers: (!tools.is_empty()).then(|| ("s".to_owned(), ServerPins::of(&tools))).into_iter().collect(),
        };
        let sources = Sources { policies: vec![file("p.cedar", policies)], pins, ..self.sources.clone() };
        Rulebook::compile(Arc::new(config), &sources).map_err(|faults| faults.to_string())
    }

    fn compile(&self, policies: &str) -> Rulebook {
        self.try_compile(policies).unwrap_or_else(|faults| panic!("{faults}"))
    }
}

impl Rulebook {
    /// `arguments` is JSON text, so that a test can spell what `Value` would change.
    fn shaped(&self, tool: &str, arguments: impl ToString) -> Shaped {
        let arguments = Raw::parse(arguments.to_string().into(), 64).unwrap();
        self.shape(
            &Call::tool(Arc::new(self.config().caller("a")), "s".to_owned(), tool.to_owned(), Some(arguments)),
            None,
            Links::AsText,
        )
    }

    fn verdict(&self, tool: &str, arguments: impl ToString) -> Verdict {
        self.decide(&self.shaped(tool, arguments), facts(&Run::default()))
    }

    /// `None` when the call is allowed.
    fn code(&self, tool: &str, arguments: impl ToString) -> Option<Code> {
        self.verdict(tool, arguments).code()
    }

    fn listed(&self) -> Vec<&str> {
        let tools = self.catalog().server("s").unwrap().tools();
        tools.filter(|tool| self.lists(&self.config().caller("a"), tool, None)).map(|tool| tool.name.as_str()).collect()
    }
}

fn facts(run: &Run) -> Facts<'_> {
    Facts { run, now: "2027-01-04T08:30:00Z".parse().unwrap(), approved: false }
}
