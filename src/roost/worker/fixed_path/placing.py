"""Puts a job's folder at its fixed path, and takes it from there when the job has ended."""

import os
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from roost.errors import RoostError
from roost.processes import ProcessId
from roost.store.files import fresh, write_whole
from roost.store.holds import Holds
from roost.store.job_slots import Holder, Slot, take_slot
from roost.worker.fixed_path import choice, namespace
from roost.worker.health.scratch import using_scratch
from roost.worker.output.recorder import StepLog
from roost.worker.spec import JobSecrets, JobSpec
from roost.workflow.model import flatten
from roost.workflow.nodes import fields, written

_FOR_HOLD_SECONDS = 900


def needs_fixed_path(spec: JobSpec) -> bool:
    """Whether the job's steps see its folder on the host. A container has fixed paths anyway."""
    in_container = spec.plan.image or spec.mode.default_image
    return not spec.direct and (spec.containers.runtime == "host" or not in_container)


def warm_up(spec: JobSpec, secrets: JobSecrets) -> None:
    """Looks the machine over once, for all the workers that this process will fork."""
    if needs_fixed_path(spec) and not _against_machine(spec) and namespace.needs_user_namespace():
        choice.programs_on(secrets.environ.get("PATH", os.defpath))


def place(spec: JobSpec, secrets: JobSecrets, log: StepLog) -> JobSpec:
    """Makes the job's folders. Returns the spec with the path at which this process has them."""
    if spec.takes_over:
        return _take_over(spec, secrets)
    reason = ""
    if needs_fixed_path(spec):
        reason = _against_machine(spec) or choice.against_job(spec, secrets)
    with using_scratch(Path(spec.scratch)):
        if needs_fixed_path(spec):
            reason = reason or _mount_new_folder(spec)
            folder = _take_slot(spec).job_folder if reason else spec.home.mount_point
            spec = replace(spec, fixed_path=str(folder))
        spec.folders.create()
    if reason and _uses_cache(spec):
        log.say(f"This job works in {spec.fixed_path}, the lowest free slot, because {reason}.")
    return spec


def place_again(spec: JobSpec, fixed_path: str) -> JobSpec:
    """Returns the spec with the path of a kept folder: `fixed_path`, unless that cannot be had."""
    slot = Slot.held_by(spec.origin)
    if not spec.origin.is_dir() or (spec.origin.is_symlink() and not slot):
        raise RoostError(f"the job's workspace {spec.folders.workspace} is no longer there")
    if slot:
        return replace(spec, fixed_path=str(slot.job_folder))
    if fixed_path == str(spec.home.mount_point) and not namespace.refusal(will_enter=True):
        with suppress(OSError):
            _mount(spec)
            return replace(spec, fixed_path=fixed_path)
    return spec


def _take_over(spec: JobSpec, secrets: JobSecrets) -> JobSpec:
    """Makes an earlier attempt's folder this one's, at the path that it had."""
    earlier, holds = spec.predecessor, Holds(spec.home)
    hold = holds.get(earlier.marker)
    if hold and holds.successor(hold) == "":  # Its keeper is saving the container's files.
        holds.wait_for_end(hold, _FOR_HOLD_SECONDS)
    slot = Slot.held_by(earlier.origin)
    if needs_fixed_path(spec) and not slot and (reason := choice.against_job(spec, secrets)):
        raise RoostError(f"the job now needs another path, because {reason}; start a new run")
    with using_scratch(Path(spec.scratch)):
        _move_folder(earlier, spec)
        if slot:
            slot.pass_to(_holder(spec))
        if earlier.run_id != spec.run_id and (old := fresh(earlier.folders.checkpoint)).is_dir():
            old.rename(spec.folders.checkpoint)
            old.symlink_to(spec.folders.checkpoint)  # A step may have written the path in a file.
        spec.folders.checkpoint.mkdir(exist_ok=True)
    return place_again(spec, str(spec.home.mount_point) if needs_fixed_path(spec) else "")


def _move_folder(earlier: JobSpec, spec: JobSpec) -> None:
    """Of several attempts, one succeeds. At any moment, whichever has the folder is marked so."""
    mark = spec.record_folder.resumable
    spec.origin.parent.mkdir(parents=True, exist_ok=True)
    try:
        write_whole(mark, earlier.record_folder.resumable.read_bytes())
        fresh(earlier.origin).rename(spec.origin)
    except FileNotFoundError:
        mark.unlink(missing_ok=True)
        raise RoostError(f"the workspace of run {earlier.run_id} is no longer there") from None
    write_whole(earlier.record_folder.taken_by, spec.run_id.encode())


def release_slot(spec: JobSpec, is_holder: bool = True) -> None:
    """Moves the job's folder out of its slot, if it has one. Failing that, a later job does."""
    with suppress(OSError, RoostError):
        if not (slot := Slot.held_by(spec.origin)):
            return
        if is_holder:
            slot.release()
        else:
            slot.evict()


def _against_machine(spec: JobSpec) -> str:
    return choice.against_machine(spec.home, Path(spec.scratch), spec.host, will_enter=True)


def _mount_new_folder(spec: JobSpec) -> str:
    """Returns why it could not, as when the user has all the namespaces that the kernel allows."""
    spec.origin.mkdir(mode=0o700, parents=True)
    try:
        _mount(spec)
    except OSError as error:
        spec.origin.rmdir()
        return f"the kernel refuses a mount namespace ({error.strerror})"
    return ""


def _mount(spec: JobSpec) -> None:
    spec.home.mount_point.mkdir(exist_ok=True)
    namespace.enter(spec.origin, spec.home.mount_point)


def _take_slot(spec: JobSpec) -> Slot:
    return take_slot(spec.home, Path(spec.scratch).parent, spec.github("repository"), _holder(spec))


def _holder(spec: JobSpec) -> Holder:
    keeper, worker = ProcessId.of(os.getppid()), ProcessId.current()
    return Holder(spec.run_id, spec.key, spec.attempt, spec.marker, keeper, worker)


def _uses_cache(spec: JobSpec) -> bool:
    """Whether the job may restore or save files, which is when its path matters."""
    steps = flatten(spec.job.steps)
    return any("cache" in name for s in steps for name in (written(s.uses), *fields(s.inputs)))
