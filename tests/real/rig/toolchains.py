"""Real toolchains in a test's home folder, where their installers would put them. The tester's own home is closed."""

import os
import shutil
import subprocess
from pathlib import Path

from rig.gateway import TOP

NODE = ".nvm/versions/node/v22"


def environment(home: Path) -> dict[str, str]:
    return {"PATH": f"{home}/.cargo/bin:{home}/{NODE}/bin:/usr/bin:/bin", "npm_config_update_notifier": "false"}


def link_or_copy(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def install_folder(source: Path, target: Path) -> None:
    manuals = shutil.ignore_patterns("share", "include")
    shutil.copytree(source, target, symlinks=True, ignore=manuals, copy_function=link_or_copy)


def install_node(home: Path) -> None:
    install_folder(TOP / "tests/real/.node", home / NODE)


def install_rust(home: Path) -> None:
    """With rustup, whose programs in ~/.cargo/bin start those of the default toolchain."""
    printed = subprocess.run(["rustc", "--print", "sysroot"], capture_output=True, text=True, check=True).stdout
    toolchain, programs = Path(printed.strip()), home / ".cargo/bin"
    install_folder(toolchain, home / ".rustup/toolchains" / toolchain.name)
    for folder in ("downloads", "tmp", "update-hashes"):
        (home / ".rustup" / folder).mkdir()
    (home / ".rustup/settings.toml").write_text(f'version = "12"\ndefault_toolchain = "{toolchain.name}"\n')
    programs.mkdir(parents=True)
    rustup = shutil.which("rustup")
    assert rustup, "this test needs rustup"
    for name in ("rustup", "cargo", "rustc", "rustdoc"):
        link_or_copy(rustup, programs / name)
