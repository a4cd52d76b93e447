"""A host that sees a folder through a cache, as a login node sees NFS. bindfs is the cache."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.project import wait_until
from tests.real_parts import missing

# What the kernel keeps: that a name is there or missing; also sizes and content.
LOOKUPS = "negative_timeout={0},entry_timeout={0},attr_timeout=0"
EVERYTHING = "negative_timeout={0},entry_timeout={0},attr_timeout={0},kernel_cache"
_FOR_GOOD = 900  # longer than any test may take, so that none can pass by outwaiting the cache


def can_cache():
    return os.geteuid() == 0 and os.path.exists("/dev/fuse") and bool(shutil.which("bindfs"))


@contextmanager
def caching_host(folder, kept, seconds=_FOR_GOOD):
    """Yields the start of a command line that runs a program there. All such share one cache."""
    if not can_cache():
        missing("a caching file system needs bindfs, /dev/fuse and root")
    folder.mkdir(mode=0o700, exist_ok=True)
    command = ["unshare", "--mount", "bindfs", "-f", "-o", kept.format(seconds), folder, folder]
    with subprocess.Popen(command) as bindfs:
        try:
            mounts = Path(f"/proc/{bindfs.pid}/mounts")
            wait_until(lambda: bindfs.poll() is not None or f" {folder} fuse" in mounts.read_text())
            assert bindfs.poll() is None
            yield ["nsenter", "--mount", f"--target={bindfs.pid}"]
        finally:
            bindfs.kill()


@contextmanager
def behind_cache(project, kept, seconds=_FOR_GOOD):
    """Puts the project's `roost` commands on such a host. Slurm's nodes see the real folder."""
    with caching_host(project.roost_home, kept, seconds) as enter:
        project.launcher = [*enter, "env", f"--chdir={project.root}"]
        try:
            yield
        finally:
            project.close()
            project.launcher = []
