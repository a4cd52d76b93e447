"""Freezes the user's checkout as a local run would, and sends the objects that a mirror lacks."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from roost.errors import RoostError
from roost.remote.dialogue import Checkout, Dialogue, SendObjects
from roost.remote.objects import large_file_in, send_pack
from roost.sources.changes import PrivatePaths, RunningStatus
from roost.sources.events.comparison import Comparison, Placing
from roost.sources.git import RunningGit, git, store_env, try_git
from roost.sources.pool import in_use, pool_of, possible_pointers
from roost.sources.remotes import without_password
from roost.sources.repository import NO_COMMIT, WORKFLOWS, Repository, start_reading
from roost.sources.snapshot import Wanted, freeze
from roost.sources.untracked_data import large_untracked
from roost.store.home import Home

_MOST_LOOSE_FILES = 20_000


class Source(Struct, frozen=True):
    """A frozen checkout, and the pool that has its objects."""

    checkout: Checkout
    repository: Repository
    pool: Path
    workplace: Path  # for temporary files

    def send_objects(self, question: SendObjects, dialogue: Dialogue) -> None:
        lines = self._candidates(question)
        objects = {line.partition(b" ")[0]: line for line in lines if not line.startswith(b"-")}
        dialogue.say(b"\n".join(objects))
        if not objects or not (lacking := set(dialogue.hear(bytes).split())):
            return
        # A line with a minus names a commit whose files the pack may refer to, for its deltas.
        bases = [line for line in lines if line.startswith(b"-") and not self.repository.promisors]
        chosen = [*bases, *(line for sha, line in objects.items() if sha in lacking)]
        (listing := self.workplace / "listing").write_bytes(b"\n".join([*chosen, b""]))
        send_pack(self.pool, listing, dialogue)

    def send_large_file(self, name: str, dialogue: Dialogue) -> None:
        is_offered = name in self.checkout.large_files
        if not (path := is_offered and _large_file(self.repository, self.pool, name)):
            raise RoostError(f"Git LFS has no object {name!r} here")
        with open(path, "rb") as file:
            dialogue.send_file(file)

    def _candidates(self, question: SendObjects) -> list[bytes]:
        """Git's lines for the objects that the mirror's tips do not account for."""
        checkout, env = self.checkout, store_env(self.pool)
        # A clone that was deepened has history behind those tips.
        tips = question.tips if set(question.shallow) <= set(checkout.shallow) else []
        checked_out = {checkout.commit, self.repository.head.sha} - {NO_COMMIT}
        wanted = {*checked_out, *checkout.refs.values()} - set(tips)
        if not wanted and (not self.repository.promisors or checkout.commit in tips[:1]):
            return []
        if checkout.shallow:
            (shallow := self.workplace / "shallow").write_text("\n".join([*checkout.shallow, ""]))
            env["GIT_SHALLOW_FILE"] = str(shallow)

        def listed(option: str, revisions: Sequence[str]) -> list[bytes]:
            options = (option, "--missing=allow-any", "--ignore-missing", "--stdin")
            stdin = "".join(f"{revision}\n" for revision in revisions).encode()
            output = RunningGit(self.pool, "rev-list", *options, env=env).output_bytes(stdin)
            return output.split(b"\n")[:-1]

        known = [*(f"^{tip}" for tip in tips), *(f"^{tip}^{{tree}}" for tip in tips[:1])]
        lines = listed("--objects-edge", [*wanted, *known])
        if self.repository.promisors:  # It may have been sent these commits without their files.
            lines += listed("--objects", [f"{commit}^{{tree}}" for commit in checked_out])
        elif tips and try_git(self.pool, "cat-file", "-e", tips[0], env=env) is not None:
            lines.insert(0, f"-{tips[0]}".encode())
        return lines


class Freezer(Struct, frozen=True):
    """Freezes checkouts into the pools of `home`, and holds those until `until_sent` closes."""

    home: Home
    private: PrivatePaths
    named_secrets: tuple[Path, ...]  # the files that are left out even if they are committed
    warn: Callable[[str], None]
    until_sent: ExitStack

    def sources(self, root: Path, path: str = "") -> Iterator[Source]:
        """The checkout at `path` below `root`, and then its submodules."""
        repository = self._read(root / path)
        pool = pool_of(self.home, repository.root, repository.object_format)
        workplace = self.until_sent.enter_context(in_use(pool))
        branch = repository.branch
        wanted = Wanted(Placing(f"refs/heads/{branch}"), Comparison(branch))
        snapshot = freeze(pool, repository, wanted, self.warn)[0]
        checkout = Checkout(
            path=os.fsencode(path),
            commit=snapshot.head,
            head=repository.head.sha if _is_detached(repository) else f"ref: refs/heads/{branch}",
            refs=repository.refs,
            default_branch=repository.default_branch,
            shallow=snapshot.shallow,
            settings=_settings(repository),
            large_files=_large_files(repository, pool, snapshot.head),
        )
        yield Source(checkout, repository, pool, workplace)
        for inner in _submodules(repository):
            yield from self.sources(root, os.path.join(path, inner))

    def _read(self, root: Path) -> Repository:
        repository = start_reading(root)()
        changes = repository.changes
        if not repository.git_dir:
            if Path.home().resolve().is_relative_to(root):
                raise RoostError(f"--remote would send all of {root}; work in your code's folder")
            with repository.as_work_tree() as env:
                changes = RunningStatus(root, env).changes()
            if len(changes.included) > _MOST_LOOSE_FILES and not (root / WORKFLOWS).is_dir():
                fault = f"{root} is no git repository, and has {len(changes.included):,} files"
                raise RoostError(f"{fault} to send; list data and environments in a .gitignore")
        committed = repository.committed_among(self.named_secrets)
        changes = replace(self.private.sort_out(root, changes), committed_secrets=committed)
        repository = replace(repository, changes=changes)
        for path in committed:
            self.warn(f"the secret file {path} is committed, so git's history takes it along")
        for folder in changes.unreadable_folders:
            self.warn(f"cannot read the folder {folder}; jobs get only what git has")
        if warning := large_untracked(repository, is_copied=True):
            self.warn(warning)
        return repository


def ignored_workflows(repository: Repository, named: Sequence[str]) -> dict[bytes, bytes]:
    """The workflows that a local run would read from disk, though git ignores them."""
    options = ("-z", "--others", "--ignored", "--exclude-standard")
    paths = [f":(glob){WORKFLOWS}/*.y*ml", *(f":(literal){path}" for path in named)]
    with repository.as_work_tree() as env:
        listing = RunningGit(repository.root, "ls-files", *options, "--", *paths, env=env)
        found = listing.output_bytes().split(b"\0")[:-1]
    files = {path: repository.root / os.fsdecode(path) for path in found}
    return {path: file.read_bytes() for path, file in files.items() if file.is_file()}


def _is_detached(repository: Repository) -> bool:
    git_dir = repository.git_dir
    return git_dir is not None and not (git_dir / "HEAD").read_bytes().startswith(b"ref: ")


def _settings(repository: Repository) -> list[tuple[str, str]]:
    """What a run reads of git's config."""
    settings = [("github.user", repository.actor)]
    if repository.git_dir and (url := try_git(repository.root, "config", "remote.origin.url")):
        is_ssh = url.startswith("ssh://") and ":" not in url[6:].partition("@")[0]
        settings.append(("remote.origin.url", url if is_ssh else without_password(url)))
    if repository.promisors:
        settings.append(("remote.origin.promisor", "true"))
    return settings


