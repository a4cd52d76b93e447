"""Reads JUnit XML, as pytest, GoogleTest, CTest, Jest, Surefire and Go's converters write it.

A report is read as a stream, and may be hostile: it can declare no entity, and has limits.
"""

import math
import re
from textwrap import dedent
from typing import BinaryIO
from xml.parsers import expat

from roost.errors import RoostError
from roost.store.testing.results import Times
from roost.worker.testing.cases import Cases
from roost.worker.testing.node_ids import NodeIds

MAX_BYTES = 256 * 1024**2
MAX_ELEMENTS = 2_000_000
MAX_DEPTH = 100
MAX_TAG_BYTES = 8 * 1024**2  # Expat reads an unfinished tag again with each block.
_FIRST_BLOCK_BYTES, _BLOCK_BYTES = 4096, 1024**2
_LONGEST_TEXT = 256 * 1024
_ROOTS = ("testsuites", "testsuite")
_RETRIES = ("flakyFailure", "flakyError")
_EMPTY_MESSAGES = ("", "failed", "failure", "error", "test failure", "collection failure")
_OF_A_MODULE = ("collection failure", "collection skipped")
_PHASE = re.compile(r'failed on (?:setup|teardown) with "(.*)"', re.DOTALL)
_PYTESTS_ERROR = re.compile(r"^E(?: {3}(.*))?$", re.MULTILINE)


class BadReportError(RoostError):
    """A file cannot be read as a report."""

    def __init__(self, message: str, is_surely_report: bool) -> None:
        super().__init__(message)
        self.is_surely_report = is_surely_report


class _OtherXmlError(Exception):
    """The file is XML of another kind."""


def read_report(file: BinaryIO, size: int, ids: NodeIds) -> Cases | None:
    """The report's tests, or None if the file is XML of another kind."""
    reader, done = _Reader(ids), 0
    parser, block = reader.parser, file.read(_FIRST_BLOCK_BYTES)
    is_surely_report = b"<testsuite" in block or b"DOCTYPE testsuite" in block
    # A template or an `echo` often leaves a blank line before the declaration.
    blank_lines = block[: len(block) - len(block.lstrip())].count(b"\n")
    block = block.lstrip()
    try:
        while block:
            parser.Parse(block)
            done += len(block)
            if size > MAX_BYTES or done > MAX_BYTES:
                raise RoostError(f"it is over {MAX_BYTES >> 20} MiB")
            if done - parser.CurrentByteIndex > MAX_TAG_BYTES:
                raise RoostError(f"a tag is over {MAX_TAG_BYTES >> 20} MiB")
            block = file.read(_BLOCK_BYTES)
        parser.Parse(b"", True)
    except _OtherXmlError:
        return None
    except (expat.ExpatError, RoostError, ValueError, LookupError) as error:
        # The last two are Python's for an encoding that it lacks.
        cause = expat.ErrorString(error.code) if isinstance(error, expat.ExpatError) else error
        message = f"line {parser.CurrentLineNumber + blank_lines}: {cause}"
        raise BadReportError(message, is_surely_report or reader.has_begun) from None
    return reader.cases


class _Reader:
    """Expat's handlers."""

    def __init__(self, ids: NodeIds) -> None:
        self.cases = Cases(Times())
        self.parser = expat.ParserCreate()
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.StartDoctypeDeclHandler = self._check_doctype
        self._ids = ids
        self._elements = self._depth = 0
        self._is_pytest = False
        self._suite = ""
        # Of the open test case.
        self._case: dict[str, str] | None = None
        self._result = self._message = self._text = ""

    @property
    def has_begun(self) -> bool:
        return self._elements > 0

    def _check_doctype(self, _: str, system: str | None, __: str | None, has_own: int) -> None:
        if has_own or system:
            raise RoostError("it has a DOCTYPE, which could declare entities")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if not self._elements and tag not in _ROOTS:
            raise _OtherXmlError
        self._elements += 1
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise RoostError(f"its elements nest more than {MAX_DEPTH} deep")
        if self._elements > MAX_ELEMENTS:
            raise RoostError(f"it has more than {MAX_ELEMENTS:,} elements")
        if tag == "testcase":
            self._case, self._result, self._message, self._text = attributes, "", "", ""
        elif self._case is not None:
            self._start_in_case(tag, attributes.get("message", ""))
        elif tag in _ROOTS:
            self._suite = attributes.get("name", "")
            self._is_pytest = self._is_pytest or self._suite in ("pytest", "pytest tests")

    def _start_in_case(self, tag: str, message: str) -> None:
        if tag in ("failure", "error") and self._result != "failed":
            self._result, self._message = "failed", message
            self._keep_text()
        elif tag == "system-out" and self._result == "failed" and not self._text:
            self._keep_text()  # All that CTest has to say is here.
        elif tag == "skipped" and self._result != "failed":
            self._result, self._message = "skipped", message
        elif tag in _RETRIES and not self._result:
            self._result = "retried"

    def _keep_text(self) -> None:
        if self._message.lower() in _EMPTY_MESSAGES:
            self.parser.CharacterDataHandler = self._take_text

    def _take_text(self, text: str) -> None:
        if len(self._text) < _LONGEST_TEXT and (self._text or not text.isspace()):
            self._text += text

    def _end(self, tag: str) -> None:
        self._depth -= 1
        if tag == "testcase" and (case := self._case) is not None:
            self._case = None
            if name := case.get("name"):  # pytest leaves it out for a test that was interrupted.
                self._add(self._id(name, case), case)
        elif self._result == "failed":
            self.parser.CharacterDataHandler = None

    def _id(self, name: str, case: dict[str, str]) -> str:
        group = case.get("classname", "")
        if self._message in _OF_A_MODULE:
            dotted = f"{group}.{name}" if group else name
            return self._ids.of_class(dotted, True) or dotted
        if "result" in case and "status" in case:
            return f"{group}.{name}"  # as --gtest_filter takes it
        if group == name or not (group or self._suite) or (self._is_pytest and not group):
            return name
        if not group:
            return f"{self._suite}::{name}"
        is_python = self._is_pytest or case.get("file", "").endswith(".py")
        return f"{self._ids.of_class(group, is_python) or group}::{name}"

    def _add(self, id: str, case: dict[str, str]) -> None:
        cases, seconds, status = self.cases, _seconds(case.get("time", "")), case.get("status")
        if self._result == "failed" or status in ("fail", "failed"):
            cases.add_failure(id, _message(self._message, self._text), seconds)
            cases.is_cut_short |= self._message == "collection failure"
        elif self._result == "skipped" or status in ("notrun", "disabled", "skipped"):
            cases.times.skipped[id] = seconds
        else:
            cases.add_pass(id, seconds)
            if self._result == "retried":
                cases.retried.add(id)


def error_lines(traceback: str) -> str:
    """The lines of one of pytest's tracebacks that state the error."""
    return dedent("\n".join(_PYTESTS_ERROR.findall(traceback))) if "E   " in traceback else ""


def _message(attribute: str, text: str) -> str:
    if text:
        return error_lines(text) or text
    phase = _PHASE.fullmatch(attribute) if attribute.startswith("failed on") else None
    return phase[1] if phase else attribute


def _seconds(text: str) -> float | None:
    try:  # Surefire writes 1,234.5, and in some countries 0,5.
        seconds = float(text.replace(",", "" if "." in text else "."))
    except ValueError:
        return None
    return seconds if 0 <= seconds < math.inf else None
