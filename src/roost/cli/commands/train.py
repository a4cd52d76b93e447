"""`roost train`: one distributed training job, alone or as a step."""

import argparse
import os
import re
import shlex
import signal
import sys
import unicodedata
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from roost.errors import RoostError
from roost.runs.training.submission import Submission
from roost.store.home import Home
from roost.store.record import CODE, REQUEUE_REQUEST
from roost.training.node import START
from roost.training.request import magpie, sweep
from roost.training.request.kinds import program_for
from roost.training.request.rank_counts import read_counts
from roost.training.request.settings import WARN_SIGNALS, Settings, parse_duration
from roost.utf8 import is_utf8

_KINDS = """\
kinds:
  script FILE [ARGS...]         your own program (or: script -m MODULE [ARGS...])
  synthetic-benchmark [ARGS...] train on random images; --help after it lists its options
  cnn-benchmark FILE [ARGS...]  tf_cnn_benchmarks.py, under Horovod
  magpie                        take the settings from Magpie's variables

Options go before the kind. Write durations like 90s, 30m, 1h30m or 1-12:00:00."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTIONS] KIND [ARGS...]"
    parser.epilog, parser.formatter_class = _KINDS, argparse.RawDescriptionHelpFormatter
    parser.allow_abbrev = False
    count, positive = partial(_count, 0), partial(_count, 1)
    minutes = partial(_limit, bare_unit=60)

    add = parser.add_argument_group("what runs").add_argument
    add("--python", metavar="PATH", help="the ranks' interpreter (default: python on PATH)")
    add("--framework", choices=("horovod", "torch", "mpi"), help="default: what FILE imports")
    add("--launcher", choices=("mpirun", "srun"), help="for MPI (default: mpirun)")
    add("--mpirun", metavar="PATH", help="default: the one beside --python, else on PATH")
    add("--mpirun-options", type=_words, metavar="TEXT", help="write --mpirun-options='-x A'")
    add("--pre", action="append", metavar="COMMAND", help="run on every node first")
    add("--post", action="append", metavar="COMMAND", help="run on every node last, always")

    add = parser.add_argument_group("where").add_argument
    add("--nodes", type=positive, metavar="N", help="default: all that it was given")
    add("--per-node", type=positive, metavar="N", help="ranks (default: one per GPU given, or 1)")
    add("--gpus", type=count, metavar="N", help="GPUs per node")

    _add_submission(parser)

    add = parser.add_argument_group("time limits and failures").add_argument
    add("--time", type=minutes, metavar="TIME", help="the limit; a bare number is minutes")
    add("--warn-before", type=_duration, metavar="TIME", help="default: 60s")
    add("--warn-signal", type=_signal, metavar="NAME", help="default: USR2")
    add("--requeue", type=count, metavar="N", help="after a limit or preemption, resume N times")
    add("--max-restarts", type=count, metavar="N", help="after a failure, resume N times")
    add("--hang-timeout", type=_limit, metavar="TIME", help="end a job this long silent")
    add("--checkpoint-dir", metavar="DIR", help="for ROOST_CHECKPOINT_DIR")

    add = parser.add_argument_group("throughput").add_argument
    add("--scale", type=_scale, metavar="1,2,4", help="run at each of these numbers of ranks")
    add("--fail-below", type=_share, metavar="95%", help="of the base branch's throughput")
    add("--series", metavar="NAME", help="names the measurement (default: the command)")

    parser.add_argument("--requeue-request", help=argparse.SUPPRESS)
    parser.add_argument("--combination", action="append", default=[], help=argparse.SUPPRESS)
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def _add_submission(parser: argparse.ArgumentParser) -> None:
    """Add the options of a `Submission`."""
    positive = partial(_count, 1)
    add = parser.add_argument_group("where, outside a job or allocation").add_argument
    add("--backend", choices=("local", "slurm"), help="slurm submits a job (default: local)")
    add("--runner", metavar="NAME", help="a runner of roost.toml")
    add("--cpus", type=positive, metavar="N", help="CPUs per node")
    add("--mem", type=_size, metavar="SIZE", help="memory per node, like 64G")
    add("--gpu-type", type=_gpu_type, metavar="TYPE", help="the model of --gpus, like a100")
    add("--image", type=_line, help="train in this container image: a name, or a file")
    add("--partition", metavar="NAME", help="Slurm's partition")
    add("--account", type=_line, metavar="NAME", help="Slurm's account")
    add("--qos", type=_line, metavar="NAME", help="Slurm's quality of service")
    add("--constraint", type=_line, metavar="TEXT", help="the features that nodes must have")
    add("--sbatch", type=_words, action="extend", metavar="TEXT", help="write --sbatch='-w a'")

    add = parser.add_argument_group("experiments, outside a job").add_argument
    add("--name", type=_line, help="the run's title (default: the command)")
    add("--freeze", action="store_true", help="run the code as it is now, however you edit it")
    add("--sweep", action="append", metavar="NAME=A,B", help="a job for each value of {NAME}")
    add("--parallel", type=positive, metavar="N", help="jobs of a sweep at once")
    add("-d", "--detach", action="store_true", help="go on in the background")
    add("--dry-run", action="store_true", help="print what would be submitted, and stop")


def main(args: argparse.Namespace) -> int:
    submission = _submission(args)
    if ":" in START:
        fault = f"{Path(START).parents[1]} has a colon, so it cannot be on the ranks' PYTHONPATH"
        raise RoostError(f"{fault}; install Roost in another folder")
    if run_id := os.environ.get("ROOST_RUN_ID"):
        return _run_as_step(args, submission, Home.locate().run(run_id).path)
    from roost.cli.commands.train_alone import run_alone

    jobs = [_settings(args, each) for each in sweep.combinations(submission.sweep)]
    return run_alone(submission, jobs, _arguments_of_step(args))


def _run_as_step(args: argparse.Namespace, submission: Submission, run: Path) -> int:
    from roost.training.supervisor.code_changes import report_changes
    from roost.training.supervisor.lifecycle import supervise

    note = submission.check_inside("a job")
    settings = _settings(args, dict(text.partition("=")[::2] for text in args.combination))
    if note:
        print(f"roost train: {note}", flush=True)
    report_changes(run / CODE)
    return supervise(settings, run / REQUEUE_REQUEST if args.requeue_request else None)


def _submission(args: argparse.Namespace) -> Submission:
    given = _given(args, Submission.__struct_fields__)
    submission = replace(Submission(), **given | {"sweep": sweep.parse_sweep(args.sweep or ())})
    for name, value in given.items():
        if name not in ("sweep", "name") and sweep.names_in([str(value)]) & submission.sweep.keys():
            flag = submission.flags((name,))[0]
            raise RoostError(f"--sweep cannot fill {flag}, which is the same for all its jobs")
    return submission


def _settings(args: argparse.Namespace, combination: sweep.Combination) -> Settings:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    kind, *arguments = [sweep.fill(word, combination) for word in command] or [""]
    if not kind:
        raise RoostError(f"say what to train: roost train [OPTIONS] KIND [ARGS...]\n{_KINDS}")
    if kind != "magpie":
        settings = Settings(program_for(kind, arguments))
    elif arguments:
        raise RoostError('magpie takes no arguments; options go before "magpie"')
    else:
        settings = magpie.settings_from(os.environ)
    settings = replace(settings, **_given(args, Settings.__struct_fields__))
    if settings.framework not in (None, "horovod") and settings.program.kind == "cnn-benchmark":
        raise RoostError(f"cnn-benchmark runs on Horovod, not on {settings.framework}")
    if settings.framework == "mpi" and settings.program.kind == "synthetic-benchmark":
        raise RoostError("synthetic-benchmark runs on --framework horovod or torch")
    settings = sweep.fill_options(settings, combination)
    read_counts(settings)  # It refuses those that contradict each other.
    return settings


def _given(args: argparse.Namespace, names: tuple[str, ...]) -> dict[str, object]:
    return {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in vars(args).items()
        if name in names and value is not None
    }


def _arguments_of_step(args: argparse.Namespace) -> list[str]:
    """The command line as it was typed, without the options of the submission."""
    words = sys.argv[2:]
    for word in (word for word in words if not is_utf8(word)):
        raise RoostError(f"the argument {word!a} is not UTF-8, so the run cannot be stored")
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    _add_submission(parser)
    parser.add_argument("--remote")
    return [*parser.parse_known_args(words[: -len(args.command)])[1], *args.command]


def _count(least: int, text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,6}", text) or int(text) < least:
        raise argparse.ArgumentTypeError(f'"{text}" is not a whole number from {least} up')
    return int(text)


def _duration(text: str, bare_unit: int = 1) -> float:
    try:
        return parse_duration(text, bare_unit)
    except RoostError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _limit(text: str, bare_unit: int = 1) -> float:
    if not (seconds := _duration(text, bare_unit)):
        raise argparse.ArgumentTypeError("it must be more than zero")
    return seconds


def _signal(text: str) -> signal.Signals:
    for name in WARN_SIGNALS:
        known = signal.Signals[f"SIG{name}"]
        if text.upper() in (name, known.name, str(known.value)):
            return known
    raise argparse.ArgumentTypeError(f"choose from: {', '.join(WARN_SIGNALS)}")


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error).lower()) from None


def _line(text: str) -> str:
    if not text.strip() or any(unicodedata.category(c) == "Cc" for c in text) or text[200:]:
        raise argparse.ArgumentTypeError("it must be one line, of 1 to 200 characters")
    return text.strip()


def _gpu_type(text: str) -> str:
    if not re.fullmatch(r"\w[\w. -]*", text):
        raise argparse.ArgumentTypeError("write the model alone, like a100; --gpus has the number")
    return text


def _size(text: str) -> str:
    if not (size := re.fullmatch(r"([0-9]{1,9}[KMGT])I?B?", text.upper())):
        raise argparse.ArgumentTypeError("write it like 512M or 64G")
    return size[1]


def _scale(text: str) -> list[int]:
    return sorted({_count(1, part.strip()) for part in text.split(",")})


def _share(text: str) -> float:
    if number := re.fullmatch(r"([0-9]{0,3}\.?[0-9]+)(%?)", text):
        share = float(number[1]) / (100 if number[2] or float(number[1]) > 1 else 1)
        if share:
            return share
    raise argparse.ArgumentTypeError("write it like 95%")
