"""`--hold`: a failed job keeps its GPUs, here and on Slurm."""

import json
import os
import signal

import pytest

from roost.admission.leases import Ticket, claimants
from roost.admission.line import Claimant
from roost.store.holds import Holds
from roost.store.home import Home
from tests.backends.steps import ask
from tests.project import GATE, is_running, job, statuses, wait_until, write
from tests.resuming.steps import TEST, failing, fix, resume, says

GPU_JOB = "runs-on: [self-hosted, gpu]"
WHERE = 'echo "on $CUDA_VISIBLE_DEVICES$SLURM_JOB_ID" >> $TRACE'
TEST_WHERE = f"- run: {WHERE}; grep -qx right answer"


@pytest.fixture
def box(project):
    """A machine with one GPU."""
    project.config(f'[gpus]\ndevices = ["3"]\nleases = "{project.folder}/leases"')
    return project


def holds(project):
    return Holds(Home(project.roost_home)).read()


def is_taken(project, backend):
    """Whether the project has a lease, or a job in Slurm."""
    if backend == "local":
        return bool(claimants(project.folder / "leases"))
    names = ask(project, "squeue", "--noheader", "--states=R,PD", "--format=%j")
    return any(run in names for run in os.listdir(project.roost_home / "runs"))


def test_resumes_and_shells_run_in_the_hold_until_the_job_passes(backend, box):
    options = ("--backend", backend, "--hold", "10m")
    first = failing(box, says("install"), TEST_WHERE, job=GPU_JOB, options=options)
    where = box.trace[-1]
    assert (first["status"], is_taken(box, backend)) == ("failure", True)
    assert 500 < job(first)["held_until"] - first["ended"] <= 600
    assert not list((box.roost_home / "secrets").iterdir())
    for _ in range(2):
        assert job(resume(box, code=1))["held_until"]
        box.roost("shell", "-c", WHERE)
        assert box.trace == [where, where]
    box.roost("prune", "--all")
    fix(box)
    assert job(resume(box))["held_until"] is None
    assert box.trace == [where]
    wait_until(lambda: not is_taken(box, backend))
    assert holds(box) == []


def test_a_hold_ends_with_a_cancel_and_the_job_can_still_be_resumed(backend, box):
    options = ("--backend", backend, "--hold", "10m")
    first = failing(box, says("install"), TEST, job=GPU_JOB, options=options)
    resume(box, code=1)
    assert "Ended the hold of a" in box.roost("cancel", first["id"]).stdout
    wait_until(lambda: not is_taken(box, backend))
    fix(box)
    resume(box)
    assert box.trace == ["test right"]


def test_a_hold_ends_on_time_though_its_coordinator_was_killed(backend, box):
    box.steps(f"- run: {WHERE}; {GATE}; false", GPU_JOB)
    process = box.start("run", "--backend", backend, "--hold", "3s")
    wait_until(lambda: box.trace)
    process.kill()
    box.release()
    (hold,) = wait_until(lambda: holds(box))
    wait_until(lambda: not is_running(hold.claim.keeper.pid))
    assert holds(box) == []
    wait_until(lambda: not is_taken(box, backend))


def test_a_resume_in_a_hold_can_be_cancelled(backend, box):
    step = f"- run: grep -qx right answer; {WHERE}; {GATE}"
    failing(box, step, job=GPU_JOB, options=("--backend", backend, "--hold", "10m"))
    fix(box)
    process = box.start("resume")
    wait_until(lambda: box.trace)
    box.roost("cancel")
    assert (process.wait(), box.show()["status"]) == (1, "cancelled")
    wait_until(lambda: not is_taken(box, backend))


def test_a_hold_whose_keeper_is_killed_is_gone(box):
    failing(box, "- run: sleep 600 >&- 2>&- &", TEST, job=GPU_JOB, options=("--hold", "10m"))
    os.kill(holds(box)[0].claim.keeper.pid, signal.SIGKILL)
    wait_until(lambda: not is_taken(box, "local"))
    fix(box)
    resume(box)


def test_another_run_waits_and_is_told_of_the_hold(box):
    first = failing(box, TEST, job=GPU_JOB, options=("--hold", "10m"))
    fix(box)
    process = box.start("run")
    wait_until(lambda: f"or roost cancel {first['id']}" in process.log.read_text())
    box.roost("cancel", first["id"])
    assert process.wait() == 0


def test_a_hold_gives_way_to_a_job_of_its_own_run(box):
    strategy = f"{GPU_JOB}\nstrategy: {{fail-fast: false, matrix: {{n: [1, 2]}}}}"
    run = failing(box, TEST, job=strategy, options=("--hold", "10m"))
    assert [bool(leg["held_until"]) for leg in run["jobs"]] == [False, True]
    fix(box)
    assert set(statuses(resume(box)).values()) == {"success"}


def test_a_job_that_asks_for_more_leaves_its_hold(box):
    failing(box, says("install"), TEST, job=GPU_JOB, options=("--hold", "10m"))
    workflow = box.root / ".github/workflows/ci.yml"
    workflow.write_text(workflow.read_text().replace("gpu]", "gpu, mem=1M]"))
    fix(box)
    resume(box)
    assert (box.trace, holds(box)) == (["test right"], [])


def test_a_site_caps_the_hold_and_a_user_cannot_raise_that(project):
    project.config("[gpus]\nmax-hold-minutes = 1")
    write(project.home / ".config/roost/roost.toml", "[gpus]\nmax-hold-minutes = 600")
    run = failing(project, TEST, options=("--hold", "2h"))
    assert job(run)["held_until"] - run["ended"] <= 60
    assert job(run)["notes"] == ["this site allows a hold of 1 min"]
    project.config("[gpus]\nmax-hold-minutes = 0")
    assert job(json.loads(project.roost("rerun", "--json", code=1).stdout))["held_until"] is None
    assert "not a duration" in project.roost("run", "--hold", "soon", code=2).stderr


def test_no_prune_takes_a_workspace_for_which_a_resume_waits(box):
    failing(box, says("install"), TEST, job=GPU_JOB)
    other = Ticket(box.folder / "leases", Claimant("ada", "A", "job", 1, ("3",)))
    assert other.try_to_take()
    fix(box)
    process = box.start("resume")
    wait_until(lambda: "waiting for 1 GPU" in process.log.read_text())
    box.roost("prune", "--all")
    other.close()
    assert process.wait() == 0
    box.roost("prune", "--keep", "1")
    assert len(os.listdir(box.roost_home / "runs")) == 1
