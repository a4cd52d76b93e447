"""Runs `roost train` as a job's step would, and reads what it tells the worker."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

from tests import project
from tests.real_parts import PARTS, missing, program

LOOP = Path(__file__).with_name("programs") / "loop.py"
EXAMPLES = Path(__file__).parents[2] / "examples" / "distributed"
PATIENCE = 240
ROOST = [sys.executable, "-m", "roost"]
# The test cluster's nodes have only loopback between them.
LOOPBACK = {"OMPI_MCA_oob_tcp_if_include": "lo", "OMPI_MCA_btl_tcp_if_include": "lo"}


def python_of(part):
    python = PARTS / part / "bin" / "python"
    return str(python) if python.exists() else missing(f"the test part {part} is not installed")


def horovod_python():
    return python_of("horovod")


def launcher_options(name):
    """`torch` is torchrun's environment, which a program without a framework gets too."""
    if name == "mpich":
        return ["--python", horovod_python(), "--framework", "mpi"]
    if name == "openmpi":
        return ["--framework", "mpi", "--mpirun", program("mpirun.openmpi")]
    if name == "openmpi5":
        return ["--python", python_of("openmpi5"), "--framework", "mpi"]
    if name == "srun":
        return ["--python", horovod_python(), "--framework", "mpi", "--launcher", "srun"]
    return []


def wait_until(condition, explain=lambda: ""):
    return project.wait_until(condition, PATIENCE, explain)


def user_environment(folder):
    """No trace of a job that may be running these tests."""
    ours = re.compile(r"ROOST_|GITHUB_|SLURM_(?!CONF)|CUDA_VISIBLE|MASTER_|OMP_NUM")
    env = {name: value for name, value in os.environ.items() if not ours.match(name)}
    return env | {
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), env["PATH"]]),
        "HOME": str(folder),  # A Slurm job reads the login profile.
        "ROOST_HOME": str(folder / "home"),
        "XDG_CONFIG_HOME": str(folder / "config"),
        "TF_CPP_MIN_LOG_LEVEL": "2",
        **LOOPBACK,
    }


class Step:
    def __init__(self, folder, arguments, env=None, sbatch=None):
        """With `sbatch`, a list of its options, the step is that job's batch script."""
        self.folder, self.job, self.process = folder, None, None
        argv = [*ROOST, "train", *map(str, arguments)]
        env = {
            **user_environment(folder),
            "ROOST_RUN_ID": "this-run",
            "ROOST_CHECKPOINT_DIR": str(folder / "checkpoints"),
            "GITHUB_OUTPUT": str(folder / "outputs"),
            "GITHUB_STEP_SUMMARY": str(folder / "summary"),
            **(env or {}),
        }
        with open(folder / "log", "wb") as log:
            if sbatch is None:
                self.process = subprocess.Popen(
                    argv, cwd=folder, env=env, stdout=log, stderr=log, stdin=subprocess.DEVNULL
                )
                return
        # Like Roost's worker, the script outlasts a SIGTERM.
        script = f"trap : TERM; {shlex.join(argv)}; echo $? > code.new; mv code.new code"
        submit = ["sbatch", "--parsable", "-o", "log", *sbatch, "--wrap", script]
        self.job = subprocess.check_output(submit, cwd=folder, env=env, text=True).strip()

    def wait(self):
        if self.process:
            return self.process.wait(PATIENCE)
        wait_until((self.folder / "code").exists, lambda: self.log)
        return int(self.read("code"))

    def end(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        else:
            subprocess.run(["scancel", "--quiet", self.job], check=False)

    def ready(self, ranks):
        """The PIDs of `programs/loop.py`, once every rank is in its loop."""
        files = [self.folder / f"ready-{rank}" for rank in range(ranks)]

        def is_ready():
            ended = self.process.poll() is not None if self.process else self.has("code")
            assert not ended, self.log
            return all(file.exists() for file in files)

        wait_until(is_ready, lambda: self.log)
        return [int(file.read_text()) for file in files]

    def read(self, name):
        return (self.folder / name).read_text(errors="replace")

    def has(self, *names):
        return all((self.folder / name).exists() for name in names)

    @property
    def log(self):
        return self.read("log")

    @property
    def shown(self):
        return "\n".join(line for line in self.log.split("\n") if not line.startswith("::roost-"))

    @property
    def outputs(self):
        return dict(line.split("=", 1) for line in self.read("outputs").splitlines())

    @property
    def records(self):
        return [json.loads(text) for text in self.commands("roost-record kind=throughput")]

    def commands(self, name):
        return [unquote(text) for text in re.findall(rf"^::{name}::(.*)", self.log, re.MULTILINE)]

    def rank_log(self, rank):
        texts = self.commands(f"roost-log name=rank-{rank}")
        return "".join(t if t.endswith("\r") else f"{t}\n" for t in texts).removesuffix("\n")
