"""Says of each failed test whose fault it is, from the runs that are stored now."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, TypeAlias, get_args

from msgspec import Struct
from msgspec.structs import replace

from roost.planning.event import Event
from roost.planning.runners import count_of
from roost.store.home import Home
from roost.store.testing.results import StoredResults
from roost.store.testing.trials import (
    RunTrials,
    Trial,
    all_trials,
    branch_shown_by,
    leg_of,
    newest_first,
    tree_of,
    trials_of,
)
from roost.store.view import JobView, RunView

Verdict: TypeAlias = Literal["new", "unknown", "known", "flaky"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)  # in the order in which they are shown
_EXCERPT_LINES = 10


class FailedTest(Struct, frozen=True, gc=False):
    id: str
    verdict: Verdict
    message: str


class Failure(Struct, frozen=True, gc=False):
    """A failed test, with all the jobs of a run in which it got one verdict."""

    id: str
    message: str
    jobs: tuple[JobView, ...]

    @property
    def excerpt(self) -> str:
        """The start of the message."""
        lines = [line for line in self.message.splitlines() if line.strip()]
        return "\n".join([*lines[:_EXCERPT_LINES], "…"] if lines[_EXCERPT_LINES:] else lines)

    @property
    def where(self) -> str:
        names, more = ", ".join(job.name for job in self.jobs[:3]), len(self.jobs[3:])
        return f"{names} and {more} more" if more else names


class Group(Struct, frozen=True):
    """A run's failures that have one verdict."""

    verdict: Verdict
    meaning: str
    failures: list[Failure]

    @property
    def title(self) -> str:
        if self.verdict == "unknown":
            return f"{count_of(len(self.failures), 'failure')} of unknown origin"
        return count_of(len(self.failures), f"{self.verdict} failure")

    @property
    def is_suspect(self) -> bool:
        """Whether the change may be to blame."""
        return self.verdict in ("new", "unknown")


def failed_tests(run: RunView, jobs: Iterable[JobView]) -> dict[str, list[FailedTest]]:
    """The failed tests of those of the jobs that have any, by key. New ones come first."""
    stored = ((job, StoredResults(job.attempt.folder)) for job in jobs if job.attempt)
    if not (failing := [(job, own) for job, own in stored if own.results.failed]):
        return {}
    judge = _Judge(run)
    return {job.key: judge.judge(job, own) for job, own in failing}


def grouped_failures(run: RunView, jobs: Iterable[JobView]) -> list[Group]:
    """The same by verdict, with each test once, however many legs it failed in."""
    found: dict[Verdict, dict[str, Failure]] = {verdict: {} for verdict in VERDICTS}
    for key, tests in failed_tests(run, jobs).items():
        job = (run.by_key[key],)
        for test in tests:
            earlier = found[test.verdict].get(test.id)
            failure = Failure(test.id, test.message, job)
            found[test.verdict][test.id] = (
                replace(earlier, jobs=earlier.jobs + job) if earlier else failure
            )
    base = base_branch(run.record.event)
    is_on_base = branch_shown_by(run.record) == base
    there = f"in the run before on {base}" if is_on_base else f"on {base}"
    meanings = {
        "new": f"not failing {there}",
        "unknown": f"the job has no {'earlier ' if is_on_base else ''}results on {base}",
        "known": f"also failing {there}",
        "flaky": "passing and failing on the same code",
    }
    return [Group(v, meanings[v], list(tests.values())) for v, tests in found.items() if tests]


def base_branch(event: Event) -> str:
    named = event.read("pull_request", "base", "ref") or event.read("merge_group", "base_ref")
    named = event.base or named.removeprefix("refs/heads/")
    return named or event.read("repository", "default_branch")


def flaky_among(same_tree: list[StoredResults]) -> set[str]:
    """The tests that have both failed and passed in the trials of one tree and leg."""
    if len(same_tree) == 1:
        return same_tree[0].results.unsteady
    failing = [s.results for s in same_tree if s.results.failed or s.results.unsteady]
    doubtful = set[str]().union(*(results.failed.keys() | results.unsteady for results in failing))
    flaky = set[str]()
    for stored in same_tree:
        if not doubtful:
            break
        flaky |= stored.passes_among(doubtful, failing)
        doubtful -= flaky
    return flaky


class _Judge:
    """Compares one run's jobs with the trials that it may rely on."""

    def __init__(self, run: RunView) -> None:
        self._run, self._home = run, Home.of(run.folder)
        self._base = base_branch(run.record.event)
        own = trials_of(run)
        others = (
            line
            for line in all_trials(self._home)
            if line.project == own.project and line.outsider in ("", own.outsider)
            if line.id != own.id
        )
        self._by_leg: defaultdict[str, list[tuple[RunTrials, Trial]]] = defaultdict(list)
        for line in (own, *others):
            for trial in line.trials:
                self._by_leg[trial.leg].append((line, trial))

    def judge(self, job: JobView, own: StoredResults) -> list[FailedTest]:
        record, trials = self._run.record, self._by_leg[leg_of(self._run, job)]
        tree = tree_of(record.event, own.results.trees)
        same_tree = [
            own
            if (line.id, trial.key) == (record.id, job.key)
            else line.results_of(self._home, trial)
            for line, trial in trials
            if trial.tree == tree
        ]
        flaky = flaky_among(same_tree)
        base = self._newest_on_base(trials)
        known = base.results.failed if base else {}
        otherwise: Verdict = "new" if base else "unknown"
        tests = [
            FailedTest(id, "flaky" if id in flaky else "known" if id in known else otherwise, text)
            for id, text in own.results.failed.items()
        ]
        return [test for verdict in VERDICTS for test in tests if test.verdict == verdict]

    def _newest_on_base(self, trials: list[tuple[RunTrials, Trial]]) -> StoredResults | None:
        """A run that is itself the base's is compared with the one before it."""
        on_base = newest_first(pair for pair in trials if pair[1].branch == self._base)
        own = [place for place, (line, _) in enumerate(on_base) if line.id == self._run.record.id]
        for line, trial in on_base[own[-1] + 1 :] if own else on_base:
            return line.results_of(self._home, trial)
        return None
