"""The setting to change when Slurm refuses a job, or would keep it pending for ever."""

import re

_CLOSED = r"Submit|Jobs|Grp\w*(?<!Run)Minutes|GrpTRESMins|GrpWall"
_TIME = r"Wall|TimeLimit|time limit is|Minutes"
# For each kind of complaint: what to change in a workflow, the flag of `roost train` that does the
# same, and what to change otherwise.
_SETTINGS = {
    r"use this partition": (
        "",
        "--partition, --account or --qos",
        "the runner's partition, account or qos",
    ),
    _CLOSED: (
        "",
        "--account or --qos",
        "the runner's account or qos, or SBATCH_ACCOUNT or SBATCH_QOS",
    ),
    r"Invalid ?[Aa]ccount|AccountNotAllowed": (
        "",
        "--account",
        "the runner's account, or SBATCH_ACCOUNT",
    ),
    r"Invalid ?(QOS|qos)|QOSNotAllowed": ("", "--qos", "the runner's qos, or SBATCH_QOS"),
    _TIME: ("timeout-minutes", "--time", "the runner's max-minutes, account or qos"),
    r"GRES|\(gres\)": ("gpus= in runs-on", "--gpus", "the runner's gpus, gpu-type, account or qos"),
    r"Cpu|CPU|processors": ("cpus= in runs-on", "--cpus", "the runner's cpus, account or qos"),
    r"Mem": ("mem= in runs-on", "--mem", "the runner's memory, account or qos"),
    r"Node(Limit|Per| count)|(Grp|Min)Node": (
        "nodes= in runs-on",
        "--nodes",
        "the runner's nodes, partition, account or qos",
    ),
    r"Constraints|feature": ("", "--constraint", "the runner's constraint, or SBATCH_CONSTRAINT"),
    r"[Rr]eservation": (
        "",
        "--sbatch",
        "--reservation in the runner's sbatch, or SBATCH_RESERVATION",
    ),
    r"configuration|Config|Billing": (
        "gpus=, cpus=, mem= or nodes= in runs-on",
        "--gpus, --gpu-type, --cpus, --mem or --nodes",
        "the runner's gpus, cpus, memory, nodes, partition or account",
    ),
    r"[Pp]artition": ("", "--partition", "the runner's partition, or SBATCH_PARTITION"),
}
_OTHERWISE = (
    "give the runner in roost.toml what the site asks for: account, qos, partition or sbatch"
)


def advice(complaint: str, by_flags: bool = False) -> str:
    """What to do about a pending job's reason, or about a refusal by sbatch or srun."""
    # Slurm's own word comes last, or is a name. A submit plugin's words may be about anything.
    *before, last = complaint.split(": ", 1)[-1].split("; ")
    names = [part for part in before if re.fullmatch(r"(QOS|Assoc|Max)\w+", part)]
    for pattern, (in_workflow, flag, otherwise) in _SETTINGS.items():
        if re.search(pattern, names[0] if names else last):
            own = flag if by_flags else in_workflow
            return f"change {own}, or {otherwise}" if own else f"change {otherwise}"
    return _OTHERWISE
