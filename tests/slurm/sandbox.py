"""Starts and stops a real three-node Slurm on loopback."""

import contextlib
import random
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.real_parts import program

SCRIPT = Path(__file__).with_name("cluster")


def free_ports(count):
    """The first of `count` free ports in a row, below the range that the kernel hands out."""
    while True:
        first = random.SystemRandom().randrange(15_000, 30_000)
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            for port in range(first, first + count):
                stack.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return first


@contextlib.contextmanager
def running_cluster():
    """Yields the path of its slurm.conf."""
    for name in ("slurmctld", "slurmd", "sbatch", "munged"):
        program(name)
    folder = Path(tempfile.mkdtemp(prefix="slurm-"))  # short, since it holds a socket
    folder.chmod(0o755)
    try:
        subprocess.run([SCRIPT, "start", folder, str(free_ports(4))], check=True)
        yield folder / "slurm.conf"
    finally:
        subprocess.run([SCRIPT, "stop", folder], check=False)
        shutil.rmtree(folder, ignore_errors=True)
