"""Evaluates syntax trees. An unknown operand gives an unknown result, unless it cannot matter."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache

from msgspec import Struct, field

from roost.expressions.functions import (
    PLAIN_FUNCTIONS,
    SIGNATURES,
    STATUS_FUNCTIONS,
    join_pieces,
    split_format,
)
from roost.expressions.tree import (
    Call,
    Comparison,
    Context,
    Expr,
    ExpressionError,
    Index,
    Interpolation,
    Literal,
    Logical,
    Not,
    access_path,
    children,
    walk,
)
from roost.expressions.values import (
    UNKNOWN,
    KeyFinder,
    PartlyKnownObject,
    Unknown,
    Value,
    is_known,
    is_primitive,
    loosely_equal,
    loosely_less,
    to_number,
    to_string,
    truth,
)

MAX_BYTES = 10 * 1024 * 1024


class Scope(Struct, frozen=True):
    """What an expression can see. All names are in lower case."""

    contexts: Mapping[str, Value]
    functions: Mapping[str, Callable[..., Value]] = {}
    keys: KeyFinder = field(default_factory=KeyFinder)

    def plus(self, **contexts: Value) -> "Scope":
        return Scope({**self.contexts, **contexts}, self.functions, self.keys)


def evaluate(expr: Expr, scope: Scope, max_bytes: int = MAX_BYTES) -> Value:
    return _Evaluation(scope, max_bytes).value(expr)


def calls_status_function(expr: Expr) -> bool:
    return any(isinstance(node, Call) and node.name in STATUS_FUNCTIONS for node in walk(expr))


def operands(expr: Expr) -> Iterator[Expr]:
    """The context reads and status calls on which the expression's value rests."""
    if access_path(expr) or (isinstance(expr, Call) and expr.name in STATUS_FUNCTIONS):
        yield expr
    else:
        for child in children(expr):
            yield from operands(child)


class _Filtered(list[Value]):
    """The result of `.*`: a later index applies to each of its items."""


_COMPARISONS: dict[str, Callable[[Value, Value], bool]] = {
    "==": loosely_equal,
    "!=": lambda left, right: not loosely_equal(left, right),
    "<": loosely_less,
    ">": lambda left, right: loosely_less(right, left),
    "<=": lambda left, right: loosely_equal(left, right) or loosely_less(left, right),
    ">=": lambda left, right: loosely_equal(left, right) or loosely_less(right, left),
}


class _Evaluation:
    def __init__(self, scope: Scope, max_bytes: int) -> None:
        self._scope = scope
        self._bytes_left = max_bytes

    def value(self, expr: Expr) -> Value:
        match expr:
            case Literal():
                return expr.value
            case Context():
                return self._scope.contexts.get(expr.name)
            case Index():
                return self._index(expr)
            case Interpolation():
                parts = [p if isinstance(p, str) else self.value(p) for p in expr.parts]
                return self._concatenate(parts)
            case Not():
                operand = truth(self.value(expr.operand))
                return UNKNOWN if operand is None else not operand
            case Comparison():
                left, right = self.value(expr.left), self.value(expr.right)
                if isinstance(left, Unknown) or isinstance(right, Unknown):
                    return UNKNOWN
                return _COMPARISONS[expr.operator](left, right)
            case Logical():
                return self._logical(expr)
        assert isinstance(expr, Call)
        try:
            return self._call(expr)
        except ExpressionError as error:
            if not error.end:
                error.start, error.end = expr.start, expr.end
            raise

    def _logical(self, expr: Logical) -> Value:
        deciding = expr.operator == "||"
        in_doubt = False
        for operand in expr.operands:
            try:
                value = self.value(operand)
            except ExpressionError:
                if in_doubt:  # An unknown operand before it may keep this one from being reached.
                    return UNKNOWN
                raise
            if truth(value) is deciding:
                return Unknown(deciding) if in_doubt else value
            in_doubt |= truth(value) is None
        return UNKNOWN if in_doubt else value

    def _index(self, expr: Index) -> Value:
        target = self.value(expr.target)
        if is_primitive(target):
            return None if expr.key else _Filtered()
        key = self.value(expr.key) if expr.key else None
        if isinstance(key, Unknown):
            return UNKNOWN
        found = _Filtered()
        for item in target if isinstance(target, _Filtered) else [target]:
            members = _member(item, key, self._scope.keys) if expr.key else _all_members(item)
            if members is None:
                return UNKNOWN
            found += members
        if isinstance(target, _Filtered) or not expr.key:
            return found
        return found[0] if found else None

    def _call(self, call: Call) -> Value:
        # The loader refuses such a call, but `check` goes on to reason about the rest of the file.
        signature = None if call.name in STATUS_FUNCTIONS else SIGNATURES.get(call.name)
        if signature and not signature.fewest <= len(call.arguments) <= signature.most:
            raise ExpressionError(f"{signature.name}() was given the wrong number of arguments")
        if call.name == "case":
            return self._case(call.arguments)
        if call.name == "format":
            return self._format(call.arguments)
        arguments = [self.value(argument) for argument in call.arguments]
        if not all(map(is_known, arguments)):
            return UNKNOWN
        if call.name == "join":
            return self._concatenate(join_pieces(*arguments))
        function = PLAIN_FUNCTIONS.get(call.name) or self._scope.functions.get(call.name)
        result = function(*arguments) if function else UNKNOWN
        return self._concatenate([result]) if isinstance(result, str) else result

    def _case(self, arguments: Sequence[Expr]) -> Value:
        for test, result in zip(arguments[::2], arguments[1::2], strict=False):
            verdict = self.value(test)
            if isinstance(verdict, Unknown):
                return UNKNOWN
            if not isinstance(verdict, bool):
                raise ExpressionError(
                    "a test in case() must be true or false", test.start, test.end
                )
            if verdict:
                return self.value(result)
        return self.value(arguments[-1])

    def _format(self, arguments: Sequence[Expr]) -> Value:
        template = self.value(arguments[0])
        if isinstance(template, Unknown):
            return UNKNOWN

        @cache
        def argument(number: int) -> Value:
            if number + 1 >= len(arguments):
                raise ExpressionError(f"format was given no argument for {{{number}}}")
            return self.value(arguments[number + 1])

        pieces = split_format(to_string(template))
        return self._concatenate([p if isinstance(p, str) else argument(p) for p in pieces])

    def _concatenate(self, parts: Sequence[Value]) -> Value:
        texts = [to_string(part) for part in parts if not isinstance(part, Unknown)]
        if len(texts) < len(parts):
            return Unknown(True) if any(texts) else UNKNOWN
        self._bytes_left -= 2 * sum(map(len, texts))  # GitHub counts UTF-16.
        if self._bytes_left < 0:
            raise ExpressionError("this expression builds more text than GitHub allows")
        return "".join(texts)


def _member(container: Value, key: Value, keys: KeyFinder) -> list[Value] | None:
    """The member, as a list of one or none. None if that is unknown."""
    if isinstance(container, list):
        position = to_number(key)
        return [container[int(position)]] if 0 <= position < len(container) else []
    if isinstance(container, dict) and is_primitive(key):
        name = keys.find(container, to_string(key))
        if name is not None:
            return [container[name]]
    return None if isinstance(container, Unknown | PartlyKnownObject) else []


def _all_members(container: Value) -> list[Value] | None:
    if isinstance(container, Unknown | PartlyKnownObject):
        return None
    if isinstance(container, dict):
        return list(container.values())
    return container if isinstance(container, list) else []
