"""Reads workflow commands: `::name key=value::data` and the older `##[name key=value]data`."""

import re
from collections.abc import Container

from msgspec import Struct

_CURRENT = re.compile(r"\s*::([^ ]*?)(?: (.*?))?::(.*)", re.DOTALL)
_OLDER = re.compile(r"##\[([^ \]]*)(?: ([^\]]*))?\](.*)", re.DOTALL)
_Escapes = tuple[tuple[str, str], ...]
_LINE_ESCAPES = (("%0D", "\r"), ("%0A", "\n"))
_PROPERTY_ESCAPES = (*_LINE_ESCAPES, ("%3A", ":"), ("%2C", ","))
_OLDER_ESCAPES = (*_LINE_ESCAPES, ("%3B", ";"), ("%5D", "]"))


class WorkflowCommand(Struct, frozen=True):
    name: str
    properties: dict[str, str]  # names in lower case
    data: str


def parse_command(line: str, known: Container[str]) -> WorkflowCommand | None:
    if (match := _CURRENT.match(line)) and match[1].lower() in known:
        return _command(match, ",", _PROPERTY_ESCAPES, _LINE_ESCAPES)
    if (match := _OLDER.match(line, max(0, line.find("##[")))) and match[1].lower() in known:
        return _command(match, ";", _OLDER_ESCAPES, _OLDER_ESCAPES)
    return None


def unescape_data(text: str) -> str:
    """What is read as the data of a command that ends in this text."""
    return _unescape(text, _LINE_ESCAPES)


def _command(
    match: re.Match[str], separator: str, in_properties: _Escapes, in_data: _Escapes
) -> WorkflowCommand:
    pairs = (item.partition("=") for item in (match[2] or "").strip().split(separator))
    properties = {key.lower(): _unescape(value, in_properties) for key, _, value in pairs if value}
    return WorkflowCommand(match[1].lower(), properties, _unescape(match[3], in_data))


def _unescape(text: str, escapes: _Escapes) -> str:
    for escape, character in escapes:
        text = text.replace(escape, character)
    return text.replace("%25", "%")
