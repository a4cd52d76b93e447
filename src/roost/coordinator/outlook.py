"""Looks ahead at a run's jobs: where they will run, and what they will need fetched."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from roost.coordinator.decisions import Start
from roost.coordinator.loading import LoadedWorkflows, root_states
from roost.coordinator.specs import SpecWriter, placer_for
from roost.expressions.values import Unknown, Value, to_number
from roost.planning.legs import DEFAULT_CANCEL_MINUTES, DEFAULT_TIMEOUT_MINUTES, LegPlan
from roost.planning.preparation import Split
from roost.planning.preview import JobPreview, Previewer
from roost.planning.runners import Placement, RunnerRequest
from roost.slurm.options import with_defaults
from roost.worker.spec import JobSecrets, JobSpec

_WITHOUT_CONTAINERS = LegPlan(
    request=RunnerRequest((), "", "", ""),
    image="",
    has_services=False,
    environment="",
    timeout_minutes=DEFAULT_TIMEOUT_MINUTES,
    cancel_timeout_minutes=DEFAULT_CANCEL_MINUTES,
    continue_on_error=False,
)


class ComingJob(Struct, frozen=True):
    """A job that the run may start."""

    preview: JobPreview
    prefix: str  # the key of its workflow
    caller: "ComingJob | None"

    @property
    def key(self) -> str:
        job = self.preview
        return self.prefix + job.job.id + ("" if job.matrix is None else f".{job.index}")

    @property
    def needs(self) -> tuple[str, ...]:
        """How the keys of all the jobs before it begin, if a dot is put after each."""
        ids = [need.id for need in self.preview.workflow.ancestors(self.preview.job)]
        own = tuple(f"{self.prefix}{id}{after}" for id in ids for after in "./")
        return own + (self.caller.needs if self.caller else ())

    @property
    def uncertainty(self) -> str:
        """Why Slurm cannot be told in advance what it needs and when it starts."""
        job, strategy = self.preview.job, self.preview.contexts.get("strategy")
        if not isinstance(strategy, dict) or not (self.preview.plan or job.uses):
            return "is decided as the run goes"
        if isinstance(self.preview.split, Split):
            return "is prepared on another runner"
        if self.preview.review:
            return "waits for a review"
        if job.concurrency or self.preview.workflow.concurrency:
            return "is in a concurrency group"
        if to_number(strategy["max-parallel"]) < to_number(strategy["job-total"]):
            return "has a max-parallel"
        return self.caller.uncertainty if self.caller else ""

    def start(self, specs: SpecWriter) -> Start:
        """The decision to start it, with null for what is not known yet."""
        preview = self.preview
        return Start(
            key=self.key,
            name=preview.name,
            workflow=preview.workflow,
            job=preview.job if preview.plan else replace(preview.job, services=None),
            contexts={name: _known(value) for name, value in preview.contexts.items()},
            secrets=specs.secrets.secrets,
            plan=preview.plan or _WITHOUT_CONTAINERS,
        )


class Outlook(Struct, frozen=True):
    """The jobs that a run with Slurm in it may start, whatever the results of those before them."""

    jobs: list[ComingJob]  # each after those that it needs
    slurm_runner: Placement  # of the first that may go to Slurm
    local_job: str  # the name of the first that may run on this machine

    def to_fetch(self, specs: SpecWriter) -> Iterator[tuple[JobSpec, JobSecrets]]:
        for job in self.jobs:
            if specs.needs_fetch(start := job.start(specs)) and not specs.is_protected(start):
                yield specs.write(start, job.preview.runner or self.slurm_runner, 1)


def look_ahead(specs: SpecWriter, loaded: LoadedWorkflows) -> Outlook | None:
    """None if no job of the run can go to Slurm."""
    record, options, config = specs.record, specs.record.options, specs.config
    runners = [runner.placement() for runner in config.runner] or [Placement("local")]
    runners = [replace(runner, backend=options.backend or runner.backend) for runner in runners]
    runners = [options.direct.runner] if options.direct else runners
    if all(runner.backend == "local" for runner in runners):
        return None
    placer = placer_for(config, options)
    previewer = Previewer(
        loaded.callees, placer, options.matrix, config.environments_by_name, expects_success=False
    )
    jobs = [
        _coming(replace(job, runner=None) if options.direct else job, root.key)
        for root in root_states(record, loaded, {})
        for job in previewer.preview(root.model, root.contexts, options.jobs)
        if (options.direct or job.verdict in ("run", "maybe")) and not job.job.uses
    ]
    # A job whose `runs-on` is decided as the run goes may get any runner.
    previews = [job.preview for job in jobs]
    places = [
        (job, runner) for job in previews for runner in ([job.runner] if job.runner else runners)
    ]
    splits = [(job, job.split) for job in previews if not options.direct]
    places += [(job, split.runner) for job, split in splits if isinstance(split, Split)]
    if not (on_slurm := next((runner for _, runner in places if runner.backend == "slurm"), None)):
        return None
    local_job = next((job.name for job, runner in places if runner.backend == "local"), "")
    return Outlook(jobs, with_defaults(on_slurm, record.sbatch_defaults), local_job)


def _coming(job: JobPreview, root: str) -> ComingJob:
    caller = _coming(job.caller, root) if job.caller else None
    return ComingJob(job, f"{caller.key}/" if caller else root, caller)


def _known(value: Value) -> Value:
    if isinstance(value, dict):
        return {name: _known(inner) for name, inner in value.items()}
    return None if isinstance(value, Unknown) else value
