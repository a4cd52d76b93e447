"""Opens a shell where a job's step failed: in its workspace, container and environment."""

import os
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from roost.errors import RoostError
from roost.executors.base import Command
from roost.store.files import read_when_there
from roost.store.holds import Holds
from roost.store.record import Snapshot
from roost.worker.containers.selection import Descriptors, open_executor
from roost.worker.failed_step import FailedStep
from roost.worker.fixed_path.placing import place_again
from roost.worker.output.recorder import discarded_log
from roost.worker.runtime.env_files import NAMES
from roost.worker.runtime.host_setup import runner_environment
from roost.worker.spec import JobSecrets, JobSpec


def open_shell(
    spec: JobSpec, secrets: JobSecrets, lease_fds: Sequence[int], command: str | None
) -> int:
    step = msgspec.json.decode(spec.record_folder.failed_step.read_bytes(), type=FailedStep)
    hold = Holds(spec.home).of_job(spec.run_id, spec.key)
    spec = place_again(replace(spec, hold=hold.marker if hold else ""), step.fixed_path)
    if step.fixed_path not in ("", folder := str(spec.folders.root)):
        print(f"The job had its folder at {step.fixed_path}; here it is {folder}.", file=sys.stderr)
        step = step.moved_to(folder)
    known = {name: secrets.secrets[s] for name, s in step.secrets.items() if s in secrets.secrets}
    env = step.env | known | {f"GITHUB_{name}": os.devnull for name in NAMES}
    env |= {"TERM": os.environ.get("TERM", "dumb"), "PS1": r"(roost) \W\$ "}
    if lacking := sorted({s for s in step.secrets.values() if s not in secrets.secrets}):
        hint = f"To have them here, pass --secret {', '.join(lacking)}"
        print(f"Secrets are not stored. {hint}", file=sys.stderr)
    with ExitStack() as cleanup:
        with discarded_log(secrets.masks) as log:
            runner_env = runner_environment(spec, secrets, log)
            opening = open_executor(
                spec, secrets, runner_env, Descriptors(lease_fds), log, lambda: None
            )
            executor, _ = cleanup.enter_context(opening)
        argv = [executor.default_shell()]
        if command:
            argv += ["-c", command]
        else:
            argv += ["--norc"] if argv == ["bash"] else []
            print(f'This is where "{step.name}" failed. Leave with exit.', file=sys.stderr)
        cwd = step.cwd
        with suppress(RoostError):  # A folder of the container's own cannot be seen from here.
            if not executor.outside(cwd).is_dir():
                cwd = executor.inside(spec.folders.workspace)
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the shell's.
        return executor.interact(Command(argv, cwd, env, step.path))


def bring_in(spec: JobSpec, snapshot: Snapshot) -> int:
    """Applies the working tree's edits to a kept workspace. Returns how many files it has so."""
    from roost.worker.resuming.edits import bring_in_edits
    from roost.worker.resuming.state import JobState

    state = JobState.read(spec)
    faults = bring_in_edits(spec, state, snapshot)
    state.write(spec)
    if faults:
        raise RoostError(f"{faults[0]}; roost resume checks it out again")
    return len(state.edits)


def main(spec_file: str, secrets_file: str, command: str | None = None) -> int:
    spec = msgspec.json.decode(read_when_there(Path(spec_file)), type=JobSpec)
    secrets = msgspec.json.decode(read_when_there(Path(secrets_file)), type=JobSecrets)
    try:
        return open_shell(spec, secrets, (), command)
    except RoostError as error:
        print(f"roost: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
