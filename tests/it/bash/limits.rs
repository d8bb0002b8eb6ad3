//! No command overflows the stack or takes unbounded work.

use super::*;

fn nested(open: &str, inside: &str, close: &str, depth: usize) -> String {
    format!("{}{inside}{}", open.repeat(depth), close.repeat(depth))
}

const NESTINGS: [(&str, &str); 9] = [
    ("( ", " )"),
    ("{ ", "; }"),
    ("echo $( ", " )"),
    ("echo \"$( ", " )\""),
    ("cat <( ", " )"),
    ("if true; then ", "; fi"),
    ("f() { ", "; }"),
    ("for x in a; do ", "; done"),
    ("eval ", ""),
];

/// A test's thread has the stack of the gateway's workers.
#[test]
fn nesting_is_read_up_to_the_limit_and_refused_past_it() {
    for (open, close) in NESTINGS {
        let effects = read(&nested(open, "cat /s/k", close, 30));
        assert!(paths(&effects, Access::Read).contains(&"/s/k"), "{open}");
        let refusal = shell::read(&nested(open, "cat /s/k", close, 5_000), Some("/w"), None).unwrap_err();
        assert!(refusal.contains("too intricate"), "{open}");
        let inner = nested(open, "cat /s/k", close, 30);
        let deepest = nested("echo $( ", &format!("{}sh -c '{inner}'", "env ".repeat(30)), " )", 30);
        assert!(shell::read(&deepest, Some("/w"), None).is_err(), "{open}");
    }
}

#[test]
fn a_command_that_multiplies_its_work_is_refused_or_dynamic() {
    let commands = [
        nested("case x in x) ", ":", "\nesac", 30),
        nested("${x:-", "", "}", 20_000),
        nested("$((", "a", ") )", 15),
        nested("a=(", "", ")", 20_000),
        nested("for x in 1 2 3 4 5 6; do ", "cat $x", "; done", 25),
        "coproc ".repeat(30_000),
        format!("a=x; {}cat $a", "a=$a$a; ".repeat(100)),
        format!("a=(x); {}cat \"${{a[@]}}\"", "a=(\"${a[@]}\" \"${a[@]}\"); ".repeat(100)),
        format!("a={}; cat {}", "x".repeat(100_000), "$a".repeat(10_000)),
        format!("cat {}", "{a,b}".repeat(100)),
        format!("cat {},}}", "{".repeat(200_000)),
        "cat <<E ".repeat(30_000),
    ];
    for command in commands {
        let effects = shell::read(&command, Some("/w"), None).ok();
        assert!(effects.is_none_or(|effects| is_dynamic(&effects)), "{command:.40}");
    }
}

#[test]
fn a_long_ordinary_command_is_read() {
    let document = "a line with (brackets), 'quotes' and $(more)\n".repeat(5_000);
    let commands = [
        format!("cat > a <<'E'\n{document}E"),
        format!("echo \"$(cat <<'E'\n{document}E\n)\""),
        format!("echo {}", "word ".repeat(5_000)),
        "true && ".repeat(5_000) + "true",
    ];
    for command in commands {
        assert!(!is_dynamic(&read(&command)), "{command:.40}");
    }
}
