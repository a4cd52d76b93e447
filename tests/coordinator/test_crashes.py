"""Any of Roost's processes may be killed at any moment."""

import json
import os
import random
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from roost.admission.leases import claimants
from tests.project import is_running, job, statuses, wait_until

GATED = """
    on: push
    jobs:
      a:
        runs-on: ubuntu-latest
        outputs: {o: '${{ steps.s.outputs.o }}'}
        steps:
          - id: s
            run: |
              setsid sleep 600 >/dev/null 2>&1 &
              echo "$! $$ $PPID" >> "$TRACE"
              until [ -e "$TRACE.go" ]; do sleep 0.05; done; echo o=1 >> "$GITHUB_OUTPUT"
      b:
        needs: a
        runs-on: ubuntu-latest
        steps:
          - {run: 'echo "b ${{ needs.a.outputs.o }} $S" >> "$TRACE"', env: {S: '${{ secrets.S }}'}}
"""


def start_gated(project, *options):
    """Returns Roost, and the pids of the job's daemon, step, worker and keeper."""
    project.workflow(GATED)
    process = project.start("run", "--secret", "S=kept-secret", *options)
    pids = [int(pid) for pid in wait_until(lambda: project.trace)[0].split()]
    return process, [*pids, psutil.Process(pids[-1]).ppid()]


@pytest.mark.parametrize("job_ends_meanwhile", [False, True])
def test_attach_picks_a_run_up_with_no_job_lost_or_repeated(project, job_ends_meanwhile):
    process, pids = start_gated(project)
    process.kill()
    process.wait()
    assert project.show()["status"] == "interrupted"
    go = project.trace_file.with_suffix(".go")
    if job_ends_meanwhile:
        go.touch()
        wait_until(lambda: not is_running(pids[-1]))
    attached = project.start("attach")
    wait_until(lambda: project.show()["status"] != "interrupted")
    go.touch()
    assert attached.wait(60) == 0
    assert project.trace[1:] == ["b 1 kept-secret"]
    assert project.stored_files_with("kept-secret") == []


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "suspended"])
@pytest.mark.parametrize("options", [(), ("--force",)], ids=["plain", "force"])
def test_cancel_ends_a_run_whose_coordinator_is_absent(project, number, options):
    process, pids = start_gated(project)
    process.send_signal(number)
    project.roost("cancel", *options)
    assert statuses(project.show()) == {"a": "cancelled", "b": "cancelled"}
    assert not any(map(is_running, pids))


@pytest.mark.parametrize("victims", [[2], [3], [2, 3]], ids=["worker", "keeper", "both"])
def test_a_killed_worker_fails_its_job_and_leaves_no_process(project, victims):
    process, pids = start_gated(project)
    for number in (signal.SIGSTOP, signal.SIGKILL):  # Neither may see the other die first.
        for victim in victims:
            os.kill(pids[victim], number)
    assert process.wait(60) == 1
    assert job(project.show())["reason"] == "its worker was killed"
    wait_until(lambda: not any(map(is_running, pids)))
    assert not list(project.roost_home.glob("work/*/*/1"))


def test_a_keeper_killed_just_after_its_worker_has_ended_leaves_no_process(project, backend):
    process, pids = start_gated(project, "--backend", backend)
    worker, keeper = pids[2:]
    os.kill(keeper, signal.SIGSTOP)
    project.release()
    wait_until(lambda: not is_running(worker))
    os.kill(keeper, signal.SIGKILL)
    assert process.wait(180) == 0
    wait_until(lambda: not any(map(is_running, pids)))


def test_killing_the_keepers_process_group_leaves_no_process(project, backend):
    """That is how Slurm ends a job where the site has proctrack/pgid."""
    process, pids = start_gated(project, "--backend", backend)
    os.killpg(pids[-1], signal.SIGKILL)
    assert process.wait(180) == 1
    wait_until(lambda: not any(map(is_running, pids)))
    assert not list(project.roost_home.glob("work/*/*/1"))


CHAOTIC = """
    on: push
    concurrency: all
    jobs:
      a:
        runs-on: [self-hosted, gpu]
        strategy: {fail-fast: false, matrix: {n: [1, 2, 3]}}
        steps:
          - run: echo "$ROOST_RUN_ID ${{ matrix.n }}" >> "$TRACE"; setsid sleep 600 &>/dev/null & echo said
          - run: sleep 0.1; echo said
      b:
        needs: a
        if: always()
        runs-on: ubuntu-latest
        steps: [run: sleep 0.1; echo said]
"""


def test_random_kills_leave_nothing_running_and_lose_no_log(project, backend):
    """ROOST_TEST_KILLS sets the number of rounds."""
    rounds = 12 if backend == "local" else 4
    leases = project.folder / "leases"
    project.config(f'[gpus]\ndevices = ["0", "1"]\nleases = "{leases}"')
    project.workflow(CHAOTIC)
    rng = random.Random(7)
    for done in range(int(os.environ.get("ROOST_TEST_KILLS", rounds))):
        process = project.start("run", "--backend", backend)
        wait_until(lambda: len(list(project.roost_home.glob("runs/2*"))) > done)  # noqa: B023
        time.sleep(rng.uniform(0, 0.4 if backend == "local" else 3))
        with suppress(psutil.NoSuchProcess):
            family = processes_at_work(project, process)
            (rng.choice(family) if family and rng.random() < 0.67 else process).kill()
        process.wait(180)
        project.roost("attach", code=None)
        run = project.show()
        assert run["status"] in ("success", "failure")
        finished = sum(s["status"] == "success" for j in run["jobs"] for s in j["steps"])
        assert project.roost("logs").stdout.count("] said\n") >= finished
        wait_until(lambda: not processes_of(run["id"]))  # noqa: B023
        assert claimants(leases) == []
        wait_until(lambda: backend == "local" or not slurm_jobs(project))
    assert len(project.trace) == len(set(project.trace))


def processes_at_work(project, roost):
    """The coordinator's children, and on Slurm each batch process with its own."""
    everything = psutil.process_iter(["cmdline"])
    in_slurm = [
        p for p in everything if f"{project.roost_home}/runs/" in " ".join(p.info["cmdline"] or ())
    ]
    tops = [psutil.Process(roost.pid), *in_slurm]
    family = {child for top in tops for child in top.children(recursive=True)}
    return sorted({*in_slurm, *family}, key=lambda process: process.pid)


def slurm_jobs(project):
    return subprocess.run(["squeue", "-h"], env=project.env, capture_output=True, check=True).stdout


def processes_of(run_id):
    everything = psutil.process_iter(["environ"])
    return [p for p in everything if (p.info["environ"] or {}).get("ROOST_RUN_ID") == run_id]


def test_a_coordinator_on_another_host_is_replaced_only_after_its_silence(project):
    process, _ = start_gated(project)
    process.kill()
    process.wait()
    (lease,) = project.roost_home.glob("runs/*/lease-1")
    lease.write_text(json.dumps(json.loads(lease.read_text()) | {"host": "another-login-node"}))
    assert project.show()["status"] == "running"
    os.utime(lease, (0, 0))
    project.release()
    project.roost("attach")
    assert project.trace[1:] == ["b 1 kept-secret"]
