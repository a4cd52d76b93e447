"""Whose turn it is, and what the limits of a process are."""

import pytest
from msgspec.structs import replace

from roost.admission.capacity import Limit, cgroup_limits
from roost.admission.line import Claimant, Line

MACHINE = (Limit("cpus", "machine", 8), Limit("memory", "machine", 8 << 30))


def asks(run="X", gpus=0, limits=(), **more):
    candidates = ("0", "1") if gpus else ()
    return Claimant("me", run, "job", gpus, candidates, limits=(*MACHINE, *limits), **more)


def has(run, *holds, **more):
    return replace(asks(run, len(holds), **more), holds=holds, granted=True)


def test_a_job_starts_only_if_it_leaves_room_for_those_before_it():
    line = Line([has("A", cpus=2, memory=6 << 30)], [asks("B", cpus=4, memory=4 << 30)])
    assert line.has_room_for(asks(cpus=2))
    assert line.has_room_for(asks(gpus=2))
    assert not line.has_room_for(asks(memory=1 << 20))
    assert not line.has_room_for(late := asks(cpus=3))
    told = "me's run A has 2 CPUs and 6G of memory; 1 ahead in the queue: me's run B"
    assert line.obstacle(late) == told


def test_a_job_that_waits_for_cpus_keeps_no_more_gpus_than_it_needs():
    line = Line([has("A", cpus=8)], [asks("B", gpus=1, cpus=1)])
    assert line.free_gpus(asks(gpus=1)) == ["1"]


def test_a_long_line_for_gpus_keeps_cpus_only_for_its_first():
    line = Line([has("A", "0", "1")], [asks(f"B{n}", gpus=1, cpus=4) for n in range(10)])
    assert [line.has_room_for(asks(cpus=cpus)) for cpus in (4, 5)] == [True, False]


def test_a_job_that_waits_for_a_filled_gpu_keeps_nothing():
    line = Line([], [asks("A", gpus=2, cpus=8, filled={"0": "is filled"})])
    assert line.has_room_for(asks(gpus=1, cpus=8, filled={"0": "is filled"}))


def test_a_narrower_limit_counts_only_the_jobs_under_it():
    ours, theirs = [Limit("cpus", "ours", 4)], [Limit("cpus", "theirs", 4)]
    line = Line([has("A", cpus=6, limits=theirs)])
    assert line.has_room_for(asks(cpus=6, limits=ours))
    assert not line.has_room_for(asks(cpus=1, limits=theirs))
    assert not line.has_room_for(asks(cpus=5))


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/users/me/session\n",
            {
                "users/me/session/memory.max": "max",
                "users/me/session/cpu.max": "max 100000",
                "users/me/memory.max": "4096",
                "users/cpu.max": "250000 100000",
            },
        ),
        (
            "4:memory:/job/step\n2:cpu,cpuacct:/job\n1:name=systemd:/\n",
            {
                "memory/job/memory.limit_in_bytes": "4096",
                "cpu,cpuacct/job/cpu.cfs_quota_us": "250000",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
                "cpu,cpuacct/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
        ),
    ],
    ids=["v2", "v1"],
)
def test_the_limits_of_every_cgroup_above_a_process_count(tmp_path, membership, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    found = [(limit.kind, limit.size) for limit in cgroup_limits(membership, tmp_path)]
    assert found == [("memory", 4096), ("cpus", 3)]
