"""Which code a run has measured: a commit as it is, or with uncommitted edits."""

from pathlib import Path

from msgspec import Struct

from roost.sources.ancestry import LIST_PRESENT
from roost.sources.git import try_git
from roost.store.record import RunRecord
from roost.store.run_folder import RunFolder

_OWN_COMMITTER = "roost@localhost"


class Code(Struct, frozen=True, array_like=True, gc=False):
    commit: str  # for a pull request, its head; empty outside a repository
    has_edits: bool | None = False  # None if that can no longer be told


def code_of(folder: RunFolder, record: RunRecord) -> Code:
    event, snapshot = record.event, record.snapshot
    if event.head:
        return Code(event.head, event.has_edits)
    commit = event.read("pull_request", "head", "sha") or event.sha
    if not commit.strip("0"):
        return Code("")
    if record.is_of_a_forge:
        return Code(commit)
    # The rest is for runs of earlier releases, and of folders that have no commit.
    if record.options.direct:
        return Code(commit, None)
    if not (snapshot or Path(record.directory, ".git").exists()):
        return Code("")
    return _look_up(folder.source if snapshot else Path(record.directory), commit)


def _look_up(repository: Path, commit: str) -> Code:
    """Roost commits edits as itself, and never to the user's own repository."""
    shown = try_git(repository, *LIST_PRESENT, "-1", "--format=%ce %P", commit, "--")
    if shown is None:
        return Code(commit, None)
    if not shown:
        return Code(commit, True) if try_git(repository, "rev-parse", "HEAD") else Code("")
    committer, _, parent = shown.partition("\n")[2].partition(" ")
    return Code(parent, bool(parent)) if committer == _OWN_COMMITTER else Code(commit)
