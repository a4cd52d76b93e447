"""Orders of events that real processes produce too rarely to test."""

import signal

from roost.training.supervisor import messages as m
from roost.training.supervisor.faults import in_order_of_blame
from roost.training.supervisor.limits import Limits
from roost.training.supervisor.watch import Watch


def watching(limits):
    watch = Watch(2, False, limits, None, now=0)
    for rank in range(2):
        watch.on_report(m.Started(rank, 0), 0)
    return watch


def test_a_killed_rank_is_blamed_though_its_peer_complains_sooner():
    watch = watching(Limits({}, 60, False, 0))
    watch.on_report(m.Leaving(0, failed=True, reason="RuntimeError: all-reduce failed"), 5.0)
    watch.on_report(m.Exited(1, -signal.SIGKILL), 5.2)
    assert [fault.rank for fault in in_order_of_blame(watch.faults)] == [1, 0]


def test_a_failure_just_ahead_of_a_preemption_notice_is_part_of_it():
    for heard, ending in ((5.1, "stopped"), (8, "failure")):
        watch = watching(limits := Limits({}, 60, False, 0))
        watch.on_report(m.Exited(1, 1), 5.0)
        limits.on_signal(signal.SIGTERM, heard)
        assert watch.conclude(9) == ending


def test_a_limit_with_no_warning_still_counts_as_a_stop():
    watch = watching(Limits({"limit": 10}, 0, False, 0))
    assert watch.is_over(10)
    assert watch.conclude(10) == "stopped"


def test_ranks_that_finish_before_the_warning_succeed_though_they_could_handle_it():
    watch = watching(Limits({"limit": 100}, 60, False, 0))
    for rank in range(2):
        watch.on_report(m.Leaving(rank, handles_warning=True), 39)
        watch.on_report(m.Exited(rank, 0), 39.9)
    assert watch.conclude(40.1) == "success"


def test_output_from_any_rank_holds_off_the_hang_timeout():
    watch = Watch(2, False, Limits({}, 60, False, 0), hang_timeout=10, now=0)
    watch.on_report(m.Output(1, "."), 9)
    assert watch.orders(18) == []
    assert watch.orders(19) == [m.DumpStacks()]
