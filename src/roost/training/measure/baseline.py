"""Compares a throughput with what the base branch has measured on the same hardware."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Literal

from msgspec import Struct

from roost.planning.runners import count_of
from roost.store.home import Home
from roost.store.view import RunView
from roost.training.measure.figures import (
    Leg,
    Recorded,
    describe,
    figures_of,
    leg_of,
    measured_runs,
)
from roost.training.measure.throughput import Estimate, show_number

_RUNS = 10
# Turns a median absolute deviation into half of the range that holds 95% of normal noise.
_DEVIATIONS_95 = 1.4826 * 1.96


class Baselines:
    """What a base branch has measured, for one run to be compared with."""

    def __init__(self, home: Home, run: RunView, ref: str) -> None:
        self._found = defaultdict[tuple[str, str], dict[Leg, list[Recorded]]](dict)
        event = run.record.event
        for earlier in measured_runs(home):
            is_other = earlier.id != run.folder.id and earlier.repository == event.repository
            for figure in earlier.figures if is_other and earlier.stands_for(ref) else ():
                if figure.has_passed:
                    legs = self._found[figure.recorded.series, figure.recorded.unit]
                    legs.setdefault(figure.leg, []).append(figure.recorded)
        self._is_on_base = describe(run).stands_for(ref)
        self._legs = [leg_of(run, job) for job in run.jobs if job.status != "skipped"]

    def of(self, leg: Leg, series: str, unit: str) -> list[Recorded]:
        """The figures to compare one with, newest first."""
        legs = self._found[series, unit]
        return legs.get(leg if self._is_on_base else leg.counterpart(legs, self._legs), [])[:_RUNS]


class Verdict(Struct, frozen=True):
    level: Literal["", "warning", "error"]
    text: str


def compare(now: Estimate, series: str, floor: float, env: Mapping[str, str]) -> Verdict:
    """Judge what the running step of the job that `env` names has measured."""
    home, ref = Home.locate(), base_ref(env)
    branch = ref.removeprefix("refs/heads/")
    run = RunView.read(home.run(env["ROOST_RUN_ID"]))
    if not (job := run.by_key.get(env.get("ROOST_JOB_KEY", ""))):
        return Verdict("warning", "Nothing to compare with: ROOST_JOB_KEY names no job of this run")
    ended = {step.number for step in job.steps if step.ended}
    earlier = [figure.recorded for figure in figures_of(run, job) if figure.step in ended]
    leg = leg_of(run, job, sum((e.series, e.unit) == (series, now.unit) for e in earlier))
    if not (history := Baselines(home, run, ref).of(leg, series, now.unit)):
        return Verdict("warning", f'Nothing to compare with: {branch} has not measured "{series}"')
    return weigh(now, history, floor, branch)


def weigh(now: Estimate, history: Sequence[Recorded], floor: float, branch: str) -> Verdict:
    """Judge a throughput. Too slow means below the floor by more than noise can explain."""
    usual = median(earlier.value for earlier in history)
    # Runs differ by more than the iterations of one run do, but it takes a few runs to see that.
    between = _DEVIATIONS_95 * median(abs(earlier.value - usual) for earlier in history)
    within = median(earlier.margin or 0 for earlier in history) / math.sqrt(len(history))
    noise = max(between if len(history) > 2 else 0, math.hypot(now.margin or 0, within))
    share = f"{now.value / usual:.1%}" if usual else "more than all"
    text = (
        f"{show_number(now.value)} {now.unit} is {share} of {branch}'s {show_number(usual)} "
        f"(median of {count_of(len(history), 'run')}; noise ± {show_number(noise)})"
    )
    if now.value + noise < floor * usual:
        return Verdict("error", f"Training got slower: {text}, below {100 * floor:g}%")
    if now.value < floor * usual:
        return Verdict("warning", f"{text}: below {100 * floor:g}%, but noise can explain it")
    return Verdict("", text)


def base_ref(env: Mapping[str, str]) -> str:
    """The ref to compare with: a pull request's base, the default branch, or the run's own."""
    branch = env.get("GITHUB_BASE_REF")
    if not branch:
        with suppress(OSError, ValueError, LookupError, TypeError):
            payload = json.loads(Path(env["GITHUB_EVENT_PATH"]).read_bytes())
            branch = payload["repository"]["default_branch"]
    return f"refs/heads/{branch}" if branch else env.get("GITHUB_REF", "")
