"""Which ranks run where, and on which GPUs."""

import json
import os
import shlex
import shutil

import pytest

from roost.errors import RoostError
from roost.slurm.shape import read_shape
from roost.training.request.magpie import settings_from
from roost.training.request.rank_counts import read_counts
from roost.training.request.settings import Program, Settings
from roost.training.supervisor.placement import Given, place_ranks
from tests.training.steps import horovod_python, launcher_options

SHOW = "import json, os; print(json.dumps(dict(os.environ)))"
# Horovod's local rank comes from this split.
SHOW_MPI = """
import json, os
from mpi4py import MPI
node = MPI.COMM_WORLD.Split_type(MPI.COMM_TYPE_SHARED)
places = {"size": MPI.COMM_WORLD.size, "rank": MPI.COMM_WORLD.rank, "local": node.rank}
print(json.dumps(dict(os.environ) | places))
"""


def settings_with(options="", **fields):
    return Settings(Program("script", (), ""), mpirun_options=tuple(shlex.split(options)), **fields)


def placed(gpus, slurm="", options="", **fields):
    """The ranks on each node. `slurm` has the job's variables, without their prefix."""
    env = dict(f"SLURM_{pair}".split("=", 1) for pair in slurm.split())
    settings, shape = settings_with(options, **fields), read_shape(env, len(gpus), len(gpus))
    layouts = place_ranks(settings, read_counts(settings), Given(gpus, shape))
    return [layout.counts for layout in layouts]


def seen_by_ranks(step, count):
    ranks = [json.loads(step.rank_log(rank).splitlines()[-1]) for rank in range(count)]
    assert {rank["WORLD_SIZE"] for rank in ranks} == {str(count)}
    return ranks


def gpu_of(rank):
    return rank["SLURMD_NODENAME"], rank["CUDA_VISIBLE_DEVICES"].split(",")[int(rank["LOCAL_RANK"])]


def assert_described_by_node(ranks):
    nodes = [rank["SLURMD_NODENAME"] for rank in ranks]
    order = list(dict.fromkeys(nodes))
    for number, (rank, node) in enumerate(zip(ranks, nodes, strict=True)):
        expected = {
            "RANK SLURM_PROCID": number,
            "LOCAL_RANK SLURM_LOCALID": nodes[:number].count(node),
            "LOCAL_WORLD_SIZE SLURM_NTASKS_PER_NODE": nodes.count(node),
            "GROUP_RANK NODE_RANK SLURM_NODEID": order.index(node),
            "GROUP_WORLD_SIZE SLURM_NNODES": len(order),
            "SLURM_NTASKS": len(ranks),
        }
        wanted = {name: str(value) for names, value in expected.items() for name in names.split()}
        assert {name: rank[name] for name in wanted} == wanted


@pytest.mark.parametrize(
    ("gpus", "slurm", "counts"),
    [
        ((8, 8), "NTASKS=2 TASKS_PER_NODE=1(x2) GPUS_PER_TASK=a100:8", (8, 8)),
        ((4, 2), "NTASKS=3 TASKS_PER_NODE=2,1 TRES_PER_TASK=cpu=4,gres/gpu=2", (4, 2)),
        ((1, 2), "NTASKS=3 TASKS_PER_NODE=2,1 GPUS=3", (1, 2)),
        ((4, 4), "NTASKS=4 TASKS_PER_NODE=2(x2)", (2, 2)),
        ((2,), "NTASKS=16 TASKS_PER_NODE=16", (2,)),  # as people ask for CPUs
        ((2,), "NTASKS=4 TASKS_PER_NODE=4 GPUS=2 NTASKS_PER_GPU=2", (4,)),
        ((8, 8), "TASKS_PER_NODE=64(x2) GPUS=a100:2,v100:1", (2, 1)),  # with --exclusive
        ((8, 8), "NTASKS=4 TASKS_PER_NODE=3,1 GPUS_PER_TASK=1", (3, 1)),  # likewise
        ((0, 2), "TASKS_PER_NODE=4(x2)", (0, 2)),
        ((0, 0), "TASKS_PER_NODE=4(x2)", (1, 1)),
        ((0, 0), "NTASKS=5 TASKS_PER_NODE=4,1", (4, 1)),
        ((0, 0), "NTASKS=1 TASKS_PER_NODE=1 NTASKS_PER_NODE=3", (3, 3)),  # within a step
    ],
)
def test_by_default_each_gpu_or_else_each_task_has_a_rank(gpus, slurm, counts):
    assert placed(gpus, slurm) == [counts]


