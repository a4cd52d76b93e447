"""The thread that tends one repository. Its chores work from disk, so any of them can be redone."""

import threading
import time
from collections.abc import Callable

from msgspec import Struct

from roost.ci.events.polling import Poller
from roost.ci.events.reconcile import CatchingUp
from roost.ci.events.schedules import store_due_events
from roost.ci.launch.approvals import Approvals
from roost.ci.launch.intake import HELD, Intake
from roost.ci.launch.job_tokens import renew_job_tokens
from roost.ci.launch.reruns import Reruns
from roost.ci.report.reporter import Reporter
from roost.ci.state.inbox import Delivery
from roost.ci.state.json_store import log
from roost.ci.state.repository import ServedRepository
from roost.ci.state.revisions import NotYetError
from roost.errors import RoostError
from roost.expressions.values import to_string
from roost.forges.base import RefusedError, UnavailableError
from roost.sources.git import GitError

_TICK_SECONDS = 0.5
_SECONDS_OF_INTAKE = 3  # Then the other chores get their turn.
_LONGEST_BACKOFF = 60
_SECONDS_BETWEEN_FETCHES = 600
_SECONDS_BETWEEN_CATCH_UPS = 300.0
_SECONDS_TO_NOTICE_A_RERUN = 2
_TRIES_OF_GIT = 7
_DAY = 86400
_DAYS_REMEMBERED = 30  # GitHub can redeliver for three days, and Gitea for seven.
_MAY_APPROVE = ("issue_comment", "pull_request_review")


class _Chore(Struct):
    work: Callable[[], None]
    every: float = 0
    due: float = 0
    failures: int = 0
    complaint: str = ""


class Watcher:
    def __init__(self, project: ServedRepository) -> None:
        self.project = project
        self.approvals = Approvals(project)
        self.catching_up = CatchingUp(project)
        self._intake = Intake(project, self.approvals)
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._tend, name=project.name, daemon=True)
        self._reporter = Reporter(project)
        forge = project.site.forge_of(project.settings)
        self._approving = _Chore(self.approvals.look_on_the_forge, forge.poll_seconds)
        self._taking = _Chore(self._take_events)
        if forge.webhook_secret_file:
            receive, seconds = self.catching_up.receive_polled, _SECONDS_BETWEEN_CATCH_UPS
        else:
            receive, seconds = project.receive, forge.poll_seconds
        self._chores = [
            _Chore(self._refresh, _SECONDS_BETWEEN_FETCHES),
            _Chore(Poller(project, receive).poll, seconds),
            _Chore(lambda: store_due_events(project, time.time())),
            self._approving,
            _Chore(self.approvals.release_approved),
            self._taking,
            _Chore(Reruns(project).follow_new_ones, _SECONDS_TO_NOTICE_A_RERUN),
            _Chore(self._reporter.resume_interrupted),
            _Chore(lambda: renew_job_tokens(project)),
            _Chore(self._reporter.report),
            _Chore(self._forget_old_events, _DAY),
        ]

    def start(self) -> None:
        self.project.mirror.create()
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopping.set()
        self.wake()

    def has_ended(self, seconds: float) -> bool:
        if self._thread.is_alive():
            self._thread.join(seconds)
        return not self._thread.is_alive()

    def _tend(self) -> None:
        while not self._stopping.is_set():
            self._woken.clear()
            for chore in self._chores:
                if time.monotonic() >= chore.due and not self._stopping.is_set():
                    self._do(chore)
            self._woken.wait(_TICK_SECONDS)

    def _do(self, chore: _Chore) -> None:
        name, pause = self.project.name, chore.every
        try:
            chore.work()
        except NotYetError:
            pause = 2
        except Exception as error:  # Whatever it was, the repository must go on being served.
            chore.failures += 1
            pause = min(2.0 ** min(chore.failures - 1, 10), _LONGEST_BACKOFF)
            if str(error) != chore.complaint:
                is_a_bug = not isinstance(error, RoostError | OSError)
                log.warning("%s: %s; will try again", name, error, exc_info=is_a_bug)
            chore.complaint = str(error)
        else:
            if chore.failures:
                log.info("%s: working again after: %s", name, chore.complaint)
            chore.failures, chore.complaint = 0, ""
        chore.due = time.monotonic() + pause

    def _refresh(self) -> None:
        project = self.project
        about = project.forge.repository(project.name)
        project.mirror.refresh(time.time())
        project.mirror.set_default_branch(to_string(about.get("default_branch")))

    def _take_events(self) -> None:
        inbox, began = self.project.inbox, time.monotonic()
        for delivery in inbox.in_order():
            if delivery.event in _MAY_APPROVE:
                self._approving.due = 0
            if (outcome := self._outcome(delivery)) != HELD:
                inbox.finish(delivery, outcome)
            what = f"{delivery.event} {delivery.read('action')}".strip()
            log.info("%s: %s: %s", self.project.name, what, outcome)
            if self._stopping.is_set() or time.monotonic() - began > _SECONDS_OF_INTAKE:
                self.wake()
                return

    def _outcome(self, delivery: Delivery) -> str:
        """An event that can never be run must not hold up those behind it."""
        try:
            return self._intake.take(delivery)
        except (UnavailableError, NotYetError, OSError):
            raise
        except RoostError as error:
            if isinstance(error, RefusedError) and error.status not in (404, 410):
                raise
            if isinstance(error, GitError) and self._taking.failures < _TRIES_OF_GIT:
                raise  # A shared file system has its bad moments.
            return f"not run: {error}"
        except Exception as error:
            log.exception("%s: a bug in Roost", self.project.name)
            return f"not run: a bug in Roost: {error!r}"

    def _forget_old_events(self) -> None:
        before = time.time() - _DAYS_REMEMBERED * _DAY
        self.project.inbox.done.forget(before)
        self.project.claims.forget(before)
        self.catching_up.forget(before)
        self._reporter.forget(before)
