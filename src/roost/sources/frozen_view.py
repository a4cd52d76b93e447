"""Shows Python the user's files as they were when a training was submitted with `--freeze`.

A run has this file as `sitecustomize.py`, beside copies of those files, and puts the folder on
PYTHONPATH. The program still runs in the user's folder, and every path that it sees is the user's,
so data and outputs stay where they are. Only what it imports, opens for reading or looks up comes
from the copies. A file that it writes or removes is an output: the copy goes, for every attempt.

It runs in the user's Python, so it keeps to Python 3.9 and the standard library.
"""

from __future__ import annotations

import _imp
import _io
import builtins
import io
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import update_wrapper
from importlib import machinery, util
from stat import S_ISREG
from types import CodeType

TYPE_CHECKING = False  # Importing `typing` would slow every start.
if TYPE_CHECKING:
    from typing import Any

COPIES = "frozen-files"  # has each file under its absolute path
NAMES = "frozen-names"  # lists the names of those files and their folders, each before a NUL

_HERE = os.path.dirname(__file__)
_SOURCES = (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES)
_EXTENSIONS = (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES)
_BYTECODE = (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES)
_open, _stat, _unlink = open, os.stat, os.unlink
_get_code = machinery.SourceFileLoader.get_code
_names: set[str] = set()


def _counterpart(path: object, dir_fd: int | None = None) -> str:
    """Where the path's copy would be. Most paths are ruled out by name, with no system call."""
    if not isinstance(path, (str, bytes, os.PathLike)):
        return ""
    folder, name = os.path.split(os.fsdecode(path))
    if name not in _names:
        return ""
    if dir_fd is not None:
        folder = os.path.join(f"/proc/self/fd/{dir_fd}", folder)
    with suppress(OSError):  # The working folder may be gone.
        return os.path.join(f"{_HERE}/{COPIES}{os.path.realpath(folder)}", name)
    return ""


def _copy_of(path: object) -> str:
    """The copy of a file, or "" if it has none."""
    copy = _counterpart(path)
    with suppress(OSError):
        return copy if copy and S_ISREG(_stat(copy).st_mode) else ""
    return ""


def _thaw(path: object, dir_fd: int | None = None) -> None:
    """Drop the copy of what the program changes, so that it reads back what it wrote."""
    if (copy := _counterpart(path, dir_fd)) and os.path.lexists(copy):
        inside = [f"{folder}/{name}" for folder, _, names in os.walk(copy) for name in names]
        for file in inside or [copy]:
            with suppress(OSError):  # Another rank may have been first.
                _unlink(file)


def _opening(plain: Any, file: object, mode: str = "r", *more: Any, **options: Any) -> Any:
    if isinstance(mode, str) and mode.strip("rbtU"):
        opened = plain(file, mode, *more, **options)
        _thaw(file)
        return opened
    if copy := _copy_of(file):
        with suppress(FileNotFoundError):
            options_for_copy = {**options, "opener": lambda _, flags: os.open(copy, flags)}
            return plain(file, mode, *more[:5], **options_for_copy)
    return plain(file, mode, *more, **options)


def _looking(plain: Any, path: object, *more: Any, **options: Any) -> Any:
    is_plain = options.get("dir_fd") is None and options.get("follow_symlinks", True)
    return plain((is_plain and _copy_of(path)) or path, *more, **options)


def _removing(plain: Any, path: object, **options: Any) -> None:
    _thaw(path, options.get("dir_fd"))
    plain(path, **options)


def _moving(plain: Any, src: object, dst: object, **options: Any) -> None:
    plain(src, dst, **options)
    _thaw(src, options.get("src_dir_fd"))
    _thaw(dst, options.get("dst_dir_fd"))


class _Wrapped:
    """One of Python's own functions, by way of a wrapper. Like them, it never becomes a method."""

    def __init__(self, plain: Callable[..., object], wrapper: Callable[..., object]) -> None:
        update_wrapper(self, plain)
        self._plain, self._wrapper = plain, wrapper

    def __call__(self, *arguments: object, **options: object) -> object:
        return self._wrapper(self._plain, *arguments, **options)

    def __reduce__(self) -> tuple[object, ...]:
        from pkgutil import resolve_name

        return resolve_name, (f"{'io' if self._plain is _open else 'os'}:{self._plain.__name__}",)


