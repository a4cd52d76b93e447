"""Asks Slurm, without submitting, whether it could ever take a request."""

import re

from roost.errors import RoostError
from roost.slurm.advice import advice
from roost.slurm.cluster import Cluster
from roost.slurm.commands import objection_to
from roost.slurm.request import Request
from roost.slurm.share import has_room, node_count

_BAD_SYNTAX = re.compile(r'"sbatch --help|Invalid -|Unable to open file|not permitted with --wrap')
# Slurm's other objections may pass, or be met by asking for less.
_BAD_NAME = re.compile(
    r"Invalid (partition|account|qos|feature|generic|node name|license|wckey)"
    r"|reservation is invalid",
    re.IGNORECASE,
)


def why_never(request: Request, cluster: Cluster) -> str:
    """The reason and the flag to change, if it is sure. Raises if sbatch cannot even read it."""
    objection = objection_to([*request.arguments, *request.others])
    if _BAD_SYNTAX.search(objection):
        fault = re.sub(r'; Try "sbatch --help.*', "", objection)
        raise RoostError(f"{fault}; correct --sbatch, or the runner's sbatch")
    if _BAD_NAME.search(objection) or (objection and _is_too_large(request, cluster)):
        return f"{objection}; {advice(objection, by_flags=True)}"
    return objection if "sbatch is not installed" in objection else ""


def _is_too_large(request: Request, cluster: Cluster) -> bool:
    """Whether too few nodes could hold it, even with all of them up."""
    options = {name: value for name, value in request.options.items() if name not in request.share}
    fitting = sum(has_room(node, options) for node in cluster.nodes)
    return bool(cluster.nodes) and fitting < node_count(options)
