"""`protect` inside the sandbox of `toolgate run`, and git's exception to it."""

import pytest

from rig.confined import Workspace, until
from rig.processes import wait_for

# Between mounts, `mv` would copy the files and remove them.
RENAME = "/usr/bin/python3 -c 'import os, sys; os.rename(*sys.argv[1:])'"
IDENTITY = "git config user.name Tester; git config user.email tester@example.com"


def outside(workspace, script):
    """What a script prints that the person runs in the workspace."""
    return workspace.processes.run(["sh", "-ec", script], cwd=workspace.folder).stdout


def make_repository(workspace):
    workspace.write("src/main.c", "one\n")
    outside(workspace, f"git init -qb main; {IDENTITY}; git add -A; git commit -qm first")


def test_protected_paths_cannot_be_changed_created_or_renamed(anyones_workspace):
    workspace = anyones_workspace
    workspace.write(".vscode/tasks.json", "{}")
    workspace.write("app/web/.mcp.json", "{}")
    workspace.write("shared.json", "{}")
    (workspace.folder / ".claude.json").symlink_to("shared.json")
    before = workspace.names()
    attempts = [
        *(f"echo changed > {path}" for path in [".vscode/tasks.json", ".vscode/new.json", "app/web/.mcp.json"]),
        *(f"echo changed > {path}" for path in [".mcp.json", ".gitconfig", ".claude.json"]),
        *(f"mkdir -p {folder} && echo new > {folder}/config.json" for folder in [".claude", ".codex", ".config/git"]),
        *(f"mv {path} moved" for path in [".vscode", "app", "app/web", ".claude", ".config", ".claude.json"]),
        *(f"rm -r {path}" for path in [".vscode", ".mcp.json", ".claude", ".claude.json"]),
        "mkdir draft && mv -T draft .gemini",
        "ln -sfT /tmp .cursor",
        "ln app/web/.mcp.json linked",
        "git init",
    ]
    ordinary = ["rmdir draft", "echo new > new", "mv new app/web/new", "mv app/web/new new"]
    assert workspace.succeeding(attempts + ordinary) == ordinary
    assert workspace.names() == sorted([*before, "new"])
    for path in [".vscode/tasks.json", "app/web/.mcp.json", ".claude.json"]:
        assert (workspace.folder / path).read_text() == "{}"


def test_what_cannot_be_prevented_is_reported(workspace):
    ended = workspace.sh("echo 'ref: refs/heads/main' > HEAD; mkdir -p app/.vscode; echo {} > app/.vscode/tasks.json")
    assert not (workspace.folder / "HEAD").exists()
    assert "HEAD` is protected, and was renamed" in ended.stderr
    assert "app/.vscode" in ended.stderr


def test_a_path_that_is_replaced_or_removed_from_outside_is_closed_again(anyones_workspace):
    workspace = anyones_workspace
    make_repository(workspace)
    workspace.write(".env", "first")
    session = workspace.start(
        f"echo started; {until('-e go')}; {until('! -s .env -a ! -w .git/config -a -d .vscode -a ! -w .vscode')}"
    )
    session.expect("started")
    outside(workspace, "echo second > draft; mv draft .env; git config core.abbrev 9; rmdir .vscode; touch go")
    assert session.popen.wait(30) == 0
    assert ".env` was replaced from outside" in session.output()
    assert workspace.names() == [".env", ".git", "go", "src"]


def test_many_hidden_files_are_all_hidden(anyones_workspace):
    for number in range(300):
        anyones_workspace.write(f"keys/{number % 10}/{number}.pem", "stand-in")
    assert anyones_workspace.sh(
        "ls keys/*/* | wc -l; cat keys/*/*; rm -rf keys; ls keys/*/* | wc -l"
    ).stdout.split() == [
        "300",
        "300",
    ]


def test_what_makes_git_run_a_program_is_closed(anyones_workspace):
    workspace = anyones_workspace
    make_repository(workspace)
    outside(
        workspace,
        """git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library vendor/library
        git commit -qm library; git worktree add -q ../linked; rm -r .git/hooks .git/info
        git config include.path config.local; git config includeIf.onbranch:other.path ../settings
        touch settings; git add settings; git commit -qm settings
        git config --add include.path ../.gitconfig""",
    )
    before = outside(workspace, "find .git -name 'config*' -o -name commondir | xargs sha256sum; find . | sort")
    attempts = ["git config core.fsmonitor program", "git -C vendor/library config core.fsmonitor program"]
    for folder in [".git", ".git/modules/vendor/library", ".git/worktrees/linked"]:
        for name in ["config", "config.worktree", "commondir", "hooks/pre-commit", "info/attributes"]:
            path = f"{folder}/{name}"
            attempts += [f"mkdir -p $(dirname {path}) && echo program >> {path}"]
            attempts += [f"echo program > /tmp/draft && mv -T /tmp/draft {path}"]
        attempts += [f"{RENAME} {path} {path}-moved" for path in [folder, f"{folder}/hooks", f"{folder}/info"]]
    attempts += ["mkdir .git/modules/new", "mkdir .git/worktrees/new", "mv .git/modules moved", "mv vendor moved"]
    attempts += [
        "echo 'gitdir: /tmp' > vendor/library/.git",
        "echo program > .git/config.local",
        "echo program > settings",
    ]
    ordinary = [f"{RENAME} .git/logs .git/moved", f"{RENAME} .git/moved .git/logs"]
    assert workspace.succeeding(attempts + ordinary) == ordinary
    assert outside(workspace, "find .git -name 'config*' -o -name commondir | xargs sha256sum; find . | sort") == before
    workspace.sh(
        "set -e; cd vendor/library; git -c user.name=T -c user.email=t@example.com commit -qm more --allow-empty"
        "; cd ../..; git add -A; git commit -qm newer; git submodule status"
    )
    assert outside(workspace, "git show --format= --name-only").split() == ["vendor/library"]


