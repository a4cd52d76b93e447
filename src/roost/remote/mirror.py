"""A mirror: the far side's copy of one checkout of one client, at a path that stays the same.

Its index holds the client's whole working tree, and git ignores every other file. So what a
training writes there is neither deleted by an update, nor taken into a later run's snapshot.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from roost.errors import RoostError
from roost.remote.dialogue import Checkout, Dialogue, Request, SendLargeFile, SendObjects
from roost.remote.objects import large_file_in, receive_pack
from roost.sources.git import (
    GitError,
    RunningGit,
    config_text,
    create_repository,
    git,
    object_format,
    store_env,
    try_git,
)
from roost.storage.inventory import MIRRORS
from roost.store.files import (
    fresh,
    published_folder,
    safe_name,
    temporary_sibling,
    write_whole,
)
from roost.store.home import Home
from roost.store.lock import folder_lock, holder_of

LOCK = "lock"
_PATIENCE_SECONDS = 600
_QUIET_SECONDS = 2  # for which a command waits for another without saying so
_LFS_FILTER = [
    ("filter.lfs.clean", "git-lfs clean -- %f"),
    ("filter.lfs.process", "git-lfs filter-process --skip"),
]


class _Held(Struct, frozen=True):
    """What a mirror's repository is known to have in full."""

    tips: list[str] = []
    shallow: list[str] = []
    extras: list[bytes] = []  # the files that git did not write, and so will not remove


class Mirror:
    """The folder `mirrors/NAME`, with the checkout in `tree` and its repositories in `git`."""

    def __init__(self, home: Home, request: Request) -> None:
        self._request = request
        self._folder = home.root / MIRRORS / safe_name(request.mirror)
        # Without an origin, a repository is named for its folder.
        self.root = self._folder / "tree" / (Path(os.fsdecode(request.roots[0])).name or "root")
        self.working_folder = self.root / os.fsdecode(request.folder)

    def fetch(self, dialogue: Dialogue) -> None:
        """Get the objects that are lacking. Several commands may do so at once."""
        for number, checkout in enumerate(self._request.checkouts):
            git_dir = self._git_dir(checkout)
            if not fresh(git_dir).is_dir():
                with published_folder(git_dir) as draft:
                    create_repository(draft, object_format=object_format(checkout.commit))
                    (draft / "info/exclude").write_text("*\n")
            held = _read_held(git_dir)
            dialogue.say(SendObjects(number, held.tips, held.shallow))
            if offered := dialogue.hear(bytes):
                lacking = _lacking(git_dir, offered)
                dialogue.say(b"\n".join(lacking))
                if lacking:
                    receive_pack(git_dir, len(lacking), dialogue)
            for name in checkout.large_files:
                if not (path := large_file_in(git_dir, name)).exists():
                    dialogue.say(SendLargeFile(number, name))
                    _receive_whole(path, dialogue)

    @contextmanager
    def updated(self, say: Callable[[str], None]) -> Iterator[None]:
        """Give the mirror the client's files, and keep other commands from changing them."""
        lock = self._folder / LOCK
        with folder_lock(lock, _PATIENCE_SECONDS, _patience(lock, say)):
            try:
                self._update()
            except GitError as error:
                hint = f"if it is damaged, delete {self._folder / 'git'} there"
                raise RoostError(f"cannot update the mirror {self.root}: {error}; {hint}") from None
            self.working_folder.mkdir(parents=True, exist_ok=True)
            yield

    def copy_of(self, path: bytes) -> Path:
        """Where one of the request's `files` is."""
        return self._folder / "files" / os.fsdecode(path).lstrip("/")

    def _git_dir(self, checkout: Checkout) -> Path:
        name = f"{object_format(checkout.commit)}+{os.fsdecode(checkout.path)}"
        return self._folder / "git" / safe_name(name.removesuffix("+"))

    def _update(self) -> None:
        request = self._request
        extras = [*request.ignored, *(each.path + b"/.git" for each in request.checkouts[1:])]
        for path in set(_read_held(self._git_dir(request.checkouts[0])).extras) - set(extras):
            with suppress(OSError):
                (self.root / os.fsdecode(path)).unlink()
        for checkout in request.checkouts:
            git_dir = self._git_dir(checkout)
            _check_out(checkout, git_dir, self.root / os.fsdecode(checkout.path))
            detached = [] if checkout.head.startswith("ref: ") else [checkout.head]
            tips = dict.fromkeys([checkout.commit, *detached, *checkout.refs.values()])
            held = _Held(list(tips), list(checkout.shallow), extras)
            _write_if_changed(git_dir / "held", msgspec.msgpack.encode(held))
        for path, content in request.ignored.items():
            _write_if_changed(self.root / os.fsdecode(path), content)
        for path, content in request.files.items():
            _write_if_changed(self.copy_of(path), content)


