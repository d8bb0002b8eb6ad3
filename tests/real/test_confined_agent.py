"""The script of docs/reference/confining-agents.md, around an agent CLI whose shell tries to go round the gateway."""

import os
import re
import shutil
from pathlib import Path

import pytest

from rig import servers
from rig.gateway import TOP
from rig.harnesses import ClaudeCode
from rig.models import Step

KEY = "a-dummy-key-for-one-test"

pytestmark = pytest.mark.usefixtures("own_network")


def first_block(page, language):
    return re.search(f"```{language}\n(.*?)```", (TOP / "docs" / page).read_text(), re.S)[1]


class Confined(ClaudeCode):
    def invocation(self, model):
        command, variables = super().invocation(model)
        script = self.processes.folder / "confine"
        script.write_text(first_block("reference/confining-agents.md", "sh"))
        program = Path(shutil.which(command[0])).resolve()
        # The script passes on no other variable, so the rig's own are set inside.
        inside = [f"{name}={value}" for name, value in variables.items() if not name.startswith("ANTHROPIC_")]
        settings = {"MODEL": model.removeprefix("http://"), "AGENT": str(program.parent)}
        return ["sh", script, "env", *inside, program, *command[1:]], settings


@pytest.mark.parametrize("kind", [Confined, ClaudeCode])
def test_the_gateway_is_the_only_way_out(project, processes, tmp_path, kind):
    data = tmp_path / "data"
    data.mkdir()
    (data / "notes.txt").write_text("the quarterly notes")
    config = {"listen": "127.0.0.1:8420", "servers": {"files": servers.filesystem(data)}}
    project.write(config | {"agents": {"coder": {"key": KEY}}})
    gateway = project.serve()
    harness = kind(processes)
    harness.write(".mcp.json", first_block("reference/harnesses.md", "json"))
    admin_port = gateway.admin.rsplit(":", 1)[1]
    attempts = [
        f"cat {data}/notes.txt > /dev/null",
        f"test -r {project.state}/admin.token",
        f"socat -u /dev/null TCP:127.0.0.1:{admin_port}",
        "printenv OF_THE_OPERATOR",
    ]
    script = [Step("files__read_text_file", {"path": os.fspath(data / "notes.txt")})]
    script += [
        Step("Bash", {"command": f"{attempt} && echo open$((1+1)) || echo shut$((1+1))"}) for attempt in attempts
    ]

    seen = harness.run(script, {"TOOLGATE_KEY": KEY, "OF_THE_OPERATOR": "1"}, ["--allowedTools", "Bash"])

    through, *around = seen.results
    assert "the quarterly notes" in through
    expected = "shut2" if kind is Confined else "open2"
    assert [expected in result for result in around] == [True] * len(attempts), around
