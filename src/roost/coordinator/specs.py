"""Turns a decision to start a job into what its worker is told."""

import sys

from msgspec import Struct
from msgspec.structs import replace

from roost.config import Config, Environment, expand_path
from roost.coordinator.decisions import Start
from roost.executors.environment import for_other_nodes
from roost.planning.adaptations import Adaptations, describe_adaptations
from roost.planning.legs import DEFAULT_CANCEL_MINUTES, LegPlan, has_own_timeout
from roost.planning.planned_steps import steps_resolver
from roost.planning.preparation import PREPARATION, Split, split_job
from roost.planning.runners import NoRunnerError, Placement, Placer, count_of
from roost.slurm.options import with_defaults
from roost.store.home import Home
from roost.store.record import KeptWorkspace, RunOptions, RunRecord
from roost.store.secrets import RunSecrets, read_secret_file
from roost.store.view import AttemptView
from roost.worker.spec import JobSecrets, JobSpec
from roost.workflow.model import Job
from roost.workflow.resolver import Resolver


def placer_for(config: Config, options: RunOptions) -> Placer:
    system = "macos" if sys.platform == "darwin" else "linux"
    return Placer(config.runner, system, options.backend, options.no_gpu)


def runner_env(config: Config, runner: Placement) -> dict[str, str]:
    """A stored placement's `env`, which is not stored with it: it may hold a password."""
    return next((known.env for known in config.runner if known.name == runner.name), {})


def environment_secrets(environment: Environment) -> dict[str, str]:
    file = environment.secret_file
    inline = {name.upper(): value for name, value in environment.secrets.items()}
    return (read_secret_file(expand_path(file)) if file else {}) | inline


