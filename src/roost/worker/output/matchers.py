"""Problem matchers, which turn a tool's output into annotations."""

import re
import warnings

import msgspec
from msgspec import Struct

from roost.ansi import without_escapes
from roost.errors import RoostError
from roost.expressions.json_text import from_json
from roost.expressions.values import Value

_LONGEST_LINE = 4096  # Python's regular expressions cannot be given a time limit.
_FIELDS = ("file", "line", "column", "severity", "code", "message", "frompath")


class _Pattern(Struct, frozen=True):
    regexp: str
    file: int | None = None
    line: int | None = None
    column: int | None = None
    severity: int | None = None
    code: int | None = None
    message: int | None = None
    frompath: int | None = None
    loop: bool = False


class Matcher(Struct, frozen=True):
    owner: str
    pattern: tuple[_Pattern, ...] = ()
    severity: str | None = None
    frompath: str | None = None

    def fault(self) -> str:
        """Why it cannot be used. GitHub's regular expressions are .NET's, which can do more."""
        try:
            with warnings.catch_warnings(action="ignore"):
                for pattern in self.pattern:
                    _compile(pattern.regexp)
        except (re.error, OverflowError, RecursionError, ValueError) as error:
            return f"Python cannot read its regular expression: {error}"
        return ""


class _File(Struct):
    problemmatcher: tuple[Matcher, ...] = ()


def load_matchers(content: bytes, name: str) -> tuple[Matcher, ...]:
    try:
        document = _lower_keys(from_json(content.decode("utf-8-sig")))
        return msgspec.convert(document, _File, strict=False).problemmatcher
    except (RoostError, ValueError, msgspec.ValidationError) as error:
        raise RoostError(f"{name} is not a problem matcher: {error}") from None


def _lower_keys(value: Value) -> Value:
    if isinstance(value, dict):
        return {key.lower(): _lower_keys(item) for key, item in value.items()}
    return list(map(_lower_keys, value)) if isinstance(value, list) else value


def _compile(regexp: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"\(\?<(?=\w)", "(?P<", regexp))


def searched_part(line: str) -> str:
    """What matchers are fed of a line of output."""
    return without_escapes(line[:_LONGEST_LINE])


class Matching:
    """One matcher's progress through one stream."""

    def __init__(self, matcher: Matcher) -> None:
        self.matcher = matcher
        self._expressions = [_compile(pattern.regexp) for pattern in matcher.pattern]
        # What the first n patterns took from the lines just before, by n.
        self._begun: dict[int, dict[str, str]] = {}

    def feed(self, line: str) -> dict[str, str] | None:
        """The fields of the problem that this line completes, if any."""
        begun, self._begun = {0: {}, **self._begun}, {}
        for index in sorted(begun, reverse=True):
            if not (match := self._expressions[index].search(line)):
                continue
            pattern = self.matcher.pattern[index]
            found = _captured(pattern, match) | begun[index]
            if index + 1 < len(self._expressions):
                self._begun[index + 1] = found
                continue
            severity, start = self.matcher.severity or "error", self.matcher.frompath or ""
            self._begun = {index: begun[index]} if pattern.loop and index else {}
            return {"severity": severity, "frompath": start} | found
        return None

    def reset(self) -> None:
        self._begun = {}


def _captured(pattern: _Pattern, match: re.Match[str]) -> dict[str, str]:
    groups = {name: getattr(pattern, name) for name in _FIELDS}
    return {
        name: match[group]
        for name, group in groups.items()
        if group is not None and 0 <= group <= match.re.groups and match[group]
    }
