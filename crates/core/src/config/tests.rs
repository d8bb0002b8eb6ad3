use super::*;
use crate::call::Effect;

fn parse(text: &str) -> Result<Config, String> {
    Config::parse(text, Path::new("toolgate.yaml")).map_err(|error| error.to_string())
}

#[test]
fn a_fault_names_its_line_and_cause() {
    let cases = [
        ("mode: enforce\nalow_writes: true\n", "toolgate.yaml:2:", "alow_writes"),
        ("mode: enforce\nallow_writes: maybe\n", "toolgate.yaml:2:", "bool"),
        ("mode: enforce\nmode: log-only\n", "toolgate.yaml:2:", "duplicate"),
        ("\nmode: shadow\n", "toolgate.yaml:2:", "log-only"),
        ("\n\nidle: soon\n", "toolgate.yaml:3:", "length of time"),
        ("limits:\n  depth: 1000\n", "toolgate.yaml:2:", "from 4 to 256"),
        ("servers:\n  ok: { command: x }\n  Files: { command: x }\n", "toolgate.yaml:3:", "a-z"),
        ("servers:\n  ok: { command: x }\n  files: { args: [x] }\n", "toolgate.yaml:3:", "`command` or `url`"),
        ("servers:\n  files:\n    command: x\n    resources: { path: path }\n", "toolgate.yaml:4:", "entity type"),
        ("agents:\n  a:\n    key: \"${KEY\"\n", "toolgate.yaml:3:", "variable's name"),
    ];
    for (text, place, cause) in cases {
        let error = parse(text).unwrap_err();
        assert!(error.starts_with(place) && error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn variables_are_read_only_when_needed() {
    let config = parse("agents: { a: { key: \"x-${TOOLGATE_TEST_UNSET}\" }, b: { key: \"$${A}\" } }").unwrap();
    let key = |agent: &str| config.agents[agent].key.as_ref().unwrap().resolve().map_err(|error| error.to_string());
    assert_eq!(key("a"), Err("the environment variable TOOLGATE_TEST_UNSET is not set".to_owned()));
    assert_eq!(key("b"), Ok("${A}".to_owned()));
}

#[test]
fn numbers_and_sizes_may_be_written_bare_and_json_is_accepted() {
    let config =
        parse(r#"{"limits": {"body": 4096, "result": "2MB"}, "servers": {"a": {"command": "x", "args": [8080]}}}"#)
            .unwrap();
    assert_eq!((config.limits.body, config.limits.result), (Size(4096), Size(2 << 20)));
    assert_eq!(config.servers["a"].args[0].resolve().unwrap(), "8080");
}

#[test]
fn enforcing_wins_where_agent_and_server_both_set_a_mode() {
    let text = "servers: { lax: { command: x, mode: log-only }, plain: { command: x } }\n\
                agents: { strict: { mode: enforce }, lax: { mode: log-only }, plain: {} }";
    let config = parse(text).unwrap();
    assert_eq!(config.mode_of("strict", "lax"), Mode::Enforce);
    assert_eq!(config.mode_of("plain", "lax"), Mode::LogOnly);
    assert_eq!(config.mode_of("lax", "plain"), Mode::LogOnly);
    assert_eq!(config.mode_of("plain", "plain"), Mode::Enforce);
}

#[test]
fn the_most_specific_setting_wins_for_each_key() {
    let text = "servers:\n  s:\n    command: x\n    external: true\n    tools:\n      '*': { effect: write, labels: [a] }\n      \
                'read_*': { effect: read }\n      read_mail: { labels: [b] }\n";
    let settings = parse(text).unwrap().servers["s"].settings_of("read_mail", |_| true);
    assert_eq!(
        (settings.effect, settings.external, settings.labels),
        (Some(Effect::Read), Some(true), Some(vec!["b".to_owned()]))
    );
}

#[test]
fn secrets_are_found_by_name_and_in_addresses() {
    let text = "servers:\n  a: { url: 'https://u:url-password@h/mcp?api_key=query-secret&page=not-a-secret', secrets: [X-Own], \
                headers: { Authorization: Bearer header-secret, X-Own: named-secret, X-Team: not-a-secret, X-Key: short } }";
    let secrets = parse(text).unwrap().secrets();
    for secret in ["url-password", "query-secret", "header-secret", "named-secret"] {
        assert!(secrets.contains(&secret.to_owned()), "{secret}");
    }
    assert!(!secrets.contains(&"not-a-secret".to_owned()) && !secrets.contains(&"short".to_owned()));
}
