"""What sbatch is asked for, given a runner, the user's SBATCH_ variables and the site's nodes."""

import pytest

from roost.planning.runners import Placement
from roost.slurm.accounts import Accounts
from roost.slurm.cluster import Cluster, Node
from roost.slurm.commands import SlurmError
from roost.slurm.options import sbatch_defaults, with_defaults
from roost.slurm.request import make_request, named_options


def placed(environ, has_timeout=False, **settings):
    runner = Placement("r", backend="slurm", **settings)
    return with_defaults(runner, sbatch_defaults(environ), has_timeout)


@pytest.mark.parametrize(
    ("environ", "settings", "expected"),
    [
        ({"SBATCH_RESERVATION": "r", "SBATCH_WCKEY": "w"}, {}, {"reservation": "r", "wckey": "w"}),
        ({"SBATCH_ACCOUNT": "mine"}, {"account": "lab"}, {"account": "lab"}),
        ({"SBATCH_ACCOUNT": "mine"}, {"sbatch": ("-Alab",)}, {"account": "lab"}),
        ({"SBATCH_RESERVATION": "r"}, {"sbatch": ("--reserv", "own")}, {"reservation": "own"}),
        ({"SBATCH_QOS": "", "SBATCH_EXCLUSIVE": ""}, {}, {"exclusive": ""}),
        ({"SBATCH_MEM_PER_CPU": "2G"}, {}, {"mem-per-cpu": "2G"}),
        ({"SBATCH_MEM_PER_CPU": "2G"}, {"memory": "1G"}, {"mem": "1G"}),
        ({"SBATCH_CPUS_PER_GPU": "2"}, {"gpus": 1}, {"gres": "gpu:1", "cpus-per-gpu": "2"}),
        ({"SBATCH_CPUS_PER_GPU": "2"}, {}, {}),
        ({"SBATCH_GRES": "gpu:8", "SBATCH_JOB_NAME": "x", "SBATCH_WAIT": "1"}, {}, {}),
        ({"SLURM_JOB_ID": "9", "SBATCH_EXCLUSIVE": "", "SBATCH_QOS": "q"}, {}, {"qos": "q"}),
    ],
    ids=str,
)
def test_a_variable_applies_only_where_the_runner_is_silent(environ, settings, expected):
    assert named_options(placed(environ, **settings)) == ({"nodes": "1"} | expected, [])


@pytest.mark.parametrize(
    ("time", "minutes"),
    [("90", 90), ("5:30", 6), ("2:00:00", 120), ("1-2", 1560), ("0-1:30", 90), ("infinite", None)],
)
def test_the_time_limit_caps_a_job_that_names_no_timeout(time, minutes):
    environ = {"SBATCH_TIMELIMIT": time}
    assert placed(environ).max_minutes == minutes
    assert placed(environ, has_timeout=True).max_minutes is None


def arguments(**settings):
    """Those for sbatch, at a site with a small node and a large one that has hyperthreads."""
    cluster = Cluster()
    cluster.settings, cluster.partitions, cluster.accounts = {"ClusterName": "here"}, [], Accounts()
    cluster.nodes = [Node("small", (), 4, 6000, {"": 2}), Node("big", (), 16, 16000, {"a": 2}, 2)]
    request = make_request(placed({}, **settings), 5, cluster)
    return {*request.arguments, *request.others} - {"--nodes=1", "--time=5", "--gres=gpu:1"}


@pytest.mark.parametrize(
    ("sbatch", "expected"),
    [
        (("--wait", "--array=1-3"), set()),
        (("-Mhere",), {"--clusters=here"}),
        (("--constraint=", "--exclusive"), {"--constraint=", "--exclusive"}),
        (("--gpus-per-task=1", "--mem-per-gpu=1G"), {"--gpus-per-task=1", "--mem-per-gpu=1G"}),
    ],
)
def test_a_runners_arguments_keep_their_effect(sbatch, expected):
    assert arguments(sbatch=sbatch) == expected


@pytest.mark.parametrize("argument", ["-Mother", "--wrap=true", "--test-only"])
def test_an_option_that_would_lose_the_job_is_refused(argument):
    with pytest.raises(SlurmError, match="out of the runner's sbatch"):
        arguments(sbatch=(argument,))


@pytest.mark.parametrize(
    ("settings", "cpus", "memory"),
    [
        ({}, 2, "3000M"),
        ({"memory": "12G"}, 8, "12G"),
        ({"cpus": 12}, 12, "8000M"),
        ({"gpu_type": "a"}, 8, "8000M"),
        ({"gpu_type": "a", "sbatch": ("--hint=nomultithread",)}, 4, "8000M"),
        ({"gpu_type": "a", "sbatch": ("--threads-per-core=1",)}, 4, "8000M"),
    ],
    ids=str,
)
def test_the_share_is_of_the_smallest_node_that_could_run_the_job(settings, cpus, memory):
    assert arguments(gpus=1, **settings) >= {f"--cpus-per-task={cpus}", f"--mem={memory}"}
