"""A step exports a variable for later steps, which never see it.

Each step is a new shell. An `export` is reported when nothing after it in the step could use
it, or when a later step reads the variable and nothing else sets it. Write
`echo "NAME=VALUE" >> "$GITHUB_ENV"`, or for PATH `echo DIR >> "$GITHUB_PATH"`.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from functools import cache

from roost.check.engine.analysis.mentions import WORD, Mentions
from roost.check.engine.analysis.scripts import EXPANSIONS, Script, scripts_by_job
from roost.check.engine.parsed_file import ParsedFile, cached_per_job
from roost.check.engine.rule import Finding, Findings
from roost.expressions.tree import access_path
from roost.workflow.model import Job
from roost.workflow.nodes import fields

_LOST = "this export is lost when the step ends"
_STORES_ALL = re.compile(r"\b(env|printenv)\b.*(>>|\|)")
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
        names = [name for name in names if not _stored_by(file, script.job)(name)]
        hint = 'write: echo "{0}=VALUE" >> "$GITHUB_ENV", or set it under the job\'s "env"'
        unused = (
            [] if script.runs_something_after(export) else _unused(script, names, export.end_byte)
        )
        if unused:
            message = f"{_LOST}, and nothing before that uses {unused[0]}"
            yield Finding(script.span(export), message, hint.format(unused[0]))
            continue
        for name in names:
            readers = _readers(file, script.job).get(name, [])
            if (later := bisect_right(readers, position)) < len(readers):
                line = scripts[readers[later]].step.span.line
                message = f"{_LOST}, but the step on line {line} reads {name}"
                yield Finding(script.span(export), message, hint.format(name))


def _unused(script: Script, names: list[str], after: int) -> list[str]:
    return [name for name in names if script.mentions.get(name, [0])[-1] < after]


@cached_per_job
def _stored_by(file: ParsedFile, job: Job) -> Callable[[str], bool]:
    """A test of whether some step of the job writes a variable where later steps get it."""
    texts = [script.text for script in scripts_by_job(file)[job.id]]
    storing = [text for text in texts if "GITHUB_ENV" in text or "::set-env" in text]
    stores_all = any(map(_STORES_ALL.search, storing))
    lines = Mentions(line for text in storing for line in text.split("\n"))

    @cache
    def is_stored(name: str) -> bool:
        if stores_all or (name == "PATH" and any("GITHUB_PATH" in text for text in texts)):
            return True
        entry = rf"(echo|printf).*\b{re.escape(name)}(=|<<|::)"
        return any(re.search(entry, line) for line in lines.candidates(name))

    return is_stored


@cached_per_job
def _readers(file: ParsedFile, job: Job) -> dict[str, list[int]]:
    """By variable, the positions of the scripts that read it, where nothing else could set it."""
    container_env = fields(fields(job.container).get("env"))
    found: dict[str, list[int]] = {}
    exported: set[str] = set()  # by the scripts so far
    for position, script in enumerate(scripts_by_job(file)[job.id]):
        words = WORD.findall(script.text)
        for name in () if exported.isdisjoint(words) else _variables_read(script):
            is_set = name in container_env or name in file.env_of(job, script.step)
            if not (is_set or _SET_ANYWAY.fullmatch(name)):
                found.setdefault(name, []).append(position)
        for export in script.find("declaration_command") if "export" in words else ():
            exported.update(map(script.variable, export.named_children))
    return found


def _variables_read(script: Script) -> set[str]:
    """The variables that the script reads, and cannot have set itself."""
    if any(command.name in (".", "source", "eval") for command in script.commands):
        return set()
    paths = (access_path(hole.expr) or () for hole in script.holes)
    pasted = {path[1] for path in paths if len(path) == 2 and path[0] == "env"}
    reads = Counter(script.written(node).strip("${}") for node in script.find(*EXPANSIONS))
    return pasted | {name for name in reads if reads[name] == len(script.mentions.get(name, ()))}
