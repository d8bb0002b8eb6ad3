"""Real git as a command tool, set up with the very text of docs/reference/command-tools.md."""

import re

import pytest

from rig.gateway import TOP


@pytest.fixture
def repo(processes, tmp_path):
    repo = tmp_path / "repo"
    processes.run(["git", "init", repo])
    for file, message in [("notes.md", "Add the notes"), ("-n", "--force is no option here")]:
        (repo / file).write_text(message)
        processes.run(["git", "add", "--", file], cwd=repo)
        processes.run(
            ["git", "-c", "user.name=Ann", "-c", "user.email=a@example.com", "commit", "-m", message], cwd=repo
        )
    return repo


@pytest.mark.parametrize("sandboxed", [True, False])
def test_the_manuals_git_log(project, repo, sandboxed):
    config = re.search(r"```yaml\n(.*?)```", (TOP / "docs/reference/command-tools.md").read_text(), re.S)[1]
    config = config if sandboxed else re.sub(r" *sandbox:.*\n", "", config)
    project.write({})
    ports = f"listen: 127.0.0.1:0\nadmin: {{ listen: 127.0.0.1:0 }}\nstate: {project.state}\n"
    (project.folder / "toolgate.yaml").write_text(ports + config.replace("/srv/repo", str(repo)))
    project.run("sync")
    project.run("check")
    gateway = project.serve()

    def log(**arguments):
        result = gateway.call("git", "log", arguments).json()["result"]
        assert not result["isError"], result
        return [re.sub("^[0-9a-f]+ Ann ", "", line) for line in result["content"][0]["text"].splitlines() if line]

    assert log() == ["--force is no option here", "Add the notes"]
    assert log(count=1, files=True) == ["--force is no option here", "-n"]
    assert log(words="--force") == log(paths=["-n"]) == ["--force is no option here"]
    assert log(revision="HEAD~1") == log(paths=["x/../notes.md"]) == ["Add the notes"]
    # A pattern would reach paths that no policy has seen.
    assert log(paths=["note*"]) == []

    written = repo.parent / "written"
    assert gateway.call("git", "log", {"revision": f"--output={written}"}).json()["code"] == "invalid_arguments"
    assert log(words=f"x --output={written}") == []
    assert not written.exists()

    failed = gateway.call("git", "log", {"revision": "nope"}).json()["result"]
    assert failed["isError"] and "bad revision 'nope'" in failed["content"][1]["text"]