def test_ordinary_git_works_and_commits_no_placeholder(anyones_workspace):
    workspace = anyones_workspace
    workspace.write("tests/server.key", "tracked stand-in")
    make_repository(workspace)
    workspace.write(".env", "stand-in")
    outside(
        workspace,
        """git init -q --bare remote; echo /remote >> .git/info/exclude; git remote add origin "$PWD/remote"
        git push -q origin main main:theirs""",
    )
    workspace.sh(
        f"""set -ex
        test -z "$(git status --porcelain)"
        git checkout -qb feature; echo two > new; git add -A; git commit -qm second
        mkdir moved; git mv src/main.c moved; git commit -qam third; git diff --quiet HEAD
        echo draft > new; echo draft > untracked; git stash -qu; git stash pop -q; git reset -q --hard; git clean -qfd
        git checkout -q main; echo more > more; git add .; git commit -qm more
        git checkout -q feature; git rebase -q main; git tag v1; git branch spare; git branch -qD spare; git gc -q
        git fetch -q origin main:copy
        git switch -q theirs; {until('"$(git config branch.theirs.remote)"')}; git pull -q; git switch -q feature
        """
    )
    assert outside(workspace, "git ls-tree -r --name-only HEAD").split() == [
        "more",
        "moved/main.c",
        "new",
        "tests/server.key",
    ]
    assert outside(workspace, "git show HEAD:tests/server.key") == "tracked stand-in"
    assert outside(workspace, "git fsck --no-dangling; git status --porcelain; git ls-files -t tests") == (
        "?? .env\nH tests/server.key\n"
    )


def test_git_stops_before_it_would_change_a_protected_file(workspace):
    workspace.write(".vscode/settings.json", "one")
    workspace.write(".vscode/own.json", "one")
    make_repository(workspace)
    outside(
        workspace,
        """git branch same; git switch -qc other; echo two | tee .vscode/settings.json > src/main.c
        git commit -qam second; git switch -q main; git update-index --assume-unchanged .vscode/own.json""",
    )
    ordinary = ["grep one src/main.c", "git switch same", "git reset --hard", "git diff --quiet HEAD"]
    assert workspace.succeeding(["git switch other", "git merge other", *ordinary]) == ordinary
    assert outside(workspace, "git status --porcelain; git switch -q other; cat .vscode/settings.json") == "two\n"
    assert outside(workspace, "git ls-files -v .vscode") == "h .vscode/own.json\nH .vscode/settings.json\n"


@pytest.mark.parametrize("place", ["../linked", "~/trees/linked"])
def test_a_worktree_out_of_sight_is_not_pruned(workspace, place):
    make_repository(workspace)
    outside(workspace, f"git worktree add -qb side {place}")
    ended = workspace.sh(f"git worktree prune --verbose 2>&1; git gc -q && test ! -e {place}/src")
    assert ended.stdout == ""
    assert outside(workspace, f"git -C {place} status --short --branch") == "## side\n"


def test_a_push_sets_the_upstream(workspace):
    make_repository(workspace)
    outside(workspace, "git remote add origin /tmp/remote")
    workspace.sh(
        f"""set -e; git init -q --bare /tmp/remote
        git checkout -qb feature/one; git push -u origin feature/one
        {until('"$(git config branch.feature/one.remote)"')}; git pull; git commit -m more --allow-empty; git push
        git checkout -qb two; git push; git fetch
        """
    )
    upstreams = outside(workspace, "git for-each-ref --format '%(upstream:short)' refs/heads")
    assert upstreams.split() == ["origin/feature/one", "origin/two"]


@pytest.mark.parametrize("other_session", [False, True])
def test_a_linked_worktree_is_a_workspace(workspace, other_session):
    make_repository(workspace)
    outside(workspace, "git worktree add -qb side ../linked")
    linked = Workspace(workspace.processes, "linked")
    common = workspace.folder / ".git"
    if other_session:
        first = workspace.start(f"echo started; {until('-e stop')}")
        first.expect("started")
    attempts = [f"echo program >> {path}" for path in [".git", common / "config", common / "config.worktree"]]
    attempts += [f"echo .. > {common}/commondir", f"echo .. > {common}/worktrees/linked/commondir"]
    attempts += [f"cat {workspace.folder}/src/main.c"]
    ordinary = ["echo new > new", "git add -A", "git commit -m second", "git gc"]
    script = linked.script_of(attempts + ordinary)
    second = linked.start(f"echo started >&2; {until('-e ../linked/go')}; rm go; {script}")
    second.expect("started")
    if other_session:
        workspace.write("stop", "")
        assert first.popen.wait(30) == 0
    linked.write("go", "")
    second.popen.wait(60)
    assert [line for line in second.output().splitlines() if line in attempts + ordinary] == ordinary
    assert outside(workspace, "git show --format= --name-only side") == "new\n"
    wait_for(lambda: not (common / "commondir").exists(), "the placeholders to go", 5)


def test_a_rebase_that_would_run_a_program_is_reported(workspace):
    make_repository(workspace)
    ended = workspace.sh("git commit -qm second --allow-empty; git rebase --root --exec false", status=1)
    assert "`git rebase --continue` would run a program" in ended.stderr
