"""The folder of a checkout: makes it ready for a fetch, and then writes its files."""

import os
from pathlib import Path

from roost.sources.git import NO_USER_CONFIG, GitError, add_config, create_repository, git, try_git
from roost.store.files import remove_tree
from roost.worker.actions.builtins.checkout_request import Request, local_name
from roost.worker.runtime.git_credentials import remove_credentials

# A step may have installed hooks, which are for its environment and not the worker's.
NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=")
PLAIN = NO_USER_CONFIG | {"GIT_LFS_SKIP_SMUDGE": "1"}


def _git(folder: Path, *arguments: str, env: dict[str, str] = PLAIN) -> str:
    return git(folder, *NO_HOOKS, *arguments, env=env)


def holds_checkout(folder: Path, url: str) -> bool:
    config = folder / ".git/config"
    if not config.is_file() or config.is_symlink() or config.parent.is_symlink():
        return False
    return try_git(Path("/"), "config", "-f", str(config), "remote.origin.url", env=PLAIN) == url


def reuse(folder: Path, ref: str, clean: bool, keeps_branches: bool) -> bool:
    """Prepares an earlier checkout for another. Returns whether git could."""
    for lock in ("index.lock", "shallow.lock"):
        (folder / ".git" / lock).unlink(missing_ok=True)
    remove_credentials(folder / ".git")
    try:
        if not keeps_branches:
            _delete_branches(folder, ref)
        if (folder / ".gitmodules").exists():
            _git(folder, "submodule", "status")
        if clean:
            _git(folder, "clean", "-ffdxq")
            _git(folder, "reset", "--quiet", "--hard", "HEAD")
    except GitError:
        return False
    return True


def _delete_branches(folder: Path, ref: str) -> None:
    """Deletes the local branches, and the remote ones whose names are in the way of the ref's."""
    _git(folder, "checkout", "--quiet", "--detach")
    if local := _git(folder, "for-each-ref", "--format=%(refname:strip=2)", "refs/heads"):
        _git(folder, "branch", "--quiet", "-D", "--", *local.split("\n"))
    wanted = local_name(ref if ref.startswith("refs/") else f"refs/heads/{ref}").lower()
    for name in _git(folder, "for-each-ref", "--format=%(refname)", "refs/remotes/origin").split():
        if wanted.startswith(f"{name.lower()}/") or name.lower().startswith(f"{wanted}/"):
            _git(folder, "update-ref", "-d", name)


def start_afresh(folder: Path, url: str, object_format: str, keeps_files: bool) -> None:
    """Makes a repository with no commits. With `keeps_files`, only git's state is lost."""
    git_dir, index = folder / ".git", b""
    if folder.is_file():
        folder.unlink()
    folder.mkdir(parents=True, exist_ok=True)
    # The index tells git which of the files there the new commit has dropped.
    is_plain = (git_dir / "index").is_file() and not (git_dir / "index").is_symlink()
    if keeps_files and is_plain and not (git_dir / "info/sparse-checkout").exists():
        index = (git_dir / "index").read_bytes()
    for name in [".git"] if keeps_files else os.listdir(folder):
        if (folder / name).is_dir() and not (folder / name).is_symlink():
            remove_tree(folder / name)
        else:
            (folder / name).unlink()
    create_repository(git_dir, bare=False, object_format=object_format)
    (git_dir / "info/exclude").touch()
    settings = {
        "core.filemode": "true",
        "core.logallrefupdates": "true",
        "remote.origin.url": url,
        "remote.origin.fetch": "+refs/heads/*:refs/remotes/origin/*",
    }
    add_config(git_dir, settings.items())
    if index:
        (git_dir / "index").write_bytes(index)


def write_files(
    folder: Path, request: Request, is_cone: bool, place: list[str], env: dict[str, str]
) -> None:
    """Runs `git checkout` with the arguments `place`, on all the files or on the sparse ones."""
    patterns = folder / ".git/info/sparse-checkout"
    if request.sparse and is_cone:
        # Before 2.35, `set` has no --cone, and before 2.37 that is not the default.
        _git(folder, "sparse-checkout", "init", "--cone", env=env)
        _git(folder, "sparse-checkout", "set", "--", *request.sparse, env=env)
    elif request.sparse:
        _git(folder, "config", "core.sparseCheckout", "true")
        with open(patterns, "a", encoding="utf-8") as file:
            print("", *request.sparse, sep="\n", file=file)
    elif patterns.exists() and request.release >= (4, 1, 2):
        _git(folder, "sparse-checkout", "disable", env=env)
        if request.release >= (4, 1, 4):
            try_git(folder, "config", "--local", "--unset-all", "extensions.worktreeConfig")
    _git(folder, "checkout", "--quiet", "--force", *place, "--", env=env)
