"""Tests Slurm runners from their compute nodes, and says what to change."""

import os
import re
from collections.abc import Callable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from roost.ansi import printable
from roost.backends.slurm.fitting import Fitter
from roost.config import Config, expand_path
from roost.diagnosis.machine import Finding, check_sharing
from roost.diagnosis.probe import check_without_worker
from roost.diagnosis.trial import Trial, run_trials, trial_home
from roost.planning.legs import DEFAULT_TIMEOUT_MINUTES
from roost.planning.runners import Runner, count_of
from roost.slurm.commands import SlurmError, list_queue, objection_to
from roost.slurm.options import sbatch_defaults, with_defaults
from roost.store.avoided import describe
from roost.store.events import SET_UP
from roost.store.home import Home
from roost.store.logs import last_lines
from roost.store.view import AttemptView, JobView
from roost.worker.spec import JobSpec

_MOST_QUOTED = 500  # characters, which is enough for Lmod's complaint of an unknown module


def check_runners(
    home: Home,
    config: Config,
    runners: Sequence[Runner],
    minutes: float,
    say: Callable[[str], None],
) -> dict[str, list[Finding]]:
    """Findings by runner. A job may wait `minutes` to start, and `say` hears for what."""
    try:
        list_queue()
    except SlurmError as error:
        lack = Finding("Slurm", "broken", f"{error}; run Roost on a cluster's login node")
        return {runner.name: [lack] for runner in runners}
    kinds = {runner.name: repr(replace(runner.placement(), name="")) for runner in runners}
    distinct = {kinds[runner.name]: runner for runner in runners}  # Alike ones share a job.
    if config.storage.scratch:
        home = replace(home, scratch=expand_path(config.storage.scratch))
    with trial_home(home) as own:
        trials = run_trials(own, config, list(distinct.values()), minutes, say)
        found = {kinds[t.runner.name]: list(_findings(home, config, t)) for t in trials}

    def for_real_jobs(finding: Finding) -> Finding:
        detail = finding.detail.replace(str(own.cache), str(home.cache))
        detail = detail.replace(str(own.root), str(home.root))
        return replace(finding, detail=printable(detail))

    return {name: list(map(for_real_jobs, found[kind])) for name, kind in kinds.items()}


def _findings(home: Home, config: Config, trial: Trial) -> Iterator[Finding]:
    job, attempt = trial.job, trial.job and trial.job.attempt
    assert job
    if job.status == "success" and attempt:
        slurm, *others = trial.exchange.findings()
        yield from (slurm, _default_time(attempt), check_sharing("ROOST_HOME", home.root, True))
        yield trial.exchange.describe_delay()
        yield from _setup(trial.runner, attempt)
        yield from others
    elif trial.was_silent:
        reason = "Slurm started its job, but Roost was not heard from"
        yield from check_without_worker(home, config, job.runner or trial.runner, reason)
    elif trial.waited_for:
        hint = "wait longer with --wait MINUTES, or give the runner another partition or qos"
        yield Finding("Slurm", "broken", f"its job did not start ({trial.waited_for}); {hint}")
    elif attempt and trial.was_stuck:
        fault = f"the node's profile, setup or checks did not end{_last_words(attempt)}"
        hint = "correct setup or health in roost.toml, or wait longer with --wait MINUTES"
        yield Finding("setup", "broken", f"{fault}; {hint}")
    elif attempt and attempt.claim:
        yield from _failure(job, attempt)
    elif job.reason.startswith("its worker"):
        yield from check_without_worker(home, config, job.runner or trial.runner, job.reason)
    else:
        # The trial's job has no labels of the user's, so only the runner can be at fault.
        yield Finding(
            "Slurm", "broken", re.sub(r"(?<=; change ).* in runs-on, or ", "", job.reason)
        )
    yield from _health(trial.runner, job)


def _default_time(attempt: AttemptView) -> Finding:
    """The time that a job without `timeout-minutes` gets, by a dry run. The trial's was short."""
    spec, fitter = msgspec.json.decode(attempt.folder.spec.read_bytes(), type=JobSpec), Fitter()
    runner = with_defaults(spec.runner, sbatch_defaults(os.environ))
    plan = replace(spec.plan, timeout_minutes=DEFAULT_TIMEOUT_MINUTES)
    spec, subject = replace(spec, runner=runner, plan=plan), "time"
    try:
        while True:
            request = fitter.request(spec)
            if not (refusal := objection_to([*request.arguments, *request.others])):
                break
            if not fitter.ask_for_less(spec, request, refusal):
                fault = f"a job without timeout-minutes is refused ({refusal})"
                return Finding(subject, "broken", f"{fault}; set max-minutes in the runner")
    except SlurmError as error:
        return Finding(subject, "missing", f"{error}; try again later")
    if request.minutes is None:
        return Finding(subject, "ok", f"the runner's sbatch gives jobs {request.options['time']}")
    minutes = min(request.minutes, int(DEFAULT_TIMEOUT_MINUTES))
    found = f"a job without timeout-minutes gets {count_of(minutes, 'minute')}"
    why = f", all that {request.shortened_by} allows" if request.shortened_by else ""
    return Finding(subject, "ok", found + why)


def _setup(runner: Runner, attempt: AttemptView) -> Iterator[Finding]:
    step = attempt.steps[SET_UP]
    what = "the login profile and the runner's setup" if runner.setup else "the login profile"
    found = f"with {what}, a job is ready in {(step.ended or step.started) - step.started:.1f} s"
    lines = last_lines(attempt.folder.log(SET_UP), 1000)
    if left_out := [line for line in lines if line.startswith("The login profile")]:
        yield Finding("setup", "missing", left_out[0])
    else:
        yield Finding("setup", "ok", found)


def _failure(job: JobView, attempt: AttemptView) -> Iterator[Finding]:
    """Why a job that had started did not succeed, unless `_health` tells that."""
    if attempt.faults:
        return
    printed = _last_words(attempt)
    if job.reason.startswith("the setup of"):
        yield Finding("setup", "broken", f"{job.reason}{printed}; correct setup in roost.toml")
    elif job.reason.startswith("scratch space"):
        yield Finding("scratch", "broken", job.reason)
    elif len(attempt.steps) > 1:
        hint = "see that the runner's setup and env leave Roost's Python what it needs"
        yield Finding("Python", "broken", f"Roost fails in a step{printed}; {hint}")
    else:
        yield Finding("job", "broken", f"{job.reason}{printed}")


def _last_words(attempt: AttemptView) -> str:
    """The end of its last step's log, on one line and in brackets. Empty if there is none."""
    lines = last_lines(attempt.folder.log(max(attempt.steps, default=SET_UP)), 20)
    words = " ".join(line for line in lines if not line.startswith("##[")).split()
    return f" ({' '.join(words)[-_MOST_QUOTED:]})" if words else ""


def _health(runner: Runner, job: JobView) -> Iterator[Finding]:
    faults = [fault for attempt in job.attempts for fault in attempt.faults]
    is_stuck = bool(job.attempt and job.attempt.faults)
    if faults and is_stuck:
        is_scripts = all("health script" in fault.reason for fault in faults)
        hint = "correct the runner's health script" if is_scripts else "change its partition"
        found = f"no healthy node was found: {describe(faults)}"
        yield Finding("health", "broken", f"{found}; tell the site, or {hint}")
    elif faults:
        hint = "jobs go elsewhere, but tell the site"
        yield Finding("health", "missing", f"{describe(faults)}; {hint}")
    elif runner.health and job.status == "success":
        yield Finding("health", "ok", "the runner's health script passes")
