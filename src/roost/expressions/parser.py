"""Parses expressions, bare or inside `${{ }}`, into syntax trees."""

import re
from functools import lru_cache

from roost.expressions.lexer import Token, tokenize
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
    children,
)

MAX_LENGTH = 21_000
MAX_DEPTH = 50
# Parentheses add no depth to the tree, so Python's stack needs a limit of its own.
_MAX_NESTING = 100

_PRECEDENCE = {"||": 1, "&&": 2, "==": 3, "!=": 3, "<": 4, "<=": 4, ">": 4, ">=": 4}
_UNARY = 5
# No possessive quantifiers anywhere: Python before 3.11.5, such as Debian 12's, gets them wrong.
_UP_TO_CLOSING_BRACES = r"[^'}]*(?:(?:'[^']*'|\}(?!\}))[^'}]*)*\}\}"


@lru_cache(maxsize=4096)
def parse(text: str) -> Expr:
    """An expression without `${{ }}`, as `if:` allows."""
    _check_length(text)
    return _Parser(text, 0, len(text)).parse()


@lru_cache(maxsize=4096)
def parse_template(text: str) -> Expr:
    """Text with `${{ }}` in it. A lone expression keeps its type; anything else is a string."""
    _check_length(text)
    parts: list[str | Expr] = []
    done = 0
    for start, end in template_spans(text):
        if start > done:
            parts.append(text[done:start])
        parts.append(_Parser(text, start + 3, end - 2).parse())
        done = end
    if done < len(text):
        parts.append(text[done:])
    if len(parts) == 1 and isinstance(parts[0], Expr):
        return parts[0]
    return Interpolation(0, len(text), tuple(parts))


def template_spans(text: str) -> list[tuple[int, int]]:
    """Where each `${{ }}` starts and ends, braces included."""
    spans = []
    end = 0
    while (start := text.find("${{", end)) >= 0:
        if not (body := re.compile(_UP_TO_CLOSING_BRACES).match(text, start + 3)):
            hint = "add }}, or close the string inside it"
            raise ExpressionError("this ${{ is never closed", start, start + 3, hint)
        end = body.end()
        spans.append((start, end))
    return spans


def _check_length(text: str) -> None:
    if len(text) > MAX_LENGTH:
        message = f"text with an expression in it may have at most {MAX_LENGTH} characters"
        raise ExpressionError(message, hint="move the script to a file, or pass values through env")


class _Parser:
    def __init__(self, text: str, start: int, end: int) -> None:
        self._tokens = tokenize(text, start, end)[::-1]
        self._span = start, end
        self._nesting = 0

    def parse(self) -> Expr:
        if self._tokens[-1].kind == "end":
            raise ExpressionError("this expression is empty", *self._span)
        may_be_deep = len(self._tokens) > MAX_DEPTH
        expr = self._expression(0)
        if (extra := self._tokens.pop()).kind != "end":
            raise _misplaced(extra, "an operator")
        level, depth = [expr], 0
        while level and may_be_deep:
            level, depth = [child for node in level for child in children(node)], depth + 1
        if depth > MAX_DEPTH:
            raise self._too_deep()
        return expr

    def _expression(self, weakest: int) -> Expr:
        self._nesting += 1
        if self._nesting > _MAX_NESTING:
            raise self._too_deep()
        left = self._operand()
        while _PRECEDENCE.get(operator := self._tokens[-1].text, 0) > weakest:
            self._tokens.pop()
            left = _combine(operator, left, self._expression(_PRECEDENCE[operator]))
        self._nesting -= 1
        return left

    def _operand(self) -> Expr:
        token = self._tokens.pop()
        if token.kind == "literal":
            return Literal(token.start, token.end, token.value)
        if token.text == "!":
            operand = self._expression(_UNARY)
            return Not(token.start, operand.end, operand)
        if token.text == "(":
            inner = self._expression(0)
            self._expect(")")
            return self._accessors(inner)
        if token.kind != "name":
            raise _misplaced(token, "a value")
        if self._accept("("):
            return self._accessors(self._call(token))
        return self._accessors(Context(token.start, token.end, token.text.lower()))

    def _call(self, name: Token) -> Call:
        arguments = []
        if self._tokens[-1].text != ")":
            arguments.append(self._expression(0))
            while self._accept(","):
                arguments.append(self._expression(0))
        return Call(name.start, self._expect(")").end, name.text.lower(), tuple(arguments))

    def _accessors(self, target: Expr) -> Expr:
        key: Expr | None
        while True:
            if self._accept("."):
                last = self._tokens.pop()
                if last.kind != "name" and last.text != "*":
                    raise _misplaced(last, "a property name")
                key = None if last.text == "*" else Literal(last.start, last.end, last.text)
            elif self._accept("["):
                key = None if self._accept("*") else self._expression(0)
                last = self._expect("]")
            else:
                return target
            target = Index(target.start, last.end, target, key)

    def _accept(self, symbol: str) -> bool:
        found = self._tokens[-1].text == symbol
        if found:
            self._tokens.pop()
        return found

    def _expect(self, symbol: str) -> Token:
        if self._tokens[-1].text != symbol:
            raise _misplaced(self._tokens[-1], f'"{symbol}"')
        return self._tokens.pop()

    def _too_deep(self) -> ExpressionError:
        return ExpressionError(f"this expression nests more than {MAX_DEPTH} deep", *self._span)


def _combine(operator: str, left: Expr, right: Expr) -> Expr:
    if operator not in ("&&", "||"):
        return Comparison(left.start, right.end, operator, left, right)
    # A chain of one operator is a single level deep, however long it is.
    operands: tuple[Expr, ...] = ()
    for side in (left, right):
        chained = isinstance(side, Logical) and side.operator == operator
        operands += children(side) if chained else (side,)
    return Logical(left.start, right.end, operator, operands)


def _misplaced(token: Token, wanted: str) -> ExpressionError:
    found = "the expression ends" if token.kind == "end" else f"found {token.text}"
    return ExpressionError(f"expected {wanted}, but {found}", token.start, token.end)
