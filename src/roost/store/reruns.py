"""The links between a run and those that repeat it: its reruns and its resumes.

Such a run may keep a job's result and not run the job. The job's logs, summaries and annotations
then stay with the run that did, which may be several runs back.
"""

from contextlib import suppress

from msgspec import Struct

from roost.errors import RoostError
from roost.store.files import list_folder
from roost.store.home import Home
from roost.store.record import RunRecord
from roost.store.view import JobView, RunView

_RERUNS = "reruns"  # a run's folder with an empty file for each run that repeats it


class Origin(Struct, frozen=True):
    """Where a kept job ran."""

    run_id: str
    job: JobView | None  # None if that run was pruned, or cannot be read


def earlier_run_id(record: RunRecord) -> str | None:
    """The run that this one repeats. A rerun of a resume names both, and repeats the nearer."""
    return record.rerun_of or record.resumed_from


def note_rerun(home: Home, record: RunRecord) -> None:
    """Leave a new run's id with the run that it repeats, if any."""
    if earlier := earlier_run_id(record):
        folder = home.run(earlier).path / _RERUNS
        with suppress(FileNotFoundError):  # It has just been pruned.
            folder.mkdir(exist_ok=True)
            (folder / record.id).touch()


def reruns_of(run: RunView) -> list[RunView]:
    """The stored runs that repeat this one, oldest first."""
    found = (_read_beside(run, run_id) for run_id in list_folder(run.folder.path / _RERUNS))
    return [rerun for rerun in found if rerun]


def earlier_run(run: RunView) -> RunView | None:
    """The run that this one repeats, if that is still stored."""
    run_id = earlier_run_id(run.record)
    return _read_beside(run, run_id) if run_id else None


def origins(run: RunView) -> dict[str, Origin]:
    """Where each of the run's kept jobs ran, by key."""
    found: dict[str, Origin] = {}
    keys = {job.key for job in run.jobs}
    while run_id := earlier_run_id(run.record):
        if not (keys := {key for key in keys if _is_kept(run, key)}):
            break
        earlier = earlier_run(run)
        found |= {key: Origin(run_id, earlier.by_key.get(key) if earlier else None) for key in keys}
        if not earlier:
            break
        run = earlier
    return found


def as_it_ran(run: RunView, job: JobView) -> JobView:
    """The job, or if it is kept, the earlier run's job that has its logs."""
    return (origins(run)[job.key].job or job) if _is_kept(run, job.key) else job


def _is_kept(run: RunView, key: str) -> bool:
    """Whether the job has the earlier run's result. A resume also keeps failures that it leaves."""
    job, record = run.by_key.get(key), run.record
    if not job or job.attempts or job.children:
        return False
    left = record.resumption.left if record.resumption else {}
    return job.status == ("success" if key in record.kept else left.get(key))


def _read_beside(run: RunView, run_id: str) -> RunView | None:
    with suppress(RoostError):
        return RunView.read(Home.of(run.folder).run(run_id))
    return None
