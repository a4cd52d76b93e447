"""All that `roost train` writes. The job's worker reads it, and masks it before storing it."""

import os
import sys
from collections import defaultdict, deque
from collections.abc import Iterable

_TAIL = 30
_LONGEST_LINE = 1 << 20


def say(*lines: str) -> None:
    data = "".join(f"{line}\n" for line in lines).encode(errors="backslashreplace")
    sys.stdout.buffer.write(data)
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
        data = self._pending + data
        # A progress bar ends its lines with CR alone. A final one may yet be half of CR LF.
        cut = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        if len(data) - cut > _LONGEST_LINE:
            cut = len(data)
        self._pending = data[cut:]
        return [line.decode(errors="replace") for line in data[:cut].splitlines()]

    def finish(self) -> list[str]:
        return self.feed(b"\n") if self._pending else []


class RankLogs:
    """Stores each rank's output, and shows rank 0's."""

    def __init__(self) -> None:
        self._streams: defaultdict[int, Lines] = defaultdict(Lines)
        self._tails: defaultdict[int, deque[str]] = defaultdict(lambda: deque(maxlen=_TAIL))

    def feed(self, rank: int, data: bytes) -> list[str]:
        return self._write(rank, self._streams[rank].feed(data))

    def finish(self, rank: int) -> list[str]:
        return self._write(rank, self._streams[rank].finish())

    def tail(self, rank: int) -> str:
        return "\n".join(self._tails[rank])

    def note(self, rank: int, text: str) -> None:
        command(f"roost-log name=rank-{rank}", text)

    def _write(self, rank: int, lines: list[str]) -> list[str]:
        masks = [line for line in lines if line.lstrip().startswith("::add-mask::")]
        if masks:
            say(*masks)
            lines = [line for line in lines if line not in masks]
        if lines:
            self._tails[rank].extend(lines)
            self.note(rank, "\n".join(lines))
            if rank == 0:
                say(*lines)
        return lines
