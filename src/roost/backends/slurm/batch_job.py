"""An attempt at a job, on its way through Slurm."""

from msgspec import Struct

from roost.store.view import AttemptView
from roost.worker.spec import JobSpec


class BatchJob(Struct):
    """What the backend knows of one attempt."""

    spec: JobSpec
    command: list[str]
    attempt: AttemptView
    since: float
    id: str = ""
    sent: float = 0.0  # when sbatch last returned, with an id or without
    stop: int | None = None  # the signal that is still to be delivered
    stopping: bool = False
    verdict: str = ""  # why it can never start
    end_reported: float | None = None  # when Slurm or the events first said so
