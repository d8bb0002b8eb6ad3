"""The manual's generated pages are current, and its links lead somewhere."""

import os
import re
import subprocess

import pytest

from rig import markdown, reference
from rig.gateway import TOP

GENERATED = {"cli.md": reference.cli_page, "config-keys.md": reference.keys_page}


@pytest.mark.parametrize("name", GENERATED)
def test_a_generated_page_is_current(name):
    page, text = TOP / "docs/reference" / name, GENERATED[name]()
    if os.environ.get("UPDATE_DOCS") == "1":
        page.write_text(text)
    assert page.read_text() == text, f"{name} is out of date: run UPDATE_DOCS=1 .ci/real test_docs.py"


def test_the_generated_page_has_every_command_that_the_shell_completes(project):
    script = project.run("completions", "elvish").stdout
    completed = {path.replace(";", " ") for path in re.findall(r"&'(toolgate;[^']+)'=", script)}
    commands = {command for command in completed if "help" not in command.split()}
    assert "toolgate approvals approve" in commands
    assert set(re.findall(r"^#+ `(.+)`$", reference.cli_page(), re.M)) == commands


def test_every_relative_link_and_anchor_resolves():
    listed = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "*.md"]
    names = subprocess.run(listed, cwd=TOP, capture_output=True, text=True, check=True).stdout.split("\0")[:-1]
    assert "docs/tutorial.md" in names
    broken = [f"{name}: {link}" for name in names for link in markdown.broken_links(TOP / name)]
    assert not broken, "\n".join(broken)


def test_the_readme_links_to_every_page():
    linked = {link.partition("#")[0] for link in markdown.links((TOP / "README.md").read_text())}
    pages = {str(page.relative_to(TOP)) for page in (TOP / "docs").rglob("*.md")}
    assert pages - linked == set()


def test_the_check_of_links_tells_broken_ones_from_sound_ones(tmp_path):
    (tmp_path / "other.md").write_text("# The `a.b` key\n## Twice\n## Twice\n```sh\n# comment\n```\n")
    sound = ["other.md", "other.md#the-ab-key", "other.md#twice-1", "#own", ".", "https://example.com/a.md"]
    broken = ["gone.md", "other.md#twice-2", "other.md#comment", "#twice", str(tmp_path / "other.md")]
    page = tmp_path / "page.md"
    text = "".join(f"[a `link`\non two lines]({link})\n" for link in sound + broken)
    page.write_text(f"# Own\n{text}`[code](no.md)`\n```\n[code](no.md)\n```\n![image](gone.png)\n\n[name]: lost.md\n")
    assert markdown.broken_links(page) == [*broken, "gone.png", "lost.md"]
