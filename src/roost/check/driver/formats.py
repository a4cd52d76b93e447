"""The ways in which findings are printed."""

import json
from collections import Counter
from urllib.parse import quote

from msgspec.structs import replace

from roost import __version__
from roost.check.driver.checker import CheckedFile
from roost.check.engine.catalog import RULES
from roost.planning.runners import count_of
from roost.workflow.problems import Problem
from roost.workflow.source import Source

_COLORS = {"error": 31, "warning": 33, "note": 36}


def problems_of(files: list[CheckedFile]) -> list[Problem]:
    """All problems, each with the path by which the user would name its file."""
    sources = [(file, Source(file.shown_path, file.source.text)) for file in files if file.problems]
    return [
        replace(problem, source=source) for file, source in sources for problem in file.problems
    ]


def as_text(problems: list[Problem], in_color: bool) -> str:
    blocks = []
    for problem in problems:
        # A file and its name must not be able to send escapes to the terminal.
        source = Source(_printable(problem.source.path), problem.source.text)
        message, hint = _printable(problem.message), _printable(problem.hint)
        block = replace(problem, source=source, message=message, hint=hint).render()
        if in_color:
            word = f" {problem.severity}:"
            block = block.replace(word, f"\x1b[1;{_COLORS[problem.severity]}m{word}\x1b[0m", 1)
        blocks.append(f"{block}\n")
    return "".join(blocks)


def _printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def as_json(problems: list[Problem]) -> str:
    rows = [
        {
            "rule": problem.rule,
            "severity": problem.severity,
            "path": problem.source.path,
            "line": problem.span.line,
            "column": problem.span.column,
            "message": problem.message,
            "fix": problem.hint,
        }
        for problem in problems
    ]
    return json.dumps(rows, indent=2) + "\n"


def as_github(problems: list[Problem]) -> str:
    def escape(text: str, special: str = "") -> str:
        return "".join(f"%{ord(c):02X}" if c in f"%\r\n{special}" else c for c in text)

    lines = []
    for problem in problems:
        span = problem.span
        place = f"file={escape(problem.source.path, ':,')},line={span.line},col={span.column}"
        if span.end_line == span.line:
            place += f",endColumn={span.end_column}"
        level = "notice" if problem.severity == "note" else problem.severity
        lines.append(f"::{level} {place},title={problem.rule}::{escape(_with_hint(problem))}\n")
    return "".join(lines)


def _with_hint(problem: Problem) -> str:
    return f"{problem.message}\n{problem.hint}".rstrip()


def as_sarif(problems: list[Problem]) -> str:
    rules = [
        {
            "id": rule.name,
            "shortDescription": {"text": rule.summary},
            "help": {"text": rule.explanation, "markdown": rule.explanation},
        }
        for rule in RULES.values()
    ]
    run = {
        "tool": {"driver": {"name": "roost", "version": __version__, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": [_sarif_result(problem) for problem in problems],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _sarif_result(problem: Problem) -> object:
    span, path = problem.span, problem.source.path
    uri = ("file://" if path.startswith("/") else "") + quote(path, errors="surrogateescape")
    region = {
        "startLine": span.line,
        "startColumn": span.column,
        "endLine": span.end_line,
        "endColumn": span.end_column,
    }
    return {
        "ruleId": problem.rule,
        "level": problem.severity,
        "message": {"text": _with_hint(problem)},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}],
    }


def summary(problems: list[Problem], file_count: int, shows_notes: bool) -> str:
    counts = Counter(problem.severity for problem in problems)
    found = [count_of(counts[level], level) for level in ("error", "warning") if counts[level]]
    line = f"{' and '.join(found) or 'No problems'} in {count_of(file_count, 'file')}."
    if repairable := sum(bool(problem.edits) for problem in problems):
        line += f" --fix repairs {repairable}."
    if counts["note"]:
        lead = "Also" if shows_notes else "--notes shows"
        line += f" {lead} {count_of(counts['note'], 'note')}."
    return line
