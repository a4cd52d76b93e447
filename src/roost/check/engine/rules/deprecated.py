"""A script uses `set-output`, `save-state`, `set-env` or `add-path`.

GitHub has deprecated the first two and switched off the others. Append to the file that
`$GITHUB_OUTPUT`, `$GITHUB_STATE`, `$GITHUB_ENV` or `$GITHUB_PATH` names instead. `--fix` rewrites
a plain `echo` in bash or sh, unless the script escapes line breaks for the old command.
"""

import re

from roost.check.engine.analysis.scripts import Script, all_scripts
from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings
from roost.workflow.problems import Edit

REPAIRS = True
_COMMAND = re.compile(r"::(?:(set-output|save-state|set-env)\s+name=([^:\s]+)|(add-path))::")
_COMMENT = re.compile(r"[^\S\n]*#")
_FILES = {"set-output": "OUTPUT", "save-state": "STATE", "set-env": "ENV", "add-path": "PATH"}


def check(file: ParsedFile) -> Findings:
    for script in all_scripts(file):
        matches = list(_COMMAND.finditer(script.text))
        echoes = _repairable_echoes(script) if matches else {}
        for match in matches:
            line_start = script.text.rfind("\n", 0, match.start()) + 1
            if _COMMENT.match(script.text, line_start):
                continue
            name = match[1] or match[3]
            entry, target = f"{match[2]}=" if match[2] else "", f'"$GITHUB_{_FILES[name]}"'
            state = "switched off" if name in ("set-env", "add-path") else "deprecated"
            end = echoes.get(match.start()) or echoes.get(match.start() - 1)  # after a quote
            yield Finding(
                script.locate(*match.span()),
                f"the {name} command is {state}",
                f'write: echo "{entry}VALUE" >> {target}',
                edits=_repair(script, match, end, entry, target) if end else (),
            )


def _repairable_echoes(script: Script) -> dict[int, int]:
    """Where each plain `echo` ends, by where its first argument starts."""
    # A value with escaped line breaks needs the multi-line form, and a quoted scalar new escapes.
    if (
        not script.is_understood
        or script.node.style in ("'", '"')
        or re.search("%0[AD]|%25", script.text)
    ):
        return {}
    return {
        command.parts[1].start_byte: command.syntax.end_byte
        for command in script.commands
        if command.name == "echo"
        and len(command.parts) > 1
        and (parent := command.syntax.parent)
        and parent.type not in ("redirected_statement", "pipeline", "command_substitution")
    }


def _repair(
    script: Script, match: re.Match[str], end: int, entry: str, target: str
) -> tuple[Edit, ...]:
    if end == match.end():
        return (Edit(script.locate(*match.span()), match[0], f"{entry} >> {target}"),)
    last = script.text[end - 1]
    return (
        Edit(script.locate(*match.span()), match[0], entry),
        Edit(script.locate(end - 1, end), last, f"{last} >> {target}"),
    )
