"""Freezes the working tree as a commit, in an object store of Roost's own."""

import os
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from roost.errors import RoostError, explain
from roost.sources.git import GitError, create_repository, git, object_format, write_refs
from roost.sources.pool import in_use, reachable
from roost.sources.repository import NO_COMMIT, NO_MAINTENANCE, Repository
from roost.store.files import list_folder, temporary_sibling
from roost.store.record import Snapshot

_USAGE_ERROR = 129  # git's exit code
_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Roost"), ("EMAIL", "roost@localhost"))
}


class Wanted(Struct, frozen=True):
    """What a run needs of its snapshot."""

    ref: str
    base: str | None = None  # the commit that the event compares with, and a pull request merges
    all_files: bool = True  # whether a job checks out the whole tree
    history: bool = False  # whether one may read other commits' files


def freeze(
    pool: Path, repository: Repository, wanted: Wanted, warn: Callable[[str], None]
) -> Snapshot:
    """Commits the working tree, as a pull request's merge if the ref is one and git can make it."""
    try:
        with in_use(pool) as folder:
            return _freeze(pool, folder, repository, wanted, warn)
    except (GitError, OSError) as error:
        cause = explain(error) if isinstance(error, OSError) else error
        kind = "the partial clone " if repository.promisors else ""
        raise RoostError(f"cannot copy {kind}{repository.root} to {pool.parent}: {cause}") from None


def _freeze(
    pool: Path, folder: Path, repository: Repository, wanted: Wanted, warn: Callable[[str], None]
) -> Snapshot:
    if not (pool / "config").exists():
        create_repository(pool, object_format=repository.object_format)
    root, head, ref = repository.root, repository.head.sha, wanted.ref
    is_changed = repository.changes.need_commit or head == NO_COMMIT
    if is_changed and repository.git_dir:
        with suppress(FileNotFoundError):  # First, so that the pool gets all that it names.
            shutil.copy2(repository.git_dir / "index", folder / "index")
    shallow: list[str] = []
    withheld: dict[str, Path] = {}
    if repository.common_dir:
        secrets = _secret_objects(repository)
        withheld = _mirror_objects(repository.common_dir / "objects", pool / "objects", secrets)
        with suppress(FileNotFoundError):
            shallow = (repository.common_dir / "shallow").read_text().split()
    # Git reads the user's repository, for its settings and ignore rules, but writes only here.
    env = {**_IDENTITY, "GIT_OBJECT_DIRECTORY": str(pool / "objects")}
    if not repository.git_dir:
        env |= {"GIT_DIR": str(pool), "GIT_WORK_TREE": str(root)}

    def snapshot_of(commit: str) -> Snapshot:
        refs = _refs_on_forge(repository) | {ref: commit}
        if ref.startswith("refs/pull/"):
            refs[ref.removesuffix("merge") + "head"] = head
            if repository.branch_tip(repository.branch) != wanted.base:
                refs[f"refs/heads/{repository.branch}"] = head
        return Snapshot(str(pool / "objects"), commit, head, refs, tuple(shallow), str(root))

    if is_changed:
        tree = _write_tree(pool, folder, repository, env, warn)
        if tree != repository.head.tree:
            parents = [] if head == NO_COMMIT else [head]
            head = _commit(root, tree, parents, "Uncommitted changes", env)
    if withheld:  # The same content may be in a commit, or in another file.
        for sha in reachable(pool, [snapshot_of(head)]) & withheld.keys():
            _link_or_copy(withheld[sha], pool / "objects" / sha[:2] / sha[2:])
    base = wanted.base if ref.startswith("refs/pull/") else None
    snapshot = snapshot_of(_merge(root, base, head, env, warn) if base else head)
    if repository.promisors:
        _complete(repository, snapshot, wanted, env, warn)
    return snapshot


def _write_tree(
    pool: Path,
    folder: Path,
    repository: Repository,
    env: dict[str, str],
    warn: Callable[[str], None],
) -> str:
    """Stores the working tree. It goes through `folder`, so that Ctrl-C or a full disk frees it."""
    from roost.sources.working_tree import TreeWriter

    drafts = folder / "objects"
    alternates = drafts / "info/alternates"
    alternates.parent.mkdir(parents=True)
    alternates.write_text("../../objects\n")
    env = env | {"GIT_OBJECT_DIRECTORY": str(drafts)}
    tree = TreeWriter(repository, pool, folder, env, warn).write()
    alternates.unlink()
    _mirror_objects(drafts, pool / "objects", ())
    return tree


