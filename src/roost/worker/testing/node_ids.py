"""Gives a Python test one id, whether a report or a log names it: what pytest would take for it.

A report has the module with dots, from pytest's root folder. A log has a path from the folder in
which pytest was started. Both become the path from the top of the checkout.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

_MOST_PARTS = 40  # of a dotted name that could be a path


class PythonFiles:
    """The workspace's Python files."""

    def __init__(self, files: Iterable[str], tops: Sequence[str]) -> None:
        """An id starts at the first of `tops` that has its file. All are paths on the host."""
        self._tops = tops
        self._by_name: defaultdict[str, list[str]] = defaultdict(list)
        for file in files:
            self._by_name[file[:-3].rpartition("/")[2].rpartition(".")[2]].append(file)

    def find(self, module: str, near: Sequence[str]) -> str | None:
        """The file that a dotted name means. Of several, it is the one that `near` leads to."""
        ending = f".{module}.py"
        named = self._by_name.get(module.rpartition(".")[2], ())
        found = [file for file in named if file.replace("/", ".").endswith(ending)]
        starts = {file[: -len(ending)]: file for file in found if file[-len(ending)] == "/"}
        likely = [starts[folder] for folder in near if folder in starts]
        if not (likely or len(starts) == 1):
            return None
        file = likely[0] if likely else next(iter(starts.values()))
        top = next((top for top in self._tops if file.startswith(f"{top}/")), "")
        return os.fsencode(file.removeprefix(f"{top}/")).decode(errors="replace")


class NodeIds:
    """Makes ids for the tests of one report or log. `near` are the likely root folders."""

    def __init__(self, files: PythonFiles, near: Sequence[str]) -> None:
        self._files, self._near = files, near
        self._paths: dict[str, str] = {}
        self._classes: dict[tuple[str, bool], str | None] = {}

    def of_printed(self, id: str) -> str:
        """For an id that pytest has printed."""
        path, colons, rest = id.partition("::")
        if path not in self._paths:
            module = re.sub(r"^(\.\.?/)+", "", path).removesuffix(".py").replace("/", ".")
            found = self._files.find(module, self._near) if path.endswith(".py") else None
            self._paths[path] = found or path
        return self._paths[path] + colons + rest

    def of_class(self, dotted: str, is_pytest: bool) -> str | None:
        """The start of the ids of a report's `classname`. None if that is not Python's."""
        if (key := (dotted, is_pytest)) not in self._classes:
            self._classes[key] = self._split(dotted.split("."), is_pytest)
        return self._classes[key]

    def _split(self, parts: list[str], is_pytest: bool) -> str | None:
        if len(parts) > _MOST_PARTS:
            return None
        for end in range(len(parts), 0, -1):
            may_be_python = is_pytest or "test" in parts[end - 1].lower()
            if may_be_python and (file := self._files.find(".".join(parts[:end]), self._near)):
                return "::".join([file, *parts[end:]])
        if not is_pytest:
            return None
        # The file is gone or out of sight. A class is then told from a module by its capital.
        end = len(parts)
        while end > 1 and parts[end - 1][:1].isupper():
            end -= 1
        path = "/".join(parts[:end])
        is_other_file = end > 1 and parts[end - 1] in ("md", "rst", "txt", "ipynb", "yml", "yaml")
        file = ".".join(path.rsplit("/", 1)) if is_other_file else f"{path}.py"
        return "::".join([file, *parts[end:]])
