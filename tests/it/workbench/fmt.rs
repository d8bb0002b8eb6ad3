use std::os::unix::fs::PermissionsExt;

use super::*;

const MESSY: &str = r#"// About this file.



// About the rule.
@id("refunds")   permit(principal in Group::"staff",action==Action::"shop/refund",resource) // who
when{context.input.id like "A*" &&
// but not this one
"A  //  1" != context.input.id};   // after
@id("all")permit(principal,action,resource);

// permit (principal, action, resource);"#;

const FORMATTED: &str = r#"// About this file.

// About the rule.
@id("refunds")
permit (
  principal in Group::"staff",
  action == Action::"shop/refund",
  resource
) // who
when
{
  context.input.id like "A*" &&
  // but not this one
  "A  //  1" != context.input.id
}; // after

@id("all")
permit (principal, action, resource);

// permit (principal, action, resource);
"#;

fn read(project: &Project, file: &str) -> String {
    std::fs::read_to_string(project.path(file)).unwrap()
}

#[test]
fn fmt_lays_policies_and_invariants_out_and_keeps_each_comment() {
    let project = project(CONFIG, MESSY, "");
    project.write("invariants/a.cedar", "@id(\"a\") forbid(principal,action,resource);");
    std::fs::set_permissions(project.path("policies/main.cedar"), PermissionsExt::from_mode(0o640)).unwrap();
    project.run(&["fmt", "--check"]).says(1, &["policies/main.cedar", "invariants/a.cedar", "2 of 2 files"]);
    assert_eq!(read(&project, "policies/main.cedar"), MESSY);
    project.run(&["fmt"]).says(0, &["2 of 2 files changed"]);
    assert_eq!(read(&project, "policies/main.cedar"), FORMATTED);
    assert_eq!(project.path("policies/main.cedar").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    project.run(&["fmt", "--check"]).says(0, &["0 of 2 files"]);
}

#[test]
fn a_formatted_file_passes_as_windows_saves_it_and_needs_no_config() {
    let project = Project::empty();
    project.write("a.cedar", &format!("\u{feff}{}", FORMATTED.replace('\n', "\r\n")));
    project.write("empty.cedar", "");
    project.write("comment.cedar", "// Nothing yet.\n");
    project.run(&["fmt", "--check", "."]).says(0, &["0 of 3 files"]);
    project.run(&["fmt", "--check", "absent"]).says(2, &["no `.cedar` file at absent"]);
}

#[test]
fn a_comment_after_any_token_survives() {
    let policy = r#"@ id ( "a" ) permit ( principal is Agent in Group :: "a" , action in [ Action :: "a" , ] , resource , )
        when { if context has a . b then - 1 * 2 < 3 + 4 else ! [ 1 , 2 , ] . contains ( { a : 1 , } [ "a" ] , ) }
        unless { ( ip ( "::1" ) . isLoopback ( ) || "a" like "*" ) && true } ;"#;
    let tokens: Vec<_> = policy.split_whitespace().collect();
    let project = Project::empty();
    for place in 1..=tokens.len() {
        let (before, after) = (tokens[..place].join(" "), tokens[place..].join(" "));
        project.write(&format!("{place}.cedar"), &format!("{before} // beside\n// below\n{after}"));
    }
    project.run(&["fmt", "."]).says(0, &[]);
    for place in 1..=tokens.len() {
        let text = read(&project, &format!("{place}.cedar"));
        assert_eq!((text.matches("// beside\n").count(), text.matches("// below\n").count()), (1, 1), "{text}");
    }
    project.run(&["fmt", "--check", "."]).says(0, &[]);
}

#[test]
fn a_file_that_does_not_parse_is_left_and_the_others_are_formatted() {
    let project = project(CONFIG, MESSY, "");
    project.write("policies/broken.cedar", "permit (principal,\n  action resource);");
    project.run(&["fmt"]).says(2, &["broken.cedar:2:", "formatted policies/main.cedar"]);
    assert_eq!(read(&project, "policies/broken.cedar"), "permit (principal,\n  action resource);");
}

#[test]
fn a_policy_that_is_named_by_its_line_or_is_too_long_gets_a_note() {
    let long =
        format!("@id(\"long\") forbid (principal, action, resource) when {{ [{}].isEmpty() }};", "1,".repeat(6000));
    let project = project(CONFIG, &format!("{long}\npermit (principal, action, resource);"), "");
    project.run(&["fmt"]).says(0, &["`long` is left as it is", "renames it to `main.cedar:3`"]);
    assert!(read(&project, "policies/main.cedar").starts_with(&long));
    let deep = format!("{}1{}", "[".repeat(70), "]".repeat(70));
    project.write("policies/main.cedar", &long.replace(&"1,".repeat(6000), &deep));
    project.run(&["fmt"]).says(0, &["brackets are more than 64 deep"]);
}
