"""What is counted, on runs whose times are chosen."""

import os
import shutil
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost.accounting import wording
from roost.accounting.charges import AttemptCharge, JobCharges, RunCharges
from roost.accounting.ledger import all_charges, keeping_charges
from roost.accounting.period import Period
from roost.accounting.totals import add_up
from roost.errors import RoostError
from roost.processes import ProcessId
from roost.slurm.shape import allocated_gpus
from roost.store.home import Home
from roost.store.journal import ReviewAsked
from tests.accounting.stored import HOUR, T0, StoredRun, at


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


def total(home, *period):
    return add_up(all_charges(home), Period(*map(at, period))).total


def hours(home, *period):
    """GPU hours, and hours in the queue."""
    row = total(home, *period)
    return row.gpu_hours, row.queue_seconds / HOUR


def test_every_attempt_counts_on_all_its_nodes_with_its_own_wait(home):
    run = StoredRun(home).job().launch(0, gpus=4, nodes=2).claim(1).clear(3)
    run.launch(3.5, 2, gpus=4, nodes=2).wait(3.6).claim(5.5).clear(6).end(7)
    assert hours(home) == (8 * 2.5, 1 + 2)
    assert total(home).jobs == 1


def test_only_a_wait_for_resources_is_queue_time(home):
    run = StoredRun(home).job().wait(1, 'waiting for the concurrency group "2 GPUs"', gpus=0)
    run.note(ReviewAsked(run.key, "cluster", ("bob",), "waiting for bob", gpus=1, time=at(2)))
    run.wait(4).wait(5, "another reason").ran(6, 7).end(7)
    assert hours(home) == (1, 2)


def test_a_preparation_and_a_job_without_gpus_count_for_nothing(home):
    run = StoredRun(home).job("lint").wait(0, gpus=0).ran(1, 2, gpus=0).conclude(2)
    run.job().launch(0, 0, gpus=0).claim(1).clear(3).wait(3).ran(4, 5, gpus=2).end(5)
    assert (hours(home), total(home).jobs) == ((2, 1), 1)


def test_a_job_that_is_cancelled_in_a_queue_has_only_waited(home):
    StoredRun(home).job().wait(1).end(3, "cancelled")
    StoredRun(home).job().launch(1).end(5, "cancelled")
    StoredRun(home).job().ran(0, 1).wait(1).end(9, "cancelled")  # while it waits to be retried
    assert (hours(home), total(home).jobs) == ((1, 2 + 4 + 8), 3)


def test_a_killed_keeper_counts_until_its_last_sign_of_life(home):
    run = StoredRun(home).job().launch(0).claim(0)
    os.utime(run.attempt.events, (at(2), at(2)))
    assert hours(home) == (2, 0)
    run.end(50, "failure")
    assert hours(home) == (2, 0)


def test_an_interrupted_run_stops_waiting_when_its_coordinator_dies(home):
    StoredRun(home).job().wait(1).wait(3, "another reason")
    assert hours(home) == (0, 2)


def test_a_running_job_counts_until_now_and_is_not_cached(home):
    run = StoredRun(home).job().launch(0).claim(0, ProcessId.current())
    before = time.time()
    assert before <= T0 + HOUR * total(home).gpu_hours + 0.001 <= time.time() + 0.002
    run.clear(2).end(2)
    assert hours(home) == (2, 0)


def test_a_period_takes_its_part_of_a_job(home):
    StoredRun(home).job().wait(0).ran(2, 10, gpus=2).end(10)
    assert hours(home, 1, 5) == (6, 1)
    assert hours(home, 9, 20) == (2, 0)
    assert total(home, 10, 20).jobs == 0


def test_the_idle_share_is_of_the_measured_hours_alone(home):
    StoredRun(home).job().ran(0, 4).end(4)
    assert wording.idle(total(home)) == "not measured"
    StoredRun(home).job().ran(0, 1, busy=0, gpus=3).end(1)
    StoredRun(home).job().ran(0, 1, busy=100).end(1)
    assert wording.idle(total(home)) == "75% (50% measured)"


def test_a_hold_takes_gpu_hours_and_is_idle(home):
    run = StoredRun(home).job().ran(0, 1, busy=100, gpus=2).end(1, "failure")
    run.attempt.held_until.write_text(str(at(4)))
    row = total(home)
    assert (row.gpu_hours, row.held_gpu_hours, row.idle_share) == (8, 6, 0.75)


