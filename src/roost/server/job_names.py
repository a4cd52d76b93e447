"""Names under which a run's jobs can be told apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import groupby

from msgspec import Struct

from roost.expressions.values import Value, to_string
from roost.store.view import JobView

_SHORT = 28  # A name of this length is read at a glance.
_BETWEEN_WORDS = re.compile(r"([\s(),]+)")


class JobName(Struct, frozen=True):
    """A name in pieces, each with whether it is one that sets the job apart from its siblings."""

    pieces: list[tuple[str, bool]]

    def __str__(self) -> str:
        return "".join(text for text, _ in self.pieces)


def job_names(root: JobView) -> dict[str, JobName]:
    """Name a job's legs, and the jobs that they call, by key."""
    names = _distinct_names(root)
    words = {key: _BETWEEN_WORDS.split(name) for key, name in names.items()}
    uses = Counter(word for own in words.values() for word in set(own))
    is_long = max(map(len, names.values())) > _SHORT

    def stands_out(word: str) -> bool:
        return is_long and uses[word] < len(names) and not _BETWEEN_WORDS.match(word)

    return {
        key: JobName([("".join(run), mark) for mark, run in groupby(filter(None, own), stands_out)])
        for key, own in words.items()
    }


def _distinct_names(root: JobView) -> dict[str, str]:
    """Legs share a name if it uses only a part of the matrix, or if it was cut at its limit."""
    namesakes: dict[str, dict[str, Mapping[str, str]]] = defaultdict(dict)
    for job, matrix in _with_matrices(root, {}):
        namesakes[job.name][job.key] = matrix
    names = {}
    for name, matrices in namesakes.items():
        uses = Counter(item for matrix in matrices.values() for item in matrix.items())
        for key, matrix in matrices.items():
            own = [value for axis, value in matrix.items() if uses[axis, value] < len(matrices)]
            names[key] = f"{name} ({', '.join(own) or key})" if len(matrices) > 1 else name
    return names


def _with_matrices(
    job: JobView, above: dict[str, str]
) -> Iterator[tuple[JobView, Mapping[str, str]]]:
    matrix = above | dict(_scalars(job.listing.id, job.listing.matrix or {}))
    if not job.children:
        yield job, matrix
    for child in job.children:
        yield from _with_matrices(child, matrix)


def _scalars(path: str, value: Value) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _scalars(f"{path}.{name}", inner)
    else:
        yield path, to_string(value)
