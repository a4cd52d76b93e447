"""A batch job's part in a run that may have no coordinator.

As it starts, it finds out whether its node may submit jobs. As it ends, it takes a turn at the run
unless something else sees to that.
"""

import os
import subprocess
import time
from contextlib import suppress

from roost.errors import RoostError
from roost.executors.host.shims import roost_command
from roost.store.lease import has_coordinator
from roost.store.secrets import has_run_config
from roost.store.view import AttemptView, JournalView
from roost.worker.spec import JobSpec

_FOR_COORDINATOR_SECONDS = 5.0


def look_ahead(spec: JobSpec) -> None:
    """Test this node, and get the run a follow-up if it lacks one. A child does this."""
    if not has_run_config(spec.home, spec.run_id) or os.fork():
        return
    try:
        from roost.slurm import submit_hosts

        if not submit_hosts.has_lately_submitted(spec.home, spec.runner):
            submit_hosts.try_this_node(spec.home, spec.runner)
        if not JournalView.read(spec.run).has_follow_up:
            time.sleep(_FOR_COORDINATOR_SECONDS)  # What submitted this job may still be at work.
            if JournalView.read(spec.run).status == "interrupted":
                _take_turn(spec)
    finally:
        os._exit(0)


def hand_over(spec: JobSpec, attempt: AttemptView) -> None:
    """See that the run goes on from this attempt, before the follow-up would start."""
    end, job_id = attempt.end, os.environ.get("SLURM_JOB_ID")
    if not (end and attempt.usage and attempt.claim and attempt.claim.slurm_job == job_id):
        return
    if end.terminated:  # Only Slurm can tell preemption from scancel, once this job is gone.
        return
    # A coordinator asks Slurm why a job failed, and so waits for this one to end.
    is_waited_for = end.status == "failure" and not attempt.requeue
    run, give_up = JournalView(spec.run), time.monotonic() + _FOR_COORDINATOR_SECONDS
    with suppress(OSError, RoostError):
        while time.monotonic() < give_up:
            run.refresh()
            is_last = run.follow_up and not run.may_start_jobs  # The settings go with that one.
            takes_turns = has_run_config(spec.home, spec.run_id) or is_last
            if run.conclusion or not takes_turns or _has_moved_on(run, spec):
                return
            if not has_coordinator(spec.run):
                _take_turn(spec)
            elif is_waited_for:
                return
            time.sleep(0.05)


def _has_moved_on(run: JournalView, spec: JobSpec) -> bool:
    job = run.by_key.get(spec.key)
    is_seen = job and (job.conclusion or job.attempt_number > spec.attempt)
    return bool(is_seen) and not (run.follow_up and spec.marker in run.follow_up.after)


def _take_turn(spec: JobSpec) -> None:
    with open(spec.run.coordinator_output, "a") as output:
        command = [*roost_command("roost.runs.turns"), spec.home_root, spec.run_id]
        subprocess.run(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
