import os
import subprocess
import sys

import pytest

from roost.errors import RoostError
from roost.store.lock import folder_lock

COUNTS = """
import os, pathlib, sys
from roost.store.lock import folder_lock
folder = pathlib.Path(sys.argv[1])
for turn in range(25):
    with folder_lock(folder / "lock"):
        (folder / "count").write_text((folder / "count").read_text() + ".")
        if turn == 24:
            os._exit(0)
"""


def test_a_live_holder_is_never_broken_and_the_wait_for_it_ends(tmp_path):
    with folder_lock(tmp_path / "lock") as own:
        for folder in (own, own.parent):
            os.utime(folder, (0, 0))
        holder = f"process {os.getpid()} on "
        with pytest.raises(RoostError, match=holder), folder_lock(tmp_path / "lock", 0.01):
            pass
        assert own.is_dir()


def test_holders_exclude_each_other_while_some_die_holding_it(tmp_path):
    (tmp_path / "count").touch()
    processes = [subprocess.Popen([sys.executable, "-c", COUNTS, tmp_path]) for _ in range(4)]
    assert [process.wait() for process in processes] == [0] * 4
    assert len((tmp_path / "count").read_text()) == 100


def test_an_empty_lock_of_a_holder_that_died_letting_go_is_taken(tmp_path):
    (tmp_path / "lock").mkdir()
    with folder_lock(tmp_path / "lock", 0) as own:
        assert own.is_dir()
    assert os.listdir(tmp_path) == []
