"""What a script sets up in its own shell, all of which ends with its step."""

import re
from typing import TYPE_CHECKING

from roost.check.engine.analysis.scripts import Script, is_inside

if TYPE_CHECKING:
    from tree_sitter import Node as Syntax

_ELSEWHERE = ("function_definition", "subshell", "command_substitution", "do_group", "pipeline")
_INDIFFERENT = frozenset({":", "true", "echo", "printf", "exit", "set", "unset", "cd", "[", "test"})


def in_main_shell(script: Script, syntax: "Syntax") -> bool:
    """Whether a statement runs once, in the step's own shell, before whatever follows it."""
    return (
        script.is_understood
        and not is_inside(syntax, *_ELSEWHERE)
        and not any(command.name == "trap" for command in script.commands)
    )


def runs_something_after(script: Script, syntax: "Syntax") -> bool:
    """Whether a later command could be affected by the shell's variables or folder."""
    return any(
        command.syntax.start_byte >= syntax.end_byte and command.name not in _INDIFFERENT
        for command in script.commands
    )


def mentions(text: str, name: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) is not None
