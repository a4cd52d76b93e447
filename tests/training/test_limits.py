import signal

import pytest

from roost.training.request.settings import parse_duration
from roost.training.supervisor.limits import Limits


def times(limits):
    return limits.warn_at, limits.term_at, limits.kill_at


def test_the_nearest_limit_counts():
    limits = Limits({"far": 5000, "near": 1000}, 60, has_post=False, now=0)
    assert (limits.cause, times(limits)) == ("near", (940, 985, 990))


def test_a_long_warning_goes_to_the_checkpoint_unless_post_needs_its_share():
    assert times(Limits({"limit": 5000}, 1200, has_post=False, now=0)) == (3800, 4985, 4990)
    assert times(Limits({"limit": 5000}, 1200, has_post=True, now=0)) == (3800, 4700, 4705)


def test_a_job_shorter_than_its_warning_trains_for_half_of_its_time():
    assert Limits({"limit": 140}, 60, has_post=False, now=100).warn_at == 120


def test_preemption_starts_the_same_countdown_once():
    limits = Limits({}, 60, has_post=False, now=0)
    limits.on_signal(signal.SIGTERM, 10)
    limits.on_signal(signal.SIGTERM, 30)
    assert times(limits) == (10, 55, 60)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("1h30m", 5400), ("1.5m", 90), ("2", 120), ("1-12:00:05", 129_605)],
)
def test_durations(text, seconds):
    assert parse_duration(text, bare_unit=60) == seconds
