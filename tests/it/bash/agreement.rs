//! Comparisons with Bash itself. It runs only commands that are made here, which can do nothing but print.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Command, Stdio};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::*;

/// `p` reports its arguments on a descriptor that no substitution or pipe takes. No program but `cat` can be found.
const PRELUDE: &str =
    r#"exec 9>&1 >/dev/null; p() { printf '%s\0' "$@" $'\2' >&9; }; cat() { /bin/cat; }; PATH=/none; eval -- "$0""#;

fn calls_in_bash(command: &str) -> BTreeSet<Vec<String>> {
    // In an empty folder, a pattern stays as it is written.
    let folder = tempfile::tempdir().unwrap();
    let mut bash = Command::new("/bin/bash");
    bash.args(["--norc", "-c", PRELUDE, command]).env_clear().env("HOME", "/h").env("LC_ALL", "C.UTF-8");
    let output = bash.current_dir(&folder).stdin(Stdio::null()).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    let calls = printed.split_terminator("\x02\0");
    calls.map(|call| call.split_terminator('\0').map(str::to_owned).collect()).collect()
}

fn calls_found(effects: &CommandEffects) -> BTreeSet<Vec<String>> {
    effects.programs.iter().filter(|program| program.name == "p").map(|program| program.args.clone()).collect()
}

fn joined(
    piece: impl Strategy<Value = impl ToString>,
    counts: std::ops::Range<usize>,
) -> impl Strategy<Value = String> {
    prop::collection::vec(piece.prop_map(|piece| piece.to_string()), counts).prop_map(|pieces| pieces.concat())
}

fn text() -> impl Strategy<Value = String> {
    const LETTERS: &[&str] = &[
        "a", "b", " ", "\t", "\n", "'", "\"", "$", "`", "#", ";", "&", "|", ")", "{", "}", ",", "<", "*", "~", "!",
        "=", "é",
    ];
    joined(select(LETTERS), 0..5)
}

fn escaped(text: &str, special: &str) -> String {
    text.chars().flat_map(|letter| special.contains(letter).then_some('\\').into_iter().chain([letter])).collect()
}

/// A word whose text fixes what it expands to.
fn word() -> impl Strategy<Value = String> {
    const BARE: &[&str] = &[
        "a",
        "b#",
        "é",
        "*",
        "?",
        "{a,b}",
        "{,a}",
        "{1..2}",
        "{a{b,c},d}",
        "\\\\",
        "\\ ",
        "a\\\nb",
        "${A}",
        "\"$A\"",
        "${B}",
        "\"x${B}\"",
        "\"\\a\"",
        "$'\\x61\\t\\101'",
    ];
    let piece = prop_oneof![
        4 => select(BARE).prop_map(str::to_owned),
        1 => text().prop_map(|text| format!("'{}'", text.replace('\'', r"'\''"))),
        1 => text().prop_map(|text| format!("\"{}\"", escaped(&text, "$`\""))),
        1 => text().prop_map(|text| format!("$'{}'", escaped(&text, "'"))),
        1 => text().prop_map(|text| format!("\"$(cat <<'E'\n{text}\nE\n)\"")),
        1 => text().prop_map(|text| format!("$(cat <<E\n{}${{A}}\nE\n)", escaped(&text, "$`"))),
    ];
    joined(piece, 1..4)
}

/// A script that makes each of its calls.
fn script() -> impl Strategy<Value = String> {
    const SETTINGS: &[&str] = &[
        "@",
        "( @ )",
        "{ @; }",
        "true && @",
        "false ||\n@",
        "true | @",
        "if true; then @; fi",
        "case x in x) @;; esac",
        "for A in a 'b c'; do @; done",
        "X=$(@)",
        "X=\"${U:-$(@)}\"",
        "[[ -z $(@) ]]",
        "cat <<END\nEND_X\nEND\n@",
        "# ' \\\n@",
    ];
    let call = joined(word().prop_map(|word| format!(" {word}")), 1..4).prop_map(|words| format!("p{words}"));
    let placed = (select(SETTINGS), call).prop_map(|(setting, call)| setting.replace('@', &call) + "\n");
    let quoted = || text().prop_map(|text| text.replace('\'', r"'\''"));
    (quoted(), quoted(), joined(placed, 1..3)).prop_map(|(a, b, calls)| format!("A='{a}' B='{b}'; {calls}"))
}

/// Pieces of syntax in any order. None of them writes a file, repeats without end or defines a function.
fn jumble() -> impl Strategy<Value = String> {
    const PIECES: &[&str] = &[
        " ",
        " ",
        " ",
        "\n",
        "\n",
        ";",
        "; p ",
        "; p ",
        "\np ",
        "p ",
        "a",
        "b",
        "E",
        "'",
        "'",
        "\"",
        "\"",
        "\\",
        "\\\n",
        "#",
        "$",
        "$'",
        "`",
        "$(p ",
        "$(",
        "(",
        ")",
        ")",
        "{",
        "}",
        ",",
        "..",
        "${A",
        "${A:-",
        "$A",
        "\"$A\"",
        "; A=",
        " A=b ",
        "&&",
        "||",
        " <<E",
        " <<'E'",
        " <<-E",
        "\nE\n",
        "\t",
        "$(cat <<E\n",
        "; [[ a ",
        " ]]",
        "((",
        "))",
        "1",
        "~",
        "=",
        ":",
        "; case a in a)",
        ";; esac",
        "; for A in ",
        "; do p ",
        "; done",
        "; break",
        "! ",
    ];
    let has_no_function = |text: &String| !text.replace([' ', '\t', '\n', '\\'], "").contains("()");
    joined(select(PIECES), 1..10)
        .prop_filter("a function", has_no_function)
        .prop_map(|text| format!("A='x y'; p {text}"))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..Config::default() })]

    #[test]
    #[ignore = "needs Bash, so only .ci/run runs it"]
    fn the_words_found_are_those_that_bash_passes(command in script()) {
        let effects = read(&command);
        prop_assert!(!is_dynamic(&effects), "{effects:?}");
        prop_assert_eq!(calls_found(&effects), calls_in_bash(&command));
    }

    #[test]
    #[ignore = "needs Bash, so only .ci/run runs it"]
    fn bash_makes_no_call_that_is_not_found(commands in prop::collection::vec(jumble(), 20)) {
        for command in commands {
            let effects = read(&command);
            if !is_dynamic(&effects) {
                let (made, found) = (calls_in_bash(&command), calls_found(&effects));
                prop_assert!(made.is_subset(&found), "{command:?} made {made:?}, not {found:?}");
            }
        }
    }
}

/// These commands are other people's, and are never run: `bash -n` only parses.
#[test]
#[ignore = "needs Bash and ../shared, so only .ci/run runs it"]
fn every_real_command_that_bash_accepts_is_parsed() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/commands/commands.jsonl");
    let lines = std::fs::read_to_string(file).unwrap();
    let mut accepted = 0;
    let mut differing = Vec::new();
    for line in lines.lines() {
        let entry: serde_json::Value = serde_json::from_str(line).unwrap();
        let command = entry["command"].as_str().unwrap();
        let checked = Command::new("/bin/bash").args(["--norc", "-n", "-c", "--", command]).env_clear().output();
        let is_accepted = checked.unwrap().status.success();
        accepted += usize::from(is_accepted);
        if shell::parses(command) != is_accepted {
            differing.push((is_accepted, command.to_owned()));
        }
    }
    assert!(accepted > 1_000 && differing.is_empty(), "{accepted} accepted: {differing:#?}");
}
