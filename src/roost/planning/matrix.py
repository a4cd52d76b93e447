"""Expands `strategy` into the legs of a job."""

import math
from collections.abc import Hashable, Iterator
from itertools import product

from msgspec import Struct

from roost.expressions.values import (
    Object,
    Value,
    find_key,
    lookup,
    loose_key,
    loosely_equal,
    to_string,
)
from roost.workflow.model import Job
from roost.workflow.nodes import fields
from roost.workflow.resolver import Resolver
from roost.workflow.schema import STRATEGY

MAX_LEGS = 256
_MAX_BEFORE_EXCLUDE = 100_000
_Path = tuple[str, ...]


class Leg(Struct, frozen=True):
    """One combination of a matrix. A job without a matrix has a single leg."""

    matrix: Object | None
    label: str  # the values that GitHub puts in brackets after the job's name


class Strategy(Struct, frozen=True):
    """A job's `strategy`, with its matrix expanded."""

    legs: tuple[Leg, ...]
    fail_fast: bool = True
    max_parallel: int | None = None

    def context(self, index: int) -> Object:
        return {
            "fail-fast": self.fail_fast,
            "job-index": index,
            "job-total": len(self.legs),
            "max-parallel": self.max_parallel or len(self.legs),
        }


class _MatrixError(Exception):
    """Its arguments are a message, and perhaps a hint."""


class _Excludes:
    """The items of `exclude`, filed by their values so that a combination meets few of them."""

    def __init__(self, items: list[Object]) -> None:
        self._by_paths: dict[tuple[_Path, ...], dict[tuple[Hashable, ...], list[Object]]] = {}
        for item in items:
            paths = tuple(sorted(_scalar_paths(item)))
            self._by_paths.setdefault(paths, {}).setdefault(_key(item, paths), []).append(item)

    def match(self, combination: Object) -> bool:
        return any(
            _matches(combination, item)
            for paths, by_key in self._by_paths.items()
            for item in by_key.get(_key(combination, paths), ())
        )


def _scalar_paths(value: Value) -> Iterator[_Path]:
    if isinstance(value, dict):
        yield from ((key, *rest) for key, inner in value.items() for rest in _scalar_paths(inner))
    elif not isinstance(value, list):
        yield ()


def _key(value: Object, paths: tuple[_Path, ...]) -> tuple[Hashable, ...]:
    return tuple(loose_key(lookup(value, *path)) for path in paths)


def expand_strategy(job: Job, resolver: Resolver) -> Strategy:
    strategy = resolver.mapping(job.strategy, STRATEGY, "strategy")
    matrix, limit = strategy.get("matrix"), strategy.get("max-parallel")
    try:
        legs = _legs(matrix) if isinstance(matrix, dict) else [Leg(None, "")]
    except _MatrixError as error:
        culprit = fields(job.strategy).get("matrix") or job.strategy or job
        raise resolver.error(culprit.span, *error.args) from None
    max_parallel = int(min(limit, MAX_LEGS)) if isinstance(limit, float) and limit >= 1 else None
    return Strategy(tuple(legs), strategy.get("fail-fast") is not False, max_parallel)


def _legs(matrix: Object) -> list[Leg]:
    axes = {name: values for name, values in matrix.items() if isinstance(values, list)}
    includes, excludes = (
        [item for item in axes.pop(key, []) if isinstance(item, dict)]
        for key in ("include", "exclude")
    )
    _check(axes, includes, excludes)
    legs = []
    excluded = _Excludes(excludes)
    unmatched = dict(enumerate(includes))
    for values in product(*axes.values()) if axes else ():
        original: Object = dict(zip(axes, values, strict=True))
        if excluded.match(original):
            continue
        extended = dict(original)
        for number, include in enumerate(includes):
            extra = {k: v for k, v in include.items() if find_key(original, k) is None}
            if _matches(original, {k: v for k, v in include.items() if k not in extra}):
                extended |= {find_key(extended, k) or k: v for k, v in extra.items()}
                unmatched.pop(number, None)
        legs.append(Leg(extended, _label(original)))
        if len(legs) > MAX_LEGS:
            break
    legs += [Leg(include, _label(include)) for include in unmatched.values()]
    if len(legs) > MAX_LEGS:
        raise _MatrixError(f"the matrix has more than {MAX_LEGS} combinations", "split the job")
    if not legs:
        raise _MatrixError("the matrix has no combinations", 'guard the job with an "if"')
    return legs


def _check(axes: dict[str, list[Value]], includes: list[Object], excludes: list[Object]) -> None:
    for name, values in axes.items():
        if not values:
            raise _MatrixError(
                f'the matrix has no values for "{name}"', 'guard the job with an "if"'
            )
    if not all([*includes, *excludes]):
        raise _MatrixError('an item of "include" or "exclude" is empty', "remove it")
    for name in (name for exclude in excludes for name in exclude):
        if name.lower() not in map(str.lower, axes):
            raise _MatrixError(f'"exclude" names "{name}", which is not a key of the matrix')
    if math.prod(map(len, axes.values())) > _MAX_BEFORE_EXCLUDE:
        raise _MatrixError(f"the matrix has more than {MAX_LEGS} combinations", "split the job")


def _matches(value: Value, pattern: Value) -> bool:
    """Every scalar in the pattern must loosely equal the one at the same place in the value."""
    if isinstance(pattern, dict):
        return all(_matches(lookup(value, key), inner) for key, inner in pattern.items())
    if isinstance(pattern, list):
        padded = (value if isinstance(value, list) else []) + [None] * len(pattern)
        return all(map(_matches, padded, pattern))
    return loosely_equal(value, pattern)


def _label(combination: Object) -> str:
    return ", ".join(filter(None, map(to_string, _leaves(combination))))


def _leaves(value: Value) -> Iterator[Value]:
    if isinstance(value, list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _leaves(inner)
    else:
        yield value
