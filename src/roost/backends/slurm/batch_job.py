"""An attempt at a job, on its way through Slurm."""

from msgspec import Struct

from roost.backends.slurm.reasons import Verdict
from roost.slurm.advice import advice
from roost.slurm.request import Request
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
    is_held: bool = False  # It waits for room in Slurm's queue.
    request: Request | None = None  # None if an earlier coordinator submitted it
    withdrawn: set[str] = set()  # the ids of submissions that asked for too much
    excluded: tuple[str, ...] = ()  # the bad nodes that Slurm keeps it off
    last_avoided: tuple[str, ...] = ()  # the bad nodes when it was last compared with their list
    judged: float = 0.0  # when the list was made by which it was last judged
    objection: tuple[str, float] | None = None  # Slurm's, and since when it has stood
    is_in_doubt: bool = False  # That objection is not one which another job's end may lift.
    verdict: str = ""  # why it can never start
    end_reported: float | None = None  # when Slurm or the events first said so

    @property
    def is_settled(self) -> bool:
        """Whether nothing is to be done for it until some job ends."""
        if not self.id:
            return self.is_held and not self.stopping
        if self.stopping and not self.attempt.claim:
            return False
        return self.end_reported is None and self.stop is None and not self.is_in_doubt

    def is_out_of_patience(self, verdict: Verdict | None, now: float, last_company: float) -> bool:
        """Note Slurm's latest objection, and say whether it has stood for long enough."""
        self.is_in_doubt = bool(verdict and not verdict.only_if_alone)
        if verdict is None:
            self.objection = None
            return False
        if not self.objection or self.objection[0] != verdict.reason:
            self.objection = (verdict.reason, now)
        since = max(self.objection[1], last_company if verdict.only_if_alone else 0)
        return now - since >= verdict.patience

    def why_never(self, verdict: Verdict) -> str:
        """The job's reason for failing: Slurm's, and the setting to change."""
        setting = advice(verdict.reason, self.spec.mode.is_sized_by_flags)
        return f"Slurm can never start it: {verdict}; {setting}"
