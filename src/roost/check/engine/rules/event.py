"""`on` has an unknown event, activity type or filter, or an input that cannot work.

An unknown event or activity type is an error. GitHub ignores a filter that it does not know,
such as `branch` for `branches`, so the workflow runs more often than was meant: that is a warning.
An input's default must fit its type and options.
"""

import math

from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings
from roost.errors import suggest
from roost.expressions.values import parse_number
from roost.workflow.model import Parameter
from roost.workflow.nodes import Scalar

_MOST_DISPATCH_INPUTS = 25


def check(file: ParsedFile) -> Findings:
    for event, trigger in file.triggers.items():
        if event == "workflow_run" and not trigger.filters.get("workflows"):
            message = "workflow_run names no workflow to follow"
            yield Finding(trigger.span, message, 'add "workflows"')
        if event == "workflow_dispatch" and len(trigger.inputs) > _MOST_DISPATCH_INPUTS:
            message = f"GitHub allows {_MOST_DISPATCH_INPUTS} inputs, not {len(trigger.inputs)}"
            yield Finding(trigger.span, message, "merge some into one JSON input", "error")
        for parameter in trigger.inputs:
            yield from _check_options(parameter)
            if isinstance(parameter.default, Scalar) and parameter.default.value is not None:
                yield from _check_default(event, parameter, parameter.default)


def _check_options(parameter: Parameter) -> Findings:
    name = parameter.name
    if parameter.type == "choice" and not parameter.options:
        yield Finding(parameter.span, f'the choice "{name}" has no options', 'add "options"')
    elif parameter.type != "choice" and parameter.options:
        yield Finding(parameter.span, f'the options of "{name}" are ignored', 'add "type: choice"')
    seen = set()
    for option in parameter.options:
        if option.text in seen:
            yield Finding(option.span, f'the option "{option.text}" is listed twice', "remove one")
        seen.add(option.text)


def _check_default(event: str, parameter: Parameter, default: Scalar) -> Findings:
    text, options = default.text, [option.text for option in parameter.options]
    if event == "workflow_call" and parameter.required:
        message = f'"{parameter.name}" is required, so its default is never used'
        yield Finding(default.span, message, "remove one of the two", "note")
    if not text:
        return
    if parameter.type == "boolean" and text.lower() not in ("true", "false"):
        yield Finding(default.span, f'the default "{text}" is not a boolean', "write true or false")
    elif parameter.type == "number" and math.isnan(parse_number(text)):
        yield Finding(default.span, f'the default "{text}" is not a number', "write a number")
    elif parameter.type == "choice" and options and text not in options:
        message = f'the default "{text}" is not an option'
        yield Finding(default.span, message, suggest(text, options))
