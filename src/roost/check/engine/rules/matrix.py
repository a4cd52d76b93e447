"""A matrix is empty, too large, repeats a value, or excludes what it does not have.

The matrix is expanded as `roost run` would expand it. An `exclude` that matches nothing
leaves running the very leg that it was meant to remove.
"""

from collections.abc import Hashable
from itertools import chain

from roost.check.engine.analysis.legs import expansion
from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings
from roost.expressions.values import loose_key, loosely_equal
from roost.workflow.nodes import (
    Mapping,
    Node,
    Scalar,
    Sequence,
    entries,
    expressions_in,
    fields,
    items,
)


class _Axis:
    """The values of one key of a matrix, filed so that a scalar is compared with few of them."""

    def __init__(self, values: Sequence) -> None:
        self._values = values.items
        self._by_key: dict[Hashable, list[Node]] = {}  # under None, all but scalars
        for value in values.items:
            key = loose_key(value.value) if isinstance(value, Scalar) else None
            self._by_key.setdefault(key, []).append(value)

    def may_match(self, pattern: Node) -> bool:
        if not isinstance(pattern, Scalar):
            return any(_may_match(value, pattern) for value in self._values)
        groups = (self._by_key.get(key, ()) for key in (loose_key(pattern.value), None))
        return any(_may_match(value, pattern) for value in chain.from_iterable(groups))


def check(file: ParsedFile) -> Findings:
    for job in file.jobs:
        if not (matrix := fields(job.strategy).get("matrix")):
            continue
        axes = {key.lower(): node for key, node in fields(matrix).items()}
        axes.pop("include", None)
        exclude = axes.pop("exclude", None)
        for name, values in axes.items():
            yield from _duplicates(name, values)
        excluded = [entry for row in items(exclude) for entry in entries(row)]
        listed = {
            name: _Axis(v) for name, v in axes.items() if excluded and isinstance(v, Sequence)
        }
        for key, pattern in excluded:
            if (axis := listed.get(key.text.lower())) and not axis.may_match(pattern):
                message = f'this excludes nothing: no value of "{key.text}" matches it'
                yield Finding(pattern.span, message, "correct it, or remove the entry")
        # The loader reports these two.
        has_empty_axis = not all(map(items, axes.values()))
        excludes_unknown_key = any(key.text.lower() not in axes for key, _ in excluded)
        if not (has_empty_axis or excludes_unknown_key or any(expressions_in(matrix))):
            for problem in expansion(file, job).problems:
                yield Finding(problem.span, problem.message, problem.hint)


def _duplicates(name: str, values: Node) -> Findings:
    seen = set()
    for value in items(values):
        if (identity := _identity(value)) in seen:
            is_number = isinstance(value, Scalar) and isinstance(value.value, float)
            hint = "remove one" + (", or quote them: 3.10 is the number 3.1" if is_number else "")
            yield Finding(value.span, f'"{name}" already has this value', hint)
        seen.add(identity)


def _identity(node: Node) -> object:
    if isinstance(node, Mapping):
        return frozenset((key.text, _identity(value)) for key, value in node.entries)
    return tuple(map(_identity, node.items)) if isinstance(node, Sequence) else node.text


def _may_match(value: Node | None, pattern: Node) -> bool:
    if any(expressions_in(value)) or any(expressions_in(pattern)):
        return True
    if isinstance(pattern, Mapping):
        members = {key.lower(): member for key, member in fields(value).items()}
        return all(
            _may_match(members.get(key.text.lower()), inner) for key, inner in pattern.entries
        )
    if isinstance(pattern, Sequence):
        listed = value.items if isinstance(value, Sequence) else ()
        return len(listed) >= len(pattern.items) and all(map(_may_match, listed, pattern.items))
    assert isinstance(pattern, Scalar)
    if value is None:
        return loosely_equal(None, pattern.value)
    return isinstance(value, Scalar) and loosely_equal(value.value, pattern.value)
