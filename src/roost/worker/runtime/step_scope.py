"""One level of steps, a job's or a composite action's, and what expressions see there."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from roost.expressions.evaluator import Scope
from roost.expressions.values import CaseSensitiveObject, Object, Value
from roost.planning.conditions import Conclusion
from roost.worker.runtime.job_context import Exports
from roost.worker.stopping import JobStop
from roost.workflow.model import Step
from roost.workflow.references import RemoteReference
from roost.workflow.resolver import Resolver
from roost.workflow.source import Source


class StepScope(Struct, kw_only=True):
    """The contexts and status that the steps of a job, or of a composite action, share."""

    source: Source
    contexts: Object  # those that do not change from step to step
    github: Object
    job: Object
    exports: Exports
    hash_files: Callable[..., Value]
    stop: JobStop
    origin: RemoteReference | None  # where `source` is from, if not this repository
    run_defaults: dict[str, str] = {}
    env: dict[str, str] = {}  # set by the steps that called this action
    parent: "StepScope | None" = None
    after_cancel: bool = False  # whether the job was cancelled before this action began
    steps: Object = {}
    result: Conclusion = "success"

    @property
    def job_status(self) -> Conclusion:
        if self.stop.reason:
            return "cancelled"
        return self.parent.job_status if self.parent else self.result

    @property
    def status(self) -> Conclusion:
        """What `success()` and `failure()` read: in a composite action, that action's own."""
        return "cancelled" if self.stop.reason and not self.after_cancel else self.result

    def rejoined(self, job: "StepScope") -> "StepScope":
        """This level on top of `job`, rather than on a background step's copy of it."""
        if self.parent is None:
            return job
        return replace(self, parent=self.parent.rejoined(job), exports=job.exports)

    def record(
        self, step: Step, outputs: Object, outcome: Conclusion, conclusion: Conclusion
    ) -> None:
        if step.has_own_id:
            self.steps[step.id] = {"outputs": outputs, "outcome": outcome, "conclusion": conclusion}

    def environment(self) -> dict[str, str]:
        return self.exports.env | self.env

    def resolver(self, env: dict[str, str], github: Object, job_wide: bool = False) -> Resolver:
        """Evaluates a step's keys. With `job_wide`, the status functions read the job's status."""

        def status() -> Conclusion:
            return self.job_status if job_wide else self.status

        functions: dict[str, Callable[..., Value]] = {
            "always": lambda: True,
            "cancelled": lambda: bool(self.stop.reason),
            "failure": lambda: status() == "failure",
            "success": lambda: status() == "success",
            "hashfiles": self.hash_files,
        }
        if self.parent:
            github = github | {"action_status": self.status}
        contexts: Object = {
            **self.contexts,
            "env": CaseSensitiveObject(env),
            "github": self.github | github,
            "job": self.job | {"status": self.job_status},
            "steps": self.steps,
        }
        return Resolver(self.source, Scope(contexts, functions))
