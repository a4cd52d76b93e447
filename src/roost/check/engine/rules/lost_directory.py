"""A step changes folder for the next step, which starts in the old one.

Each step is a new shell that starts in the workspace. A `cd` is reported when its own step
does nothing after it, or when the next step runs a script that exists only in that folder. Use
`working-directory`, on the step or under `defaults.run`.
"""

from itertools import pairwise

from roost.check.engine.analysis.script_files import missing_files
from roost.check.engine.analysis.scripts import Command, Script, scripts_by_job
from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings


def check(file: ParsedFile) -> Findings:
    for scripts in scripts_by_job(file).values():
        for script, following in pairwise(scripts):
            if "cd " not in script.text or following.step.working_directory:
                continue
            if "cd" in following.text and "cd" in following.mentions:
                continue
            moves = [command for command in script.commands if command.name == "cd"]
            if len(moves) == 1 and _is_relied_on(file, script, moves[0], following):
                yield Finding(
                    script.span(moves[0].syntax),
                    "this cd ends with its step, "
                    f"so the step on line {following.step.span.line} starts in the old folder",
                    f'give that step "working-directory: {moves[0].words[1]}"',
                )


def _is_relied_on(file: ParsedFile, script: Script, move: Command, following: Script) -> bool:
    if len(move.words) != 2 or move.words[1] == "-" or not script.in_main_shell(move.syntax):
        return False
    folder = move.words[1]
    if folder.startswith("..") or "workspace" in folder.lower():
        return False
    rest = script.text[move.syntax.end_byte :]
    is_used_here = script.runs_something_after(move.syntax) or ">" in rest or "pwd" in rest.lower()
    if not is_used_here:
        return True
    return script.is_constant(move.parts[1]) and any(
        file.repository.kind(f"{folder}/{missing.path}")
        for missing in missing_files(file).get(following, ())
    )
