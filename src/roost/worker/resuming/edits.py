"""Brings the edits of the working tree into the checkouts of a kept workspace."""

import glob
import hashlib
import json
import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from roost.errors import RoostError
from roost.sources.git import GitError, RunningGit, object_format
from roost.sources.origin import HELPER_FOLDER
from roost.store.files import refresh_tree, remove_tree
from roost.store.record import Snapshot
from roost.worker.actions.builtins.checkout_folder import NO_HOOKS, PLAIN
from roost.worker.resuming.state import JobState
from roost.worker.runtime.traces import Checkout
from roost.worker.spec import JobSpec

_SUBMODULE = "160000"
_LARGE_FILE = b"version https://git-lfs"


def bring_in_edits(spec: JobSpec, state: JobState, snapshot: Snapshot) -> list[str]:
    """Updates the checkouts and `state.edits`. Returns any faults, which their steps note too."""
    faults = []
    for step in state.steps:
        for checkout in step.checkouts:
            commit = snapshot.head if checkout.is_head else snapshot.commit
            if commit == checkout.commit:
                continue
            remove_tree(spec.folders.actions / "_self")  # the copy that `uses: $/path` runs
            try:
                _update(spec, checkout, commit, snapshot.objects, state.edits)
            except (RoostError, OSError) as error:
                step.doubt = f"the edits could not be applied to the checkout: {error}"
                faults.append(step.doubt)
    return faults


def _update(
    spec: JobSpec, checkout: Checkout, commit: str, objects: str, edits: dict[str, int]
) -> None:
    folder, old = spec.folders.root / checkout.folder, checkout.commit
    if not (folder / ".git").is_dir() or _git(folder, "rev-parse", "HEAD").strip() != old:
        raise RoostError("a later step has moved it")
    try:
        _copy_objects(folder, old, commit, objects)
    except GitError:  # A node may remember that an object was missing.
        refresh_tree(Path(objects))
        _copy_objects(folder, old, commit, objects)
    listing = _git(folder, "diff-tree", "-r", "-z", "--no-renames", old, commit).split("\0")
    changes = {
        path: about.split() for about, path in zip(listing[::2], listing[1::2], strict=False)
    }
    for path, (old_mode, new_mode, blob, *_) in changes.items():
        if _SUBMODULE in (old_mode.lstrip(":"), new_mode):
            raise RoostError(f"{path} is a submodule")
        name = os.path.relpath(folder / path, spec.folders.workspace)
        edits[name] = edits.get(name) or _time_if_changed(folder / path, blob)
    # With two trees, --reset overwrites the files that differ between them, and no others.
    _git(folder, "read-tree", "--reset", "-u", old, commit)
    _git(folder, "update-ref", "HEAD", commit)
    checkout.commit = commit
    for path in changes:
        _forget_bytecode(folder / path)
    if (folder / ".git/lfs").is_dir():
        for path in (path for path in changes if _is_pointer(folder / path)):
            raise RoostError(f"{path} is in Git LFS")


def _copy_objects(folder: Path, old: str, commit: str, objects: str) -> None:
    """Gives the checkout the commit, with as little history as the old one has."""
    shallow = folder / ".git/shallow"
    if shallow.exists() and old in (listed := shallow.read_text().split()) and commit not in listed:
        shallow.write_text("".join(f"{sha}\n" for sha in (*listed, commit)))
    borrowing = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": json.dumps(objects, ensure_ascii=False)}
    command = ("pack-objects", "--quiet", "--revs", "--window=0", ".git/objects/pack/pack")
    wanted = f"{commit}\n^{old}\n^{old}^{{tree}}\n"
    RunningGit(folder, *command, env=PLAIN | borrowing).output(wanted)


def _git(folder: Path, *arguments: str) -> str:
    return os.fsdecode(RunningGit(folder, *NO_HOOKS, *arguments, env=PLAIN).output_bytes())


def _time_if_changed(file: Path, blob: str) -> int:
    """When the job wrote the file, if it is not what was checked out; otherwise 0."""
    with suppress(OSError):
        if stat.S_ISREG((about := file.lstat()).st_mode):
            header = hashlib.new(object_format(blob), b"blob %d\0" % about.st_size)
            with open(file, "rb") as content:
                if hashlib.file_digest(content, lambda: header).hexdigest() != blob:
                    return about.st_mtime_ns
    return 0


def _forget_bytecode(file: Path) -> None:
    """Python misses an edit that keeps a file's size and comes within the same second."""
    if file.suffix == ".py":
        for compiled in file.parent.glob(f"__pycache__/{glob.escape(file.stem)}.*.pyc"):
            compiled.unlink(missing_ok=True)


def _is_pointer(file: Path) -> bool:
    with suppress(OSError), open(file, "rb") as content:
        return content.read(len(_LARGE_FILE)) == _LARGE_FILE
    return False


def point_at_run(spec: JobSpec, state: JobState) -> None:
    """Has the checkouts' `origin` served from this run's snapshot, and not from an earlier one."""
    earlier = re.compile("|".join(f"/runs/{run}/source.git" for run in spec.resumes).encode())
    for checkout in (checkout for step in state.steps for checkout in step.checkouts):
        with suppress(OSError):
            config = spec.folders.root / checkout.folder / ".git" / HELPER_FOLDER / "config"
            own = f"/runs/{spec.run_id}/source.git".encode()
            config.write_bytes(earlier.sub(own, config.read_bytes()))
