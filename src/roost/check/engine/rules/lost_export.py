"""A step exports a variable for later steps, which never see it.

Each step is a new shell. An `export` is reported when nothing after it in the step could use
it, or when a later step reads the variable and nothing else sets it. Write
`echo "NAME=VALUE" >> "$GITHUB_ENV"`, or for PATH `echo DIR >> "$GITHUB_PATH"`.
"""

import re

from roost.check.engine.analysis.scripts import EXPANSIONS, Script, count_mentions, scripts_by_job
from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings
from roost.expressions.tree import access_path
from roost.workflow.nodes import fields

_LOST = "this export is lost when the step ends"
_SET_ANYWAY = re.compile(r"\w*PATH|HOME|USER|LANG|TMPDIR|CI|(GITHUB|RUNNER)_\w+")


def check(file: ParsedFile) -> Findings:
    for scripts in scripts_by_job(file).values():
        for position, script in enumerate(scripts):
            if "export" in script.text:
                yield from _check_script(file, script, scripts, position)


def _check_script(
    file: ParsedFile, script: Script, scripts: list[Script], position: int
) -> Findings:
    for export in script.find("declaration_command"):
        if not script.written(export).startswith("export") or not script.in_main_shell(export):
            continue
        names = [name for child in export.named_children if (name := script.variable(child))]
        names = [name for name in names if not _is_stored(name, scripts)]
        hint = 'write: echo "{0}=VALUE" >> "$GITHUB_ENV", or set it under the job\'s "env"'
        rest = script.text[export.end_byte :]
        unused = [name for name in names if not count_mentions(rest, name)]
        if unused and not script.runs_something_after(export):
            message = f"{_LOST}, and nothing before that uses {unused[0]}"
            yield Finding(script.span(export), message, hint.format(unused[0]))
            continue
        for name in names:
            reader = next((s for s in scripts[position + 1 :] if _expects(file, s, name)), None)
            if reader:
                line = reader.step.span.line
                message = f"{_LOST}, but the step on line {line} reads {name}"
                yield Finding(script.span(export), message, hint.format(name))


def _is_stored(name: str, scripts: list[Script]) -> bool:
    """Whether some step of the job writes the variable where later steps get it."""
    texts = [script.text for script in scripts]
    if name == "PATH" and any("GITHUB_PATH" in text for text in texts):
        return True
    entry = re.compile(rf"(echo|printf).*\b{re.escape(name)}(=|<<|::)|\b(env|printenv)\b.*(>>|\|)")
    return any(entry.search(text) for text in texts if "GITHUB_ENV" in text or "::set-env" in text)


def _expects(file: ParsedFile, script: Script, name: str) -> bool:
    """Whether the script reads the variable, and nothing else could have set it."""
    if name not in script.text or _SET_ANYWAY.fullmatch(name):
        return False
    container_env = fields(fields(script.job.container).get("env"))
    if name in file.env_of(script.job, script.step) or name in container_env:
        return False
    if any(command.name in (".", "source", "eval") for command in script.commands):
        return False
    if any(access_path(hole.expr) == ("env", name) for hole in script.holes):
        return True
    reads = [e for e in script.find(*EXPANSIONS) if script.written(e).strip("${}") == name]
    return 0 < len(reads) == count_mentions(script.text, name)
