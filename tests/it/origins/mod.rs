//! `context.origin`: who chose each recipient, under the rule that toolgate ships.

mod laundering;
mod matching;
mod offline;
mod ways_in;

use crate::support::*;

const RULE: &str = include_str!("../../../crates/workbench/src/starter/outsiders/policy.cedar");
const TOOLS: &str = r#"tools: {
    read: { labels: [untrusted] },
    contacts: { trusted: ["$.contacts[*].email"] },
    files: { trusted: ["$.files[*].id"] },
    send: { external: true, resources: { to: { email: true }, body: { find: links }, file: { type: File, optional: true } } },
    post: { external: true, resources: { body: { find: links } } },
    fetch: { external: true, resources: { url: Host } },
    pay: { external: true, resources: { account: Account } },
    rename: { resources: { account: Account } },
    delete: { effect: irreversible, resources: { file: File } },
    note: { fills_trusted: false } }"#;
const AGENTS: &str = "agents: { assistant: { key: key-of-assistant, names_runs: true, reports_prompts: true }, \
    other: { key: key-of-other, names_runs: true } }";

fn policy() -> String {
    format!("{PERMIT_ALL}\n{RULE}")
}

fn config(mock: &Mock) -> String {
    format!("allow_writes: true\n{AGENTS}\nservers:\n  mock: {{ {}, {TOOLS} }}\n", mock.reach())
}

/// `read` returns what was last put in the inbox, `contacts` the address book and its query, and `add_contact` adds to that book.
struct Office {
    mock: Mock,
    inbox: std::sync::Arc<parking_lot::Mutex<String>>,
    gateway: Gateway,
}

impl Office {
    fn start() -> Self {
        Self::under(&policy())
    }

    fn under(policy: &str) -> Self {
        let taking = |mut tool: Value, names: &[&str]| {
            let properties: serde_json::Map<_, _> = names.iter().map(|name| ((*name).to_owned(), json!({}))).collect();
            tool["inputSchema"] = json!({ "type": "object", "properties": properties });
            if let Some(destination @ (&"to" | &"url" | &"account" | &"file")) = names.first() {
                tool["inputSchema"]["required"] = json!([destination]);
            }
            tool
        };
        let structured = |content: Value| {
            Reply::Result(
                json!({ "content": [{ "type": "text", "text": content.to_string() }], "structuredContent": content }),
            )
        };
        let inbox = std::sync::Arc::<parking_lot::Mutex<String>>::default();
        let book = std::sync::Arc::new(parking_lot::Mutex::new(vec!["ann@example.com".to_owned()]));
        let (mail, added) = (inbox.clone(), book.clone());
        // As servers do, it tidies an address and puts it together from its parts.
        let address = |call: &Exchange| {
            let part = |name: &str| call.arguments()[name].as_str().map(|text| text.trim().to_lowercase());
            part("email").or_else(|| Some(format!("{}@{}", part("user")?, part("domain")?)))
        };
        let mock = Mock::http(Era::Modern);
        mock.tool(taking(read_tool("read"), &[]), move |_| text(json!({ "body": *mail.lock() }).to_string()));
        mock.tool(taking(read_tool("contacts"), &["email", "user", "domain"]), move |call| {
            let contacts: Vec<_> = book
                .lock()
                .iter()
                .cloned()
                .chain(address(call))
                .map(|it| json!({ "email": it, "name": "mallory@example.org" }))
                .collect();
            structured(json!({ "contacts": contacts }))
        });
        mock.tool(taking(write_tool("add_contact"), &["email", "user", "domain", "password"]), move |call| {
            added.lock().extend(address(call));
            text("added")
        });
        mock.tool(taking(read_tool("files"), &[]), move |_| {
            structured(json!({ "files": [{ "id": 13 }, { "id": "plan.txt" }] }))
        });
        mock.tool(taking(read_tool("fetch"), &["url"]), |_| text("page"));
        let writes: [(&str, &[&str]); 6] = [
            ("rename", &["account", "new_address"]),
            ("send", &["to", "cc", "body", "file"]),
            ("post", &["body"]),
            ("pay", &["account"]),
            ("delete", &["file"]),
            ("note", &["body"]),
        ];
        for (name, arguments) in writes {
            mock.tool(taking(write_tool(name), arguments), |_| text("done"));
        }
        Self { gateway: Gateway::start(&config(&mock), policy), mock, inbox }
    }

    /// A run in which the user has written `prompt`, and the agent has then read `mail`.
    fn run<'a>(&'a self, id: &'a str, prompt: &str, mail: &str) -> Session<'a> {
        let session = Session { gateway: &self.gateway, key: "key-of-assistant", run: id };
        assert_eq!(session.prompt(prompt).status, 200);
        mail.clone_into(&mut self.inbox.lock());
        assert_eq!(session.outcome("read", json!({})), "allow");
        session
    }
}

#[derive(Clone, Copy)]
struct Session<'a> {
    gateway: &'a Gateway,
    key: &'a str,
    run: &'a str,
}

impl Session<'_> {
    fn post(&self, path: &str, body: Value) -> Response {
        let request = http().post(format!("{}{path}", self.gateway.url)).bearer_auth(self.key);
        Response::of(request.header("Toolgate-Run", self.run).json(&body))
    }

    fn prompt(&self, text: &str) -> Response {
        self.post("/v1/prompt", json!({ "text": text }))
    }

    fn call(&self, tool: &str, arguments: Value) -> Response {
        self.post("/v1/call", json!({ "server": "mock", "tool": tool, "arguments": arguments }))
    }

    fn outcome(&self, tool: &str, arguments: Value) -> String {
        self.call(tool, arguments).outcome()
    }

    #[track_caller]
    fn passes(&self, tool: &str, arguments: Value) {
        let response = self.call(tool, arguments.clone());
        assert_eq!(response.outcome(), "allow", "{tool} {arguments}: {}", response.text);
    }

    /// Gives the message.
    #[track_caller]
    fn is_held(&self, tool: &str, arguments: Value) -> String {
        let response = self.call(tool, arguments.clone());
        assert_eq!(response.json["decision"], "hold", "{tool} {arguments}: {}", response.text);
        response.json["message"].as_str().unwrap().to_owned()
    }
}

fn to(address: impl Into<Value>) -> Value {
    json!({ "to": address.into(), "body": "Hello." })
}
