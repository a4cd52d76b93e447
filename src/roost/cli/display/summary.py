"""How a run went: its jobs, and for each failure the step, its place and its last lines."""

import shlex
from collections.abc import Sequence

from roost.ansi import printable
from roost.cli.display.failed_tests import count_verdicts, print_failed_tests
from roost.cli.display.metrics import print_metrics
from roost.cli.display.style import COLOURS, Pen, duration
from roost.planning.forewarnings import Forewarning
from roost.planning.runners import count_of, describe_runner
from roost.sizes import size
from roost.store.holds import holds_by_job
from roost.store.logs import last_shown_lines
from roost.store.record import RunRecord
from roost.store.testing.verdicts import grouped_failures
from roost.store.view import JobView, RunView, StepView
from roost.times import clock_time

_LAST_LINES = 15
_MOST_FAILURES_SHOWN = 5
_MOST_NOTES = 5
_MOST_SUCCESSES_LISTED = 40


def heading(record: RunRecord) -> str:
    if record.options.direct:
        return printable(f"Run {record.id}: {record.title}")
    facts = [record.event.name, record.event.ref.split("/", 2)[-1]]
    facts += [f"resumed from {record.resumed_from}"] if record.resumed_from else []
    return printable(f"Run {record.id}: {record.title} ({', '.join(facts)})")


def print_forewarnings(pen: Pen, warnings: Sequence[Forewarning]) -> None:
    for warning in warnings:
        pen.indented(f"{warning.path}:{warning.line}: warning: {warning.message}", 0, "yellow")


def nothing_ran(run: RunView) -> bool:
    return run.conclusion is not None and all(job.status == "skipped" for job in run.jobs)


def print_summary(pen: Pen, run: RunView, detailed: bool = False) -> None:
    jobs, status = run.jobs, run.status
    groups = grouped_failures(run, jobs)
    print_failed_tests(pen, run, groups, detailed)
    for workflow in run.record.workflows:
        if workflow.not_triggered and (detailed or nothing_ran(run)):
            pen.indented(f"- {workflow.path} is not triggered: {workflow.not_triggered}", 0)
    crowded = len(jobs) > _MOST_SUCCESSES_LISTED and not detailed
    several, file = len({job.key.partition("/")[0] for job in jobs}) > 1, None
    for job in (job for job in jobs if not (crowded and job.status == "success")):
        if several and file != job.key.partition("/")[0]:
            pen.line(pen.paint(printable(file := job.key.partition("/")[0]), "bold"))
        _print_job(pen, job, detailed, bool(run.record.options.direct))
    failures = [(job, step) for job in jobs if (step := _failed_step(job))]
    for job, step in failures[:_MOST_FAILURES_SHOWN]:
        _print_failure(pen, run, job, step)
    print_metrics(pen, run)
    pen.line()
    if nothing_ran(run):
        why = "every job was skipped" if jobs else "the event triggers no workflow"
        pen.line(pen.paint(f"NOTHING RAN: {why}. The reasons are above.", "yellow"))
        return
    took = duration(run.record.created, run.conclusion.time if run.conclusion else None)
    passed = sum(job.status == "success" for job in jobs)
    tally = f"{passed} of {count_of(len(jobs), 'job')} succeeded"
    mark = " (resumed)" if run.record.resumption else ""
    pen.line(
        f"{pen.paint(status.upper(), COLOURS[status])} {run.record.id}{mark}: {tally}, in {took}"
    )
    if groups:
        pen.line(count_verdicts(groups))
    if run.record.resumption:
        pen.line("Roost cannot see all that the reused steps read: only a new run proves a pass.")
    if held := holds_by_job(run):
        until = clock_time(max(hold.until for hold in held.values()))
        whose = f"{count_of(len(held), 'job')} on hold until {until}"
        pen.line(f"{whose}. To let go sooner: roost cancel {run.record.id}")
    if run.failure_kind == "infrastructure":
        again = f"roost rerun --failed {run.record.id}"
        pen.line(f"The infrastructure failed, not the code. Once it is put right: {again}")
    if status == "interrupted":
        pen.line(f"Its coordinator has died. Pick it up with: roost attach {run.record.id}")


