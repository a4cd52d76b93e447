"""What cannot run without a GPU or an engine that runs as root, checked by its arguments."""

import json

import pytest
from msgspec.structs import replace

from roost.executors.container import cdi
from roost.executors.container.apptainer import Apptainer
from roost.executors.container.base import Container, Gpu, Mount, Network, Option, Port
from roost.executors.container.docker import Docker
from roost.executors.container.inspection import read_health, read_ports
from roost.executors.container.podman import Podman
from roost.executors.container.runtimes import available_runtimes
from roost.worker.containers import gpus, layout
from roost.worker.runtime import amd_gpus
from tests.project import write

DOCKER, PODMAN = Docker("docker", {}, "28", rootless=False), Podman("podman", {}, "5", True)


def container(**fields):
    return Container(group="roost-1", role="job", image="app", folder="/", **fields)


def devices_of(engine, given):
    return [word for word in engine.launch(given).argv if word.startswith(("--device", "--gpus"))]


def test_a_container_is_given_the_jobs_gpus_and_no_others():
    two = container(gpus=(Gpu("GPU-a"), Gpu("GPU-b")))
    assert devices_of(DOCKER, two) == ['--gpus="device=GPU-a,GPU-b"']
    assert devices_of(PODMAN, two) == [f"--device=nvidia.com/gpu=GPU-{x}" for x in "ab"]
    for engine in (DOCKER, PODMAN):
        assert "--env=NVIDIA_VISIBLE_DEVICES=void" in engine.launch(container()).argv
        assert engine.launch(two).secret_data == b"CUDA_VISIBLE_DEVICES=0,1\n"
        with_every_device = replace(two, options=(Option("privileged"),))
        assert engine.gpu_variables(with_every_device) == {"CUDA_VISIBLE_DEVICES": "GPU-a,GPU-b"}


def test_podman_takes_the_nodes_number_for_a_uuid_that_the_cdi_spec_lacks(monkeypatch, tmp_path):
    monkeypatch.setattr(cdi, "_FOLDERS", [tmp_path])
    write(tmp_path / "nvidia.yaml", "kind: nvidia.com/gpu\ndevices: [{name: '5'}, {name: GPU-a}]")
    two = container(gpus=(Gpu("GPU-a", "2"), Gpu("GPU-b", "5")))
    assert devices_of(PODMAN, two) == [f"--device=nvidia.com/gpu={x}" for x in ("GPU-a", 5)]


@pytest.mark.parametrize(
    ("visible", "of_slurm", "uuids", "given"),
    [
        ("2,5", "", None, [Gpu("2", "2"), Gpu("5", "5")]),
        ("0", "3", None, [Gpu("3", "3")]),
        ("0", "3", ("GPU-a",), [Gpu("GPU-a", "3")]),
        ("1", "2,3", ("GPU-b",), [Gpu("GPU-b")]),
        ("MIG-ab", "3", ("MIG-ab",), [Gpu("MIG-ab")]),
        ("", "", None, []),
    ],
)
def test_a_runtime_is_told_the_gpus_as_the_node_knows_them(
    monkeypatch, visible, of_slurm, uuids, given
):
    monkeypatch.setattr(layout, "has_gpu_driver", lambda: True)
    monkeypatch.setattr(amd_gpus, "has_driver", lambda: False)
    monkeypatch.setattr(gpus, "uuids_of", lambda _: uuids)
    runner_env = {"CUDA_VISIBLE_DEVICES": visible, "SLURM_JOB_GPUS": of_slurm}
    assert gpus.with_gpus(container(), runner_env, pytest.fail).gpus == tuple(given)


@pytest.mark.parametrize(
    ("reachable", "visible", "of_slurm", "given"),
    [
        ("abcd", "1,3", "1,3", "bd"),
        ("bd", "0,1", "1,3", "bd"),  # in a cgroup
        ("bd", "1", "1,3", "d"),  # as a runner's setup may pick
        ("abcd", "GPU-c", "2", "c"),
        ("abcd", "", "", ""),
    ],
)
def test_a_container_under_slurm_gets_no_amd_gpu_but_the_jobs(
    monkeypatch, reachable, visible, of_slurm, given
):
    found = [amd_gpus.AmdGpu(f"/dev/dri/{x}", f"GPU-{x}") for x in reachable]
    monkeypatch.setattr(amd_gpus, "has_driver", lambda: True)
    monkeypatch.setattr(amd_gpus, "reachable", lambda: found)
    runner_env = {"ROCR_VISIBLE_DEVICES": visible, "SLURM_JOB_GPUS": of_slurm, "SLURM_JOB_ID": "1"}
    asking = container(options=(Option("device", "/dev/dri"),), mounts=(Mount("/dev/dri", "/d"),))
    made = gpus.with_gpus(asking, runner_env, lambda _: None)
    assert made.amd_devices[1:] == [f"/dev/dri/{x}" for x in given]
    assert made.options == made.mounts == ()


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
        "enroot": "not installed",
    }
