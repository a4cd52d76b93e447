"""Follows tainted text through one script, to the outputs and variables that it leaves behind."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from roost.check.engine.analysis.scripts import EXPANSIONS, Command, Script
from roost.check.engine.analysis.taint import Taint, pasted_into, worst
from roost.expressions.tree import Expr

if TYPE_CHECKING:
    from tree_sitter import Node as Syntax

# Commands whose output still holds the text that they were given.
_FILTERS = "awk basename cat cut dirname echo grep head jq paste printf sed sort tail tr uniq xargs"
_PASSING = frozenset(_FILTERS.split())
_KEEPS_ONLY_SOME_CHARACTERS = re.compile(r"(?:s.|//)\[[\^!]|\btr +(?:-\w+ +)*-\w*c")
_STATEMENTS = ("variable_assignment", "for_statement", "test_command", "command")
_FILE = re.compile(r"\$\{?GITHUB_(OUTPUT|ENV)\b")
_ENTRY = re.compile(r"(?P<name>[\w-]+)(?P<sign>=|<<)")
_OLD_COMMAND = re.compile(r"::set-(?P<file>output|env) name=(?P<name>[\w-]+)::")


class Stored(Struct, frozen=True):
    file: str  # "OUTPUT" or "ENV"
    name: str
    taint: Taint | None


class ScriptTaints:
    """What is tainted at each point of one script."""

    def __init__(
        self, script: Script, env: dict[str, Taint], of_expr: Callable[[Expr], Taint | None]
    ) -> None:
        self._script = script
        self._variables = dict(env)
        self._holes = {hole.start: of_expr(hole.expr) for hole in script.holes}
        self._files = list(_FILE.finditer(script.text))
        self._open: dict[str, str] = {}  # by file, the name whose value spans several lines

    def stored(self) -> Iterator[Stored]:
        script = self._script
        if not (self._variables or any(self._holes.values())):
            return
        for syntax in script.find(*_STATEMENTS):
            if command := script.command(syntax):
                yield from self._run(command)
            elif syntax.type == "test_command":
                self._test(syntax)
            elif syntax.type != "command":
                self._assign(syntax)

    def _assign(self, syntax: "Syntax") -> None:
        name = self._script.variable(syntax)
        taint = worst([self._taint(value) for value in syntax.children_by_field_name("value")])
        always = syntax.parent is not None and syntax.parent.type == "program"
        if taint:
            self._variables[name] = taint
        elif always and "+=" not in self._script.written(syntax):
            self._variables.pop(name, None)

    def _test(self, syntax: "Syntax") -> None:
        """Takes a variable that is tested against an anchored pattern to be validated."""
        if re.search(r"=~\s*\^(?!.*\.[*+]).*\$", self._script.written(syntax)):
            for expansion in self._script.find(*EXPANSIONS, within=syntax):
                self._variables.pop(self._script.variable(expansion), None)

    def _taint(self, syntax: "Syntax") -> Taint | None:
        script = self._script
        text = script.written(syntax)
        inner = [c for node in script.find("command", within=syntax) if (c := script.command(node))]
        if any(c.name not in _PASSING for c in inner) or _KEEPS_ONLY_SOME_CHARACTERS.search(text):
            return None
        expansions = script.find(*EXPANSIONS, within=syntax)
        # `${#name}` gives only a length.
        names = [script.variable(e) for e in expansions if "${#" not in script.written(e)]
        holes = [self._holes[hole.start] for hole in script.holes_within(syntax)]
        taint = worst([*holes, *map(self._variables.get, names)])
        if taint is None or script.find("arithmetic_expansion", within=syntax):
            return None
        if any(command.name == "jq" for command in inner):
            return replace(taint, is_json=True, is_pasted=False)
        constant = script.masked[syntax.start_byte : syntax.end_byte]
        patterns = [c.syntax for c in inner if c.name in ("awk", "grep", "sed", "tr")]
        for node in (*patterns, *expansions):
            constant = constant.replace(script.masked[node.start_byte : node.end_byte], "")
        return pasted_into(constant, taint)

    def _run(self, command: Command) -> Iterator[Stored]:
        script = self._script
        if command.name == "read":
            fed = script.find("herestring_redirect", within=command.syntax)
            if taint := worst([self._taint(text) for text in fed]):
                self._variables |= dict.fromkeys(command.words[1:], taint)
        if command.name not in ("echo", "printf", "cat"):
            return
        file, here_document = _destination(script, command.syntax, self._files)
        if here_document:
            yield from self._store_lines(file, here_document)
            return
        text = " ".join(word for word in command.words[1:] if not re.fullmatch(r"-[a-zA-Z]+", word))
        if command.name == "printf":
            text = _with_first_argument(command.words[1:])
        if old := _OLD_COMMAND.match(text):
            file, name = old["file"].upper(), old["name"]
        elif entry := _ENTRY.match(text):
            name = entry["name"]
            self._open[file] = name if entry["sign"] == "<<" else ""
        else:
            name = self._open.get(file, "")
        if file and name:
            yield self._store(file, name, self._taint(command.syntax), *command.syntax.byte_range)

    def _store_lines(self, file: str, body: "Syntax") -> Iterator[Stored]:
        script, start = self._script, body.start_byte
        for line in script.written(body).split("\n") if file else ():
            end = start + len(line)
            if entry := _ENTRY.match(line.strip()):
                names = re.findall(r"\$\{?(\w+)", line)
                holes = [taint for at, taint in self._holes.items() if start <= at < end]
                taint = worst([*holes, *map(self._variables.get, names)])
                constant = re.sub(r"\$\{.*?\}", "", script.masked[start:end])
                taint = taint and pasted_into(constant, taint)
                yield self._store(file, entry["name"], taint, start, end)
            start = end + 1

    def _store(self, file: str, name: str, taint: Taint | None, start: int, end: int) -> Stored:
        if taint and taint.is_pasted and not taint.stored_at:
            taint = replace(taint, stored_at=self._script.locate(start, end))
        return Stored(file, name, taint)


def _with_first_argument(words: tuple[str, ...]) -> str:
    """Enough of what printf prints to tell the entry's name."""
    return words[0].replace("%s", words[1], 1) if words[1:] else "".join(words)


def _destination(
    script: Script, syntax: "Syntax", files: list[re.Match[str]]
) -> "tuple[str, Syntax | None]":
    """Which of GitHub's files a command writes to, and the here-document that it is fed."""
    while (parent := syntax.parent) and parent.type != "command_substitution":
        is_last = parent.type != "list" or parent.end_byte == syntax.end_byte
        if parent.type in ("redirected_statement", "pipeline"):
            at = bisect_left(files, syntax.end_byte, key=re.Match.start)
            if at < len(files) and (file := files[at]).end() <= parent.end_byte:
                bodies = script.find("heredoc_body", within=parent)
                return file[1], next((b for b in bodies if b.start_byte >= syntax.end_byte), None)
        if not is_last and parent.parent and parent.parent.type == "redirected_statement":
            parent = parent.parent  # That redirection is only the last command's.
        syntax = parent
    return "", None
