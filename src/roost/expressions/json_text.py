"""JSON as `toJSON` writes it and `fromJSON` reads it."""

import json
import re

from roost.expressions.tree import ExpressionError
from roost.expressions.values import DECIMAL, Object, Value, fold_case, to_string

_MAX_DEPTH = 64
# GitHub reads JSON with Json.NET, and real workflows rely on what that lets through:
# single quotes, bare keys, comments and trailing commas.
_TOKEN = r"""(?sx) (?:\s|//[^\n]*|/\*.*?\*/)*
    ("[^"\\]*(?:\\.[^"\\]*)*" | '[^'\\]*(?:\\.[^'\\]*)*' | [\w$+.-]+ | . | \Z)"""
_NUMBER = f"-?(?:{DECIMAL}|Infinity)|NaN"
_BARE_KEY = r"[\w$]+"
_QUOTE_OR_ESCAPE = r'(?s)\\.|"'
_CONSTANTS: dict[str, Value] = {"true": True, "false": False, "null": None, "undefined": None}


def to_json(value: Value, indent: str = "\n") -> str:
    inner = indent + "  "
    if isinstance(value, list):
        items = ",".join(inner + to_json(item, inner) for item in value)
        return f"[{items}{indent}]" if value else "[]"
    if isinstance(value, dict):
        items = ",".join(f"{inner}{to_json(k)}: {to_json(v, inner)}" for k, v in value.items())
        return f"{{{items}{indent}}}" if value else "{}"
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    return "null" if value is None else to_string(value)


def from_json(text: str) -> Value:
    """The first value in `text`. Like GitHub, this ignores whatever follows it."""
    if not text.strip():
        raise ExpressionError("fromJSON was given empty text")
    reader = _Reader(text)
    return reader.value(reader.next(), 0)


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = re.finditer(_TOKEN, text)
        self._offset = 0

    def next(self) -> str:
        match = next(self._tokens, None)
        self._offset = match.start(1) if match else len(self._text)
        return match[1] if match else ""

    def value(self, token: str, depth: int) -> Value:
        if depth > _MAX_DEPTH:
            raise ExpressionError(f"fromJSON was given text that nests over {_MAX_DEPTH} deep")
        if token == "[":
            return self._array(depth)
        if token == "{":
            return self._object(depth)
        if token in _CONSTANTS:
            return _CONSTANTS[token]
        return float(token) if re.fullmatch(_NUMBER, token) else self._string(token)

    def _array(self, depth: int) -> Value:
        items = []
        token = self.next()
        while token != "]":
            items.append(self.value(token, depth + 1))
            token = self._after_item("]")
        return items

    def _object(self, depth: int) -> Value:
        members: Object = {}
        spellings: dict[str, str] = {}  # Keys ignore case, and keep their first spelling.
        token = self.next()
        while token != "}":
            key = token if re.fullmatch(_BARE_KEY, token) else self._string(token)
            if self.next() != ":":
                raise self._invalid()
            key = spellings.setdefault(fold_case(key), key)
            members[key] = self.value(self.next(), depth + 1)
            token = self._after_item("}")
        return members

    def _after_item(self, closer: str) -> str:
        token = self.next()
        if token not in (",", closer):
            raise self._invalid()
        return self.next() if token == "," else token

    def _string(self, token: str) -> str:
        if len(token) < 2 or token[0] not in "\"'":
            raise self._invalid()
        respelled = {"\\'": "'", '"': '\\"'}
        body = re.sub(_QUOTE_OR_ESCAPE, lambda old: respelled.get(old[0], old[0]), token[1:-1])
        try:
            text: str = json.loads(f'"{body}"', strict=False)
            return text.encode(errors="replace").decode()  # Half a surrogate pair is not text.
        except ValueError:
            raise self._invalid() from None

    def _invalid(self) -> ExpressionError:
        # The text is not quoted: it may be a secret, and an excerpt would slip past the masks.
        place = f"at character {self._offset + 1} of {len(self._text)}"
        return ExpressionError(f"fromJSON was given text that stops being JSON {place}")
