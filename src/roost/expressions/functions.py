"""The functions that expressions can call."""

import re
from collections.abc import Callable, Sequence

from msgspec import Struct

from roost.expressions.json_text import from_json, to_json
from roost.expressions.tree import ExpressionError
from roost.expressions.values import Value, fold_case, is_primitive, loosely_equal, to_string


class Signature(Struct, frozen=True):
    name: str
    fewest: int
    most: int


SIGNATURES = {
    signature.name.lower(): signature
    for signature in (
        Signature("always", 0, 0),
        Signature("cancelled", 0, 0),
        Signature("case", 3, 255),
        Signature("contains", 2, 2),
        Signature("endsWith", 2, 2),
        Signature("failure", 0, 0),
        Signature("format", 1, 255),
        Signature("fromJSON", 1, 1),
        Signature("hashFiles", 1, 255),
        Signature("join", 1, 2),
        Signature("startsWith", 2, 2),
        Signature("success", 0, 0),
        Signature("toJSON", 1, 1),
    )
}
STATUS_FUNCTIONS = frozenset({"always", "cancelled", "failure", "success"})
# These depend on the job, so the scope supplies them, and only some keys allow them.
SCOPED_FUNCTIONS = STATUS_FUNCTIONS | {"hashfiles"}

_PLACEHOLDER = r"\{\{|\}\}|\{([0-9]{1,9}):?\}|[{}]"


def split_format(template: str) -> list[str | int]:
    """The text and the argument numbers of a `format` string, in order."""
    pieces: list[str | int] = []
    done = 0
    for match in re.finditer(_PLACEHOLDER, template):
        if len(match[0]) == 1:
            message = f"format was given an unmatched {match[0]}"
            raise ExpressionError(message, hint="write {{ or }} for a literal brace")
        pieces += [template[done : match.start()], int(match[1]) if match[1] else match[0][0]]
        done = match.end()
    return [*pieces, template[done:]]


def join_pieces(items: Value, separator: Value = ",") -> Sequence[str]:
    """The strings whose concatenation is the result of `join`."""
    if not isinstance(items, list):
        return [to_string(items)] if is_primitive(items) else []
    between = to_string(separator) if is_primitive(separator) else ","
    return [piece for item in items for piece in (between, to_string(item))][1:]


def _comparing_text(test: Callable[[str, str], bool]) -> Callable[[Value, Value], bool]:
    def compare(whole: Value, part: Value) -> bool:
        if not (is_primitive(whole) and is_primitive(part)):
            return False
        return test(fold_case(to_string(whole)), fold_case(to_string(part)))

    return compare


def _contains(whole: Value, part: Value) -> bool:
    if isinstance(whole, list):
        return any(loosely_equal(item, part) for item in whole)
    return _comparing_text(str.__contains__)(whole, part)


# `case`, `format` and `join` are the evaluator's: they are lazy, or must be sized before built.
PLAIN_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "contains": _contains,
    "endswith": _comparing_text(str.endswith),
    "fromjson": lambda text: from_json(to_string(text)),
    "startswith": _comparing_text(str.startswith),
    "tojson": to_json,
}
