"""All that `roost train` writes. The job's worker reads it, and masks it before storing it."""

import os
import sys
from collections import defaultdict, deque
from collections.abc import Iterable

_TAIL = 30
_LONGEST_LINE = 1 << 20


def say(*lines: str) -> None:
    _print("".join(f"{line}\n" for line in lines))


def _print(text: str) -> None:
    sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    sys.stdout.buffer.flush()


def quote(text: str) -> None:
    """Show text behind a margin, which also keeps it from being read as a workflow command."""
    say(*(f"  | {line}" for line in text.splitlines()))


def command(name: str, text: str) -> None:
    say(f"::{name}::" + text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))


def set_outputs(outputs: dict[str, str]) -> None:
    lines = (f"{name}={' '.join(value.split())}" for name, value in outputs.items())
    _append("GITHUB_OUTPUT", lines)


def summarise(text: str, title: str = "") -> None:
    """Add text to the step's summary, in a fence that shows it as it is."""
    fence = "```"
    while fence in text:
        fence += "`"
    heading = [f"### {title}"] if title else []
    _append("GITHUB_STEP_SUMMARY", [*heading, f"{fence}text", text.rstrip(), fence, ""])


def _append(variable: str, lines: Iterable[str]) -> None:
    if path := os.environ.get(variable):
        with open(path, "a", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines(f"{line}\n" for line in lines)


class Lines:
    """Whole lines from a stream of bytes, so that no character or secret is cut in two."""

    def __init__(self) -> None:
        self._pending = b""

    def feed(self, data: bytes) -> list[str]:
        return [line.rstrip("\r\n") for line in self.feed_with_ends(data)]

    def feed_with_ends(self, data: bytes) -> list[str]:
        """Each line ends in LF, or in CR if it is an update of a progress bar."""
        data = self._pending + data
        # A final CR may yet be half of CR LF.
        cut = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        if len(data) - cut > _LONGEST_LINE:
            data += b"\n"
            cut = len(data)
        self._pending = data[cut:]
        lines = data[:cut].replace(b"\r\n", b"\n").splitlines(keepends=True)
        return [line.decode(errors="replace") for line in lines]

    def finish(self) -> list[str]:
        return [] if self.is_empty else self.feed(b"\n")

    @property
    def is_empty(self) -> bool:
        return not self._pending


class RankLogs:
    """Stores each rank's output, and shows rank 0's."""

    def __init__(self) -> None:
        self._streams: defaultdict[int, Lines] = defaultdict(Lines)
        self._tails: defaultdict[int, deque[str]] = defaultdict(lambda: deque(maxlen=_TAIL))

    def feed(self, rank: int, data: bytes) -> list[str]:
        """Returns the lines that the data has ended, which include each update of a bar."""
        return self._write(rank, self._streams[rank].feed_with_ends(data))

    def finish(self, rank: int) -> list[str]:
        return [] if self._streams[rank].is_empty else self.feed(rank, b"\n")

    def tail(self, rank: int) -> str:
        return "\n".join(line.rstrip("\r\n") for line in self._tails[rank])

    def note(self, rank: int, text: str) -> None:
        command(f"roost-log name=rank-{rank}", text)

    def _write(self, rank: int, lines: list[str]) -> list[str]:
        masks = [line for line in lines if line.lstrip().startswith("::add-mask::")]
        if masks:
            _print("".join(masks))
            lines = [line for line in lines if line not in masks]
        tail = self._tails[rank]
        for line in lines:
            if not (tail and tail[-1].endswith("\r")):
                tail.append(line)
            else:  # An update replaces the last, unless it is empty.
                tail[-1] = line if line[:-1] else tail[-1][:-1] + line
        if text := "".join(lines):
            self.note(rank, text[:-1].rstrip("\r") if text.endswith("\n") else text)
            if rank == 0:
                _print(text)
        return [line.rstrip("\r\n") for line in lines]
