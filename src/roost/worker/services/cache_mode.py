"""What a job may do with the cache: its `cache-mode`, or else GitHub's default for its event."""

from typing import Literal

from roost.worker.output.recorder import StepLog
from roost.worker.spec import JobSpec
from roost.workflow.model import CACHE_ACCESS, flatten

# Only these write the default branch's caches unasked. Strangers can cause most of the others.
_TRUSTED_EVENTS = (
    "delete", "page_build", "push", "registry_package", "repository_dispatch", "schedule",
    "workflow_call", "workflow_dispatch",
)  # fmt: skip


def cache_mode(spec: JobSpec) -> str:
    return spec.job.cache_mode or ("read" if _is_low_trust(spec) else "write")


def denial(spec: JobSpec, access: Literal["restore", "save"]) -> str:
    """Why the job may not do this, or "" if it may."""
    mode = cache_mode(spec)
    if access == "save" and spec.resumes:
        return "this is a resumed run"
    if access == "save" and any(step.is_skipped for step in flatten(spec.job.steps)):
        return "the job has steps that you skipped"
    if access in CACHE_ACCESS[mode]:
        return ""
    default = "" if spec.job.cache_mode else f", the default for {spec.github('event_name')}"
    return f"the job's cache-mode is {mode}{default}"


def announce_cache_mode(spec: JobSpec, log: StepLog) -> None:
    mode, is_low_trust = cache_mode(spec), _is_low_trust(spec)
    if spec.job.cache_mode or is_low_trust:
        log.say(f"Cache mode: {mode}")
    if is_low_trust and not denial(spec, "save"):
        log.warn(
            f"cache-mode: {mode} lets a run for {spec.github('event_name')} save caches that "
            "trusted runs restore. Use cache-mode: read if it handles anything from outsiders."
        )


def _is_low_trust(spec: JobSpec) -> bool:
    event = spec.github("event_name")
    default_ref = f"refs/heads/{spec.github('event', 'repository', 'default_branch')}"
    on_default_branch = spec.github("ref") == default_ref
    return event == "pull_request_target" or (on_default_branch and event not in _TRUSTED_EVENTS)
