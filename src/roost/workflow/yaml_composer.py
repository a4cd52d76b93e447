"""Builds nodes from PyYAML's events, under YAML 1.2's core rules and GitHub's limits.

PyYAML's own loaders follow YAML 1.1, where `on` is true and `010` is
8, and they have no limit on nesting or aliases.
"""

import math
import re
from collections.abc import Callable
from typing import Any

import yaml
from msgspec import Struct

from roost.workflow.nodes import BROKEN_ALIAS, START, Mapping, Node, Scalar, Sequence, Span, Text
from roost.workflow.problems import Report

MAX_DEPTH = 50
MAX_NODES = 100_000
MAX_EXPANDED_CHARACTERS = 5 * 1024 * 1024

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_ENDS = (yaml.MappingEndEvent, yaml.SequenceEndEvent)
_TAG_PREFIX = "tag:yaml.org,2002:"
_TAG_TYPES: dict[str, type] = {"bool": bool, "int": float, "float": float, "null": type(None)}
_NUMBER_STARTS = "+-.0123456789"
_DECIMAL = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_HEX_OR_OCTAL = re.compile(r"0x[0-9a-fA-F]{1,16}|0o[0-7]{1,21}")
_WORDS: dict[str, bool | float | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys((".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF"), math.inf),
    **dict.fromkeys(("-.inf", "-.Inf", "-.INF"), -math.inf),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
}
_HINTS = {
    "mapping values are not allowed": 'quote a value that has ": " in it, or check the indentation',
    "cannot start any token": "quote the value",
    "alphabetic or numeric": "quote a value that starts with * or &",
    "end of stream": "close the quote",
    "expected ',' or": "close the bracket, or quote a value that has ${{ }} in it",
    "expected ':'": 'add ":" after the key, or use | for a value of several lines',
}


def compose(report: Report) -> Node | None:
    try:
        return _Composer(_LOADER(report.source.text).get_event, report).document()
    except _UnreadableError as error:
        report.add(error.span, "syntax", str(error), error.hint)
    except yaml.MarkedYAMLError as error:
        _report_syntax(report, error)
    return None


def unused_anchors(text: str) -> list[tuple[str, Span]]:
    unused: list[tuple[str, Span]] = []
    waiting: dict[str, Span] = {}
    for token in yaml.scan(text, _LOADER):
        if isinstance(token, yaml.AliasToken):
            waiting.pop(token.value, None)
        elif isinstance(token, yaml.AnchorToken):
            if token.value in waiting:
                unused.append((token.value, waiting[token.value]))
            waiting[token.value] = _span(token)
    return [*unused, *waiting.items()]


class _UnreadableError(Exception):
    def __init__(self, span: Span, message: str, hint: str) -> None:
        super().__init__(message)
        self.span, self.hint = span, hint


def _report_syntax(report: Report, error: yaml.MarkedYAMLError) -> None:
    problem, lines = error.problem or "", report.source.lines()
    # For something left open, the parser's own position is far from the cause.
    left_open = any(words in problem for words in ("end of stream", "expected ':'", "',' or"))
    mark = (error.context_mark if left_open else None) or error.problem_mark
    line, column = (mark.line + 1, mark.column + 1) if mark else (1, 1)
    hint = next((hint for words, hint in _HINTS.items() if words in problem), None)
    if line <= len(lines) and re.match(r" *\t", lines[line - 1]):
        hint = "indent with spaces, not tabs"
    span = Span(line, column, line, column + 1)
    report.add(span, "syntax", f"invalid YAML: {problem}", hint or "check indentation and quotes")


class _Anchor(Struct, frozen=True):
    node: Node
    nodes: int
    characters: int
    height: int


