"""The commands. Each is a module with `add_arguments(parser)` and `main(args) -> int`."""

import argparse
from importlib import import_module

from roost import __version__

COMMANDS = {
    "check": "find defects in workflows, without running them",
    "plan": "show which jobs would run, where, and why the others would not",
    "run": "run workflows",
    "resume": "go on where a job failed, with the edits made since",
    "train": "launch one distributed training job",
    "runs": "list runs",
    "show": "show a run's jobs and steps",
    "tests": "list the flakiest and slowest tests, and those that fail on the base branch",
    "logs": "print a run's logs",
    "attach": "follow a run, and take it over if its coordinator has died",
    "cancel": "cancel a run, or end its hold",
    "approve": "approve or reject the jobs that wait for an environment's reviewers",
    "rerun": "run again what an earlier run ran",
    "shell": "open a shell where a job failed",
    "artifacts": "list or download a run's artifacts",
    "nodes": "list the bad nodes and GPUs that jobs avoid, or clear them",
    "usage": "show where the GPU hours go",
    "keep": "protect a run from pruning",
    "du": "show what takes the disk space",
    "prune": "delete old runs and caches",
    "serve": "serve the dashboard, and be the CI of pull requests",
    "token": "make, list and revoke the server's tokens",
    "init": "write a first roost.toml",
    "doctor": "say what this machine can run, and what is missing",
    "completion": "print a shell completion script",
}
# These also take --remote.
_ON_OTHER_MACHINES = "plan run resume train runs show logs attach cancel rerun shell artifacts keep"
_ON_OTHER_MACHINES += " approve tests nodes usage du prune doctor"


def build_parser(only: str | None = None) -> argparse.ArgumentParser:
    """The parser of all commands. With `only`, no other is imported, which is quicker."""
    description = "Check and run GitHub Actions workflows on your own machines."
    parser = argparse.ArgumentParser(prog="roost", description=description)
    parser.add_argument("--version", action="version", version=f"roost {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        if only in (None, name):
            module = import_module(f"{__name__}.{name}")
            command = commands.add_parser(name, help=summary, description=summary)
            module.add_arguments(command)
            if name in _ON_OTHER_MACHINES.split():
                text = "do this on another machine, through ssh"
                command.add_argument("--remote", metavar="HOST", help=text)
            command.set_defaults(main=module.main)
    return parser
