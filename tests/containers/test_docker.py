"""What only Docker does, on a real rootless engine. `boxed` and `engine` run the rest on it."""

import tempfile

from tests.containers.pieces import container
from tests.containers.test_forks import as_fork
from tests.ports import free_port
from tests.project import write


def web(project, word, ports=""):
    serve = f"echo {word} >/tmp/index.html; exec httpd -f -p 80 -h /tmp"
    return f"""{{
              image: "{project.site.image()}", command: 'sh -c "{serve}"', ports: [{ports}],
              options: '--health-cmd "wget -qO- 127.0.0.1"'}}"""


def test_two_services_have_the_same_port_on_the_jobs_bridge(docker):
    docker.steps(
        '- run: echo "got $(wget -qO- one) $(wget -qO- two)"',
        f"""{container(docker)}
        services:
          one: {web(docker, "first", 80)}
          two: {web(docker, "second", 80)}
        """,
    )
    assert "got first second" in docker.roost("run").output
    assert docker.site.leftovers() == []


def test_a_job_on_the_host_reaches_a_service_on_another_port_than_its_own(docker):
    docker.site.docker.let_out(port := free_port())
    docker.steps(
        """
        - run: |
            echo "got $(busybox wget -qO- 127.0.0.1:${{ job.services.web.ports['80'] }})"
            test ${{ job.services.any.ports['80'] }} -gt 1023
        """,
        f"""
        services:
          web: {web(docker, "served", f'"{port}:80"')}
          any: {web(docker, "too", 80)}
        """,
    )
    assert "got served" in docker.roost("run").output


def test_the_engine_is_found_through_the_users_context_also_for_a_login(docker, private_image):
    host = f"host={docker.env.pop('DOCKER_HOST')}"
    docker.site.hand_over(docker.folder)
    client = ["docker", f"--config={docker.home}/.docker", "context"]
    docker.site.call(*client, "create", "rootless", "--docker", host)
    docker.site.call(*client, "use", "rootless")
    login = "{username: ada, password: open-sesame}"
    docker.steps("- run: 'true'", f"container: {{image: '{private_image}', credentials: {login}}}")
    assert "Pulling" in docker.roost("run").output


def test_the_clients_own_proxies_do_not_reach_a_fork(docker):
    proxy = '{"proxies": {"default": {"httpProxy": "http://user:password@127.0.0.1:9"}}}'
    write(docker.home / ".docker/config.json", proxy)
    docker.steps('- run: echo "proxy [$http_proxy$HTTP_PROXY]"', container(docker))
    assert "user:password" in docker.roost("run").output
    assert "proxy []" in as_fork(docker).roost("run").output


def test_a_fork_cannot_reach_the_engines_other_containers(docker):
    engine, image = docker.site.docker, docker.site.image()
    serve = "echo served >/tmp/index.html; exec httpd -f -h /tmp"
    other = engine.call("run", "--detach", image, "sh", "-c", serve).strip()
    try:
        address = engine.call("inspect", "--format={{.NetworkSettings.IPAddress}}", other).strip()
        docker.steps(f'- run: echo "got [$(timeout 5 wget -qO- {address})]"', container(docker))
        assert "got [served]" in docker.roost("run").output
        assert "got []" in as_fork(docker).roost("run").output
    finally:
        engine.call("rm", "--force", other)
    assert docker.site.leftovers() == []


def test_the_hosts_ipc_is_its_shared_memory_and_the_hosts_network_is_the_engines(docker):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        options = "--ipc=host --shm-size 1g --network host"
        docker.steps(f"- run: test -e {file.name}", container(docker, options=options))
        assert "the host's network is the engine's own" in docker.roost("run").output


def test_a_container_that_cannot_start_fails_with_the_engines_reason(docker):
    docker.steps("- run: 'true'", container(docker, options="--user nobody-at-all"))
    assert "unable to find user nobody-at-all" in docker.roost("run", code=1).output
    assert docker.site.leftovers() == []