@pytest.mark.parametrize(
    ("room", "counts"),
    [
        ((1, 2), [(0, 1), (0, 2), (1, 2)]),
        ((2, 0, 1, 1), [(1, 0, 0, 0), (2, 0, 0, 0), (1, 0, 1, 1)]),
    ],
)
def test_scaling_takes_the_fewest_of_uneven_nodes(room, counts):
    assert placed(room, scale=(1, 2, 3)) == counts
    with pytest.raises(RoostError, match=f"room for {sum(room)} ranks, not 5"):
        placed(room, scale=(5,))


@pytest.mark.parametrize(
    ("options", "counts"),
    [
        *((f"{name} 3", (2, 1)) for name in ("-n", "--n", "-np", "--np", "-c", "--ntasks")),
        *((f"{name} 3", (3, 3)) for name in ("-N", "-npernode", "--npernode", "-ppn", "-perhost")),
        *((text, (3, 3)) for text in ("--map-by ppr:3:node", "--map-by=ppr:3:NODE:PE=2")),
        *((text, (1, 1)) for text in ("-pernode", "--ppr 1:node", "-np 2 -map-by node")),
        ("--np=2", (2, 0)),
        ("-np 7", (4, 3)),
        ("-np 4 -npernode 3", (3, 1)),
        ("-np 5 -ppn 2", (3, 2)),
        ("-genv FLAGS -n -x -c -mca a -np -genv A=B -n 1", (1, 0)),
    ],
)
def test_a_launchers_options_set_the_numbers(options, counts):
    assert placed((0, 0), "NTASKS=4 TASKS_PER_NODE=2(x2)", options) == [counts]


def test_a_total_goes_to_free_gpus_before_any_is_shared():
    assert placed((1, 3), "TASKS_PER_NODE=1(x2)", "-np 4") == [(1, 3)]
    assert placed((2, 2), "TASKS_PER_NODE=64(x2)", "-np 4") == [(2, 2)]


def test_to_srun_c_is_cpus():
    counts = read_counts(settings_with("-c 4 -n3", launcher="srun"))
    assert (counts.total, counts.others) == (3, ("-c", "4"))


@pytest.mark.parametrize(
    ("options", "fields", "complaint"),
    [
        ("-np", {}, 'needs a number of ranks, not ""'),
        ("-np 0", {}, 'not "0"'),
        ("-npernode $N", {}, "-npernode in the launcher's options needs a number"),
        ("-np 5 -npernode 2", {}, "ask for 5 ranks, but 2 per node on 2 nodes make 4"),
        ("-np 3", {"per_node": 1}, "ask for 3 ranks"),
        ("-ppn 2", {"per_node": 1}, "--per-node is 1, but"),
        ("-np 2", {"scale": (1, 2)}, "--scale sets the number of ranks"),
    ],
)
def test_numbers_that_cannot_be_met_are_refused(options, fields, complaint):
    with pytest.raises(RoostError, match=complaint):
        placed((0, 0), "", options, **fields)


def test_magpies_options_win_over_its_tasks_per_node():
    env = {"TENSORFLOW_HOROVOD_SETUP": "yes", "MAGPIE_JOB_TYPE": "testall"}
    env["SLURM_NTASKS_PER_NODE"] = "1"
    assert settings_from(env).per_node == 1
    assert settings_from(env | {"MPIRUN_OPTIONS": "-np 4"}).per_node is None


