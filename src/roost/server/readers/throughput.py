"""Training throughput over commits."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median

from msgspec import Struct

from roost.sources.ancestry import Rank, rank_commits
from roost.store.home import Home
from roost.training.measure.figures import Figure, Leg, MeasuredRun

MAX_POINTS = 60
MAX_EDITED_POINTS = 20  # so that a day of trying things out leaves the commits in view
MAX_SERIES = 40
_BASELINE_POINTS = 10
_Measured = tuple[MeasuredRun, Figure]
# A commit's rank never changes, and finding it means walking the history. None: git lacks it.
_ranks: dict[tuple[str, str], Rank | None] = {}


class Point(Struct, frozen=True):
    run: str
    job: str
    sha: str
    branch: str
    subject: str
    base: bool  # whether it is of a commit of the default branch, without edits
    time: float
    value: float
    margin: float | None
    commit: str = ""  # what `sha` was made from, by a merge or by edits
    uncommitted: bool | None = False  # None if an earlier release did not record that


class Series(Struct, frozen=True):
    repository: str
    name: str
    unit: str
    points: list[Point]  # oldest commit first
    leg: str = ""
    baseline: float | None = None  # the median of the default branch before the last point

    def change(self) -> float | None:
        """The last point's relative change from the baseline."""
        return self.points[-1].value / self.baseline - 1 if self.baseline else None


class ThroughputFilter(Struct, frozen=True):
    repository: str = ""
    branch: str = ""


def throughput(home: Home, runs: Iterable[MeasuredRun], wanted: ThroughputFilter) -> list[Series]:
    """The series of the runs. Both have the most recently measured first."""
    commands = defaultdict[tuple[str, str, str], list[_Measured]](list)
    for run in (run for run in runs if wanted.repository in ("", run.repository)):
        for figure in run.figures:
            command = run.repository, figure.recorded.series, figure.recorded.unit
            commands[command].append((run, figure))
    found = [
        (max(times), command, leg, measured)
        for command, of_command in commands.items()
        for leg, measured in _by_leg(of_command).items()
        if (times := [figure.time for run, figure in measured if wanted.branch in ("", run.branch)])
    ]
    newest = sorted(found, key=lambda series: series[0], reverse=True)[:MAX_SERIES]
    _find_ranks(home, (run for *_, measured in newest for run, _ in measured))
    return [
        _series(command, leg, _in_order(measured), wanted.branch)
        for _, command, leg, measured in newest
    ]


def _is_base(run: MeasuredRun) -> bool:
    return run.stands_for(f"refs/heads/{run.default_branch}")


def _by_leg(measured: Sequence[_Measured]) -> dict[Leg, list[_Measured]]:
    """Splits one command's figures by the leg whose baseline they have."""
    on_base = {figure.leg for run, figure in measured if _is_base(run)}
    beside = defaultdict[Leg, set[Leg]](set)
    for run, figure in measured:
        if figure.leg not in on_base:
            beside[figure.leg].update(other.leg for other in run.figures)
    counterparts = {leg: leg.counterpart(on_base, others) for leg, others in beside.items()}
    legs = defaultdict[Leg, list[_Measured]](list)
    for run, figure in measured:
        legs[counterparts.get(figure.leg, figure.leg)].append((run, figure))
    return legs


def _find_ranks(home: Home, runs: Iterable[MeasuredRun]) -> None:
    unranked = defaultdict[str, dict[str, str]](dict)  # runs by commit, for each directory
    for run in runs:
        if (run.directory, run.code.commit) not in _ranks:
            unranked[run.directory].setdefault(run.code.commit, run.id)
    for directory, commits in unranked.items():
        ranks = rank_commits(Path(directory), commits)
        # Snapshots outlast a checkout, and those of one checkout share their objects.
        sources = (home.run(run).source for sha, run in commits.items() if sha not in ranks)
        if source := next(filter(Path.exists, sources), None):
            ranks |= rank_commits(source, commits.keys() - ranks.keys())
        _ranks.update({(directory, sha): ranks.get(sha) for sha in commits})


def _in_order(measured: Sequence[_Measured]) -> list[_Measured]:
    """Oldest commit first. One that was measured again keeps its newest figure."""
    newest: dict[tuple[object, ...], _Measured] = {}
    ranks: dict[str, Rank] = {}
    for run, figure in reversed(measured):
        commit = run.code.commit or run.id
        if rank := _ranks[run.directory, run.code.commit]:
            ranks[commit] = rank
        ranks.setdefault(commit, (figure.time, 0))  # Without git, its first figure dates it.
        edits = run.code.has_edits is not False and run.id
        newest[commit, edits, run.ref, run.is_off_ref, figure.leg] = run, figure

    def place(item: _Measured) -> tuple[object, ...]:
        run, figure = item
        commit, is_edited = run.code.commit or run.id, run.code.has_edits is not False
        return ranks[commit], commit, is_edited, not _is_base(run), figure.time

    return sorted(newest.values(), key=place)


def _series(
    command: tuple[str, str, str], leg: Leg, measured: Sequence[_Measured], branch: str
) -> Series:
    shown, edited = list[int](), 0
    for place in reversed(range(len(measured))):
        run = measured[place][0]
        if branch in ("", run.branch) and len(shown) < MAX_POINTS:
            edited += bool(run.code.has_edits)
            if not (run.code.has_edits and edited > MAX_EDITED_POINTS):
                shown.append(place)
    earlier = [figure.recorded.value for run, figure in measured[: shown[0]] if _is_base(run)]
    baseline = median(earlier[-_BASELINE_POINTS:]) if earlier else None
    return Series(*command, [_point(*measured[place]) for place in shown[::-1]], str(leg), baseline)


def _point(run: MeasuredRun, figure: Figure) -> Point:
    return Point(
        run=run.id,
        job=figure.key,
        sha=run.sha,
        branch=run.branch,
        subject=run.subject,
        base=_is_base(run),
        time=figure.time,
        value=figure.recorded.value,
        margin=figure.recorded.margin,
        commit=run.code.commit,
        uncommitted=run.code.has_edits,
    )
