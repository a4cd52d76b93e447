"""Bare clones of the other repositories that workflows check out."""

import os
import shutil
from pathlib import Path

from msgspec import Struct

from roost.sources.git import create_repository, git, object_format
from roost.sources.remotes import FETCH_SECONDS, LOOKUP_SECONDS, Access, Remote, fetch_from_first
from roost.store.caches import drop_if_purged, find_cached
from roost.store.files import fresh, published_folder, safe_name
from roost.store.home import Home
from roost.store.lock import SILENT_SECONDS, folder_lock
from roost.store.record import Snapshot


class Clone(Struct, frozen=True):
    """A bare repository on this machine that stands in for one on a server."""

    git_dir: Path
    remote: Remote
    snapshot: Snapshot


def clones_folder(home: Home, access: Access) -> Path:
    """The folder with all that a job may clone. A served job's has no other repository's clones."""
    return home.cache / "clones" / access.scope


def fetch_clone(home: Home, access: Access, repository: str) -> Clone:
    """Clones it, or updates it if the network allows. The head is the default branch."""

    def place(remote: Remote) -> Path:
        name = f"{remote.cache_name(repository)}.git"
        git_dir = clones_folder(home, access) / (f"{safe_name(name)}.git" if access.scope else name)
        drop_if_purged(git_dir, "HEAD")
        earlier = find_cached(home.cache, git_dir.relative_to(home.cache))
        if earlier != git_dir:  # Containers see only the one folder, so it is copied there.
            with published_folder(git_dir) as draft:
                shutil.copytree(earlier, draft, dirs_exist_ok=True)
        return git_dir

    def cached(remote: Remote) -> Path | None:
        git_dir = fresh(place(remote))
        return git_dir if git_dir.is_dir() and git(git_dir, "for-each-ref", "--count=1") else None

    remote, git_dir = fetch_from_first(
        access.for_repository(repository),
        repository,
        lambda remote: _update(place(remote), remote, remote.url(repository)),
        cached,
    )
    os.utime(git_dir)
    listing = git(git_dir, "for-each-ref", "--format=%(refname) %(objectname)")
    refs = dict(line.partition(" ")[::2] for line in listing.splitlines())
    head = git(git_dir, "symbolic-ref", "HEAD")
    boundary = fresh(git_dir / "shallow")
    shallow = boundary.read_text().split() if boundary.exists() else []
    snapshot = Snapshot(str(git_dir / "objects"), head, head, refs, tuple(shallow))
    return Clone(git_dir, remote, snapshot)


def _update(git_dir: Path, remote: Remote, url: str) -> Path:
    git_dir.parent.mkdir(parents=True, exist_ok=True)
    wanted = ("--symref", "--", url, "HEAD", "refs/heads/*")
    listing = remote.git(git_dir.parent, "ls-remote", *wanted, timeout=LOOKUP_SECONDS)
    if not git_dir.is_dir():
        any_commit = listing.rpartition("\n")[2].partition("\t")[0]
        with published_folder(git_dir) as draft:
            create_repository(draft, object_format=object_format(any_commit))
            git(draft, "config", "uploadpack.allowAnySHA1InWant", "true")
            git(draft, "config", "receive.hideRefs", "refs")  # Jobs share it, so none may push.
    refspecs = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
    with folder_lock(git_dir / "fetched-by", FETCH_SECONDS + SILENT_SECONDS):
        options = ("--quiet", "--prune", "--update-shallow")
        remote.git(git_dir, "fetch", *options, "--", url, *refspecs)
        if listing.startswith("ref: "):
            git(git_dir, "symbolic-ref", "HEAD", listing.split()[1])
    return git_dir
