//! What a refusal advises when a command's text does not show all that it does.

use super::*;

#[test]
fn the_advice_fits_the_cause() {
    const PROGRAMS: &str = r#"permit (principal, action == Action::"harness/shell", resource);"#;
    const FILES: &str = r#"permit (principal, action, resource is Path);"#;
    let hosts = r#"permit (principal, action == Action::"harness/fetch", resource in Host::"example.com");"#;
    let cat = r#"permit (principal, action == Action::"harness/shell", resource == Program::"cat");"#;
    let folder = r#"permit (principal, action, resource in Path::"/app");"#;
    let no_reads = r#"forbid (principal, action == Action::"harness/read", resource);"#;
    let cases = [
        ([PROGRAMS, FILES, ""], "git push", "uses the network"),
        ([PROGRAMS, FILES, hosts], "git push", "Give the full URL"),
        ([PROGRAMS, folder, ""], "cat $FILE", "paths out in full"),
        ([cat, FILES, ""], "$TOOL x", "Which program"),
        ([cat, FILES, ""], "python3 -c 'print(1)'", "Program::\"python3\"."),
        ([PROGRAMS, FILES, no_reads], "cat $FILE", "is forbidden"),
    ];
    for (policies, command, wanted) in cases {
        let project = workshop("", "");
        project.write("policies/main.cedar", &policies.join("\n"));
        let verdict = project.serve().before("codex", "Bash", json!({"command": command}));
        assert!(verdict.contains(wanted), "{command}: {verdict}");
        assert_eq!(verdict.contains("paths out in full"), wanted == "paths out in full", "{command}: {verdict}");
    }
}
