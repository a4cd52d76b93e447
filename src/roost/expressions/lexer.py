"""Splits an expression into tokens where GitHub's runner would."""

import math
import re
from typing import Literal

from msgspec import Struct

from roost.expressions.tree import ExpressionError
from roost.expressions.values import parse_number


class Token(Struct, frozen=True):
    kind: Literal["literal", "name", "symbol", "end"]
    text: str
    start: int
    value: bool | float | str | None = None

    @property
    def end(self) -> int:
        return self.start + len(self.text)


_SPACE = r"\s*"
_SYMBOL = r"[!<>=]=|&&|\|\||[!<>()\[\],*.]"
_STRING = r"'(?:[^']|'')*'(?!')"
_WORD = r".[^\s()\[\],.!<>=&|]*"
_NUMBER = r".[^\s()\[\],!<>=&|]*"
_NAME = r"[A-Za-z_][A-Za-z0-9_-]*"
_KEYWORDS = {"null": None, "true": True, "false": False, "NaN": math.nan, "Infinity": math.inf}
_HINTS = {
    '"': "strings in expressions take single quotes",
    "=": "compare with ==",
    "&": "write && for and",
    "|": "write || for or",
    "$": "expressions do not nest: remove the inner ${{ }}; for a variable, write env.NAME",
    "+": "expressions have no arithmetic; join text with format()",
    "-": "expressions have no arithmetic",
}


def tokenize(text: str, start: int, end: int) -> list[Token]:
    """The tokens of `text[start:end]`, closed by an end token."""
    tokens: list[Token] = []
    while (start := _match(_SPACE, text, start, end).end()) < end:
        tokens.append(_read_token(text, start, end, tokens[-1] if tokens else None))
        start = tokens[-1].end
    return [*tokens, Token("end", "", end)]


def _read_token(text: str, start: int, end: int, previous: Token | None) -> Token:
    first = text[start]
    if first == "'":
        if not (string := re.compile(_STRING).match(text, start, end)):
            raise ExpressionError("this string is never closed", start, end, "add a closing '")
        return Token("literal", string[0], start, string[0][1:-1].replace("''", "'"))

    if first in "+-0123456789" or (first == "." and _starts_operand(previous)):
        word = _match(_NUMBER, text, start, end)[0]
        if math.isnan(number := parse_number(word)):
            raise _unexpected(word, start)
        return Token("literal", word, start, number)

    if symbol := re.compile(_SYMBOL).match(text, start, end):
        return Token("symbol", symbol[0], start)

    word = _match(_WORD, text, start, end)[0]
    if not re.fullmatch(_NAME, word):
        raise _unexpected(word, start)
    if word in _KEYWORDS and not (previous and previous.text == "."):
        return Token("literal", word, start, _KEYWORDS[word])
    return Token("name", word, start)


def _starts_operand(previous: Token | None) -> bool:
    return previous is None or (previous.kind == "symbol" and previous.text not in ")]*.")


def _match(pattern: str, text: str, start: int, end: int) -> re.Match[str]:
    match = re.compile(pattern).match(text, start, end)
    assert match, "these patterns match at any position"
    return match


def _unexpected(word: str, start: int) -> ExpressionError:
    message = f"unexpected {word} in an expression"
    return ExpressionError(message, start, start + len(word), _HINTS.get(word[0], ""))
