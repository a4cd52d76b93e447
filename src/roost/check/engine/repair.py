"""Applies the repairs that rules offer, and changes nothing else."""

from bisect import bisect_left, insort

from roost.workflow.problems import Problem
from roost.workflow.source import Source


def repair(source: Source, problems: list[Problem]) -> tuple[str, int]:
    """The repaired text, and how many problems that mends. Each is mended whole or not at all."""
    text = source.text
    chosen: list[tuple[int, int, str]] = []  # in the order of the text
    count = 0
    for problem in problems:
        starts = [source.offset(edit.span.line, edit.span.column) for edit in problem.edits]
        placed = [(at, at + len(e.old), e.new) for at, e in zip(starts, problem.edits, strict=True)]
        fits = all(text.startswith(e.old, at) for at, e in zip(starts, problem.edits, strict=True))
        if placed and fits and not any(_overlaps(chosen, start, end) for start, end, _ in placed):
            for edit in placed:
                insort(chosen, edit)
            count += 1
    pieces, done = [], 0
    for start, end, new in chosen:
        pieces += [text[done:start], new]
        done = end
    return "".join(pieces) + text[done:], count


def _overlaps(chosen: list[tuple[int, int, str]], start: int, end: int) -> bool:
    before = bisect_left(chosen, (end,))
    return before > 0 and chosen[before - 1][1] > start
