"""Steps that report from Slurm's nodes, and ways to ask Slurm or to give it faults."""

import os
import shutil
import signal
import subprocess

import psutil

from tests.project import GATE, wait_until, write

ON_SLURM = ("--backend", "slurm")
REPORT = 'echo "$SLURM_JOB_ID $SLURMD_NODENAME $$" >> "$TRACE"'
FIRST_ATTEMPT_HANGS = f"""
    - run: |
        echo x >> "$ROOST_CHECKPOINT_DIR/tries"; {REPORT}
        [ "$(wc -l < "$ROOST_CHECKPOINT_DIR/tries")" = 2 ] || sleep 600
"""
TWO_JOBS = f"""
    on: push
    jobs:
      a:
        runs-on: linux
        steps:
          - run: {REPORT}; {GATE}
          - {{if: always(), run: echo tidied >> $TRACE}}
      b: {{runs-on: linux, needs: a, steps: [run: echo b >> $TRACE]}}
"""


def ask(project, *command):
    done = subprocess.run(command, env=project.env, capture_output=True, text=True, check=True)
    return done.stdout


def wrap(project, name, script, skips="*-follow-up*|*--time=1\\ *--test-only*"):
    """`$real` is the real command, and the file `$calls` has a line for each call so far.

    The calls for a run's follow-up and for the test of a node go to the real command, uncounted.
    """
    calls = project.folder / f"{name}.calls"
    head = f"#!/bin/bash\nreal={shutil.which(name)} calls={calls}\n"
    head += f'case "$*" in {skips}) exec $real "$@" ;; esac\n' if skips else ""
    head += 'echo >> "$calls"\n'
    write(project.folder / "wrappers" / name, head + script).chmod(0o755)
    project.env["PATH"] = f"{project.folder}/wrappers:{project.env['PATH']}"
    return lambda: calls.read_text().count("\n")


def started(project):
    """The first job's id, node and step's pid."""
    return wait_until(lambda: project.trace)[0].split()


def preempt_by_signal(project):
    """Send the first job's batch process and its step SIGTERM, as many sites do."""
    step = int(started(project)[2])
    psutil.Process(step).parents()[1].terminate()
    os.killpg(step, signal.SIGTERM)
