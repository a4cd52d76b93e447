"""A `run:` script has a shell mistake.

A comparison of two constants, as in `[ res == "failure" ]`, and an exit status outside 0 to
255 are always found; `--fix` writes the status that bash would have used.

With [shellcheck](https://www.shellcheck.net) on PATH, its findings are added at their place in
the YAML. Those about quoting and style are notes. Ignore one by its code, as in `SC2086`.
"""

import re

from roost.check.engine.analysis.scripts import Script, all_scripts
from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings
from roost.workflow.problems import Edit

REPAIRS = True
_OPERATORS = ("=", "==", "!=")
_BEFORE_OPERAND = ("[", "[[", "!", "-a", "-o", "&&", "||", "(")
_AFTER_OPERAND = ("]", "]]", "-a", "-o", "&&", "||", ")")
_WORD = re.compile(r"""(?:"(?:[^"\\]|\\.)*"|'[^']*'|\$\([^)]*\)|[^\s"'])+""")
_CONSTANT = re.compile(r"[^$`*?~\\]+")
# What a script must have to be worth parsing.
_COMPARISON = re.compile(r"=(?<=[\s!=]=)\s+[^$\s]")
_ODD_STATUS = re.compile(r"(exit|return)[\s\\'\"]+(-|[0-9]{3})")


def check(file: ParsedFile) -> Findings:
    for script in all_scripts(file):
        if script.is_posix and "[" in script.text and _COMPARISON.search(script.text):
            yield from _constant_comparisons(script)
        if script.is_posix and _ODD_STATUS.search(script.text):
            yield from _exit_codes(script)


def _constant_comparisons(script: Script) -> Findings:
    for test in script.find("test_command"):
        words = list(_WORD.finditer(script.masked, test.start_byte, test.end_byte))
        for at in range(len(words) - 4):
            before, left, operator, right, after = words[at : at + 5]
            if (
                operator[0] in _OPERATORS
                and before[0] in _BEFORE_OPERAND
                and after[0] in _AFTER_OPERAND
                and _CONSTANT.fullmatch(script.text, left.start(), right.end())
            ):
                name = left[0].strip("\"'")
                hint = f'did you mean "${name}"?' if name.isidentifier() else "a $ is missing"
                span = script.locate(left.start(), right.end())
                yield Finding(span, "this compares two constants (SC2050)", hint)


def _exit_codes(script: Script) -> Findings:
    for command in script.commands:
        if command.name in ("exit", "return") and len(command.words) == 2:
            code = command.words[1]
            if re.fullmatch(r"-?[0-9]{1,9}", code) and not 0 <= int(code) <= 255:
                # Bash keeps the low byte, so that is the repair which changes nothing.
                span, actual = script.span(command.parts[1]), int(code) % 256
                number = "SC2242" if command.name == "exit" else "SC2152"
                yield Finding(
                    span,
                    f"an exit status is 0 to 255, not {code} ({number})",
                    f"write {actual or 1}"
                    + ("" if actual else ", since this one counts as success"),
                    edits=(Edit(span, code, str(actual)),) if actual else (),
                )
