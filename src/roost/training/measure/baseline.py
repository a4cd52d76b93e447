"""Compares a throughput with what the base branch has measured on the same hardware."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Literal

import msgspec
from msgspec import Struct

from roost.planning.runners import count_of
from roost.training.measure.throughput import Estimate, show_number

_RUNS = 10
# Turns a median absolute deviation into half of the range that holds 95% of normal noise.
_DEVIATIONS_95 = 1.4826 * 1.96


class Earlier(Struct, frozen=True):
    value: float
    unit: str
    series: str
    margin: float | None = None


class Verdict(Struct, frozen=True):
    level: Literal["", "warning", "error"]
    text: str


def compare(now: Estimate, series: str, floor: float, env: Mapping[str, str]) -> Verdict:
    ref = base_ref(env)
    alike = (e for e in _history(env, ref) if (e.series, e.unit) == (series, now.unit))
    branch = ref.removeprefix("refs/heads/")
    if not (history := list(islice(alike, _RUNS))):
        return Verdict("warning", f'Nothing to compare with: {branch} has not measured "{series}"')
    return weigh(now, history, floor, branch)


def weigh(now: Estimate, history: Sequence[Earlier], floor: float, branch: str) -> Verdict:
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


def _history(env: Mapping[str, str], ref: str) -> Iterable[Earlier]:
    from roost.store.history import records
    from roost.store.home import Home

    for record in records(Home.locate(), env.get("GITHUB_REPOSITORY", ""), "throughput"):
        # A pull_request_target run has the base's ref, but may have measured the head's code.
        is_base = record.ref == ref and not record.event.startswith("pull_request")
        if is_base and record.job_status == "success" and record.run_id != env.get("ROOST_RUN_ID"):
            with suppress(msgspec.ValidationError):
                yield msgspec.convert(record.data, Earlier)
