"""Expression values and GitHub's rules for converting and comparing them."""

import math
import re
from typing import TYPE_CHECKING, Any, TypeAlias

from msgspec import Struct


class Unknown(Struct, frozen=True):
    """A value that only running can produce. Sometimes its truth is known all the same."""

    truth: bool | None = None


UNKNOWN = Unknown()

if TYPE_CHECKING:
    Value: TypeAlias = "bool | float | str | list[Value] | dict[str, Value] | Unknown | None"
else:
    Value = Any  # msgspec cannot decode a recursive alias.

Object: TypeAlias = dict[str, Value]


class CaseSensitiveObject(dict[str, Value]):
    """The `env` context: the only object whose keys keep their case."""


class PartlyKnownObject(dict[str, Value]):
    """An object whose missing keys are unknown rather than null."""


# Patterns in this package are compiled on first use, which a short run never makes.
DECIMAL = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_HEX_OR_OCTAL = r"0x[0-9a-fA-F]+|0o[0-7]+"
_FEWEST_INDEXED_KEYS = 32
_MOST_INDEXES = 16
_INFINITIES = {"infinity": math.inf, "+infinity": math.inf, "-infinity": -math.inf}


def parse_number(text: str) -> float:
    """Reads a number as GitHub does. NaN for text that is not one."""
    text = text.strip()
    if not text:
        return 0.0
    if re.fullmatch(f"[+-]?{DECIMAL}", text):
        return float(text)
    if re.fullmatch(_HEX_OR_OCTAL, text):
        # The runner reads these as 32-bit two's complement.
        bits = int(text, 0)
        signed = bits - 2**32 if bits >= 2**31 else bits
        return float(signed) if bits < 2**32 else math.nan
    return _INFINITIES.get(text.lower(), math.nan)


def format_number(number: float) -> str:
    """Fifteen significant digits in .NET's style, as in `1E-05`."""
    if math.isnan(number):
        return "NaN"
    if math.isinf(number):
        return "Infinity" if number > 0 else "-Infinity"
    return f"{number:.15G}" if number else "0"


def to_string(value: Value) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return format_number(value)
    return "Array" if isinstance(value, list) else "Object"


def to_number(value: Value) -> float:
    if value is None:
        return 0.0
    if isinstance(value, int | float):
        return float(value)
    return parse_number(value) if isinstance(value, str) else math.nan


def truth(value: Value) -> bool | None:
    """Whether the value counts as true. None where only running can tell."""
    if isinstance(value, Unknown):
        return value.truth
    if isinstance(value, list | dict):
        return True
    return bool(value) and not (isinstance(value, float) and math.isnan(value))


def is_primitive(value: Value) -> bool:
    return not isinstance(value, list | dict | Unknown)


def is_known(value: Value) -> bool:
    """Whether no part of the value is unknown."""
    if isinstance(value, Unknown | PartlyKnownObject):
        return False
    if isinstance(value, dict):
        return all(map(is_known, value.values()))
    return all(map(is_known, value)) if isinstance(value, list) else True


def fold_case(text: str) -> str:
    """Upper case, one character for one, as .NET's ordinal comparison has it."""
    if text.isascii():
        return text.upper()
    return "".join(
        upper if len(upper := char.upper()) == 1 and upper.isascii() == char.isascii() else char
        for char in text
    )


def find_key(mapping: Object, key: str) -> str | None:
    """The spelling under which `mapping` holds `key`."""
    if key in mapping:
        return key
    if isinstance(mapping, CaseSensitiveObject):
        return None
    folded = fold_case(key)
    return next((name for name in mapping if fold_case(name) == folded), None)


class KeyFinder:
    """`find_key` for many searches of a few large objects, which may gain keys but lose none."""

    def __init__(self) -> None:
        # By the object's id. Holding the object keeps that id from being used again.
        self._indexes: dict[int, tuple[Object, int, dict[str, str]]] = {}

    def find(self, mapping: Object, key: str) -> str | None:
        is_small = len(mapping) < _FEWEST_INDEXED_KEYS
        if is_small or key in mapping or isinstance(mapping, CaseSensitiveObject):
            return find_key(mapping, key)
        _, size, spellings = self._indexes.get(id(mapping), (mapping, 0, {}))
        if size != len(mapping):
            if len(self._indexes) >= _MOST_INDEXES:
                self._indexes.clear()
            spellings = {fold_case(name): name for name in reversed(mapping)}
            self._indexes[id(mapping)] = mapping, len(mapping), spellings
        return spellings.get(fold_case(key))


def lookup(value: Value, *keys: str) -> Value:
    """`value.a.b` as an expression would read it."""
    for key in keys:
        if not isinstance(value, dict):
            return UNKNOWN if isinstance(value, Unknown) else None
        found = find_key(value, key)
        if found is None:
            return UNKNOWN if isinstance(value, PartlyKnownObject) else None
        value = value[found]
    return value


def loosely_equal(left: Value, right: Value) -> bool:
    if isinstance(left, str) and isinstance(right, str):
        return fold_case(left) == fold_case(right)
    if is_primitive(left) and is_primitive(right):
        return to_number(left) == to_number(right)
    return left is right


def loose_key(value: Value) -> float | str:
    """A key for a dictionary, which all values that are loosely equal share."""
    text = fold_case(value).lower() if isinstance(value, str) else ""
    number = to_number(text or value)
    return text if math.isnan(number) else number


def loosely_less(left: Value, right: Value) -> bool:
    if isinstance(left, str) and isinstance(right, str):
        return _code_units(left) < _code_units(right)
    return to_number(left) < to_number(right)


def _code_units(text: str) -> bytes:
    return fold_case(text).encode("utf-16-be", "surrogatepass")


def describe(value: Value) -> str:
    """The value as it would be written in an expression, for messages."""
    if isinstance(value, Unknown):
        return "not known yet"
    if value is None:
        return "null"
    if isinstance(value, str):
        return "'{}'".format(value.replace("'", "''"))
    if isinstance(value, list):
        return "[" + ", ".join(map(describe, value)) + "]"
    return "an object" if isinstance(value, dict) else to_string(value)
