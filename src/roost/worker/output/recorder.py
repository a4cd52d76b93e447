"""The only way from a job into the store. All that passes is masked first."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from roost.ansi import with_returns
from roost.expressions.values import Value
from roost.planning.conditions import Conclusion
from roost.store import events
from roost.store.files import write_fully
from roost.store.json_lines import Appender
from roost.store.line_times import Stamper, times_file
from roost.store.logs import note_nuls
from roost.store.metrics import MetricsFile
from roost.store.run_folder import AttemptFolder, RunFolder
from roost.worker.output.masking import Masker
from roost.worker.output.metrics import MetricsReader
from roost.worker.output.secret_forms import encode

Level = Literal["error", "warning", "notice"]
LEVELS: dict[str, Level] = {"error": "error", "warning": "warning", "notice": "notice"}
MAX_ANNOTATIONS_PER_STEP = 50
MAX_STEP_LOG_BYTES = 4 * 1024**3
MAX_SCRIPT_CHARACTERS = 32 * 1024


class Recorder:
    """Appends one attempt's events."""

    def __init__(self, folder: AttemptFolder, appender: Appender, masker: Masker) -> None:
        self.folder = folder
        self.masker = masker
        self.append = appender.append
        self.metrics = MetricsReader(MetricsFile.of(folder), masker)

    def start_step(self, number: int, name: str, line: int, script: str = "") -> "StepLog":
        name, script = map(self.masker.mask_text, (name, script))
        if len(script) > MAX_SCRIPT_CHARACTERS:
            script = f"{script[:MAX_SCRIPT_CHARACTERS]}\n… the rest is in the workflow's file"
        self.append(events.StepStarted(number, name, line, script))
        return StepLog(self, number)

    def list_reused(
        self, number: int, name: str, line: int, outcome: Conclusion, conclusion: Conclusion
    ) -> None:
        """Lists a step that ran in the attempt whose workspace this one has taken over."""
        self.append(events.StepStarted(number, self.masker.mask_text(name), line, reused=True))
        self.append(events.StepEnded(number, outcome, conclusion))

    def end_job(self, end: events.JobEnded) -> None:
        mask = self.masker.mask_text
        self.append(replace(end, reason=mask(end.reason), url=mask(end.url), time=time.time()))


