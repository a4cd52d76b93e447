"""The copies of the repository's packages that steps have installed, and which edits they miss."""

import json
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path, PurePosixPath

import msgspec
from msgspec import Struct

from roost.errors import RoostError
from roost.executors.host.executor import HostExecutor
from roost.store.files import remove_tree
from roost.worker.resuming import installed
from roost.worker.resuming.named_files import COMPILED_SUFFIXES
from roost.worker.runtime.step_process import StepProcess

_BUILD_FILES = "pyproject.toml setup.py setup.cfg MANIFEST.in CMakeLists.txt meson.build Cargo.toml"
# Projects often install these by accident, and use them from the checkout all the same.
_BESIDE_THE_PACKAGE = {"test", "tests", "docs", "examples", "benchmarks", ".github"}


class Package(Struct, frozen=True):
    """A wheel, or a package that was installed from a local folder or file."""

    info: str  # the wheel, or the folder of the package's metadata
    times: list[int]  # at which it may have been made, in nanoseconds; the likeliest first
    names: list[str]  # of its top modules and packages, and its scripts
    project: str = ""  # the folder that it was installed from, as the job sees it
    is_editable: bool = False
    is_compiled: bool = False


class InstalledPackages:
    """Those of a job's folder, and of its container. `process` runs in that."""

    def __init__(self, process: StepProcess) -> None:
        self._process, self._job = process, process.job
        folders = self._job.spec.folders
        own = [folders.work, folders.home, *folders.root.glob("python*")]
        self._in_folder = msgspec.convert(installed.find(list(map(str, own))), list[Package])
        self._in_container: list[Package] = []
        if not isinstance(self._job.executor, HostExecutor):
            output = self._job.temporary_name("packages.json")
            with suppress(RoostError):  # An image without Python has no packages of its own.
                self._run_in_container("find", output)
                listing = json.loads(Path(process.host_path(output)).read_bytes())
                self._in_container = msgspec.convert(listing, list[Package])

    def missing(self, edits: Collection[str]) -> Iterator[tuple[Package, str]]:
        """Each package that lacks one of the edits, with that edit's path from the workspace."""
        for package in (*self._in_folder, *self._in_container):
            if edit := next(self._edits_of(package, edits), ""):
                yield package, edit

    def remove(self, package: Package) -> None:
        """Sees that the next installation builds and copies it anew."""
        if package in self._in_folder:
            installed.remove(package.info)
        else:
            self._run_in_container("remove", package.info)
        with suppress(RoostError, OSError):
            project = self._job.locate(package.project or ".")
            if any(project.glob("build/bdist.*")):  # setuptools keeps deleted modules there.
                for folder in project.glob("build/lib*"):
                    remove_tree(folder)
            os.utime(project / "pyproject.toml")  # uv's cache goes by this time.

    def _edits_of(self, package: Package, edits: Collection[str]) -> Iterator[str]:
        project = PurePosixPath(package.project or self._job.workspace)
        names = set(package.names) - _BESIDE_THE_PACKAGE
        is_renamed = package.project and not self._has_any(project, names)
        for edit in edits:
            if not (path := PurePosixPath(self._job.workspace, edit)).is_relative_to(project):
                continue
            inner = path.relative_to(project)
            parts = list(takewhile(lambda part: part not in _BESIDE_THE_PACKAGE, inner.parts))
            is_beside = len(parts) < len(inner.parts)
            is_copied = not names.isdisjoint(parts) or (is_renamed and not is_beside)
            is_built_in = inner.suffix in COMPILED_SUFFIXES and not is_beside
            if package.is_editable:  # Its compiled modules are in the checkout, and not listed.
                is_copied = is_built_in
            is_recipe = package.project and str(inner) in _BUILD_FILES.split()
            if is_copied or is_recipe or (is_built_in and package.is_compiled):
                yield edit

    def _has_any(self, project: PurePosixPath, names: Collection[str]) -> bool:
        """Whether the project has its modules under their installed names, as nearly all do."""
        with suppress(RoostError, OSError):
            top = self._job.locate(str(project))
            folders = [top, *top.iterdir()]
            return any(os.path.exists(folder / name) for folder in folders for name in names)
        return True

    def _run_in_container(self, *arguments: str) -> None:
        script = os.path.realpath(installed.__file__)  # The container has Roost at the same path.
        self._process.run(["python3", "-I", "-S", script, *arguments], "/")
