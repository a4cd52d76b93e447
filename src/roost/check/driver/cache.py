"""Caches whole reports, with the files that each rests on. Losing any of it costs only time."""

import json
import os
import sys
from contextlib import suppress

import roost
from roost.check.driver.file_tracker import FileTracker, digest, is_unchanged
from roost.user import roost_home

_MOST_FILES = 200
_VARIABLES = ("HOME", "PATH", "ROOST_ACTIONS_URL", "ROOST_CONFIG", "XDG_CONFIG_HOME")

Output = tuple[str, str, int]  # standard output, standard error, exit code


def cache_folder() -> str:
    return os.path.join(roost_home(), "cache", "check")


def load_report(options: object) -> Output | None:
    with suppress(ValueError, TypeError, AttributeError):
        seen, out, err, code = json.loads(load(_name(options)))
        if isinstance(out, str) and isinstance(err, str) and code in (0, 1) and is_unchanged(seen):
            return out, err, code
    return None


def store_report(options: object, tracker: FileTracker, output: Output) -> None:
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "roost" and module.__file__:
            tracker.stamp(module.__file__)
    store(_name(options), json.dumps([tracker.seen, *output]).encode())


def _name(options: object) -> str:
    environment = [os.getcwd(), roost.__file__, roost.__version__, *map(os.environ.get, _VARIABLES)]
    return "report-" + digest(ascii([options, environment]).encode())


def load(name: str) -> bytes:
    try:
        with open(os.path.join(cache_folder(), name), "rb") as file:
            return file.read()
    except OSError:
        return b""


def store(name: str, content: bytes) -> None:
    # Not at the top: loading a report is quicker without them.
    from pathlib import Path

    from roost.store.files import write_whole

    folder = Path(cache_folder())
    with suppress(OSError):
        folder.parents[1].mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, parents=True, exist_ok=True)
        write_whole(folder / name, content)
        with os.scandir(folder) as listing:
            entries = list(listing)
        if len(entries) > _MOST_FILES:
            for entry in sorted(entries, key=lambda e: e.stat().st_mtime)[: _MOST_FILES // 2]:
                os.unlink(entry.path)
