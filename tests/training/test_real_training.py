"""Real models on real frameworks: the examples that ship with Roost, and its benchmarks."""

import os
import re
import subprocess
import sys

import pytest

from tests.training.steps import EXAMPLES, horovod_python, wait_until

TINY = ["--model", "tiny", "--num-warmup-batches", 2, "--num-batches-per-iter", 2, "--num-iters", 3]


def final_weights(step, ranks=2):
    found = {re.findall(r"^weights (\w+)", step.rank_log(r), re.M)[-1] for r in range(ranks)}
    assert len(found) == 1, "the ranks' weights differ"
    return found.pop()


def assert_it_learnt(step):
    losses = [
        [float(loss) for loss in re.findall(r"loss (\d+\.\d+)", step.rank_log(rank))]
        for rank in range(2)
    ]
    assert losses[0] != losses[1], "equal weights prove nothing if the ranks saw the same data"
    assert all(own[-1] < own[0] / 2 for own in losses)


def test_horovod_preempted_on_two_nodes_and_resumed_ends_as_it_does_locally(
    start, train, slurm, tmp_path
):
    python = ["--python", horovod_python()]
    program = ["script", EXAMPLES / "train_horovod.py", "--steps", 41]
    local = train(*python, "--per-node", 2, *program)
    assert_it_learnt(local)

    options = [*python, "--checkpoint-dir", tmp_path / "kept", *program]
    stopped = start(*options, "--pause", 1, sbatch=["--nodes=2"])
    wait_until(lambda: "step 0 loss" in stopped.log, lambda: stopped.log)
    subprocess.run(["scancel", "--signal=TERM", stopped.job], check=True)
    assert stopped.wait() == 1
    stops = [re.findall(r"stopping at step (\d+)", stopped.rank_log(rank)) for rank in range(2)]
    assert stops[0] == stops[1] != []

    resumed = train(*options, sbatch=["--nodes=2"])
    assert "(1 per node on 2 nodes)" in resumed.shown
    assert f"resuming at step {stops[0][0]}" in resumed.rank_log(1)
    assert final_weights(resumed) == final_weights(local)


def test_the_rank_that_raised_is_blamed_and_not_the_peers_that_lost_it(train, script):
    source = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
try:
    dist.barrier()
    if dist.get_rank() == 1:
        raise ValueError("bad batch")
    dist.all_reduce(torch.ones(1))
finally:
    dist.destroy_process_group()
"""
    step = train("--python", horovod_python(), "--per-node", 2, "script", script(source), code=1)
    assert re.match("First failure: rank 1 .* ValueError: bad batch", step.commands("error")[0])


@pytest.mark.parametrize(
    ("options", "switch", "said"),
    [([], "--eager", "with Horovod on CPU"), (["--framework", "torch"], "--no-cuda", "over gloo")],
)
def test_the_synthetic_benchmark_reports_images_per_second(train, options, switch, said):
    options = ["--python", horovod_python(), "--per-node", 2, *options]
    step = train(*options, "synthetic-benchmark", *TINY, "--fp16-allreduce", switch)
    samples = [float(rate) for rate in re.findall(r"^throughput: (\S+)", step.shown, re.M)]
    [record] = step.records
    assert said in step.shown
    assert len(samples) == 3
    assert record["value"] == pytest.approx(sum(samples) / 3)
    assert re.search(r"Per rank: \S+ ± \S+ images/s\nTotal on 2 ranks: \S+ ± ", step.shown)


@pytest.mark.gpu
def test_the_synthetic_benchmark_trains_resnet50_over_nccl(train):
    probe = "import torch; print(torch.cuda.get_device_name())"
    gpu = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True)
    if gpu.returncode:
        pytest.skip("this Python has no PyTorch that sees a GPU")
    visible = {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0")}
    options = ["--python", sys.executable, "--framework", "torch", "--gpus", 1]
    step = train(*options, "synthetic-benchmark", "--fp16-allreduce", env=visible)
    print(step.shown)
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", step.shown)]
    assert f"DDP over nccl on {gpu.stdout.strip()}" in step.shown
    assert losses[-1] < losses[0]
    assert step.records[0]["hardware"] == gpu.stdout.strip()
    assert step.records[0]["value"] > 0
