"""The results of one attempt's tests. All text in them is already masked.

`tests.json` has the little that a look across runs needs. `tests.json.gz` has every test, and is
opened only to learn whether one has passed.
"""

import zlib
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct

from roost.store.files import fresh, write_whole
from roost.store.run_folder import AttemptFolder

SLOWEST_KEPT = 100
_GZIP = 31  # zlib's `wbits` for that format
_Part = TypeVar("_Part", bound=Struct)


class Session(Struct, frozen=True):
    """One call of pytest that left only a log, which counts the passes and does not name them."""

    ran: int  # how many tests passed or failed
    is_whole: bool  # It ran all its tests, and named every failure.
    failed: tuple[str, ...] = ()

    def ran_all_of(self, other: "Session") -> bool:
        """Whether it ran every test that another call of the same command did."""
        return self.is_whole and (
            self.ran == other.ran if other.is_whole else self.ran >= other.ran
        )


class Results(Struct, omit_defaults=True):
    """The failures of an attempt's tests, and its slowest ones."""

    failed: dict[str, str] = {}  # messages, by id
    unsteady: set[str] = set()  # These both failed and passed within the attempt.
    slowest: dict[str, float] = {}
    sessions: dict[str, Session] = {}  # by step, and place in it
    trees: list[str] = []  # that the job checked out of its own repository
    is_cut_short: bool = False  # A test runner stopped before it had run all its tests.


class Outline(Struct):
    """The part of `Results` that is quick to read, however many tests have failed."""

    trees: list[str] = []
    failed: Raw = Raw()
    unsteady: Raw = Raw()

    @property
    def has_failures(self) -> bool:
        return bool(self.failed or self.unsteady)  # An empty one is not stored.


class Times(Struct, omit_defaults=True):
    """Every test that was named, by result, with its seconds where those are known."""

    passed: dict[str, float | None] = {}
    failed: dict[str, float | None] = {}
    skipped: dict[str, float | None] = {}


class StoredResults:
    """An attempt's two files. A missing or damaged one is empty."""

    def __init__(self, folder: AttemptFolder) -> None:
        self._folder = folder.path

    @cached_property
    def outline(self) -> Outline | None:
        """None if the attempt has no results."""
        return self._read(Outline)

    @cached_property
    def results(self) -> Results:
        return self._read(Results) or Results()

    def read_times(self) -> Times:
        with suppress(OSError, zlib.error, msgspec.DecodeError, UnicodeError):
            content = zlib.decompress(self._file("tests.json.gz").read_bytes(), _GZIP)
            return msgspec.json.decode(content, type=Times)
        return Times()

    def write(self, results: Results, times: Times) -> None:
        packed = zlib.compress(msgspec.json.encode(times), 1, _GZIP)
        write_whole(self._file("tests.json.gz"), packed)
        write_whole(self._file("tests.json"), msgspec.json.encode(results))

    def passes_among(self, tests: set[str], failing: list[Results]) -> set[str]:
        """Those of the tests that passed here. `failing` are the same tree's results with them."""
        own = self.results
        found, rest = tests & own.unsteady, tests - own.failed.keys()
        for results in failing if rest else ():
            for place, session in results.sessions.items():
                if place in own.sessions and own.sessions[place].ran_all_of(session):
                    found |= rest.intersection(session.failed)
        rest -= found
        if not (rest and (passed := self.read_times().passed)):
            return found
        found |= passed.keys() & rest
        # A file that cannot be imported fails under its own name.
        if files := {test for test in rest if test.endswith(".py")}:
            found |= files.intersection(test.partition("::")[0] for test in passed)
        return found

    def _read(self, kind: type[_Part]) -> _Part | None:
        with suppress(OSError, msgspec.DecodeError, UnicodeError):
            return msgspec.json.decode(self._file("tests.json").read_bytes(), type=kind)
        return None

    def _file(self, name: str) -> Path:
        return fresh(self._folder / name)
