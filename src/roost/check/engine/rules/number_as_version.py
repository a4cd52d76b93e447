"""A version such as 3.10 is read as the number 3.1.

`python-version: 3.10` installs Python 3.1. Put the version in quotes. `--fix` does that.
"""

import re

from roost.check.engine.analysis.locations import all_locations
from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings
from roost.workflow.nodes import Scalar
from roost.workflow.problems import Edit

REPAIRS = True
_LOSES_A_ZERO = re.compile(r"""\.[0-9]*[1-9]0+(?![\w.'"-])""")
_VERSION_KEY = re.compile(r"(?i)version|python|^(py|go|node|ruby|php|torch|pytorch)$")


def check(file: ParsedFile) -> Findings:
    for location in all_locations(file) if _LOSES_A_ZERO.search(file.source.text) else ():
        node = location.node
        is_data = {"matrix", "with", "env"} & set(location.keys)
        if not (is_data and isinstance(node, Scalar) and not node.style):
            continue
        span = node.span
        text = file.source.lines()[span.line - 1][span.column - 1 : span.end_column - 1]
        key = next(key for key in reversed(location.keys) if key != "-")
        if re.fullmatch(r"[0-9]+\.[0-9]*[1-9]0+", text) and _VERSION_KEY.search(key):
            message = f"YAML reads {text} as the number {node.text}"
            quoting = Edit(node.span, text, f'"{text}"')
            yield Finding(node.span, message, f"write {quoting.new}", edits=(quoting,))
