use super::*;

const FOR_ALICE: &str =
    "allow_writes: true\nagents: { a: { groups: [soc], user: alice } }\nusers: { alice: { groups: [staff] } }";
const NOTE: &str = r#"{"path":"/note"}"#;

#[test]
fn the_agent_and_its_user_each_need_a_permit() {
    let project = Project::files().config(FOR_ALICE);
    let for_agent = "@id(\"agent\") permit (principal in Group::\"soc\", action, resource);";
    let verdict = project.compile(for_agent).verdict("read", NOTE);
    assert_eq!(
        verdict.refusal().unwrap().message,
        r#"No policy permits User::"alice" to call s/read on Path::"/note"."#
    );
    let both = project.compile(&format!(
        "{for_agent} @id(\"user\") permit (principal in Group::\"staff\", action in Action::\"read\", resource);"
    ));
    assert_eq!(both.verdict("read", NOTE).policies, ["agent", "user"]);
    assert_eq!(both.listed(), ["read"]);
}

#[test]
fn no_policies_means_deny_and_no_policy_beats_the_write_switch() {
    assert_eq!(Project::files().compile("").code("read", NOTE), Some(Code::NoPermit));
    let verdict = Project::files().config("").compile("").verdict("write", NOTE);
    assert_eq!(
        verdict.causes.iter().map(|cause| cause.refusal.code).collect::<Vec<_>>(),
        [Code::WritesOff, Code::NoPermit]
    );
    assert_eq!(Project::files().config("").compile(PERMIT_ALL).code("write", NOTE), Some(Code::WritesOff));
}

#[test]
fn a_tool_without_hints_is_irreversible_and_external() {
    let project = Project::new([json!({"name": "bare"}), tool("mild", false, json!({}))]);
    for group in ["irreversible", "external"] {
        let rulebook =
            project.compile(&format!("{PERMIT_ALL} forbid (principal, action in Action::\"{group}\", resource);"));
        assert_eq!(rulebook.listed(), ["mild"]);
        assert_eq!((rulebook.code("bare", "{}"), rulebook.code("mild", "{}")), (Some(Code::Forbidden), None));
    }
}

#[test]
fn a_forbid_that_errs_denies() {
    let project = Project::new([tool("t", true, json!({"n": {"type": "integer", "default": 1}}))]);
    let rulebook = project.compile(&format!("{PERMIT_ALL} @id(\"cap\") forbid (principal, action == Action::\"s/t\", resource) when {{ context.input.n * 2 > 10 }};"));
    let verdict = rulebook.verdict("t", json!({"n": i64::MAX}));
    assert_eq!((verdict.code(), verdict.policies), (Some(Code::PolicyError), vec!["cap".to_owned()]));
}

#[test]
fn only_what_approval_would_allow_is_held() {
    let policies = "permit (principal, action, resource in Path::\"/note\");\n\
        @id(\"ask\") @reason(\"Writes need a person.\") forbid (principal, action in Action::\"write\", resource) unless { context.approved };";
    let rulebook = Project::files().compile(policies);
    let held = rulebook.verdict("write", NOTE);
    assert_eq!(
        (held.decision, held.code(), &held.policies),
        (Decision::Hold, Some(Code::ApprovalRequired), &vec!["ask".to_owned()])
    );
    assert!(held.refusal().unwrap().message.ends_with("Writes need a person."));
    assert_eq!(
        rulebook.decide(&rulebook.shaped("write", NOTE), Facts { approved: true, ..facts(&Run::default()) }).decision,
        Decision::Allow
    );
    assert_eq!(rulebook.verdict("write", r#"{"path":"/other"}"#).decision, Decision::Deny);
    assert_eq!(Project::files().config("").compile(policies).verdict("write", NOTE).decision, Decision::Deny);
}

#[test]
fn a_list_follows_scopes_alone() {
    let mut project = Project::files();
    project.tools.push(tool("ping", true, json!({})));
    let cases = [
        ("permit (principal, action, resource) when { false };", vec!["ping", "read", "write"]),
        ("permit (principal, action, resource in Path::\"/a\");", vec!["read", "write"]),
        ("permit (principal, action, resource == Server::\"s\");", vec!["ping"]),
        ("permit (principal == Agent::\"b\", action, resource);", vec![]),
        (
            "permit (principal, action, resource); forbid (principal, action, resource in Path::\"/a\");",
            vec!["ping", "read", "write"],
        ),
        ("permit (principal, action, resource); forbid (principal, action, resource is Path);", vec!["ping"]),
        (
            "permit (principal, action, resource); forbid (principal, action in Action::\"read\", resource);",
            vec!["write"],
        ),
    ];
    for (policies, listed) in cases {
        assert_eq!(project.compile(policies).listed(), listed, "{policies}");
    }
}

#[test]
fn entities_give_parents_and_attributes() {
    let entity = |kind: &str, id: &str| json!({"type": kind, "id": id});
    let entities = json!([
        {"uid": entity("Group", "soc"), "parents": [entity("Group", "security")]},
        {"uid": entity("Repo", "api"), "attrs": {"team": entity("Team", "core")}},
        {"uid": entity("Repo", "web"), "attrs": {"team": entity("Team", "front")}},
        {"uid": entity("Team", "core"), "attrs": {"open": true}},
        {"uid": entity("Team", "front"), "attrs": {"open": false}},
    ]);
    let project = Project::new([tool("t", true, json!({"repo": {"type": "string"}}))])
        .server("resources: { repo: Repo }")
        .config("agents: { a: { groups: [soc] } }");
    let project = project.entities(entities, "entity Team { open: Bool }; entity Repo { team: Team };");
    let rulebook = project
        .compile("permit (principal in Group::\"security\", action, resource is Repo) when { resource.team.open };");
    let code = |repo: &str| rulebook.code("t", json!({"repo": repo}));
    assert_eq!([code("api"), code("web"), code("unlisted")], [None, Some(Code::NoPermit), Some(Code::PolicyError)]);
}

#[test]
fn a_run_counts_what_was_let_through_and_rests_but_keeps_its_labels() {
    let condition = "context.run.calls == 2 && context.run.writes == 1 && context.run.repeats == 1 && context.run.seconds == 0 \
        && context.run.labels == [\"sensitive\"] && context.run.called.contains(\"s/write\") && context.run.id == \"@a/alice\" \
        && context.now == datetime(\"2027-01-04T08:30:00Z\") && context.agent == Agent::\"a\" && context has user && context.user in Group::\"staff\"";
    let project = Project::files()
        .config(FOR_ALICE)
        .server("resources: { path: Path }, tools: { read: { labels: [sensitive] } }");
    let rulebook = project.compile(&format!("permit (principal, action, resource) when {{ {condition} }};"));
    let (mut rehearsal, now) = (Simulator::default(), facts(&Run::default()).now);
    for (tool, arguments) in [("read", r#"{"path":"/x/../note"}"#), ("write", NOTE)] {
        assert!(
            rehearsal
                .admit(
                    &rulebook,
                    &rulebook.shaped(tool, arguments),
                    false,
                    state::AdmitContext { now, call: None, enforced: false }
                )
                .runs
        );
    }
    assert_eq!(rehearsal.step(&rulebook, &rulebook.shaped("read", NOTE), false, now, None).decision, Decision::Allow);

    let (run, idle) = (rehearsal.runs.get_mut("@a/alice").unwrap(), std::time::Duration::from_secs(60));
    assert!(!run.rest(now + idle / 2, idle) && run.rest(now + idle, idle));
    assert_eq!((run.calls, run.repeats.len(), run.labels.len()), (0, 0, 1));
}
