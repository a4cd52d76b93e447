"""The pool of processes, each time in an interpreter of its own, since it forks."""

import os
import signal
import subprocess
import sys

import pytest

from roost.check.driver.pool import ITEMS_WORTH_A_PROCESS, usable_cores
from tests.project import is_running, wait_until

pytestmark = pytest.mark.skipif(usable_cores() < 2, reason="needs two cores")

MANY = 2 * ITEMS_WORTH_A_PROCESS
PROGRAM = """
import ctypes, multiprocessing.connection, os, resource, signal, sys, time
from roost.check.driver.pool import map_on_cores
parent = os.getpid()
def work(item):
    {work}
    return item, os.getpid()
{before}
try:
    results = map_on_cores(work, range({count}))
except KeyboardInterrupt:
    sys.exit(130)
except ValueError as error:
    print(error)
else:
    assert [item for item, _ in results] == list(range({count}))
    pids = {{pid for _, pid in results}}
    print("parent" if parent in pids else "-", len(pids - {{parent}}))
"""


def command(work="pass", before="", count=MANY):
    return [sys.executable, "-c", PROGRAM.format(work=work, before=before, count=count)]


def output(**parts):
    result = subprocess.run(command(**parts), capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.strip()


def test_many_items_are_shared_and_come_back_in_order():
    assert output(work="time.sleep(0.1 * (item == 0))") == "- 2"


def test_a_few_items_start_no_process():
    assert output(count=MANY - 1) == "parent 0"


@pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity")
def test_one_allowed_core_starts_no_process():
    assert output(before="os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])") == "parent 0"


@pytest.mark.parametrize(
    ("when", "expected"), [("item == 0", "parent 1"), ("True", "parent 0")], ids=["one", "all"]
)
@pytest.mark.parametrize("before", ["", "signal.signal(signal.SIGCHLD, signal.SIG_IGN)"])
def test_the_work_of_killed_processes_is_done_all_the_same(when, expected, before):
    work = f"if {when} and os.getpid() != parent: os.kill(os.getpid(), signal.SIGKILL)"
    assert output(work=work, before=before) == expected


def test_an_exception_is_raised_once_by_the_caller():
    assert output(work="if item >= 20: raise ValueError(item)") == "20"


@pytest.mark.parametrize(("limit", "most"), [("NPROC", 0), ("NOFILE", 4)])
def test_a_machine_that_refuses_processes_or_pipes_costs_only_time(limit, most):
    before = f"resource.setrlimit(resource.RLIMIT_{limit}, ({most}, {most}))"
    if os.getuid() == 0:  # Root has no limit on processes.
        before += "; os.setuid(65534)"
    assert output(before=before) == "parent 0"


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a process first ends its batch")
@pytest.mark.parametrize(
    ("send", "number", "code"), [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGKILL, -9)]
)
def test_busy_processes_end_quietly_with_their_parent(send, number, code):
    argv = command(
        work="os.write(1, b'%d\\n' % os.getpid()); time.sleep(60)",
        before="signal.signal(signal.SIGINT, signal.default_int_handler)",
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(argv, start_new_session=True, **pipes) as process:
        children = [int(process.stdout.readline()) for _ in range(2)]
        send(process.pid, number)
        assert process.communicate(timeout=30) == (b"", b"")
    assert process.returncode == code
    wait_until(lambda: not any(map(is_running, children)), seconds=10)