class _Composer:
    def __init__(self, next_event: Callable[[], Any], report: Report) -> None:
        self._next = next_event
        self._report = report
        self._anchors: dict[str, _Anchor] = {}
        self._nodes = self._characters = self._deepest = 0

    def document(self) -> Node:
        self._next()
        if isinstance(self._next(), yaml.StreamEndEvent):
            raise _UnreadableError(START, "the file is empty", "write its contents, or delete it")
        root = self._node(self._next(), 1)
        self._next()
        if not isinstance(event := self._next(), yaml.StreamEndEvent):
            raise _UnreadableError(_span(event), "a second YAML document starts here", "remove ---")
        return root

    def _node(self, event: Any, depth: int) -> Node:
        if type(event) is yaml.AliasEvent:
            return self._alias(event, depth)
        if not event.anchor:
            return self._value(event, depth)
        nodes, characters, deepest = self._nodes, self._characters, self._deepest
        self._deepest = 0
        node = self._value(event, depth)
        size = self._nodes - nodes, self._characters - characters, self._deepest - depth
        self._anchors[event.anchor] = _Anchor(node, *size)
        self._deepest = max(self._deepest, deepest)
        return node

    def _value(self, event: Any, depth: int) -> Node:
        if type(event) is yaml.ScalarEvent:
            self._count(event, 1, len(event.value), depth)
            return _scalar(event)
        self._count(event, 1, 0, depth)
        return self._nested(event, depth)

    def _alias(self, event: Any, depth: int) -> Node:
        if not (anchor := self._anchors.get(event.anchor)):
            message = f"no anchor &{event.anchor} is complete before this alias"
            self._report.add(_span(event), "syntax", message, "define it first, or quote the value")
            return Scalar(_span(event), None, BROKEN_ALIAS)
        self._count(event, anchor.nodes, anchor.characters, depth + anchor.height)
        return anchor.node

    def _nested(self, opening: Any, depth: int) -> Node:
        members: list[Node] = []
        while True:
            event = self._next()
            if type(event) is yaml.ScalarEvent and not event.anchor:  # Most are: save two calls.
                self._count(event, 1, len(event.value), depth + 1)
                members.append(_scalar(event))
            elif type(event) in _ENDS:
                break
            else:
                members.append(self._node(event, depth + 1))
        span = _span(opening, event)
        if type(opening) is yaml.SequenceStartEvent:
            return Sequence(span, tuple(members))
        return Mapping(span, tuple(zip(map(_key, members[::2]), members[1::2], strict=True)))

    def _count(self, event: Any, nodes: int, characters: int, depth: int) -> None:
        self._nodes += nodes
        self._characters += characters
        if depth > self._deepest:
            self._deepest = depth
        if depth > MAX_DEPTH:
            raise _UnreadableError(
                _span(event), f"values nest over {MAX_DEPTH} deep", "flatten them"
            )
        if self._nodes > MAX_NODES or self._characters > MAX_EXPANDED_CHARACTERS:
            message = "the file is too large once its aliases are expanded"
            raise _UnreadableError(_span(event), message, "use fewer values or aliases")


def _span(first: Any, last: Any = None) -> Span:
    start, end = first.start_mark, (last or first).end_mark
    return Span(start.line + 1, start.column + 1, end.line + 1, end.column + 1)


def _key(node: Node) -> Text:
    if not isinstance(node, Scalar):
        hint = "write ${{ }} for an expression, or quote a value that starts with {"
        raise _UnreadableError(node.span, "a key must be text", hint)
    return node


def _scalar(event: Any) -> Scalar:
    start, end, text, style = event.start_mark, event.end_mark, event.value, event.style or ""
    span = Span(start.line + 1, start.column + 1, end.line + 1, end.column + 1)
    if not event.tag:
        is_text = style or (text not in _WORDS and text[0] not in _NUMBER_STARTS)
        return Scalar(span, text if is_text else _plain_value(text), style)
    if (tag := event.tag.removeprefix(_TAG_PREFIX)) == "str":
        return Scalar(span, text, style)
    if tag not in _TAG_TYPES:
        hint = "quote a value that starts with !, or wrap a condition in ${{ }}"
        raise _UnreadableError(span, f"GitHub does not know the YAML tag {event.tag}", hint)
    scalar = Scalar(span, text if style else _plain_value(text), style)
    if type(scalar.value) is not _TAG_TYPES[tag]:
        raise _UnreadableError(span, f"this value is not a plain !!{tag}", "remove the tag")
    return scalar


def _plain_value(text: str) -> bool | float | str | None:
    if text in _WORDS:
        return _WORDS[text]
    if _DECIMAL.fullmatch(text):
        return float(text)
    return float(int(text, 0)) if _HEX_OR_OCTAL.fullmatch(text) else text
