"""Runs a job from set-up to outputs."""

import os
import time
from contextlib import ExitStack
from itertools import count

import msgspec
from msgspec.structs import replace

from roost.errors import InfrastructureError, RoostError
from roost.expressions.values import Object, to_string
from roost.planning.conditions import Conclusion
from roost.store.events import JobEnded
from roost.user import node_name
from roost.worker.containers.selection import Descriptors, open_executor
from roost.worker.course import Course
from roost.worker.failed_step import save_failed_step
from roost.worker.fixed_path.placing import place
from roost.worker.health.checks import NodeChecks
from roost.worker.output.recorder import Recorder, StepLog
from roost.worker.resuming.state import JobState
from roost.worker.runtime import contexts
from roost.worker.runtime.host_setup import runner_environment, user_environment
from roost.worker.runtime.job_context import Exports, JobContext
from roost.worker.runtime.step_scope import StepScope
from roost.worker.spec import JobSecrets, JobSpec
from roost.worker.stopping import Interruption, JobStop, StepStoppedError
from roost.workflow import schema
from roost.workflow.nodes import entries, fields

MAX_OUTPUT_CHARACTERS = 512 * 1024  # GitHub's 1 MB for a job, in UTF-16


def run_job(
    spec: JobSpec, secrets: JobSecrets, recorder: Recorder, stop: JobStop, lent: Descriptors
) -> None:
    numbers = count(spec.logged_before)
    name = f"Set up job on {spec.runner.name}" if spec.logged_before else "Set up job"
    log = recorder.start_step(next(numbers), name, spec.job.span.line)
    _announce_attempt(spec, log)
    if spec.pins.commits:
        log.say("Actions run at the commits that actions.lock pins.")
    for warning in spec.warnings:
        log.warn(warning)
    checks, failed, has_trained = NodeChecks(spec, stop, log), None, False
    with ExitStack() as cleanup:
        try:
            job, scope, state = _set_up(spec, secrets, stop, lent, log, checks, cleanup)
            course = Course(job, scope, recorder, numbers, checks.after_failed_step)
            course.prepare(state, log)
        except (RoostError, OSError, StepStoppedError) as error:
            is_the_sites = isinstance(error, InfrastructureError) and not stop.reason
            status: Conclusion = "cancelled" if stop.reason else "failure"
            end = JobEnded(status, stop.reason or str(error), infrastructure=is_the_sites)
            log.say(f"##[error]{error}")
            log.end(status, status, end.reason)
        else:
            log.end("success", "success")
            end = _run_steps(course, spec, scope, log)
            failed, has_trained = course.sequence.first_failure, course.sequence.ended_with_training
    has_failed = failed or end.status == "failure" or stop.timed_out
    if has_failed and not end.infrastructure and (cause := checks.after_failed_job()):
        reason = f'"{failed[0]}" failed, and {cause}' if failed else cause
        end = replace(end, status="failure", reason=reason, infrastructure=True)
    if checks.fault and not spec.takes_over:
        spec.record_folder.resumable.unlink(missing_ok=True)
    elif failed and failed[1].process and not checks.fault and spec.origin.exists():
        save_failed_step(failed[0], failed[1].process)
    # Any other step may have exited with 0 only because of the SIGTERM.
    terminated = stop.terminated and not (has_trained and end.status == "success")
    infrastructure = end.infrastructure or end.disrupted
    recorder.end_job(replace(end, terminated=terminated, infrastructure=infrastructure))


def _run_steps(course: Course, spec: JobSpec, scope: StepScope, log: StepLog) -> JobEnded:
    if course.run(log):
        return JobEnded("cancelled", "it was only prepared", prepared=True)
    end, failed = JobEnded(scope.job_status, scope.stop.reason), course.sequence.first_failure
    if failed and not end.reason and (ending := course.runner.training_error):
        end = replace(end, reason=str(ending), disrupted=ending.is_disruption)
    elif failed:
        end = replace(end, reason=end.reason or f'"{failed[0]}" failed')
    try:
        outputs, url = _results(spec, scope, log)
    except RoostError as error:
        return replace(end, status="failure", reason=str(error))
    return replace(end, outputs=outputs, url=url)


