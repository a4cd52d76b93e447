"""The types of expression values, as far as they can be known without running."""

from collections.abc import Iterable
from functools import reduce
from typing import Literal

from msgspec import Struct

from roost.expressions.values import Value

Kind = Literal["any", "null", "boolean", "number", "string", "array", "object"]


class Type(Struct, frozen=True):
    kind: Kind
    members: "dict[str, Type]" = {}  # of an object, by lower-case name
    rest: "Type | None" = None  # an array's items, or an open object's other members

    @property
    def is_container(self) -> bool:
        return self.kind in ("array", "object")

    @property
    def noun(self) -> str:
        nouns = {"null": "null", "string": "text", "array": "a list", "object": "an object"}
        return nouns.get(self.kind) or f"a {self.kind}"


ANY, NULL, BOOLEAN = Type("any"), Type("null"), Type("boolean")
NUMBER, STRING = Type("number"), Type("string")
OPEN = Type("object", rest=ANY)
STRINGS = Type("object", rest=STRING)


def record(members: dict[str, Type], rest: Type | None = None) -> Type:
    return Type("object", {name.lower(): member for name, member in members.items()}, rest)


def strings(names: Iterable[str], rest: Type | None = None) -> Type:
    return record(dict.fromkeys(names, STRING), rest)


def array(item: Type) -> Type:
    return Type("array", rest=item)


def either(types: Iterable[Type]) -> Type:
    """The type of a value that has any one of these types."""
    options = list(types)
    return reduce(_merge, options) if options else ANY


def _merge(first: Type, second: Type) -> Type:
    if first.kind != second.kind:
        return ANY
    if not first.is_container:
        return first
    members = dict(first.members)
    for name, member in second.members.items():
        members[name] = _merge(members[name], member) if name in members else member
    rests = [rest for rest in (first.rest, second.rest) if rest]
    return Type(first.kind, members, either(rests) if rests else None)


def type_of(value: Value) -> Type:
    if isinstance(value, dict):
        return record({name: type_of(member) for name, member in value.items()})
    if isinstance(value, list):
        return array(either(map(type_of, value)))
    known = {type(None): NULL, bool: BOOLEAN, float: NUMBER, int: NUMBER, str: STRING}
    return known.get(type(value), ANY)
