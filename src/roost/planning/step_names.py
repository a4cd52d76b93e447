"""What a step is called, and the patterns by which users point at one."""

from fnmatch import fnmatchcase

from roost.errors import RoostError
from roost.workflow.model import Step
from roost.workflow.nodes import written
from roost.workflow.resolver import NotYetKnownError, Resolver

CONTROL_NAMES = {
    "wait": "Wait",
    "wait-all": "Wait for all",
    "cancel": "Cancel",
    "parallel": "Parallel group",
}


def step_name(step: Step, resolver: Resolver | None = None) -> str:
    """Its name in the results. Expressions that cannot be evaluated stay as they are written."""
    name, subject = written(step.name), written(step.uses or step.run)
    if resolver:
        try:
            name = resolver.text(step.name, "name")
            subject = "" if name else written(step.uses) or resolver.text(step.run, "run")
        except (RoostError, OSError, NotYetKnownError):
            return step_name(step)
    first_line = subject.strip().partition("\n")[0]
    return name.strip() or CONTROL_NAMES.get(step.kind) or f"Run {first_line}".strip()


def is_named(step: Step, pattern: str, resolver: Resolver | None = None) -> bool:
    """Whether the step's name or id is this text, or matches it as a shell pattern, in any case."""
    names = {step_name(step), step_name(step, resolver), *([step.id] if step.has_own_id else [])}
    wanted = pattern.strip().lower()
    return any(name.lower() == wanted or fnmatchcase(name.lower(), wanted) for name in names)
