"""Turns shellcheck's comments on a script into findings in the YAML."""

import re

from msgspec import Struct

from roost.check.engine.analysis.scripts import Script
from roost.check.engine.rule import Finding
from roost.workflow.problems import Problem

# A step's variables come from outside it, and what it sources is not there to read.
EXCLUDED = (1090, 1091, 2153, 2154, 2164)
# These conclude from a word's being constant, which the stand-in for `${{ }}` only seems to be.
_ABOUT_CONSTANTS = frozenset(
    {2034, 2043, 2050, 2053, 2072, 2078, 2152, 2157, 2170, 2193, 2194, 2195, 2242, 2286, 2309}
)
_PATTERN_NEVER_MATCHES, _ASSIGNMENT_NOT_SEEN = 2195, 2098
# Sound advice, but in a short script on a known machine seldom a bug.
_ADVICE = frozenset(
    {1007, 1010, 1072, 1078, 1083, 2010, 2011, 2024, 2027, 2034, 2038, 2043, 2044, 2045, 2046}
    | {2048, 2053, 2061, 2062, 2064, 2068, 2069, 2076, 2087, 2088, 2089, 2090, 2091, 2097}
    | {2115, 2120, 2124, 2125, 2128, 2140, 2145, 2155, 2163, 2166, 2174, 2178, 2188, 2199}
    | {2206, 2207, 2209, 2221, 2222}
)


class Comment(Struct, frozen=True, rename="camel"):
    """One of shellcheck's comments, as in its json1 format."""

    file: str
    line: int
    column: int
    end_line: int
    end_column: int
    level: str
    code: int
    message: str


def prepare(script: Script) -> str:
    """The text to give shellcheck: one line that sets the scene, then the script."""
    return f"#!/bin/{script.shell} -e\n{script.masked}\n"


def interpret(script: Script, comments: list[Comment], known: list[Problem]) -> list[Finding]:
    """Turns comments into findings, except those that are among the `known` problems."""
    starts = [0, *(match.end() for match in re.finditer("\n", script.masked))]

    def offset(line: int, column: int) -> int:
        index = max(0, min(line - 2, len(starts) - 1))  # The script starts on line 2.
        return min(starts[index] + column - 1, len(script.text))

    findings = []
    for comment in comments:
        start = offset(comment.line, comment.column)
        end = offset(comment.end_line, comment.end_column)
        span, code = script.locate(start, end), f"(SC{comment.code})"
        is_known = any(p.span.line == span.line and p.message.endswith(code) for p in known)
        if not is_known and not _is_about_stand_in(script, comment, start):
            findings.append(
                Finding(
                    span,
                    f"{comment.message.rstrip('.')} {code}",
                    f"see https://www.shellcheck.net/wiki/SC{comment.code}",
                    "warning" if _is_likely_bug(script, comment, start) else "note",
                )
            )
    return findings


def _is_likely_bug(script: Script, comment: Comment, start: int) -> bool:
    if comment.code == _ASSIGNMENT_NOT_SEEN:  # In `A=$A make $A`, there is nothing new to see.
        before = script.masked[:start].replace("\\\n", " ").rpartition("\n")[2]
        name = re.match(r"\W*(\w*)", script.masked[start:])
        if name and re.search(rf'\b{name[1]}="?\$\{{?{name[1]}\}}?"?\s', before):
            return False
    return comment.level in ("error", "warning") and comment.code not in _ADVICE


def _is_about_stand_in(script: Script, comment: Comment, start: int) -> bool:
    if comment.code not in _ABOUT_CONSTANTS:
        return False
    if comment.code == _PATTERN_NEVER_MATCHES:  # The word that it means is on another line.
        return bool(script.holes)
    line = script.masked.count("\n", 0, start)
    return any(script.masked.count("\n", 0, hole.start) == line for hole in script.holes)
