"""Tells how to put this very Roost on the far side."""

import json
import os
import shlex
from importlib import metadata
from urllib.parse import unquote, urlsplit

from roost.remote.settings import Remote, ssh_command
from roost.sources.remotes import without_password

_VENV = "~/.local/share/roost-venv"


def how_to_install(name: str, remote: Remote) -> str:
    """A command to paste, and the setting for a Roost that is there already."""
    sending, source = _source()
    steps = [
        f"python3 -m venv {_VENV}",
        f"{_VENV}/bin/pip install --force-reinstall {source}",
        "mkdir -p ~/.local/bin",
        f"ln -sf {_VENV}/bin/roost ~/.local/bin/",
    ]
    if sending:
        steps = [f"cat > {source}", *steps, f"rm {source}"]
    command = sending + shlex.join([*ssh_command(), remote.host, " && ".join(steps)])
    table = name if name.replace("-", "_").isidentifier() else json.dumps(name)
    advice = "Then name it" if remote.roost else "Or, if it is there already, give its path"
    return (
        f"To install this release there, with Python 3.11 or later:\n  {command}\n"
        f"{advice} in roost.toml on this machine:\n"
        f'  [remotes.{table}]\n  roost = "{_VENV}/bin/roost"'
    )


def _source() -> tuple[str, str]:
    """The start of a pipeline that sends what Roost was installed from, and its name for pip.

    Roost is not on PyPI, where its name is another project's.
    """
    try:
        origin = json.loads(metadata.distribution("roost").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {}
    url = without_password(origin.get("url", "file:"))
    if not url.startswith("file:"):
        vcs = origin.get("vcs_info")
        return "", shlex.quote(f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else url)
    path = unquote(urlsplit(url).path)
    if os.path.isfile(path):
        return f"cat {shlex.quote(path)} | ", shlex.quote(f"./{os.path.basename(path)}")
    clone = shlex.quote(path) if os.path.isdir(path) else "YOUR_CLONE_OF_ROOST"
    return f"tar -C {clone} -czf - pyproject.toml README.md src | ", "./roost-source.tar.gz"
