"""What a training would ask of Slurm, and whether Slurm would take that. Nothing is submitted."""

import os
import re

from roost.backends.slurm.fitting import minutes_to_ask
from roost.errors import RoostError
from roost.planning.legs import NO_LIMIT_MINUTES
from roost.runs.command import job_key
from roost.runs.request import Command
from roost.slurm import commands as slurm
from roost.slurm.advice import advice
from roost.slurm.cluster import Cluster
from roost.slurm.options import sbatch_defaults, with_defaults
from roost.slurm.request import Request, make_request, named_options
from roost.slurm.share import gpus_per_node, has_room, node_count
from roost.store.avoided import AvoidList
from roost.store.home import Home
from roost.training.request.sweep import combinations
from roost.worker.spec import attempt_marker

_BAD_SYNTAX = re.compile(r"sbatch --help|Invalid -|Unable to open file|not permitted with --wrap")
# Slurm's other objections may pass, or be met by asking for less.
_BAD_NAME = re.compile(
    r"Invalid (partition|account|qos|feature|generic|node name|license|wckey)"
    r"|reservation is invalid",
    re.IGNORECASE,
)


def sbatch_commands(command: Command, home: Home) -> list[list[str]]:
    """What would submit each job's first attempt. RUN stands for the run's id."""
    request, commands = _request(command, home, Cluster()), []
    for index in range(len(combinations(command.sweep))):
        key = job_key(command, index)
        output = home.run("RUN").attempt(key, 1).worker_output
        own = slurm.batch_options(attempt_marker("RUN", key, 1), output)
        commands.append(["sbatch", *request.arguments, *request.others, *own])
    return commands


def lasting_objection(command: Command) -> str:
    """Why Slurm would never take it, if that is sure. Raises if sbatch cannot even read it."""
    cluster = Cluster()
    try:
        request = _request(command, None, cluster)
        objection = slurm.objection_to([*request.arguments, *request.others])
        if _BAD_SYNTAX.search(objection):
            fault = re.sub(r'; Try "sbatch --help.*', "", objection)
            raise RoostError(f"{fault}; correct --sbatch, or the runner's sbatch")
        if _BAD_NAME.search(objection) or (objection and _is_too_large(request, cluster)):
            return f"{objection}; {advice(objection, by_flags=True)}"
    except slurm.SlurmBusyError:  # The run waits for a controller that is down.
        return ""
    return objection if "sbatch is not installed" in objection else ""


def _request(command: Command, home: Home | None, cluster: Cluster) -> Request:
    """The request as the backend would make it now. With `home`, it avoids the bad nodes."""
    minutes = command.timeout_minutes
    runner = with_defaults(command.placement, sbatch_defaults(os.environ), bool(minutes))
    faults = AvoidList(home).in_cluster(cluster.name) if home else []
    wants_gpus = any(gpus_per_node(named_options(runner)[0]).values())
    avoided = sorted({fault.node for fault in faults if wants_gpus or not fault.gpu})
    return make_request(runner, minutes_to_ask(minutes or NO_LIMIT_MINUTES), cluster, avoided)


def _is_too_large(request: Request, cluster: Cluster) -> bool:
    """Whether too few nodes could hold it, even with all of them up."""
    options = {name: value for name, value in request.options.items() if name not in request.share}
    fitting = sum(has_room(node, options) for node in cluster.nodes)
    return bool(cluster.nodes) and fitting < node_count(options)
