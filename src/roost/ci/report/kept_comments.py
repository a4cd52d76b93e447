"""Keeps each pull request's one comment, to which every run of its newest commit adds sections."""

from collections.abc import Mapping
from hashlib import sha256

from msgspec import Struct
from msgspec.structs import replace

from roost.ci.report import pr_comment, statuses
from roost.ci.state.json_store import JsonStore
from roost.ci.state.outbox import Target
from roost.ci.state.repository import ServedRepository
from roost.forges.base import RefusedError
from roost.store.view import RunView


class Section(Struct, frozen=True):
    report: str
    blocks: tuple[str, ...]
    is_news: bool = True  # A comment is not begun just to say that all was skipped.


class _Comment(Struct):
    """A pull request's comment."""

    sha: str = ""
    newest: tuple[float, str] = (0, "")  # the forge's time for that commit, and the report's id
    sections: dict[str, Section] = {}  # by the workflow's context
    comment: int | None = None
    digest: str = ""  # of the text that the forge has

    @property
    def body(self) -> str:
        blocks = (section.blocks for _, section in sorted(self.sections.items()))
        return pr_comment.whole_comment(self.sha, blocks)


class KeptComments:
    """One repository's comments: what each should say, and what the forge has."""

    def __init__(self, repo: ServedRepository) -> None:
        self._repo = repo
        self._stored = JsonStore(repo.folder / "comments", _Comment)

    def sections_of(self, run: RunView) -> dict[str, Section]:
        home, url = self._repo.home, self._repo.server_settings.public_url
        return {
            statuses.workflow_context(path, run.record.event.name): Section(
                run.record.id,
                pr_comment.section_of(home, run, path, jobs, url),
                any(job.attempt or job.status == "failure" for job in jobs),
            )
            for path, jobs in statuses.jobs_by_workflow(run).items()
        }

    def add_sections(self, report: str, target: Target, sections: Mapping[str, Section]) -> bool:
        """Put a report's sections in the stored comment. True if the forge's then lacks some."""
        if target.pull is None or not sections:
            return False
        stored = self._stored.get(str(target.pull)) or _Comment()
        if target.sha != stored.sha:
            if (target.updated, report) < stored.newest:
                return False
            stored.sha, stored.sections = target.sha, {}
        stored.newest = max(stored.newest, (target.updated, report))
        for context, section in sections.items():
            if stored.sections.get(context, section).report <= report:
                stored.sections[context] = section
        self._stored.put(str(target.pull), stored)
        is_news = stored.comment or any(section.is_news for section in stored.sections.values())
        return bool(is_news) and _digest(stored.body) != stored.digest

    def write(self, number: int) -> bool:
        """Send a comment to the forge, in one write. False if it takes another."""
        forge, name = self._repo.forge, self._repo.name
        stored = self._stored.get(str(number)) or _Comment()
        known = stored.comment
        if known is None:  # The forge may have taken one whose answer never arrived.
            comments = forge.comments(name, number)
            reports = (c for c in comments if c.body.startswith(pr_comment.MARKER))
            stored.comment = next((c.id for c in reports if c.author == forge.own_login()), None)
        try:
            if stored.comment is None:
                stored.comment = forge.add_comment(name, number, stored.body)
            else:
                forge.edit_comment(name, stored.comment, stored.body)
        except RefusedError as error:
            if error.status != 404 or known is None:
                raise
            # Someone has deleted it.
            self._stored.put(str(number), replace(stored, comment=None, digest=""))
            return False
        self._stored.put(str(number), replace(stored, digest=_digest(stored.body)))
        return True


def _digest(body: str) -> str:
    return sha256(body.encode()).hexdigest()
