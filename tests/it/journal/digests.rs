//! Digests that are stored depend only on what users write.

use std::sync::Arc;

use toolgate_core::config::Config;
use toolgate_core::policy::Rulebook;

use super::*;

fn rulebook(config: &str) -> Rulebook {
    let project = Project::new(config, PERMIT_ALL);
    Rulebook::load(Arc::new(Config::load(&project.path("toolgate.yaml")).unwrap())).unwrap()
}

#[test]
fn the_rulebook_s_digest_follows_the_settings_that_decide_and_no_secret() {
    let config = "protect: []\ndetection: { canaries: { trap: first-canary } }\n\
        agents: { a: { key: first-key, rate: 1/1m } }\n\
        servers: { s: { url: 'http://example.com', headers: { X-Token: first-token }, labels: [one] } }";
    let digest = |config: &str| rulebook(config).digest().to_owned();
    // A change of this value is a change of the digest's form, which then needs a new version.
    assert_eq!(digest(config), "cb6e6b1acc8eb615d549b9b7099b6b74");
    assert_eq!(digest(&config.replace("first", "second")), digest(config));
    assert_eq!(digest(&config.replace("key: first-key, rate: 1/1m", "rate: 1/1m, key: first-key")), digest(config));
    for (from, to) in [("1/1m", "2/1m"), ("[one]", "[two]"), ("trap", "bait"), ("[]", "['**/x']")] {
        assert_ne!(digest(&config.replace(from, to)), digest(config), "{to}");
    }
}

#[test]
fn a_precheck_has_the_digest_that_the_first_release_recorded() {
    let precheck = r#"{ call: get, arguments: { path: path, text: { template: "it's \"{text}\"" },
        more: { value: { list: [1, 2.5, true, null, é] } } }, values: { n: { result: $.n, type: count, optional: true } } }"#;
    let mock = Mock::http(Era::Modern).tool(read_tool("get"), |_| text("{}"));
    let server = format!("{}, tools: {{ save: {{ precheck: {} }} }}", mock.reach(), precheck.replace('\n', ""));
    let gateway = Gateway::start(&format!("allow_writes: true\nservers: {{ mock: {{ {server} }} }}"), PERMIT_ALL);
    let call = gateway.call("mock", "save", json!({ "path": "a", "text": "b" })).json["call"].clone();
    assert_eq!(record(&gateway.records_after(2, "executed"), &call, "permitted")["precheck_settings"], "a4138d95f089");
}
