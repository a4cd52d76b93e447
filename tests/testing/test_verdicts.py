"""Whose fault a failure is, in local runs."""

import json
import shutil
import sys

import pytest
from msgspec.structs import replace

from roost.store.home import Home
from roost.store.testing.verdicts import failed_tests
from roost.store.view import RunView
from tests.project import job
from tests.remote.conftest import account, far, laptop  # noqa: F401
from tests.testing.reports import WRITES_REPORT, report, verdicts


@pytest.fixture
def run(project):
    """Runs the workflow with those tests failing and passing, and returns the run."""
    project.workflow(WRITES_REPORT)
    project.commit()

    def run(failed="", passed="", *options):
        given = f"REPORT={report(failed, passed)}"
        return project.run("--env", given, *options, code=1 if failed else 0)

    return run


def judged(run):
    return verdicts(job(run))


def change(project, branch=""):
    if branch:
        project.git("checkout", "-qB", branch)
    project.write("code", branch + project.git("rev-parse", "HEAD"))
    return project.commit()


def test_a_failure_is_unknown_then_known_new_or_flaky(project, run):
    assert judged(run("k", "nf")) == {"k": "unknown"}
    change(project, "topic")
    first = run("knf")
    assert list(judged(first).items()) == [("n", "new"), ("f", "new"), ("k", "known")]
    project.commit("The same tree")
    second = run("kn", "f")
    assert judged(second) == {"n": "new", "k": "known"} and second["status"] == "failure"
    shown = project.roost("show", first["id"]).stdout.splitlines()
    assert shown[1:4] == ["1 new failure (not failing on main)", "  ✗ suite::n", "      boom"]
    assert "1 flaky failure (passing and failing on the same code)" in shown
    assert shown[-1] == "3 tests failed: 1 new, 1 known, 1 flaky"


def test_only_a_whole_run_of_the_branchs_own_commit_speaks_for_the_base(project, run):
    run("k", "n")
    project.write("code", "an edit")
    assert judged(run("n", "k")) == {"n": "new"}  # Nor has it the commit's tree.
    change(project, "topic")
    run("n", "k", "--ref", "main")
    project.git("checkout", "-q", "--detach")
    change(project)
    run("n", "k")
    project.git("checkout", "-q", "main")
    run("n", "k", "--skip-step", "Lint")
    assert judged(project.run("--env=REPORT=<failure", code=1)) == {}  # It never came to its tests.
    change(project, "other")
    assert judged(run("kn", "", "-e", "pull_request")) == {"n": "new", "k": "known"}
    assert judged(run("kn", "", "--base", "topic")) == {"k": "unknown", "n": "unknown"}


def test_resumed_runs_and_skipped_steps_make_no_test_flaky(project):
    project.steps(f"""
        - {{name: Lint, run: ":"}}
        - run: |
            if [ -s "$TRACE" ]; then echo '{report("", "a")}' > r.xml; exit; fi
            echo '{report("a")}' > r.xml; echo ran > "$TRACE"; exit 1
    """)
    project.commit()
    first = project.run(code=1)["id"]
    project.roost("resume")
    project.run("--skip-step", "Lint")
    assert judged(project.show(first)) == {"a": "unknown"}
    project.roost("rerun", "--failed", first)
    assert judged(project.show(first)) == {"a": "flaky"}


def test_a_leg_is_known_by_its_values_and_not_its_place(project):
    def run(legs, failing):
        project.steps(
            f"""- run: |
                  [ ${{{{ matrix.n }}}} = {failing} ] && echo '{report("a")}' > r.xml ||
                  echo '{report("", "a")}' > r.xml""",
            f"strategy: {{matrix: {{n: {legs}}}}}",
        )
        project.commit()
        return {each["name"]: verdicts(each) for each in project.run()["jobs"]}

    assert run([1, 2], 2) == {"a (1)": {}, "a (2)": {"a": "unknown"}}
    project.git("checkout", "-qb", "topic")
    assert run([3, 2, 1], "${{ matrix.n }}") == {
        "a (3)": {"a": "unknown"},
        "a (2)": {"a": "known"},
        "a (1)": {"a": "new"},
    }


