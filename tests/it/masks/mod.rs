//! `@mask` and `record_result`.

mod offline;
mod recorded;
mod ways;

use crate::support::*;

const MAIL: &str = "ann@example.com";
const CARD: &str = "4111 1111 1111 1111";
const SALARY: u64 = 91_357;

const POLICY: &str = r#"@id("support") @mask("email, card_number, $..salary")
permit (principal in Group::"support", action, resource);
@id("finance") permit (principal in Group::"finance", action, resource);
"#;

fn customer() -> Value {
    json!({ "id": 7, "email": MAIL, "card": CARD, "job": { "salary": SALARY }, "since": "2027-01-04" })
}

fn masked_customer() -> Value {
    json!({ "id": 7, "email": "[masked]", "card": "[masked]", "job": { "salary": "[masked]" }, "since": "2027-01-04" })
}

fn result_of(value: &Value) -> Value {
    json!({ "content": [{ "type": "text", "text": value.to_string() }], "structuredContent": value })
}

/// Its `get` and its `save` answer with the customer.
fn crm(mock: Mock) -> Mock {
    let answer = |_: &Exchange| Reply::Result(result_of(&customer()));
    mock.tool(read_tool("get"), answer).tool(write_tool("save"), answer)
}

/// The agents are `support` and `finance`, each in the group of its name.
fn config(mock: &Mock, tools: &str, more: &str) -> String {
    format!(
        "allow_writes: true\nservers:\n  mock: {{ {}, tools: {{ {tools} }} }}\nagents:\n  \
         support: {{ key: key-of-support, groups: [support] }}\n  finance: {{ key: key-of-finance, groups: [finance] }}\n{more}",
        mock.reach()
    )
}

fn call(gateway: &Gateway, agent: &str, tool: &str) -> Response {
    gateway.call_as(&format!("key-of-{agent}"), "mock", tool, json!({ "path": "7" }))
}

fn client(gateway: &Gateway, era: Era, agent: &str) -> Client {
    let client = Client::new(&gateway.mcp_url("mock"), era).key(&format!("key-of-{agent}"));
    client.capabilities(json!({ "elicitation": {}, "sampling": {} })).connect()
}

#[track_caller]
fn assert_hidden(seen: &impl std::fmt::Display) {
    let seen = seen.to_string();
    assert!(!seen.contains(MAIL) && !seen.contains(CARD) && !seen.contains(&format!(":{SALARY}")), "{seen}");
}

#[track_caller]
fn assert_masked(seen: &impl std::fmt::Display) {
    assert_hidden(seen);
    assert!(seen.to_string().contains("[masked]"), "{seen}");
}

#[track_caller]
fn says(project: &Project, args: &[&str], code: i32, parts: &[&str]) {
    let output = project.run(args);
    let all = format!("{}{}", output.stdout, output.stderr);
    assert_eq!(output.code, code, "{all}");
    for part in parts {
        assert!(all.contains(part), "no `{part}` in:\n{all}");
    }
}
