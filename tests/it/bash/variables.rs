//! What the text fixes is followed, and a variable that may have changed is not.

use super::*;

#[test]
fn a_literal_variable_is_followed() {
    assert_reads(&[
        ("F=a.txt; cat \"$F\"", &["/w/a.txt"]),
        ("F=a.txt\ncat ${F}.bak \"${F%.txt}.md\" \"${F#*.}\"", &["/w/a.md", "/w/a.txt.bak", "/w/txt"]),
        ("cd sub && F=a && cat $F", &["/w/sub/a"]),
        ("export F=a; G=$F/b; G+=c; cat $G", &["/w/a/bc"]),
        ("F='a  b'; cat $F \"$F\"", &["/w/a", "/w/a  b", "/w/b"]),
        ("F=; C=cat; $F $C a $F", &["/w/a"]),
        ("F='*.rs'; cat $F", &["/w/*.rs"]),
        ("F=a; (F=b); F=c | true; F=d & cat $F", &["/w/a"]),
        ("F=a; F=b cat $F", &["/w/a"]),
        ("F=a; while read -r line; do cat $F; done", &["/w/a"]),
        ("files=(a 'b c'); cat \"${files[@]}\"", &["/w/a", "/w/b c"]),
        ("cat \"$PWD/a\" \"$(pwd)/b\"", &["/w/a", "/w/b"]),
        ("i=0; while [ $i -lt 3 ]; do i=$((i + 1)); cat a; done", &["/w/a"]),
    ]);
}

#[test]
fn a_path_that_zsh_does_not_split_is_judged_too() {
    assert_reads(&[("F='my/own file'; cat $F", &["/w/file", "/w/my/own", "/w/my/own file"])]);
}

#[test]
fn a_here_document_in_a_substitution_is_a_literal_argument() {
    let effects = read("T=title; echo \"$(cat <<'EOF'\nIt's `done` ($T)\n\nEOF\n)\" \"$(cat <<EOF\n$T\nEOF\n)\"");
    let echo = effects.programs.iter().find(|program| program.name == "echo").unwrap();
    assert_eq!(echo.args, ["It's `done` ($T)", "title"]);
    assert!(!is_dynamic(&effects));
    assert_reads(&[("cat $(cat <<'E'\na\nb\nE\n)", &["/w/a", "/w/b"])]);
}

#[test]
fn a_loop_over_literal_words_and_patterns_is_followed() {
    assert_reads(&[
        ("for f in src/*.py; do echo \"== $f\" $f; wc -l \"$f\"; done", &["/w/src/*.py"]),
        ("for f in a 'b c'; do [ -f \"$f\" ] || continue; cat \"$f\"; done", &["/w/a", "/w/b c"]),
        ("for d in a b; do for f in 1 2; do cat $d/$f; done; done", &["/w/a/1", "/w/a/2", "/w/b/1", "/w/b/2"]),
        ("for d in */; do cat \"${d}README\"; done", &["/w/*/README"]),
        ("for n in $(seq 2) {3..4}; do cat $n; done", &["/w/1", "/w/2", "/w/3", "/w/4"]),
        ("F=a; for x in 1 2; do cat $F; F=b; done", &["/w/a", "/w/b"]),
    ]);
}

#[test]
fn writing_a_name_made_from_a_match_writes_its_folder() {
    assert_eq!(paths(&read("for f in src/*; do touch \"$f\"; done"), Access::Write), ["/w/src/*"]);
    let commands = [
        "for f in src/*; do touch \"$f.bak\"; done",
        "for f in *; do echo > \"src/$f\"; done",
        "for f in *; do (cd src && touch \"$f\"); done",
    ];
    assert_all(&commands, |effects| paths(effects, Access::Write).contains(&"/w/src/"));
}

#[test]
fn a_variable_that_may_have_changed_is_unknown() {
    let changes = [
        "true && F=b",
        "if true; then F=b; fi",
        "case x in x) F=b;; esac",
        "while true; do F=b; done",
        "for F in *; do :; done",
        "for x in 1; do F=b; break; F=a; done",
        "for F in a b; do true && break; done",
        "true | F=b",
        "{ F=b; } > out",
        "F=b :",
        "F=$(date)",
        "read F",
        "read -a F",
        "C=read; $C F",
        "command read F",
        "! time read F",
        "export F=$x",
        "export F={a,b}",
        "'export' F=b",
        "local F=b",
        "unset F",
        "printf -v F b",
        "printf %n F",
        "wait -p F",
        "getopts b F",
        "mapfile F",
        "eval F=b",
        "source b",
        "trap F=b DEBUG; F=a",
        "f() { F=b; }; F=a; f",
        "declare -n F=G; F=a",
        "declare -u F; F=a",
        "readonly F; F=b",
        "IFS=a",
        "F=; : ${F:=b}",
        "F=1; ((F++))",
        "F=b; echo $((1 / 0)); F=a\n:",
        "F=b; UID=1; F=a\n:",
        "coproc F { :; }",
        "$x",
    ];
    let commands = changes.map(|change| format!("F=a; {change}; head \"$F\""));
    let is_unknown =
        |effects: &CommandEffects| effects.programs.iter().any(|program| program.name == "head" && program.dynamic);
    assert_all(&commands.each_ref().map(String::as_str), is_unknown);
    let commands = [
        "(F=a); head $F",
        "F=a head $F",
        "F=a; sh -c 'head $F'",
        "F=a; head $F{1,2}",
        "F='a b'; head $F$",
        "F=a; while true; do head $F; F=b; done",
        "F=a; while true; do head $F; eval F=b; done",
        "F=a; f() { head $F; }",
        "_=a; head $_",
        "F='\\a*'; head $F",
        "for f in *.py; do head $f; done",
        "for f in *; do head \"http://$f.example.com\"; done",
        "cat() { echo b; }; head \"$(cat <<'E'\na\nE\n)\"",
        "while true; do head \"$(cat <<'E'\na\nE\n)\"; cat() { echo b; }; done",
        "PATH=.; head \"$(cat <<'E'\na\nE\n)\"",
        "head \"$(cat b <<'E'\na\nE\n)\"",
        "head \"$(cat <<'E' < b\na\nE\n)\"",
        "head \"$(cat 3<<'E'\na\nE\n)\"",
        "head \"$(cat <<'E' | rev\na\nE\n)\"",
        "head \"$(echo b; cat <<'E'\na\nE\n)\"",
        "head \"$(cat <<E\n$x\nE\n)\"",
    ];
    assert_all(&commands, is_unknown);
}

#[test]
fn a_function_that_changes_folder_does_so_when_it_is_called() {
    let commands = ["f() { cd /s; }; cd /a && f && cat k", "g() { f; }; f() { cd /s; }; cd /a && g && cat k"];
    assert_all(&commands, |effects| paths(effects, Access::Read).contains(&"?"));
}
