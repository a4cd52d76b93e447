"""Reads the user's checkout, without ever writing to it."""

import re
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from roost.errors import RoostError
from roost.sources.git import GitError, RunningGit, git, try_git
from roost.user import login_name

WORKFLOWS = ".github/workflows"
NO_COMMIT = "0" * 40
_OWNER_AND_NAME = r"[^/]+[:/].*?([\w.-]+/[\w.-]+?)(?:\.git)?/?"
_REF = "--format=%(refname) %(objectname) %(symref)"
_COMMIT = "--format=%H%n%P%n%T%n%an%n%ae%n%cI%n%B"


class Commit(Struct, frozen=True):
    sha: str
    parent: str = ""
    tree: str = ""
    author: str = ""
    email: str = ""
    timestamp: str = ""
    message: str = ""


class Repository(Struct, frozen=True):
    """The state of the user's checkout when it was read."""

    root: Path
    name: str  # owner/name
    actor: str
    git_dir: Path | None = None  # None for a plain folder
    common_dir: Path | None = None
    head: Commit = Commit(NO_COMMIT)
    branch: str = "main"
    default_branch: str = "main"
    refs: dict[str, str] = {}
    uncommitted: tuple[str, ...] = ()

    def branch_tip(self, branch: str) -> str | None:
        """The branch's commit: as the forge has it, if that is known."""
        names = (f"refs/remotes/origin/{branch}", f"refs/heads/{branch}", f"refs/remotes/{branch}")
        return next((self.refs[name] for name in names if name in self.refs), None)

    def merge_base(self, commit: str) -> str | None:
        return try_git(self.root, "merge-base", commit, self.head.sha)

    def changed_since(self, commit: str | None) -> tuple[str, ...] | None:
        """The files changed since `commit`, uncommitted ones too. With no commit, all files."""
        if self.head.sha == NO_COMMIT:
            return None
        if commit is None:
            listing = git(self.root, "ls-tree", "-rz", "--name-only", self.head.sha)
        else:
            listing = git(self.root, "diff-tree", "-r", "-z", "--name-only", commit, self.head.sha)
        return tuple(sorted({*listing.split("\0")[:-1], *self.uncommitted}))


def find_root(start: Path) -> Path:
    """The nearest folder, from `start` up, that has workflows or is the top of a checkout."""
    if not start.is_dir():
        raise RoostError(f"{start} is not a folder")
    start = start.resolve()
    for folder in (start, *start.parents):
        if (folder / WORKFLOWS).is_dir() or (folder / ".git").exists():
            return folder
    return start


def read_repository(root: Path) -> Repository:
    return start_reading(root)()


def start_reading(root: Path) -> Callable[[], Repository]:
    """Starts git in the background, and returns a function that waits for the result."""
    if not (root / ".git").exists():
        return lambda: Repository(root, _name(root, ""), login_name())
    folders = RunningGit(root, "rev-parse", "--git-dir", "--git-common-dir")
    status = RunningGit(root, "status", "--porcelain", "-z", "-uall", "--no-renames")
    config = RunningGit(root, "config", "--get-regexp", r"^(remote\.origin\.url|github\.user)$")
    listing = RunningGit(root, "for-each-ref", _REF, "refs/heads", "refs/remotes", "refs/tags")
    log = RunningGit(root, "log", "-1", "--no-show-signature", _COMMIT, "HEAD", "--")

    def finish() -> Repository:
        try:
            git_dir, common_dir = folders.output().split("\n")
            uncommitted = tuple(entry[3:] for entry in status.output().split("\0")[:-1])
            refs, origin_head = _parse_refs(listing.output())
        except GitError as error:
            raise RoostError(f"cannot read the git repository in {root}: {error}") from None
        lines = (config.output_if_any() or "").splitlines()
        settings = dict(line.partition(" ")[::2] for line in lines)
        branch = _current_branch(root / git_dir)
        default_branch = origin_head or _usual_default(refs) or branch or "main"
        return Repository(
            root=root,
            name=_name(root, settings.get("remote.origin.url", "")),
            actor=settings.get("github.user") or login_name(),
            git_dir=root / git_dir,
            common_dir=root / common_dir,
            head=_parse_commit(log.output_if_any()),
            branch=branch or default_branch,
            default_branch=default_branch,
            refs=refs,
            uncommitted=uncommitted,
        )

    return finish


def _name(root: Path, origin_url: str) -> str:
    is_remote = origin_url and not origin_url.startswith(("file://", "/", "."))
    if is_remote and (remote := re.fullmatch(_OWNER_AND_NAME, origin_url)):
        return remote[1]
    return "local/" + (re.sub(r"[^\w.-]+", "-", root.name, flags=re.ASCII).strip(".") or "root")


def _current_branch(git_dir: Path) -> str:
    head = (git_dir / "HEAD").read_text(errors="replace").strip()
    return head.removeprefix("ref: refs/heads/") if head.startswith("ref: ") else ""


def _usual_default(refs: dict[str, str]) -> str:
    for branch in ("main", "master"):
        if f"refs/heads/{branch}" in refs or f"refs/remotes/origin/{branch}" in refs:
            return branch
    return ""


def _parse_refs(listing: str) -> tuple[dict[str, str], str]:
    """Branches and tags, and the name of origin's default branch if it is known."""
    refs, origin_head = {}, ""
    for name, sha, target in (line.split(" ") for line in listing.splitlines()):
        if not target:
            refs[name] = sha
        elif name == "refs/remotes/origin/HEAD":
            origin_head = target.removeprefix("refs/remotes/origin/")
    return refs, origin_head


def _parse_commit(text: str | None) -> Commit:
    if not text:
        return Commit(NO_COMMIT)
    sha, parents, *rest = text.split("\n", 6)
    return Commit(sha, parents.partition(" ")[0], *(field.strip() for field in rest))
