"""Reads what pytest prints: its summary, its tracebacks, and with `-v` a line for each test."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice

from roost.ansi import without_escapes
from roost.store.testing.results import Times
from roost.worker.testing.cases import Cases
from roost.worker.testing.junit import error_lines

_SUMMARY = "short test summary info"
_TRACEBACKS = ("FAILURES", "ERRORS", "PASSES", "XFAILURES", "XPASSES")
_WORDS = "PASSED|FAILED|ERROR|RERUN|SKIPPED|XFAIL|XPASS"
_BANNER = re.compile(r"=+ (.+?) =+")
_TALLY = re.compile(
    r"(?:=+ )?((?:\d+ (?:subtests )?[a-z]+(?:, )?)+|no tests ran)"
    r" in \d+\.\d+(?:s| seconds)(?: \([^()]*\))?(?: =+)?"
)
_COUNTED = {"passed", "failed", "error", "skipped", "deselected", "xfailed", "xpassed"}
_TITLE = re.compile(r"_+ (?!_ )(?:ERROR (?:at (setup|teardown) of|(collecting)) )?(.+?) _+")
_PLACE = re.compile(r"^(\S+\.py):\d+: ", re.MULTILINE)
_REPORT = re.compile(r"-+ generated xml file: (.+?) -+")
_STOPPED = re.compile(r"!+ .+ !+")
_IN_SUMMARY = re.compile(rf"({_WORDS}) (?:at \w+ of )?(.+)")
_VERBOSE = re.compile(rf"(?>((?>\S+?::).+?)(?: <- \S+)? ({_WORDS})(?= +[(\[]| *$)).*")
_VERBOSE_XDIST = re.compile(rf"\[gw\d+\](?: \[[ \d/%]+\])? ({_WORDS}) ((?>\S+?::).*\S) *")
_TIMED = re.compile(r"(\d+\.\d+)s (?:setup|call|teardown) +(.+)")
_FILE = re.compile(r"(?:[^\s:]+|[^:\[]+\.\w+)(?=::)|[^:\[]+?\.\w+(?= - |$)|\S+(?= - |$)")
_LONGEST_LINE = 4000  # that is searched for an id
_MOST_ENDS = 20  # that an id is tried with
MAX_CALLS = 1000  # in one step
_MOST_LINES = 2000  # kept of one traceback or message


class PytestCall:
    """What one call of pytest has printed. Its ids are as they were printed."""

    def __init__(self, has_header: bool = False) -> None:
        self.has_header = has_header
        self.counts: Counter[str] | None = None  # from its last line
        self.root = ""
        self.report = ""  # the path of its JUnit XML
        self.is_of_last_failed = False  # as with --lf
        self.cases = Cases(Times())
        self._section = ""
        self._named = 0  # the summary's lines about failures
        self._messages: dict[str, list[str]] = {}
        self._tracebacks: dict[str, list[str]] = {}  # by title
        self._teardown_errors = 0
        self._milliseconds = Counter[str]()
        self._lines: list[str] | None = None  # those of the open message or traceback

    @property
    def ran(self) -> int:
        """How many tests passed or failed. An error in a teardown is counted beside its test."""
        counts = self.counts or Counter()
        return counts["passed"] + counts["failed"] + counts["error"] - self._teardown_errors

    @property
    def has_rerun(self) -> bool:
        return bool(self.counts and self.counts["rerun"])

    @property
    def is_whole(self) -> bool:
        """Whether it ran all its tests, and named every failure."""
        if self.counts is None or self.cases.is_cut_short:
            return False
        failures = self.counts["failed"] + self.counts["error"]
        return max(self._named, len(self.cases.messages)) >= failures

    @property
    def is_in_traceback(self) -> bool:
        return self._section in _TRACEBACKS and self._lines is not None

    def may_end_with(self, counts: Counter[str]) -> bool:
        """Whether a last line in the style of `-q` is its own, and not one that a test printed."""
        has_failures = counts["failed"] + counts["error"] >= len(self._tracebacks)
        return not self.is_in_traceback or (has_failures and not self.has_header)

    def take(self, line: str) -> None:
        start, section = line[:1], self._section
        if start == "=" and (banner := _BANNER.fullmatch(line[:_LONGEST_LINE])):
            if not self.is_in_traceback or _is_pytests(banner[1]):
                self._section, self._lines = banner[1], None
        elif start == "!" and _STOPPED.fullmatch(line[:_LONGEST_LINE]):
            self.cases.is_cut_short, self._lines = True, None
        elif start == "-" and (report := _REPORT.fullmatch(line[:_LONGEST_LINE])):
            self.report, self._lines = report[1], None
        elif section == _SUMMARY:
            self._take_summary(line)
        elif section in _TRACEBACKS:
            self._take_traceback(line)
        elif section.startswith("slowest "):
            if timed := _TIMED.fullmatch(line):
                self._milliseconds[timed[2]] += round(1000 * float(timed[1][-12:]))
        elif "::" in line and len(line) < _LONGEST_LINE:
            self._take_progress(line)
        elif line.startswith("rootdir: "):
            self.root = re.split(r", \w+: ", line.removeprefix("rootdir: "))[0]
        elif line.startswith("run-last-failure: rerun previous"):
            self.is_of_last_failed = "first" not in line.split()

    def _take_progress(self, line: str) -> None:
        if verbose := _VERBOSE_XDIST.fullmatch(line):
            self._take_result(verbose[1], verbose[2])
        elif self.has_header and (verbose := _VERBOSE.fullmatch(line)):
            self._take_result(verbose[2], verbose[1])

    def _take_summary(self, line: str) -> None:
        named = _IN_SUMMARY.fullmatch(line)
        if named and (parts := _split(named[2], self._is_known)):
            self._take_result(named[1], parts[0])
            self._lines = None
            if named[1] in ("FAILED", "ERROR"):
                self._named += 1
                self._lines = [parts[1]]
                if named[1] == "FAILED" or parts[0] not in self._messages:
                    self._messages[parts[0]] = self._lines
        elif line.startswith(("SKIPPED [", "SUBFAIL", "SUBSKIP", "SUBPASS")):
            self._named += line.startswith("SUBFAIL")
            self._lines = None
        elif self._lines and len(self._lines) < _MOST_LINES:
            self._lines.append(line)

    def _is_known(self, id: str) -> bool:
        is_listed = id in self.cases.messages or id in self.cases.times.passed
        return is_listed or _title_of(id) in self._tracebacks

    def _take_traceback(self, line: str) -> None:
        if line[:1] == "_" and (title := _TITLE.fullmatch(line[:_LONGEST_LINE])):
            self._lines = []
            self._teardown_errors += title[1] == "teardown"
            if self._section in ("FAILURES", "ERRORS"):
                self._tracebacks[title[3]] = self._lines
        elif self._lines is not None and len(self._lines) < _MOST_LINES:
            self._lines.append(line)

    def _take_result(self, word: str, id: str) -> None:
        if word == "PASSED":
            self.cases.add_pass(id)
        elif word in ("FAILED", "ERROR"):
            self.cases.add_failure(id, "")
        elif word == "RERUN":
            self.cases.retried.add(id)
        else:
            self.cases.times.skipped[id] = None

    def finish(self) -> "PytestCall":
        """Gives the tests their messages and times, and finds failures that the summary lacks."""
        cases = self.cases
        tracebacks = {title: "\n".join(lines) for title, lines in self._tracebacks.items()}
        # A file's title has its path from pytest's root, and its id the path from the start.
        by_name = {os.path.basename(t): text for t, text in tracebacks.items() if t.endswith(".py")}
        for id in cases.messages:
            message = "\n".join(self._messages.get(id, ())).strip()
            if not message or message.endswith("...") or "::" not in id:
                traceback = tracebacks.get(_title_of(id)) or by_name.get(os.path.basename(id), "")
                message = error_lines(traceback) or message
            cases.messages[id] = message
        if self.counts and not self.is_whole:  # `-rs`, for one, takes failures out of the summary.
            named = {os.path.basename(_title_of(id)) for id in cases.messages}
            for title, traceback in tracebacks.items():
                if os.path.basename(title) not in named and (guess := _id_of(title, traceback)):
                    cases.add_failure(guess, error_lines(traceback))
        cases.durations = {id: ms / 1000 for id, ms in self._milliseconds.items()}
        cases.is_cut_short |= self.counts is None
        return self


def calls_in(output: bytes) -> list[PytestCall]:
    """The calls of pytest in what a step has printed."""
    lines = re.split("[\r\n]", without_escapes(output.decode(errors="replace")))
    calls = (call for call in _calls(lines) if call.counts or call.cases.messages)
    return [call.finish() for call in islice(calls, MAX_CALLS)]


def _calls(lines: list[str]) -> Iterator[PytestCall]:
    call, depth = PytestCall(), 0  # A test may itself run pytest, and show its output.
    for line in lines:
        if line.endswith("=") and "= test session starts =" in line:
            if call.is_in_traceback:
                depth += 1
            else:
                yield call
                call = PytestCall(has_header=True)
        elif " in " in line and (counts := _counts(line)) is not None:
            if depth:
                depth -= 1
            elif line[0] == "=" or call.may_end_with(counts):
                call.counts = counts
                yield call
                call = PytestCall()
        elif not depth:
            call.take(line)
    yield call


def _counts(line: str) -> Counter[str] | None:
    """What a call's last line has counted. None for any other line."""
    if not (tally := _TALLY.fullmatch(line[:_LONGEST_LINE].rstrip())):
        return None
    pairs = re.findall(r"(\d{1,9}) (?!subtests)([a-z]+)", tally[1])
    counts = Counter({word.removesuffix("s"): int(number) for number, word in pairs})
    return counts if not pairs or _COUNTED & counts.keys() else None


