"""What a training would ask of Slurm, and whether Slurm would take that. Nothing is submitted."""

import os

from roost.backends.slurm.fitting import minutes_to_ask
from roost.planning.legs import NO_LIMIT_MINUTES
from roost.runs.command import job_key
from roost.runs.request import Command
from roost.slurm import commands as slurm
from roost.slurm.cluster import Cluster
from roost.slurm.objections import why_never
from roost.slurm.options import sbatch_defaults, with_defaults
from roost.slurm.request import Request, make_request, named_options
from roost.slurm.share import gpus_per_node
from roost.store.avoided import AvoidList
from roost.store.home import Home
from roost.training.request.sweep import combinations
from roost.worker.spec import attempt_marker


def sbatch_commands(command: Command, home: Home) -> list[str]:
    """What would submit each job's first attempt. RUN stands for the run's id."""
    request, commands = _request(command, home, Cluster()), []
    for index in range(len(combinations(command.sweep))):
        key = job_key(command, index)
        output = home.run("RUN").attempt(key, 1).worker_output
        own = slurm.batch_options(attempt_marker("RUN", key, 1), output)
        commands.append(request.command_line(own))
    return commands


def lasting_objection(command: Command) -> str:
    """Why Slurm would never take it, if that is sure. Raises if sbatch cannot even read it."""
    cluster = Cluster()
    try:
        return why_never(_request(command, None, cluster), cluster)
    except slurm.SlurmBusyError:  # The run waits for a controller that is down.
        return ""


def _request(command: Command, home: Home | None, cluster: Cluster) -> Request:
    """The request as the backend would make it now. With `home`, it avoids the bad nodes."""
    minutes = command.timeout_minutes
    runner = with_defaults(command.placement, sbatch_defaults(os.environ), bool(minutes))
    faults = AvoidList(home).in_cluster(cluster.name) if home else []
    wants_gpus = any(gpus_per_node(named_options(runner)[0]).values())
    avoided = sorted({fault.node for fault in faults if wants_gpus or not fault.gpu})
    return make_request(runner, minutes_to_ask(minutes or NO_LIMIT_MINUTES), cluster, avoided)
