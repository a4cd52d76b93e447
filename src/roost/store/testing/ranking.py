"""The tests that need attention: the flakiest, the slowest, and those that fail on the base."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import Struct

from roost.store.home import Home
from roost.store.testing.results import SLOWEST_KEPT
from roost.store.testing.trials import RunTrials, Trial, newest_first
from roost.store.testing.verdicts import flaky_among

RUNS_RANKED = 500  # the newest of each project
_RUNS_TIMED = 5
_Trials = list[tuple[RunTrials, Trial]]


class FlakyTest(Struct, kw_only=True):
    id: str
    flakes: int = 0  # how often it failed on a tree and leg where it also passed
    runs: int = 0  # of those legs, on any tree
    jobs: list[str] = []
    run: str  # the newest in which it flaked
    message: str


class SlowTest(Struct, kw_only=True):
    id: str
    seconds: float
    job: str
    run: str


class KnownFailure(Struct, kw_only=True):
    id: str
    first_failing_commit: str
    first_failing_run: str
    last_good_commit: str | None  # None if it fails in the oldest stored run
    jobs: list[str]
    run: str  # the base's newest
    message: str


class Ranking(Struct, frozen=True, kw_only=True):
    """One project's tests."""

    repository: str
    directory: str | None  # of its newest run; None for a served repository
    base: str
    flakiest: list[FlakyTest]
    slowest: list[SlowTest]
    known: list[KnownFailure]
    known_count: int  # before the limit


def rankings(home: Home, runs: Iterable[RunTrials], limit: int, base: str = "") -> list[Ranking]:
    """Ranks each project that has tests. `runs` are newest first, and forks' are left out."""
    projects = defaultdict(list)
    for run in (run for run in runs if not run.outsider):
        projects[run.project].append(run)
    return [
        _rank(home, lines, limit, base)
        for lines in projects.values()
        if any(trial.has_results for line in lines for trial in line.trials)
    ]


def _rank(home: Home, runs: list[RunTrials], limit: int, base: str) -> Ranking:
    newest, oldest = runs[0], runs[:RUNS_RANKED][-1]
    base = base or newest.default_branch
    legs: defaultdict[str, _Trials] = defaultdict(list)
    for run in runs:
        for trial in run.trials:
            legs[trial.leg].append((run, trial))
    flaky: dict[str, FlakyTest] = {}
    slow: dict[str, SlowTest] = {}
    known: dict[str, KnownFailure] = {}
    for trials in legs.values():
        recent = [pair for pair in trials if pair[0].id >= oldest.id]
        by_tree = _flaky_by_tree(home, recent)
        _count_flakes(home, recent, by_tree, flaky)
        for test in _slow_tests(home, recent):
            slow[test.id] = max(slow.get(test.id, test), test, key=lambda one: one.seconds)
        on_base = newest_first(pair for pair in trials if pair[1].branch == base)
        if on_base and on_base[0][0].id >= oldest.id:
            for failure in _known_failures(home, on_base, by_tree):
                _merge(known, failure)
    return Ranking(
        repository=newest.repository,
        directory=None if newest.is_served else newest.directory,
        base=base,
        flakiest=sorted(flaky.values(), key=lambda t: (-t.flakes, t.runs, t.id))[:limit],
        slowest=sorted(slow.values(), key=lambda t: (-t.seconds, t.id))[:limit],
        known=sorted(known.values(), key=lambda t: t.first_failing_run, reverse=True)[:limit],
        known_count=len(known),
    )


def _flaky_by_tree(home: Home, trials: _Trials) -> dict[str, set[str]]:
    failing: dict[str, _Trials] = {trial.tree: [] for _, trial in trials if trial.has_failures}
    for run, trial in trials:
        if trial.tree in failing:
            failing[trial.tree].append((run, trial))
    return {
        tree: flaky_among([run.results_of(home, trial) for run, trial in same])
        for tree, same in failing.items()
    }


def _count_flakes(
    home: Home, trials: _Trials, by_tree: dict[str, set[str]], found: dict[str, FlakyTest]
) -> None:
    """Adds one leg's flakes to those found so far."""
    counted = set()
    for run, trial in trials:
        if not (trial.has_failures and (flaky := by_tree[trial.tree])):
            continue
        results = run.results_of(home, trial).results
        for id in flaky & (results.failed.keys() | results.unsteady):
            message = results.failed.get(id, "")
            test = found.setdefault(id, FlakyTest(id=id, run=run.id, message=message))
            test.flakes += 1
            test.run, test.message = max((test.run, test.message), (run.id, message))
            if id not in counted:
                counted.add(id)
                test.runs += len(trials)
                test.jobs.append(trial.name)


def _slow_tests(home: Home, trials: _Trials) -> Iterable[SlowTest]:
    """One leg's, each with its newest time. The newest run may have had only a few tests."""
    found: dict[str, SlowTest] = {}
    for run, trial in islice(trials, _RUNS_TIMED):
        slowest = run.results_of(home, trial).results.slowest
        for id, seconds in slowest.items():
            found.setdefault(id, SlowTest(id=id, seconds=seconds, job=trial.name, run=run.id))
        if len(slowest) >= SLOWEST_KEPT:
            break
    return found.values()


def _known_failures(
    home: Home, on_base: _Trials, flaky: dict[str, set[str]]
) -> Iterator[KnownFailure]:
    """Follows the failures of a leg's newest trial back to where each began."""
    newest, trial = on_base[0]
    messages = newest.results_of(home, trial).results.failed
    first = dict.fromkeys(messages.keys() - flaky.get(trial.tree, set()), newest)
    failing, good = set(first), dict[str, str]()
    for run, earlier in on_base[1:]:
        if not failing:
            break
        results = run.results_of(home, earlier).results
        first |= dict.fromkeys(failing.intersection(results.failed), run)
        if not results.is_cut_short:  # Otherwise it may not have come to the test.
            good |= dict.fromkeys(failing.difference(results.failed), run.sha)
            failing.intersection_update(results.failed)
    for id in sorted(first):
        yield KnownFailure(
            id=id,
            first_failing_commit=first[id].sha,
            first_failing_run=first[id].id,
            last_good_commit=good.get(id),
            jobs=[trial.name],
            run=newest.id,
            message=messages[id],
        )


def _merge(known: dict[str, KnownFailure], failure: KnownFailure) -> None:
    """Of the legs that fail a test, the one that began to first speaks for all."""
    if other := known.get(failure.id):
        jobs = other.jobs + failure.jobs
        failure = min(other, failure, key=lambda one: one.first_failing_run)
        failure.jobs = jobs
    known[failure.id] = failure
