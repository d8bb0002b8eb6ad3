//! Budgets, labels and stops.

mod budgets;
mod clock;
mod labels;
mod shares;
mod stops;

use serde_json::{Value, json};

use crate::support::*;

/// A gateway with writes on, in front of `mock` with these settings. Each agent's key is `key-of-NAME`.
fn start(mock: &Mock, server: &str, agents: &[(&str, &str)], policy: &str) -> Gateway {
    let agents: String =
        agents.iter().map(|(name, settings)| format!("  {name}: {{ key: key-of-{name}, {settings} }}\n")).collect();
    Gateway::start(
        &format!("allow_writes: true\nservers:\n  mock: {{ {}, {server} }}\nagents:\n{agents}", mock.reach()),
        policy,
    )
}

impl Gateway {
    /// `who` is an agent, or `AGENT in RUN`.
    fn by(&self, who: &str, tool: &str, arguments: Value) -> Response {
        let (agent, run) = who.split_once(" in ").map_or((who, None), |(agent, run)| (agent, Some(run)));
        let request = http().post(format!("{}/v1/call", self.url)).bearer_auth(format!("key-of-{agent}"));
        let request = run.into_iter().fold(request, |request, run| request.header("Toolgate-Run", run));
        Response::of(request.json(&json!({"server": "mock", "tool": tool, "arguments": arguments})))
    }

    fn outcome(&self, who: &str, tool: &str) -> String {
        self.by(who, tool, json!({})).outcome()
    }

    fn command_json(&self, args: &[&str]) -> Value {
        let output = self.run(&[args, &["--format", "json"]].concat());
        serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{}", output.stderr))
    }
}

/// How many of `count` calls at once are allowed.
fn allowed_of(count: usize, call: impl Fn(usize) -> String + Sync) -> usize {
    std::thread::scope(|scope| {
        let call = &call;
        let calls: Vec<_> = (0..count).map(|number| scope.spawn(move || call(number))).collect();
        calls.into_iter().map(|call| call.join().unwrap()).filter(|outcome| outcome == "allow").count()
    })
}

fn with_arguments(mut tool: Value, properties: Value) -> Value {
    tool["inputSchema"] = json!({"type": "object", "properties": properties});
    tool
}
