"""Works out the type of an expression, and notes each place where the types do not fit."""

import math
from collections import Counter
from collections.abc import Callable, Collection
from functools import cached_property

from msgspec import Struct

from roost.check.engine.analysis import types
from roost.check.engine.analysis.types import ANY, BOOLEAN, STRING, Type
from roost.expressions.functions import SIGNATURES, split_format
from roost.expressions.json_text import from_json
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
from roost.expressions.values import parse_number
from roost.workflow.hints import Hints
from roost.workflow.nodes import Expression
from roost.workflow.problems import Severity

_MOST_LISTED = 20
_RETURNS = {"fromjson": ANY} | dict.fromkeys(("format", "hashfiles", "join", "tojson"), STRING)
_TAKES_TEXT = ("endswith", "format", "fromjson", "hashfiles", "startswith")


class Mismatch(Struct, frozen=True):
    expr: Expr
    message: str
    hint: str
    severity: Severity = "warning"
    missing: tuple[str, ...] = ()  # the path to a member that does not exist
    known: Collection[str] = ()  # the members that do


class Inference:
    """The type of one expression, and the mismatches found in it."""

    def __init__(self, node: Expression, context: Callable[[str], Type], hints: Hints) -> None:
        self._node = node
        self._hints = hints
        self._context = context
        self.mismatches: list[Mismatch] = []
        self.type = self._type(node.tree)

    @cached_property
    def _reads(self) -> Counter[tuple[str, ...] | None]:
        return Counter(map(access_path, walk(self._node.tree)))

    def _written(self, expr: Expr) -> str:
        return " ".join(self._node.text[expr.start : expr.end].split())

    def _note(self, expr: Expr, message: str, hint: str, severity: Severity = "warning") -> Type:
        self.mismatches.append(Mismatch(expr, message, hint, severity))
        return ANY

    def _type(self, expr: Expr) -> Type:
        match expr:
            case Index():
                return self._index(expr)
            case Context():
                return self._context(expr.name)
            case Literal():
                return types.type_of(expr.value)
            case Not():
                self._type(expr.operand)
                return BOOLEAN
            case Comparison():
                self._compare(expr)
                return BOOLEAN
            case Logical():
                return types.either([self._type(operand) for operand in expr.operands])
            case Call():
                return self._call(expr)
        assert isinstance(expr, Interpolation)
        for part in children(expr):
            self._expect_text(part, self._type(part))
        return STRING

    def _expect_text(self, expr: Expr, found: Type) -> None:
        if found.is_container:
            word = found.kind.title()
            message = f'{self._written(expr)} is {found.noun}, which as text is just "{word}"'
            self._note(expr, message, "use toJSON() or join(), or pick a member")
        elif found.kind == "null":
            self._note(expr, f"{self._written(expr)} is always null", "remove it", "note")

    def _index(self, expr: Index) -> Type:
        target = self._type(expr.target)
        if target.kind == "object" and type(expr.key) is Literal and type(expr.key.value) is str:
            return self._member(expr, target)
        key = self._type(expr.key) if expr.key else ANY
        if target.kind == "array" and _is_filtered(expr.target):
            item = target.rest or ANY
            if item.kind != "object" or expr.key is None:
                return types.array(ANY)
            return types.array(self._member(expr, item))
        if target.kind in ("any", "null"):
            return ANY if expr.key else types.array(ANY)
        name = self._written(expr.target)
        if not target.is_container:
            message = f"{name} is {target.noun}, which has no members"
            return self._note(expr, message, "if it holds JSON, read it with fromJSON() first")
        if expr.key is None:
            rest = [target.rest] if target.rest else []
            return types.array(types.either([*target.members.values(), *rest]))
        if target.kind == "array":
            if key.kind == "string" and not _is_numeric_text(expr.key):
                severity: Severity = "warning" if isinstance(expr.key, Literal) else "note"
                message = f"{name} is a list, but this index is text"
                return self._note(expr.key, message, "use a number, or .* for all items", severity)
            return target.rest or ANY
        if key.kind not in ("any", "string"):
            severity = "warning" if isinstance(expr.key, Literal) else "note"
            message = f"{name} is an object, but this key is {key.noun}"
            return self._note(expr.key, message, "use a member's name", severity)
        return self._member(expr, target)

    def _member(self, expr: Index, target: Type) -> Type:
        if not (isinstance(expr.key, Literal) and isinstance(name := expr.key.value, str)):
            return ANY
        if found := target.members.get(name.lower()) or target.rest:
            return found
        message = f'{self._written(expr.target)} has no "{name}" here, so this is always empty'
        known = target.members
        is_helpful = len(known) <= _MOST_LISTED or self._hints.nearest(name, known)
        hint = (is_helpful and self._hints.suggest(name, known)) or "define it, or remove this"
        path = access_path(expr) or ()
        self.mismatches.append(Mismatch(expr, message, hint, "warning", path, known))
        return ANY

    def _compare(self, expr: Comparison) -> None:
        left, right = self._type(expr.left), self._type(expr.right)
        kinds = {left.kind, right.kind}
        clash = f"this compares {left.noun} with {right.noun}"
        if expr.operator not in ("==", "!="):
            if left.is_container or right.is_container:
                self._note(expr, f"{clash}, which is always false", "compare a member")
            elif kinds & {"null", "boolean"}:
                self._note(expr, f"{clash} by size", "use == or !=")
        elif kinds & {"any", "null"}:
            return
        elif left.is_container or right.is_container:
            if left.kind != right.kind or _items_differ(left, right):
                self._note(expr, f"{clash}, and they are never equal", "use contains() or toJSON()")
        elif kinds == {"boolean", "string"}:
            self._compare_boolean_with_text(expr)

    def _compare_boolean_with_text(self, expr: Comparison) -> None:
        constant, other = expr.right, expr.left
        if isinstance(other, Literal):
            constant, other = other, constant
        if not isinstance(constant, Literal) or isinstance(other, Literal):
            return
        name, path = self._written(other), access_path(other)
        # Authors who are unsure of a type test it both ways, and one of the two works.
        if path and self._reads[path] > 1:
            return
        if isinstance(constant.value, str) and not _is_numeric_text(constant):
            message = f"{name} is a boolean, which never equals the text '{constant.value}'"
            self._note(expr, message, "write true or false without quotes")
        elif isinstance(constant.value, bool):
            word = str(constant.value).lower()
            message = f"{name} is text, and the text '{word}' does not equal the boolean {word}"
            severity: Severity = "warning" if constant.value else "note"
            self._note(expr, message, f"write '{word}' in quotes", severity)

    def _call(self, call: Call) -> Type:
        given = [self._type(argument) for argument in call.arguments]
        signature = SIGNATURES.get(call.name)
        if signature is None or not signature.fewest <= len(given) <= signature.most:
            return ANY  # The loader has reported it.
        for position, (argument, found) in enumerate(zip(call.arguments, given, strict=True)):
            searched = call.name == "contains" and position == 0 and found.kind == "object"
            joined = call.name == "join" and found.kind == "object"
            if searched or joined or (found.is_container and call.name in _TAKES_TEXT):
                name = self._written(argument)
                message = f"{signature.name}() cannot use {name}: it is {found.noun}"
                self._note(argument, message, "use toJSON(), or pick a member")
        first = call.arguments[0] if call.arguments else None
        if isinstance(first, Literal) and isinstance(first.value, str):
            try:
                if call.name == "fromjson":
                    return types.type_of(from_json(first.value))
                if call.name == "format":
                    self._check_format(call, first.value)
            except ExpressionError as error:
                self._note(first, str(error), error.hint or "correct the text", "error")
        if call.name == "case":
            return types.either([*given[1::2], given[-1]])
        return _RETURNS.get(call.name, BOOLEAN)

    def _check_format(self, call: Call, template: str) -> None:
        used = {piece for piece in split_format(template) if isinstance(piece, int)}
        for number, argument in enumerate(call.arguments[1:]):
            if number not in used:
                self._note(argument, "format() never uses this argument", f"add {{{number}}}")
        if lacking := sorted(used - set(range(len(call.arguments) - 1))):
            raise ExpressionError(f"format() has no argument for {{{lacking[0]}}}", hint="add one")


def _is_filtered(expr: Expr) -> bool:
    return isinstance(expr, Index) and (expr.key is None or _is_filtered(expr.target))


def _is_numeric_text(expr: Expr) -> bool:
    return isinstance(expr, Literal) and not math.isnan(parse_number(str(expr.value)))


def _items_differ(left: Type, right: Type) -> bool:
    kinds = {(side.rest or ANY).kind for side in (left, right)}
    return left.kind == "array" and len(kinds) == 2 and "any" not in kinds