class StepLog:
    """One step's log. Marks such as `##[error]` are stored as GitHub stores them."""

    def __init__(self, recorder: Recorder, number: int) -> None:
        self.masker = recorder.masker
        self.number = number
        self.updater: object = None  # the stream whose progress bar the log ends in
        self._recorder = recorder
        self._fds: tuple[int, int] | None = None  # of the log and its times
        self._stamper = Stamper()
        self._side_stampers: defaultdict[str, Stamper] = defaultdict(Stamper)
        self._size = 0
        self._line_ends = 0
        self._tail = b"\n"
        self._has_nuls = False
        self._annotations = 0

    @property
    def last_line(self) -> int:
        """The number of the line that was written to last, as the dashboard counts them."""
        return self._line_ends + (not self._tail.endswith(b"\n"))

    def write(self, data: bytes) -> None:
        if not data or self._size > MAX_STEP_LOG_BYTES:
            return
        if self._fds is None:
            path = self._recorder.folder.log(self.number)
            self._fds = _open_to_append(path), _open_to_append(times_file(path))
        log, times = self._fds
        self._size += len(data)
        if b"\0" in data and not self._has_nuls:
            self._has_nuls = True
            note_nuls(self._recorder.folder.log(self.number))
        if self._stamper.is_due():
            write_fully(times, self._stamper.stamp(os.lseek(log, 0, os.SEEK_CUR)))
        write_fully(log, data := self.masker.mask(data))
        data = with_returns(data, self._tail)
        self._line_ends += data.count(b"\n")
        self._tail, self.updater = (self._tail + data[-8:])[-8:], None
        if self._size > MAX_STEP_LOG_BYTES:
            write_fully(log, b"\n##[warning]The rest of this step's output is not kept.\n")

    def read_metrics(self, lines: bytes) -> None:
        """Takes in the metrics among whole lines that a step has printed."""
        self._recorder.metrics.read(lines.replace(b"\r", b"\n"), self.warn)

    def say(self, text: str) -> None:
        """Writes the text on lines of its own."""
        self._end_line()
        self.write(encode(text) + b"\n")

    def say_marked(self, level: Level, message: str) -> int:
        """Writes an annotation's message, and returns the number of its first line."""
        self._end_line()
        first = self._line_ends + 1
        self.say(f"##[{level}]{message}")
        return first

    def _end_line(self) -> None:
        while not self._tail.endswith(b"\n") and self._size <= MAX_STEP_LOG_BYTES:
            self.write(b"\n")  # After a move up, it takes two.

    def note(
        self,
        level: Level,
        message: str,
        title: str = "",
        file: str = "",
        line: int | None = None,
        column: int | None = None,
        log_line: int | None = None,
    ) -> None:
        """An annotation for what is in the log already, at `log_line`."""
        self._annotations += 1
        if self._annotations <= MAX_ANNOTATIONS_PER_STEP:
            message, title, file = map(self.masker.mask_text, (message, title, file))
            self._recorder.append(
                events.Annotated(
                    self.number, level, message[:4096], title, file, line, column, log_line
                )
            )

    def warn(self, message: str) -> None:
        self.note("warning", message, log_line=self.say_marked("warning", message))

    def notice(self, message: str) -> None:
        self.note("notice", message, log_line=self.say_marked("notice", message))

    def write_aside(self, name: str, text: str) -> None:
        """Writes to a log of its own beside the step's, such as one rank's.

        The text ends a line, unless it ends in a progress bar's CR.
        """
        path = self._recorder.folder.side_log(self.number, self.masker.mask_text(name))
        if "\0" in text:
            note_nuls(path)
        with open(path, "ab") as log:
            if (stamper := self._side_stampers[name]).is_due():
                with open(times_file(path), "ab") as times:
                    times.write(stamper.stamp(log.tell()))
            log.write(self.masker.mask(encode(text if text.endswith("\r") else f"{text}\n")))

    def add_summary(self, markdown: bytes) -> None:
        with open(self._recorder.folder.summary(self.number), "ab") as file:
            file.write(self.masker.mask(markdown))

    def record(self, kind: str, data: Value) -> None:
        mask = self.masker.mask_value
        self._recorder.append(events.Recorded(self.number, self.masker.mask_text(kind), mask(data)))

    def allow_requeues(self, limit: int) -> None:
        self._recorder.append(events.RequeueAllowed(limit))

    def ask_for_requeue(self, limit: int, reason: str) -> None:
        self._recorder.append(events.RequeueAsked(limit, self.masker.mask_text(reason)))

    def report_fault(self, node: str, reason: str, gpu: str, cluster: str) -> None:
        self._recorder.append(events.NodeFaulted(node, self.masker.mask_text(reason), gpu, cluster))

    def end(self, outcome: Conclusion, conclusion: Conclusion, reason: str = "") -> None:
        for fd in reversed(self._fds or ()):  # NFS sends each on close, and a line needs its time.
            os.close(fd)
        self._fds = None
        self._recorder.metrics.flush()
        reason = self.masker.mask_text(reason)
        self._recorder.append(events.StepEnded(self.number, outcome, conclusion, reason))


def _open_to_append(path: Path) -> int:
    fd = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    os.lseek(fd, 0, os.SEEK_END)  # From here on, its position is its size.
    return fd


@contextmanager
def discarded_log(masks: Iterable[str]) -> Iterator[StepLog]:
    """A log for setting a job up a second time, which is no part of the stored run."""
    import tempfile

    with tempfile.TemporaryDirectory() as name:
        folder = RunFolder(Path(name)).attempt("set-up", 1)
        folder.path.mkdir(parents=True)
        yield Recorder(folder, Appender(folder.events), Masker(masks)).start_step(0, "", 0)
