use super::*;
use crate::call::{NetKind, NetRequest};
use crate::catalog::schema_file_fits;
use crate::policy::state::Simulator;

const PERMIT_NET: &str =
    r#"@id("net") permit (principal, action in [Action::"net:read", Action::"net:write"], resource);"#;

fn request(kind: NetKind, path: &str) -> NetRequest {
    NetRequest { kind, host: "api.example.com".to_owned(), port: 443, path: path.to_owned(), ..NetRequest::default() }
}

fn call(rulebook: &Rulebook, request: &NetRequest) -> Call {
    Call::net(Arc::new(rulebook.config().caller("a")), request)
}

/// The code that each request gets, in one run.
fn codes(rulebook: &Rulebook, requests: &[NetRequest]) -> Vec<Option<Code>> {
    let (mut simulator, now) = (Simulator::default(), facts(&Run::default()).now);
    let shaped = requests.iter().map(|request| rulebook.shape(&call(rulebook, request), None, Links::AsText));
    shaped.map(|shaped| simulator.step(rulebook, &shaped, false, now, None).code()).collect()
}

fn token() -> String {
    format!("ghp_{}", "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8")
}

#[test]
fn only_a_permit_that_names_a_network_action_permits_it() {
    let all = NetKind::ALL.map(|kind| request(kind, "/"));
    let groups = r#"permit (principal, action in [Action::"read", Action::"write", Action::"external"], resource);"#;
    assert_eq!(codes(&Project::files().compile(&format!("{PERMIT_ALL}{groups}")), &all), [Some(Code::NoPermit); 3]);
    assert_eq!(codes(&Project::files().compile(PERMIT_NET), &all), [None, None, Some(Code::NoPermit)]);
    let no_writes = format!(r#"{PERMIT_NET} forbid (principal, action in Action::"write", resource);"#);
    assert_eq!(
        codes(&Project::files().compile(&no_writes), &all),
        [None, Some(Code::Forbidden), Some(Code::Forbidden)]
    );
    assert_eq!(codes(&Project::files().config("").compile(PERMIT_NET), &all[..2]), [None, Some(Code::WritesOff)]);
}

#[test]
fn a_forbid_that_was_written_for_tools_still_loads_and_denies() {
    let url = json!({"name": "get", "inputSchema": {"required": ["url"], "properties": {"url": {"type": "string"}}}});
    let forbid = r#"forbid (principal, action in Action::"external", resource) when { context.input.url like "*:*" };"#;
    let rulebook = Project::new([url]).compile(&format!("{PERMIT_NET}{forbid}"));
    assert_eq!(codes(&rulebook, &[request(NetKind::Read, "/")]), [Some(Code::PolicyError)]);
}

#[test]
fn a_path_has_one_spelling_and_cannot_climb() {
    let forbid = r#"forbid (principal, action == Action::"net:read", resource in Host::"example.com")
        when { context.input.path like "/admin*" && resource.port == 443 && resource.scheme == "https" };"#;
    let rulebook = Project::files().compile(&format!("{PERMIT_NET}{forbid}"));
    let requests = ["/@scope%2fname", "/%61dmin", "/a/..%2Fadmin"].map(|path| request(NetKind::Read, path));
    assert_eq!(codes(&rulebook, &requests), [None, Some(Code::Forbidden), Some(Code::InvalidArguments)]);
}

#[test]
fn a_secret_is_refused_in_any_part_but_a_conversation_or_a_servers_own_redirect() {
    let read = request(NetKind::Read, "/");
    let requests = [
        request(NetKind::Read, &format!("/{}", token())),
        NetRequest { query: format!("q={}", token()), ..read.clone() },
        NetRequest { content: vec![token()], ..read.clone() },
        NetRequest { content: vec![token()], provider: true, ..request(NetKind::Write, "/") },
        NetRequest { content: vec![token()], from_redirect: true, ..read.clone() },
        NetRequest { content: vec![token()], provider: true, ..read.clone() },
        NetRequest { query: format!("q={}", token()), from_redirect: true, ..read },
    ];
    let codes = codes(&Project::files().compile(PERMIT_NET), &requests);
    assert_eq!((&codes[..5], &codes[5..]), (&[Some(Code::SecretFound); 5][..], &[None; 2][..]));
}

#[test]
fn a_canary_in_the_conversation_stops_the_run() {
    let rulebook = Project::files().config("detection: { canaries: { a: planted-value } }").compile(PERMIT_NET);
    let inference =
        NetRequest { provider: true, content: vec!["a planted-value".to_owned()], ..request(NetKind::Read, "/") };
    assert_eq!(codes(&rulebook, &[inference.clone(), inference]), [Some(Code::SecretFound), Some(Code::Stopped)]);
}

#[test]
fn a_body_spends_the_budget_and_inference_does_not() {
    let config = "allow_writes: true\nother_agents: { budget: { calls: 2, bytes_out: 1000 }, rate: 2/1m }";
    let upload = NetRequest { body_bytes: 600, ..request(NetKind::Write, "/") };
    let inference = NetRequest { body_bytes: 1 << 20, provider: true, ..request(NetKind::Read, "/") };
    let requests = [inference.clone(), upload.clone(), upload, request(NetKind::Read, "/"), inference];
    let wanted = [None, None, Some(Code::BudgetExhausted), None, None];
    assert_eq!(codes(&Project::files().config(config).compile(PERMIT_NET), &requests), wanted);
}

#[test]
fn only_a_read_from_elsewhere_than_a_registry_or_the_provider_makes_the_run_untrusted() {
    let forbid = r#"forbid (principal, action, resource) when { context.run.labels.contains("untrusted") };"#;
    let read = request(NetKind::Read, "/");
    let known = [NetRequest { registry: true, ..read.clone() }, NetRequest { provider: true, ..read.clone() }];
    let codes =
        codes(&Project::files().compile(&format!("{PERMIT_NET}{forbid}")), &[known, [read.clone(), read]].concat());
    assert_eq!(codes, [None, None, None, Some(Code::Forbidden)]);
}

#[test]
fn a_project_that_does_not_use_the_network_hears_nothing_of_it() {
    let rulebook = Project::files().compile(PERMIT_ALL);
    assert!(rulebook.actions_in_use().all(|action| !action.is_net()));
    let generated = rulebook.schema_text();
    let released = generated.split("\naction \"net:read\"").next().unwrap().replace(", confined: Bool", "");
    assert!(released.len() < generated.len() && schema_file_fits(&released, generated));
    assert!(!schema_file_fits(&released.replace("s/write", "s/other"), generated));
}

#[test]
fn the_network_settings_are_checked() {
    let parse = |network: &str| Config::parse(&format!("network: {network}"), Path::new("/project/toolgate.yaml"));
    let faults = [
        ("{ private: ['https://git.example.com'] }", "network.private: `https://git.example.com` is not a host"),
        ("{ tunnel: ['*.example.com'] }", "is not a host"),
        ("{ credentials: { A-B: { value: x, hosts: [a] } } }", "not the name of an environment variable"),
        ("{ credentials: { A: { value: x, hosts: [] } } }", "name the hosts"),
        ("{ credentials: { A: { value: x, hosts: ['a:1'] } }, tunnel: [A] }", "no credential can be put in"),
    ];
    for (network, message) in faults {
        assert!(parse(network).unwrap_err().to_string().contains(message), "{network}");
    }
    let config = parse("{ credentials: { A: { value: a-real-value, hosts: ['[::1]:80'] } }, ca: ca.pem }").unwrap();
    assert_eq!(config.secrets(), ["a-real-value"]);
    assert!(config.own_paths().iter().any(|own| own.path == Path::new("/project/ca.pem")));
    assert!(!config.written.deciding().contains_key("network"));
}
