"""Which runs a search finds."""

import re
from collections.abc import Callable

from msgspec import Struct

from roost.server.readers.run_row import Entry

_TERM = re.compile(r'"([^"]+)"|([^\s"]+)')
_COMMIT = re.compile(r"[0-9a-f]{4,}")  # As in git, so much of its start names a commit.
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
        terms = [_Term(phrase or word) for phrase, word in _TERM.findall(self.q.casefold())]

        def matches(entry: Entry) -> bool:
            run = entry.row
            return (
                self.status in ("", run.status)
                and self.event in ("", run.event)
                and self.branch in ("", run.branch)
                and self.repository in ("", run.repository)
                and self.workflow in ("", *run.workflows)
                and all(term.finds(entry) for term in terms)
            )

        return matches


class _Term:
    """A word or a quoted phrase. Ids and commits are full of digits, so no part of one will do."""

    def __init__(self, text: str) -> None:
        self._text = text.removeprefix("@") or text
        # 12 is not found in 120, or in 512.
        before = r"(?<!\d)" if text[0].isdigit() else ""
        after = r"(?!\d)" if re.search(r"(^|[\s#])\d+$", text) else ""
        self._pattern = re.compile(before + re.escape(self._text) + after)
        self._may_be_commit = bool(_COMMIT.fullmatch(text))
        self._may_start_id = bool(_START_OF_ID.fullmatch(text))

    def finds(self, entry: Entry) -> bool:
        text, run = self._text, entry.row
        return (
            (text in entry.words and bool(self._pattern.search(entry.words)))
            or text in (run.id, run.id.rpartition("-")[2], entry.email)
            or (self._may_start_id and run.id.startswith(text))
            or (self._may_be_commit and (run.sha.startswith(text) or entry.head.startswith(text)))
        )