def _announce_attempt(spec: JobSpec, log: StepLog) -> None:
    """Marks where each attempt after the first begins. Slurm counts those of the user's own job."""
    number, place, env = spec.attempt, node_name(), os.environ
    if spec.gpus is None and "SLURM_JOB_NODELIST" in env:
        number += int(env.get("SLURM_RESTART_COUNT") or 0)
        place = f"{env['SLURM_JOB_NODELIST']}, as Slurm job {env.get('SLURM_JOB_ID')}"
    if number > 1:
        log.say(f"── Attempt {number} starts on {place}, at {time.strftime('%b %d %H:%M:%S')} ──")


def _set_up(
    spec: JobSpec,
    secrets: JobSecrets,
    stop: JobStop,
    lent: Descriptors,
    log: StepLog,
    checks: NodeChecks,
    cleanup: ExitStack,
) -> tuple[JobContext, StepScope, JobState | None]:
    spec, state = place(spec, secrets, log), None
    if spec.takes_over:
        from roost.worker.resuming.restoring import read_state

        state = read_state(spec, secrets, log.masker)
    checks.before_setup()
    folders = spec.folders
    event_file = folders.temp / "_event.json"
    github = contexts.github_context(spec, secrets)
    folders.temp.mkdir(exist_ok=True)  # A step of an earlier attempt may have removed it.
    event_file.write_bytes(msgspec.json.encode(github["event"]))
    early = contexts.early_resolver(spec, secrets)

    def watch() -> Interruption | None:
        return Interruption(stop.reason, at_once=True) if stop.reason else None

    runner_env = runner_environment(spec, secrets, log, watch)
    checks.after_setup(user_environment(spec, secrets) | runner_env)
    opening = open_executor(spec, secrets, runner_env, lent, log, watch)
    executor, containers = cleanup.enter_context(opening)
    workspace = executor.inside(spec.mode.workspace)
    github |= {"workspace": workspace, "event_path": executor.inside(event_file)}
    runner = contexts.runner_context(spec, secrets) | {
        "temp": executor.inside(folders.temp),
        "tool_cache": executor.inside(folders.tools),
        "workspace": executor.inside(folders.workspace.parent),
    }
    known: Object = {**early.scope.contexts, "github": github, "runner": runner}
    resolver, env = contexts.with_job_env(spec, known)
    defaults = resolver.mapping(spec.workflow_run_defaults, schema.RUN_DEFAULTS, "defaults")
    defaults |= resolver.mapping(spec.job.run_defaults, schema.RUN_DEFAULTS, "defaults")
    variables = contexts.built_in_variables(spec, github, runner, executor)
    serial = count(state.serial if state else 1)
    job = JobContext(spec, secrets, executor, workspace, variables, checks, cleanup, serial)
    scope = StepScope(
        source=spec.source,
        contexts=known,
        github=github | {"action_ref": "", "action_repository": ""},
        job=contexts.job_context(spec) | containers,
        exports=Exports(env, []),
        hash_files=job.hash_files,
        stop=stop,
        origin=contexts.workflow_origin(spec),
        run_defaults={name: to_string(value) for name, value in defaults.items()},
    )
    return job, scope, state


def _results(spec: JobSpec, scope: StepScope, log: StepLog) -> tuple[dict[str, str], str]:
    """The job's outputs, and the address of its environment."""
    resolver = scope.resolver(scope.environment(), {})
    outputs = {}
    for name, node in entries(spec.job.outputs):
        value = resolver.text(node, name.text)
        if log.masker.finds(value):
            log.warn(f'The job output "{name.text}" is dropped, because it holds a secret.')
        elif value:
            outputs[name.text] = log.masker.mask_text(value)
    if sum(map(len, outputs.values())) > MAX_OUTPUT_CHARACTERS:
        raise RoostError("the job's outputs are over GitHub's limit of 1 MB; use an artifact")
    url = resolver.text(fields(spec.job.environment).get("url"), "url")
    if log.masker.finds(url):
        log.warn("The environment's url is dropped, because it holds a secret.")
        return outputs, ""
    return outputs, url
