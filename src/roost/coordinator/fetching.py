"""Fetches jobs' actions and images in child processes, while the coordinator goes on."""

import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from roost.backends.forking import fork_detached
from roost.worker.spec import JobSecrets, JobSpec

MAX_FETCHERS = 4
_Jobs = Sequence[tuple[JobSpec, JobSecrets]]


class Fetch:
    """The fetching of all that some jobs need. It starts at once."""

    def __init__(self, jobs: _Jobs) -> None:
        self._children = [
            fork_detached(partial(_fetch, jobs[n::MAX_FETCHERS]), jobs[n][0].run.coordinator_output)
            for n in range(min(len(jobs), MAX_FETCHERS))
        ]

    def is_done(self) -> bool:
        self._children = [pid for pid in self._children if not os.waitpid(pid, os.WNOHANG)[0]]
        return not self._children

    def abandon(self) -> None:
        while self._children:
            os.kill(pid := self._children.pop(), signal.SIGKILL)
            os.waitpid(pid, 0)
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGTERM)


def _fetch(jobs: _Jobs) -> None:
    from roost.worker.prefetch import prefetch

    for spec, secrets in jobs:
        prefetch(spec, secrets)
