//! Grants, stops by user, alerts, and looking into an incident.

mod alerts;
mod grants;
mod incidents;

use crate::identity::reload;
use crate::support::*;

/// The agents `bot` and `helper` act for `ann`, and `other` for `bob`. Each key is `key-of-NAME`.
const PARTIES: &str = "allow_writes: true
agents:
  bot: { key: key-of-bot, user: ann }
  helper: { key: key-of-helper, user: ann }
  other: { key: key-of-other, user: bob }
operators:
  vic: { token: token-of-vic }
  olga: { token: token-of-olga }
  max: { token: token-of-max, role: admin }
";

fn config(mock: &Mock, more: &str) -> String {
    format!("{PARTIES}{}{more}\n", mock.config())
}

fn outcome(gateway: &Gateway, agent: &str, tool: &str) -> String {
    gateway.call_as(&format!("key-of-{agent}"), "mock", tool, json!({})).outcome()
}

/// What a command that must succeed prints. Its words have spaces between them.
#[track_caller]
fn command(project: &Project, line: &str) -> String {
    let output = project.run(&line.split(' ').collect::<Vec<_>>());
    assert_eq!(output.code, 0, "{line}: {output:?}");
    output.stdout
}

#[track_caller]
fn command_json(project: &Project, line: &str) -> Value {
    serde_json::from_str(&command(project, &format!("{line} --format json"))).unwrap()
}

#[track_caller]
fn assert_fails(project: &Project, line: &str, cause: &str) {
    let output = project.run(&line.split(' ').collect::<Vec<_>>());
    assert!(output.code != 0 && format!("{}{}", output.stdout, output.stderr).contains(cause), "{line}: {output:?}");
}

/// A request to the admin API, which is a POST if it has a body.
fn api(gateway: &Gateway, operator: &str, path: &str, body: Option<Value>) -> Response {
    let url = format!("{}/api/{path}", gateway.admin_url);
    let request = body.map_or_else(|| http().get(&url), |body| http().post(&url).json(&body));
    Response::of(request.bearer_auth(format!("token-of-{operator}")))
}
