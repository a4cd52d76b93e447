"""Bare clones of the other repositories that workflows check out."""

import os
from pathlib import Path

from roost.sources.actions import (
    FETCH_SECONDS,
    LOOKUP_SECONDS,
    cache_name,
    repository_url,
    without_password,
)
from roost.sources.git import GitError, create_repository, git, token_settings
from roost.store.files import published_folder
from roost.store.home import Home
from roost.store.lock import SILENT_SECONDS, folder_lock
from roost.store.record import Snapshot
from roost.workflow.calls import UnreachableError


def fetch_clone(home: Home, base_url: str, repository: str, token: str) -> tuple[Path, Snapshot]:
    """Clones it, or updates it if the network allows. The head is the default branch."""
    url = repository_url(base_url, repository)
    # What a token could read must not be served to a job that has none, such as a fork's.
    access = "+authenticated" if token else ""
    git_dir = home.cache / "clones" / f"{cache_name(base_url, repository)}{access}.git"
    if not git_dir.is_dir():
        with published_folder(git_dir) as draft:
            create_repository(draft)
            git(draft, "config", "uploadpack.allowAnySHA1InWant", "true")
            git(draft, "config", "receive.hideRefs", "refs")  # Jobs share it, so none may push.
    try:
        _update(git_dir, url, token_settings(url, token))
    except GitError as error:
        if not git(git_dir, "for-each-ref", "--count=1"):
            raise UnreachableError(without_password(f"cannot fetch {url}: {error}")) from None
    os.utime(git_dir)
    listing = git(git_dir, "for-each-ref", "--format=%(refname) %(objectname)")
    refs = dict(line.partition(" ")[::2] for line in listing.splitlines())
    head = git(git_dir, "symbolic-ref", "HEAD")
    shallow = (git_dir / "shallow").read_text().split() if (git_dir / "shallow").exists() else []
    return git_dir, Snapshot(str(git_dir / "objects"), head, head, refs, tuple(shallow))


def _update(git_dir: Path, url: str, env: dict[str, str]) -> None:
    head = git(git_dir, "ls-remote", "--symref", "--", url, "HEAD", env=env, timeout=LOOKUP_SECONDS)
    refspecs = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
    with folder_lock(git_dir / "fetched-by", FETCH_SECONDS + SILENT_SECONDS):
        options = ("--quiet", "--prune", "--update-shallow")
        git(git_dir, "fetch", *options, "--", url, *refspecs, env=env, timeout=FETCH_SECONDS)
        if head.startswith("ref: "):
            git(git_dir, "symbolic-ref", "HEAD", head.split()[1])
