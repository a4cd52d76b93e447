import pytest

from roost.planning.runners import NoRunnerError, OtherSystemError, Placer, Runner, RunnerRequest

SITE = (
    Runner("train", jobs=("train*",), backend="slurm", gpus=8, nodes=2),
    Runner("gpu", labels=("self-hosted",), container_gpus=True, gpus=1, max_gpus=4),
    Runner("cpu", labels=("self-hosted", "ubuntu-*")),
)


def place(*labels, runners=(), job="a", options="", **flags):
    request = RunnerRequest(labels, ".github/workflows/ci.yml", job, options)
    return Placer(runners, "linux", **flags).place(request)


@pytest.mark.parametrize(
    ("labels", "options", "gpus"),
    [
        (["ubuntu-latest"], "", 0),
        (["self-hosted", "GPU"], "", 1),
        (["self-hosted"], "--rm --gpus all", 1),
        (["self-hosted"], "--gpus=2", 2),
        (["self-hosted"], """--gpus '"device=0,2,3"'""", 3),
        (["self-hosted", "gpu", "gpus=4"], "--gpus all", 4),
    ],
)
def test_gpus_without_a_config(labels, options, gpus):
    assert place(*labels, options=options)[0].gpus == gpus


def test_labels_override_the_runner():
    runner, _ = place("self-hosted", "cpus=8", "mem=32gb", "gpu-type=a100", runners=SITE)
    assert (runner.name, runner.cpus, runner.memory, runner.gpu_type) == ("cpu", 8, "32G", "a100")


def test_jobs_with_the_same_labels_can_go_to_different_runners():
    assert place("self-hosted", runners=SITE)[0].name == "cpu"
    assert place("self-hosted", runners=SITE, options="--gpus all")[0].name == "gpu"
    assert place("self-hosted", runners=SITE, job="train-gpt")[0].name == "train"


@pytest.mark.parametrize(
    ("labels", "runners", "message"),
    [
        (["quantum"], (), "no runner has the labels quantum"),
        (["linux"], SITE, "no runner in roost.toml"),
        (["self-hosted", "mem=lots"], (), "mem=lots is not valid"),
        (["self-hosted", "nodes=2"], (), "takes a Slurm runner"),
        (["self-hosted", "gpus=8"], SITE[1:2], "8 GPUs; gpu allows 4"),
    ],
)
def test_a_job_that_nothing_serves_says_why(labels, runners, message):
    with pytest.raises(NoRunnerError, match=message):
        place(*labels, runners=runners, options="--gpus all" * (len(runners) == 1))


def test_windows_is_not_run_here():
    with pytest.raises(OtherSystemError, match="needs Windows"):
        place("self-hosted", "windows-2022")


def test_a_site_of_slurm_runners_keeps_jobs_off_the_login_node():
    with pytest.raises(NoRunnerError, match="no local runner"):
        place("x", runners=SITE[:1], job="train", backend="local")
