//! HTTP tools: declared, imported from OpenAPI, and with a URL of the agent's choosing.

mod api;
mod bodies;
mod careful;
mod credentials;
mod egress;
mod names;
mod openapi;
mod origins;
mod parameters;
mod segments;
mod serving;

use api::{Api, reply};

use crate::support::*;

/// A config whose server `api` has these keys under `http`, written without indentation.
fn config(http: &str) -> String {
    let keys: String = http.trim().lines().map(|line| format!("      {line}\n")).collect();
    format!("allow_writes: true\nservers:\n  api:\n    http:\n{keys}")
}

fn project(api: &Api, http: &str) -> Project {
    Project::new(&config(&format!("url: {}/v1\n{}", api.url, http.trim())), PERMIT_ALL)
}

/// A project that serves every operation of an OpenAPI 3.0 document, given its text after the version.
fn importing(api: &Api, http: &str, document: &str) -> Project {
    let project = project(api, &format!("openapi: api.yaml\noperations: ['*']\n{http}"));
    project.write("api.yaml", &format!("openapi: 3.0.3\n{document}"));
    project
}

/// The result of a call that the API answered.
#[track_caller]
fn result(gateway: &Gateway, tool: &str, arguments: Value) -> Value {
    let response = gateway.call("api", tool, arguments);
    assert_eq!(response.status, 200, "{}", response.text);
    response.json["result"].clone()
}

#[track_caller]
fn assert_refused(gateway: &Gateway, tool: &str, arguments: Value, code: &str, cause: &str) {
    let response = gateway.call("api", tool, arguments.clone());
    let is_right =
        response.json["code"] == code && response.json["message"].as_str().is_some_and(|it| it.contains(cause));
    assert!(is_right, "{arguments} gave {}", response.text);
}

fn tools(gateway: &Gateway) -> Vec<Value> {
    gateway.get("/v1/tools", None).json["tools"].as_array().unwrap().clone()
}

fn names(gateway: &Gateway) -> Vec<String> {
    tools(gateway).iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
}
