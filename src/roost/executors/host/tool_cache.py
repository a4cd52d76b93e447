"""Offers this machine's Pythons and Node to setup-python and setup-node.

Those actions' own downloads are built for Ubuntu and need the network.
"""

import glob
import os
import platform
import re
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from roost.executors.host.shims import VIRTUALENV_SCRIPT, find_program

_PYTHON_HOMES = (
    "{pyenv}/versions/3*/bin",
    "{home}/.local/share/uv/python/cpython-*/bin",
    "{home}/.conda/envs/*/bin",
    "{home}/*conda*/envs/*/bin",
    "{home}/miniforge*/envs/*/bin",
)


def find_pythons(environ: Mapping[str, str]) -> list[str]:
    home = glob.escape(environ.get("HOME", "/"))
    folders = [*environ.get("PATH", os.defpath).split(":"), os.path.dirname(sys.executable)]
    pyenvs = {environ.get("PYENV_ROOT") or f"{home}/.pyenv"}
    pyenvs |= {folder.removesuffix("/shims") for folder in folders if folder.endswith("/shims")}
    for pattern in _PYTHON_HOMES:
        for pyenv in sorted(pyenvs):
            folders += sorted(glob.glob(pattern.format(home=home, pyenv=pyenv)))
    found = (
        os.path.realpath(program)
        for folder in folders
        if folder and not folder.endswith("/shims")
        for program in sorted(glob.glob(f"{glob.escape(folder)}/python3*"))
        if re.fullmatch(r"python3(\.\d+)?", os.path.basename(program))
    )
    return [program for program in dict.fromkeys(found) if os.access(program, os.X_OK)]


def offer_pythons(tools: Path, environ: Mapping[str, str]) -> None:
    """Each is a virtualenv of the job's own, so what the job installs goes nowhere else."""
    for python in find_pythons(environ):
        with suppress(OSError):
            command = [python, "-I", VIRTUALENV_SCRIPT, "clean", str(tools)]
            subprocess.run(command, env=environ, capture_output=True, check=False)


def offer_node(tools: Path, environ: Mapping[str, str]) -> None:
    if not (node := find_program("node", environ.get("PATH", os.defpath))):
        return
    version = subprocess.run([node, "--version"], env=environ, capture_output=True, text=True)
    architecture = "arm64" if platform.machine() in ("aarch64", "arm64") else "x64"
    folder = tools / "node" / version.stdout.strip().removeprefix("v") / architecture
    (folder / "bin").mkdir(parents=True, exist_ok=True)
    for name in ("node", "npm", "npx", "corepack"):
        if (program := Path(node).with_name(name)).exists():
            (folder / "bin" / name).symlink_to(program)
    folder.with_suffix(".complete").touch()
