"""Training on a node that sees its checkpoints through a cache."""

import subprocess

import pytest

from tests.caching import LOOKUPS, caching_host
from tests.project import write
from tests.training.steps import LOOP, horovod_python


@pytest.mark.parametrize("again", ["restart", "attempt"])
def test_a_node_resumes_from_the_checkpoint_that_it_missed_before(train, tmp_path, again):
    """The agents are behind the cache, and another node has since saved what they looked for."""
    shared = tmp_path / "shared"
    with caching_host(shared, LOOKUPS) as enter:
        python = f'#!/bin/sh\nexec {" ".join(enter)} env --chdir="$PWD" {horovod_python()} "$@"\n'
        write(tmp_path / "python", python).chmod(0o755)
        assert subprocess.call([*enter, "test", "-e", shared / "saved"]) == 1
        (shared / "saved").touch()
        look = "sys.exit(not Path(os.environ['ROOST_CHECKPOINT_DIR'], 'saved').exists())"
        options = ["--python", tmp_path / "python", "--checkpoint-dir", shared]
        if again == "restart":
            step = train(*options, "--max-restarts", 1, "script", LOOP, look)
            assert "restart 1 of 1" in step.log
        else:
            train(*options, "script", LOOP, look, env={"ROOST_JOB_ATTEMPT": "2"})
