"""A run as JSON: the public form that `run --json` and `show --json` print."""

import msgspec

from roost.expressions.values import Object, Value
from roost.store.holds import Hold, holds_by_job
from roost.store.metrics import Metric, metrics_by_job
from roost.store.reruns import Origin, origins, reruns_of
from roost.store.reviews import review_report
from roost.store.testing.verdicts import FailedTest, failed_tests
from roost.store.view import JobView, RunView, StepView


def run_report(run: RunView) -> Object:
    record, metrics, held = run.record, metrics_by_job(run), holds_by_job(run)
    kept, failed = origins(run), failed_tests(run, run.jobs)
    return {
        "id": record.id,
        "status": run.status,
        "failure_kind": run.failure_kind,
        "title": record.title,
        "event": record.event.name,
        "repository": record.event.repository,
        "ref": record.event.ref,
        "sha": record.event.sha,
        "actor": record.event.started_by,
        "approved_by": record.approved_by or None,
        "cancelled_by": cancelled_by(run),
        "created": record.created,
        "ended": run.conclusion.time if run.conclusion else None,
        "rerun_of": record.rerun_of or None,
        "reruns": [rerun.record.id for rerun in reruns_of(run)],
        "resumed_from": record.resumed_from,
        "kept": run.folder.is_kept,
        "workflows": [
            {"path": w.path, "name": w.name, "not_triggered": w.not_triggered or None}
            for w in record.workflows
        ],
        "jobs": [
            _job_report(
                job,
                metrics.get(job.key, {}),
                held.get(job.key),
                kept.get(job.key),
                failed.get(job.key, []),
            )
            for job in run.jobs
        ],
        "unreadable": list(run.unreadable),
    }


def cancelled_by(run: RunView) -> str | None:
    """The first person who asked to cancel the run, if any did."""
    return next((cancel.by for cancel in run.cancels if cancel.by), None)


def _job_report(
    job: JobView,
    metrics: dict[str, Metric],
    hold: Hold | None,
    origin: Origin | None,
    failed: list[FailedTest],
) -> Value:
    attempt = job.attempt
    claim = attempt.claim if attempt else None
    return {
        "id": job.listing.id,
        "name": job.name,
        "status": job.status,
        "failure_kind": job.failure_kind,
        "outputs": dict(job.conclusion.outputs) if job.conclusion else {},
        "steps": [_step_report(step) for step in job.steps],
        "key": job.key,
        "workflow": job.listing.workflow,
        "needs": list(job.listing.needs),
        "matrix": job.listing.matrix,
        "metrics": dict(metrics),
        "reason": job.reason,
        "notes": list(job.notes),
        "started": job.started,
        "ended": job.ended,
        "attempts": len(job.attempts),
        "kept_from": origin.run_id if origin else None,
        "review": review_report(job),
        "runner": job.runner.name if job.runner else None,
        "backend": job.runner.backend if job.runner else None,
        "node": claim.node if claim else None,
        "slurm_job": claim.slurm_job or None if claim else None,
        "gpus": list(claim.gpus) if claim else [],
        "held_until": hold.until if hold else None,
        "usage": _fields(attempt.usage) if attempt and attempt.usage else None,
        "url": attempt.end.url or None if attempt and attempt.end else None,
        "annotations": [_fields(note) for note in attempt.annotations] if attempt else [],
        "failed_tests": [_fields(test) for test in failed],
        "records": [_fields(record) for record in attempt.records] if attempt else [],
    }


def _step_report(step: StepView) -> Value:
    return {"name": step.name, "status": step.status} | _fields(step)


def _fields(value: msgspec.Struct) -> Object:
    return msgspec.structs.asdict(value)
