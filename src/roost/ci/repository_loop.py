"""The thread that serves one repository. Its tasks work from disk, so any of them can be redone."""

import threading
import time
from collections.abc import Callable

from msgspec import Struct

from roost.ci import log
from roost.ci.events.comments import CommentReader
from roost.ci.events.polling import Poller
from roost.ci.events.reconcile import Reconciler
from roost.ci.events.schedules import store_due_events
from roost.ci.events.workflow_runs import store_events_of
from roost.ci.launch.approvals import Approvals
from roost.ci.launch.commands import Commands
from roost.ci.launch.intake import HELD, Intake
from roost.ci.launch.job_tokens import renew_job_tokens
from roost.ci.launch.launch import take_over
from roost.ci.launch.reruns import Reruns
from roost.ci.report.reporter import Reporter
from roost.ci.state.inbox import Delivery
from roost.ci.state.repository import ServedRepository
from roost.ci.state.revisions import NotYetError
from roost.errors import RoostError
from roost.expressions.values import to_string
from roost.forges.base import RefusedError, UnavailableError
from roost.sources.git import GitError

_TICK_SECONDS = 0.5
_SECONDS_OF_INTAKE = 3  # Then the other tasks get their turn.
_LONGEST_BACKOFF = 60
_SECONDS_BETWEEN_FETCHES = 600
_SECONDS_TO_RECONCILE = 300.0
_SECONDS_TO_NOTICE_A_RERUN = 2
_TRIES_OF_GIT = 7
_DAY = 86400
_DAYS_REMEMBERED = 30  # GitHub can redeliver for three days, and Gitea for seven.
_MAY_APPROVE = ("issue_comment", "pull_request_review")


class _Task(Struct):
    """Work that is repeated `every` so many seconds, and later after each failure."""

    work: Callable[[], None]
    every: float = 0
    due: float = 0
    failures: int = 0
    last_error: str = ""


class RepositoryLoop:
    """Runs a repository's tasks in turn: poll, take events, start runs and report."""

    def __init__(self, repo: ServedRepository) -> None:
        self.repo = repo
        self.approvals = Approvals(repo)
        self.reconciler = Reconciler(repo)
        self.comments = CommentReader(repo)
        self._pause = _TICK_SECONDS
        self._intake = Intake(repo, self.approvals)
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name=repo.name, daemon=True)
        self._reporter = Reporter(repo, lambda run: store_events_of(repo, run))
        forge = repo.forge_settings
        self._approval_task = _Task(self.approvals.poll_forge, forge.poll_seconds)
        self._intake_task = _Task(self._take_events)
        if forge.webhook_secret_file:
            receive, seconds = self.reconciler.receive_polled, _SECONDS_TO_RECONCILE
        else:
            receive, seconds = repo.receive, forge.poll_seconds
        self._tasks = [
            _Task(self._refresh, _SECONDS_BETWEEN_FETCHES),
            _Task(self.comments.poll, seconds),  # first, so that a push before a command is seen
            _Task(Poller(repo, receive).poll, seconds),
            _Task(lambda: store_due_events(repo, time.time())),
            self._approval_task,
            _Task(self.approvals.release_approved),
            self._intake_task,
            _Task(Commands(repo, self.approvals).take_all),
            _Task(Reruns(repo).follow_new_ones, _SECONDS_TO_NOTICE_A_RERUN),
            _Task(self._resume_interrupted),
            _Task(lambda: renew_job_tokens(repo)),
            _Task(self._report),
            _Task(self._forget_old_events, _DAY),
        ]

    def start(self) -> None:
        self.repo.mirror.create()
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

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._woken.clear()
            self._pause = _TICK_SECONDS
            for task in self._tasks:
                if time.monotonic() >= task.due and not self._stopping.is_set():
                    self._run_task(task)
            self._woken.wait(self._pause)

    def _run_task(self, task: _Task) -> None:
        name, pause = self.repo.name, task.every
        try:
            task.work()
        except NotYetError:
            pause = 2
        except Exception as error:  # Whatever it was, the repository must go on being served.
            task.failures += 1
            pause = min(2.0 ** min(task.failures - 1, 10), _LONGEST_BACKOFF)
            if str(error) != task.last_error:
                is_a_bug = not isinstance(error, RoostError | OSError)
                log.warning("%s: %s; will try again", name, error, exc_info=is_a_bug)
            task.last_error = str(error)
        else:
            if task.failures:
                log.info("%s: working again after: %s", name, task.last_error)
            task.failures, task.last_error = 0, ""
        task.due = time.monotonic() + pause

    def _refresh(self) -> None:
        repo = self.repo
        about = repo.forge.repository(repo.name)
        repo.mirror.refresh(time.time())
        repo.mirror.set_default_branch(to_string(about.get("default_branch")))

    def _report(self) -> None:
        self._pause = min(self._pause, self._reporter.report())

    def _resume_interrupted(self) -> None:
        for run in self._reporter.interrupted():
            log.warning("run %s has lost its coordinator; starting another", run.record.id)
            take_over(self.repo, run)

    def _take_events(self) -> None:
        inbox, began = self.repo.inbox, time.monotonic()
        for delivery in inbox.in_order():
            if delivery.event in _MAY_APPROVE:
                self._approval_task.due = 0
            if (outcome := self._outcome(delivery)) != HELD:
                self.approvals.note_outcome(delivery, outcome)
                inbox.finish(delivery, outcome)
            what = f"{delivery.event} {delivery.read('action')}".strip()
            log.info("%s: %s: %s", self.repo.name, what, outcome)
            if self._stopping.is_set() or time.monotonic() - began > _SECONDS_OF_INTAKE:
                self.wake()
                return

    def _outcome(self, delivery: Delivery) -> str:
        """Take one event and say how it went. One that can never run must not hold up the rest."""
        try:
            return self._intake.take(delivery)
        except (UnavailableError, NotYetError, OSError):
            raise
        except RoostError as error:
            if isinstance(error, RefusedError) and error.status not in (404, 410):
                raise
            if isinstance(error, GitError) and self._intake_task.failures < _TRIES_OF_GIT:
                raise  # A shared file system has its bad moments.
            return f"not run: {error}"
        except Exception as error:
            log.exception("%s: a bug in Roost", self.repo.name)
            return f"not run: a bug in Roost: {error!r}"

    def _forget_old_events(self) -> None:
        before = time.time() - _DAYS_REMEMBERED * _DAY
        self.repo.inbox.done.forget(before)
        self.repo.claims.forget(before)
        self.repo.commands_done.forget(before)
        self.reconciler.forget(before)
        self._intake.pushes.forget(before)
        self._reporter.forget(before)
