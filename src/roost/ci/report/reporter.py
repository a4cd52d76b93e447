"""Brings the forge's statuses and comments into line with the runs.

Nothing is queued: each pass compares what a run says now with what the forge was last told. So an
outage or a crash delays the news and loses none, an older run never overwrites a newer one, and a
state that has passed before the budget allowed its write is never written.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from roost.ci import log
from roost.ci.report import statuses
from roost.ci.report.answers import answers_to_write
from roost.ci.report.kept_comments import KeptComments, Section
from roost.ci.report.writes import Write, Writer
from roost.ci.state.json_store import JsonStore
from roost.ci.state.outbox import Report
from roost.ci.state.repository import ServedRepository
from roost.ci.state.write_budget import Priority
from roost.coordinator.loading import load_stored_workflows
from roost.errors import RoostError
from roost.forges.base import RefusedError, State, Status
from roost.store.files import fresh
from roost.store.testing.trials import branch_shown_by
from roost.store.testing.verdicts import base_branch
from roost.store.view import RunView

_SECONDS_TO_APPEAR = 600  # A run is followed from just before it is made.
_SECONDS_BETWEEN_RESUMES = 30


class _Sent(Struct, frozen=True):
    report: str
    status: Status


class _Commit(Struct):
    sent: dict[str, _Sent] = {}  # by context


class _Followed(Struct):
    run: RunView
    certain: set[tuple[str, str]]
    resumed: float = 0


class _News(Struct):
    """What a report has to say now."""

    report: Report
    state: object = None  # of its run, when the rest was worked out
    statuses: list[tuple[Priority, Status]] = []
    comment: Priority | None = None  # None once the comment has its sections
    failures: int = 0
    unfinished: int = 0
    is_final: bool = False


class Reporter:
    """Works through one repository's outbox. `on_change` hears of a run before the forge does."""

    def __init__(self, repo: ServedRepository, on_change: Callable[[RunView], None]) -> None:
        self._repo = repo
        self._on_change = on_change
        self._commits = JsonStore(repo.folder / "statuses", _Commit)
        self._comments = KeptComments(repo)
        self._followed: dict[str, _Followed] = {}
        self._news: dict[str, _News] = {}
        self._writer = Writer(repo)

    def interrupted(self) -> Iterator[RunView]:
        """The runs that have lost their coordinator. None is named twice in quick succession."""
        for run_id in self._repo.outbox.names():
            followed = self._follow(run_id)
            if not followed or time.time() - followed.resumed < _SECONDS_BETWEEN_RESUMES:
                continue
            if followed.run.status == "interrupted":
                followed.resumed = time.time()
                yield followed.run

    def report(self) -> float:
        """Write what is new, as far as the budget allows. Returns the seconds until it has more."""
        repo, known = self._repo, self._news
        self._news = {
            name: known.get(name) or _News(report) for name, report in repo.outbox.items()
        }
        commits = {
            sha: self._commit(sha) for sha in {n.report.target.sha for n in self._news.values()}
        }
        status_writes = self._status_writes(commits)
        comment_writes = self._comment_writes()
        # A run's last word is its comment, but that says more than any `pending` does.
        writes = [
            *(write for write in comment_writes if write.priority == Priority.PROGRESS),
            *status_writes,
            *(write for write in comment_writes if write.priority < Priority.PROGRESS),
            *answers_to_write(repo, self._writer),
        ]
        results = sum(write.priority < Priority.PROGRESS for write in writes)
        repo.budget.expect(repo.name, results + sum(n.unfinished for n in self._news.values()))
        wait = self._writer.send(writes)
        for name, news in self._news.items():
            if self._is_done(name, news, commits[news.report.target.sha]):
                repo.outbox.remove(name)
                self._followed.pop(name, None)
        return wait

    def forget(self, before: float) -> None:
        """Forget the statuses sent before that time, unless a report may still need them."""
        if not self._repo.outbox.names():
            self._commits.forget(before)

    def _follow(self, run_id: str) -> _Followed | None:
        folder = self._repo.home.run(run_id)
        if not fresh(folder.path).exists():
            return None
        if run_id not in self._followed:
            try:
                run = RunView(folder)
                workflows = load_stored_workflows(run.record).workflows.values()
            except RoostError:
                return None
            self._followed[run_id] = _Followed(run, statuses.certain_jobs(workflows))
        self._followed[run_id].run.refresh()
        return self._followed[run_id]

    def _status_writes(self, commits: Mapping[str, _Commit]) -> list[Write]:
        """Bring each report's news up to date, and list the newest status of each context."""
        shown = {
            sha: {context: sent.status.state for context, sent in commit.sent.items()}
            for sha, commit in commits.items()
        }
        writes: dict[tuple[str, str], Write] = {}
        for name, news in self._news.items():  # oldest first
            sha = news.report.target.sha
            self._update(name, news, commits[sha], shown[sha])
            for priority, status in news.statuses:
                if _is_due(commits[sha], name, status):
                    shown[sha][status.context] = status.state
                    send = partial(self._set_status, name, sha, commits[sha], status)
                    writes.pop((sha, status.context), None)
                    writes[sha, status.context] = Write(priority, f"the statuses of {sha}", send)
        return list(writes.values())

    def _comment_writes(self) -> list[Write]:
        wanted: dict[int, Priority] = {}
        for news in self._news.values():
            if (pull := news.report.target.pull) is not None and news.comment is not None:
                wanted[pull] = min(news.comment, wanted.get(pull, news.comment))
        return [
            Write(priority, f"the comment on #{pull}", partial(self._write_comment, pull))
            for pull, priority in wanted.items()
        ]

    def _is_done(self, name: str, news: _News, commit: _Commit) -> bool:
        target, created = news.report.target, news.report.created
        is_due = any(_is_due(commit, name, status) for _, status in news.statuses)
        subjects = [f"the statuses of {target.sha}"] if is_due else []
        subjects += [f"the comment on #{target.pull}"] if news.comment is not None else []
        return news.is_final and all(self._writer.gives_up_on(s, created) for s in subjects)

    def _update(self, name: str, news: _News, commit: _Commit, shown: Mapping[str, State]) -> None:
        if news.is_final:
            return
        if notice := news.report.notice:
            priority = Priority.PROGRESS if news.report.target.is_unapproved else Priority.RESULT
            section = Section(name, (notice.markdown,))
            self._add_sections(name, news, {s.context: section for s in notice.statuses}, priority)
            news.statuses, news.is_final = [(priority, s) for s in notice.statuses], True
        elif followed := self._follow(name):
            self._update_from_run(news, followed, shown)
        else:  # It is pruned or damaged, or yet to be made.
            sent = [s.status for s in commit.sent.values() if s.report == name]
            text = "The run was deleted before its result was reported"
            ended = (
                replace(s, state="error", description=text) for s in sent if s.state == "pending"
            )
            news.statuses, news.unfinished = [(Priority.RESULT, status) for status in ended], 0
            news.is_final = bool(sent) or time.time() - news.report.created > _SECONDS_TO_APPEAR

    def _update_from_run(
        self, news: _News, followed: _Followed, shown: Mapping[str, State]
    ) -> None:
        run, url = followed.run, self._repo.server_settings.public_url
        jobs = [(job.key, job.status, bool(job.attempt), job.cause) for job in run.jobs]
        failures = sum(job.status == "failure" for job in run.jobs)
        awaited = self._going_on_base(run) if failures and news.report.target.pull else {}
        if (state := (jobs, bool(run.conclusion), awaited)) == news.state:
            return
        self._on_change(run)
        if news.report.target.pull:
            interim = Priority.DETAIL if failures > news.failures else Priority.PROGRESS
            priority = Priority.RESULT if run.conclusion else interim
            self._add_sections(run.record.id, news, self._comments.sections_of(run), priority)
        event = run.record.event.name
        overall = {statuses.workflow_context(w.path, event) for w in run.record.workflows}
        wanted = statuses.statuses_of(run, url, followed.certain, shown)
        wanted.sort(key=lambda status: (status.context in overall, status.state != "failure"))
        news.statuses = [
            (_priority(status, status.context in overall), status) for status in wanted
        ]
        news.state, news.failures = state, failures
        news.is_final = bool(run.conclusion) and not awaited
        news.unfinished = 0 if run.conclusion else sum(not job.conclusion for job in run.jobs)

    def _going_on_base(self, run: RunView) -> dict[str, int]:
        """The base's runs that have outlasted this one, with how many jobs each has ended.

        They may yet change the verdicts on its failures, so its comment is not final.
        """
        base, end = base_branch(run.record.event), run.conclusion.time if run.conclusion else 0
        others = (followed.run for name in self._news if (followed := self._follow(name)))
        return {
            other.record.id: sum(bool(job.conclusion) for job in other.jobs)
            for other in others
            if not other.conclusion and other.record.created < end
            if branch_shown_by(other.record) == base
        }

    def _commit(self, sha: str) -> _Commit:
        return self._commits.get(sha) or _Commit()

    def _set_status(self, report: str, sha: str, commit: _Commit, status: Status) -> None:
        try:
            self._repo.forge.set_status(self._repo.name, sha, status)
        except RefusedError as error:
            if error.status != 422:  # The commit is gone, or has all the statuses it can take.
                raise
            log.warning("%s", error)
        commit.sent[status.context] = _Sent(report, status)
        self._commits.put(sha, commit)

    def _add_sections(
        self, report: str, news: _News, sections: Mapping[str, Section], priority: Priority
    ) -> None:
        if self._comments.add_sections(report, news.report.target, sections):
            news.comment = priority if news.comment is None else min(priority, news.comment)

    def _write_comment(self, number: int) -> None:
        if self._comments.write(number):
            for news in self._news.values():
                if news.report.target.pull == number:
                    news.comment = None


def _is_due(commit: _Commit, report: str, status: Status) -> bool:
    sent = commit.sent.get(status.context)
    return not sent or (sent.report <= report and sent != _Sent(report, status))


def _priority(status: Status, is_a_workflows: bool) -> Priority:
    if status.state == "pending":
        return Priority.DETAIL if is_a_workflows else Priority.PROGRESS
    return Priority.RESULT if is_a_workflows else Priority.DETAIL
