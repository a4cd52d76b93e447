"""Fills a project's ROOST_HOME with real runs of known sizes."""

import os
import subprocess
from pathlib import Path

from tests.project import write

MB = 2**20
# Root may write anywhere. This makes it an ordinary user who owns the same files.
AS_USER = ["unshare", "--map-user=1000", "--map-group=1000"] if os.getuid() == 0 else []

_STEPS = """
    - uses: actions/checkout@v4
    - if: vars.CHECKPOINT
      run: head -c ${{ vars.CHECKPOINT }}M /dev/urandom > "$ROOST_CHECKPOINT_DIR/model.pt"
    - if: vars.ARTIFACT
      run: head -c ${{ vars.ARTIFACT }}M /dev/urandom > "$RUNNER_TEMP/result"
    - if: vars.ARTIFACT
      uses: actions/upload-artifact@v4
      with: {path: "${{ runner.temp }}/result"}
    - if: vars.WAIT
      run: echo waiting >> "$TRACE"; until [ -e "$TRACE.go" ]; do sleep 0.1; done; git fsck
    - if: vars.WORKSPACE
      run: head -c ${{ vars.WORKSPACE }}M /dev/urandom > big; exit 1
"""


def add_run(project, *options, **megabytes):
    """A run with a `checkpoint`, an `artifact` or a kept `workspace`. Returns its id."""
    project.steps(_STEPS)
    variables = [f"--var={name.upper()}={size}" for name, size in megabytes.items()]
    return project.run(*options, *variables, code=int("workspace" in megabytes))["id"]


def budgets(project, runs="20G", cache="20G", scratch=""):
    settings = f'runs-budget = "{runs}"\ncache-budget = "{cache}"\nscratch = "{scratch}"'
    project.config(f"[storage]\n{settings}")


def fill(path, megabytes, age=0):
    """A file of that size, in a folder that was last used `age` seconds ago."""
    write(path, "").write_bytes(os.urandom(int(megabytes * MB)))
    then = path.stat().st_mtime - age
    os.utime(path.parent, (then, then))
    return path


def an_hour_passes(project):
    os.utime(write(project.roost_home / "pruned", ""), (0, 0))


def stored(project):
    return sorted(os.listdir(project.roost_home / "runs"))


def named(folder, name):
    return sorted(Path(folder).rglob(name))


def du(*folders):
    listing = subprocess.check_output(["du", "-scB1", *folders], text=True)
    return int(listing.splitlines()[-1].split()[0])