def _wrap(plain: Callable[..., object], wrapper: Callable[..., object]) -> None:
    wrapped = _Wrapped(plain, wrapper)
    # A .pth file may have imported these two, which keep references of their own.
    early = sys.modules.get("tokenize"), getattr(sys.modules.get("pathlib"), "_NormalAccessor", 0)
    for holder in filter(None, (builtins, io, _io, os, *early)):
        for name in [name for name, value in vars(holder).items() if value is plain]:
            setattr(holder, name, wrapped)
    abilities = os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks
    for able in (*abilities, os.supports_effective_ids):
        if plain in able:
            able.add(wrapped)


def _frozen_code(loader: machinery.SourceFileLoader, name: str) -> CodeType | None:
    """A module's code. That of a copy is cached beside the copy, and names the user's file."""
    if not (copy := _copy_of(loader.path)):
        return _get_code(loader, name)
    if code := _get_code(machinery.SourceFileLoader(loader.name, copy), name):
        _imp._fix_co_filename(code, loader.path)  # type: ignore[attr-defined,unused-ignore]
    return code


class _FolderFinder(machinery.FileFinder):
    """Finds the modules that a folder had, and then those that were not frozen."""

    def __init__(self, folder: str, copy: str) -> None:
        super().__init__(folder, _EXTENSIONS, _SOURCES, _BYTECODE)
        self._copies = machinery.FileFinder(copy, _SOURCES)

    def find_spec(self, name: str, target: Any = None) -> machinery.ModuleSpec | None:
        live, frozen = super().find_spec(name, target), self._copies.find_spec(name)
        if not frozen or (live and isinstance(live.loader, machinery.ExtensionFileLoader)):
            return live
        if frozen.origin:
            origin = os.path.join(self.path, os.path.relpath(frozen.origin, self._copies.path))
            return util.spec_from_file_location(name, origin)
        frozen.submodule_search_locations = [os.path.join(self.path, name.rpartition(".")[2])]
        return live or frozen


class _Script(machinery.SourceFileLoader):
    """Runs the FILE of `python FILE`.

    Python reads that file in C, unless a path hook claims it as it would a zip file.
    """

    def find_spec(self, name: str, target: object = None) -> machinery.ModuleSpec | None:
        is_main = name == "__main__"
        return util.spec_from_file_location(name, self.path, loader=self) if is_main else None

    def get_code(self, name: str) -> CodeType:
        return compile("__loader__.run(globals())", "<frozen script>", "exec")

    def run(self, variables: dict[str, object]) -> None:
        del sys.path_importer_cache[self.path]
        is_safe = getattr(sys.flags, "safe_path", False)
        sys.path[:1] = [] if is_safe else [os.path.dirname(os.path.realpath(self.path))]
        loader = machinery.SourceFileLoader("__main__", self.path)
        variables.update(__spec__=None, __package__=None, __cached__=None, __loader__=loader)
        exec(compile(loader.get_data(self.path), self.path, "exec", dont_inherit=True), variables)


def _path_hook(entry: str) -> Any:
    if sys._getframe().f_back is None and _copy_of(entry):  # Only Python's own start has no caller.
        return _Script("__main__", entry)
    if os.path.isdir(copy := f"{_HERE}/{COPIES}{os.path.realpath(entry)}"):
        return _FolderFinder(entry, copy)
    raise ImportError(f"{entry} is not frozen")


def _install() -> None:
    with _open(f"{_HERE}/{NAMES}", "rb") as file:
        _names.update(os.fsdecode(file.read()).split("\0")[:-1])
    _wrap(_open, _opening)
    for wrapper, functions in (
        (_looking, (os.stat, os.access)),
        (_removing, (os.remove, os.unlink)),
        (_moving, (os.rename, os.replace)),
    ):
        for function in functions:
            _wrap(function, wrapper)
    machinery.SourceFileLoader.get_code = _frozen_code  # type: ignore[method-assign,assignment]
    sys.path_hooks.insert(1, _path_hook)  # after that of zip files
    sys.path_importer_cache.clear()
    sys.path[:] = [folder for folder in sys.path if folder != _HERE]
    if (usual := machinery.PathFinder.find_spec(__name__)) and usual.loader:
        usual.loader.exec_module(util.module_from_spec(usual))


if __name__ == "sitecustomize":
    _install()
