"""Fetches other repositories for `uses:`, and keeps them so that they work offline."""

import os
import re
import time
from pathlib import Path

from roost.errors import RoostError
from roost.sources.git import GitError, create_repository, git, token_settings
from roost.store.files import (
    published_folder,
    remove_tree,
    safe_name,
    temporary_sibling,
    write_once,
    write_whole,
)
from roost.store.home import Home
from roost.workflow.calls import UnreachableError
from roost.workflow.references import RemoteReference

DEFAULT_URL = "https://github.com"
_TRUSTED_SECONDS = 24 * 3600  # how long a tag or branch is taken to be where it was
_FULL_SHA = re.compile(r"[0-9a-f]{40}")
_REPOSITORY = re.compile(r"\w[\w.-]*/(?!\.\.?$)[\w.-]+", re.ASCII)
LOOKUP_SECONDS, FETCH_SECONDS = 20, 900


def actions_url() -> str:
    return (os.environ.get("ROOST_ACTIONS_URL") or DEFAULT_URL).rstrip("/")


def repository_url(base_url: str, repository: str) -> str:
    if not _REPOSITORY.fullmatch(repository):
        raise RoostError(f'"{repository}" is not a repository; write owner/name')
    return f"{base_url}/{repository}"


def without_password(text: str) -> str:
    return re.sub(r"://[^/@\s]*@", "://", text)


def cache_name(base_url: str, repository: str) -> str:
    """A repository's path in the cache, by mirror: the same name may be other code there."""
    origin = safe_name(without_password(base_url).partition("://")[2] or base_url)
    return f"{origin}/{safe_name(repository.lower().replace('/', '+'))}"


def _folder(home: Home, base_url: str, repository: str) -> Path:
    return home.cache / "actions" / cache_name(base_url, repository)


def _known_commit(folder: Path, ref: str, max_age: float) -> str | None:
    sha = ref
    if not _FULL_SHA.fullmatch(ref):
        note = folder / "refs" / safe_name(ref)
        if not note.exists() or time.time() - note.stat().st_mtime > max_age:
            return None
        sha = note.read_text()
    return sha if (folder / sha).is_dir() else None


def cached_tree(home: Home, reference: RemoteReference) -> Path | None:
    """The repository's files, if they have been fetched. This never uses the network."""
    folder = _folder(home, actions_url(), reference.repository)
    sha = _known_commit(folder, reference.ref, float("inf"))
    return folder / sha if sha else None


def fetch_tree(
    home: Home, reference: RemoteReference, base_url: str, pins: Path | None = None, token: str = ""
) -> Path:
    """The repository's files. `pins` holds a run to the commits that it first saw."""
    url = repository_url(base_url, reference.repository)
    folder = _folder(home, base_url, reference.repository)
    pin = pins / safe_name(f"{reference.repository}@{reference.ref}".lower()) if pins else None
    ref = pin.read_text() if pin and pin.exists() else reference.ref
    # Asking a folder on this machine costs next to nothing.
    sha = _known_commit(folder, ref, 0 if base_url.startswith(("file:", "/")) else _TRUSTED_SECONDS)
    if sha is None:
        try:
            sha = _download(folder, url, ref, token_settings(url, token))
        except GitError as error:
            if (sha := _known_commit(folder, ref, float("inf"))) is None:
                message = f"cannot fetch {reference.repository}@{reference.ref} from {url}: {error}"
                hint = "on a closed network, set ROOST_ACTIONS_URL to a mirror"
                raise UnreachableError(without_password(f"{message}; {hint}")) from None
    if pin and ref == reference.ref:
        pin.parent.mkdir(exist_ok=True)
        if not write_once(pin, sha.encode()) and pin.read_text() != sha:
            return fetch_tree(home, reference, base_url, pins, token)
    os.utime(folder / sha)  # Pruning goes by last use.
    return folder / sha


def _download(folder: Path, url: str, ref: str, env: dict[str, str]) -> str:
    (folder / "refs").mkdir(parents=True, exist_ok=True)
    sha = ref if _FULL_SHA.fullmatch(ref) else _look_up(folder, url, ref, env)
    if not (folder / sha).is_dir():
        scratch = temporary_sibling(folder / "git")
        try:
            create_repository(scratch)
            git(scratch, "fetch", "-q", "--depth=1", "--", url, sha, env=env, timeout=FETCH_SECONDS)
            with published_folder(folder / sha) as tree:
                options = ("-c", "core.autocrlf=false", f"--work-tree={tree}")
                git(scratch, *options, "read-tree", "--reset", "-u", sha)
        finally:
            remove_tree(scratch)
    write_whole(folder / "refs" / safe_name(ref), sha.encode())
    return sha


def _look_up(folder: Path, url: str, ref: str, env: dict[str, str]) -> str:
    names = [f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}", ref]
    names.append(f"refs/remotes/origin/{ref}")  # A mirror may be a folder of ordinary clones.
    listing = git(folder, "ls-remote", "--", url, *names, env=env, timeout=LOOKUP_SECONDS)
    found = {name: sha for sha, name in (line.split("\t") for line in listing.splitlines())}
    for name in names:
        if name in found:
            return found[name]
    raise GitError(f'it has no tag or branch "{ref}"')
