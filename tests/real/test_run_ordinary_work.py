"""Everyday work succeeds under `toolgate run` with the built-in coding policy, and nothing is refused or held."""

import json

import pytest

from rig import toolchains

pytestmark = pytest.mark.usefixtures("own_network")

PROJECT = {
    "~/.gitconfig": "[user]\nname = Dev\nemail = dev@example.com\n",
    ".env": "TOKEN=dummy\n",
    ".env.example": "TOKEN=\n",
    ".gitignore": ".env\n",
    "README.md": "one\n",
    "main.c": '#include <stdio.h>\nint main(void) { puts("from C"); }\n',
    "database.py": "import sqlite3\nprint(*sqlite3.connect('a.db').execute('pragma journal_mode=wal').fetchone())",
    "Makefile": "all: main\n\t./main\n",
    "package.json": json.dumps({"name": "app", "version": "1.0.0", "scripts": {"test": "node --test a.test.js"}}),
    "a.test.js": "require('node:test')('greets', () => require('node:assert').equal(require('greet'), 'hello'))",
    "greet/package.json": json.dumps({"name": "greet", "version": "1.0.0", "bin": "cli.js"}),
    "greet/index.js": "module.exports = 'hello'",
    "greet/cli.js": "#!/usr/bin/env node\nconsole.log('from npm')",
    "Cargo.toml": '[package]\nname = "app"\nversion = "1.0.0"\nedition = "2021"\n',
    "src/main.rs": 'fn main() { println!("from Rust"); }\n#[test] fn passes() {}\n',
}

# Each step is a command, and the last line that it must print. The steps of one kind of work share a session.
WORK = {
    "git": [
        ("git status --porcelain | wc -l", "0"),
        ("echo two >> README.md && git add -A && git commit -qm second && git log -1 --format=%an", "Dev"),
        ("git show --name-only --format=", "README.md"),
        ("git switch -qc side HEAD~ && git branch --show-current", "side"),
        ("echo a > a && git add a && git commit -qm a && git log -1 --format=%s", "a"),
        ("git rebase -q main && git rev-list --count HEAD", "3"),
        ("echo b >> a && git stash -qu && git stash pop -q && git diff --name-only", "a"),
        ("git checkout -q . && git switch -q main && git merge -q --no-ff -m merge side && cat a", "a"),
        ("git branch -qd side && git tag -am one v1 && git describe", "v1"),
        ("git gc -q && git fsck && git clean -fdq && git reset -q --hard HEAD~ && git log -1 --format=%s", "second"),
        ("git clone -q . /tmp/clone && cat /tmp/clone/README.md", "two"),
        ("git init -q /tmp/new && cd /tmp/new && git commit -qm a --allow-empty && git rev-list --count HEAD", "1"),
    ],
    "python": [
        ("python3 -m venv .venv && . .venv/bin/activate && pip list --format freeze | grep -o ^pip", "pip"),
        ("python3 -c 'import multiprocessing; print(multiprocessing.Pool(2).map(abs, [-1]))'", "[1]"),
        ("python3 database.py", "wal"),
        ('python3 -c \'import pty; pty.spawn(["echo", "in a terminal"])\'', "in a terminal"),
        ("python3 -c 'import getpass; print(getpass.getuser())'", "root"),
        ("python3 -m http.server & curl -s --retry 9 --retry-all-errors localhost:8000/README.md; kill $!", "one"),
    ],
    "npm": [
        ("npm pack --silent ./greet && npm install --silent --offline ./greet-1.0.0.tgz && npx greet", "from npm"),
        ("npm test | grep -o 'pass 1'", "pass 1"),
    ],
    "cargo": [
        ("cargo run -q", "from Rust"),
        ("cargo test -q | grep -o '1 passed'", "1 passed"),
    ],
    "make and files": [
        ("make -s -j2", "from C"),
        ("file=$(mktemp) && echo kept > $file && mv $file kept && cat kept", "kept"),
        ("cc main.c -o /tmp/main && /tmp/main", "from C"),
        ("tar czf /tmp/a.tgz src && mkdir out && tar xzf /tmp/a.tgz -C out && ls out/src", "main.rs"),
        ("sed -i s/one/two/ README.md && mv src source && rm -r out && ln -s README.md link && cat link", "two"),
        ("bash -c 'cat <(echo piped) > /dev/stdout' | cat", "piped"),
        ("mkdir -p ~/.cache/tool && echo cached > ~/.cache/tool/a && cat ~/.cache/tool/a", "cached"),
        ("grep -rl TOKEN .", "./.env.example"),
    ],
}
INSTALL = {"npm": toolchains.install_node, "cargo": toolchains.install_rust}


@pytest.mark.parametrize("kind", WORK)
def test_ordinary_work_goes_through(workspace, kind):
    for path, text in PROJECT.items():
        workspace.write(path, text)
    first_commit = "git init -qb main && git add -A && git commit -qm first"
    workspace.processes.run(["sh", "-c", first_commit], cwd=workspace.folder)
    if kind in INSTALL:
        INSTALL[kind](workspace.home)
    script = "\n".join(f'({command}) > /tmp/printed; echo "$? $(tail -n 1 /tmp/printed)"' for command, _ in WORK[kind])

    ended = workspace.sh(script, env=toolchains.environment(workspace.home))

    assert ended.stdout.splitlines() == [f"0 {line}" for _, line in WORK[kind]], ended.stderr
    assert [record for record in workspace.journal() if record["event"] in ("denied", "held")] == []
