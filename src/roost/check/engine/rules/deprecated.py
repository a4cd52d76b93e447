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
_FILES = {"set-output": "OUTPUT", "save-state": "STATE", "set-env": "ENV", "add-path": "PATH"}


def check(file: ParsedFile) -> Findings:
    for script in all_scripts(file):
        for match in _COMMAND.finditer(script.text):
            if script.text[: match.start()].rpartition("\n")[2].lstrip().startswith("#"):
                continue
            name = match[1] or match[3]
            entry, target = f"{match[2]}=" if match[2] else "", f'"$GITHUB_{_FILES[name]}"'
            state = "switched off" if name in ("set-env", "add-path") else "deprecated"
            yield Finding(
                script.locate(*match.span()),
                f"the {name} command is {state}",
                f'write: echo "{entry}VALUE" >> {target}',
                edits=_repair(script, match, entry, target),
            )


def _repair(script: Script, match: re.Match[str], entry: str, target: str) -> tuple[Edit, ...]:
    # A value with escaped line breaks needs the multi-line form, and a quoted scalar new escapes.
    if (
        not script.is_understood
        or script.node.style in ("'", '"')
        or re.search("%0[AD]|%25", script.text)
    ):
        return ()
    for command in script.commands:
        parent = command.syntax.parent
        if (
            command.name == "echo"
            and len(command.parts) > 1
            and match.start() - command.parts[1].start_byte in (0, 1)
            and parent
            and parent.type not in ("redirected_statement", "pipeline", "command_substitution")
        ):
            end = command.syntax.end_byte
            old = script.text[match.start() : end]
            last = script.text[end - 1]
            if end == match.end():
                return (Edit(script.locate(match.start(), end), old, f"{entry} >> {target}"),)
            return (
                Edit(script.locate(*match.span()), match[0], entry),
                Edit(script.locate(end - 1, end), last, f"{last} >> {target}"),
            )
    return ()
