"""GPUs that are broken or used outside Roost, as a stand-in for NVML reports them."""

import getpass
import subprocess

import pytest

from tests.hardware import HERE, avoid
from tests.nvml.stand_in import Nvml
from tests.project import job, wait_until, write
from tests.server.served import Served

SHOW = "- run: echo $CUDA_VISIBLE_DEVICES >> $TRACE"


@pytest.fixture
def nvml(project):
    project.config(f'[gpus]\nleases = "{project.folder}/leases"\n')
    return Nvml(project.folder / "nvml", project.env)


@pytest.fixture
def outsider():
    with subprocess.Popen(["sleep", "654321"]) as process:
        yield process
        process.kill()


def test_the_idlest_gpus_are_handed_out_first(project, nvml, outsider):
    nvml.set("count", 4)
    for gpu, used in ((0, 9000), (1, 300), (2, 20000)):
        nvml.set("process", outsider.pid, used, gpu=gpu)
    project.steps(SHOW, "runs-on: [self-hosted, gpus=2]")
    project.run()
    assert project.trace == ["3,1"]


def test_a_filled_gpu_is_waited_for_and_holds_up_no_other(project, nvml, outsider):
    nvml.set("process", outsider.pid, 30720, gpu=0)
    project.steps(SHOW, "runs-on: [self-hosted, 'gpus=${{ vars.N }}', cpus=1]")
    named = f"GPU 0 has 30G of 40G in use by {getpass.getuser()}'s sleep (pid {outsider.pid}, 30G)"
    waiters = []
    for _ in range(2):
        waiters.append(project.start("run", "--var", "N=2"))
        wait_until(lambda: named in waiters[-1].log.read_text())
    project.run("--var", "N=1")
    assert project.stored_files_with("654321") == []
    outsider.kill()
    outsider.wait()
    assert [waiter.wait(90) for waiter in waiters] == [0, 0]
    assert project.trace == ["1", "0,1", "0,1"]


def test_the_wait_for_a_filled_gpu_ends_with_a_reason_that_names_nobody(project, nvml, outsider):
    nvml.set("process", outsider.pid, 30720, gpu=0)
    short_day = """
from roost.coordinator import reservation
reservation._SECONDS_TO_WAIT_FOR_OUTSIDERS = 2
"""
    site = write(project.folder / "site" / "sitecustomize.py", short_day).parent
    keys = "runs-on: [self-hosted, gpus=2]\nstrategy: {fail-fast: false, matrix: {n: [1, 2]}}"
    project.steps(SHOW, keys)
    run = project.run(code=1, PYTHONPATH=str(site))
    assert (project.trace, run["failure_kind"]) == ([], "infrastructure")
    [reason] = {one["reason"] for one in run["jobs"]}
    assert "GPU 0 is still filled outside Roost; end what fills it, or set share" in reason
    assert "sleep" not in reason


def test_a_setting_allows_sharing_a_filled_gpu(project, nvml, outsider):
    nvml.set("process", outsider.pid, 30720, gpu=0)
    nvml.set("used", 25000, gpu=1)
    project.steps(SHOW, "runs-on: [self-hosted, gpu]")
    waiter = project.start("run")
    wait_until(lambda: "NVML does not name; to use a filled GPU" in waiter.log.read_text())
    project.config(f'[gpus]\nleases = "{project.folder}/leases"\nshare = true\n')
    project.run()
    assert project.trace == ["1"]


def test_more_broken_gpus_than_retries_fail_no_job(project, nvml):
    nvml.set("count", 5)
    for gpu in range(4):
        nvml.set("ecc", 1, gpu=gpu)
    project.steps(SHOW, "runs-on: [self-hosted, gpu]")
    assert (job(project.run())["attempts"], project.trace) == (2, ["4"])


def test_a_shell_gets_no_avoided_gpu(project, nvml):
    project.steps(f"{SHOW}; false", "runs-on: [self-hosted, gpu]")
    project.run(code=1)
    avoid(project, HERE, gpu="0", backend="local")
    shell = project.roost("shell", "last", "-c", "echo $CUDA_VISIBLE_DEVICES")
    assert (project.trace, shell.stdout.split()) == (["0"], ["1"])


def test_a_waiting_job_fails_once_the_gpu_that_it_waits_for_is_avoided(project, nvml, outsider):
    nvml.set("process", outsider.pid, 30720, gpu=0)
    project.steps(SHOW, "runs-on: [self-hosted, gpus=2]")
    waiter = project.start("run")
    wait_until(lambda: "waiting for 2 GPUs" in waiter.log.read_text())
    avoid(project, HERE, gpu="1", backend="local")
    assert waiter.wait(90) == 1
    ended = job(project.show())
    assert ended["failure_kind"] == "infrastructure"
    assert "it needs 2 GPUs, and all but 1 of this machine's are bad" in ended["reason"]


def test_the_dashboard_shows_outsiders_reservations_and_what_is_avoided(project, nvml, outsider):
    nvml.set("count", 3)
    nvml.set("process", outsider.pid, 30720, gpu=0)
    avoid(project, HERE, gpu="1", backend="local")
    project.steps(f"{SHOW}; sleep 600", "runs-on: [self-hosted, gpu, cpus=1, mem=1G]")
    run_id = project.run("--detach")["id"]
    wait_until(lambda: project.trace)
    with Served(project) as served:
        found, page = served.get("/api/gpus"), served.get("/gpus")
    filled, bad, held = found["gpus"]
    assert bad["avoided"] == found["avoided"][0]["reason"] == "it smokes"
    assert [process["pid"] for process in filled["outside"]["processes"]] == [outsider.pid]
    assert (held["holder"]["run"], held["outside"]) == (run_id, None)
    assert [(one["cpus"], one["memory"]) for one in found["machine"]["holders"]] == [(1, 2**30)]
    assert f"sleep (pid {outsider.pid}, 30G)" in page
    assert " and 1G of " in page
