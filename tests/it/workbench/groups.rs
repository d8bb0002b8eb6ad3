//! Mistakes about groups, the client that people call through, and where the arguments are.

use super::*;

const ISSUER: &str = "issuers: [{ issuer: 'https://id.invalid', audience: gate }]";
const SALES: &str = r#"@id("sales") permit (principal in Group::"sales", action == Action::"shop/order", resource);"#;

fn check(more_config: &str, policy: &str) -> Output {
    project(&format!("{CONFIG}\n{more_config}"), policy, "").run(&["check", "--strict"])
}

#[test]
fn a_group_that_the_list_lacks_stops_the_rules_from_loading() {
    let config = format!("{CONFIG}\n{ISSUER}\ngroups: [staff, contractors]");
    let forbid = r#"forbid (principal in Group::"contracters", action, resource);"#;
    let project = project(&config, forbid, "");
    let parts = ["main.cedar:1:", "not among the config's `groups`", r#"did you mean `Group::"contractors"`?"#];
    project.run(&["check"]).says(1, &parts);
    project.run(&["explain", "--agent", "support"]).says(2, &parts);
    project.write("policies/main.cedar", &forbid.replace("contracters", "contractors"));
    project.run(&["check", "--strict"]).says(0, &["no findings"]);
    let nested = json!([{"uid": {"type": "Group", "id": "temps"}, "parents": [{"type": "Group", "id": "staff"}]}]);
    project.write("policies/entities.json", &nested.to_string());
    project.run(&["check"]).says(1, &["entities.json", r#"`Group::"temps"` is not among"#]);
    check("groups: [Staff]", "").says(1, &["agents.support.groups", r#"did you mean `Group::"Staff"`?"#]);
}

#[test]
fn a_token_may_still_have_groups_that_the_list_lacks() {
    let vector = "- { name: a, agent: bot, groups: [staff, choir], steps: [{ call: shop/refund, arguments: { id: A1, amount: 5 }, expect: allow }] }";
    project(&format!("{CONFIG}\n{ISSUER}\ngroups: [staff]"), REFUNDS, vector).run(&["test"]).says(0, &["1 passed"]);
}

#[test]
fn a_group_without_the_issuers_prefix_is_found() {
    let (issuer, forbid) = (ISSUER.replace("gate", "gate, prefix: 'corp:'"), SALES.replace("permit", "forbid"));
    check(&issuer, &forbid).says(1, &[r#"did you mean `Group::"corp:sales"`?"#]);
    check(&issuer, &forbid.replace("::\"sales", "::\"corp:sales")).says(0, &["no findings"]);
}

#[test]
fn the_finding_about_the_client_comes_exactly_when_a_members_call_is_denied() {
    let client = |rest: &str| format!("{SALES} permit (principal == Agent::\"chat\", {rest};");
    let all = "permit (principal, action, resource);";
    let exempting = r#"action, resource) unless { principal in Group::"sales" };"#;
    let cases = [
        (SALES.to_owned(), false),
        (SALES.replace("principal in", "principal is User in"), false),
        (
            r#"permit (principal, action, resource) when { principal in [Group::"hr", Group::"sales"] };"#.to_owned(),
            false,
        ),
        (r#"permit (principal == User::"ann", action, resource);"#.to_owned(), false),
        (client(r#"action in Action::"files/*", resource)"#), false),
        (format!("{all} forbid (principal, {exempting}"), false),
        (client("action, resource) when { context has user }"), true),
        (format!("{SALES} permit (principal is Agent, action, resource) when {{ context has user }};"), true),
        (
            r#"permit (principal, action, resource) when { context has user && context.user in Group::"sales" };"#
                .to_owned(),
            true,
        ),
        (format!("{all} forbid (principal is User, {exempting}"), true),
    ];
    for (policies, is_allowed) in cases {
        let step = format!(
            "{{ call: shop/order, arguments: {{ id: A1 }}, expect: {} }}",
            ["deny", "allow"][usize::from(is_allowed)]
        );
        let vector = format!("- {{ name: a, agent: chat, user: ann, groups: [sales], steps: [{step}] }}");
        let project = project(&format!("{CONFIG}\n{ISSUER}"), &policies, &vector);
        project.run(&["test"]).says(0, &["1 passed"]);
        let expected = if is_allowed { "no findings" } else { "the token's OAuth client" };
        project.run(&["check", "--strict"]).says(i32::from(!is_allowed), &[expected]);
    }
}

#[test]
fn a_rule_that_is_for_machines_gets_no_finding_about_the_client() {
    check(ISSUER, &SALES.replace("principal in", "principal is Agent in")).says(0, &["no findings"]);
    check(&ISSUER.replace("gate", "gate, claims: { agent: sub }"), SALES).says(0, &["no findings"]);
    check(ISSUER, REFUNDS).says(0, &["no findings"]);
    check(&format!("  chat: {{ groups: [sales] }}\n{ISSUER}"), SALES).says(0, &["no findings"]);
}

#[test]
fn equality_with_a_group_suggests_in() {
    let cases = [
        (r#"permit (principal == Group::"staff", action, resource);"#, r#"`principal in Group::"staff"`"#),
        (r#"forbid (principal == Group::"staff", action, resource);"#, r#"`principal in Group::"staff"`"#),
        (r#"permit (principal, action == Action::"read", resource);"#, r#"`action in Action::"read"`"#),
        (r#"permit (principal, action == Action::"shop/*", resource);"#, r#"`action in Action::"shop/*"`"#),
        (r#"forbid (principal, action, resource) unless { Group::"staff" == principal };"#, "`principal in Group"),
        (
            r#"forbid (principal, action, resource) when { context has user && context.user == Group::"staff" };"#,
            "`context.user in Group",
        ),
    ];
    for (policy, help) in cases {
        project(CONFIG, policy, "").run(&["check"]).says(1, &["is a group", help, "errors: 1, warnings: 0"]);
    }
}

#[test]
fn the_arguments_under_another_name_suggest_input() {
    let cases = [
        (r#"context.arguments.id == "a""#, "did you mean `input`?"),
        ("context has args.id", "did you mean `input`?"),
        (r#"context.id == "a""#, "did you mean `context.input.id`?"),
    ];
    for (condition, help) in cases {
        check("", &SALES.replace(';', &format!(" when {{ {condition} }};"))).says(1, &[help]);
    }
}
