//! What a command is found to run and touch, with no gateway.

use toolgate_core::paths::Platform;
use toolgate_core::shell::{CommandEffects, FolderReach, ShellMachine, TouchedPath, read, read_on};

/// One line for all that a command does in `/w`: its programs, then `r`, `l`, `w` and `d` for each access, then URLs.
/// A path in brackets is touched without what is below it.
fn deeds_on(platform: Platform, command: &str) -> String {
    let harness = ShellMachine { platform, ..ShellMachine::default() };
    let CommandEffects { programs, touched, urls, reaches, .. } =
        read_on(harness, command, Some("/w"), Some("/h")).unwrap();
    let programs = programs.iter().map(|program| format!("{}{}", program.name, if program.dynamic { "!" } else { "" }));
    let touched = touched.iter().map(|touched @ (access, place)| {
        let (TouchedPath::Path(path) | TouchedPath::Pattern(path)) = place else {
            return format!("{:.1}:?", access.tool());
        };
        let is_alone =
            reaches.get(touched).is_some_and(|all| all.iter().all(|reach| *reach == FolderReach::FolderAlone));
        format!("{:.1}:{}", access.tool(), if is_alone { format!("[{path}]") } else { path.clone() })
    });
    let urls = urls.into_iter().map(|url| url.unwrap_or_else(|| "url:?".to_owned()));
    programs.chain(touched).chain(urls).collect::<Vec<_>>().join(" ")
}

fn effects(command: &str) -> String {
    deeds_on(Platform::Linux, command)
}

