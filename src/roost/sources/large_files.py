"""Has git-lfs put a checkout's large files in place of their pointers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from roost.errors import RoostError
from roost.sources.git import NO_USER_CONFIG, config_variables, git, try_git
from roost.store.files import remove_tree


@contextmanager
def large_files(
    checkout: Path, url: str, login: list[tuple[str, str]], local_clone: str, trusted: bool
) -> Iterator[dict[str, str]]:
    """Yields the variables with which git finds them: in `local_clone`, or else at `url`."""
    if try_git(checkout, "lfs", "version") is None:
        raise RoostError("lfs: true needs git-lfs, which is not installed")
    git(checkout, "lfs", "install", "--local", env=NO_USER_CONFIG)
    if url.startswith("http"):
        url = f"{url.removesuffix('.git')}.git/info/lfs"
    settings = [
        # Only a trusted repository's .lfsconfig may name another server.
        ("remote.origin.lfsurl" if trusted else "lfs.url", url),
        (f"url.{url}.insteadOf", url),  # Origin's address is rewritten to the run's frozen copy.
        *login,
    ]
    env = NO_USER_CONFIG | config_variables(settings)
    if trusted and local_clone and (objects := _objects_of(Path(local_clone))):
        # Git LFS looks beside each alternate, as it does beside the snapshot's objects.
        env["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = objects
    try:
        yield env
    finally:
        remove_tree(checkout / ".git/lfs/logs")  # An error's log lists them, token and all.


def _objects_of(clone: Path) -> str | None:
    objects = try_git(clone, "rev-parse", "--git-path", "objects")
    return objects and str(clone / objects)
