"""Gives nodes their values, once the contexts that their expressions read exist."""

from msgspec import Struct

from roost.expressions.evaluator import Scope, calls_status_function, evaluate
from roost.expressions.tree import ExpressionError
from roost.expressions.values import Object, Unknown, Value, is_known, to_string, truth
from roost.workflow import shapes
from roost.workflow.nodes import (
    Expression,
    Mapping,
    Node,
    Scalar,
    Sequence,
    Span,
    is_insertion,
    items,
)
from roost.workflow.problems import InvalidFileError, Problem, Report, raise_errors
from roost.workflow.shapes import Shape
from roost.workflow.source import Source
from roost.workflow.validation import validate_result


class NotYetKnownError(Exception):
    """A value rests on something that only running can produce."""


class Resolver(Struct, frozen=True):
    """Evaluates the nodes of one file in one scope. A failure names the line at fault."""

    source: Source
    scope: Scope

    def plus(self, **contexts: Value) -> "Resolver":
        return Resolver(self.source, self.scope.plus(**contexts))

    def evaluate(self, node: Expression) -> Value:
        try:
            return evaluate(node.tree, self.scope)
        except ExpressionError as error:
            span = self.source.locate(node, error.start, error.end)
            raise self.error(span, str(error), error.hint) from None

    def holds(self, condition: Expression | None) -> bool | None:
        """Whether `if:` lets a job or step run. None where only running can tell."""
        if condition and calls_status_function(condition.tree):
            return truth(self.evaluate(condition))
        succeeded = truth(self.scope.functions["success"]())
        if succeeded is False or condition is None:
            return succeeded
        verdict = truth(self.evaluate(condition))
        return succeeded if verdict else verdict

    def value(self, node: Node, shape: Shape, name: str) -> Value:
        """The node's value, which must fit `shape`. Raises NotYetKnownError when planning."""
        report = Report(self.source)
        fitted = validate_result(self._expand(node), shape, report, f'"{name}"')
        raise_errors(report.problems)
        return _plain(fitted) if fitted else None

    def text(self, node: Node | None, name: str) -> str:
        if isinstance(node, Scalar):
            return node.text
        return to_string(self.value(node, shapes.STRING, name)) if node else ""

    def flag(self, node: Node | None, name: str) -> bool:
        return node is not None and self.value(node, shapes.BOOLEAN, name) is True

    def number(self, node: Node | None, name: str) -> float | None:
        value = self.value(node, shapes.NUMBER, name) if node else None
        return value if isinstance(value, float) else None

    def mapping(self, node: Node | None, shape: Shape, name: str) -> Object:
        value = self.value(node, shape, name) if node else None
        return value if isinstance(value, dict) else {}

    def variables(self, node: Node | None, name: str) -> dict[str, str]:
        values = self.mapping(node, shapes.VARIABLES, name)
        return {key: to_string(value) for key, value in values.items()}

    def error(self, span: Span, message: str, hint: str = "") -> InvalidFileError:
        return InvalidFileError([Problem(self.source, span, "expression", message, hint)])

    def _expand(self, node: Node) -> Node:
        """The node with each expression replaced by its value."""
        if isinstance(node, Expression):
            value = self.evaluate(node)
            if not is_known(value):
                raise NotYetKnownError
            return _node(value, node.span)
        if isinstance(node, Sequence):
            members: list[Node] = []
            for item in node.items:
                expanded = self._expand(item)
                # A list that an expression produces is spliced into the list around it.
                members += items(expanded) if isinstance(item, Expression) else [expanded]
            return Sequence(node.span, tuple(members))
        return self._expand_mapping(node) if isinstance(node, Mapping) else node

    def _expand_mapping(self, node: Mapping) -> Mapping:
        pairs: list[tuple[Scalar | Expression, Node]] = []
        for key, value in node.entries:
            expanded = self._expand(value)
            if isinstance(key, Scalar):
                pairs.append((key, expanded))
            elif not is_insertion(key):
                pairs.append((Scalar(key.span, self.text(key, "key")), expanded))
            elif isinstance(expanded, Mapping):
                pairs += expanded.entries
            else:
                raise self.error(value.span, "only a mapping can be inserted", "use fromJSON()")
        return Mapping(node.span, tuple(pairs))


def _node(value: Value, span: Span) -> Node:
    assert not isinstance(value, Unknown)
    if isinstance(value, list):
        return Sequence(span, tuple(_node(item, span) for item in value))
    if isinstance(value, dict):
        return Mapping(span, tuple((Scalar(span, k), _node(v, span)) for k, v in value.items()))
    return Scalar(span, float(value) if type(value) is int else value)


def _plain(node: Node) -> Value:
    if isinstance(node, Sequence):
        return [_plain(item) for item in node.items]
    if isinstance(node, Mapping):
        return {key.text: _plain(value) for key, value in node.entries}
    return node.value if isinstance(node, Scalar) else node.text
