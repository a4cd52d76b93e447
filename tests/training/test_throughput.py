import pytest

from roost.training.measure.baseline import base_ref, weigh
from roost.training.measure.figures import Recorded
from roost.training.measure.throughput import Estimate, Meter, estimate, t_95
from tests.training.steps import LOOP


def test_the_interval_is_students():
    result = estimate([9, 10, 11, 14], "x/s")
    assert (result.value, result.margin) == (11, pytest.approx(3.437, abs=0.001))
    assert estimate([5], "x/s") == Estimate(5, None, "x/s")
    assert [t_95(n) for n in (11, 20, 60)] == pytest.approx([2.201, 2.086, 2.000], abs=0.01)


def test_the_cnn_benchmarks_total_is_not_counted_once_per_rank():
    meter = Meter("cnn-benchmark", 2)
    meter.read(0, ["10\timages/sec: 50.0 +/- 2.5 (jitter = 3.1)\t7.1", "total images/sec: 99.00"])
    meter.read(1, ["10\timages/sec: 51.0 +/- 9.9 (jitter = 3.1)\t7.2", "total images/sec: 101.00"])
    assert meter.result() == Estimate(100, pytest.approx(9.8), "images/s")


def test_throughput_becomes_a_record_outputs_and_a_summary(train):
    report = "[print(f'throughput: {n + 1000 * rank} tokens/s') for n in (90, 110)]; sys.exit()"
    step = train("--per-node", 2, "--series", "gpt", "script", LOOP, report)
    [record] = step.records
    assert (record["value"], record["unit"]) == (100, "tokens/s")
    assert record["series"] == f"gpt, 2 ranks on 1 node, {record['hardware']}"
    assert (step.outputs["throughput"], step.outputs["throughput-per-rank"]) == ("100", "50")
    assert "100.0 ± 127.1 tokens/s" in step.read("summary")


def test_scaling_efficiency_is_measured_and_drawn(train):
    report = """
folder = Path(os.environ["ROOST_CHECKPOINT_DIR"])
if rank == 0:
    (folder / "saved").touch(exist_ok=False)
print(f"throughput: {[0, 100, 180, 0, 200][ranks]} x/s")
sys.exit()
"""
    step = train("--scale", "4,1,2", "script", LOOP, report)
    assert [record["ranks"] for record in step.records] == [1, 2, 4]
    assert step.outputs["scaling-efficiency"] == "0.500"
    assert f"50%  {'█' * 15}{'░' * 15}" in step.read("summary")
    assert "90%" in step.shown


def test_a_gate_with_nothing_to_measure_fails(train):
    step = train("--fail-below", "95%", "script", LOOP, "sys.exit()", code=1)
    assert "reported no throughput" in step.commands("error")[0]


@pytest.mark.parametrize(
    ("value", "margin", "history", "level"),
    [
        (96, 0, [100, 100, 100], ""),
        (94, 0, [100, 100, 100], "error"),
        (94, 2, [100, 100, 100], "warning"),
        (90, 0, [100, 92, 108, 95, 104], "warning"),
        (70, 0, [100, 92, 108, 95, 104], "error"),
        (90, 0, [100, 100, 101, 99, 20], "error"),  # One bad run does not open the gate,
        (99, 0, [100, 100, 101, 99, 500], ""),  # nor one lucky run shut it.
        (80, None, [100], "error"),
    ],
)
def test_only_a_slowdown_beyond_the_noise_fails(value, margin, history, level):
    earlier = [Recorded(rate, "x/s", "series") for rate in history]
    assert weigh(Estimate(value, margin, "x/s"), earlier, 0.95, "main").level == level


def test_the_base_is_the_pull_requests_or_else_the_default_branch(tmp_path):
    (event := tmp_path / "event").write_text('{"repository": {"default_branch": "trunk"}}')
    env = {"GITHUB_REF": "refs/heads/mine", "GITHUB_EVENT_PATH": str(event)}
    assert base_ref(env | {"GITHUB_BASE_REF": "release"}) == "refs/heads/release"
    assert base_ref(env | {"GITHUB_BASE_REF": ""}) == "refs/heads/trunk"
    assert base_ref({"GITHUB_REF": "refs/heads/mine"}) == "refs/heads/mine"
