"""Asks Slurm whether it would take a job, without submitting one."""

from roost.slurm.commands import SlurmBusyError, SlurmError, SlurmFullError, output_of
from roost.slurm.request import Request


def refusal_of(request: Request) -> str:
    """Slurm's words if it refuses, or else nothing. Raises SlurmBusyError if it cannot tell now."""
    try:
        output_of(["sbatch", *request.arguments, *request.others, "--test-only", "--wrap=true"])
    except SlurmError as error:
        if isinstance(error, SlurmBusyError) and not isinstance(error, SlurmFullError):
            raise
        return str(error)
    return ""


def check_cluster() -> None:
    """Raises SlurmError unless a cluster answers. One that hides its nodes has answered."""
    try:
        output_of(["sinfo", "--summarize"])
    except SlurmError as error:
        if "access/permission denied" not in str(error).lower():
            raise