def publish(snapshot: Snapshot, default_branch: str, git_dir: Path) -> None:
    """Makes a bare repository that jobs can fetch from, and push to without harm."""
    create_repository(git_dir, snapshot.objects, object_format=object_format(snapshot.commit))
    write_refs(git_dir, snapshot.refs, list(snapshot.shallow))
    (git_dir / "HEAD").write_text(f"ref: refs/heads/{default_branch}\n", "utf-8")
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


def _secret_objects(repository: Repository) -> set[str]:
    """The ids under which a `git add`, even one that was undone, has stored the secret files."""
    changes = repository.changes
    staged = {change.staged_object for change in changes.secret}
    return staged | set(map(repository.object_id, changes.secret_files))


def _mirror_objects(source: Path, target: Path, secrets: Collection[str]) -> dict[str, Path]:
    """Links or copies what is new, so that a run outlives a rebase, a gc or the checkout itself.

    Returns the files of the `secrets` that it has passed over.
    """
    withheld: dict[str, Path] = {}
    with suppress(FileNotFoundError):
        for line in os.fsdecode((source / "info/alternates").read_bytes()).splitlines():
            if line and not line.startswith("#"):
                withheld |= _mirror_objects(source / line, target, secrets)
    # Packs come last, since a gc that runs meanwhile moves loose objects into them.
    for folder in sorted(os.listdir(source)):
        if len(folder) != 2 and folder != "pack":
            continue
        (target / folder).mkdir(exist_ok=True)
        fresh = set(list_folder(source / folder)) - set(os.listdir(target / folder))
        # A pack must be in place before its index announces it.
        for name in sorted(fresh, key=lambda name: name.endswith(".idx")):
            if folder + name in secrets:
                withheld[folder + name] = source / folder / name
            elif name.isalnum() or name.endswith((".pack", ".idx")):  # no temporary files
                _link_or_copy(source / folder / name, target / folder / name)
    return withheld


def _link_or_copy(source: Path, target: Path) -> None:
    with suppress(FileNotFoundError):
        try:
            os.link(source, target)
        except FileExistsError:
            pass
        except OSError:
            draft = temporary_sibling(target)
            try:
                shutil.copyfile(source, draft)
                draft.rename(target)
            finally:
                draft.unlink(missing_ok=True)


def _complete(
    repository: Repository,
    snapshot: Snapshot,
    wanted: Wanted,
    env: dict[str, str],
    warn: Callable[[str], None],
) -> None:
    """Adds what jobs need and a partial clone lacks. Only what they are sure to need is a must."""
    from roost.sources.partial_clones import fetch_missing

    tips = {snapshot.commit, snapshot.head}
    failure = fetch_missing(repository, tips, False, env, warn)
    if failure and wanted.all_files:
        raise RoostError(
            f"{failure}; run again when that remote can be reached, or in a full clone"
        )
    if wanted.history and not failure:
        failure = fetch_missing(repository, {*tips, *snapshot.refs.values()}, True, env, warn)
    if failure:
        warn(f"{failure}; a step that reads one will fail")


def _merge(
    root: Path, base: str, head: str, env: dict[str, str], warn: Callable[[str], None]
) -> str:
    """The merge commit. It is `head` if there is nothing to merge, or no way to."""
    try:
        common = git(root, "merge-base", base, head, env=env)
        if common == head:
            return head
        tree = f"{head}^{{tree}}"
        if common != base:
            tree = git(root, *NO_MAINTENANCE, "merge-tree", "--write-tree", base, head, env=env)
    except GitError as error:
        if error.code not in (1, _USAGE_ERROR):
            raise
        reason = (
            "does not merge cleanly into" if error.code == 1 else "needs git 2.38 to merge into"
        )
        warn(f"the branch {reason} its base, so jobs get the branch as it is")
        return head
    return _commit(root, tree, [base, head], f"Merge {head} into {base}", env)


def _commit(root: Path, tree: str, parents: list[str], message: str, env: dict[str, str]) -> str:
    options = [option for parent in parents for option in ("-p", parent)]
    return git(root, "commit-tree", "--no-gpg-sign", *options, "-m", message, tree, env=env)
