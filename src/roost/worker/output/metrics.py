"""Picks lines such as `metric: val_loss=0.31` out of a job's output, and stores the last values."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from threading import Lock, Timer

from roost.ansi import printable
from roost.store.metrics import Metric, MetricsFile
from roost.worker.output.masking import Masker

MAX_METRICS = 100
MAX_NAME_CHARACTERS = 100
MAX_LINE_BYTES = 16 * 1024
_SECONDS_BETWEEN_WRITES = 1.0
_CANDIDATE = re.compile(rb"etric(?:\x1b\[[0-9;]*m)*:")
# It may follow a logger's prefix or a progress bar, but is no word in a sentence or in quoted code.
_MARKER = re.compile(r"""(?:^ *|[\d\]):|%>.-] *|[^\w\s"'`#] +|\t|\b(?:INFO|DEBUG) +)[Mm]etric:""")
_QUOTED = "  | "  # how `roost train` repeats a rank's earlier output
_NUMBER = r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
# A number may be printed as `tensor(0.31, device='cuda:0')`, `np.float32(0.31)` or `31%`.
_PAIR = re.compile(
    rf"""(?<![^\s,;|])([^\s,;|=]+)\s*=\s*
    (?:[a-z][\w.]*\(\[?({_NUMBER})\]?(?:,[^()]*)?\)|({_NUMBER})%?(?=$|[\s;|]|,(?!\d))|\S*)""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)


class MetricsReader:
    """One attempt's metrics. All its steps feed it, and some may run in threads of their own."""

    def __init__(self, file: MetricsFile, masker: Masker) -> None:
        self._file, self._masker = file, masker
        self._values: dict[str, Metric] | None = None
        self._due: Timer | None = None
        self._lock = Lock()
        self._has_warned = False

    def read(self, block: bytes, warn: Callable[[str], None]) -> None:
        """Takes whole lines of output. `warn` hears of the first metric that cannot be kept."""
        if not _may_report(block):
            return
        with self._lock:
            for line in _candidates(block):
                if (fault := self._take_line(line)) and not self._has_warned:
                    self._has_warned = True
                    warn(f"A metric is left out: {fault}.")

    def flush(self) -> None:
        """Stores what has been reported since the last time."""
        with self._lock:
            if self._due and self._values is not None:
                self._due.cancel()
                self._due = None
                with suppress(OSError):  # The next report brings another chance.
                    self._file.write(self._values)

    def _take_line(self, printed: bytes) -> str:
        """Returns why a part of the line is left out, if one is."""
        masked = self._masker.mask(printed)
        line = masked[-MAX_LINE_BYTES:].decode(errors="replace")
        if not line.isprintable():  # A colour may have hidden a secret from the masker.
            line = self._masker.mask_text(printable(line))
        if len(masked) > MAX_LINE_BYTES and not _MARKER.search(line):
            is_report = masked.startswith(b"metric:")
            return f"its line is longer than {MAX_LINE_BYTES} bytes" if is_report else ""
        if line.startswith(_QUOTED) or not (marker := _MARKER.search(line)):
            return ""
        pairs = _PAIR.finditer(line[marker.end() :])
        faults = [self._take(pair[1], pair[2] or pair[3], pair[0]) for pair in pairs]
        return next(filter(None, faults), "")

    def _take(self, name: str, number: str | None, pair: str) -> str:
        if self._values is None:
            self._values = self._file.read()  # of earlier attempts
        if len(name) > MAX_NAME_CHARACTERS:
            return f"its name is longer than {MAX_NAME_CHARACTERS} characters"
        if number is None:
            return f'"{pair[: 2 * MAX_NAME_CHARACTERS]}" is not NAME=NUMBER'
        if name not in self._values and len(self._values) >= MAX_METRICS:
            return f'a job keeps {MAX_METRICS} names, and "{name}" is one more'
        self._values[name] = _parse(number)
        if not self._due:
            self._due = Timer(_SECONDS_BETWEEN_WRITES, self.flush)
            self._due.daemon = True
            self._due.start()
        return ""


def _may_report(block: bytes) -> bool:
    """A quick test, as all output passes it. One byte is found many times faster than a word."""
    if b"=" not in block or b":" not in block:
        return False
    return b"etric:" in block or (b"\x1b" in block and b"etric\x1b" in block)


def _candidates(block: bytes) -> Iterator[bytes]:
    end = 0
    while match := _CANDIDATE.search(block, end):
        start, end = block.rfind(b"\n", 0, match.start()) + 1, block.index(b"\n", match.end())
        yield block[start:end]


def _parse(number: str) -> Metric:
    value = float(number)
    if math.isnan(value):
        return "nan"
    if math.isinf(value):
        return "inf" if value > 0 else "-inf"
    return int(value) if number.lstrip("+-").isdigit() and abs(value) < 2**53 else value
