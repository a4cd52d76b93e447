"""Follows the colours and other text attributes that a log's escapes leave in force."""

import re
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

_STYLE = re.compile(rb"\x1b\[([0-9;:]{0,60})m")
_RESET = b"\x1b[0m"
# Of the attributes that ansi.js draws, each with the codes that set it and the one that ends it.
_ATTRIBUTES = {
    "bold": ({1}, 22),
    "faint": ({2}, 22),
    "italic": ({3}, 23),
    "underline": ({4}, 24),
    "struck": ({9}, 29),
    "colour": ({*range(30, 39), *range(90, 98)}, 39),
    "background": ({*range(40, 49), *range(100, 108)}, 49),
}


class Style(Struct, frozen=True):
    """The codes that are in force, by attribute."""

    codes: dict[str, str] = {}

    def after(self, output: bytes) -> "Style":
        """The style at the end of the output, which may repeat the end of earlier output."""
        if b"\x1b" not in output:
            return self
        codes = dict(self.codes)
        escapes = _STYLE.findall(output, max(0, output.rfind(_RESET)))
        for parameters in reversed(dict.fromkeys(reversed(escapes))):  # the last of each
            codes |= _changes(parameters)
        return self if codes == self.codes else Style(codes)

    def escape(self) -> str:
        """The escape that sets this style, or nothing for plain text."""
        codes = ";".join(filter(None, self.codes.values()))
        return codes and f"\x1b[{codes}m"


@lru_cache(maxsize=1024)
def _changes(parameters: bytes) -> dict[str, str]:
    changes = {}
    for code, written in _codes(parameters.decode()):
        for attribute, (setting, ending) in _ATTRIBUTES.items():
            if code in setting:
                changes[attribute] = written
            elif code in (0, ending):
                changes[attribute] = ""
    return changes


def _codes(parameters: str) -> Iterator[tuple[int, str]]:
    """Each code, and how it is written with its arguments, as in 38;5;21."""
    numbers = [int(number or 0) for number in re.split("[;:]", parameters.replace("2::", "2:"))]
    while numbers:
        length = 1
        if numbers[0] in (38, 48):
            length = 3 if numbers[1:2] == [5] else 5
        written, numbers = numbers[:length], numbers[length:]
        if len(written) == length:
            yield written[0], ";".join(map(str, written))
