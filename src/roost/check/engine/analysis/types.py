"""The types of expression values, as far as they can be known without running."""

from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec import Struct

from roost.expressions.values import Value

Kind = Literal["any", "null", "boolean", "number", "string", "array", "object"]


class Type(Struct, frozen=True):
    kind: Kind
    members: "Mapping[str, Type]" = {}  # of an object, by lower-case name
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
_OF_SCALAR = {type(None): NULL, bool: BOOLEAN, float: NUMBER, int: NUMBER, str: STRING}


def record(members: dict[str, Type], rest: Type | None = None) -> Type:
    return Type("object", {name.lower(): member for name, member in members.items()}, rest)


def strings(names: Iterable[str], rest: Type | None = None) -> Type:
    return record(dict.fromkeys(names, STRING), rest)


def array(item: Type) -> Type:
    return Type("array", rest=item)


def either(types: Iterable[Type]) -> Type:
    """The type of a value that has any one of these types."""
    options = list(types)
    if len({option.kind for option in options}) != 1:
        return ANY
    if len(options) == 1 or not options[0].is_container:
        return options[0]
    by_name: dict[str, list[Type]] = {}
    for option in options:
        for name, member in option.members.items():
            by_name.setdefault(name, []).append(member)
    members = {name: either(found) for name, found in by_name.items()}
    rests = [option.rest for option in options if option.rest]
    return Type(options[0].kind, members, either(rests) if rests else None)


def type_of(value: Value) -> Type:
    if isinstance(value, dict):
        return record({name: type_of(member) for name, member in value.items()})
    if isinstance(value, list):
        return array(either(map(type_of, value)))
    return _OF_SCALAR.get(type(value), ANY)
