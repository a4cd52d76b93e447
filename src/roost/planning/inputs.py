"""The `inputs` context of a dispatched or called workflow, and a callee's `secrets`."""

import json
import math
from collections.abc import Mapping

from roost.expressions.values import UNKNOWN, Object, Value, parse_number, to_string
from roost.workflow import shapes
from roost.workflow.model import Job, Parameter, Trigger, Workflow
from roost.workflow.nodes import Expression, Node, Scalar, fields, written
from roost.workflow.problems import Report, raise_errors
from roost.workflow.resolver import NotYetKnownError, Resolver
from roost.workflow.source import Source

_EMPTY: Object = {"boolean": False, "number": 0.0}


def typed_inputs(
    trigger: Trigger, given: Mapping[str, str], resolver: Resolver, lenient: bool = False
) -> Object:
    """Inputs from text that a user typed. Raises for each one that is missing or ill-typed."""
    report = Report(resolver.source)
    texts = {name.lower(): text for name, text in given.items()}
    values: Object = {}
    for parameter in trigger.inputs:
        text = texts.get(parameter.name.lower())
        if text is None:
            text = _default_text(parameter, trigger, resolver)
        if parameter.required and not text and lenient:
            values[parameter.name] = UNKNOWN
        elif parameter.required and not text:
            hint = f"pass --input {parameter.name}=VALUE"
            report.add(parameter.span, "input", f'the input "{parameter.name}" is required', hint)
        elif parameter.required and _is_blank(parameter, text):
            message = f'the input "{parameter.name}" is required, and has only spaces'
            report.add(parameter.span, "input", message, "give it a value")
        elif fault := _type_fault(parameter, text):
            message = f'the input "{parameter.name}" cannot be "{text}"'
            report.add(parameter.span, "input", message, fault)
        elif parameter.type == "boolean":
            values[parameter.name] = text.lower() == "true"
        else:
            # A dispatched number stays text, as on GitHub. Only a called workflow's is converted.
            is_number = parameter.type == "number" and trigger.event == "workflow_call"
            values[parameter.name] = parse_number(text) if is_number else text
    raise_errors(report.problems)
    return values


def json_as_typed(content: bytes) -> Value:
    """JSON whose numbers are the text that was written, so that an input loses no digit."""
    parsed: Value = json.loads(content, parse_int=str, parse_float=str)
    return parsed


def _default_text(parameter: Parameter, trigger: Trigger, resolver: Resolver) -> str:
    if isinstance(parameter.default, Expression):
        return resolver.text(parameter.default, "default")
    if parameter.default is None and parameter.type == "boolean":
        return "false" if trigger.event == "workflow_dispatch" else ""  # The form's empty checkbox.
    if parameter.default is None and parameter.options and not parameter.required:
        return parameter.options[0].text
    return written_default(parameter, resolver.source)


def written_default(parameter: Parameter, source: Source) -> str:
    """An input's default. A number input's has the digits that the file has, and not 15 of them."""
    node = parameter.default
    if parameter.type == "number" and isinstance(node, Scalar) and isinstance(node.value, float):
        line = source.lines()[node.span.end_line - 1]
        digits = line[: node.span.end_column - 1].rpartition(" ")[2]  # An anchor may come first.
        if parse_number(digits) == node.value:
            return digits
    return written(node)


def _is_blank(parameter: Parameter, text: str) -> bool:
    """Whether it is white space that the workflow itself does not offer."""
    offered = (written(parameter.default), *(option.text for option in parameter.options))
    return text.isspace() and text not in offered


def _type_fault(parameter: Parameter, text: str) -> str | None:
    options = [option.text for option in parameter.options]
    if not text:
        return None
    if parameter.type == "boolean" and text.lower() not in ("true", "false"):
        return "pass true or false"
    if parameter.type == "number" and not math.isfinite(parse_number(text)):
        return "pass a number"
    if parameter.type == "choice" and text not in options:
        return f"choose from: {', '.join(options)}"
    return None


def call_inputs(job: Job, caller: Resolver, callee: Workflow) -> Object:
    given = {name.lower(): node for name, node in fields(job.inputs).items()}
    values: Object = {}
    for parameter in callee.triggers["workflow_call"].inputs:
        if (node := given.get(parameter.name.lower())) is not None:
            values[parameter.name] = _argument(parameter, node, caller)
        elif parameter.default is not None:
            defaults = Resolver(callee.source, caller.scope.plus(inputs=values))
            values[parameter.name] = _argument(parameter, parameter.default, defaults)
        else:
            values[parameter.name] = _EMPTY.get(parameter.type, "")
    return values


def _argument(parameter: Parameter, node: Node, resolver: Resolver) -> Value:
    try:
        shape = shapes.OF_INPUT_TYPE.get(parameter.type, shapes.STRING)
        return resolver.value(node, shape, parameter.name)
    except NotYetKnownError:
        return UNKNOWN


def call_secrets(job: Job, caller: Resolver, held: Mapping[str, str]) -> dict[str, str]:
    """A callee's secrets, by upper-case name: what the call passes on, and always the token."""
    if written(job.secrets) == "inherit":
        return dict(held)
    passed = caller.plus(secrets=dict(held)).variables(job.secrets, "secrets")
    token = {name: held[name] for name in ("GITHUB_TOKEN",) if name in held}
    return token | {name.upper(): to_string(value) for name, value in passed.items()}


def callee_contexts(caller: Resolver, inputs: Object) -> Object:
    """A called workflow's contexts: its caller's event and variables, but not its `env`."""
    return {name: caller.scope.contexts[name] for name in ("github", "vars")} | {"inputs": inputs}
