//! Policies that would load and then not do what they say.

use super::*;

fn annotated(annotation: &str) -> Output {
    project(CONFIG, &format!("{annotation}\npermit (principal, action, resource);"), "").run(&["check"])
}

#[test]
fn an_annotation_that_is_nearly_ours_is_an_error() {
    for (ours, keys) in [
        ("mode", &["mod", "Mode", "MODE", "modes", "mdoe", "model", "policy_mode", "log_only"][..]),
        ("id", &["ID", "ids"]),
        ("reason", &["Reason", "reasons", "reson"]),
        ("unmutated", &["un_mutated", "unmutate"]),
    ] {
        for key in keys {
            annotated(&format!("@{key}(\"log-only\")")).says(1, &["main.cedar:1", &format!("did you mean `@{ours}`")]);
        }
    }
    for value in ["(\"log_only\")", "(\"Log-Only\")", ""] {
        annotated(&format!("@mode{value}")).says(1, &["`@mode` that is not known"]);
    }
}

#[test]
fn annotations_of_one_s_own_load() {
    let keys = ["owner", "note", "code", "model", "module", "node", "uid", "idp", "ticket", "season", "modified"];
    annotated(&keys.map(|key| format!("@{key}(\"a\")")).concat()).says(0, &[]);
}

#[test]
fn a_forbid_that_equals_a_group_is_an_error() {
    for (policy, help) in [
        (r#"forbid (principal, action == Action::"write", resource);"#, r#"action in Action::"write""#),
        (r#"forbid (principal, action == Action::"shop/*", resource);"#, r#"action in Action::"shop/*""#),
        (r#"forbid (principal == Group::"staff", action, resource);"#, r#"principal in Group::"staff""#),
        (r#"permit (principal, action, resource) when { action != Action::"external" };"#, "action in"),
    ] {
        project(CONFIG, policy, "").run(&["check"]).says(1, &["is a group", help]);
    }
}
