"""Starts and stops a real three-node Slurm on loopback."""

import contextlib
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.ports import free_port
from tests.real_parts import program

SCRIPT = Path(__file__).with_name("cluster")
ACCOUNTING = SCRIPT.with_name("accounting")


@contextlib.contextmanager
def running_cluster(accounting=False, enter=()):
    """Yields the path of its slurm.conf. The script `accounting` lists the accounts and limits.

    `enter` is a command that runs its arguments where the daemons are to be, as nsenter does.
    """
    for name in ("slurmctld", "slurmd", "sbatch", "munged"):
        program(name)
    for name in ("slurmdbd", "mariadbd") if accounting else ():
        program(name)
    folder = Path(tempfile.mkdtemp(prefix="slurm-"))  # short, since it holds a socket
    folder.chmod(0o755)
    try:
        port = free_port(5)
        subprocess.run([*enter, SCRIPT, "start", folder, str(port)], check=True)
        if accounting:
            subprocess.run([ACCOUNTING, folder, str(port + 4)], check=True)
        yield folder / "slurm.conf"
    finally:
        subprocess.run([*enter, SCRIPT, "stop", folder], check=False)
        shutil.rmtree(folder, ignore_errors=True)
