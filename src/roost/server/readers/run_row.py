"""What the list of runs shows of a run, and finds it by."""

from msgspec import Struct
from msgspec.structs import replace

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
        subject = event.read("pull_request", "title") or event.read("head_commit", "message")
        return cls(
            id=record.id,
            status=status,
            title=record.title,
            subject=subject.partition("\n")[0],
            event=event.name,
            repository=event.repository,
            ref=event.ref,
            branch=event.read("pull_request", "head", "ref") or event.ref.split("/", 2)[-1],
            pull_request=event.read("pull_request", "number"),
            sha=event.sha,
            actor=event.started_by,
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
    row: RunRow
    is_base: bool  # whether it is of the default branch
    measured: tuple[str, ...]  # the kinds of its measurements
    directory: str  # decides who may read it

    @property
    def id(self) -> str:
        return self.row.id

    @classmethod
    def read(cls, folder: RunFolder) -> "Entry":
        summary, record = summarise(folder), folder.read_record()
        row = RunRow.of(record, summary.status, summary.ended, summary.failure_kind)
        row = replace(row, id=folder.id)
        base = f"refs/heads/{record.event.read('repository', 'default_branch')}"
        kinds = tuple({measurement.kind for measurement in summary.measurements})
        return cls(row, row.ref == base and not row.pull_request, kinds, record.directory)
