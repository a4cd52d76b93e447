"""The Throughput page, in a browser, and the order of its points."""

import pytest
from playwright.sync_api import expect

from roost.server.readers.throughput import (
    MAX_EDITED_POINTS,
    MAX_POINTS,
    ThroughputFilter,
    throughput,
)
from roost.store.home import Home
from roost.training.measure.code import Code
from roost.training.measure.figures import Figure, Leg, MeasuredRun, Recorded
from tests.project import Project
from tests.server.clipping import cut_off
from tests.server.served import MARKUP, Served

BENCH = """
    on: push
    jobs:
      bench:
        runs-on: ubuntu-latest
        strategy: {matrix: {gpus: [1, 8]}}
        env: {NAME: "${{ toJSON(vars.NAME) }}"}
        steps:
          - run: |
              rate=$(( ${{ matrix.gpus }} * ${{ vars.RATE }} ))
              echo "::roost-record kind=throughput::{\\"value\\": $rate, \\"unit\\": \\"x/s\\", \\"series\\": $NAME}"
"""
NAME = MARKUP + "_long" * 30


def measure(project, rate, *more):
    return project.run("--var", f"RATE={rate}", "--var", f"NAME={NAME}", *more)["id"]


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    """Five commits of one second. The third is slow and was rerun, and the first came last."""
    project = Project(tmp_path_factory.mktemp("throughput"))
    project.workflow(BENCH)
    runs = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GIT_COMMITTER_DATE", "2026-01-01T00:00:00Z")
        first = project.commit("Commit 100")
        for rate in (101, 50, 102, 103):
            project.commit(f"Commit {rate} {NAME}")
            runs.append(measure(project, rate))
    project.roost("rerun", runs[1])
    project.git("checkout", "-q", first)
    measure(project, 100, "--ref", "main")
    project.git("checkout", "-q", "main")
    with Served(project) as served:
        yield served
    project.close()


def rates(chart):
    """Those of a chart's dots, from left to right."""
    dots = chart.locator(".dot").evaluate_all(
        "dots => dots.map(dot => [dot.getBoundingClientRect().x, parseFloat(dot.textContent)])"
    )
    return [rate for _, rate in sorted(dots)]


def test_each_leg_has_its_commits_in_the_order_of_their_history(measured, page, visit):
    visit(measured, "/throughput")
    one, eight = page.locator(".series").all()
    expect(eight.locator("header")).to_contain_text("ci.yml / bench (gpus: 8)")
    assert rates(one)[:5] == [100, 101, 50, 102, 103]
    assert rates(eight)[:5] == [800, 808, 400, 816, 824]
    assert not page.locator(".injected").count()


def test_edits_appear_on_the_open_page_as_a_marked_point_in_no_baseline(measured, page, visit):
    visit(measured, "/throughput")
    chart, project = page.locator(".series").first, measured.project
    chart.locator("summary").click()
    project.write("edit.py", "")
    for rate in (900, 202):
        measure(project, rate)
    expect(chart.locator(".latest strong")).to_have_text("202.0")
    assert rates(chart) == [100, 101, 50, 102, 103, 900, 202]
    assert [chart.locator(f".dot.{kind}").count() for kind in ("base", "edited")] == [5, 2]
    expect(chart.locator(".latest")).to_contain_text("uncommitted edits, +100.0%")
    head = project.git("rev-parse", "--short=7", "HEAD")
    expect(chart.get_by_role("row").nth(1)).to_contain_text(f"{head} uncommitted edits")


def test_a_phone_shows_the_newest_commit_and_cuts_nothing_off(measured, page, visit):
    page.set_viewport_size({"width": 375, "height": 800})
    visit(measured, "/throughput")
    chart = page.locator(".series").first
    chart.locator("summary").click()
    assert cut_off(page) == []
    expect(chart.locator(".dot circle").last).to_be_in_viewport(ratio=1)
    expect(chart.locator(".commit").last).to_be_in_viewport(ratio=1)


def points_of(tmp_path, *runs, branch=""):
    """`runs` are a value, a commit and any other fields, oldest first. Git knows none of them."""
    usual = {"ref": "refs/heads/main", "branch": "main", "default_branch": "main"}
    made = [
        MeasuredRun(
            str(time),
            (Figure(Recorded(value, "x/s", "net"), Leg("ci.yml", "a", ""), "a", 1, time, True),),
            directory=str(tmp_path),
            code=code,
            **usual | dict(*more),
        )
        for time, (value, code, *more) in enumerate(runs)
    ]
    [series] = throughput(Home(tmp_path), made[::-1], ThroughputFilter(branch=branch))
    return [point.value for point in series.points], series.baseline


def test_without_git_a_commit_stays_where_it_was_first_measured(tmp_path):
    runs = (1, Code("a")), (2, Code("b")), (3, Code("a"))
    assert points_of(tmp_path, *runs) == ([3, 2], 3)


def test_a_forks_figure_replaces_none_of_the_base_though_it_has_its_ref(tmp_path):
    fork = {"is_off_ref": True, "branch": "patch"}
    runs = (1, Code("a")), (9, Code("a"), fork), (7, Code("b"), fork)
    assert points_of(tmp_path, *runs) == ([1, 9, 7], 1)
    assert points_of(tmp_path, *runs, branch="patch") == ([9, 7], 1)


def test_many_edits_push_no_commit_off_the_chart(tmp_path):
    edits = [(n, Code("a", True)) for n in range(2 * MAX_POINTS)]
    values, baseline = points_of(tmp_path, (500, Code("a")), *edits)
    assert (values, baseline) == ([500, *range(2 * MAX_POINTS)[-MAX_EDITED_POINTS:]], 500)
