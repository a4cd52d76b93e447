"""Changes a job's steps without editing its file: `--skip-step` and `[actions.replace]`."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from roost.errors import RoostError, nearest
from roost.planning.step_names import is_named, step_name
from roost.workflow.model import Job, Step, flatten
from roost.workflow.references import Reference, RemoteReference, parse_reference
from roost.workflow.resolver import Resolver

SKIP = "skip"


class Adaptations(Struct, frozen=True, omit_defaults=True):
    """The steps that a run leaves out, and the actions that it uses in place of others."""

    skip_steps: tuple[str, ...] = ()
    # By "owner/repo" or "owner/repo/path" in lower case: a full path, an action, or SKIP.
    replacements: dict[str, str] = {}

    def of_job(self, job: Job, resolver: Resolver) -> Job:
        return replace(job, steps=tuple(self._adapted(step, resolver) for step in job.steps))

    def of_action(self, steps: tuple[Step, ...]) -> tuple[Step, ...]:
        """A composite action's steps. No result lists them, so no pattern means them."""
        return tuple(map(self._replaced, steps))

    def is_replacement(self, reference: RemoteReference) -> bool:
        named = map(parse_reference, self.replacements.values())
        return any(
            isinstance(one, RemoteReference) and replace(one, path=reference.path) == reference
            for one in named
        )

    def _adapted(self, step: Step, resolver: Resolver, group: str = "") -> Step:
        """`group` is the pattern that has matched the parallel group around the step."""
        pattern = group or next((p for p in self.skip_steps if is_named(step, p, resolver)), "")
        if step.members:
            members = (self._adapted(member, resolver, pattern) for member in step.members)
            return replace(step, members=tuple(members))
        if pattern and step.kind in ("run", "uses"):
            return _skipped(step, f"--skip-step {pattern}")
        return self._replaced(step)

    def _replaced(self, step: Step) -> Step:
        if not isinstance(used := step.action, RemoteReference):
            return step
        whole = f"{used.repository}/{used.path}".lower()
        key = whole if whole in self.replacements else used.repository.lower()
        if not (target := self.replacements.get(key)):
            return step
        if target == SKIP:
            return _skipped(step, "[actions.replace]")
        action = _reference_to(target, replace(used, path="") if key == whole else used)
        return replace(step, action=action, adaptation=f"uses {target}, by [actions.replace]")


def _skipped(step: Step, setting: str) -> Step:
    return replace(step, action=None, is_skipped=True, adaptation=f"is skipped, by {setting}")


def _reference_to(target: str, used: RemoteReference) -> Reference | None:
    """An action inside a repository is looked for at the same path inside its replacement."""
    if target.startswith("/"):
        return replace(used, folder=target)
    other = parse_reference(target)
    if isinstance(other, RemoteReference):
        return replace(other, path=f"{other.path}/{used.path}".strip("/"))
    return other


def describe_adaptations(job: Job, resolver: Resolver) -> str:
    adapted = (step for step in flatten(job.steps) if step.adaptation)
    return "; ".join(f'"{step_name(step, resolver)}" {step.adaptation}' for step in adapted)


def check_patterns(patterns: Iterable[str], jobs: Iterable[tuple[Job, Resolver | None]]) -> None:
    """Refuses a `--skip-step` that matches nothing: the step that was meant would run."""
    steps = [(step, resolver) for job, resolver in jobs for step in flatten(job.steps)]
    for pattern in patterns:
        if not any(is_named(step, pattern, resolver) for step, resolver in steps):
            meant = nearest(pattern, (step_name(step, resolver) for step, resolver in steps))
            hint = (
                f'did you mean "{meant}"?' if meant else f"for a part of one, write '*{pattern}*'"
            )
            raise RoostError(f'no step has the name or id "{pattern}"; {hint}')
