"""Chooses the fewest and oldest things that free enough space. It does no I/O."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from itertools import accumulate

# A question about shared space may cost a walk through a repository's history.
_MOST_QUESTIONS = 40


def fewest(own: Sequence[int], shared: Callable[[Collection[int]], int], wanted: int) -> list[int]:
    """Which things to delete, by position, to free `wanted` bytes. All, if nothing less will do.

    The things are in order, oldest first. Deleting some frees what each has of its `own`, and what
    `shared` says of them together. It takes the oldest until they suffice, and then puts back those
    that turn out not to be needed, such as the small runs before a large one.
    """
    if wanted <= 0:
        return []
    most_shared, sums = shared(range(len(own))), [0, *accumulate(own)]
    if sums[-1] + most_shared < wanted:
        return list(range(len(own)))

    def oldest_suffice(count: int) -> bool:
        lack = wanted - sums[count]
        return lack <= 0 or (lack <= most_shared and lack <= shared(range(count)))

    count = bisect_left(range(len(own)), True, key=oldest_suffice)
    chosen, freed, questions = set(range(count)), sums[count], _MOST_QUESTIONS
    groups = [range(count - 1)]
    while groups:
        group = groups.pop()
        without = freed - (sums[group.stop] - sums[group.start]) if group else freed
        is_needed = without < wanted
        if is_needed and wanted - without <= most_shared and questions:
            questions -= 1
            is_needed = shared(chosen.difference(group)) < wanted - without
        if not is_needed:
            chosen.difference_update(group)
            freed = without
        elif len(group) > 1:
            groups += group[: len(group) // 2], group[len(group) // 2 :]
    return sorted(chosen)
