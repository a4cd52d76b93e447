"""Splits a job between the runner that prepares it, which has the network, and its own."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from roost.errors import suggest
from roost.planning.runners import NoRunnerError, Placement, Runner, describe_runner
from roost.planning.step_names import is_named, step_name
from roost.workflow.model import Step
from roost.workflow.resolver import Resolver

PREPARATION = 0  # the number of the attempt that prepares a job


class Split(Struct, frozen=True):
    """Where a job is prepared, and how far."""

    runner: Placement
    steps: int  # how many of the job's steps run there
    last: str  # the name of the last of them

    def __str__(self) -> str:
        return (
            f'it is prepared on {describe_runner(self.runner)}, up to and including "{self.last}"'
        )


def preparing_runner(own: Placement, runners: Sequence[Runner]) -> Placement:
    """The runner that `prepare-on` names. The job's container is the same on both."""
    for runner in runners:
        if runner.name == own.prepare_on:
            return replace(runner.placement(), image=own.image, nodes=1)
    hint = suggest(own.prepare_on, (runner.name for runner in runners))
    raise NoRunnerError(f'prepare-on of "{own.name}" names no runner "{own.prepare_on}"; {hint}')


def split_job(
    steps: tuple[Step, ...], resolver: Resolver, own: Placement, runners: Sequence[Runner]
) -> Split | str:
    """The split, or else why there is none. That is empty if the job's runner asks for none."""
    if not own.prepare_on:
        return ""
    runner, matches = preparing_runner(own, runners), find_steps(steps, own.prepare_until, resolver)
    if not matches:
        return f'it is not prepared on {runner.name}: no step matches "{own.prepare_until}"'
    if running := still_running(steps[: matches[-1] + 1]):
        name = step_name(running[0], resolver)
        return f'it is not prepared on {runner.name}: "{name}" would still run in the background'
    return Split(runner, matches[-1] + 1, step_name(steps[matches[-1]], resolver))


def find_steps(steps: tuple[Step, ...], pattern: str, resolver: Resolver) -> list[int]:
    """The places of the steps that match. A parallel group also matches through its members."""
    return [
        index
        for index, step in enumerate(steps)
        if any(is_named(one, pattern, resolver) for one in (*step.members, step))
    ]


def still_running(steps: Sequence[Step]) -> list[Step]:
    """Those of the steps that are in the background once all have been started."""
    running: dict[str, Step] = {}
    for step in steps:
        if step.background:
            running[step.id.lower()] = step
        elif step.kind == "wait-all":
            running.clear()
        for target in step.targets:
            running.pop(target.text.lower(), None)
    return list(running.values())