def test_a_log_that_names_no_pass_shows_a_flake_but_a_skip_does_not(project):
    project.write(
        "test_a.py",
        """
        import os, pytest
        def test_steady(): pass
        def test_luck():
            assert os.environ["LUCK"] == "good" or os.environ["LUCK"] == "skip" and pytest.skip()
        """,
    )
    project.steps(f"- uses: actions/checkout@v4\n- run: {sys.executable} -m pytest -q")
    project.commit()
    alone = "--env=PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"
    first = project.run(alone, "--env=LUCK=bad", code=1)["id"]
    project.run(alone, "--env=LUCK=skip")
    assert judged(project.show(first)) == {"test_a.py::test_luck": "unknown"}
    project.run(alone, "--env=LUCK=good")
    assert judged(project.show(first)) == {"test_a.py::test_luck": "flaky"}


def test_tests_lists_the_first_failing_commit_and_outlasts_pruning(project, run):
    assert "No test results yet" in project.roost("tests").stdout
    good, oldest = project.git("rev-parse", "HEAD"), run("", "kf")["id"]
    bad = change(project)
    broken = run("kf")
    assert judged(broken) == {"k": "new", "f": "new"}  # against the run before it
    change(project)
    assert judged(run("kf")) == {"k": "known", "f": "known"}
    newest = project.run("--env", f"REPORT={report('k', 'fs', seconds={'s': 9})}", code=1)["id"]
    project.roost("rerun", oldest)  # This does not make the base green.
    [listed] = json.loads(project.roost("tests", "--json", "--here").stdout)
    [known], [flaky] = listed["known"], listed["flakiest"]
    assert (known["id"], known["run"]) == ("suite::k", newest)
    assert (known["first_failing_commit"], known["last_good_commit"]) == (bad, good)
    assert (flaky["id"], flaky["flakes"], flaky["runs"]) == ("suite::f", 1, 5)
    assert (listed["slowest"][0]["id"], listed["slowest"][0]["seconds"]) == ("suite::s", 9)
    assert f"first failed in {bad[:12]}, after {good[:12]}" in project.roost("tests").stdout

    home = Home(project.roost_home)
    for run_id in set(home.run_ids()) - {broken["id"]}:
        shutil.rmtree(home.run(run_id).path)
    view = RunView.read(home.run(broken["id"]))
    assert {test.verdict for test in failed_tests(view, view.jobs)["ci/a"]} == {"unknown"}


def test_a_job_that_checks_out_other_code_says_nothing_of_its_branch(project):
    project.write("report.txt", report("a"))
    project.steps("""
        - {uses: actions/checkout@v4, with: {ref: "${{ vars.REF }}"}}
        - run: cp report.txt junit.xml
    """)
    project.commit()
    project.git("checkout", "-qb", "topic")
    project.write("report.txt", report("b", "a"))
    project.commit()
    project.git("checkout", "-q", "main")
    first = project.run()["id"]
    assert judged(project.run("--var=REF=topic")) == {"b": "new"}
    assert judged(project.show(first)) == {"a": "unknown"}
    project.git("checkout", "-q", "topic")
    assert judged(project.run()) == {"b": "new"}


def test_a_retry_within_the_job_shows_a_flake(project):
    project.steps(f"""
        - run: echo '{report("ab")}' > r.xml
        - run: echo '{report("b", "a")}' > r.xml
    """)
    assert judged(project.run()) == {"a": "flaky", "b": "unknown"}


def test_a_push_whose_webhook_came_late_is_not_the_bases_newest(project, run):
    old, new = project.git("rev-parse", "HEAD"), change(project)
    run("", "k")
    project.git("reset", "-q", "--hard", old)
    late = Home(project.roost_home).run(run("k")["id"])
    record = late.read_record()
    late.write_record(replace(record, options=replace(record.options, overtaken=True)))
    (project.roost_home / "catalogues/trials.jsonl").unlink()
    project.git("reset", "-q", "--hard", new)
    change(project, "topic")
    assert judged(run("k")) == {"k": "new"}


@pytest.mark.slow
def test_runs_on_another_machine_are_judged_and_listed_there(laptop):  # noqa: F811
    laptop.workflow(WRITES_REPORT)
    laptop.commit()
    laptop.run(f"--env=REPORT={report('k', 'n')}", code=1)
    change(laptop, "topic")
    assert judged(laptop.run(f"--env=REPORT={report('kn')}", code=1)) == {"n": "new", "k": "known"}
    [listed] = json.loads(laptop.roost("tests", "--here", "--json").stdout)
    assert [test["id"] for test in listed["known"]] == ["suite::k"]
