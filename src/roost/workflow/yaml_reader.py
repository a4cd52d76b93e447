"""Reads YAML into nodes. PyYAML is slow to import, so that waits until there is a file to read."""

import re

from roost.workflow.nodes import START, Node, Span
from roost.workflow.problems import Report

MAX_CHARACTERS = 1024 * 1024
_CONTROL = "[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]"


def read_yaml(report: Report) -> Node | None:
    """The file's one document. None, with a problem in the report, if it cannot be read."""
    text = report.source.text
    if len(text) > MAX_CHARACTERS:
        message = f"the file has more than {MAX_CHARACTERS} characters"
        report.add(START, "syntax", message, "split it into reusable workflows")
        return None
    if not text.replace("\n", "").isprintable() and (control := re.search(_CONTROL, text)):
        line = text.count("\n", 0, control.start()) + 1
        column = control.start() - text.rfind("\n", 0, control.start())
        message = "this character is not printable UTF-8 text"
        span = Span(line, column, line, column + 1)
        report.add(span, "syntax", message, "remove it, or save the file as UTF-8")
        return None
    from roost.workflow.yaml_composer import compose

    return compose(report)
