"""`--sweep NAME=A,B`: its combinations, and how their values take the place of `{NAME}`."""

import math
import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import TypeAlias

from msgspec.structs import replace

from roost.errors import RoostError
from roost.store.files import safe_name
from roost.training.request.settings import Settings

Sweep: TypeAlias = dict[str, tuple[str, ...]]
Combination: TypeAlias = Mapping[str, str]

_NAME = r"[A-Za-z_][A-Za-z0-9_.-]*"
_PLACEHOLDER = re.compile(rf"(?<!\$)\{{({_NAME})\}}")  # `${NAME}` is the shell's, or Hydra's.
_OF_THE_SHELL = re.compile(rf"{_PLACEHOLDER.pattern}|\\[\\\"']|\$\(|[()\"']")
_TEXT_OPTIONS = ("python", "mpirun", "series")
_OF_A_MATRIX = ("include", "exclude")


def parse_sweep(texts: Iterable[str]) -> Sweep:
    sweep: Sweep = {}
    for text in texts:
        from roost.planning.matrix import MAX_LEGS  # It would slow the start of every step.

        name, equals, listed = (part.strip() for part in text.partition("="))
        if not (equals and re.fullmatch(_NAME, name)):
            hint = "NAME is a letter, then letters, digits, _, - or ."
            raise RoostError(f'write --sweep NAME=A,B, not "{text}"; {hint}')
        if name.lower() in _OF_A_MATRIX:
            raise RoostError(f'--sweep: a matrix keeps "{name}" for itself; choose another name')
        if variable(name) in map(variable, sweep):
            raise RoostError(f"--sweep names {name} twice; list all its values in one")
        values = [part.strip().replace(r"\,", ",") for part in re.split(r"(?<!\\),", listed)]
        if not all(values):
            raise RoostError(f"--sweep {name} has an empty value; write it like {name}=A,B")
        if (count := math.prod(map(len, (values, *sweep.values())))) > MAX_LEGS:
            raise RoostError(f"--sweep makes {count} combinations or more; a run has {MAX_LEGS}")
        for value in (value for value in values if values.count(value) > 1):
            raise RoostError(f'--sweep {name} has the value "{value}" twice')
        sweep[name] = tuple(values)
    return sweep


def combinations(sweep: Sweep) -> list[Combination]:
    """All of them, in the order of a matrix. Without a sweep there is one, which is empty."""
    return [dict(zip(sweep, values, strict=True)) for values in product(*sweep.values())]


def describe(combination: Combination) -> str:
    return ", ".join(f"{name}={value}" for name, value in combination.items())


def variable(name: str) -> str:
    """The environment variable in which a job has this name's value."""
    return "ROOST_SWEEP_" + re.sub(r"\W", "_", name).upper()


def names_in(texts: Sequence[str]) -> set[str]:
    return {name for text in texts for name in _PLACEHOLDER.findall(text)}


def fill(text: str, combination: Combination) -> str:
    """The text with the values in it. Other braces stay, such as those of Lightning's `{epoch}`."""
    return _PLACEHOLDER.sub(lambda found: combination.get(found[1], found[0]), text)


def fill_options(settings: Settings, combination: Combination) -> Settings:
    return replace(
        settings,
        **{name: fill(getattr(settings, name), combination) for name in _TEXT_OPTIONS},
        mpirun_options=tuple(fill(word, combination) for word in settings.mpirun_options),
        pre=tuple(_fill_hook(hook, combination) for hook in settings.pre),
        post=tuple(_fill_hook(hook, combination) for hook in settings.post),
        checkpoint_dir=_checkpoint_folder(settings.checkpoint_dir, combination),
    )


def _fill_hook(hook: str, combination: Combination) -> str:
    """Fill a shell command. A value that the shell would read as code comes by variable."""
    quotes = [""]  # the open one, at each depth of brackets

    def rewrite(found: re.Match[str]) -> str:
        token, name, quote = found[0], found[1], quotes[-1]
        if name in combination:
            value, reference = combination[name], f"${{{variable(name)}}}"
            if shlex.quote(value) == value:
                return value
            return reference if quote == '"' else f'{quote}"{reference}"{quote}'
        if quote == "'":
            quotes[-1] = "" if token.endswith("'") else quote
        elif token == '"' or (token == "'" and not quote):
            quotes[-1] = "" if quote else token
        elif token == "$(" or (token == "(" and not quote):
            quotes.append("")
        elif token == ")" and not quote and quotes[1:]:
            quotes.pop()
        return token

    return _OF_THE_SHELL.sub(rewrite, hook)


def _checkpoint_folder(written: str, combination: Combination) -> str:
    """Its own folder: `--checkpoint-dir`, or one inside for the names which that lacks."""
    named = names_in([written])
    rest = "_".join(f"{name}-{value}" for name, value in combination.items() if name not in named)
    folder = fill(written, combination)
    return os.path.join(folder, safe_name(rest)) if written and rest else folder