def _read_held(git_dir: Path) -> _Held:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.msgpack.decode(fresh(git_dir / "held").read_bytes(), type=_Held)
    return _Held()


def _lacking(git_dir: Path, offered: bytes) -> list[bytes]:
    # Without its config, a partial clone does not try to fetch what it is asked about.
    with published_folder(plain := git_dir / "plain") as draft:
        name = object_format(offered.partition(b"\n")[0].decode())
        create_repository(draft, "../../objects", object_format=name)
    check = ("cat-file", "--buffer", "--batch-check=%(objectname)")
    answers = RunningGit(plain, *check, env=store_env(plain)).output_bytes(offered + b"\n")
    return [line.split()[0] for line in answers.splitlines() if line.endswith(b" missing")]


def _receive_whole(path: Path, dialogue: Dialogue) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = temporary_sibling(path)
    try:
        with open(draft, "wb") as file:
            dialogue.receive_file(file)
        draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)


def _check_out(checkout: Checkout, git_dir: Path, folder: Path) -> None:
    env = store_env(git_dir) | {"GIT_WORK_TREE": str(folder)}
    folder.mkdir(parents=True, exist_ok=True)
    has_lfs = bool(checkout.large_files) and try_git(folder, "lfs", "version") is not None
    name = object_format(checkout.commit)
    settings = [
        ("core.repositoryformatversion", str(int(name != "sha1"))),
        *([("extensions.objectformat", name)] if name != "sha1" else []),
        *(("core.bare", "false"), ("core.autocrlf", "false"), ("core.fsmonitor", "false")),
        ("gc.auto", "0"),
        *checkout.settings,
        *(_LFS_FILTER if has_lfs else []),
    ]
    default = f"refs/remotes/origin/{checkout.default_branch}"
    texts = {
        "HEAD": f"{checkout.head}\n",
        "packed-refs": "".join(f"{sha} {ref}\n" for ref, sha in checkout.refs.items()),
        "refs/remotes/origin/HEAD": f"ref: {default}\n" if default in checkout.refs else "",
        "shallow": "".join(f"{sha}\n" for sha in checkout.shallow),
        "index.lock": "",  # of a git that was killed
    }
    for path, text in texts.items():
        if text:
            _write_if_changed(git_dir / path, text.encode())
        else:
            (git_dir / path).unlink(missing_ok=True)
    _write_if_changed(git_dir / "config", config_text(settings))
    _write_if_changed(folder / ".git", os.fsencode(f"gitdir: {os.path.relpath(git_dir, folder)}\n"))
    git(folder, "read-tree", "--reset", "-u", checkout.commit, env=env)
    if has_lfs:
        git(folder, "lfs", "checkout", env=env)


def _write_if_changed(path: Path, content: bytes) -> None:
    with suppress(FileNotFoundError):
        if fresh(path).read_bytes() == content:
            return
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, content)


def _patience(lock: Path, say: Callable[[str], None]) -> Callable[[], None]:
    began, has_told = time.monotonic(), False

    def wait() -> None:
        nonlocal has_told
        waited = time.monotonic() - began
        if waited > _QUIET_SECONDS and (holder := holder_of(lock)):
            other = f"process {holder.pid} on {holder.host}"
            if waited > 2 * _PATIENCE_SECONDS:
                raise RoostError(f"{other} still reads this checkout's files; try again later")
            if not has_told:
                say(f"Waiting for another command to read this checkout's files: {other}")
                has_told = True

    return wait
