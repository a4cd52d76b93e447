"""Runs a resumed job in the hold of the attempt that failed, and ends holds that are in the way."""

from collections.abc import Collection

import msgspec
from msgspec.structs import replace

from roost.store.files import write_whole
from roost.store.holds import Hold, Holds
from roost.store.secrets import job_secrets_file, write_private
from roost.worker.spec import JobSecrets, JobSpec


def find_hold(spec: JobSpec) -> Hold | None:
    """The hold that the attempt can run in. One of its job's that does not suit it is ended."""
    holds = Holds(spec.home)
    for hold in holds.of_runs(spec.resumes) if spec.resumes and not spec.is_preparation else ():
        if hold.key == spec.key and hold.runs[0] in spec.resumes:
            # An earlier coordinator may have passed it on already.
            is_free = holds.successor(hold) in (None, str(spec.record_folder.spec))
            if is_free and spec.takes_over and hold.runner == spec.runner:
                return hold
            holds.end(hold)
    return None


def enter_hold(hold: Hold, spec: JobSpec, secrets: JobSecrets) -> JobSpec | None:
    """Has the hold's keeper run the attempt. Returns its spec, or None if the hold has ended."""
    spec = replace(spec, hold=hold.marker, gpus=None if spec.gpus is None else hold.claim.gpus)
    spec.record_folder.path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(spec.record_folder.spec, msgspec.json.encode(spec))
    write_private(job_secrets_file(spec.home, spec.run_id, spec.key), secrets)
    return spec if Holds(spec.home).pass_on(hold, spec.record_folder.spec) else None


def give_way(spec: JobSpec, markers: Collection[str]) -> None:
    """Ends the oldest of these holds, without which the job could not start."""
    holds = Holds(spec.home)
    if found := list(filter(None, map(holds.get, markers))):
        holds.end(min(found, key=lambda hold: hold.until))
