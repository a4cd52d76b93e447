"""A search for a job's processes must not miss one that changes while it is looked at."""

import fcntl
import os
import subprocess
import uuid

import pytest

from roost import processes
from roost.training.node import children
from tests.project import wait_until, write

RESTLESS = {"execs": 'exec sh "$0" $(($1 - 1))', "forks and exits": 'sh "$0" $(($1 - 1)) &'}
AT_REST = '[ $1 -gt 0 ] || { while [ -e "$0" ]; do sleep 0.1; done; exit; }'
# So that an environment is more than one buffer, with the marker not likely in the first.
PADDING = {f"PADDING_{number}": "x" * 4000 for number in range(100)}
SEARCHES = {
    "job": (processes.MARKER, processes.kill_marked),
    "training": (children.MARKER, children.kill_marked),
}


def is_unlocked(path):
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("habit", RESTLESS)
def test_a_process_that_does_not_stand_still_is_killed(tmp_path, habit, search):
    """Each of its incarnations inherits a lock, which is free once the last has gone."""
    variable, kill_marked = SEARCHES[search]
    script = write(tmp_path / "restless", f"{AT_REST}\n{RESTLESS[habit]}")
    try:
        for _ in range(20):
            marker = f"{uuid.uuid4().hex}-0"
            with script.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                env = os.environ | PADDING | {variable: marker}
                process = subprocess.Popen(["sh", script, "100"], env=env, pass_fds=[lock.fileno()])
            kill_marked(marker)
            wait_until(lambda: is_unlocked(script), 30)
            process.wait()
    finally:
        script.unlink()  # Ends any that got away.


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("value", [None, "another-0"], ids=["no environment", "another job's"])
def test_other_processes_are_left_alone(search, value):
    variable, kill_marked = SEARCHES[search]
    with subprocess.Popen(["/bin/sleep", "600"], env={variable: value} if value else {}) as other:
        kill_marked(f"{uuid.uuid4().hex}-0")
        survived = other.poll() is None
        other.kill()
    assert survived
