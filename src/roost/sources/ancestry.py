"""Puts commits in the order of their history, whatever their dates say."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from roost.errors import RoostError
from roost.sources.git import git
from roost.workflow.pins import is_commit

# The latest date among a commit and its ancestors, and the length of its longest line of them.
# It is greater than any ancestor's, and the same in every clone that has the whole history.
Rank: TypeAlias = tuple[float, int]
# With --missing, a partial clone does not fetch a commit that it lacks.
LIST_PRESENT = ("rev-list", "--ignore-missing", "--missing=allow-any")
_SECONDS = 60


def rank_commits(repository: Path, commits: Iterable[str]) -> dict[str, Rank]:
    """The ranks of those of the commits that the repository has. It may itself be gone."""
    if not (wanted := set(filter(is_commit, commits))):
        return {}
    ranks: dict[str, Rank] = {}
    with suppress(RoostError):
        options = ("--topo-order", "--reverse", "--timestamp", "--parents", "--stdin")
        listing = git(
            repository, *LIST_PRESENT, *options, stdin="\n".join(wanted), timeout=_SECONDS
        )
        for date, sha, *parents in map(str.split, listing.splitlines()):
            dates, depths = zip((int(date), 0), *(ranks[p] for p in parents), strict=True)
            ranks[sha] = max(dates), max(depths) + 1
    return {sha: ranks[sha] for sha in wanted if sha in ranks}