@pytest.mark.parametrize("launcher", ["mpich", "openmpi", "openmpi5"])
def test_np_sets_the_ranks_on_one_machine(train, script, launcher):
    step = train(*launcher_options(launcher), "--mpirun-options=-np 3", "script", script(SHOW))
    ranks = seen_by_ranks(step, 3)
    assert [rank["LOCAL_RANK"] + rank["LOCAL_WORLD_SIZE"] for rank in ranks] == ["03", "13", "23"]


@pytest.mark.parametrize(
    ("launcher", "sbatch", "count"),
    [
        ("torch", "-N1 -n2 --gpus-per-task=1", 2),
        ("torch", "-N2 -n2 --gpus-per-task=2", 4),
        ("torch", "-N2 --gpus=3 --cpus-per-gpu=2", 3),
        ("torch", "-N2 --gpus=4 --ntasks-per-gpu=1", 4),
        ("torch", "-N1 --gpus-per-node=2 -n4 --gpu-bind=single:1", 2),
        ("openmpi", "-N2 --gpus=3", 3),
        ("openmpi", "-N2 -n3 --gpus-per-task=1", 3),
    ],
)
def test_each_gpu_has_a_rank_of_its_own(slurm, train, script, launcher, sbatch, count):
    step = train(*launcher_options(launcher), "script", script(SHOW), sbatch=sbatch.split())
    ranks = seen_by_ranks(step, count)
    assert len(set(map(gpu_of, ranks))) == count
    assert_described_by_node(ranks)
    assert not step.commands("warning")


@pytest.mark.parametrize("launcher", ["mpich", "srun"])
def test_mpi_agrees_on_the_ranks_of_uneven_nodes(slurm, train, script, launcher):
    sbatch = ["-N2", "-n3", "--gpus-per-task=1"]
    step = train(*launcher_options(launcher), "script", script(SHOW_MPI), sbatch=sbatch)
    ranks = seen_by_ranks(step, 3)
    assert len(set(map(gpu_of, ranks))) == 3
    assert_described_by_node(ranks)
    assert [(r["size"], r["rank"], r["local"]) for r in ranks] == [
        (3, number, int(rank["LOCAL_RANK"])) for number, rank in enumerate(ranks)
    ]


@pytest.mark.parametrize(
    ("launcher", "options", "nodes"),
    [
        ("mpich", "-np 3", "112"),
        ("mpich", "-np 3 -ppn 1", "121"),
        ("mpich", "-npernode 2", "1122"),
        ("openmpi", "-np 3 -map-by node", "121"),
        ("openmpi", "-np 3 --map-by ppr:2:node", "112"),
        ("srun", "-np 3", "112"),
    ],
)
def test_a_launchers_numbers_hold_on_several_nodes(slurm, train, script, launcher, options, nodes):
    arguments = [*launcher_options(launcher), f"--mpirun-options={options}"]
    step = train(*arguments, "script", script(SHOW), sbatch=["-N2", "--nodelist=node1,node2"])
    ranks = seen_by_ranks(step, len(nodes))
    assert [rank["SLURMD_NODENAME"] for rank in ranks] == [f"node{number}" for number in nodes]
    assert_described_by_node(ranks)


def test_srun_never_starts_a_rank_that_has_no_gpu(slurm, start, script):
    """An older Slurm cannot be told to put more ranks on the second node than on the first."""
    options = ["--python", hiding_gpus(script, "node1", "0"), "--framework=mpi", "--launcher=srun"]
    sbatch = ["-N2", "--nodelist=node1,node2", "--gres=gpu:2"]
    step = start(*options, "script", script(SHOW_MPI), sbatch=sbatch)
    if step.wait():
        assert "srun put more ranks on this node than its 1; on uneven nodes, use" in step.shown
    else:
        assert len(set(map(gpu_of, seen_by_ranks(step, 3)))) == 3


