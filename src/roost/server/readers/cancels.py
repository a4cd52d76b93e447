"""Who asked to cancel a run or a part of it, why, and how far that has come."""

import re

from msgspec import Struct

from roost.store.journal import CancelAsked
from roost.store.view import JobView, RunView

_RUN_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}")


class Cancel(Struct, frozen=True):
    """Requests that differ only in what they cancel, such as a group's for several workflows."""

    request: CancelAsked  # the first of them
    jobs: list[JobView]

    @property
    def reason(self) -> tuple[str, str, str]:
        """The reason in three parts. The second is the id of the run that it names, if any."""
        reason = self.request.reason
        named = _RUN_ID.search(reason)
        return reason.partition(named[0]) if named else (reason, "", "")


class Cancels(Struct, frozen=True):
    asked: list[Cancel]
    are_of_all_jobs: bool
    are_under_way: bool

    @classmethod
    def of(cls, run: RunView) -> "Cancels":
        """Read them, with those that the run's coordinator has yet to take."""
        waiting = () if run.conclusion else run.folder.waiting_requests().values()
        alike: dict[tuple[str, str, bool], list[CancelAsked]] = {}
        for request in sorted([*run.cancels, *run.partial_cancels, *waiting], key=lambda r: r.time):
            alike.setdefault((request.reason, request.by, request.force), []).append(request)
        asked = [Cancel(same[0], _jobs_under(run, same)) for same in alike.values()]
        jobs = {job for cancel in asked for job in cancel.jobs}
        are_of_all_jobs = bool(asked) and len(jobs) == len(run.jobs)
        has_more_to_end = are_of_all_jobs or not all(job.conclusion for job in jobs)
        return cls(asked, are_of_all_jobs, has_more_to_end and not run.conclusion)

    @property
    def are_ending_the_run(self) -> bool:
        return self.are_under_way and self.are_of_all_jobs


def _jobs_under(run: RunView, requests: list[CancelAsked]) -> list[JobView]:
    """A request's key is a leg's, a workflow's with "/" at its end, or empty for the whole run."""
    starts = tuple(f"{r.key.removesuffix('/')}/" if r.key else "" for r in requests)
    return [job for job in run.jobs if f"{job.key}/".startswith(starts)]
