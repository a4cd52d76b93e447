"""A `shell: python` script has a syntax error or an undefined name.

The script is compiled, never run, by the Python that runs Roost.
"""

import builtins
import re
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from roost.check.engine.analysis.scripts import Script, all_scripts
from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings

if TYPE_CHECKING:
    from symtable import SymbolTable


def check(file: ParsedFile) -> Findings:
    for script in all_scripts(file):
        if re.fullmatch(r"python[\d.]*", script.shell):
            yield from _check_script(file, script)


def _check_script(file: ParsedFile, script: Script) -> Findings:
    import symtable

    try:
        with warnings.catch_warnings(action="ignore"):
            module = symtable.symtable(script.masked, "run", "exec")
    except SyntaxError as error:
        lines = script.masked.splitlines(keepends=True)
        start = sum(map(len, lines[: (error.lineno or 1) - 1])) + max(error.offset or 1, 1) - 1
        hint = "correct it, unless it needs a newer Python than Roost's own"
        yield Finding(script.locate(start, start + 1), f"invalid Python: {error.msg}", hint)
        return
    except (ValueError, RecursionError, MemoryError):
        return
    if re.search(r"import\s+\*|\b(exec|globals)\(", script.text):
        return
    symbols = [(table, symbol) for table in _tables(module) for symbol in table.get_symbols()]
    defined = set(dir(builtins)) | {
        symbol.get_name()
        for table, symbol in symbols
        if (table is module or symbol.is_global())
        and (symbol.is_assigned() or symbol.is_imported())
    }
    read = (s.get_name() for _, s in symbols if s.is_global() and s.is_referenced())
    for name in dict.fromkeys(read):
        if name in defined or "__" in name:  # Python's own, or what stands in for ${{ }}
            continue
        if uses := script.mentions.get(name):
            match = file.hints.nearest(name, defined)
            hint = f'did you mean "{match}"?' if match else "define or import it"
            span = script.locate(uses[0], uses[0] + len(name))
            yield Finding(span, f'"{name}" is not defined', hint)


def _tables(table: "SymbolTable") -> Iterator["SymbolTable"]:
    yield table
    for child in table.get_children():
        yield from _tables(child)
