"""Imports PyYAML and msgspec without the work that they do for features that Roost never uses.

That work would add some 35 ms to every run.
"""

import re
import sys
from functools import cached_property
from importlib import import_module
from typing import Any

_compile = re.compile


class _DeferredPattern:
    """Stands in for a library's regular expression, and compiles it on first use."""

    def __init__(self, pattern: str | bytes, flags: int = 0) -> None:
        self._arguments = pattern, flags

    @cached_property
    def _compiled(self) -> re.Pattern[Any]:
        return _compile(*self._arguments)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._compiled, name)


def _import_with_deferred_patterns(name: str) -> None:
    re.compile = _DeferredPattern  # type: ignore[assignment]
    try:
        import_module(name)
    finally:
        re.compile = _compile


def import_yaml() -> None:
    """Its patterns serve the pure-Python parser, and the types of YAML 1.1."""
    if "yaml" not in sys.modules:
        _import_with_deferred_patterns("yaml")


def import_msgspec() -> None:
    """It loads typing_extensions wherever that is installed, for names that Python 3.11 has."""
    if "typing_extensions" not in sys.modules:
        sys.modules["typing_extensions"] = None  # type: ignore[assignment]
        try:
            _import_with_deferred_patterns("msgspec")
        finally:
            del sys.modules["typing_extensions"]
