"""Gives a rerun the checkpoints of the jobs that did not succeed.

They are copied. A program may rewrite a checkpoint in place, so with links or one shared folder
a rerun would change the earlier run's files, and two reruns would spoil each other's.
"""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from roost.errors import RoostError, explain
from roost.executors.base import CHECKPOINT
from roost.sizes import size
from roost.store.files import fresh, list_folder, published_folder, remove_tree, tree_size
from roost.store.home import Home
from roost.store.record import RunRecord
from roost.store.run_folder import job_folder_name
from roost.store.view import RunView


@contextmanager
def inherited_checkpoints(
    home: Home, rerun: RunRecord, say: Callable[[str], None]
) -> Iterator[None]:
    """Copy them into the rerun's scratch folder, and remove them if the body fails."""
    earlier, scratch = (
        Path(RunView.read(home.run(rerun.rerun_of)).record.scratch),
        Path(rerun.scratch),
    )
    jobs = set(list_folder(earlier)) - set(map(job_folder_name, rerun.kept))
    folders = [earlier / job / CHECKPOINT for job in sorted(jobs)]
    if folders := [folder for folder in folders if _has_entries(folder)]:
        total = sum(map(tree_size, folders))
        say(f"Copying the checkpoints of run {rerun.rerun_of} ({size(total)})")
        try:
            with published_folder(scratch) as draft:
                for folder in folders:
                    place = folder.relative_to(earlier)
                    _copy_tree(folder, draft / place, scratch / place)
        except OSError as error:
            problem = f"cannot copy the checkpoints of run {rerun.rerun_of}: {explain(error)}"
            raise RoostError(f"{problem}; without --failed, a rerun starts afresh") from None
    try:
        yield
    except BaseException:
        if folders:
            remove_tree(scratch)
        raise


def _has_entries(folder: Path) -> bool:
    return fresh(folder).is_dir() and not folder.is_symlink() and bool(os.listdir(folder))


def _copy_tree(source: Path, draft: Path, final: Path) -> None:
    """Copy files and symlinks. A link into `source` is made to lead into the `final` folder.

    A prune renames the folder before it deletes any of it, so the copy is whole or fails.
    """
    import shutil

    pending = [Path()]
    while pending:
        inner = pending.pop()
        mode = fresh(source / inner).lstat().st_mode
        if stat.S_ISDIR(mode):
            (draft / inner).mkdir(mode & 0o777 | stat.S_IRWXU, parents=True)
            pending += (inner / name for name in os.listdir(source / inner))
        elif stat.S_ISREG(mode):
            shutil.copy2(source / inner, draft / inner)  # Many programs take the newest file.
        elif stat.S_ISLNK(mode):
            target = (source / inner).readlink()
            is_own = target.is_relative_to(source)
            (draft / inner).symlink_to(final / target.relative_to(source) if is_own else target)
    source.lstat()
