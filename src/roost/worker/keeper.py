"""The process that outlives a job's worker, and ends whatever the job left behind.

It claims the attempt, forks the worker, adopts every orphan, passes signals on, and writes the
attempt's last event once no process is left. It runs none of the workflow's logic, so that there
is little in it that could fail. With `--hold`, it stays after a failure for the next attempt.
"""

import os
import select
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import NoReturn

from roost import process_table, processes
from roost.processes import ProcessId
from roost.store import events
from roost.store.files import remove_tree
from roost.store.json_lines import Appender
from roost.store.line_times import times_file
from roost.store.secrets import job_secrets_file
from roost.store.view import AttemptView
from roost.user import node_name
from roost.worker import last_words
from roost.worker.clearing import clear_attempt, remove_secrets_if_last, remove_workspace
from roost.worker.containers.selection import Descriptors
from roost.worker.fixed_path import placing
from roost.worker.job import run_job
from roost.worker.output.masking import Masker
from roost.worker.output.recorder import Recorder
from roost.worker.own_token import with_own_token
from roost.worker.runtime.host_setup import job_shims
from roost.worker.spec import JobSecrets, JobSpec
from roost.worker.stopping import CANCEL, FORCE, JobStop
from roost.worker.usage import UsageMeter, count_gpus

SIGNALS: tuple[int, ...] = (CANCEL, FORCE, signal.SIGTERM)
_TICK_SECONDS = 1.0
_FORCE_SECONDS = 10  # for a worker that is told to stop at once, before it is killed


def stop_signal(force: bool) -> int:
    """What to send a keeper in order to cancel its job."""
    return int(FORCE if force else CANCEL)


def warm_up(spec: JobSpec, secrets: JobSecrets) -> None:
    """Does once, in a process that forks keepers, what each worker would do for itself."""
    placing.warm_up(spec, secrets)
    if not spec.mode.inherits_environment:
        job_shims(spec, secrets.environ)
    if any(step.action for step in spec.job.steps):
        import_module("roost.worker.steps.action_stages")
        import_module("roost.worker.actions.builtins.checkout")


def keep(
    spec: JobSpec,
    secrets: JobSecrets,
    lease_fds: Sequence[int] = (),
    cleared_fd: int | None = None,
    after_attempt: Callable[[JobSpec], None] = lambda _: None,
) -> JobSpec:
    """Runs an attempt, and in a hold each one that resumes it. Returns the last.

    The caller has blocked SIGNALS, so that none is lost before there is a handler.
    `cleared_fd` is closed once the job is over, which is before its workspace is removed. The
    worker holds it too, so that nobody clears up around it after the keeper is killed.
    """
    lasts = spec.hold_seconds and spec.has_containers and not spec.prepared_steps
    lent = Descriptors(lease_fds, os.pipe()[0] if lasts else None)  # The other end stays open.
    holding, own_fds, held = None, [] if cleared_fd is None else [cleared_fd], list[str]()
    while appender := _claim(spec, lease_fds):
        if holding:
            holding.hand_on(spec)
        code, meter = _run_worker(spec, secrets, appender, lent)
        if spec.hold_seconds and not code:
            from roost.worker.holding import Holding

            holding = Holding.begin(spec, lease_fds, lent.lifeline is not None)
        else:
            holding = None
        if holding:
            held.append(spec.marker)
        else:
            clear_attempt(spec, secrets, code, lent, held)
            own_fds = [*lease_fds, *own_fds]
        _report_cleared(spec, appender, meter, own_fds)
        remove_workspace(spec)
        after_attempt(spec)
        if not (holding and (successor := holding.wait())):
            break
        (spec, secrets), own_fds = successor, []
    else:
        after_attempt(spec)
    if holding:
        clear_attempt(spec, secrets, 0, lent, held)
        holding.end()
    return spec


def _claim(spec: JobSpec, lease_fds: Sequence[int]) -> Appender | None:
    """Makes the attempt's folder, and writes its first event. None if that is not to be."""
    folder = spec.record_folder
    slurm_job = os.environ.get("SLURM_JOB_ID", "") if spec.runner.backend == "slurm" else ""
    gpus = _gpus(spec)
    count = count_gpus(spec, gpus, lease_fds)
    claim = events.Claimed(
        ProcessId.current(), node_name(), str(spec.origin), gpus, slurm_job, count
    )
    try:
        folder.path.mkdir()
        appender = Appender(folder.events)
        appender.append(claim)
    except FileExistsError:
        return None  # The job was submitted twice, and the other submission runs it.
    except OSError as error:
        remove_tree(folder.path)
        last_words.leave(folder, error.errno)
        return None
    return appender


def _gpus(spec: JobSpec) -> tuple[str, ...]:
    if spec.gpus is not None:
        return spec.gpus
    visible = os.environ.get("CUDA_VISIBLE_DEVICES") or os.environ.get("ROCR_VISIBLE_DEVICES")
    return tuple(filter(None, (visible or "").split(",")))


