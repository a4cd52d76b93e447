"""The real Docker client, against the Docker-compatible socket of the tests' own Podman."""

import subprocess

import pytest

from tests.containers.pieces import container
from tests.project import wait_until
from tests.real_parts import program


@pytest.fixture
def docker(podman):
    site, socket = podman.site, podman.shared / "engine.sock"
    if not (link := site.folder / "bin/docker").exists():
        link.symlink_to(program("docker", "docker"))
    site.hand_over(podman.folder)
    argv = [*site.prefix, "podman", "system", "service", "--time=0", f"unix://{socket}"]
    version = ["docker", f"--host=unix://{socket}", "version"]
    with subprocess.Popen(argv, env=site.env, cwd="/", stderr=subprocess.DEVNULL) as engine:
        try:
            wait_until(lambda: "Server:" in site.call(*version, check=False))
            podman.runtime, podman.env["DOCKER_HOST"] = "docker", f"unix://{socket}"
            podman.config(containers='network = "host"')
            yield podman
        finally:
            engine.terminate()


def test_steps_and_image_steps_run_through_the_docker_client(docker):
    image = docker.site.image()
    docker.site.call("podman", "pull", "--tls-verify=false", image)
    docker.write("a.txt", "from the checkout\n")
    docker.steps(
        f"""
        - uses: actions/checkout@v4
        - run: echo "$(cat a.txt) $HOME $OWN"; touch /named/x /anonymous/x
        - uses: docker://{image}
          with: {{entrypoint: sh, args: '-c "echo $INPUT_ONE $INPUT_TWO"', one: a, two: "b\\nc"}}
        """,
        container(docker, options="-e OWN=yes --shm-size 1g -v named:/named -v /anonymous"),
    )
    output = docker.roost("run").output
    assert "Containers run on docker" in output
    assert "from the checkout /github/home yes" in output
    assert "a b c" in output
    assert docker.site.leftovers() == []
