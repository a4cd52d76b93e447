"""Which of a job's files count as its reports, and what becomes of bad ones."""

import sys

import pytest

from tests.containers.sandbox import container_site, podman  # noqa: F401
from tests.project import job
from tests.testing.reports import report, verdicts


def failed(run, name="a"):
    return set(verdicts(job(run, name)))


def test_reports_count_wherever_a_step_writes_them(project, tmp_path):
    project.write(".gitignore", "build")
    for name in "abcdefghij":
        project.write(f"made/{name}.txt", report(name))
    project.write(
        "inner/action.yml",
        "runs: {using: composite, steps: [{run: cp made/h.txt h.xml, shell: sh}, {run: rm h.xml, shell: sh}]}",
    )
    project.steps(f"""
        - uses: actions/checkout@v4
        - run: |
            mkdir -p build/deep/.hidden; cp made/a.txt "build/deep/.hidden/shard 1.xml"
            cp made/b.txt "$RUNNER_TEMP/b.xml"; cp made/c.txt ~/c.xml
        - run: cp made/d.txt "build/deep/.hidden/shard 1.xml"
        - run: rm -r build; cp made/e.txt results; true --junitxml=results
        - run: cp made/f.txt "$OUT"; true --junit-xml "$OUT"
          env: {{OUT: {tmp_path}/else where}}
        - run: cp made/g.txt $RUNNER_TEMP/g.junit; ln -s $RUNNER_TEMP/g.junit report.xml
        - uses: ./inner
        - {{id: slow, background: true, run: cp made/i.txt i.xml}}
    """)
    run = project.run()
    assert failed(run) == set("abcdefghi")
    assert job(run)["status"] == "success" and not job(run)["annotations"]


def test_reports_that_came_from_elsewhere_do_not_count(project):
    project.write("fixtures/junit.xml", report("c"))
    project.write("fixtures/broken-report.xml", "<testsuite>")
    project.write("rewritten.xml", report("c"))
    other = project.publish("other/project", {"junit.xml": report("g")})
    project.workflow(f"""
        on: push
        jobs:
          first:
            runs-on: ubuntu-latest
            steps:
              - run: mkdir out; echo '{report("a")}' > out/junit.xml; tar cf out/old.tar out/junit.xml
              - {{uses: actions/upload-artifact@v4, with: {{name: r, path: out}}}}
              - {{uses: actions/cache/save@v4, with: {{key: r, path: out}}}}
          a:
            needs: first
            runs-on: ubuntu-latest
            steps:
              - uses: actions/checkout@v4
              - {{uses: actions/cache/restore@v4, with: {{key: r, path: out}}}}
              - {{uses: actions/download-artifact@v4, with: {{name: r, path: got}}}}
              - run: |
                  test -e out/junit.xml; mv got/junit.xml moved.xml; tar xf got/old.tar -C got
                  git clone -q '{other}' clone
                  mkdir -p env/lib node_modules; touch env/pyvenv.cfg
                  cp fixtures/junit.xml env/lib; cp fixtures/junit.xml node_modules
                  echo '{report("n")}' > rewritten.xml; git status
    """)
    project.commit()
    run = project.run()
    assert (failed(run, "first"), failed(run)) == ({"a"}, {"n"})
    assert not job(run)["annotations"]


def test_bad_reports_get_a_warning_and_leave_the_rest(project, tmp_path):
    (tmp_path / "private.xml").write_text(report("p"))
    project.steps(f"""
        - run: |
            echo '{report("a", message="key hunter22 &")}' > good.xml
            echo '<testsuite><testcase' > cut.xml; : > junit-empty.xml
            mkfifo report.xml; ln -s '{tmp_path}/private.xml' results.xml; ln -s '{tmp_path}' folder
            echo '<svg' > picture.xml; echo '<coverage/>' > test-coverage.xml
    """)
    run = project.run("-s", "KEY=hunter22")
    assert job(run)["failed_tests"] == [
        {"id": "suite::a", "verdict": "unknown", "message": "key *** &"}
    ]
    assert {note["message"] for note in job(run)["annotations"]} == {
        "The test report cut.xml is ignored: line 1: unclosed token.",
        "The test report junit-empty.xml is ignored: line 1: no element found.",
        "The test report report.xml is ignored: it is not a regular file.",
        "The test report results.xml is ignored: its path has a symbolic link.",
    }


def test_the_log_stands_in_for_a_report_that_is_lost_or_anothers(project, tmp_path):
    project.write("sub/test_a.py", "def test_a(): assert 0\ndef test_b(): assert 0")
    project.write("other.txt", report("x"))
    project.steps(f"""
        - uses: actions/checkout@v4
        - run: |
            cd sub
            {sys.executable} -m pytest -k test_a --junitxml=r.xml || rm r.xml
            {sys.executable} -m pytest -k test_b --junitxml={tmp_path}/r.xml || cp ../other.txt {tmp_path}/r.xml
          env: {{PYTEST_DISABLE_PLUGIN_AUTOLOAD: 1}}
    """)
    assert failed(project.run()) == {"sub/test_a.py::test_a", "sub/test_a.py::test_b"}


def test_a_report_from_a_container_counts(podman):  # noqa: F811
    podman.steps(
        f"""
        - run: echo '{report("a")}' > r.xml; echo '{report("b")}' > $RUNNER_TEMP/b; true --junitxml=$RUNNER_TEMP/b
        - run: echo '{report("c")}' > /c.xml
        """,
        f"container: {podman.site.image()}",
    )
    assert failed(podman.run()) == {"a", "b"}


@pytest.mark.slow
def test_reports_from_a_slurm_node_and_its_preparation_count(slurm, project):
    project.config("""
        [[runner]]
        name = "node"
        backend = "slurm"
        labels = ["ubuntu-latest"]
        prepare-on = "login"
        prepare-until = "Install"
        [[runner]]
        name = "login"
        labels = []
    """)
    project.steps(f"""
        - name: Install
          run: echo '{report("a")}' > a.xml
        - run: test $SLURM_JOB_ID; echo '{report("b")}' > b.xml
    """)
    assert failed(project.run()) == {"a", "b"}
