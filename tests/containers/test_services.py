"""`services:` on real runtimes."""

from tests.containers.sandbox import listens
from tests.ports import free_port

# The service listens only once a health check has failed, so a job that does not wait finds nothing.
AWAIT_A_CHECK = "until [ -e /tmp/checked ]; do sleep 0.1; done"
CHECK = "wget -qO- 127.0.0.1:{port} || ! touch /tmp/checked"


def web_service(project, port, ports="", health=CHECK, first=AWAIT_A_CHECK):
    script = f"echo $WORD $CI $GITHUB_ACTIONS >/tmp/index.html; echo service-log; {first}"
    # Docker's bridge is within its engine's own network. The others may be on the machine's.
    address = "0.0.0.0" if project.runtime == "docker" else "127.0.0.1"
    return f"""
        services:
          web:
            image: {project.site.image()}
            env: {{WORD: served}}
            entrypoint: sh
            command: -c "{script}; exec httpd -f -p {address}:{port} -h /tmp"
            ports: [{ports}]
            options: >-
              --health-cmd "{health.format(port=port)}"
              --health-interval 5s --health-retries 9
          absent:
            image: ""
    """


def test_a_jobs_container_and_actions_reach_a_healthy_service_by_its_name(boxed):
    port, image = free_port(), boxed.site.image()
    boxed.steps(
        f"""
        - run: echo "step got $(wget -qO- web:{port})"
        - uses: docker://{image}
          with: {{entrypoint: sh, args: '-c "echo action got $(wget -qO- web:{port})"'}}
        """,
        f"{web_service(boxed, port)}    container: {image}",
    )
    output = boxed.roost("run").output
    assert "step got served true true" in output
    assert "action got served" in output
    assert boxed.stored_files_with("service-log\n")
    assert boxed.site.leftovers() == []
    assert not listens(port)


def test_a_job_on_the_host_finds_the_services_port_in_its_context(boxed):
    port = free_port()
    boxed.config(containers='network = "host"')
    if boxed.runtime == "docker":
        boxed.site.docker.let_out(port)
    boxed.steps(
        "- run: busybox wget -qO- 127.0.0.1:${{ job.services.web.ports['PORT'] }}".replace(
            "PORT", str(port)
        ),
        web_service(boxed, port, f'"{port}:{port}"'),
    )
    assert "served" in boxed.roost("run").output
    assert boxed.site.processes_with("httpd") == []


def test_an_unhealthy_service_fails_the_job_and_shows_its_log(boxed):
    has_logged = "until [ -e /tmp/logged ]; do sleep 0.1; done"
    health = f"{has_logged}; echo not-ready; false"
    service = web_service(boxed, free_port(), health=health, first="touch /tmp/logged")
    boxed.steps("- run: echo step-ran", service.replace("5s --health-retries 9", "100ms"))
    output = boxed.roost("run", code=1).output
    assert "the service web is not healthy: not-ready" in output
    assert "web: service-log" in output
    assert boxed.site.leftovers() == []


def test_a_service_that_dies_fails_the_job(boxed):
    service = web_service(boxed, free_port(), first="exit 7")
    boxed.steps("- run: echo step-ran", service)
    assert "the service web ended with exit code 7" in boxed.roost("run", code=1).output


def test_a_service_without_a_health_check_may_end_as_on_github(engine):
    image = engine.site.image()
    once = f"""  once: {{image: "{image}", command: sh -c "exit 3"}}\n          web:"""
    services = web_service(engine, 80).replace("  web:", once)
    engine.steps("- run: wget -qO- web", f"{services}    container: {image}")
    assert "served" in engine.roost("run").output
    assert engine.site.leftovers() == []


def test_without_an_engine_a_private_port_is_refused_by_name_before_any_step(daemonless):
    daemonless.steps("- run: echo step-ran", web_service(daemonless, 6379, "6379/tcp"))
    run = daemonless.roost("run", code=1)
    assert "cannot give the service web a private port" in run.output
    assert "Pulling" not in run.output
