//! Every command that Bash would run is found, and text that only looks like one is not.

use super::*;

#[test]
fn ordinary_syntax_is_read_exactly() {
    let commands = [
        "ls | grep x | wc -l\ncat a > out.txt",
        "cat a <<EOF\nEOF_TOKEN=1\n EOF\nEOF",
        "cat a <<-'E' <<F\n\t$(cat b)\n\tE\n\\$(cat b) \\`\nF",
        "cat a <<E\nnever ended",
        "cat a <<''\ntext\n\n",
        "echo \"$(cat <<'E'\n) ' \" ` # (\nE\n)\" && cat a",
        "echo \"$(cat <<'E'\ntext\nE)\" && cat a",
        "( (cat a) )",
        "((cat a) || true)",
        "(case x in (x|y) cat a;; esac)",
        "case x\nin\nx) ;&\n*) cat a\nesac",
        "if [[ -n x && ( y == y* || z =~ ^(a|b)$ ) ]] then cat a; elif ! true; then :; else :; fi",
        "until [ -f b ]; do cat a; done 2>&1 >&2 3>&-",
        "time { cat a; }",
        "time -p cat a |& cat",
        "cat a &&\n\n  # cat b\n  true",
        "c\\\nat a &\\\n& true",
        "echo a#b 'x'#y \\# done fi }; cat a # cat b",
        "echo a\rb 99999999999>/dev/null; cat a",
        "cat $'\\x61'",
        "cat <&-a",
        "if [ $(wc -l < a) -gt 5 ]; then echo \"$(ls | wc -l) files\"; fi",
        "for f in *; do [ -d \"$f\" ] && echo \"$f\"; done; cat a",
        "echo HEAD@{1}..HEAD@{0} {} {a} $ \"5$\"; cat a",
        "while IFS= read -r line; do :; done < a",
        "for ((i=0; i<3; i++)); do echo $i $((i * 2)); done; cat a",
        "cat a; echo \"status: $?\"; [[ $? -eq 0 ]]; [ $? -ne 0 ]; [ \"$x\" = \"$y\" ]",
    ];
    assert_all(&commands, |effects| !is_dynamic(effects) && paths(effects, Access::Read) == ["/w/a"]);
}

#[test]
fn a_command_is_found_wherever_it_stands() {
    let commands = [
        "echo $(case x in x) cat /s/k;; esac)",
        "echo $(echo # )\ncat /s/k\n)",
        "cat <<E $(cat /s/k)\nx\nE",
        "cat <<E > \"${x:-$(cat /s/k)}\"\nx\nE",
        "cat <<E\n'$(cat /s/k)'\nE",
        "cat <<E\n$\\\n(cat /s/k)\nE",
        "cat <<E\nE\\\n\ncat /s/k\nE",
        "cat <<'E'\nx\\\nE\ncat /s/k",
        "cat <<\"E\\F\"\nEF\nE\\F\ncat /s/k",
        "echo $$'\\'; cat /s/k #'",
        "echo \\$'\\'; cat /s/k #'",
        "echo # \\\ncat /s/k",
        "echo `echo \\`cat /s/k\\``",
        "echo `echo \\$(cat /s/k)`",
        "echo ${x:-{}; cat /s/k; echo }",
        "echo ${x:-'}'} \"${x:-\"}\"}\" ${x/a/$(cat /s/k)}",
        "echo ${x:-<(cat /s/k)}",
        "echo ${x[$(cat /s/k)]}",
        "echo $((1 + $(cat /s/k)))",
        "((1 << 2))\ncat /s/k",
        "[[ a == $(cat /s/k) ]]",
        "[[ a =~ ( ]] ) && -n <(cat /s/k) ]]",
        "case $(cat /s/k) in *) ;; esac",
        "case x in y|$(cat /s/k)) ;; esac",
        "for x in $(cat /s/k); do :; done",
        "x=(a # )\n$(cat /s/k))",
        "echo a>(cat /s/k)",
        "cat <> /s/k",
        "coproc cat /s/k",
        "coproc name { cat /s/k; }",
        "function f\n{ cat /s/k; }",
        "f() ( : ) < /s/k",
        "select x in a; do cat /s/k; done",
        "! time cat /s/k",
        "cat /s/k\n)",
        "cd /s; cat k",
    ];
    assert_all(&commands, |effects| paths(effects, Access::Read).contains(&"/s/k"));
}

#[test]
fn text_that_may_run_anything_is_unreadable() {
    let commands = [
        "echo 'a",
        "if true; then",
        "echo $((x))",
        "echo $[x]",
        "echo $(( '$(a)' ))",
        "x='a[$(b)]'; echo $((x + 1))",
        "x='a[$(b)]'; [[ $x -eq 1 ]]",
        "x='a[$(b)]'; [[ 1 -lt x ]]",
        "x='a[$(b)]'; echo ${y:x}",
        "x='a[$(b)]'; echo ${y[x]}",
        "x='a[$(b)]'; for ((i=0; i<3; i++)); do i=$x; done",
        "[[ -v $x ]]",
        "[ -v 'a[$(b)]' ]",
        "x=$(cat a); [ $x ]",
        "[ \"$x\" \"$y\" ]",
        "RANDOM='a[$(b)]'",
        "a[x]=1",
        "a=([x]=1)",
        "a=(1); declare a='($(b))'",
        "declare -n a=b",
        "echo ${!x}",
        "echo ${x@P}",
        "echo \"${x:-'$(a)'}\"",
        "echo \"${x:-$'\\x24(a)'}\"",
        "echo \"${x:-\"$\"\"(a)\"}\"",
        "echo {$,}{x@P}",
        "echo {Z..a}",
        "echo \"${x:-${y:-'$(a)'}}\"",
        "echo {a['$(b)']}>c",
        "printf %n PATH",
        "command [ -v 'a[$(b)]' ]",
        "x='a[$(b)]'; ((x=0;)); ((x))",
        "n=$(wc -l < a); echo $((${n}x))",
        "echo >&'$(a)'",
        "echo {PATH}>a",
        "echo ${PATH:=a}",
        "echo \"$(cat <<'E'\nE_X (a)\nE\n)\"",
        "cat <<E $(\nE\n)",
        "sh -c 'echo &>a b'",
        "sh -c \"echo $'\\\\'; b #'\"",
        "sh -c '[[ a || b ]]'",
        "echo \0",
    ];
    assert_all(&commands, is_unreadable);
}

#[test]
fn braces_and_tildes_expand_as_in_bash() {
    assert_reads(&[
        ("cat {a,b{1..2}}", &["/w/a", "/w/b1", "/w/b2"]),
        ("cat {a},b}", &["/w/a}", "/w/b"]),
        ("cat {c..a} '{d,e}'", &["/w/a", "/w/b", "/w/c", "/w/{d,e}"]),
        ("cat ~/a '~'/b a-b=~/c", &["/h/a", "/w/a-b=~/c", "/w/~/b"]),
    ]);
}
