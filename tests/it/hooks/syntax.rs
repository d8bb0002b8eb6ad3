//! A command's syntax, as a hook and a policy meet it.

use super::*;

const NOTHING_DYNAMIC: &str = r#"@id("fixed") @reason("Not fixed.")
    forbid (principal, action == Action::"harness/shell", resource) when { context.input.dynamic };"#;

fn assert_verdicts(policy: &str, cases: &[(&str, &str)]) {
    let gateway = workshop("", policy).serve();
    let verdicts = cases
        .iter()
        .map(|(command, wanted)| (command, wanted, gateway.before("claude-code", "Bash", json!({"command": command}))));
    let wrong: Vec<_> = verdicts.filter(|(_, wanted, verdict)| !verdict.contains(**wanted)).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn what_bash_accepts_is_parsed() {
    let cases = [
        ("ls src | grep a | wc -l\nls src > out.txt", "allow"),
        ("cat > out.txt <<EOF\nEOF_TOKEN=1\nEOF", "allow"),
        ("cat > out.txt <<EOF\nEOF_TOKEN=1\nEOF\ncat secret/key", "Keep out."),
    ];
    assert_verdicts(NOTHING_DYNAMIC, &cases);
}

#[test]
fn what_the_text_fixes_is_not_dynamic() {
    let cases = [
        ("git commit -m \"$(cat <<'EOF'\nIt's done (all of it)\nEOF\n)\"", "allow"),
        ("for f in src/*.rs; do wc -l \"$f\"; done", "allow"),
        ("F=notes.md; cat \"$F\"", "allow"),
        ("for f in s*/k*; do wc -l \"$f\"; done", "Keep out."),
        ("F='notes.md secret/key'; cat $F", "Keep out."),
        ("F=notes.md; read F; echo \"$F\"", "Not fixed."),
    ];
    assert_verdicts(NOTHING_DYNAMIC, &cases);
}

#[test]
fn a_program_beside_unreadable_text_is_still_judged() {
    let policy = r#"@id("no-touch") @reason("No touch.") forbid (principal, action, resource == Program::"touch");"#;
    let project = workshop("", policy);
    for command in ["touch a\n)", "select a in b; do touch a; done", "coproc touch a", "echo ${!a} $(touch a)"] {
        let call = json!({"command": command, "cwd": "/w"}).to_string();
        let output = project.run(&["explain", "harness/shell", &call]);
        assert!(output.stdout.contains("no-touch"), "{command}: {output:?}");
    }
}
