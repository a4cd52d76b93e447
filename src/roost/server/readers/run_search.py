"""Which runs a search finds."""

import re
from collections.abc import Callable

from msgspec import Struct

from roost.server.readers.run_row import Entry

_TERM = re.compile(r'"([^"]+)"|([^\s"]+)')
_HASH = re.compile(r"[0-9a-f]{4,}")  # As in git, so much of its start names a commit.
_START_OF_ID = re.compile(r"\d{8}(-[0-9a-f-]*)?")


class RunFilter(Struct, frozen=True):
    """A search of the runs. An empty field lets every run pass."""

    q: str = ""
    status: str = ""
    event: str = ""
    branch: str = ""
    workflow: str = ""
    repository: str = ""

    def matcher(self) -> Callable[[Entry], bool]:
        typed = {phrase or word for phrase, word in _TERM.findall(self.q.casefold())}
        terms = [_matcher(term) for term in typed]

        def matches(entry: Entry) -> bool:
            run = entry.row
            return (
                self.status in ("", run.status)
                and self.event in ("", run.event)
                and self.branch in ("", run.branch)
                and self.repository in ("", run.repository)
                and (not self.workflow or self.workflow in run.workflows)
                and all(finds(entry) for finds in terms)
            )

        return matches


def _matcher(term: str) -> Callable[[Entry], bool]:
    """For a word or a quoted phrase. The middle of an id or a commit would match by chance."""
    text, end_of_id = term.removeprefix("@") or term, f"-{term}"
    # 12 is not found in 120, or in 512.
    before = r"(?<!\d)" if term[0].isdigit() else ""
    after = r"(?!\d)" if re.search(r"(^|[\s#])\d+$", term) else ""
    search = re.compile(before + re.escape(text) + after).search
    may_be_hash, may_start_id = bool(_HASH.fullmatch(term)), bool(_START_OF_ID.fullmatch(term))

    def finds(entry: Entry) -> bool:
        run = entry.row
        if (text in entry.words and search(entry.words)) or term in (run.id, entry.email):
            return True
        if may_start_id and run.id.startswith(term):
            return True
        return may_be_hash and (
            run.sha.startswith(term) or entry.head.startswith(term) or run.id.endswith(end_of_id)
        )

    return finds
