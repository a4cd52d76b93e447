"""A YAML document as a tree whose every node knows where it was written."""

from collections.abc import Iterator
from typing import TypeAlias

from msgspec import Struct

from roost.expressions.parser import parse, parse_template
from roost.expressions.tree import Expr
from roost.expressions.values import to_string


class Span(Struct, frozen=True, array_like=True):
    """Lines and columns count from 1. The end is just past the last character."""

    line: int
    column: int
    end_line: int
    end_column: int


START = Span(1, 1, 1, 1)
BROKEN_ALIAS = "*"  # the style of a scalar that stands in for an alias with no anchor


class Scalar(Struct, frozen=True, array_like=True, tag="scalar"):
    span: Span
    value: bool | float | str | None
    style: str = ""  # plain, or one of ' " | >

    @property
    def text(self) -> str:
        value = self.value
        return value if type(value) is str else to_string(value)  # The call is worth saving.


class Expression(Struct, frozen=True, array_like=True, tag="expression"):
    """A scalar with `${{ }}` in it, or a `bare` condition."""

    span: Span
    text: str
    style: str = ""
    bare: bool = False

    @property
    def tree(self) -> Expr:
        return parse(self.text) if self.bare else parse_template(self.text)


class Sequence(Struct, frozen=True, array_like=True, tag="sequence"):
    span: Span
    items: "tuple[Node, ...]"


class Mapping(Struct, frozen=True, array_like=True, tag="mapping"):
    span: Span
    entries: "tuple[tuple[Scalar | Expression, Node], ...]"

    def get(self, name: str) -> "Node | None":
        for key, value in self.entries:
            if key.text == name:
                return value
        return None


Text: TypeAlias = Scalar | Expression
Node: TypeAlias = Scalar | Expression | Sequence | Mapping
_TEXTS = (Scalar, Expression)


def entries(node: Node | None) -> tuple[tuple[Text, Node], ...]:
    return node.entries if isinstance(node, Mapping) else ()


def fields(node: Node | None) -> dict[str, Node]:
    return {key.text: value for key, value in node.entries} if type(node) is Mapping else {}


def items(node: Node | None) -> tuple[Node, ...]:
    """The items of a list, where a single value may stand for a list of one."""
    if node is None:
        return ()
    return node.items if isinstance(node, Sequence) else (node,)


def scalars(node: Node | None) -> tuple[Scalar, ...]:
    return tuple([item for item in items(node) if type(item) is Scalar]) if node else ()


def as_text(node: Node | None) -> Text | None:
    return node if isinstance(node, _TEXTS) else None


def written(node: Node | None) -> str:
    """A scalar as written, expressions and all. Empty for anything else."""
    return node.text if isinstance(node, _TEXTS) else ""


def is_insertion(key: Text) -> bool:
    """Whether the key is `${{ insert }}`, which merges its value into the mapping around it."""
    text = key.text
    return text.startswith("${{") and text.endswith("}}") and text[3:-2].strip() == "insert"


def expressions_in(node: Node | None) -> Iterator[Expression]:
    if type(node) is Expression:
        yield node
    elif type(node) is Sequence:
        for item in node.items:
            yield from expressions_in(item)
    elif type(node) is Mapping:
        for key, value in node.entries:
            yield from expressions_in(key)
            yield from expressions_in(value)
