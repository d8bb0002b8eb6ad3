"""docs/tutorial.md, followed as a reader would: its files are saved, its commands typed, and its output compared.

A `console` block holds commands and their output, in which a line of `…` stands for lines that are left out.
Any other block is a file to save, or the command that installs toolgate.
"""

import os
import re
import signal
from pathlib import Path

import pytest

from rig.gateway import BINARY, TOP
from rig.markdown import FENCED
from rig.processes import PATIENCE

# The tutorial uses the default ports.
pytestmark = pytest.mark.usefixtures("own_network")

ID = r"\b[0-9A-Z]{26}\b"
TIME = r"\d{4}-\d\d-\d\dT[\d:.]+Z"
SIGN_IN_TOKEN = r"(?<=/link/)[0-9a-f]+"


class Reader:
    def __init__(self, processes):
        self.processes = processes
        self.folder = processes.home
        self.gateway = None
        # For each id on the page, the one that this run has printed in its place.
        self.ids = {}
        self.env = {}

    def install(self, commands):
        """The binary under test stands in for a release build, which takes minutes."""
        assert commands == "cargo install --locked --path .\n"
        folder = self.processes.home / ".cargo/bin"
        folder.mkdir(parents=True)
        (folder / "toolgate").symlink_to(BINARY)
        self.env = {"PATH": f"{folder}:{self.processes.environment()['PATH']}"}

    def type(self, command, shown):
        command = re.sub(ID, lambda found: self.ids[found[0]], command)
        if command == "toolgate serve":
            # `script` gives it a terminal, without which it prints no sign-in link.
            at_terminal = ["script", "--quiet", "--flush", "--return", "--command", f"exec {command}", "/dev/null"]
            self.gateway = self.processes.start(at_terminal, self.env, self.folder)
            self.gateway.expect(rf"\A(.*\n){{{len(shown.splitlines())}}}")
            self.compare(command, shown, self.gateway.output())
            return
        where = self.processes.folder / "working-folder"
        script = f"exec 2>&1; set -o pipefail; trap 'pwd >{where}' EXIT\n{command}"
        ended = self.processes.run(["bash", "-c", script], self.env, self.folder, status=None)
        self.folder = Path(where.read_text().strip())
        self.compare(command, shown, ended.stdout)
        assert ended.returncode == (1 if shown.startswith("FAIL") else 0), command

    def interrupt_gateway(self):
        script = self.gateway.popen
        os.kill(int(self.processes.run(["pgrep", "--parent", str(script.pid)]).stdout), signal.SIGINT)
        assert script.wait(PATIENCE) == 0

    def compare(self, command, shown, printed):
        shown_ids, printed_ids = re.findall(ID, shown), re.findall(ID, printed)
        pattern = "".join("(.*\n)+" if line == "…\n" else re.escape(line) for line in masked(shown).splitlines(True))
        assert re.fullmatch(pattern, masked(printed)), f"$ {command}\nThe page shows:\n{shown}\nIt printed:\n{printed}"
        for on_page, real in zip(shown_ids, printed_ids, strict=True):
            assert self.ids.setdefault(on_page, real) == real, f"{on_page} stands for two different ids"


def masked(output):
    return re.sub(r" +$", "", re.sub(f"{ID}|{TIME}|{SIGN_IN_TOKEN}", "<varies>", output), flags=re.M)


def commands_and_output(block):
    before, *parts = re.split(r"^\$ ((?:.*\\\n)*.*)\n", block, flags=re.M)
    assert parts and not before, block
    return zip(parts[::2], parts[1::2], strict=True)


def test_the_tutorial_leads_to_a_tested_policy_and_an_approved_call(processes):
    page, reader, read_to = (TOP / "docs/tutorial.md").read_text(), Reader(processes), 0
    for block in FENCED.finditer(page):
        prose, read_to = page[read_to : block.start()], block.end()
        if "Ctrl-C" in prose:
            reader.interrupt_gateway()
        if block["language"] == "sh":
            reader.install(block["body"])
        elif block["language"] == "console":
            for command, shown in commands_and_output(block["body"]):
                reader.type(command, shown)
        else:
            name = re.search(r"Save this as `([^`]+)`:\n\n\Z", prose)
            assert name, f"the page does not say what to do with this block:\n{block[0]}"
            (reader.folder / name[1]).write_text(block["body"])

    reader.type("toolgate test --require-coverage --mutate >/dev/null", "")
    reader.type("toolgate audit export --event permitted | jq -r 'select(.approval).tool'", "delete_note\n")
