"""What cannot run without a GPU or an engine that runs as root, checked by its arguments."""

import json

import pytest

from roost.executors.container.apptainer import Apptainer
from roost.executors.container.base import Container, Gpu, Network, Option, Port
from roost.executors.container.docker import Docker
from roost.executors.container.inspection import read_health, read_ports
from roost.executors.container.podman import Podman
from roost.executors.container.runtimes import available_runtimes
from roost.worker.containers import layout
from roost.worker.containers.gpus import with_gpus

DOCKER, PODMAN = Docker("docker", {}, "28", rootless=False), Podman("podman", {}, "5", True)


def container(**fields):
    return Container(group="roost-1", role="job", image="app", folder="/", **fields)


def test_a_container_is_given_the_jobs_gpus_and_no_others():
    two = container(gpus=(Gpu("2"), Gpu("5")))
    assert '--gpus="device=2,5"' in DOCKER.launch(two).argv
    assert "--env=NVIDIA_VISIBLE_DEVICES=void" in DOCKER.launch(container()).argv
    devices = [word for word in PODMAN.launch(two).argv if word.startswith("--device")]
    assert devices == ["--device=nvidia.com/gpu=2", "--device=nvidia.com/gpu=5"]
    assert "--env=NVIDIA_VISIBLE_DEVICES=void" in PODMAN.launch(container()).argv
    assert (
        DOCKER.launch(two).secret_data
        == PODMAN.launch(two).secret_data
        == b"CUDA_VISIBLE_DEVICES=0,1\n"
    )


@pytest.mark.parametrize(
    ("runner_env", "devices"),
    [
        ({"CUDA_VISIBLE_DEVICES": "2,5"}, ("2", "5")),
        ({"CUDA_VISIBLE_DEVICES": "0", "SLURM_JOB_GPUS": "3"}, ("3",)),
        ({"CUDA_VISIBLE_DEVICES": "MIG-ab", "SLURM_JOB_GPUS": "3"}, ("MIG-ab",)),
        ({}, ()),
    ],
)
def test_a_runtime_is_told_the_gpus_as_the_node_counts_them(monkeypatch, runner_env, devices):
    monkeypatch.setattr(layout, "has_gpu_driver", lambda: True)
    assert with_gpus(container(), runner_env, pytest.fail).gpus == tuple(map(Gpu, devices))


def test_a_service_joins_the_bridge_by_name_and_publishes_on_loopback():
    ports = (Port(5432), Port(80, 8080, "0.0.0.0"))
    service = container(network=Network("bridge", "roost-1"), alias="db", ports=ports)
    assert {
        "--network=roost-1",
        "--network-alias=db",
        "--publish=127.0.0.1::5432/tcp",
        "--publish=0.0.0.0:8080:80/tcp",
    } <= {*DOCKER.launch(service).argv}


def test_dockers_answers_give_ports_and_health_checks():
    ports = {"5432/tcp": [{"HostIp": "127.0.0.1", "HostPort": "49153"}], "80/tcp": None}
    inspected = {"State": {"Running": True}, "NetworkSettings": {"Ports": ports}}
    assert read_ports(json.dumps([inspected])) == {5432: 49153}
    image = {"Config": {"Healthcheck": {"Test": ["CMD-SHELL", "a || b"], "Interval": 2 * 10**9}}}
    health = read_health(json.dumps([image]))
    assert (health.command, health.interval, health.retries) == (("/bin/sh", "-c", "a || b"), 2, 3)


def test_a_variable_never_steers_the_client():
    env = {"LD_PRELOAD": "a\nb", "KEY": "c\nd", "INPUT_TEXT": "e\nf", "PATH": "/own"}
    assert DOCKER.launch(container(env=env)).env == {"KEY": "c\nd", "INPUT_TEXT": "e\nf"}
    assert DOCKER.launch(container(env=env)).secret_data == b"PATH=/own\n"
    assert DOCKER.launch(container(env=env, confined=True)).env == {"INPUT_TEXT": "e\nf"}
    assert DOCKER.unhonoured(container(env=env)) == ["the variable LD_PRELOAD"]


def test_apptainer_names_the_options_that_it_drops():
    options = (Option("privileged"), Option("ipc", "host"), Option("user", "somebody"))
    unhonoured = Apptainer("apptainer", {}, "1.4").unhonoured(container(options=options))
    assert unhonoured == ["--privileged", "--user"]


def test_discovery_gives_a_reason_for_each_runtime_that_does_not_work(tmp_path):
    for name, script in {
        "podman": "echo 'no subuids' >&2; exit 1",
        "apptainer": "echo a 1.1.9",
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    assert {one.name: one.reason for one in available_runtimes({"PATH": str(tmp_path)})} == {
        "podman": "no subuids",
        "docker": "not installed",
        "apptainer": "it is version 1.1.9, and Roost needs 1.3 or later",
    }
