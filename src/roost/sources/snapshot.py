"""Freezes the working tree as a commit, in an object store of Roost's own."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from roost.sources.git import create_repository, git, try_git, write_refs
from roost.sources.pool import in_use, pool_of
from roost.sources.repository import NO_COMMIT, Repository
from roost.store.files import temporary_sibling
from roost.store.home import Home
from roost.store.record import Snapshot

_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Roost"), ("EMAIL", "roost@localhost"))
}


def freeze(home: Home, repository: Repository, ref: str, merge_into: str | None) -> Snapshot:
    """Commits the working tree as `ref`, merged into `merge_into` unless there is a conflict."""
    pool = pool_of(home, repository.root, "sha1")
    with in_use(pool):
        return _freeze(home, pool, repository, ref, merge_into)


def _freeze(
    home: Home, pool: Path, repository: Repository, ref: str, merge_into: str | None
) -> Snapshot:
    if not (pool / "config").exists():
        create_repository(pool)
    shallow: list[str] = []
    if repository.common_dir:
        _mirror_objects(repository.common_dir / "objects", pool / "objects")
        with suppress(FileNotFoundError):
            shallow = (repository.common_dir / "shallow").read_text().split()
    # Git reads the user's repository, for its settings and ignore rules, but writes only here.
    env = {**_IDENTITY, "GIT_OBJECT_DIRECTORY": str(pool / "objects")}
    if not repository.git_dir:
        env |= {"GIT_DIR": str(pool), "GIT_WORK_TREE": str(repository.root)}
    head = repository.head.sha
    if repository.uncommitted or head == NO_COMMIT:
        head = _commit_working_tree(repository, home, pool, env)
    commit = (merge_into and _merge(repository.root, merge_into, head, env)) or head
    refs = _refs_on_forge(repository) | {ref: commit}
    if ref.startswith("refs/pull/"):
        refs[ref.removesuffix("merge") + "head"] = head
        if repository.branch_tip(repository.branch) != merge_into:
            refs[f"refs/heads/{repository.branch}"] = head
    return Snapshot(str(pool / "objects"), commit, head, refs, tuple(shallow), str(repository.root))


def publish(snapshot: Snapshot, default_branch: str, git_dir: Path) -> None:
    """Makes a bare repository that jobs can fetch from, and push to without harm."""
    create_repository(git_dir, snapshot.objects)
    write_refs(git_dir, snapshot.refs, list(snapshot.shallow))
    (git_dir / "HEAD").write_text(f"ref: refs/heads/{default_branch}\n")
    with open(git_dir / "config", "a") as config:
        config.write("[uploadpack]\n\tallowAnySHA1InWant = true\n\tallowFilter = true\n")
        config.write("[receive]\n\tshallowUpdate = true\n")


def _refs_on_forge(repository: Repository) -> dict[str, str]:
    """The refs as the forge would have them: origin's branches win over local ones."""
    prefix = "refs/remotes/origin/"
    refs = {name: sha for name, sha in repository.refs.items() if not name.startswith(prefix)}
    for name, sha in repository.refs.items():
        if name.startswith(prefix):
            refs["refs/heads/" + name.removeprefix(prefix)] = sha
    return refs


def _mirror_objects(source: Path, target: Path) -> None:
    """Links or copies what is new, so that a run outlives a rebase, a gc or the checkout itself."""
    with suppress(FileNotFoundError):
        for line in (source / "info/alternates").read_text().splitlines():
            if line and not line.startswith("#"):
                _mirror_objects(source / line, target)
    for folder in os.listdir(source):
        if len(folder) != 2 and folder != "pack":
            continue
        (target / folder).mkdir(exist_ok=True)
        # A pack must be in place before its index announces it.
        fresh = set(os.listdir(source / folder)) - set(os.listdir(target / folder))
        for name in sorted(fresh, key=lambda name: name.endswith(".idx")):
            if folder != "pack" or name.endswith((".pack", ".idx")):
                with suppress(FileNotFoundError, FileExistsError):
                    _link_or_copy(source / folder / name, target / folder / name)


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        draft = temporary_sibling(target)
        shutil.copyfile(source, draft)
        draft.rename(target)


def _commit_working_tree(
    repository: Repository, home: Home, pool: Path, env: dict[str, str]
) -> str:
    index, root = temporary_sibling(pool / "index"), repository.root
    env = env | {"GIT_INDEX_FILE": str(index)}
    paths = ["."]
    if (
        home.root.is_relative_to(root)
        and try_git(root, "check-ignore", str(home.root), env=env) is None
    ):
        paths.append(f":(exclude,literal){home.root.relative_to(root)}")
    try:
        if repository.git_dir and (repository.git_dir / "index").exists():
            shutil.copy2(repository.git_dir / "index", index)
        settings = ("-c", "core.splitIndex=false", "-c", f"lfs.storage={pool / 'lfs'}")
        git(root, *settings, "add", "--all", "--", *paths, env=env)
        tree = git(root, *settings, "write-tree", env=env)
    finally:
        index.unlink(missing_ok=True)
    if tree == repository.head.tree:
        return repository.head.sha
    parents = [] if repository.head.sha == NO_COMMIT else [repository.head.sha]
    return _commit(root, tree, parents, "Uncommitted changes", env)


def _merge(root: Path, base: str, head: str, env: dict[str, str]) -> str | None:
    common = try_git(root, "merge-base", base, head, env=env)
    if common in (None, head):
        return None
    tree = f"{head}^{{tree}}" if common == base else None
    tree = tree or try_git(root, "merge-tree", "--write-tree", base, head, env=env)
    return tree and _commit(root, tree, [base, head], f"Merge {head} into {base}", env)


def _commit(root: Path, tree: str, parents: list[str], message: str, env: dict[str, str]) -> str:
    options = [option for parent in parents for option in ("-p", parent)]
    return git(root, "commit-tree", "--no-gpg-sign", *options, "-m", message, tree, env=env)
