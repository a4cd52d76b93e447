"""The setting to change when Slurm refuses a job, or would keep it pending for ever."""

import re

_CLOSED = r"Submit|Jobs|Grp\w*(?<!Run)Minutes|GrpTRESMins|GrpWall"
_SETTINGS = {
    _CLOSED: "set another account or qos in the runner",
    r"Invalid ?[Aa]ccount|AccountNotAllowed": "set the runner's account, or SBATCH_ACCOUNT",
    r"Invalid ?(QOS|qos)|QOSNotAllowed": "set the runner's qos, or SBATCH_QOS",
    r"Wall|TimeLimit|time limit is|Minutes": "set timeout-minutes, or the runner's max-minutes",
    r"GRES|\(gres\)": "change gpus= or gpu-type= in runs-on, or the runner's gpus, gpu-type or qos",
    r"Cpu|CPU|processors": "change cpus= in runs-on, or the runner's cpus or qos",
    r"Mem": "change mem= in runs-on, or the runner's memory or qos",
    r"Node(Limit|Per| count)|(Grp|Min)Node": "change nodes= in runs-on, or the runner's nodes",
    r"Constraints|feature": "change the runner's constraint, or SBATCH_CONSTRAINT",
    r"[Rr]eservation": "change SBATCH_RESERVATION, or --reservation in the runner's sbatch",
    r"configuration|Config|Billing": "change the runner's partition, gpus, cpus, memory or nodes",
    r"[Pp]artition": "set the runner's partition, or SBATCH_PARTITION",
}
_OTHERWISE = (
    "give the runner in roost.toml what the site asks for: account, qos, partition or sbatch"
)


def advice(complaint: str) -> str:
    """What to do about a pending job's reason, or about a refusal by sbatch or srun."""
    # Slurm's own word comes last, or is a name. A submit plugin's words may be about anything.
    *before, last = complaint.split(": ", 1)[-1].split("; ")
    names = [part for part in before if re.fullmatch(r"(QOS|Assoc|Max)\w+", part)]
    word = names[0] if names else last
    return next(
        (text for pattern, text in _SETTINGS.items() if re.search(pattern, word)), _OTHERWISE
    )
