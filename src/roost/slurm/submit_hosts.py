"""Whether a site lets its compute nodes submit jobs, which a run without a coordinator needs.

A partition may say so. Otherwise only a node can find out, and it leaves its answer in ROOST_HOME.
"""

import os
import re
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from roost.planning.runners import Placement
from roost.slurm import commands as slurm
from roost.slurm.cluster import Cluster
from roost.slurm.hostlist import expand_hostlist
from roost.slurm.options import as_arguments
from roost.slurm.request import named_options
from roost.store.files import fresh, list_folder, safe_name, write_whole
from roost.store.home import Home

NO_SQUEUE = "its nodes have no squeue"
_FOLDER = "submit-hosts"
_TRUSTED_SECONDS = 24 * 3600
# What `--test-only` says while nodes are drained, where a real submission would wait.
_FOR_NOW = re.compile(r"not available|nodes are busy", re.IGNORECASE)


def known_objection(home: Home, cluster: Cluster, options: Mapping[str, str]) -> str:
    """Why the nodes that a job with these options gets cannot submit. Empty if none is known."""
    partitions = options.get("partition", "")
    with suppress(OSError):
        if answer := _answer_file(home, cluster.name, partitions).read_text():
            return answer
    for partition in cluster.partitions_named(partitions):
        allowed = partition.settings.get("AllocNodes", "ALL")
        nodes = expand_hostlist(partition.settings.get("Nodes", ""))
        if allowed != "ALL" and not set(nodes) <= set(expand_hostlist(allowed)):
            return f"the partition {partition.name} takes jobs only from {allowed}"
    return ""


def is_untested(home: Home) -> bool:
    """Whether no node has answered yet."""
    return not list_folder(home.root / _FOLDER)


def has_lately_submitted(home: Home, runner: Placement) -> bool:
    """Whether a node of the runner's was lately found able to. For a process on such a node."""
    with suppress(FileNotFoundError):
        answer = _own_file(home, runner).stat()
        return not answer.st_size and time.time() - answer.st_mtime < _TRUSTED_SECONDS
    return False


def try_this_node(home: Home, runner: Placement, stores_success: bool = True) -> str:
    """Why this node cannot submit a job of the runner's. That replaces the stored answer."""
    options, others = named_options(runner)
    objection = slurm.objection_to([*as_arguments({"time": "1", **options}), *others])
    if _FOR_NOW.search(objection):
        return ""
    answer = objection and f"its nodes cannot submit jobs ({objection})"
    answer = answer if shutil.which("squeue") else NO_SQUEUE
    file = _own_file(home, runner)
    if answer or stores_success or file.exists():
        file.parent.mkdir(exist_ok=True)
        write_whole(file, answer.encode())
    return answer


def _own_file(home: Home, runner: Placement) -> Path:
    partitions = named_options(runner)[0].get("partition", "")
    return _answer_file(home, os.environ.get("SLURM_CLUSTER_NAME", ""), partitions)


def _answer_file(home: Home, cluster: str, partitions: str) -> Path:
    return fresh(home.root / _FOLDER / safe_name(f"{cluster}+{partitions}"))
