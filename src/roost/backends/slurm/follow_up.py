"""Keeps a run's follow-up in Slurm's queue.

The follow-up is a pending job of one CPU that takes a turn at coordinating the run. It waits for
any of the run's jobs to end, or else for a while. Whoever coordinates replaces it before it starts,
so it runs only after a job has ended with nobody there to see it, as when a node fails.
"""

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Literal

from roost.backends.slurm.queue import FOLLOW_UP_SUFFIX, QueueWatcher
from roost.config import SlurmSettings
from roost.executors.host.shims import roost_command
from roost.planning.runners import Placement
from roost.slurm import commands as slurm
from roost.slurm import submit_hosts
from roost.slurm.cluster import Cluster
from roost.slurm.commands import SlurmBusyError, SlurmError, SlurmFullError
from roost.slurm.options import as_arguments
from roost.slurm.request import make_request, named_options
from roost.slurm.share import gpus_per_node
from roost.store.avoided import AvoidList
from roost.store.files import fresh
from roost.store.home import Home
from roost.store.journal import Booking, FollowUpChanged
from roost.store.run_folder import RunFolder

_MINUTES, _MEMORY = 10, "512M"
_SHORTEST_DELAY, _LONGEST_DELAY = 15, 600
_FOR_EARLIER_SECONDS = 20
_PLACE = ("account", "qos", "partition", "constraint", "reservation", "wckey", "exclude")


def turn_command(settings: SlurmSettings, home: Home, run_id: str) -> list[str]:
    """The command with which a node takes a turn at the run."""
    module, python = "roost.runs.turns", settings.python
    return [*([python, "-m", module] if python else roost_command(module)), str(home.root), run_id]


def dependency(job_ids: Collection[str], separator: Literal[",", "?"]) -> list[str]:
    """The option to wait for the end of all the jobs, or with "?" of any."""
    return ["--dependency=" + separator.join(f"afterany:{id}" for id in job_ids)] if job_ids else []


def has_started(run: RunFolder, job_id: str) -> bool:
    """Whether a follow-up has ever run. Slurm makes its output file when it does."""
    return fresh(run.path / f"follow-up-{job_id}.out").exists()


