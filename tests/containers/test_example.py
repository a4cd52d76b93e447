"""The example's GPU workflow on GPU slots without hardware: here, and through real Slurm."""

import re
import shutil
from pathlib import Path

import pytest

from tests.containers.sandbox import only_on
from tests.project import statuses, write

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def on_slurm(slurm, boxed):
    boxed.env["SLURM_CONF"] = str(slurm)
    return boxed


def run_example(project, *arguments):
    shutil.copytree(EXAMPLES, project.root, dirs_exist_ok=True)
    write(project.folder / "scratch/examples-data/cifar-10", "")
    project.config(f"""
        [containers.images]
        "pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime" = "{project.site.image("python")}"
        [containers.mounts]
        "/data/scratch" = "{project.folder}/scratch"
        [gpus]
        devices = ["0", "1"]
        leases = "{project.folder}/leases"
    """)
    run = project.run("gpu-container.yml", *arguments)
    assert statuses(run) == {"Test ridge": "success", "Test spirals": "success"}
    logs = project.roost("logs", "last").output
    assert f"Containers run on {project.runtime}" in logs
    assert len(re.findall(r"GPUs: [01]\n", logs)) == logs.count("Datasets: cifar-10") == 2
    assert "cannot honour" not in logs
    assert "spirals" in project.roost("artifacts", "last").stdout
    assert project.site.leftovers() == []


def test_the_gpu_workflow_runs_here(docker):
    run_example(docker)


@only_on("podman", "apptainer", "enroot")
def test_the_gpu_workflow_runs_through_slurm(on_slurm):
    run_example(on_slurm, "--backend", "slurm")


@only_on("podman", "docker")
def test_a_node_with_its_own_store_and_no_registry_gets_the_prefetched_image(on_slurm):
    name = f"prefetched-{on_slurm.runtime}"
    image = on_slurm.site.image(name=name)
    client = "podman"
    if on_slurm.runtime == "docker":
        client = f"{on_slurm.site.folder}/bin/docker --host={on_slurm.env['DOCKER_HOST']}"
    forget = f'[ -z "$SLURM_JOB_ID" ] || {client} rmi --force {image}'
    on_slurm.config(f"[[runner]]\nname = 'gpu'\nbackend = 'slurm'\nsetup = '{forget}'")
    on_slurm.steps("- run: echo on $SLURMD_NODENAME", f"container: {image}")
    output = on_slurm.roost("run").output
    assert "on node" in output
    assert "Pulling" not in output
