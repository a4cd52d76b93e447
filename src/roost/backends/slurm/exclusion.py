"""Keeps batch jobs off the nodes that `roost nodes` lists.

Slurm cannot exclude one GPU. A job that wants any is kept off that whole node, and other jobs still
use it.
"""

from collections.abc import Sequence

from roost.backends.slurm.batch_job import BatchJob
from roost.backends.slurm.fitting import Fitter
from roost.slurm import commands as slurm
from roost.slurm.request import Request, named_options
from roost.slurm.share import gpus_per_node
from roost.store.avoided import UNTIL_CLEARED, Avoided, AvoidList, describe
from roost.worker.spec import JobSpec

_UNKNOWN_NODE = "Invalid node name"


class Exclusion:
    """Decides which nodes each of a run's jobs excludes."""

    def __init__(self, fitter: Fitter) -> None:
        self._fitter = fitter
        self._entries: list[Avoided] | None = None
        self._unknown: set[str] = set()  # nodes that the site has removed

    def refresh(self) -> None:
        """Have the list read again when it is next needed."""
        self._entries = None

    def nodes(self, spec: JobSpec) -> tuple[str, ...]:
        """Those that the job must not get."""
        return tuple(sorted({fault.node for fault in self._faults(spec)}))

    def forget_unknown(self, nodes: Sequence[str], refusal: str) -> bool:
        """Stop excluding those of `nodes` that Slurm does not know. True if there were any."""
        if _UNKNOWN_NODE not in refusal:
            return False
        unknown = {n for n in nodes if _UNKNOWN_NODE in slurm.objection_to([f"--exclude={n}"])}
        self._unknown |= unknown
        return bool(unknown)

    def blame(self, spec: JobSpec) -> str:
        """Why Slurm refused the job, if it would take it without the exclusion."""
        if not (faults := self._faults(spec)) or not _would_start(self._fitter.request(spec)):
            return ""
        lack = "too many of" if spec.runner.nodes > 1 else "all"
        return f"{lack} the nodes that could run it are bad: {describe(faults)}; {UNTIL_CLEARED}"

    def update(self, job: BatchJob) -> None:
        """Have a pending job follow the list, and keep its place in the queue.

        One that would have no node left stays as it is, and makes its own checks when it starts.
        """
        if (nodes := self.nodes(job.spec)) == job.last_avoided:
            return
        job.last_avoided = nodes
        request = self._fitter.request(job.spec, nodes)
        if set(nodes) <= set(job.excluded) or _would_start(request):
            slurm.set_excluded(job.id, request.options.get("exclude", ""))
            job.excluded = nodes

    def _faults(self, spec: JobSpec) -> list[Avoided]:
        if self._entries is None:
            self._entries = AvoidList(spec.home).in_cluster(self._fitter.cluster.name)
        wants_gpus = any(gpus_per_node(named_options(spec.runner)[0]).values())
        known = (entry for entry in self._entries if entry.node not in self._unknown)
        return [entry for entry in known if wants_gpus or not entry.gpu]


def _would_start(request: Request) -> bool:
    return not slurm.objection_to([*request.arguments, *request.others])
