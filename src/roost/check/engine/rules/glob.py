"""A branch, tag or path filter is invalid or can never match.

Filters are not regular expressions: `*` stops at `/`, `**` does not, and `?` and `+` repeat
the character before them. Paths are those of changed files, from the repository's root, so
`./src/**` and `docs/` match nothing. Nor does `*.{js,ts}`: braces are not expanded.
"""

import re

from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings
from roost.planning.filters import PatternError, compile_pattern
from roost.workflow.nodes import Scalar
from roost.workflow.problems import Severity

_FALLIBLE = frozenset("?+[\\")  # A pattern without these is always valid.


def check(file: ParsedFile) -> Findings:
    for trigger in file.triggers.values():
        for name, patterns in trigger.filters.items():
            if not name.startswith(("branches", "tags", "paths", "versions")):
                continue
            for pattern in patterns:
                yield from _check_pattern(pattern, name.startswith("paths"))
            if not name.endswith("-ignore") and all(p.text.startswith("!") for p in patterns):
                hint = f'start with "**", or use "{name}-ignore"'
                message = f'"{name}" only excludes, so nothing matches'
                severity: Severity = "warning" if name == "paths" else "note"
                yield Finding(patterns[0].span, message, hint, severity)


def _check_pattern(pattern: Scalar, is_path: bool) -> Findings:
    text = pattern.text.removeprefix("!")
    try:
        if not _FALLIBLE.isdisjoint(text):
            compile_pattern(text)
    except PatternError as error:
        hint = "put \\ before a character that is meant literally"
        yield Finding(pattern.span, str(error), hint, "error")
        return
    if not text:
        yield Finding(pattern.span, '"!" excludes nothing', "put a pattern after it")
    elif re.search(r"\{[^{},]*,[^{}]*\}", text):
        message = "filters do not expand {a,b}, so this matches only a name with braces in it"
        yield Finding(pattern.span, message, "write a pattern for each")
    elif fault := (_path_fault if is_path else _ref_fault)(text):
        yield Finding(pattern.span, f"this pattern never matches: {fault[0]}", fault[1])
    elif escape := next((e for e in re.findall(r"\\.", text) if e[1] not in "[]?+*!\\"), ""):
        hint = "use a class such as [0-9], or the character alone"
        yield Finding(pattern.span, f"GitHub does not document {escape} in filters", hint, "note")
    elif re.search(r"(?<!\\)\[[^\]]\]", text):
        message = "[ ] around one character matches just that"
        yield Finding(pattern.span, message, "write \\[ for a bracket", "note")


def _path_fault(text: str) -> tuple[str, str] | None:
    if text != text.strip():
        return "it starts or ends with white space", "remove that"
    if text.startswith("/") or {".", ".."} & set(text.split("/")):
        return "paths are compared from the root, without /, . or ..", "write it like src/**"
    if text.endswith("/"):
        return "only files are compared, and none ends with /", f"write {text}**"
    return None


def _ref_fault(text: str) -> tuple[str, str] | None:
    if found := re.search(r"[\s~^:]", re.sub(r"\[[^\]]*\]", "", text)):
        fault = f'no branch or tag has "{found[0][0]}" in its name'
        return fault, "this is not a regular expression"
    if text.startswith("/") or text.endswith(("/", ".")):
        return "no branch or tag starts with /, or ends with / or .", "remove that"
    if text.startswith(("refs/heads/", "refs/tags/")):
        return "names are compared without refs/heads/ or refs/tags/", "remove that"
    return None
