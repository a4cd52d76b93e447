"""What the list of runs shows of a run, and finds it by."""

from msgspec import Struct
from msgspec.structs import replace

from roost.planning.event import Event
from roost.store.history import summarise
from roost.store.record import RunRecord
from roost.store.run_folder import RunFolder
from roost.store.view import FailureKind, RunView, Status


class RunRow(Struct, frozen=True, gc=False):
    id: str
    status: Status
    title: str
    subject: str  # the pull request's title, or the first line of the commit's message
    event: str
    repository: str
    ref: str
    branch: str  # for a pull request, its head
    pull_request: str
    sha: str
    actor: str
    author: str  # of the pull request, or else of the commit
    workflows: tuple[str, ...]
    trusted: bool
    created: float
    ended: float | None
    failure_kind: FailureKind | None
    direct: bool  # whether it is a `roost train` outside a workflow
    resumed_from: str | None = None

    @classmethod
    def of(
        cls,
        record: RunRecord,
        status: Status,
        ended: float | None,
        failure_kind: FailureKind | None,
    ) -> "RunRow":
        event = record.event
        return cls(
            id=record.id,
            status=status,
            title=record.title,
            subject=event.subject,
            event=event.name,
            repository=event.repository,
            ref=event.ref,
            branch=event.branch,
            pull_request=event.read("pull_request", "number"),
            sha=event.sha,
            actor=event.started_by,
            author=event.read("pull_request", "user", "login") or _commit_author(event, "name"),
            workflows=tuple(w.name for w in record.workflows if not w.not_triggered),
            trusted=record.options.trusted,
            created=record.created,
            ended=ended,
            failure_kind=failure_kind,
            direct=bool(record.options.direct),
            resumed_from=record.resumed_from,
        )

    @classmethod
    def of_view(cls, run: RunView) -> "RunRow":
        status = run.status
        ended = run.conclusion.time if run.conclusion else None
        return cls.of(run.record, status, ended, run.failure_kind)


class Entry(Struct, frozen=True, gc=False):
    """A run's line in the catalogue."""

    row: RunRow
    directory: str  # decides who may read it
    words: str  # what a search looks through, with its case folded
    email: str  # of the commit's author
    head: str  # the pull request's commit; the row has its test merge

    @property
    def id(self) -> str:
        return self.row.id

    @classmethod
    def read(cls, folder: RunFolder) -> "Entry":
        summary, record = summarise(folder), folder.read_record()
        row = RunRow.of(record, summary.status, summary.ended, summary.failure_kind)
        row = replace(row, id=folder.id)
        return cls(
            row,
            record.directory,
            words=_words(row, record.event),
            email=_commit_author(record.event, "email").casefold(),
            head=record.event.read("pull_request", "head", "sha"),
        )


def _commit_author(event: Event, field: str) -> str:
    """A push's payload has its commit at the top, and others have it under the event's name."""
    keys = ("head_commit", "author", field)
    return event.read(*keys) or event.read(event.name, *keys)


def _words(row: RunRow, event: Event) -> str:
    number = f"#{row.pull_request}" if row.pull_request else ""
    people = (row.actor, event.actor, row.author, _commit_author(event, "username"))
    texts = (row.title, row.subject, *row.workflows, row.repository, row.branch, number, *people)
    return "\n".join(dict.fromkeys(texts)).casefold()
