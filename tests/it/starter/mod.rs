//! `init`, `sync` and the shipped examples.

mod examples;
mod formats;
mod init;
mod proposals;
mod secrets;
mod sync;

use serde_json::Value;

use crate::support::{Mock, Project};

/// What `init --from` made of one file.
struct Started {
    project: Project,
    report: Value,
    config: Value,
    /// All that it printed or wrote.
    everything: String,
}

fn start(name: &str, text: &str) -> Started {
    start_in(Project::empty(), name, text)
}

fn start_in(project: Project, name: &str, text: &str) -> Started {
    project.write(name, text);
    let output = project.run(&["init", "--from", name, "--format", "json"]);
    assert_eq!(output.code, 0, "{}", output.stderr);
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let files = report["files"].as_array().unwrap().iter().map(|file| read(&project, file.as_str().unwrap()));
    let everything = files.chain([output.stdout, output.stderr]).collect();
    let config = toolgate_core::config::yaml::parse(&read(&project, "toolgate.yaml"), "config".as_ref()).unwrap();
    Started { project, report, config, everything }
}

fn without_tools(mock: Mock) -> Mock {
    ["echo", "save"].into_iter().for_each(|name| mock.remove_tool(name));
    mock
}

fn read(project: &Project, name: &str) -> String {
    std::fs::read_to_string(project.path(name)).unwrap()
}

impl Started {
    fn url(&self, server: &str) -> String {
        format!("http://{}/mcp/{server}", self.config["listen"].as_str().unwrap())
    }

    fn pasted(&self) -> Value {
        serde_json::from_str(self.report["paste"].as_str().unwrap()).unwrap()
    }

    fn skipped(&self) -> Vec<&str> {
        self.report["skipped"].as_array().unwrap().iter().map(|skipped| skipped["name"].as_str().unwrap()).collect()
    }

    fn assert_tests_pass(&self) {
        let tested = self.project.run(&["test"]);
        assert_eq!(tested.code, 0, "{}{}", tested.stdout, tested.stderr);
    }
}