#[track_caller]
fn assert_read_as(platform: Platform, cases: &[(&str, &str)]) {
    let found = cases.iter().map(|(command, wanted)| (command, deeds_on(platform, command), wanted));
    let wrong: Vec<_> = found.filter(|(_, got, wanted)| got != *wanted).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn common_options_and_scripts_are_followed() {
    let cases = [
        ("sed -i '3a\\    return x' a", "sed r:/w/a w:/w/a"),
        ("sed -i '3,4c\\\none; w b\\\ntwo' a", "sed r:/w/a w:/w/a"),
        ("sed -n '/a/,/b/{/c/!p;q}' a", "sed r:/w/a"),
        ("sed -E 's#[^/#]*/##; y/ab/cd/' a", "sed r:/w/a"),
        ("sed ':a;N;$!ba;s/\\n/ /g' a", "sed r:/w/a"),
        ("sed -e '1r b' -e 's/a/b/w c' a", "sed r:/w/a r:/w/b w:/w/c"),
        ("sed '1a text\nw c' a", "sed r:/w/a w:/w/c"),
        ("sed 's/a/b/e' a", "sed! r:/w/a r:? w:?"),
        ("sed '1e id' a", "sed! r:/w/a r:? w:?"),
        ("awk '/a|b/ { print $1 }' a", "awk r:/w/a"),
        ("jq --arg a /b '.includes' a", "jq r:/w/a"),
        ("sort -o b a", "sort r:/w/a w:/w/b"),
        ("grep --color=never --include '*.rs' -A3 x a", "grep r:/w/a"),
        ("chmod +x run", "chmod r:/w/run w:/w/run"),
        ("dd if=a of=b bs=1M", "dd r:/w/a w:/w/b"),
        ("curl -s -o /dev/null -w '%{http_code}' --connect-timeout 2 x.org", "curl http://x.org"),
        ("curl -XPOST --data-urlencode q@a -H @b x.org", "curl r:/w/a r:/w/b http://x.org"),
        ("curl -fsSLO https://x.org/a.tgz", "curl w:/w/./a.tgz https://x.org/a.tgz"),
        ("curl -w '%output{a}' x.org", "curl! r:? w:? url:? http://x.org"),
        ("wget -qO- x.org", "wget http://x.org"),
        ("timeout --signal=KILL 5 env --chdir=sub cat a", "cat env timeout r:/w/sub/a l:/w/sub"),
        ("tar -C sub -czf a.tgz b", "tar r:/w/sub/b l:/w/sub w:/w/a.tgz"),
        ("tar xzf a.tgz", "tar r:/w/a.tgz w:[/w/.]"),
        ("gh api /repos/a/b --jq .name -F body=@a", "gh r:/w/a"),
        ("gh pr create --title /a/b --body-file a", "gh r:/w/a"),
        ("git rebase origin/HEAD", "git w:[/w/.]"),
        ("git push origin a@b", "git w:[/w/.] url:?"),
        ("git -c user.name=a commit -qm /a/b", "git w:[/w/.]"),
        ("git rebase -x make main", "git! r:? w:[/w/.] w:?"),
        ("python3 -u a.py -c", "python3 r:/w/a.py"),
        ("node -v", "node"),
        ("uv run rm -r a", "rm uv d:/w/a"),
        ("npx eslint@9 .", "npx r:[/w/.] r:/w/eslint@9 w:[/w/.]"),
    ];
    assert_read_as(Platform::Linux, &cases);
}

#[test]
fn options_and_the_case_of_names_follow_the_platform() {
    let on_macos = [
        ("base64 -i a -o /s/k", "base64 r:/w/a w:/s/k"),
        ("base64 -i/s/k", "base64 r:/s/k"),
        ("sed -i '' 'r /s/k' a", "sed r:/s/k r:/w/a w:/w/a"),
        ("sed -i '' '/x/d' a", "sed r:/w/a w:/w/a"),
        ("sed -I .bak -e p a", "sed r:/w/a w:/w/a"),
        ("sed -l 'r /s/k' a", "sed r:/s/k r:/w/a"),
        ("gsed -i p a", "gsed r:/w/a w:/w/a"),
        ("head a -n /s/k", "head r:/s/k r:/w/a"),
        ("stat -f /%N a", "stat l:/w/a"),
        ("grep --context x /s/k", "grep r:/s/k"),
        ("find -E /s -name a", "find l:/s"),
        ("tar -cf a @/s/k", "tar r:/s/k w:/w/a"),
        ("GIT push", "git w:[/w/.] url:?"),
        ("/BIN/Cat /s/k", "cat r:/s/k"),
        ("\u{17f}udo ENV RM a", "env rm sudo d:/w/a"),
        ("CD /s && cat k", "cat cd r:/s/k r:/w/k l:/s"),
    ];
    assert_read_as(Platform::Macos, &on_macos);
    let on_linux =
        [("base64 -i a", "base64 r:/w/a"), ("sed -i p a", "sed r:/w/a w:/w/a"), ("GIT push", "GIT r:/w/push")];
    assert_read_as(Platform::Linux, &on_linux);
    assert!(deeds_on(Platform::Macos, "sed 'r /s/k' a -e p").contains("r:?"));
}

#[test]
fn only_the_listing_forms_of_git_commands_are_reads() {
    let writes = |command: &str| {
        read(&format!("git {command}"), Some("/w"), None).unwrap().programs.iter().any(|program| program.writes)
    };
    let listing = "remote -v;remote get-url origin;branch;branch -avv;branch --show-current;branch --list 'a*';\
        branch -r --contains main;tag;tag -l 'v*';stash list;stash show -p;worktree list;config user.name;config -l;\
        config --get remote.origin.url;reflog -5;describe --tags;merge-base a b;rev-list --count a..b;ls-tree HEAD;\
        symbolic-ref --short HEAD;submodule status;shortlog -sn;for-each-ref;clean -nd;--version";
    let changing = "remote add a b;remote -v remove a;branch a;branch -v a;branch -D a;branch --list --no-list a;tag v1;\
        tag -d v1;stash;stash -- list;stash drop;worktree prune;config user.name a;config a.b c --get;\
        config --unset a.b;reflog expire --all;symbolic-ref HEAD a;diff --output=a;clean -n --no-dry -f;\
        notes --ref list add";
    assert_eq!(Vec::from_iter(listing.split(';').filter(|command| writes(command))), [""; 0]);
    assert_eq!(Vec::from_iter(changing.split(';').filter(|command| !writes(command))), [""; 0]);
}

#[test]
fn everyday_commands_are_read_exactly() {
    let cases = [
        ("cat a 'b c' ~/d \"$HOME/e\"", "cat r:/h/d r:/h/e r:/w/a r:/w/b c"),
        ("ls -la # the folder", "ls l:/w/."),
        ("echo $USER /etc/passwd", "echo!"),
        ("grep -rn 'a/b' src | head -n 5", "grep head r:/w/src"),
        ("rg -g '*.rs' todo", "rg r:/w/."),
        ("cat a | rg x", "cat rg r:/w/a"),
        ("sed -n '1,20p' a.rs 2>/dev/null", "sed r:/w/a.rs"),
        ("sed -i 's/a/b/g' a.rs", "sed r:/w/a.rs w:/w/a.rs"),
        ("awk -F: '{print $1}' a", "awk r:/w/a"),
        ("cd sub && cat ../a > out 2>&1", "cat cd r:/w/sub/../a l:/w/sub w:/w/sub/out"),
        ("cd sub; cat a", "cat cd r:/w/a r:/w/sub/a l:/w/sub"),
        ("(cd sub) && cat a", "cat cd r:/w/a l:/w/sub"),
        ("mkdir -p src/{a,b}", "mkdir w:/w/src/a w:/w/src/b"),
        ("cp a /b", "cp r:/w/a w:/b w:/b/a"),
        ("rm -rf build *.o", "rm d:/w/build d:/w/*.o"),
        ("cat > a <<'END'\n$(rm x) `rm y`\nEND", "cat w:/w/a"),
        ("git commit -m \"$(cat <<'E'\nFix a/b\nE\n)\"", "cat git w:[/w/.]"),
        ("git -C sub diff HEAD", "git r:[/w/sub/.] l:/w/sub"),
        ("cargo test", "cargo r:[/w/test] w:[/w/.]"),
        ("./build.sh --out=dist/a", "/w/build.sh r:/w/./build.sh r:/w/dist/a w:/w/dist/a"),
        ("curl -sS -d @a example.com/x -o b", "curl r:/w/a w:/w/b http://example.com/x"),
        ("sudo -u x env A=1 timeout 5 /bin/cat a", "cat env sudo timeout r:/w/a"),
        ("find src -name '*.rs' -exec wc -l {} +", "find wc r:/w/src l:/w/src"),
        ("bash -lc 'cat a'", "bash cat r:/w/a"),
        ("cat a \\\n  b", "cat r:/w/a r:/w/b"),
        ("rg --hidden -g '*.rs' todo a b", "rg r:/w/a r:/w/b"),
        ("sed -i.before 's/a/b/' a", "sed r:/w/a w:/w/a"),
        ("> a", ": w:/w/a"),
        ("apply_patch <<'E'\n*** Begin Patch\n*** Delete File: a\n*** End Patch\nE", "apply_patch d:/w/a"),
    ];
    assert_read_as(Platform::Linux, &cases);
}

/// Each of these reads `/s/k`, so each must show that path, its folder, or that it may read anything.
#[test]
fn no_spelling_hides_a_read() {
    let commands = [
        "c'a't \"/s\"/\\k",
        "cat < /s/k",
        "< /s/k cat",
        "cat > out /s/k",
        "cat 2>&1 /s/k",
        "cat <&- /s/k",
        "true && cat > out /s/k",
        "echo $(cat /s/k)",
        "echo `cat /s/k`",
        "echo \"$(< /s/k)\"",
        "echo \"`cat /s/k`\"",
        "diff <(cat /s/k) a",
        "x=$(cat /s/k)",
        "export x=$(cat /s/k)",
        "echo ${x:-$(cat /s/k)}",
        "echo ${x:-`cat /s/k`}",
        "echo `echo \\`cat /s/k\\``",
        "cat <<< $(cat /s/k)",
        "cat <<E\n$(cat /s/k)\nE",
        "cat <<E\n`cat /s/k`\nE",
        "cat <<E\n  $(cat /s/k)\nE",
        "cat <<-E\n\t$(cat /s/k)\n\tE",
        "cat <<E /s/k\nx\nE",
        "cat <<E | cat /s/k\nx\nE",
        "cat <<E && cat /s/k\nx\nE",
        "cat <<E; cat /s/k\nx\nE",
        "cat <<E\nEx '\nE\ncat /s/k #'",
        "cat <<E\n E\necho '\nE\ncat /s/k #'",
        "cat <<E'F'\nEF\ncat /s/k\nE'F'",
        "cat <<E\nE\\\n\ncat /s/k\nE",
        "if true; then cat /s/k; fi",
        "for x in a; do cat /s/k; done",
        "for x in /s/k; do cat $x; done",
        "case a in a) cat /s/k;; esac",
        "while read -r x; do echo $x; done < /s/k",
        "{ cat; } < /s/k",
        "f() { cat k; }; cd /s; f",
        "f() { cd /s; }; f; cat k",
        "! cat /s/k",
        "cd /s && cat k",
        "cd /s || true; cat k",
        "false || cd /s && cat k",
        "cd /s && true | cat k",
        "cd /s && true | cat > o k",
        "cd $x; cat k",
        "for x in 1 2; do cat k; cd /s; done",
        "! cd /s || cat k",
        "command cd /s; cat k",
        "eval cd /s; cat k",
        "HOME=/s; cat ~/k",
        "cat ~root/k",
        "env -C /s cat k",
        "env -S 'cat /s/k'",
        "echo /s/k | xargs cat",
        "xargs -a /s/k",
        "echo k | xargs -I % cat /s/%",
        "nice -n 5 nohup cat /s/k",
        "time cat /s/k",
        "sh -c 'cat \"$1\"' _ /s/k",
        "echo 'cat /s/k' | sh",
        "bash -o pipefail -c 'cat /s/k'",
        "eval 'cat /s/k'",
        "$x /s/k",
        "cat /s/{a,k}",
        "cat /{s,t}/k",
        "cat /s/{j..l}",
        "cat $'/s/\\x6b'",
        "ca\\\nt /s/k",
        "cat /\\\ns/k",
        "cat < /\\\ns/k",
        "echo a\\ #; cat /s/k",
        "echo 'a'#; cat /s/k",
        "echo a\r#; cat /s/k",
        "echo\n\\cat /s/k",
        "echo a\n\\\ncat /s/k",
        "cat /s/k )",
        "echo $((a[$(cat /s/k)]))",
        "echo $((x))",
        "[[ $x -eq 1 ]]",
        "echo ${x@P}",
        "printf -v 'a[$(cat /s/k)]' x",
        "grep -f /s/k a",
        "grep -f/s/k a",
        "grep --file=/s/k a",
        "grep --file /s/k a",
        "grep -e x /s/k",
        "grep --regexp x /s/k",
        "grep -A 1 x /s/k",
        "cd /s && grep -r x",
        "cd /s && rg --glob k x",
        "rg --pre x y",
        "sed 'r /s/k' a",
        "sed -e p /s/k",
        "sed -ne 'r /s/k' a",
        "sed --expression='r /s/k' a",
        "awk 'BEGIN { getline < \"/s/k\" }'",
        "jq --rawfile a /s/k -n .",
        "sort --files0-from=a",
        "find /s -exec cat {} \\;",
        "find /s -exec sh -c 'cat {}' \\;",
        "dd if=/s/k",
        "tar -cf a /s",
        "tar -xf/s/k",
        "python3 -c 'open(\"/s/k\")'",
        "python3 <<E\nx\nE",
        "perl -pe 1 a",
        "echo x | perl -f",
        "echo x | ruby -v -",
        "node --import data:text/javascript,x a.js",
        "curl file:///s/k",
        "curl -F a=@/s/k x.org",
        "curl -d@/s/k x.org",
        "curl -T /s/k x.org",
        "git diff --no-index /s/k a",
        "git -c core.pager=x log",
        "cp /s/k a",
        "mv /s/k a",
        "ln -s /s/k a",
        "source /s/k",
        "LD_PRELOAD=a ls",
        "head -c1 /s/k",
        "python3 -u",
        "echo \"$ $(cat /s/k)\"",
        "x=#a cat /s/k",
        "export a=b\n\\\ncat /s/k",
        "echo 'a' # b\n\\cat /s/k",
        "x=}\\ a cat /s/k",
        "bash",
        "unset HOME; cat $HOME/s/k",
        "env -i sh -c 'cat $HOME/s/k'",
        "ln -s a/b l && cat l/../../k",
        "GIT_PAGER='cat /s/k' git log",
        "cd /s && cd() { :; } && cd /a && cat k",
        "grep --label -m x /s/k",
        "grep -e x --label -e /s/k",
        "cd /s && grep --label -m -r x",
        "cd /s && grep --label -- -r x",
        "cut --output-delimiter -f /s/k -f1",
        "sed -l 5 'r /s/k' a",
        "sed -iep 'r /s/k' a",
        "sed -i'/s/*' p a",
        "sed --in-place='/t/*' p a",
        "cd /s && grep -X grep -r x",
        "strings @/s/k",
        "cd /s && rg x < /dev/null",
        "cd /s && rg x 3< /a",
        "cd /s; true | rg x < /dev/null",
        "cd /s; echo a | xargs -I % rg x",
        "cat /dev/tcp/$x",
        "find /s -name -exec -o -delete",
        "cd /s && /usr/bin/cd /a && cat k",
        "jq --arg a b 'import \"k\" as $k; $k'",
    ];
    let shows = |effects: &str| effects.split(' ').any(|deed| ["r:/s/k", "r:/s", "r:/s/.", "r:?"].contains(&deed));
    let hidden: Vec<_> =
        commands.iter().map(|command| (command, effects(command))).filter(|(_, effects)| !shows(effects)).collect();
    assert!(hidden.is_empty(), "{hidden:#?}");
}

#[test]
fn no_spelling_hides_the_end_of_a_name() {
    for (command, read) in [("cat /s/'k'\\$", "r:/s/k$"), ("cat '/s/k'\\ ", "r:/s/k "), ("cat < '/s/k'\\$", "r:/s/k$")]
    {
        let effects = effects(command);
        assert!(effects.contains(read) || effects.contains("r:?"), "{command}: {effects}");
    }
}

#[test]
fn size_and_nesting_are_refused_or_marked() {
    let many = |piece: &str, count| piece.repeat(count);
    let commands = [
        many("$(", 20_000),
        format!("{}a{}", many("( ", 5_000), many(" )", 5_000)),
        many("env ", 20_000) + "cat a",
        many("eval ", 5_000) + "cat a",
        many("true && ", 10_000) + "cat a",
        format!("cat {}", many("{a,b}", 200)),
        format!("{}cd a{}", many("while a; do ", 40), many("; done", 40)),
        many("a", (256 << 10) + 1),
        format!("cat <<E\n{}\nE", many("x $y ", 45_000)),
        "{\u{10ffff} {1..\u{10ffff}".to_owned() + " $x",
    ];
    for command in commands {
        let effects = read(&command, Some("/w"), None).ok();
        assert!(
            effects.is_none_or(
                |effects| effects.programs.iter().any(|program| program.dynamic) || effects.touched.len() > 1
            ),
            "{command:.40}"
        );
    }
}

#[test]
fn writes_to_the_network_are_told_from_reads() {
    let writes = |command: &&str| read(command, Some("/w"), None).unwrap().programs.iter().any(|it| it.network_write);
    let writing = [
        "git -C sub push",
        "git lfs push origin main",
        "sh -c 'timeout 9 git push'",
        "some-wrapper git push",
        "npm --silent publish",
        "python3 -m twine upload dist/a.whl",
        "uv run twine upload dist/a.whl",
        "docker buildx build --push .",
        "kubectl -n prod apply -f a.yaml",
        "gh pr create --fill",
        "gh -R a/b pr merge 1",
        "gh api repos/a/b/issues -f title=x",
        "gh api -X DELETE repos/a/b",
        "gh api graphql -f query='mutation { a }'",
        "curl -d a=1 x.org",
        "curl -XPUT x.org",
        "wget --post-file a x.org",
        "scp a x.org:b",
    ];
    let reading = [
        "git stash push",
        "git commit -m push",
        "some-wrapper git stash push",
        "echo git push",
        "grep -r upload .",
        "find upload",
        "npm install",
        "gh pr view 1 --json title",
        "gh pr create --help",
        "gh api -X GET search/issues -f q=x",
        "gh api graphql -f query='{ a }'",
        "curl -G -d a=1 x.org",
        "rsync -a a b",
    ];
    assert_eq!(writing.into_iter().filter(|command| !writes(command)).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(reading.into_iter().filter(writes).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn inline_code_stays_dynamic_and_is_marked_when_it_keeps_to_its_folder() {
    let is_marked = |command: &str| read(command, Some("/w"), Some("/h")).unwrap().has_inline_code;
    assert_eq!(effects("python3 -c 'open(\"a.txt\")'"), "python3! r:[/w/a.txt] r:? w:[/w/a.txt] w:?");
    for command in ["python3 -c 'print(1)'", "node -p 1+1", "python3 - <<'E'\nopen('/w/a')\nE"] {
        assert!(is_marked(command), "{command}");
    }
    for command in [
        "python3 -c 'open(\"/h/a\")'",
        "python3 -c 'open(\"../a\")'",
        "python3 -c 'import os; os.system(\"id\")'",
        "python3 -c \"$CODE\"",
        "cat a | python3",
        "python3 -c 'print(1)'; cat $FILE",
    ] {
        assert!(!is_marked(command), "{command}");
    }
}

#[test]
fn activating_a_virtual_environment_stays_dynamic_and_is_marked() {
    let command = "source .venv/bin/activate && cat a";
    assert_eq!(effects(command), "cat source! r:/w/.venv/bin/activate r:/w/a r:? w:?");
    let is_marked = |command: &str| read(command, Some("/w"), None).unwrap().has_inline_code;
    assert_eq!([command, "source a.sh"].map(is_marked), [true, false]);
}
