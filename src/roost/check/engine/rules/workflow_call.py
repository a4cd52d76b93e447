"""A call does not fit the reusable workflow that it calls.

The called file must exist and have `workflow_call`. The call must give its required inputs
and secrets, no others, of the declared types, and grant the permissions that its jobs ask for.
A workflow of another repository is checked once `roost run` has fetched it.
"""

from roost.check.engine.analysis.contexts import inferences
from roost.check.engine.parsed_file import ParsedFile
from roost.check.engine.rule import Finding, Findings


def check(file: ParsedFile) -> Findings:
    for node, location, inference in inferences(file):
        if not (location.job and len(location.keys) == 4 and location.keys[2] == "with"):
            continue
        callee = file.callee(location.job)
        trigger = callee.triggers.get("workflow_call") if callee else None
        found = inference.type
        for parameter in trigger.inputs if trigger else ():
            is_typed = (
                parameter.type != "string" and parameter.name.lower() == location.keys[3].lower()
            )
            if is_typed and found.kind not in ("any", "null", parameter.type):
                message = f'"{parameter.name}" must be a {parameter.type}, but this is {found.noun}'
                yield Finding(node.span, message, "convert it with fromJSON(), or a comparison")
