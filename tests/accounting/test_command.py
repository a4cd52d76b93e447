"""`roost usage`, on real runs."""

import json

import pytest

from roost.accounting.ledger import all_charges
from roost.store.home import Home
from tests.accounting.stored import StoredRun
from tests.hardware import configure
from tests.project import GATE, job, wait_until

DEVICES = 'devices = ["0", "1"]'


def usage(project, *arguments):
    return json.loads(project.roost("usage", "--json", *arguments).stdout)


def attempts(project):
    """Those of each job, oldest run first."""
    runs = sorted(all_charges(Home(project.roost_home)), key=lambda run: run.id)
    return [(job.name, job.attempts) for run in runs for job in run.jobs]


def test_a_run_is_charged_with_its_samples_and_its_queue_and_a_prune_changes_nothing(project, nvml):
    configure(project, gpus=2)
    nvml.set("busy", 50, gpu=0)
    project.workflow("""
        on: push
        jobs:
          a:
            runs-on: gpu
            steps:
              - run: |  # The keeper touches the job's events after each sample.
                  sleep 0.1; touch mark; events=$ROOST_HOME/runs/$ROOST_RUN_ID/jobs/ci+a/1/events.jsonl
                  until [ "$events" -nt mark ]; do sleep 0.1; done
          b: {runs-on: gpu, steps: [run: "true"]}
          c: {runs-on: gpu, needs: [a, b], steps: [run: "true"]}
    """)
    first, account = job(project.run()), usage(project)
    [row] = [row for row in account["by"]["job"] if row["job"] == "a"]
    assert 2 <= 3600 * row["gpu_hours"] <= 2 * (first["ended"] - first["started"])
    assert row["idle_share"] == pytest.approx(0.75)
    (_, [a]), (_, [b]), (_, [c]) = attempts(project)
    assert b.queued < a.ended <= b.started < b.ended <= c.queued
    project.roost("prune", "--all")
    assert not Home(project.roost_home).run_ids() and usage(project) == account


def test_a_hold_is_charged_while_it_lasts_and_nothing_twice_for_a_resume_or_a_rerun(project):
    configure(project, machine=DEVICES)
    project.workflow("""
        on: push
        jobs:
          a: {runs-on: gpu, steps: [run: "true"]}
          b: {runs-on: gpu, needs: a, steps: [run: "true", run: "false"]}
    """)
    project.run("--hold", "10m", code=1)
    assert usage(project)["total"]["jobs"] == 2  # This must not cache the hold as it is now.
    project.roost("resume", code=1)
    project.roost("cancel")
    project.roost("rerun", "--failed", code=1)
    project.roost("cancel")
    names, charged = zip(*attempts(project), strict=True)
    assert names == ("a", "b", "b", "b")
    [passed], [held], [resumed], [again] = charged
    assert passed.released == passed.ended
    assert held.ended < resumed.queued <= resumed.started
    assert json.loads(project.roost("runs", "--json").stdout)[1]["created"] < held.released
    assert held.released <= resumed.started + 0.001
    assert resumed.ended < resumed.released < again.started


@pytest.mark.parametrize("without", ["ROOST_GPUS", "NOTHING"])
def test_a_run_inside_a_job_is_not_charged_for_that_jobs_gpus(project, without):
    """With the variable, the inner run has leases of its own, as it has in a job on Slurm."""
    configure(project, machine=DEVICES)
    config = (project.folder / "roost.toml").read_text()
    own = config if without == "ROOST_GPUS" else config.replace("/leases", "/others")
    variables = f"-u {without} ROOST_CONFIG='{project.write('inner.toml', own)}'"
    inner = project.workflow("on: push\njobs: {inner: {runs-on: gpu, steps: [run: ':']}}", "in.yml")
    project.steps(f"- run: env {variables} roost run -C '{project.root}' '{inner}'")
    project.run("ci.yml")
    assert len(Home(project.roost_home).run_ids()) == 2
    assert [name for name, _ in attempts(project)] == ["a"]


def test_a_job_that_waits_or_runs_counts_at_once_and_stops_at_a_cancel(project):
    configure(project, gpus=2, machine=DEVICES)
    project.steps(f"- run: echo in >> $TRACE; {GATE}", "strategy: {matrix: {n: [1, 2]}}")
    project.run("--detach")
    wait_until(lambda: project.trace and len(attempts(project)) == 2)
    project.roost("cancel", "--force")
    running, waiting = usage(project, "--by", "job")["by"]["job"]
    assert running["gpu_hours"] > 0 == waiting["gpu_hours"] and waiting["queue_seconds"] > 0
    assert usage(project)["by"]["job"] == [running, waiting]


def test_a_sweep_on_slurm_is_one_row_for_all_its_nodes(slurm, project):
    script = project.write("train.py", "")
    where = ("--backend", "slurm", "--nodes", 2, "--sbatch=--gres=gpu:1", "--per-node", 1)
    project.roost("train", *where, "--sweep", "lr=1,2", "script", script, "{lr}")
    assert [attempt.gpus for _, [attempt] in attempts(project)] == [2, 2]
    [row] = usage(project)["by"]["job"]
    assert (row["workflow"], row["jobs"]) == ("roost train", 2) and row["queue_seconds"] > 0


def test_the_table_lines_up_and_names_stay_text(project):
    home = Home(project.roost_home)
    assert project.roost("usage").stdout == "No job has used a GPU yet.\n"
    run = StoredRun(home).job("学習\x1b[2J\nit").wait(0).ran(0.5, 3, busy=20, gpus=4).conclude(3)
    run.job("test").ran(3, 5).conclude(5).job("more").ran(5, 6).end(6)
    assert project.roost("usage", "--by", "job", "-n", 2).stdout.splitlines() == [
        "13.00 GPU hours in 3 jobs",
        "Idle: 80% (77% measured). In the queue: 30m 00s.",
        "",
        "Repository  Workflow  Job      GPU hours  On hold  Jobs  In queue  Mean wait  Idle",
        "team/app    CI        学習 it      10.00        0     1   30m 00s    30m 00s  80%",
        "team/app    CI        test          2.00        0     1      0.0s       0.0s  not measured",
        "and 1 more, with 1.00 GPU hours",
    ]
    assert usage(project, "--since", "2026-09-21T18:13:20Z")["total"]["gpu_hours"] == 2
    assert "write it like 12h" in project.roost("usage", "--since", "May", code=2).stderr
