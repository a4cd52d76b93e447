"""A value is empty, repeated or out of range, and so does not do what it says.

GitHub accepts a job without steps, `timeout-minutes: 0`, `needs: []` and the like, but they
are slips or leftovers. Those that do no harm are notes.
"""

from roost.check.engine.analysis.locations import NodeLocation, all_locations
from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings
from roost.workflow import shapes
from roost.workflow.nodes import Mapping, Node, Scalar, Sequence, fields
from roost.workflow.problems import Severity

_MAY_BE_EMPTY = ("permissions", "with", "env", "workflow_dispatch", "workflow_call")
_MUST_BE_FILLED = ("runs-on", "labels", "steps", "on")
_NEEDS_TEXT = ("image", "username", "password", "container", "value")


def check(file: ParsedFile) -> Findings:
    for location in all_locations(file):
        if _is_empty(location.node):
            yield from _check_empty(file, location)
        elif location.wanted == (shapes.NUMBER,):
            yield from _check_number(location)
    written_jobs = fields(file.root.get("jobs"))
    for job in file.jobs if file.workflow else ():
        keys = fields(written_jobs.get(job.id))
        if not keys.keys() & {"steps", "uses"} and "runs-on" in keys:
            yield Finding(job.span, f'job "{job.id}" has no steps', 'add "steps"')
        seen = set()
        for need in job.needs:
            if need.text.lower() in seen:
                yield Finding(need.span, f'"{need.text}" is needed twice', "remove one", "note")
            seen.add(need.text.lower())


def _is_empty(node: Node) -> bool:
    if type(node) is Scalar:
        return node.value in (None, "")
    if type(node) is Mapping:
        return not node.entries
    return type(node) is Sequence and not node.items


def _check_empty(file: ParsedFile, location: NodeLocation) -> Findings:
    if not location.keys or location.wanted == (shapes.ANYTHING,):
        return
    node, key = location.node, location.keys[-1]
    if isinstance(node, Sequence | Mapping):
        is_event = location.keys[0] == "on" and len(location.keys) == 2
        if _is_written_empty(file, node) and key not in _MAY_BE_EMPTY and not is_event:
            severity: Severity = "warning" if key in _MUST_BE_FILLED else "note"
            yield Finding(node.span, f'"{key}" is empty', "fill it in, or remove it", severity)
    else:
        is_argument = {"with", "env"} & set(location.keys)
        if not is_argument and (key in _NEEDS_TEXT or location.keys[-2:] == ("options", "-")):
            yield Finding(node.span, "this value is empty", "fill it in, or remove it", "note")


def _is_written_empty(file: ParsedFile, node: Sequence | Mapping) -> bool:
    """Whether it is `[]` or `{}`, not emptied by the loader, which drops what it reports."""
    span, source = node.span, file.source
    start = source.offset(span.line, span.column)
    end = source.offset(span.end_line, span.end_column)
    return "".join(source.text[start:end].split()) in ("[]", "{}")


def _check_number(location: NodeLocation) -> Findings:
    node, key = location.node, location.keys[-1]
    if isinstance(node, Scalar) and isinstance(node.value, float):
        if not node.value > 0:
            yield Finding(node.span, f'"{key}" must be above 0', "raise it, or remove it")
        elif not node.value.is_integer():
            severity: Severity = "warning" if node.value < 1 else "note"
            yield Finding(node.span, f'"{key}" is cut to a whole number', "write one", severity)
