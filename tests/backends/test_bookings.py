"""Runs that lose the login node at a site whose compute nodes may not submit jobs."""

import os

import pytest

from tests.backends.login_node import (
    jobs_in_slurm,
    journal,
    kill_login_processes,
    leave_alone,
    listed_status,
    wait_for_end,
)
from tests.backends.steps import FIRST_ATTEMPT_HANGS, ON_SLURM, TWO_JOBS, ask, started, wrap
from tests.project import GATE, job, statuses, wait_until

# Slurm's commands get no SLURM_JOB_ID from Roost, so this looks at who called.
ONLY_FROM_LOGIN = """
    if grep -qz ^SLURM_JOB_ID= /proc/$PPID/environ; then
      echo "sbatch: error: not from a node" >&2; exit 1
    fi
    exec $real "$@"
"""


@pytest.fixture
def closed_site(own_site):
    """Its partition says so. The nodes share this host's name, so a wrapper does the refusing."""
    hosts = f"localhost,{os.uname().nodename.partition('.')[0]}"
    ask(own_site, "scontrol", "update", "PartitionName=gpu", f"AllocNodes={hosts}")
    wrap(own_site, "sbatch", ONLY_FROM_LOGIN, skips="")
    return own_site


def has_emptied(project):
    return wait_until(lambda: not jobs_in_slurm(project, "pending,running"))


def test_later_jobs_start_through_dependencies(closed_site):
    closed_site.workflow(
        """
        on: workflow_call
        jobs:
          first: {runs-on: linux, steps: [run: echo first >> $TRACE]}
          second: {runs-on: linux, needs: first, steps: [run: echo second >> $TRACE]}
        """,
        "called.yml",
    )
    closed_site.workflow(f"""
        on: push
        jobs:
          a:
            runs-on: linux
            strategy: {{matrix: {{n: [1, 2]}}}}
            outputs: {{word: '${{{{ steps.s.outputs.word }}}}'}}
            steps:
              - id: s
                run: {GATE}; echo word=hello >> $GITHUB_OUTPUT
          alarm: {{runs-on: linux, needs: a, if: failure(), steps: [run: echo alarm >> $TRACE]}}
          call: {{needs: a, uses: ./.github/workflows/called.yml}}
          last:
            runs-on: [self-hosted, gpus=2]
            needs: [a, call]
            steps: [run: 'echo ${{{{ needs.a.outputs.word }}}} $CUDA_VISIBLE_DEVICES >> $TRACE']
    """)
    assert "needs its coordinator" not in leave_alone(closed_site, "ci.yml", *ON_SLURM)
    assert listed_status(closed_site) == "running"
    closed_site.release()
    wait_for_end(closed_site)
    assert closed_site.trace == ["first", "second", "hello 0,1"]
    assert closed_site.show()["status"] == "success" and has_emptied(closed_site)
    ran = [name for _, state, name in jobs_in_slurm(closed_site) if state != "CANCELLED"]
    assert len(ran) == 5


def test_a_job_that_loses_its_node_is_retried(closed_site):
    closed_site.steps(FIRST_ATTEMPT_HANGS)
    leave_alone(closed_site, *ON_SLURM)
    node = started(closed_site)[1]
    ask(closed_site, "scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")
    wait_for_end(closed_site)
    found = job(closed_site.show())
    assert (found["status"], found["attempts"]) == ("success", 2) and has_emptied(closed_site)


def test_a_training_has_a_booking_for_each_requeue(closed_site):
    closed_site.config("[slurm]\nretries = 0")
    closed_site.write(
        "t.py", "import os, time; time.sleep(600 * (os.getenv('ROOST_JOB_ATTEMPT') < '3'))"
    )
    options = ["--time", "4s", "--requeue", 5, "--detach"]
    closed_site.roost("train", *ON_SLURM, *options, "script", "t.py")
    kill_login_processes(closed_site)
    assert len(jobs_in_slurm(closed_site)) == 1 + 5
    wait_for_end(closed_site)
    (found,) = closed_site.show()["jobs"]
    assert found["status"] == "success" and found["attempts"] >= 3 and has_emptied(closed_site)


@pytest.mark.parametrize("by", ["roost cancel", "scancel"])
def test_cancelling_takes_the_bookings_too(closed_site, by):
    closed_site.workflow(TWO_JOBS)
    leave_alone(closed_site, *ON_SLURM)
    own = started(closed_site)[0]
    closed_site.roost("cancel") if by == "roost cancel" else ask(closed_site, "scancel", own)
    wait_for_end(closed_site)
    assert has_emptied(closed_site) and "b" not in closed_site.trace
    assert listed_status(closed_site) == "cancelled"


def test_a_run_that_cannot_be_booked_says_so_at_submission(closed_site):
    closed_site.workflow(TWO_JOBS.replace("needs: a,", "needs: a, concurrency: one,"))
    output = " ".join(leave_alone(closed_site, *ON_SLURM).split())
    assert "needs its coordinator" in output and "the partition gpu takes jobs only from" in output
    assert '"b" is in a concurrency group' in output
    assert listed_status(closed_site) == "interrupted"


def test_the_first_job_finds_out_and_the_coordinator_then_books(site):
    wrap(site, "sbatch", ONLY_FROM_LOGIN, skips="")
    site.workflow(TWO_JOBS)
    site.roost("run", "--detach", *ON_SLURM)
    wait_until(lambda: '"bookings"' in journal(site))
    kill_login_processes(site)
    site.release()
    wait_for_end(site)
    assert site.trace[-1] == "b" and has_emptied(site)


def test_without_a_coordinator_by_then_no_job_fails_and_the_next_run_knows(site):
    site.config('[[runner]]\nname = "held"\nbackend = "slurm"\nsbatch = ["--hold"]')
    wrap(site, "sbatch", ONLY_FROM_LOGIN, skips="")
    site.workflow(TWO_JOBS)
    assert "will find out if nodes may submit" in leave_alone(site)
    ask(site, "scontrol", "release", min((job[0] for job in jobs_in_slurm(site)), key=int))
    wait_until(lambda: list(site.roost_home.glob("submit-hosts/[!.]*")))
    site.release()
    wait_until(lambda: "not from a node" in journal(site))
    assert has_emptied(site) and listed_status(site) == "interrupted"
    assert statuses(site.show()) == {"a": "success", "b": "queued"}
    assert "not from a node" in site.roost("show").stdout
    site.roost("cancel")
    site.config("")
    leave_alone(site, *ON_SLURM)
    wait_for_end(site)
    assert site.trace[-1] == "b"
