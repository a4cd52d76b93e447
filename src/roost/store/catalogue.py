"""A line for each ended run, in one file, so that a search need not open every run's folder.

It is only a cache. Whoever looks at a run that it lacks adds the line, so a line that is torn, or
lost between two hosts, costs one more look.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from typing import Generic, Protocol, TypeVar, cast

import msgspec

from roost.errors import RoostError
from roost.store.files import write_whole
from roost.store.home import Home
from roost.store.json_lines import Appender, Follower
from roost.store.run_folder import RunFolder


class _AboutARun(Protocol):
    """A line of a catalogue."""

    @property
    def id(self) -> str:
        """The id of the run that the line is about."""


_Line = TypeVar("_Line", bound=_AboutARun)


class Catalogue(Generic[_Line]):
    """One such file, with lines of one kind."""

    def __init__(self, home: Home, name: str, kind: type[_Line]) -> None:
        self._home = home
        self._file = home.root / "catalogues" / f"{name}.jsonl"
        self._decoder = msgspec.json.Decoder(kind)

    def add(self, line: _Line) -> None:
        with suppress(OSError):
            self._file.parent.mkdir(exist_ok=True)
            with closing(Appender(self._file)) as file:
                file.append(cast(msgspec.Struct, line))

    def lines(self, read: Callable[[RunFolder], tuple[_Line, bool]]) -> Iterator[_Line]:
        """A line for each stored run that can be opened, newest first.

        `read` makes one that the file lacks, and says whether that is final.
        """
        ids = self._home.run_ids()
        known = {line.id: line for line in self.read(ids)}
        for run_id in ids:
            if (line := known.get(run_id)) is None:
                try:
                    line, is_final = read(self._home.run(run_id))
                except (RoostError, OSError):  # damaged, or just pruned
                    continue
                if is_final:
                    self.add(line)
            yield line

    def read(self, stored: Collection[str]) -> list[_Line]:
        """The lines. The file is written afresh once it is damaged, or a fifth of it is stale."""
        try:
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                lines = self._decoder.decode_lines(self._file.read_bytes())
                if len(lines) <= 1.25 * len(stored):
                    return lines
            readable = {
                line.id: line for line in Follower[_Line](self._file, self._decoder.type).read()
            }
        except OSError:
            return []
        lines = [readable[run_id] for run_id in stored if run_id in readable]
        with suppress(OSError):
            write_whole(self._file, msgspec.json.Encoder().encode_lines(lines))
        return lines
