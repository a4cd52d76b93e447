"""CPUs and memory are reserved across runs and users."""

import fcntl
import json
import os
import resource
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from roost.admission.capacity import Limit, machine_memory, own_limits
from roost.admission.leases import Ticket, claimants
from roost.admission.line import Claimant
from tests.project import ROOST, job, wait_until, write
from tests.real_parts import missing

CPUS = os.cpu_count()
MOST_MEMORY = f"{machine_memory() * 2 // 3 >> 20}M"
WAIT = "until [ -e $TRACE.go ]; do sleep 0.05; done"


@pytest.fixture
def leases(project):
    project.config(f'[gpus]\ndevices = ["0", "1"]\nleases = "{project.folder}/leases"\n')
    project.env.pop("CUDA_VISIBLE_DEVICES", None)
    return project.folder / "leases"


def start(project, labels, script, says=""):
    project.steps(f"- run: {script}", f"runs-on: [self-hosted, {labels}]")
    before, process = project.trace, project.start("run")
    log = process.log.read_text
    wait_until(lambda: says in log() if says else project.trace != before, explain=log)
    return process


@pytest.mark.parametrize("label", [f"cpus={CPUS}", f"mem={MOST_MEMORY}"], ids=["cpus", "mem"])
def test_runs_that_do_not_fit_together_take_turns(project, leases, label):
    first = start(project, label, f"echo first >> $TRACE; {WAIT}; echo done >> $TRACE")
    holder = f"'s run {project.show()['id']} has "
    second = start(project, label, "echo second >> $TRACE", says=holder)
    assert start(project, "linux", "echo plain >> $TRACE").wait(90) == 0
    project.release()
    assert (first.wait(90), second.wait(90)) == (0, 0)
    assert project.trace == ["first", "plain", "done", "second"]
    assert claimants(leases) == []


def test_a_job_that_waits_for_cpus_has_no_gpu_and_a_lease_outlasts_its_run(project, leases):
    first = start(project, f"cpus={CPUS}", f"echo $$ >> $TRACE; {WAIT}")
    first.kill()
    both = start(project, "gpus=1, cpus=1", "echo both >> $TRACE", "waiting for 1 GPU and 1 CPU")
    assert [claimant.holds for claimant in claimants(leases)] == [(), ()]
    step = psutil.Process(int(project.trace[0]))
    for process in [step, *step.parents()[:2]][::-1]:  # with its worker and keeper
        process.send_signal(signal.SIGSTOP)
    for process in [step, *step.parents()[:2]]:
        process.kill()
    assert both.wait(90) == 0


def test_a_small_job_waits_behind_a_large_one_unless_that_is_suspended(project, leases):
    first = start(project, "mem=1M", f"echo first >> $TRACE; {WAIT}")
    everything = f"mem={machine_memory() >> 20}M"
    large = start(project, everything, "echo large >> $TRACE", says="has 1M of memory")
    small = start(project, "mem=1M", "echo small >> $TRACE", says="1 ahead in the queue")
    large.send_signal(signal.SIGSTOP)
    assert small.wait(90) == 0
    large.send_signal(signal.SIGCONT)
    project.release()
    assert (first.wait(90), large.wait(90)) == (0, 0)
    assert project.trace == ["first", "small", "large"]


def test_a_small_job_passes_one_of_its_run_that_it_does_not_compete_with(project, leases):
    holder = Ticket(leases, Claimant("ada", "A", "job", 0, (), cpus=CPUS, limits=own_limits()))
    assert holder.try_to_take()
    keys = "runs-on: [self-hosted, '${{ matrix.n }}']\nstrategy: {matrix: {n: [cpus=1, mem=1M]}}"
    project.steps("- run: echo ${{ matrix.n }} >> $TRACE", keys)
    run = project.start("run")
    assert wait_until(lambda: project.trace) == ["mem=1M"]
    holder.close()
    assert run.wait(90) == 0


def test_jobs_of_many_sizes_take_few_file_descriptors(project, leases):
    holder = Ticket(leases, Claimant("ada", "A", "job", 2, ("0", "1")))
    assert holder.try_to_take()
    keys = "runs-on: [self-hosted, gpu, 'mem=${{ matrix.n }}M']"
    project.steps("- run: ':'", f"{keys}\nstrategy: {{matrix: {{n: {list(range(1, 41))}}}}}")
    run = project.start("run")
    resource.prlimit(run.pid, resource.RLIMIT_NOFILE, (64, 64))
    wait_until(lambda: run.log.read_text().count("waiting for 1 GPU") >= 40)
    holder.close()
    assert run.wait(90) == 0, run.log.read_text()


def test_a_job_gets_no_more_cpus_than_roost_may_use(project, leases):
    if CPUS < 2:
        pytest.skip("the machine has one CPU")
    keys = "runs-on: [self-hosted, cpus=2]\nstrategy: {matrix: {n: [1, 2]}}"
    project.steps("- run: mkdir $TRACE.busy; sleep 0.3; rmdir $TRACE.busy", keys)
    one = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    command = [*one, *ROOST, "run", "--env", f"TRACE={project.trace_file}"]
    done = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True)
    assert done.returncode == 0, done
    assert b"Roost may use only 1 CPU" in done.stdout


