"""`toolgate run` in a real terminal, which tmux provides, below an interactive shell."""

import re

import pytest

from rig.confined import until
from rig.gateway import BINARY
from rig.processes import wait_for

RUN = f"{BINARY} run --allow-writes --"


class Terminal:
    def __init__(self, workspace):
        self.workspace = workspace
        self.tmux("new-session", "-d", "-x", "150", "-y", "50", "PS1='outer> ' exec bash --norc")
        self.expect("outer>")

    def tmux(self, *words):
        server = self.workspace.processes.folder / "tmux"
        return self.workspace.processes.run(["tmux", "-S", server, *words], cwd=self.workspace.folder).stdout

    def type(self, line):
        self.tmux("send-keys", "-l", line + "\r")

    def press(self, key):
        self.tmux("send-keys", key)

    def screen(self):
        return self.tmux("capture-pane", "-peJ")

    def expect(self, pattern):
        return wait_for(lambda: re.search(pattern, self.screen(), re.MULTILINE), pattern, 30)

    def expect_prompt(self, name="outer"):
        self.expect(rf"{name}>\s*\Z")


@pytest.fixture
def terminal(workspace):
    opened = Terminal(workspace)
    yield opened
    print(opened.screen())
    opened.tmux("kill-server")


def test_a_shell_inside_has_colours_a_size_and_job_control(terminal):
    terminal.type(f"stty -g > ../before; {RUN} env PS1='inner> ' bash --norc")
    terminal.expect_prompt("inner")
    terminal.type(r"printf '\033[31m%s\033[0m\n' red; stty size < /dev/tty")
    terminal.expect(r"\x1b\[31mred(?s:.*)50 150")
    terminal.tmux("resize-window", "-x", "120", "-y", "40")
    terminal.type(f"""{until('"$(stty size)" = "40 120"')}; echo resized-$?""")
    terminal.expect("resized-0")
    terminal.type("sh -c 'echo job-$?; exec sleep 100'")
    terminal.expect("job-0")
    terminal.press("C-z")
    terminal.expect("Stopped")
    terminal.type("bg; jobs; kill %1; exit 5")
    terminal.expect("Running")
    terminal.expect_prompt()
    terminal.type("echo status-$?; stty -g | cmp - ../before; echo restored-$?")
    terminal.expect("status-5(?s:.*)restored-0")


def test_ctrl_c_reaches_the_command(terminal):
    terminal.type(
        f"""{RUN} sh -c 'trap "echo caught-$?; trap - INT" INT; echo ready-$?; while :; do sleep 0.1; done'"""
    )
    terminal.expect("ready-0")
    terminal.press("C-c")
    terminal.expect("caught-0")
    terminal.press("C-c")
    terminal.expect_prompt()
    terminal.type("echo status-$?")
    terminal.expect("status-130")


def test_ctrl_z_suspends_the_session_and_fg_resumes_it(terminal, workspace):
    counter = "(while :; do echo >> ticks; sleep 0.02; done) &"
    terminal.type(f"{RUN} sh -c '{counter} echo ready-$?; read line; echo got-$line'")
    terminal.expect("ready-0")
    terminal.press("C-z")
    terminal.expect("Stopped")
    terminal.type("cp ticks ../ticks; sleep 0.3; cmp ticks ../ticks; echo still-$?; fg")
    terminal.expect("still-0")
    size = (workspace.folder / "../ticks").stat().st_size
    wait_for(lambda: (workspace.folder / "ticks").stat().st_size > size, "the command to go on")
    terminal.type("word")
    terminal.expect("got-word")
    terminal.expect_prompt()


def test_the_command_cannot_type_into_the_shell_and_leaves_the_terminal_usable(terminal, workspace):
    program = r"""
import contextlib, fcntl, os, termios
for byte in b"touch typed\n":
    with contextlib.suppress(OSError):
        fcntl.ioctl(0, termios.TIOCSTI, bytes([byte]))
os.write(1, b"\x1b[?1049h\x1b[?25l\x1b[?1000h\x1b[c\x1b[6n")
"""
    workspace.write("program.py", program)
    terminal.type(f"{RUN} /usr/bin/python3 program.py; read -t 0.5 -n 1; echo read-$?")
    terminal.expect("read-142")
    assert not (workspace.folder / "typed").exists()
    assert terminal.tmux("display", "-p", "#{alternate_on} #{cursor_flag} #{mouse_any_flag}") == "0 1 0\n"


def test_a_notice_shows_while_the_command_runs(terminal, workspace):
    workspace.write(".env", "first")
    terminal.type(f"{RUN} sh -c 'printf ready-$?; read line' | cat")
    terminal.expect("ready-0")
    workspace.write("draft", "second").replace(workspace.folder / ".env")
    terminal.expect("toolgate: .* was replaced from outside")
    terminal.type("")
    terminal.expect_prompt()


def test_closing_the_terminal_ends_the_session(terminal, workspace):
    terminal.tmux("new-window", f"exec {RUN} sh -c 'trap \"touch ended; exit\" HUP; echo ready; sleep 100 & wait'")
    terminal.expect("ready")
    terminal.tmux("kill-window")
    wait_for(lambda: [path.name for path in workspace.folder.iterdir()] == ["ended"], "the session to end", 30)
