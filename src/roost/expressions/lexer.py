"""Splits an expression into tokens where GitHub's runner would."""

import math
import re
from functools import cache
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


_TOKEN = r"""(?x) \s* (?:
      (?P<name> [A-Za-z_][A-Za-z0-9_-]* ) (?! [^\s()\[\],.!<>=&|] )
    | (?P<symbol> [!<>=]= | && | \|\| | [!<>()\[\],*.] )
    | (?P<string> '(?:[^']|'')*'(?!') )
    | (?P<other> \S )
)"""
_WORD = r".[^\s()\[\],.!<>=&|]*"
_NUMBER = r".[^\s()\[\],!<>=&|]*"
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
    previous = None
    while found := _token_pattern().match(text, start, end):
        tokens.append(previous := _read_token(found, previous))
        start = previous.end
    return [*tokens, Token("end", "", end)]


@cache
def _token_pattern() -> re.Pattern[str]:
    return re.compile(_TOKEN)


def _read_token(found: re.Match[str], previous: Token | None) -> Token:
    kind = found.lastgroup or ""
    word, start = found[kind], found.start(kind)
    if kind == "name":
        if word in _KEYWORDS and not (previous and previous.text == "."):
            return Token("literal", word, start, _KEYWORDS[word])
        return Token("name", word, start)
    if kind == "symbol" and not (word == "." and _starts_operand(previous)):
        return Token("symbol", word, start)
    if kind == "string":
        return Token("literal", word, start, word[1:-1].replace("''", "'"))
    text, end = found.string, found.endpos
    if word == "'":
        raise ExpressionError("this string is never closed", start, end, "add a closing '")
    if word not in "+-.0123456789":
        raise _unexpected(_match(_WORD, text, start, end)[0], start)
    word = _match(_NUMBER, text, start, end)[0]
    if math.isnan(number := parse_number(word)):
        raise _unexpected(word, start)
    return Token("literal", word, start, number)


def _starts_operand(previous: Token | None) -> bool:
    return previous is None or (previous.kind == "symbol" and previous.text not in ")]*.")


def _match(pattern: str, text: str, start: int, end: int) -> re.Match[str]:
    match = re.compile(pattern).match(text, start, end)
    assert match, "these patterns match at any position"
    return match


def _unexpected(word: str, start: int) -> ExpressionError:
    message = f"unexpected {word} in an expression"
    return ExpressionError(message, start, start + len(word), _HINTS.get(word[0], ""))