def _submodules(repository: Repository) -> list[str]:
    """The paths of those that are checked out."""
    root = repository.root
    if not (repository.git_dir and (root / ".gitmodules").is_file()):
        return []
    entries = os.fsdecode(RunningGit(root, "ls-files", "-z", "--stage").output_bytes()).split("\0")
    paths = {entry.partition("\t")[2] for entry in entries if entry.startswith("160000")}
    return sorted(p for p in paths if (root / p / ".git").exists() and not (root / p).is_symlink())


def _large_files(repository: Repository, pool: Path, commit: str) -> tuple[str, ...]:
    """The objects of Git LFS that the commit points to, as far as they are here."""
    if not any((store / "lfs/objects").is_dir() for store in _stores(repository, pool)):
        return ()
    env = store_env(pool)
    rows = (line.split() for line in git(pool, "ls-tree", "-rl", commit, env=env).split("\n"))
    texts = possible_pointers(pool, ((row[2], int(row[3])) for row in rows if row[1:2] == ["blob"]))
    names = set(re.findall(r"^oid sha256:([0-9a-f]{64})$", texts, re.MULTILINE))
    return tuple(name for name in sorted(names) if _large_file(repository, pool, name))


def _large_file(repository: Repository, pool: Path, name: str) -> Path | None:
    paths = (large_file_in(store, name) for store in _stores(repository, pool))
    return next(filter(Path.is_file, paths), None)


def _stores(repository: Repository, pool: Path) -> list[Path]:
    return [pool, repository.common_dir] if repository.common_dir else [pool]
