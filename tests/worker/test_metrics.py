"""Lines such as `metric: val_loss=0.31`, from a step's output to `roost show`."""

import json

import pytest

from roost.store.json_lines import Appender
from roost.store.metrics import MetricsFile
from roost.store.run_folder import RunFolder
from roost.worker.output.masking import Masker
from roost.worker.output.metrics import MAX_LINE_BYTES, MAX_METRICS
from roost.worker.output.recorder import Recorder
from roost.worker.output.stream import OutputStream
from tests.project import GATE, job, wait_until


def reported(folder, output, secrets=()):
    """The metrics that a step's output leaves, and its log."""
    attempt = RunFolder(folder).attempt("ci/a", 1)
    attempt.path.mkdir(parents=True)
    appender = Appender(attempt.events)
    log = Recorder(attempt, appender, Masker(secrets)).start_step(1, "step", 1)
    stream, data = OutputStream(log, lambda line: False, {}, "/"), output.encode()
    for start in range(0, len(data), 7 + len(data) // 10):
        stream.feed(data[start : start + 7 + len(data) // 10])
    stream.close()
    log.end("success", "success")
    appender.close()
    return MetricsFile.of(attempt).read(), attempt.log(1).read_text()


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("metric: a=1\nmetric: b=2.5\nmetric: a=-3", {"a": -3, "b": 2.5}),
        ("metric: val/loss=3e-4 top-5=.5, é=1E+2;n = 7", {"val/loss": 3e-4, "top-5": 0.5, "é": 100, "n": 7}),
        ("metric: a=NaN b=-inf c=1e999\r\n", {"a": "nan", "b": "-inf", "c": "inf"}),
        ("\x1b[1mmetric\x1b[0m: a=\x1b[32m1\x1b[0m\n", {"a": 1}),
        (" 50%|██| 5/10\rmetric: a=1\n", {"a": 1}),
        ("\r 50%|██| 5/10 [00:01, loss=9]metric: a=1\n", {"a": 1}),
        ("2026-01-01 10:00:00 INFO metric: a=1\nINFO:root:Metric:b=2%\n", {"a": 1, "b": 2}),
        ("metric: a=tensor(0.5, device='cuda:0') b=np.float32(2.0)", {"a": 0.5, "b": 2}),
        (f"metric: a={10**30}", {"a": 1e30}),
        ("eval_metric: a=1\nthe metric: a=1\n+ echo metric: a=1\nmetric: accuracy\n", {}),
        ('    print("metric: a=1")\n  | metric: a=1\n', {}),
    ],
)  # fmt: skip
def test_metrics_are_read_as_programs_print_them(tmp_path, output, expected):
    metrics, log = reported(tmp_path, output)
    assert metrics == expected and "##[warning]" not in log


@pytest.mark.parametrize(
    ("pair", "complaint"),
    [
        ("a=1,234", '"a=1,234" is not NAME=NUMBER'),
        ("a=3s", '"a=3s" is not NAME=NUMBER'),
        ("a=" + "1" * 16_000 + "x", "is not NAME=NUMBER"),
        ("a" * 101 + "=1", "its name is longer than 100"),
        ("a=1 " * MAX_LINE_BYTES, "its line is longer than"),
    ],
    ids=range(5),
)
def test_what_cannot_be_kept_is_named_once(tmp_path, pair, complaint):
    metrics, log = reported(tmp_path, f"metric: {pair}\nmetric: b=2 c=x\n")
    assert metrics == {"b": 2} and complaint in log and log.count("##[warning]") == 1


def test_what_is_stored_does_not_grow_with_the_lines(tmp_path):
    lines = "".join(f"metric: step={n} loss_{n}=0.5\n" for n in range(5000))
    metrics, log = reported(tmp_path, lines)
    assert len(metrics) == MAX_METRICS and metrics["step"] == 4999
    assert "a job keeps 100 names" in log
    assert (tmp_path / "jobs/ci+a/1/events.jsonl").read_text().count("\n") == 3


def test_a_secret_is_no_metric_and_no_name(tmp_path):
    output = "metric: pin=918273 hunter2=1 hun\x1b[0mter2.b=2 c=0.9182735\n"
    assert reported(tmp_path, output, ["918273", "hunter2"])[0] == {"***": 1, "***.b": 2}


def test_a_matrix_is_a_table_while_it_runs_and_a_rerun_keeps_it(project):
    project.workflow(f"""
        on: push
        jobs:
          fit:
            runs-on: ubuntu-latest
            strategy: {{fail-fast: false, matrix: {{lr: [0.1, 0.25, 5]}}}}
            steps:
              - run: |
                  [ ${{{{ matrix.lr }}}} != 5 ] || exit 1
                  echo "metric: loss=9 try=$GITHUB_RUN_ATTEMPT"
                  echo "metric: loss=${{{{ matrix.lr }}}}" >&1
                  [ ${{{{ matrix.lr }}}} = 0.1 ] || {{ echo metric: loss=nan; exit 0; }}
                  {GATE}
          again:
            runs-on: ubuntu-latest
            steps:
              - run: '[ $GITHUB_RUN_ATTEMPT = 2 ] || {{ echo "metric: stale=1"; exit 1; }}'
    """)
    running = project.start("run", "--parallel", 4)
    wait_until(lambda: running.log.read_text().count("✗ failure") == 2)
    expected = [{"loss": 0.1, "try": 1}, {"loss": "nan", "try": 1}, {}]
    wait_until(lambda: [each["metrics"] for each in project.show()["jobs"][:3]] == expected)
    rows = [line.split() for line in project.roost("show", "last").stdout.splitlines()]
    start = rows.index(["job", "lr", "loss", "try"])
    assert rows[start + 1] == ["●", "fit", "(0.1)", "0.1", "0.1", "1"]
    assert rows[start + 3] == ["✗", "fit", "(5)", "5", "-", "-"]
    assert ["✗", "again", "1"] in rows
    project.release()
    assert running.wait(90) == 1
    first = project.show()["id"]
    project.roost("rerun", "--failed", first, code=1)
    project.roost("prune", first)
    assert [each["metrics"] for each in project.show()["jobs"]] == [*expected, {}]


def test_a_value_outlasts_a_requeue_until_it_is_reported_again(project):
    project.steps("""
        - run: |
            case $ROOST_JOB_ATTEMPT in
              1) echo "metric: a=1 b=1"; echo "::roost-requeue limit=2::again" ;;
              2) echo "metric: b=2"; echo "::roost-requeue limit=2::again" ;;
            esac
    """)
    result = job(project.run())
    assert (result["attempts"], result["metrics"]) == (3, {"a": 1, "b": 2})


def test_of_a_trainings_ranks_only_the_first_reports(project):
    source = """
        import os, sys
        rank = os.environ["RANK"]
        print("50%|##| 1/2 [00:01]", end="", file=sys.stderr, flush=True)
        print(f"metric: rank={rank} of_{rank}=1", flush=True)
        open(f"said-{rank}", "w").close()
        while not os.path.exists("said-0"): pass
        sys.exit(int(rank))
    """
    project.roost("train", "--per-node", 2, "script", project.write("train.py", source), code=1)
    shown = json.loads(project.roost("show", "last", "--json").stdout)
    assert shown["jobs"][0]["metrics"] == {"rank": 0, "of_0": 1}