def _print_job(pen: Pen, job: JobView, detailed: bool, is_command: bool) -> None:
    facts = [duration(job.started, job.ended), *(_resources(job) if detailed else [])]
    if job.failure_kind == "infrastructure":
        facts.insert(0, "infrastructure failure")
    told = pen.paint(", ".join(filter(None, facts)), "dim")
    pen.line(f"{pen.symbol(job.status)} {printable(job.name)} {told}".rstrip())
    notes = job.notes if detailed else job.notes[-_MOST_NOTES:]
    names_step = job.reason in (f'"{step.name}" failed' for step in job.steps)
    reason = "" if is_command and names_step else job.reason
    pen.indented("\n".join([*notes, reason]).strip(), 4)
    attempt = job.attempt
    if attempt is None:
        return
    if not detailed and (reused := [step.name for step in job.steps if step.reused]):
        pen.indented(f"Reused: {', '.join(reused)}", 4, "dim")
    for step in job.steps if detailed and not is_command else ():
        took = duration(step.started, step.ended) if step.status != "skipped" else "skipped"
        took = "reused" if step.reused else took
        excused = " (failed, but may continue)" if step.outcome != step.status else ""
        told = pen.paint(took + excused, "dim")
        pen.line(f"    {pen.symbol(step.status)} {printable(step.name)} {told}")
    for note in attempt.annotations if detailed else attempt.annotations[:3]:
        place = ":".join(str(part) for part in (note.file, note.file and note.line) if part)
        message = note.message if detailed else note.message.partition("\n")[0][:200]
        told = f"{note.level}: {message}"
        pen.indented(f"{place}: {told}" if place else told, 4, "yellow")
    if detailed and job.conclusion:
        pen.indented("\n".join(f"{k} = {v}" for k, v in job.conclusion.outputs.items()), 4)
    for step in job.steps if detailed else ():
        if (summary := attempt.folder.summary(step.number)).exists():
            pen.indented(summary.read_text(errors="replace").strip(), 6, "dim")


def _resources(job: JobView) -> list[str]:
    attempt = job.attempt
    if not (job.runner and attempt and attempt.claim):
        return []
    claim, usage, facts = attempt.claim, attempt.usage, [f"on {describe_runner(job.runner)}"]
    if len(job.attempts) > 1:
        facts.insert(0, f"attempt {len(job.attempts)}")
    if claim.slurm_job:
        facts.append(f"job {claim.slurm_job} on {claim.node}")
    if claim.gpus:
        facts.append(f"GPU {','.join(claim.gpus)}")
    if usage:
        facts += [f"CPU {usage.cpu_seconds:.1f}s", f"peak memory {size(usage.peak_memory)}"]
    if usage and usage.gpu_peak_memory is not None:
        facts += [
            f"GPU {usage.gpu_utilisation:.0f}% busy",
            f"GPU memory {size(usage.gpu_peak_memory)}",
        ]
    return facts


def _failed_step(job: JobView) -> StepView | None:
    timed_out = (
        job.status == "cancelled" and job.attempt and job.attempt.folder.failed_step.exists()
    )
    if job.status != "failure" and not timed_out:
        return None
    return next((step for step in job.steps if step.status == job.status), None)


def _print_failure(pen: Pen, run: RunView, job: JobView, step: StepView) -> None:
    assert job.attempt
    pen.line()
    fate = "failed" if step.status == "failure" else "was stopped"
    address = f"{run.record.id} {shlex.quote(short_name(run, job))}"
    if run.record.options.direct:
        pen.line(pen.paint(printable(f"{job.name} {fate}"), "bold"))
        address = address if run.jobs[1:] else run.record.id
    else:
        place = pen.paint(printable(f"{job.listing.workflow}:{step.line}:"), "bold")
        pen.line(f"{place} " + printable(f'step "{step.name}" of "{job.name}" {fate}'))
    for line in last_shown_lines(job.attempt.folder.log(step.number), _LAST_LINES):
        pen.line(f"  {pen.paint('│', 'red')} {printable(line[:500]).rstrip()}")
    pen.line(pen.paint(f"  All output:  roost logs {address}", "dim"))
    folder = job.attempt.folder
    if folder.failed_step.exists() and not (run.record.options.direct or folder.taken_by.exists()):
        pen.line(pen.paint(f"  Look around: roost shell {address}", "dim"))
    if folder.can_be_resumed and run.record.asked:
        pen.line(pen.paint(f"  After a fix: roost resume {run.record.id}", "dim"))


def short_name(run: RunView, job: JobView) -> str:
    """The shortest of its names that means this job alone."""
    short = job.key.partition("/")[2]
    return short if len(run.find_jobs(short)) == 1 else job.key
