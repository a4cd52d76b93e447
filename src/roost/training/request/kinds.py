"""Turns `KIND ARGS...` into the program that each rank runs."""

import os
import re
from collections.abc import Sequence

from roost.errors import RoostError, nearest
from roost.training.benchmarks import options
from roost.training.node import START
from roost.training.request.settings import Program

KINDS = ("script", "synthetic-benchmark", "cnn-benchmark")


def program_for(kind: str, arguments: Sequence[str]) -> Program:
    if kind == "script":
        return _script(arguments)
    if kind == "synthetic-benchmark":
        return _synthetic_benchmark(arguments)
    if kind == "cnn-benchmark":
        return _cnn_benchmark(arguments)
    known = [*KINDS, "magpie"]
    meant = "script " + kind if kind.endswith(".py") else nearest(kind, known)
    hint = f'; did you mean "{meant}"?' if meant else ""
    raise RoostError(f'there is no kind "{kind}": the kinds are {", ".join(known)}{hint}')


def _script(arguments: Sequence[str]) -> Program:
    if len(arguments) > 1 and arguments[0] == "-m":
        return Program("script", tuple(arguments), _title(arguments[1], arguments[2:]))
    file = _file("script", arguments)
    title = _title(_short(file), arguments[1:])
    return Program("script", tuple(arguments), title, file)


def _cnn_benchmark(arguments: Sequence[str]) -> Program:
    file, flags = _file("cnn-benchmark", arguments), arguments[1:]
    title = _title("cnn-benchmark", flags)
    if not (update := re.search(r"(?:^| )--?variable_update[= ](\S+)", " ".join(flags))):
        flags = [*flags, "--variable_update=horovod"]
    elif update[1] != "horovod":
        raise RoostError(f"cnn-benchmark needs --variable_update=horovod, not {update[1]}")
    return Program("cnn-benchmark", (file, *flags), title, file, "horovod")


def _synthetic_benchmark(arguments: Sequence[str]) -> Program:
    try:
        chosen = options.parse(arguments)
    except options.OptionError as error:
        raise RoostError(f"synthetic-benchmark: {error}") from None
    switches = [name for name in ("fp16_allreduce", "eager", "no_cuda") if getattr(chosen, name)]
    title = f"synthetic-benchmark {chosen.model} batch {chosen.batch_size}"
    title = " ".join([title, *(name.replace("_", "-") for name in switches)])
    return Program("synthetic-benchmark", (START, "benchmarks.synthetic", *arguments), title)


def _file(kind: str, arguments: Sequence[str]) -> str:
    if not arguments:
        raise RoostError(f"{kind} needs a file: roost train [OPTIONS] {kind} FILE [ARGS...]")
    if arguments[0].startswith("-"):
        raise RoostError(f'{kind} takes a file, not {arguments[0]}; options go before "{kind}"')
    return arguments[0]


def _short(file: str) -> str:
    """The file's name in a title. It is not absolute, since each job has its own workspace."""
    relative = os.path.relpath(file)
    return os.path.basename(file) if relative.startswith("..") else relative


def _title(name: str, arguments: Sequence[str]) -> str:
    return " ".join([name, *(word for word in arguments if not re.search(r"(^|=)/", word))])
