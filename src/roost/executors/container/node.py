"""Packs this machine's Node.js with its libraries, so that it runs in any image."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from roost.executors.container.client import Launch
from roost.store.caches import drop_if_purged
from roost.store.files import published_folder, safe_name

FOLDER = "/__e/node"
NODE = f"{FOLDER}/node"
# With the image's own libraries where they suit it, since Node then finds itself as usual.
_STARTER = """#!/bin/sh
if {folder}/bin/node --version >/dev/null 2>&1; then
  exec {folder}/bin/node --require {folder}/start.js "$@"
fi
exec {loader}{folder}/bin/node --require {folder}/start.js "$@"
"""
_PRELOAD = f"""Object.assign(process.env, JSON.parse(process.env.ROOST_NODE_ENV || "{{}}"));
delete process.env.ROOST_NODE_ENV;
if (!process.execPath.endsWith("/node")) process.execPath = "{NODE}";
"""


def portable_node(configured: str, env: Mapping[str, str], cache: Path) -> Path | None:
    """The folder to mount at FOLDER. None if this machine has no Node."""
    names = [configured] if configured else ["node", "nodejs"]
    found = next(filter(None, (shutil.which(name, path=env.get("PATH")) for name in names)), None)
    if not found:
        return None
    folder = _folder_for(found, cache)
    drop_if_purged(folder, "node", "bin/node")
    if not folder.is_dir():
        # What is on PATH may be a version manager's script.
        program = Launch([found, "--print", "process.execPath"], env).attempt() or found
        folder = _folder_for(program, cache)
        drop_if_purged(folder, "node", "bin/node")
        if not folder.is_dir():
            with published_folder(folder) as draft:
                _pack(program, draft, env)
    os.utime(folder)  # Pruning goes by last use.
    return folder


def _folder_for(program: str, cache: Path) -> Path:
    real = os.path.realpath(program)
    return cache / "images" / safe_name(f"node+{real}@{os.stat(real).st_mtime_ns}")


def _pack(program: str, folder: Path, env: Mapping[str, str]) -> None:
    (folder / "bin").mkdir()
    (folder / "libraries").mkdir()
    shutil.copy(program, folder / "bin/node")
    loader = ""
    listing = Launch(["ldd", program], env).attempt() or ""
    for name, path in re.findall(r"^\s*(?:(\S+) => )?(/.*) \(0x", listing, re.MULTILINE):
        name = os.path.basename(name or path)
        shutil.copy(path, folder / "libraries" / name)
        if name.startswith("ld-"):
            loader = f"{FOLDER}/libraries/{name} --library-path {FOLDER}/libraries "
    (folder / "start.js").write_text(_PRELOAD)
    (folder / "node").write_text(_STARTER.format(folder=FOLDER, loader=loader))
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755)
