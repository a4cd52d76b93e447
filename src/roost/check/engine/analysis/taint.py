"""Text that somebody outside the workflow chooses, and the path that it has taken."""

from functools import lru_cache
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from roost.workflow.nodes import Span

# Who chooses the text, worst first: anybody, someone who may start the workflow or push to the
# repository, or a calling workflow.
Author = Literal["outsider", "dispatcher", "pusher", "caller"]
_RANK = {author: rank for rank, author in enumerate(get_args(Author))}
_HOPS_AT_EACH_END = 10  # that a long trail keeps

_COMMIT = "message author.name author.email committer.name committer.email"
# The parts of a payload that hold text which anybody can choose, and the members that do.
_FREE_MEMBERS = {
    "comment": "body",
    "commits.*": _COMMIT,
    "discussion": "title body",
    "head_commit": _COMMIT,
    "issue": "title body",
    "pages.*": "page_name title",
    "pull_request": "title body head.ref head.label",
    "pull_request.head.repo": "default_branch description homepage",
    "review": "body",
    "review_comment": "body",
    "workflow_run": "head_branch display_title head_repository.description",
    "workflow_run.head_commit": _COMMIT,
    "workflow_run.pull_requests.*": "head.ref",
}
_FREE_TEXT = [
    tuple(f"{part}.{member}".split("."))
    for part, members in _FREE_MEMBERS.items()
    for member in members.split()
]
# The sources that name a branch, with the events under which that branch may be a fork's.
_BRANCHES = {
    "github.head_ref": ("pull_request", "pull_request_target"),
    "github.event.workflow_run.head_branch": ("workflow_run",),
} | dict.fromkeys(
    ("github.event.pull_request.head.ref", "github.event.pull_request.head.label"),
    ("pull_request", "pull_request_target", "pull_request_review", "pull_request_review_comment"),
)


class Taint(Struct, frozen=True):
    """Marks untrusted text: who chooses it, and how it got here."""

    author: Author
    trail: tuple[str, ...]  # the source, then each hop
    is_json: bool = False  # properly encoded
    is_pasted: bool = False  # set between JSON punctuation without being encoded
    stored_at: Span | None = None  # where it was first stored once pasted

    @property
    def branch_of(self) -> tuple[str, ...]:
        return _BRANCHES.get(self.trail[0], ())

    def through(self, hop: str) -> "Taint":
        trail = (*self.trail, hop)
        if len(trail) > 2 * _HOPS_AT_EACH_END + 1:
            trail = (*trail[:_HOPS_AT_EACH_END], "...", *trail[-_HOPS_AT_EACH_END:])
        return replace(self, trail=trail)


def worst(taints: "list[Taint | None]") -> Taint | None:
    found = [taint for taint in taints if taint]
    if len(found) < 2:
        return found[0] if found else None
    # A branch's name may yet prove harmless, and must not hide what cannot.
    return min(found, key=lambda t: (_RANK[t.author], not t.is_pasted, bool(t.branch_of)))


def pasted_into(text: str, taint: Taint) -> Taint:
    """The taint of `text`, the constant part of a string, with tainted text set into it."""
    if taint.is_json or not ({"[", "{"} & set(text)):
        return taint
    return replace(taint, is_pasted=True)


@lru_cache(maxsize=1024)
def is_free_text(path: tuple[str, ...], whole: bool) -> bool:
    """Whether anybody can write this part of `github.event`, or with `whole` any part of it."""
    return any(len(path) <= len(known) and _reads(path, known, whole) for known in _FREE_TEXT)


def _reads(path: tuple[str, ...], known: tuple[str, ...], whole: bool) -> bool:
    """Whether `path` leads to or into `known`, or with `whole` to an object that holds it."""
    agree = all(a == b or "*" in (a, b) for a, b in zip(path, known, strict=False))
    return agree and (whole or len(path) >= len(known))
