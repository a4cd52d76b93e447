"""What a job learns of itself on a node that lacks some of Slurm's commands."""

import os
import shutil
import signal
import subprocess
import time

import pytest

from roost.errors import RoostError
from roost.slurm import allocation
from tests.project import wait_until, write


@pytest.fixture
def only(tmp_path, monkeypatch):
    """Leaves srun and these commands on PATH."""

    def keep(*programs):
        for name in ("srun", "sh", *programs):
            (tmp_path / name).symlink_to(shutil.which(name))
        monkeypatch.setenv("PATH", str(tmp_path))

    return keep


@pytest.fixture
def job(slurm, monkeypatch):
    """This process stands in a job of ten minutes, on the first of its two nodes."""
    submit = [
        "sbatch",
        "--parsable",
        "-N2",
        "-wnode[2-3]",
        "-t10",
        "-o/dev/null",
        "--wrap=sleep 1h",
    ]
    job, cancel = subprocess.check_output(submit, text=True).strip(), shutil.which("scancel")
    wait_until(lambda: subprocess.check_output(["squeue", "-htR", f"-j{job}"]))
    for name, value in {"JOB_ID": job, "JOB_NODELIST": "node[2-3]"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    monkeypatch.setenv("SLURMD_NODENAME", "node2")
    yield job
    subprocess.run([cancel, job], check=True)


@pytest.mark.parametrize("program", ["squeue", "scontrol"])
def test_either_command_tells_the_nodes_and_the_time(job, only, program):
    only(program)
    found = allocation.find_allocation(os.environ, None)
    assert (found.names, found.first_address) == (("node2", "node3"), "127.0.0.1")
    assert found.time_limit == 600
    assert time.time() < found.ends <= time.time() + 600
    assert 5 < allocation.seconds_until_killed(job) <= 600


@pytest.mark.parametrize("program", ["squeue", "scontrol"])
def test_a_job_with_a_limit_of_over_a_year_has_an_end(job, only, program):
    subprocess.run(["scontrol", "update", f"JobId={job}", "TimeLimit=400-0"], check=True)
    only(program)
    assert round(allocation.seconds_until_killed(job) / 86_400) == 400


@pytest.mark.parametrize("program", ["squeue", "scontrol"])
def test_a_job_keeps_its_time_while_a_signal_is_on_its_way(slurm, job, only, program):
    """Preemption starts with SIGCONT, and the job is SIGNALING until every node has answered."""
    slow_node = int((slurm.parent / "slurmd-node3.pid").read_text())
    os.kill(slow_node, signal.SIGSTOP)
    try:
        subprocess.run(["scancel", "--signal=CONT", "--ctld", job], check=True)
        wait_until(lambda: b"SIGNALING" in subprocess.check_output(["squeue", f"-j{job}", "-o%T"]))
        only(program)
        assert 500 < allocation.seconds_until_killed(job) <= 600
    finally:
        os.kill(slow_node, signal.SIGCONT)


@pytest.mark.parametrize("program", ["squeue", "scontrol"])
def test_a_job_that_is_gone_is_not_taken_from_its_variables(slurm, only, program):
    only(program)
    with pytest.raises(RoostError, match="job 999999, which is not running"):
        allocation.find_allocation({"SLURM_JOB_ID": "999999", "SLURM_JOB_NODELIST": "node1"}, None)


@pytest.mark.parametrize(("end", "limit"), [(1600, 600), (1000 + 365 * 86_400, None), ("", None)])
def test_with_neither_the_jobs_variables_serve(job, only, end, limit):
    only()
    times = {"SLURM_JOB_START_TIME": "1000", "SLURM_JOB_END_TIME": str(end)}
    found = allocation.find_allocation(os.environ | times, None)
    assert (found.names, found.time_limit) == (("node2", "node3"), limit)
    assert found.ends == (limit and end)


def test_without_scontrol_slurms_settings_come_from_its_files(slurm, only, tmp_path, monkeypatch):
    only()
    assert allocation.seconds_until_killed("7") == 5
    assert allocation.default_mpi_plugin() == "pmi2"
    write(tmp_path / "more.conf", "mpidefault=pmix_v4  # for Open MPI")
    conf = write(tmp_path / "slurm.conf", "#KillWait=9\nInclude more.conf")
    monkeypatch.setenv("SLURM_CONF", str(conf))
    assert allocation.seconds_until_killed("7") == 30
    assert allocation.default_mpi_plugin() == "pmix_v4"
    assert allocation.requeue({"SLURM_JOB_ID": "7"}, 1).endswith("this node has no scontrol")