def test_scaling_goes_up_to_all_gpus_of_uneven_nodes(slurm, train, script):
    options = ["--scale", "1,2,3", "script", script("print('throughput: 1 x/s')")]
    step = train(*options, sbatch=["-N2", "--gpus=3"])
    assert [(r["ranks"], r["nodes"]) for r in step.records] == [(1, 1), (2, 1), (3, 2)]


def test_ranks_that_are_to_share_a_gpu_see_only_that_one(slurm, train, script):
    step = train("script", script(SHOW), sbatch=["-N1", "--gpus=2", "--ntasks-per-gpu=2"])
    assert [rank["CUDA_VISIBLE_DEVICES"] for rank in seen_by_ranks(step, 4)] == [*"0011"]
    assert not step.commands("warning")


def test_more_ranks_than_gpus_bring_a_warning(slurm, train, script):
    sbatch = ["--nodelist=node1", "--gpus=1"]
    step = train("--per-node", 2, "script", script(SHOW), sbatch=sbatch)
    assert step.commands("warning") == [
        "Not every rank has a GPU of its own: node1 has 2 ranks for 1 GPU"
    ]


def hiding_gpus(script, node, left=""):
    """A Python that finds only the GPUs that are `left` on this node."""
    hide = f'[ "$SLURMD_NODENAME" != {node} ] || export CUDA_VISIBLE_DEVICES={left}'
    python = script(f'#!/bin/sh\n{hide}\nexec {horovod_python()} "$@"', "python")
    python.chmod(0o755)
    return python


@pytest.mark.parametrize("framework", ["torch", "mpi"])
def test_a_node_without_a_gpu_has_no_rank(slurm, train, script, framework):
    options = ["--python", hiding_gpus(script, "node1"), "--framework", framework]
    sbatch = ["-N2", "--nodelist=node1,node2", "--gres=gpu:2"]
    step = train(*options, "script", script(SHOW), sbatch=sbatch)
    ranks = seen_by_ranks(step, 2)
    assert list(map(gpu_of, ranks)) == [("node2", "0"), ("node2", "1")]
    assert_described_by_node(ranks)


def test_a_gpu_of_the_jobs_that_no_node_sees_fails_the_check(slurm, train, script):
    sbatch = ["-N2", "--nodelist=node1,node2", "--gpus=4"]
    options = ["--python", hiding_gpus(script, "node1")]
    step = train(*options, "script", script(SHOW), sbatch=sbatch, code=1)
    assert "the job has 4 GPUs and sees 0 on node1, 2 on node2" in step.shown


@pytest.mark.parametrize(
    ("launcher", "lost"), [("mpich", "scontrol"), ("srun", "scontrol squeue sinfo")]
)
def test_it_spans_nodes_that_have_no_scontrol(slurm, train, script, tmp_path, launcher, lost):
    (folder := tmp_path / "bin").mkdir()
    for program in os.scandir(os.path.dirname(shutil.which("srun"))):
        if program.name not in lost.split():
            (folder / program.name).symlink_to(program.path)
    arguments = [*launcher_options(launcher), "script", script(SHOW_MPI)]
    step = train(*arguments, env={"PATH": str(folder)}, sbatch=["-N2", "--gpus=3"])
    assert len(set(map(gpu_of, seen_by_ranks(step, 3)))) == 3


def test_a_runners_own_arguments_count_in_a_job_that_roost_submits(slurm, roost, script):
    runner = '[[runner]]\nname = "odd"\nbackend = "slurm"\nnodes = 2\n'
    config = script(f'{runner}sbatch = ["--ntasks=3", "--gpus-per-task=1"]', "roost.toml")
    roost("train", "--runner", "odd", "script", script(SHOW), env={"ROOST_CONFIG": str(config)})
    ranks = [json.loads(roost("logs", "last", "--rank", rank)) for rank in range(3)]
    assert len(set(map(gpu_of, ranks))) == 3
    assert_described_by_node(ranks)