class FollowUp:
    """Submits and replaces the follow-up of one run. `current` is what the journal says of it."""

    def __init__(
        self,
        home: Home,
        run: RunFolder,
        settings: SlurmSettings,
        queue: QueueWatcher,
        cluster: Callable[[], Cluster],
        journal: Callable[[FollowUpChanged], None],
        current: FollowUpChanged | None,
    ) -> None:
        self.current = current or FollowUpChanged("")
        self._home, self._run, self._queue, self._cluster = home, run, queue, cluster
        self._command, self._journal = turn_command(settings, home, run.id), journal
        self._name = f"roost-{run.id}{FOLLOW_UP_SUFFIX}"
        self._submitted = 0.0

    def waits_for(self, jobs: Mapping[str, str]) -> bool:
        """Whether it will start once any of these jobs ends. With none: whether it will in time."""
        current = self.current
        if current.job in ("", self._queue.own_job) or current.after != jobs or self._has_ended():
            return False
        return bool(jobs) or time.time() < current.time + current.delay / 2

    def submit(self, runner: Placement, jobs: Mapping[str, str]) -> None:
        """Replace it with one that waits for any of the jobs, or else for longer than the last."""
        delay = 0 if jobs else min(max(2 * self.current.delay, _SHORTEST_DELAY), _LONGEST_DELAY)
        start = [f"--begin=now+{delay}", *dependency(jobs.values(), "?")]
        try:
            job = self._send(runner, start)
        except SlurmFullError:
            if self.current.job:
                self.withdraw()  # Its place may be the last that the site allows.
            elif not self._outwait_earlier():
                raise
            job = self._send(runner, start)
        self._submitted = time.monotonic()
        self._change(FollowUpChanged(job, self._cluster().name, dict(jobs), delay))

    def withdraw(self, obstacle: str = "") -> None:
        """Leave the run without one. `obstacle` says why, if the user should know."""
        if self.current.job or obstacle not in ("", self.current.obstacle):
            self._change(FollowUpChanged("", delay=self.current.delay, obstacle=obstacle))

    def record_bookings(
        self, held: dict[str, Booking], withdrawn: list[str], obstacle: str
    ) -> None:
        """Note the bookings that the run has in its place."""
        cluster = self.current.cluster or self._cluster().name
        self._change(FollowUpChanged("", cluster, {}, 0, held, tuple(withdrawn), obstacle))

    def known_objection(self, runner: Placement) -> str:
        """Why one would be of no use: the runner's nodes are known to be unable to submit."""
        return submit_hosts.known_objection(self._home, self._cluster(), named_options(runner)[0])

    def _outwait_earlier(self) -> bool:
        """Wait for a follow-up that has had its turn to leave the queue. False if there is none."""
        queue, give_up = self._queue, time.monotonic() + _FOR_EARLIER_SECONDS

        def is_leaving() -> bool:
            others = (entry for entry in queue.named(self._name) if entry.id != queue.own_job)
            return any(entry.state in ("RUNNING", "COMPLETING") for entry in others)

        was_leaving = is_leaving()
        while is_leaving() and time.monotonic() < give_up:
            time.sleep(1)
            queue.refresh(queue.submitted)
        return was_leaving

    def _has_ended(self) -> bool:
        live = (entry.id for entry in self._queue.named(self._name) if not entry.has_ended)
        return self._queue.listed > self._submitted and self.current.job not in live

    def _change(self, new: FollowUpChanged) -> None:
        listed = {entry.id for entry in self._queue.named(self._name) if not entry.has_ended}
        outdated = {self.current.job, *listed} - {"", new.job, self._queue.own_job}
        self._journal(
            new
        )  # First, since a follow-up that is gone unrecorded means a cancelled run.
        self.current = new
        if outdated:
            with suppress(SlurmError):  # One that is left takes a turn with nothing to do.
                slurm.cancel(sorted(outdated))

    def _send(self, runner: Placement, start: list[str]) -> str:
        own = slurm.batch_options(self._name, self._run.path / "follow-up")
        own += ["--output=follow-up-%j.out", "--requeue", "--mail-type=NONE", *start]
        cluster = self._cluster()
        try:
            return slurm.submit([*_smallest(self._home, runner, cluster), *own], self._command)
        except SlurmBusyError:
            raise
        except SlurmError:
            request = _smallest(self._home, runner, cluster, is_like_job=True)
            return slurm.submit([*request, *own], self._command)


def _smallest(
    home: Home, runner: Placement, cluster: Cluster, is_like_job: bool = False
) -> list[str]:
    """The least that can be asked for where the runner's jobs go.

    A site may refuse a job that has no GPU, names its memory or lacks an option of the site's own.
    One that `is_like_job` follows the runner in those.
    """
    options, others = named_options(runner)
    place = {name: options[name] for name in _PLACE if name in options}
    partitions = cluster.partitions_named(options.get("partition", ""))
    accounts, (account, qos) = cluster.accounts, (options.get(n, "") for n in ("account", "qos"))
    holders = [accounts.qos.get(partition.settings.get("QoS", "")) for partition in partitions]
    holders += [accounts.job_qos(account, qos, partition.name) for partition in partitions]
    least = {name: n for holder in holders if holder for name, n in holder.least.items()}
    has_gpus = any(gpus_per_node(options).values())
    small = Placement(
        runner.name,
        "slurm",
        gpus=least.get("gres/gpu", int(is_like_job and has_gpus)),
        gpu_type=runner.gpu_type,
        cpus=None if is_like_job else least.get("cpu", 1),
        memory=None if is_like_job or "mem" in least else _MEMORY,
        nodes=max(1, least.get("node", 1), *(p.job_nodes.start for p in partitions)),
        sbatch=tuple(as_arguments(place)),
    )
    bad = {fault.node for fault in AvoidList(home).in_cluster(cluster.name) if not fault.gpu}
    avoided = () if is_like_job else sorted(bad)
    request = make_request(small, _MINUTES, cluster, avoided, with_share=False)
    return [*request.arguments, *(others if is_like_job else ())]
