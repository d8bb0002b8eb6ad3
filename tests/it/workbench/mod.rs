//! `check`, `test` and `explain`. No server named here exists, and no variable is set.

mod check;
mod docs;
mod explain;
mod fmt;
mod groups;
mod local_time;
mod mutate;
mod policies;
mod schemas;
mod vectors;

use crate::support::{Output, Project, Value, json};

const CONFIG: &str = r#"allow_writes: true
servers:
  files: { command: absent, resources: { path: Path } }
  web: { url: "https://web.invalid/mcp", headers: { Authorization: "Bearer ${WEB_TOKEN}" }, resources: { url: Host } }
  shop: { command: absent }
agents:
  support: { key: "${SUPPORT_KEY}", groups: [staff] }
  intern: { key: "${INTERN_KEY}" }"#;

const REFUNDS: &str = r#"@id("refunds")
permit (principal in Group::"staff", action == Action::"shop/refund", resource)
when { context.input.id like "A*" && context.input.amount.lessThanOrEqual(decimal("50.0")) };
"#;

/// The tools that the cookbook describes.
fn pins() -> String {
    let tool = |name: &str, read_only: bool, properties: Value| {
        let required: Vec<_> = properties.as_object().unwrap().keys().filter(|key| *key != "force").collect();
        let hints =
            json!({"readOnlyHint": read_only, "destructiveHint": name == "refund", "openWorldHint": name == "fetch"});
        json!({"name": name, "annotations": hints, "inputSchema": {"type": "object", "properties": properties, "required": required}})
    };
    let text = json!({"type": "string"});
    let refund = json!({"id": text, "amount": {"type": "number"}, "force": {"type": "boolean"}});
    let search = tool("search", true, json!({"filter": {"type": "object"}}));
    let servers = json!({
        "files": {"tools": [tool("read", true, json!({"path": text})), tool("write", false, json!({"path": text, "text": text}))]},
        "web": {"tools": [tool("fetch", true, json!({"url": text}))]},
        "shop": {"tools": [tool("order", true, json!({"id": text})), search, tool("refund", false, refund)]},
    });
    format!("{:#}", json!({"version": 1, "servers": servers}))
}

fn project(config: &str, policy: &str, vectors: &str) -> Project {
    let project = Project::new(config, policy);
    project.write("schemas/tools.lock.json", &pins());
    project.write("test-vectors/a.yaml", vectors);
    project
}

/// One case by `support`, whose first step is on line 4.
fn case(steps: &[&str]) -> String {
    let steps: String = steps.iter().map(|step| format!("    - {{ {step} }}\n")).collect();
    format!("- name: a case\n  agent: support\n  steps:\n{steps}")
}

fn refund(amount: &str, rest: &str) -> String {
    format!("call: shop/refund, arguments: {{ id: A1, amount: {amount} }}, expect: {rest}")
}

impl Output {
    #[track_caller]
    fn says(&self, code: i32, parts: &[&str]) {
        let all = format!("{}{}", self.stdout, self.stderr);
        assert_eq!(self.code, code, "{all}");
        parts.iter().for_each(|part| assert!(all.contains(part), "no `{part}` in:\n{all}"));
    }

    #[track_caller]
    fn report(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:?}"))
    }
}