def test_a_run_inside_a_job_shares_that_jobs_lease(project, leases):
    labels = f"[self-hosted, gpus=1, cpus={CPUS}]"
    script = "mkdir $TRACE.busy; echo $CUDA_VISIBLE_DEVICES >> $TRACE; sleep 0.2; rmdir $TRACE.busy"
    inner = f"{{runs-on: {labels}, strategy: {{matrix: {{n: [1, 2]}}}}, steps: [run: {script}]}}"
    write(project.folder / "inner/.github/workflows/ci.yml", f"on: push\njobs: {{a: {inner}}}")
    subprocess.run(["git", "init", "-q", project.folder / "inner"], check=True)
    roost = f"env -u RUNNER_TRACKING_ID {' '.join(ROOST)} run -C {project.folder}/inner"
    outer = f"echo outer >> $TRACE; {WAIT}; {roost} --env TRACE=$TRACE"
    first = start(project, labels[1:-1], outer)
    second = start(project, f"cpus={CPUS}", "echo later >> $TRACE", says="waiting for")
    project.release()
    assert (first.wait(90), second.wait(90)) == (0, 0), first.log.read_text()
    assert project.trace == ["outer", "0", "0", "later"]


def test_a_ticket_of_the_first_release_is_honoured(project, leases):
    leases.mkdir()
    about = {"user": "ada", "run_id": "A", "job": "a", "count": 2, "candidates": ["0", "1"]}
    with (leases / "ticket-1-old").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        print(json.dumps(about | {"holds": ["0", "1"]}), file=file, flush=True)
        run = start(project, "gpus=1, cpus=1", "':'", says="ada's run A has GPU 0,1")
    assert run.wait(90) == 0


def test_a_folder_that_cannot_hold_leases_fails_only_gpu_jobs(project, leases):
    leases.touch()
    keys = "runs-on: [self-hosted, '${{ matrix.n }}']"
    keys += "\nstrategy: {fail-fast: false, matrix: {n: [cpus=1, gpu]}}"
    project.steps("- run: ':'", keys)
    hint = "Not a directory; set leases under [gpus]"
    output, run = project.roost("run", code=1).output, project.show()
    assert job(run, "a (cpus=1)")["status"] == "success"
    assert f"nothing is reserved for it: cannot queue in {leases}: {hint}" in output
    assert hint in job(run, "a (gpu)")["reason"]
    assert job(run, "a (gpu)")["failure_kind"] == "infrastructure"


def test_each_job_that_waits_for_its_own_run_says_so(project, leases):
    keys = "runs-on: [self-hosted, '${{ matrix.label }}']"
    keys += "\nstrategy: {matrix: {label: [linux, cpus=1], n: [1, 2, 3]}}"
    project.steps(f"- run: echo >> $TRACE; {WAIT}", keys)
    run = project.start("run", "--parallel", "1")
    wait_until(lambda: project.trace and run.log.read_text().count("waiting for") == 5)
    full = "waiting for another job of this run to end: --parallel allows 1 job"
    behind = [f'waiting for its turn: behind "a (cpus=1, {n})" of this run' for n in (1, 2)]
    assert [one["reason"] for one in project.show()["jobs"]] == ["", full, full, full, *behind]
    project.release()
    assert run.wait(90) == 0


def test_a_job_that_reserves_nothing_loads_no_queue(project, leases):
    project.steps("- run: ':'")
    imported = project.roost("run", PYTHONPROFILEIMPORTTIME="1").stderr
    assert "roost.coordinator.dispatch" in imported
    assert "roost.admission.tickets" not in imported
    assert not leases.exists()


def test_a_job_that_cannot_be_prepared_fails_alone(project):
    project.config('[environments.live]\nsecret-file = "relative.env"')
    project.write("relative.env", "A=b")
    project.workflow(f"""
        on: push
        jobs:
          a: {{runs-on: linux, steps: [run: "rm -r '{project.root}'"]}}
          b: {{runs-on: linux, needs: a, environment: live, steps: [run: ':']}}
    """)
    ended = job(project.run(code=1), "b")
    assert ended["reason"] == "No such file or directory"
    assert ended["failure_kind"] == "infrastructure"


def test_users_who_race_for_cpus_never_have_more_than_there_are():
    if os.getuid():
        missing("only root can act as several users")

    def take_turns(user, folder):
        os.setuid(user)
        os.umask(0o077)
        for _ in range(40):
            limits = (Limit("cpus", "machine", 3),)
            claimant = Claimant(str(user), "run", "job", 0, (), cpus=2, limits=limits)
            # Each claims to be the first, so that only the second look keeps them apart.
            ticket = Ticket(folder / "leases", claimant, 2**62 - time.monotonic_ns())
            while not ticket.try_to_take():
                time.sleep(0.0005)
            (folder / "busy").mkdir()
            time.sleep(0.002)
            (folder / "busy").rmdir()
            ticket.close()

    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o777)
        Ticket(Path(folder, "leases"), Claimant("root", "run", "job", 0, ())).close()
        children = []
        for user in range(60001, 60005):
            if not (child := os.fork()):
                try:
                    take_turns(user, Path(folder))
                    os._exit(0)
                finally:
                    os._exit(1)
            children.append(child)
        assert [os.waitpid(child, 0)[1] for child in children] == [0] * 4
