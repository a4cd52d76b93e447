"""Waits until a detached run on Slurm needs no process here, or says why it does."""

import time

from roost.cli.display.style import Pen
from roost.slurm.submit_hosts import is_untested
from roost.store.home import Home
from roost.store.journal import FETCHING_FIRST, needs_coordinator
from roost.store.view import RunView

_FOR_SLURM_SECONDS = 15
_UNTESTED = "Its first job will find out if nodes may submit jobs here; roost show tells if not."


def wait_for_slurm(home: Home, run: RunView, pen: Pen) -> None:
    told, give_up = set[str](), time.monotonic() + _FOR_SLURM_SECONDS
    while run.status == "running" and not _is_settled(run) and time.monotonic() < give_up:
        time.sleep(0.05)
        run.refresh()
        news = [note for job in run.jobs for note in job.notes]
        news += [job.reason for job in run.jobs if job.awaited_review]
        if run.follow_up and run.follow_up.obstacle:
            news.append(needs_coordinator(run.record.id, run.follow_up.obstacle))
        if any(job.reason == FETCHING_FIRST for job in run.jobs):
            news.append(FETCHING_FIRST)
            give_up = time.monotonic() + _FOR_SLURM_SECONDS
        for text in (text for text in news if text not in told):
            pen.indented(f"! {text}", 0, "yellow")
            told.add(text)
        if _waits_only_for_reviews(run):
            return
    if run.status == "running" and not run.follow_up:
        reason = next((job.reason for job in run.jobs if job.reason), "Slurm is slow to answer")
        warning = "! the run needs its coordinator on this machine until Slurm has its jobs"
        pen.indented(f"{warning}: {reason}", 0, "yellow")
    elif run.follow_up and run.follow_up.job and is_untested(home):
        pen.line(_UNTESTED)


def _waits_only_for_reviews(run: RunView) -> bool:
    begun = [job for job in run.jobs if job.status in ("queued", "running")]
    return {job.cause for job in begun} - {"max-parallel"} == {"review"}


def _is_settled(run: RunView) -> bool:
    """Whether each job that may start has done so, or waits for a known reason."""
    jobs = run.jobs
    is_known = all(job.status != "queued" or job.reason for job in jobs)
    return bool(run.follow_up) and is_known and not all(job.conclusion for job in jobs)
