"""`roost.slurm` alone runs Slurm's commands, and none of them can keep Roost waiting for ever."""

import ast
import os
import re
import subprocess
from pathlib import Path

import pytest

import roost
from roost.planning.runners import Placement
from roost.slurm import allocation, commands, srun
from tests.project import write
from tests.training.steps import LOOP, PATIENCE, ROOST, user_environment

SLURM_COMMAND = re.compile(r"(\S*/)?s(run|batch|alloc|queue|control|cancel|acct|acctmgr|info)( |$)")
# These look a program up or name it, and do not run it.
HARMLESS_CALLS = {"shutil.which", "_program", "Finding", "Launcher"}


def commands_in(source):
    """The lines where a list, a tuple or a call's arguments start with a Slurm command."""
    for node in ast.walk(ast.parse(source)):
        words = []
        if isinstance(node, ast.List | ast.Tuple):
            words = node.elts
        elif isinstance(node, ast.Call) and ast.unparse(node.func) not in HARMLESS_CALLS:
            words = node.args
        if words and isinstance(words[0], ast.JoinedStr):
            words = words[0].values
        if (
            words
            and isinstance(words[0], ast.Constant)
            and SLURM_COMMAND.match(str(words[0].value))
        ):
            yield node.lineno


@pytest.mark.parametrize(
    "source",
    ['argv = ["srun", *options]', 'ask("scontrol", "show")', 'os.system(f"/bin/scancel {job}")'],
)
def test_the_search_finds_each_way_to_write_a_command(source):
    assert list(commands_in(source)) == [1]


def test_no_other_package_runs_a_slurm_command():
    root = Path(roost.__file__).parent
    others = [file for file in root.rglob("*.py") if not file.is_relative_to(root / "slurm")]
    assert others
    assert [f"{file}:{line}" for file in others for line in commands_in(file.read_text())] == []


@pytest.fixture
def fake_slurm(tmp_path, monkeypatch):
    """Makes every Slurm command the same shell script."""

    def install(script):
        for name in ("srun", "sbatch", "squeue", "scontrol"):
            write(tmp_path / "bin" / name, f"#!/bin/sh\n{script}\n").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}/bin", prepend=os.pathsep)

    return install


def test_training_does_not_hang_on_a_command_that_never_answers(fake_slurm, tmp_path):
    fake_slurm("exec sleep 600")
    impatient = "import roost.slurm.commands as commands; commands._COMMAND_SECONDS = 1"
    hook = write(tmp_path / "hook" / "sitecustomize.py", impatient)
    in_a_job = {"ROOST_RUN_ID": "this-run", "SLURM_JOB_ID": "7", "PYTHONPATH": str(hook.parent)}
    done = subprocess.run(
        [*ROOST, "train", "script", LOOP],
        cwd=tmp_path,
        env=user_environment(tmp_path) | in_a_job,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert (done.returncode, done.stderr) == (2, "roost: squeue got no answer in 1 s\n")


def test_a_preempted_job_goes_on_without_slurms_answer(fake_slurm, monkeypatch, tmp_path):
    fake_slurm("exec sleep 600")
    monkeypatch.setattr(commands, "_COMMAND_SECONDS", 1)
    monkeypatch.setenv("SLURM_CONF", str(write(tmp_path / "slurm.conf", "KillWait=12\n")))
    assert allocation.seconds_until_killed("7") == 12
    assert "scontrol got no answer in 1 s" in allocation.requeue({"SLURM_JOB_ID": "7"}, 1)


def test_a_probe_of_a_node_has_a_time_limit(fake_slurm, monkeypatch):
    fake_slurm('case "$*" in *roost-doctor*) exec sleep 600; esac')
    monkeypatch.setattr(srun, "_PROBE_SECONDS", 1)
    with pytest.raises(commands.SlurmBusyError, match="srun got no answer in 1 s"):
        srun.probe(Placement("x"), "true")


def test_a_job_asks_in_its_own_environment_and_a_submission_is_clean(fake_slurm, monkeypatch):
    fake_slurm('echo "[$OWN|$SQUEUE_PARTITION|$SLURM_TIME_FORMAT]"; exit 1')
    for name in ("OWN", "SQUEUE_PARTITION", "SLURM_TIME_FORMAT"):
        monkeypatch.setenv(name, "set")
    assert allocation.requeue({"SLURM_JOB_ID": "7"}, 1).endswith("scontrol: [set||%s]")
    with pytest.raises(commands.SlurmError, match=re.escape("sbatch: [||]")):
        commands.submit([], ["true"])


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0:00", 0), ("5:07", 307), ("2:00:01", 7201), ("1-12:00:00", 129_600), ("UNLIMITED", None)],
)
def test_slurms_times(text, seconds):
    assert commands.parse_time(text) == seconds
