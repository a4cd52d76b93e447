"""Arguments that several commands share."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import get_args

import msgspec

from roost.config import Config, ContainerRuntime
from roost.errors import RoostError, suggest
from roost.expressions.values import Object, Value, lookup
from roost.planning.adaptations import Adaptations
from roost.planning.inputs import json_as_typed
from roost.processes import hide_arguments
from roost.runs.request import Grant, WorkingTree
from roost.sources.events.request import EventRequest
from roost.store.home import Home
from roost.store.record import RunOptions
from roost.store.secrets import obtain_secrets_again
from roost.store.view import JobView, JournalView, RunView
from roost.utf8 import is_utf8


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run", nargs="?", default="last", metavar="RUN", help="an id, or last (default)"
    )


def add_folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-C", dest="folder", type=Path, default=Path(), metavar="DIR", help="the repository"
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_watching(parser: argparse.ArgumentParser) -> None:
    add_json(parser)
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="print all output, not the job tree"
    )


def add_secrets(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    text = "a secret; without a value it is read from the environment, or asked for"
    add("-s", "--secret", action="append", default=[], metavar="NAME[=VALUE]", help=text)
    add("--secret-file", action="append", default=[], metavar="FILE", help="NAME=value lines")


def add_starting(parser: argparse.ArgumentParser) -> None:
    add_secrets(parser)
    add_watching(parser)
    parser.add_argument("-d", "--detach", action="store_true", help="go on in the background")
    parser.add_argument("--strict", action="store_true", help="exit with 1 if nothing runs")


def add_workflow_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of `run` and `plan`."""
    add = parser.add_argument
    add("workflows", nargs="*", metavar="WORKFLOW", help="default: all that the event triggers")
    add_folder(parser)
    add("-e", "--event", default="", metavar="NAME", help="default: push, or the workflow's own")
    add("--type", default="", help="the event's activity type, such as labeled")
    add("--payload", type=Path, metavar="FILE", help="JSON that overrides the event's payload")
    add(
        "--repository", type=_repository, default="", metavar="OWNER/NAME", help="default: origin's"
    )
    add("--base", default="", metavar="BRANCH", help="what a pull request or push is compared with")
    add("--ref", default="", help="the branch or tag of the event (default: the current branch)")
    add("--force", action="store_true", help="run the workflows whatever their triggers say")
    for flags, text in (
        (("-i", "--input"), "an input of a dispatched workflow"),
        (("--var",), "a value of the vars context"),
        (("--env",), "a variable for every job"),
        (("--matrix",), "only the matrix legs with this value"),
    ):
        add(*flags, action="append", default=[], type=_pair, metavar="NAME=VALUE", help=text)
    add("-j", "--job", action="append", default=[], metavar="ID", help="only it and what it needs")
    add("--parallel", type=positive, metavar="N", help="jobs at once (default: CPUs, at least 4)")
    add("--backend", choices=("local", "slurm"), help="run every job there")
    add("--containers", choices=get_args(ContainerRuntime), help="host runs jobs without theirs")
    add("--no-gpu", action="store_true", help="try GPU jobs without their GPUs")
    add_debugging(parser)
    add_starting(parser)


def add_debugging(parser: argparse.ArgumentParser) -> None:
    """Add the options that `resume` shares with `run`."""
    text = "leave out the steps whose name or id matches"
    parser.add_argument("--skip-step", action="append", default=[], metavar="PATTERN", help=text)
    text = "keep a failed job's GPUs and containers for this long, such as 20m"
    parser.add_argument("--hold", type=_duration, metavar="TIME", help=text)


def _duration(text: str) -> float:
    from roost.training.request.settings import parse_duration

    try:
        return parse_duration(text, bare_unit=60)
    except RoostError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text)):
        raise argparse.ArgumentTypeError(f'"{text}" is not a whole number above 0')
    return int(text)


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f'write NAME=VALUE, not "{text}"')
    if not is_utf8(text):
        raise argparse.ArgumentTypeError(f"the value of {name!r} is not UTF-8 text")
    return name, value


def _repository(text: str) -> str:
    parts = text.split("/")
    if text and (len(parts) != 2 or {"", ".", ".."} & set(parts)):
        raise argparse.ArgumentTypeError(f'write OWNER/NAME, not "{text}"')
    return text


def hide_secret_arguments(args: argparse.Namespace) -> None:
    hide_arguments([value for text in args.secret if (value := text.partition("=")[2])])


def grant_again(args: argparse.Namespace) -> Callable[[RunOptions], Grant]:
    """What obtains an earlier run's secrets, from the arguments or from where they came then."""
    return lambda options: Grant(obtain_secrets_again(options, args.secret, args.secret_file))


def working_tree(args: argparse.Namespace, config: Config) -> WorkingTree:
    """What the options of `run` or `plan` ask for."""
    event = EventRequest(args.event, args.repository, args.base, args.ref, _payload_overrides(args))
    options = _run_options(args, config)
    return WorkingTree(
        str(args.folder), tuple(args.workflows), event, dict(args.input), options, args.force
    )


def _run_options(args: argparse.Namespace, config: Config) -> RunOptions:
    names = dict.fromkeys(name for name, _ in args.matrix)
    return RunOptions(
        vars=config.vars | dict(args.var),
        env=dict(args.env),
        secret_names=tuple(text.partition("=")[0] for text in args.secret),
        secret_files=tuple(str(Path(file).absolute()) for file in args.secret_file),
        jobs=tuple(args.job),
        matrix={name: tuple(v for key, v in args.matrix if key == name) for name in names},
        parallel=args.parallel,
        backend=args.backend,
        containers=args.containers,
        no_gpu=args.no_gpu,
        adaptations=Adaptations(tuple(args.skip_step)),
        hold_seconds=args.hold or 0,
    )


def _payload_overrides(args: argparse.Namespace) -> Object:
    given: Value = {}
    try:
        if args.payload:
            given = json.loads(content := args.payload.read_bytes())
    except json.JSONDecodeError as error:
        place = f"{args.payload}:{error.lineno}:{error.colno}"
        raise RoostError(f"{place}: the payload is not JSON: {error.msg}") from None
    except (UnicodeDecodeError, RecursionError):
        raise RoostError(f"{args.payload}: the payload is not text, or nests too deep") from None
    if not isinstance(given, dict):
        raise RoostError(f"{args.payload}: the payload must be a JSON object")
    if "inputs" in given:
        given["inputs"] = lookup(json_as_typed(content), "inputs")
    return given | ({"action": args.type} if args.type else {})


def open_run(args: argparse.Namespace, to_follow: bool = False) -> RunView:
    """The run as it stands. One to follow stops before a line that is not yet readable."""
    run = RunView(Home.locate().find_run(args.run))
    run.refresh(wait=to_follow)
    catch_up([run])
    for line in run.unreadable:
        print(f"roost: warning: {line}", file=sys.stderr)
    return run


def catch_up(runs: Iterable[JournalView]) -> None:
    """Bring those of the runs that go on through Slurm alone up to date."""
    if unattended := [run for run in runs if run.has_follow_up and run.is_unattended]:
        from roost.runs import catching_up

        catching_up.catch_up(Home.locate(), unattended)


def find_jobs(run: RunView, name: str) -> list[JobView]:
    if not (jobs := run.find_jobs(name)):
        hint = suggest(name, (job.key.partition("/")[2] for job in run.jobs))
        raise RoostError(f'run {run.record.id} has no job "{name}"; {hint or "it has none at all"}')
    return jobs


def print_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
