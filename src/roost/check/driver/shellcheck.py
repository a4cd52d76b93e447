"""Runs shellcheck over many scripts at once."""

import os
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from threading import Timer

import msgspec

from roost.check.driver import cache
from roost.check.driver.file_tracker import FileTracker, digest
from roost.check.driver.pool import usable_cores
from roost.check.engine.shellcheck import EXCLUDED, Comment

_MOST_CACHED = 5000
_MOST_CORES = 8
_MOST_PER_PROCESS = 2000
_CHARACTERS_WORTH_A_PROCESS = 2000
_LIMIT_SECONDS = 120


class _Output(msgspec.Struct):
    comments: list[Comment]


def find_shellcheck(tracker: FileTracker) -> str | None:
    for folder in filter(os.path.isabs, os.get_exec_path()):
        path = os.path.join(folder, "shellcheck")
        if tracker.stamp(path) and os.path.isfile(path) and os.access(path, os.X_OK):
            return path
    return None


class Shellcheck(ExitStack):
    """A batch of shellcheck processes, started at once. Leaving the `with` block kills them."""

    def __init__(self, program: str, scripts: list[str], cache_key: str | None) -> None:
        super().__init__()
        self.failure = ""
        self._program = program
        self._cache_name = cache_key and "shell-" + digest(ascii([cache_key, EXCLUDED]).encode())
        self._known: dict[str, list[Comment]] = {}
        with suppress(msgspec.DecodeError):
            stored = cache.load(self._cache_name) if self._cache_name else b""
            self._known = msgspec.json.decode(stored, type=dict[str, list[Comment]])
        self._pending = {key: s for s in scripts if (key := _key(s)) not in self._known}
        self._running: list[tuple[subprocess.Popen[bytes], list[str], str]] = []
        try:
            self._start()
        except OSError as error:
            self.failure = error.strerror or str(error)

    def _start(self) -> None:
        if not self._pending:
            return
        folder = self.enter_context(tempfile.TemporaryDirectory(prefix="roost-check-"))
        for key, script in self._pending.items():
            with open(os.path.join(folder, key), "wb") as file:
                file.write(_encode(script))
        longest_first = sorted(self._pending, key=lambda key: -len(self._pending[key]))
        worthwhile = 1 + sum(map(len, self._pending.values())) // _CHARACTERS_WORTH_A_PROCESS
        count = max(
            min(usable_cores(), _MOST_CORES, worthwhile, len(longest_first)),
            1 + len(longest_first) // _MOST_PER_PROCESS,
        )
        options = ["--norc", "--format=json1", f"--exclude={','.join(map(str, EXCLUDED))}"]
        env = {name: value for name, value in os.environ.items() if name != "SHELLCHECK_OPTS"}
        for number in range(count):
            batch, result = longest_first[number::count], os.path.join(folder, f"{number}.json")
            with open(result, "wb") as out:
                process = subprocess.Popen(
                    [self._program, *options, *batch],
                    cwd=folder,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=out,
                    stderr=subprocess.DEVNULL,
                )
            self.callback(process.wait)
            self.callback(process.kill)
            self._running.append((process, batch, result))

    def wait(self) -> None:
        for process, batch, result in self._running:
            try:
                _wait(process)
                with open(result, "rb") as file:
                    comments = msgspec.json.decode(file.read(), type=_Output).comments
            except (OSError, msgspec.DecodeError):
                self.failure = f"it ended with status {process.returncode} and no report"
                continue
            self._known |= {key: [] for key in batch}
            for comment in comments:
                self._known.get(comment.file, []).append(comment)
        if self._cache_name and self._running:
            newest = dict(list(self._known.items())[-_MOST_CACHED:])
            cache.store(self._cache_name, msgspec.json.encode(newest))

    def comments(self, script: str) -> list[Comment]:
        return self._known.get(_key(script), [])


def _wait(process: "subprocess.Popen[bytes]") -> None:
    # Popen.wait polls when it is given a timeout, which would add up to 50 ms.
    timer = Timer(_LIMIT_SECONDS, process.kill)
    timer.start()
    try:
        process.wait()
    finally:
        timer.cancel()


def _encode(script: str) -> bytes:
    return script.encode(errors="replace")


def _key(script: str) -> str:
    return digest(_encode(script))