def test_rows_keep_repositories_apart_and_charge_a_rerun_to_who_asked_for_it(home):
    StoredRun(home, "team/app").job().ran(0, 1).end(1)
    StoredRun(home, "team/lib", again_by="bob").job().ran(0, 2).end(2)
    by = add_up(all_charges(home), Period()).by
    assert [(r.repository, r.workflow, r.job) for r in by["job"]] == [
        ("team/lib", "CI", "train"),
        ("team/app", "CI", "train"),
    ]
    assert [(row.person, row.gpu_hours) for row in by["person"]] == [("bob", 2), ("ada", 1)]
    assert add_up(all_charges(home), Period(), person="Ada").total.gpu_hours == 1


def test_an_earlier_release_is_counted_by_its_runner_and_its_reasons(home):
    run = StoredRun(home).job().wait(0, "waiting for 2 GPUs: run x has them", gpus=0)
    run.launch(1, gpus=2, nodes=3).claim(1, gpu_count=None).clear(2).end(2)
    assert hours(home) == (6, 1)


def test_the_stored_runs_of_the_first_format_are_counted(home):
    shutil.copytree(Path(__file__).parents[1] / "store/format-1-full/runs", home.runs)
    [requeued] = [job for run in all_charges(home) for job in run.jobs if job.name == "train"]
    assert [(attempt.gpus, attempt.busy) for attempt in requeued.attempts] == [(2, None)] * 2


def test_a_run_counts_once_however_far_its_prune_got(home):
    run = StoredRun(home).job().ran(0, 1).end(1)
    for _ in range(2):
        with keeping_charges(home, run.folder):
            assert hours(home) == (1, 0)
    shutil.rmtree(run.folder.path)
    shutil.rmtree(home.root / "catalogues")
    with home.usage_ledger.open("a") as ledger:
        ledger.write('{"id": "torn')
    assert hours(home) == (1, 0)


def test_a_ledger_that_cannot_be_written_is_tried_again_once_the_run_is_gone(home):
    run = StoredRun(home).job().ran(0, 1).end(1)
    home.usage_ledger.symlink_to("/dev/full")
    with keeping_charges(home, run.folder):
        shutil.rmtree(run.folder.path)
        home.usage_ledger.unlink()
    assert hours(home) == (1, 0)


def test_a_damaged_run_is_passed_over(home):
    StoredRun(home).job().ran(0, 1).end(1)
    (StoredRun(home).job().ran(0, 1).end(1).folder.path / "run.json").write_text("{")
    assert hours(home) == (1, 0)


@given(st.lists(st.lists(st.integers(0, 99), min_size=4, max_size=4)), st.integers(0, 99))
def test_two_periods_add_up_to_the_whole(spans, cut):
    jobs = [JobCharges("w", "j", (AttemptCharge(2, *sorted(times), 50),)) for times in spans]
    runs = [RunCharges("r", jobs=tuple(jobs))]
    rows = [add_up(runs, p).total for p in (Period(), Period(until=cut), Period(since=cut))]
    for field in ("gpu_hours", "held_gpu_hours", "queue_seconds"):
        whole, before, after = (getattr(row, field) for row in rows)
        assert before + after == pytest.approx(whole)


def test_a_period_includes_the_whole_of_the_month_or_day_that_ends_it():
    assert Period.parse("2026-02", "2026-02") == Period.parse("2026-02-01", "2026-02-28")
    assert Period.parse("", "2026-12").until == Period.parse("2027-01-01T00:00", "").since
    assert Period.parse("1970-01-02T01:00+01:00", "").since == 24 * HOUR
    assert Period.parse("2w", "").since == pytest.approx(time.time() - 14 * 24 * HOUR, abs=600)


@pytest.mark.parametrize(
    "since", ["soon", "2026", "2026-13", "2026-02-30", "-3d", "9999-12", "9" * 400 + "d", "1d"]
)
def test_a_period_that_makes_no_sense_is_refused(since):
    with pytest.raises(RoostError, match=r"write it like 12h|ends before it begins"):
        Period.parse(since, "2d")


@pytest.mark.parametrize(
    ("variables", "count"),
    [
        ({"JOB_NUM_NODES": "3", "GPUS_ON_NODE": "4"}, 12),
        ({"JOB_NUM_NODES": "2", "GPUS_ON_NODE": "2", "GPUS": "a100:3"}, 3),
        ({"JOB_NUM_NODES": "1", "GPUS_ON_NODE": "8", "GPUS": "1"}, 8),  # --exclusive
        ({"JOB_NUM_NODES": "2", "GPUS_PER_NODE": "a100:4"}, 8),  # the shell of salloc
        ({"JOB_NUM_NODES": "2"}, 2),
    ],
)
def test_a_slurm_job_is_charged_for_what_it_was_allocated(variables, count):
    assert allocated_gpus({f"SLURM_{name}": text for name, text in variables.items()}, 1) == count
