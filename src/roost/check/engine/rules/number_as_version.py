import re
from collections.abc import Iterator

from roost.check.engine.analysis.locations import all_locations
from roost.check.engine.rule import Edit, Finding, Rule
from roost.check.engine.subject import Subject
from roost.workflow.nodes import Scalar

_VERSION_KEY = re.compile(r"(?i)version|python|^(py|go|node|ruby|php|torch|pytorch)$")


def check(subject: Subject) -> Iterator[Finding]:
    lines = subject.source.lines()
    for site in all_locations(subject):
        node = site.node
        is_data = {"matrix", "with", "env"} & set(site.keys)
        if not (is_data and isinstance(node, Scalar) and not node.style):
            continue
        text = lines[node.span.line - 1][node.span.column - 1 : node.span.end_column - 1]
        key = next(key for key in reversed(site.keys) if key != "-")
        if re.fullmatch(r"[0-9]+\.[0-9]*[1-9]0+", text) and _VERSION_KEY.search(key):
            message = f"YAML reads {text} as the number {node.text}"
            quoting = Edit(node.span, text, f'"{text}"')
            yield Finding(node.span, message, f"write {quoting.new}", edits=(quoting,))


RULE = Rule(
    "number-as-version",
    "A version such as 3.10 is read as the number 3.1.",
    "`python-version: 3.10` installs Python 3.1. Put the version in quotes. `--fix` does that.",
    check,
    repairs=True,
)