def _run_worker(
    spec: JobSpec, secrets: JobSecrets, appender: Appender, lent: Descriptors
) -> tuple[int, UsageMeter]:
    """Forks the worker, and returns its exit code once it has ended."""
    process_table.adopt_orphans()
    keeper = os.getpid()
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)  # again, in a hold
    if not (worker := os.fork()):
        _work(spec, secrets, appender, lent, keeper)
    meter = UsageMeter(_gpus(spec))
    with _signals_on_a_pipe() as wakeups:
        return _watch(worker, spec, meter, wakeups), meter


def _report_cleared(spec: JobSpec, appender: Appender, meter: UsageMeter, fds: list[int]) -> None:
    """Writes the last event, and closes these descriptors, for which others wait."""
    if spec.runner.backend == "slurm" or spec.hold:
        with suppress(OSError):  # first, since the next attempt's file may follow that event
            job_secrets_file(spec.home, spec.run_id, spec.key).unlink()
    with suppress(OSError):  # The disk may be full, and removing the workspace is what frees it.
        appender.append(events.Cleared(meter.total()))
    for fd in fds:
        os.close(fd)
    with suppress(OSError):
        remove_secrets_if_last(spec)


@contextmanager
def _signals_on_a_pipe() -> Iterator[int]:
    """Lets SIGNALS and SIGCHLD in, each as a byte that the yielded descriptor can read."""
    with processes.wakeup_pipe() as wakeups:
        for number in (*SIGNALS, signal.SIGCHLD):
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
        yield wakeups
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)


def _watch(worker: int, spec: JobSpec, meter: UsageMeter, wakeups: int) -> int:
    """Reaps orphans until the worker ends. Returns its exit code, or minus its signal."""
    plan, folder = spec.plan, spec.record_folder
    kill_at = time.time() + 60 * (plan.timeout_minutes + plan.cancel_timeout_minutes + 1)
    attempt = AttemptView(folder)
    next_tick = time.time() + _TICK_SECONDS
    while True:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == worker:
                return os.waitstatus_to_exitcode(ended[1])
        ready = select.select([wakeups], [], [], max(0, next_tick - time.time()))[0]
        received = set(os.read(wakeups, 512) if ready else b"")
        if time.time() >= next_tick:
            next_tick = time.time() + _TICK_SECONDS
            meter.sample()
            with suppress(OSError):  # These two are for a coordinator on another host.
                os.utime(folder.events)
                received.add(int(folder.stop_request.read_text()))
            if spec.runner.backend == "slurm":
                with suppress(OSError):
                    _send_logs(attempt)
        for number in received.intersection(SIGNALS):
            os.kill(worker, number)
        if FORCE in received:
            kill_at = min(kill_at, time.time() + _FORCE_SECONDS)
        if time.time() >= kill_at:
            os.kill(worker, signal.SIGKILL)


def _send_logs(attempt: AttemptView) -> None:
    """Sends the running steps' output to the file server, which NFS does when a writer closes."""
    attempt.refresh()
    for step in attempt.steps.values():
        if step.ended is None:
            with suppress(FileNotFoundError):
                log = attempt.folder.log(step.number)
                for path in (times_file(log), log):
                    os.close(os.open(path, os.O_WRONLY))


def _work(
    spec: JobSpec, secrets: JobSecrets, appender: Appender, lent: Descriptors, keeper: int
) -> NoReturn:
    code = 1
    secrets = with_own_token(spec, secrets)
    masker = Masker(secrets.masks)
    try:
        in_allocation = spec.mode.inherits_environment and "SLURM_JOB_ID" in secrets.environ
        is_batch_job = spec.runner.backend == "slurm"
        under_slurm = is_batch_job or in_allocation
        stop = JobStop(
            spec.plan.timeout_minutes,
            spec.plan.cancel_timeout_minutes,
            under_slurm,
            spec.seconds_spent,
        )

        def take_signal(number: int, _: object = None) -> None:
            stop.take_signal(number)
            if os.getppid() != keeper and not is_batch_job:
                signal.alarm(_FORCE_SECONDS)  # The coordinator waits, and then does the rest.

        for number in SIGNALS:
            signal.signal(number, take_signal)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
        os.setpgid(0, 0)  # Slurm may kill the keeper's group, which the steps are not in.
        process_table.signal_when_parent_dies(FORCE)
        if os.getppid() != keeper:  # It died before that took effect.
            take_signal(FORCE)
        try:
            run_job(spec, secrets, Recorder(spec.record_folder, appender, masker), stop, lent)
        finally:
            # A compute node has no coordinator to do this, should the keeper die a moment later.
            if is_batch_job or os.getppid() != keeper:
                processes.kill_marked(spec.marker)
        if is_batch_job and os.getppid() != keeper:
            remove_workspace(spec)
        code = 0
    except Exception as error:
        import traceback

        code = getattr(error, "errno", None) or 1
        with suppress(OSError), open(spec.record_folder.worker_output, "a") as file:
            bug = f"a bug in Roost:\n{traceback.format_exc()}"
            file.write(masker.mask_text(str(error) if isinstance(error, OSError) else bug))
    finally:
        os._exit(code)
