//! Playbooks: running them, retrying them, and the offline commands on them.

mod approvals;
mod offline;
mod retries;
mod running;

use std::sync::Arc;

use parking_lot::Mutex;

use crate::support::*;

/// It reads a port, and then writes twice with another read and a `require` between.
const MEND: &str = r#"
        parameters: { path: { type: string, required: true } }
        steps:
          - call: mock/show
            arguments: { path: path }
            values: { state: { result: state, type: string }, owner: { result: owner, type: string } }
          - require: 'context.values.state == "down"'
            else: The port is not down.
          - call: mock/save
            arguments: { path: path, text: { template: "for {result:owner}" } }
            values: { ticket: { result: number, type: integer } }
          - call: mock/load
            values: { load: { result: load, type: integer } }
          - require: 'context.values.load < 10'
          - call: mock/bounce
            arguments: { path: path, text: { template: "ticket {result:ticket}" } }
        result: [ticket]"#;
const ONLY_INSIDE: &str = r#"@id("reads") permit (principal, action in Action::"read", resource);
    @id("mend") permit (principal, action == Action::"ops/mend", resource);
    @id("inside") permit (principal, action in Action::"write", resource) when { context.playbook == "ops/mend" };"#;
const ASK_BOUNCE: &str =
    r#"@id("ask") forbid (principal, action == Action::"mock/bounce", resource) unless { context.approved };"#;

/// A server whose reads `show` and `load` answer what the test sets, and whose writes `save` and `bounce` count.
#[derive(Clone)]
struct Switch {
    mock: Mock,
    answer: Arc<Mutex<Value>>,
    /// The tool that does not answer until its call is cancelled.
    stuck: Arc<Mutex<&'static str>>,
}

impl Switch {
    fn new() -> Self {
        let answer = json!({ "state": "down", "owner": "ann@example.com", "load": 1, "note": "not for the agent" });
        let switch =
            Self { mock: Mock::http(Era::Modern), answer: Arc::new(Mutex::new(answer)), stuck: Arc::default() };
        for tool in [read_tool("show"), read_tool("load"), write_tool("save"), write_tool("bounce")] {
            let (name, this) = (tool["name"].as_str().unwrap().to_owned(), switch.clone());
            switch.mock.tool(tool, move |call| {
                if *this.stuck.lock() == name {
                    return call.until_cancelled();
                }
                match name.as_str() {
                    "show" | "load" => {
                        Reply::Result(json!({ "content": [], "structuredContent": *this.answer.lock() }))
                    }
                    _ => text(json!({ "number": this.calls(&name).len() }).to_string()),
                }
            });
        }
        switch
    }

    fn set(&self, field: &str, value: Value) {
        self.answer.lock()[field] = value;
    }

    /// The arguments of each call of a tool.
    fn calls(&self, tool: &str) -> Vec<Value> {
        let all = self.mock.seen("tools/call").into_iter().map(|seen| seen.message["params"].clone());
        all.filter(|params| params["name"] == tool).map(|params| params["arguments"].clone()).collect()
    }

    /// How often `show`, `save`, `load` and `bounce` were called.
    fn counts(&self) -> [usize; 4] {
        ["show", "save", "load", "bounce"].map(|tool| self.calls(tool).len())
    }

    /// The playbook is `ops/mend`, and its settings start on line 6.
    fn config(&self, playbook: &str, tools: &str) -> String {
        format!(
            "allow_writes: true\nservers:\n  ops:\n    playbooks:\n      mend:{playbook}\n  \
             mock: {{ {}, tools: {{ {tools} }} }}\n",
            self.mock.reach()
        )
    }

    fn start(&self, policy: &str) -> Gateway {
        Gateway::start(&self.config(MEND, ""), policy)
    }

    /// A project with pins, that is not served.
    fn project(&self, playbook: &str, policy: &str) -> Project {
        let project = Project::new(&self.mock.config(), PERMIT_ALL);
        assert_eq!(project.run(&["sync"]).code, 0);
        project.write_config(&self.config(playbook, ""));
        project.write("policies/main.cedar", policy);
        project
    }
}

fn mend(gateway: &Gateway) -> Response {
    gateway.call("ops", "mend", json!({ "path": "p1" }))
}

fn mend_with_key(gateway: &Gateway, key: &str) -> Output {
    gateway.run(&["call", "ops/mend", "{ path: p1 }", "--idempotency-key", key, "--format", "json"])
}

fn approve(gateway: &Gateway, held: &Response) {
    let output = gateway.run(&["approvals", "approve", held.json["approval"].as_str().expect(&held.text)]);
    assert_eq!(output.code, 0, "{output:?}");
}

/// The status and the code of an answer.
fn ending(answer: &Response) -> (u16, &str) {
    (answer.status, answer.json["code"].as_str().unwrap_or_default())
}
