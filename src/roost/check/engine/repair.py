"""Applies the repairs that rules offer, and changes nothing else."""

from roost.workflow.problems import Problem
from roost.workflow.source import Source


def repair(source: Source, problems: list[Problem]) -> tuple[str, int]:
    """The repaired text, and how many problems that mends. Each is mended whole or not at all."""
    text = source.text
    chosen: list[tuple[int, int, str]] = []
    count = 0
    for problem in problems:
        starts = [source.offset(edit.span.line, edit.span.column) for edit in problem.edits]
        placed = [(at, at + len(e.old), e.new) for at, e in zip(starts, problem.edits, strict=True)]
        fits = all(text.startswith(e.old, at) for at, e in zip(starts, problem.edits, strict=True))
        overlaps = any(a < d and c < b for a, b, _ in placed for c, d, _ in chosen)
        if placed and fits and not overlaps:
            chosen += placed
            count += 1
    for start, end, new in sorted(chosen, reverse=True):
        text = text[:start] + new + text[end:]
    return text, count
