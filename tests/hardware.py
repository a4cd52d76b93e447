"""A runner for the tests of bad hardware, and the list of what its jobs avoid."""

import json
import os
import time

from roost.store.avoided import Avoided, AvoidList
from roost.store.home import Home
from tests.project import job

HERE = os.uname().nodename
WHERE = 'echo "${SLURMD_NODENAME:-here} $CUDA_VISIBLE_DEVICES" >> "$TRACE"'
ALWAYS = f"- run: {WHERE}\n  if: always()\n"


def configure(project, backend="local", gpus=1, retries=0, more="", machine="", **keys):
    """`keys` and the lines of `more` are the runner's, and `machine` goes under [gpus]."""
    lines = "".join(f"{key.replace('_', '-')} = {json.dumps(v)}\n" for key, v in keys.items())
    runner = f'[[runner]]\nname = "r"\nbackend = "{backend}"\ngpus = {gpus}\n{lines}{more}\n'
    leases = f'[gpus]\nleases = "{project.folder}/leases"\n{machine}\n'
    project.config(f"{runner}{leases}[slurm]\nretries = {retries}\n")


def avoid(project, *nodes, gpu="", backend="slurm", age=0, reason="it smokes", cluster=""):
    project.roost_home.mkdir(exist_ok=True)
    for node in nodes:
        entry = Avoided(backend, node, gpu, reason, "1", "a", time.time() - age, cluster)
        AvoidList(Home(project.roost_home)).add(entry)


def avoided(project):
    """The reason for each node and GPU."""
    entries = AvoidList(Home(project.roost_home)).read()
    return {(entry.node, entry.gpu): entry.reason for entry in entries}


def failed(project, kind, *arguments):
    """The job of a run that must fail with this `failure_kind`."""
    run = project.run(*arguments, code=1)
    result = job(run)
    assert (result["status"], result["failure_kind"]) == ("failure", kind), result["reason"]
    assert (run["status"], run["failure_kind"]) == ("failure", kind)
    return result
