"""Writes runs with chosen times, as their coordinators and keepers would."""

import os

import msgspec

from roost.planning.event import Event
from roost.planning.runners import Placement
from roost.processes import ProcessId
from roost.store import events, journal
from roost.store.record import ChosenWorkflow, RunRecord

T0, HOUR = 1_790_000_000, 3600  # 2026-09-21T14:13:20Z
DEAD = msgspec.structs.replace(ProcessId.current(), pid=2**22 + 1)


def at(hours):
    return T0 + hours * HOUR


class StoredRun:
    """Times are in hours after T0."""

    def __init__(self, home, repository="team/app", actor="ada", directory="/src", again_by=""):
        self.folder = home.run(f"20260921-141320-{len(home.run_ids()):06x}")
        self.folder.path.mkdir(parents=True)
        ref, sha = "refs/heads/main", "1" * 40
        record = RunRecord(
            id=self.folder.id,
            created=T0,
            directory=directory,
            event=Event("push", {}, repository, ref, sha, actor, triggering_actor=again_by),
            workflows=(ChosenWorkflow("ci.yml", "CI"),),
            texts={},
            scratch=str(home.work / self.folder.id),
        )
        self.folder.write_record(record)
        (self.folder.path / "lease-1").touch()
        self.jobs = 0

    def _append(self, file, entry):
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("ab") as lines:
            lines.write(msgspec.json.encode(entry) + b"\n")
        os.utime(file, (entry.time, entry.time))
        return self

    def note(self, entry):
        os.utime(self.folder.path / "lease-1", (entry.time, entry.time))
        return self._append(self.folder.journal, entry)

    def job(self, name="train"):
        self.key, self.jobs = f"ci/job{self.jobs}", self.jobs + 1
        return self.note(journal.JobListed(self.key, name, name, "ci.yml", 1, time=T0))

    def wait(self, hours, reason="waiting for a slot", gpus=1):
        return self.note(journal.JobWaiting(self.key, reason, gpus=gpus, time=at(hours)))

    def launch(self, hours, number=1, gpus=1, nodes=1):
        self.attempt, self.count = self.folder.attempt(self.key, number), gpus * nodes
        runner = Placement("r", gpus=gpus, nodes=nodes)
        return self.note(journal.JobLaunched(self.key, number, runner, time=at(hours)))

    def event(self, event):
        return self._append(self.attempt.events, event)

    def claim(self, hours, keeper=DEAD, **fields):
        fields = {"gpu_count": self.count} | fields
        return self.event(events.Claimed(keeper, "n1", "/w", time=at(hours), **fields))

    def clear(self, hours, busy=None):
        usage = events.Usage(1, 1, gpu_utilisation=busy)
        return self.event(events.Cleared(usage, time=at(hours)))

    def ran(self, start, end, busy=None, **placement):
        return self.launch(start, **placement).claim(start).clear(end, busy)

    def conclude(self, hours, status="success"):
        return self.note(journal.JobConcluded(self.key, status, time=at(hours)))

    def end(self, hours, status="success"):
        return self.conclude(hours, status).note(journal.RunConcluded(status, time=at(hours)))