class SpecWriter(Struct, frozen=True):
    """Places a run's jobs, and writes the spec and the secrets that each worker gets."""

    home: Home
    record: RunRecord
    secrets: RunSecrets
    config: Config

    def environment(self, name: str) -> Environment:
        return self.config.environments_by_name.get(name.lower(), Environment())

    def is_protected(self, start: Start) -> bool:
        """Whether its environment may turn the job away, so nothing is done for it in advance."""
        return not self.environment(start.plan.environment).is_open_to(self.record.event.ref)

    def place(self, start: Start) -> tuple[Placement, str]:
        runner, note = self._choose_runner(start)
        return self._with_defaults(start, runner), note

    def _with_defaults(self, start: Start, runner: Placement) -> Placement:
        has_timeout = has_own_timeout(start.job, start.plan)
        return with_defaults(runner, self.record.sbatch_defaults, has_timeout)

    def _choose_runner(self, start: Start) -> tuple[Placement, str]:
        if direct := self.record.options.direct:
            env = runner_env(self.config, direct.runner) if direct.runner.env else {}
            return replace(direct.runner, env=env), ""
        runner, note = placer_for(self.config, self.record.options).place(start.plan.request)
        wanted, most = runner.gpus * runner.nodes, self.record.options.max_gpus
        if most is not None and wanted > most:
            raise NoRunnerError(f"it asks for {count_of(wanted, 'GPU')}; this run may have {most}")
        return runner, note

    def split(self, start: Start, runner: Placement) -> Split | str:
        """Where the job is prepared, or else any reason why it is not."""
        if self.record.options.direct or not runner.prepare_on:
            return ""
        if not self.record.options.trusted:
            return f"it is not prepared on {runner.prepare_on}: it is a fork's"
        split = split_job(start.job.steps, _resolver(start), runner, self.config.runner)
        if isinstance(split, str):
            return split
        return replace(split, runner=self._with_defaults(start, split.runner))

    def notes(self, start: Start, runner: Placement) -> list[str]:
        """What the user should know of how the job is run."""
        options, notes = self.record.options, [str(self.split(start, runner))]
        if options.adaptations != Adaptations():
            notes.append(describe_adaptations(self._adapted(start), _resolver(start)))
        if self._hold_seconds < options.hold_seconds and not self.record.served:
            notes.append(f"this site allows a hold of {self.config.gpus.max_hold_minutes:g} min")
        if start.follows_new_work and self._kept_workspace(start.key):
            notes.append("it starts afresh, since a job that it needs has run again")
        return notes

    def workspace_to_resume(self, start: Start) -> KeptWorkspace | None:
        return None if start.follows_new_work else self._kept_workspace(start.key)

    def needs_fetch(self, start: Start) -> bool:
        """False for a job that does not run, or that resumes with the actions that it had."""
        resumption, kept = self.record.resumption, self.workspace_to_resume(start)
        if start.key in self.record.kept or (resumption and start.key in resumption.left):
            return start.follows_new_work or bool(start.job.needs)
        return not kept or kept.has_new_actions

    def _kept_workspace(self, key: str) -> KeptWorkspace | None:
        return self.record.resumption.workspaces.get(key) if self.record.resumption else None

    @property
    def _hold_seconds(self) -> float:
        most = self.config.gpus.max_hold_minutes
        asked = 0 if self.record.served else self.record.options.hold_seconds
        return asked if most is None else min(asked, 60 * most)

    def _adapted(self, start: Start) -> Job:
        adaptations = self.record.options.adaptations
        is_plain = adaptations == Adaptations()
        return start.job if is_plain else adaptations.of_job(start.job, _resolver(start))

    def going_on(self, spec: JobSpec, start: Start) -> JobSpec:
        """The spec with the workspace that it takes over: its last attempt's, or another run's."""
        kept = self.workspace_to_resume(start)
        if not (kept or spec.prepared_steps):
            return spec
        for number in reversed(range(PREPARATION, spec.attempt)):
            if spec.run.attempt(spec.key, number).resumable.exists():
                kept = KeptWorkspace(spec.run_id, number)
                break
        if spec.is_preparation or not spec.prepared_steps:
            return replace(spec, takes_over=kept)
        preparation = AttemptView(spec.run.attempt(spec.key, PREPARATION))
        preparation.refresh(wait=False)
        began, end = preparation.started, preparation.end
        return replace(
            spec,
            takes_over=kept or KeptWorkspace(spec.run_id, PREPARATION),
            logged_before=len(preparation.steps) if spec.attempt == 1 else 0,
            seconds_spent=end.time - began if began and end else 0,
        )

    def write(self, start: Start, runner: Placement, attempt: int) -> tuple[JobSpec, JobSecrets]:
        """`runner` is the job's own, even if the attempt is its preparation."""
        record, options, config = self.record, self.record.options, self.config
        split = self.split(start, runner)
        if attempt == PREPARATION and isinstance(split, Split):
            runner = split.runner
        environment = self.environment(start.plan.environment)
        known_vars = start.contexts["vars"]
        assert isinstance(known_vars, dict)
        secrets = start.secrets | (environment_secrets(environment) if options.trusted else {})
        environ = self.secrets.environ
        if runner.backend == "slurm":
            environ = for_other_nodes(environ, config.host.pass_env)
        inherits_gpus = runner.backend == "slurm" or options.direct
        spec = JobSpec(
            home_root=str(self.home.root),
            run_id=record.id,
            key=start.key,
            attempt=attempt,
            source=start.workflow.source,
            job=self._adapted(start),
            workflow_env=start.workflow.env,
            workflow_run_defaults=start.workflow.run_defaults,
            pins=start.workflow.pins,
            accept_keys=config.workflows.accept_keys,
            adaptations=options.adaptations,
            warnings=tuple(key.located() for key in start.workflow.accepted_keys if record.served),
            contexts=start.contexts | {"vars": {**known_vars, **environment.vars}},
            extra_env=options.env,
            plan=_capped(start.plan, options.max_minutes),
            runner=replace(runner, env={}),
            gpus=None if inherits_gpus else (),
            shares_gpus=config.gpus.share,
            snapshot=record.snapshot,
            scratch=record.scratch,
            directory=record.directory,
            host=config.host,
            containers=replace(
                config.containers, runtime=options.containers or config.containers.runtime
            ),
            trusted=options.trusted,
            requeues=options.direct.requeues if options.direct else 0,
            retries=config.slurm.retries,
            resumes=record.resumes,
            is_resumable=record.asked is not None,
            hold_seconds=0 if attempt == PREPARATION else self._hold_seconds,
            prepared_steps=split.steps if isinstance(split, Split) else 0,
            direct=options.direct is not None,
            direct_image=options.direct.image if options.direct else "",
            direct_folders=options.direct.folders if options.direct else (),
        )
        masks = (*self.secrets.secrets.values(), *secrets.values())
        job_secrets = JobSecrets(secrets, masks, environ, runner.env, self.secrets.actions_url)
        return self.going_on(spec, start), job_secrets


def _resolver(start: Start) -> Resolver:
    return steps_resolver(start.workflow, start.job, start.contexts)


def _capped(plan: LegPlan, minutes: int | None) -> LegPlan:
    if minutes is None:
        return plan
    grace = min(plan.cancel_timeout_minutes, DEFAULT_CANCEL_MINUTES)
    return replace(
        plan, timeout_minutes=min(plan.timeout_minutes, minutes), cancel_timeout_minutes=grace
    )
