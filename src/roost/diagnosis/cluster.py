"""Tests a Slurm runner from one of its compute nodes."""

import os
import shlex
import sys
import tempfile
from contextlib import ExitStack, suppress

import msgspec

from roost.config import Config, expand_path, load_config
from roost.diagnosis.machine import Finding, check_containers, check_gpus
from roost.executors.environment import for_workers
from roost.executors.host.shims import roost_command
from roost.planning.runners import Runner
from roost.slurm import srun
from roost.slurm.commands import SlurmError
from roost.sources.remotes import without_password
from roost.store.home import Home
from roost.utf8 import restart_in_utf8

_NETWORK_SECONDS = 10


def check_runner(home: Home, config: Config, runner: Runner) -> list[Finding]:
    """Check one of the runner's nodes, in plain shell: Roost's Python may be missing there."""
    folders = {"ROOST_HOME": home.root}
    if config.storage.scratch:
        folders["scratch"] = expand_path(config.storage.scratch)
    python, module = config.slurm.python, "roost.diagnosis.cluster"
    probe = [python, "-m", module] if python else roost_command(module)
    with ExitStack() as markers:
        environ = for_workers(os.environ, ()) | runner.env
        lines = [
            f"export {name}={shlex.quote(value)}"
            for name, value in environ.items()
            if name.isidentifier()
        ]
        for subject, folder in folders.items():
            marker = markers.enter_context(tempfile.NamedTemporaryFile(dir=folder, prefix="."))
            shared = Finding(subject, "ok", f"{folder} is shared with the node")
            apart = Finding(subject, "broken", f"the node cannot see {folder}; use a shared folder")
            lines.append(f"test -w {shlex.quote(marker.name)} && {_echo(shared)} || {_echo(apart)}")
        if runner.setup:
            failed = _echo(Finding("setup", "broken", "the runner's setup script fails"))
            lines.append(f"trap {shlex.quote(failed)} EXIT; set -e")
            lines += [runner.setup, "set +e; trap - EXIT"]
        advice = f"{probe[0]} cannot start Roost there; set python under [slurm]"
        no_python = Finding("Python", "broken", advice)
        lines.append(f"{shlex.join(probe)} </dev/null || {_echo(no_python)}")
        return _run_on_node(runner, "{\n" + "\n".join(lines) + "\n} </dev/null\n")


def _echo(finding: Finding) -> str:
    return f"printf '\\n%s\\n' {shlex.quote(msgspec.json.encode(finding).decode())}"


def _run_on_node(runner: Runner, script: str) -> list[Finding]:
    try:
        done = srun.probe(runner, script)
    except SlurmError as error:
        return [Finding("Slurm", "broken", str(error))]
    findings = []
    for line in done.stdout.splitlines():
        with suppress(msgspec.DecodeError):
            findings.append(msgspec.json.decode(line, type=Finding))
    return findings or [Finding("Slurm", "broken", " ".join(done.stderr.split())[-300:])]


def _check_package_index() -> Finding:
    from urllib.error import HTTPError
    from urllib.request import Request, urlopen

    index = without_password(os.environ.get("PIP_INDEX_URL") or "https://pypi.org/simple")
    try:
        request = Request(f"{index.rstrip('/')}/pip/", method="HEAD")
        urlopen(request, timeout=_NETWORK_SECONDS).close()
    except HTTPError:
        pass  # Any answer shows that the node can reach it.
    except (OSError, ValueError) as error:
        advice = "give the runner a proxy or PIP_INDEX_URL in its env"
        return Finding("packages", "missing", f"cannot reach {index} ({error}); {advice}")
    return Finding("packages", "ok", f"{index} answers")


if __name__ == "__main__":
    restart_in_utf8()
    node = os.environ.get("SLURMD_NODENAME", "the node")
    started = Finding("Python", "ok", f"{sys.executable} starts Roost on {node}")
    for found in (started, check_gpus(load_config()), check_containers(), _check_package_index()):
        print(msgspec.json.encode(found).decode())
