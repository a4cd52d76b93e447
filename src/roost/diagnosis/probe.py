"""Finds out in plain shell why Roost does not start on a compute node."""

import shlex
import tempfile
from contextlib import ExitStack, suppress

import msgspec

from roost.config import Config
from roost.diagnosis.machine import Finding, check_sharing
from roost.executors.host.shims import roost_command
from roost.planning.runners import Placement
from roost.slurm import srun
from roost.slurm.commands import SlurmError
from roost.store.home import Home


def check_without_worker(
    home: Home, config: Config, runner: Placement, reason: str
) -> list[Finding]:
    """Look from a node for Roost's folders and Python. `reason` is why the trial job failed."""
    folders = {"ROOST_HOME": home.root}
    if home.scratch:
        folders["scratch"] = home.scratch
    python = config.slurm.python
    roost = [python, "-m", "roost"] if python else roost_command("roost")
    with ExitStack() as markers:
        lines = []
        for subject, folder in folders.items():
            marker = markers.enter_context(tempfile.NamedTemporaryFile(dir=folder, prefix="."))
            shared, apart = (_echo(check_sharing(subject, folder, seen)) for seen in (True, False))
            lines.append(f"test -w {shlex.quote(marker.name)} && {shared} || {apart}")
        advice = f"{roost[0]} cannot start Roost there; set python under [slurm]"
        works = _echo(Finding("Python", "ok", f"{roost[0]} starts Roost there"))
        fails = _echo(Finding("Python", "broken", advice))
        lines.append(f"{shlex.join(roost)} --version && {works} || {fails}")
        findings = _run_on_node(runner, "{\n" + "\n".join(lines) + "\n} </dev/null\n")
    if all(finding.state != "broken" for finding in findings):
        advice = "the node must see ROOST_HOME and Roost's Python; see python under [slurm]"
        findings.append(Finding("job", "broken", f"{reason}; {advice}"))
    return findings


def _echo(finding: Finding) -> str:
    return f"printf '\\n%s\\n' {shlex.quote(msgspec.json.encode(finding).decode())}"


def _run_on_node(runner: Placement, script: str) -> list[Finding]:
    findings = []
    with suppress(SlurmError):  # Some sites allow no srun outside a job.
        for line in srun.probe(runner, script).stdout.splitlines():
            with suppress(msgspec.DecodeError):
                findings.append(msgspec.json.decode(line, type=Finding))
    return findings
