"""What the dashboard can do to runs: cancel and rerun."""

from collections.abc import Iterator
from contextlib import contextmanager

from roost.ci.service import Service
from roost.config import load_config
from roost.errors import RoostError
from roost.runs.request import Rerun, RunRequest
from roost.runs.spawn import cancel_detached, start_detached
from roost.store.home import Home
from roost.store.view import RunView


class Controls:
    """Acts for the dashboard. As on the command line, each local run reads roost.toml afresh."""

    def __init__(self, home: Home, service: Service) -> None:
        self._home = home
        self._service = service

    def cancel(self, run: RunView, force: bool, by: str) -> None:
        if run.conclusion:
            raise RoostError("the run has ended already")
        reason = "the run was cancelled from the dashboard"
        with as_refusal():
            cancel_detached(self._home, load_config, run, reason, force, by)

    def rerun(self, run: RunView, failed_only: bool, actor: str) -> str:
        if not run.conclusion:
            raise RoostError("the run has not ended; cancel it first")
        if run_id := self._service.rerun(run.record, failed_only, actor):
            return run_id
        request = RunRequest(Rerun(run.folder.id, failed_only, actor))
        with as_refusal():
            return start_detached(self._home, load_config(), request)


@contextmanager
def as_refusal() -> Iterator[None]:
    """Why a run could not start is for the user to read, and no fault of the server's."""
    try:
        yield
    except OSError as error:
        raise RoostError(str(error)) from None