def _is_pytests(banner: str) -> bool:
    """Whether pytest begins a section so. A test's own output may have banners too."""
    return banner in (*_TRACEBACKS, _SUMMARY) or banner.startswith(("slowest ", "warnings summ"))


def _split(text: str, is_known: Callable[[str], bool]) -> tuple[str, str] | None:
    """The id and the message in a line of the summary. Either may have " - " in it."""
    if not (file := _FILE.match(text[:_LONGEST_LINE])):
        return None
    if not text.startswith("::", file.end()):
        is_path = "/" in file[0] or "." in file[0] or file.end() == len(text)
        return (file[0], text[file.end() + 3 :]) if is_path else None
    end, bracket = text.find(" - ", file.end()), text.find("[", file.end())
    if 0 <= bracket < end:
        ends = re.finditer(r"\](?= - |$)", text[:_LONGEST_LINE])
        ids = [text[: found.end()] for found in islice(ends, _MOST_ENDS)]
        closed = (id for id in ids if id.count("[") <= id.count("]"))
        end = len(next(chain(filter(is_known, ids), closed, ids), text[:end]))
    return (text, "") if end < 0 else (text[:end], text[end + 3 :])


def _title_of(id: str) -> str:
    """What pytest writes above the test's traceback."""
    name, bracket, parameters = (id.partition("::")[2] or id).partition("[")
    return name.replace("::", ".") + bracket + parameters


def _id_of(title: str, traceback: str) -> str | None:
    """The opposite, with the file in which the traceback begins."""
    if title.endswith(".py"):
        return title
    name, bracket, parameters = title.partition("[")
    if " " in name or not (place := _PLACE.search(traceback)):
        return None
    return f"{place[1]}::{name.replace('.', '::')}{bracket}{parameters}"
