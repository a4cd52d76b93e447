"""`docker://` steps and container actions."""

import os

from tests.containers.pieces import container
from tests.project import wait_until

FORMATTER = {
    "action.yml": """
        inputs:
          line-length: {default: "80"}
          notes: {}
        runs:
          using: docker
          image: Dockerfile
          args: ["${{ inputs.line-length }}", "two words", ""]
          env: {OWN: of-the-action, SHARED: of-the-action}
          post-entrypoint: /post.sh
    """,
    "Dockerfile": """
        ARG VERSION=3.8
        FROM python:${VERSION}-slim AS base
        FROM base
        COPY main.sh post.sh /
        SHELL ["/bin/env", "MODE=+x", "/bin/sh", "-c"]
        RUN chmod $MODE /main.sh /post.sh
        ENTRYPOINT ["/main.sh"]
    """,
    "main.sh": """
        #!/bin/sh
        echo "arguments: $# $1|$2 in $PWD=$GITHUB_WORKSPACE, $OWN $SHARED"
        strings /proc/$$/environ | grep INPUT_LINE
        [ "$INPUT_NOTES" = "$(printf 'one\\ntwo')" ]
        grep -q '"ref"' /github/workflow/event.json && echo formatted >a.txt
        echo done=yes >>"$GITHUB_OUTPUT"; echo kept=this >>"$GITHUB_STATE"
    """,
    "post.sh": '#!/bin/sh\necho "post has $STATE_kept"\n',
}
USES_FORMATTER = """
    - uses: acme/format@v1
      id: format
      env: {SHARED: of-the-step}
      with: {notes: "one\\ntwo"}
    - run: echo "$(cat a.txt) ${{ steps.format.outputs.done }}"
"""


def test_a_dockerfile_action_is_built_once_on_a_mapped_base_and_runs_as_on_github(engine):
    engine.config(
        f'[containers.images]\n"python:3.8-slim" = "{engine.site.image()}"', 'network = "host"'
    )
    engine.publish("acme/format", FORMATTER)
    engine.steps(USES_FORMATTER)
    output = engine.roost("run").output
    workspace = "/github/workspace"
    assert f"3 80|two words in {workspace}={workspace}, of-the-action of-the-step" in output
    assert "INPUT_LINE-LENGTH=80" in output
    assert "formatted yes" in output
    assert "post has this" in output
    assert output.count("Building Dockerfile") == 1
    assert engine.site.leftovers() == []


def test_without_an_engine_a_dockerfile_is_refused_by_name_before_any_step(daemonless):
    daemonless.publish("acme/format", FORMATTER)
    daemonless.steps(f"    - run: touch /shared/ran{USES_FORMATTER}", container(daemonless))
    output = daemonless.roost("run", code=1).output
    assert "cannot build the Dockerfile of acme/format@v1" in output
    assert not (daemonless.shared / "ran").exists()


def test_an_image_step_uses_the_images_entrypoint_and_shares_the_jobs_files(boxed):
    image = boxed.site.image(name="entry", changes=['ENTRYPOINT ["/bin/sh","-c"]'])
    boxed.steps(
        f"""
        - run: echo from-the-job >file
        - uses: docker://{image}
          env: {{FILE: "${{{{ github.workspace }}}}/file", TEXT: "$(not run) 'x'"}}
          with:
            args: '"cat $FILE; echo $HOME $TEXT; echo BACK=again >>$GITHUB_ENV"'
        - run: echo "and $BACK"
        - uses: docker://{image}
          with: {{args: '"exit 5"'}}
        """,
        container(boxed),
    )
    output = boxed.roost("run", code=1).output
    assert "from-the-job\n" in output
    assert "/github/home $(not run) 'x'" in output
    assert "and again" in output
    assert "exit code 5" in output


def test_cancelling_ends_an_actions_container_and_its_secret_was_in_no_argument_list(boxed):
    secret = f"s3cret-{os.urandom(6).hex()}"
    boxed.steps(f"""
        - uses: docker://{boxed.site.image()}
          with: {{entrypoint: sleep, args: "86403", token: "${{{{ secrets.TOKEN }}}}"}}
    """)
    process = boxed.start("run", "--secret", "TOKEN", TOKEN=secret)
    wait_until(lambda: {"sleep 86403", "/bin/sleep 86403"} & {*boxed.site.processes_with("86403")})
    assert boxed.site.processes_with(secret) == []
    boxed.roost("cancel", "--force", "last")
    process.wait(90)
    assert boxed.site.processes_with("86403") == []
    assert boxed.site.leftovers() == []


def test_secrets_reach_actions_and_services_and_podman_keeps_no_trace(podman):
    secret, image = f"s3cret-{os.urandom(6).hex()}", podman.site.image()
    podman.steps(
        f"""
        - uses: docker://{image}
          with: {{args: env, api-token: "${{{{ secrets.TOKEN }}}}\\nsecond line"}}
        """,
        f"""
        services:
          db:
            image: {image}
            env: {{PASSWORD: "${{{{ secrets.TOKEN }}}}"}}
            command: sh -c "echo service has $PASSWORD; touch /tmp/said; exec sleep 600"
            options: --health-cmd "test -e /tmp/said"
        """,
    )
    output = podman.roost("run", "--secret", "TOKEN", TOKEN=secret).output
    assert "INPUT_API-TOKEN=***" in output
    assert "second line" in output
    assert podman.stored_files_with("service has ***")
    places = [podman.site.folder / "store", podman.site.folder / "run", podman.roost_home]
    search = ["podman", "unshare", "grep", "-rlsF", "--exclude-dir=vfs", "-e", secret, *places]
    assert podman.site.call(*search, check=False) == ""
    assert podman.site.call("podman", "secret", "ls", "--format={{.Name}}").strip() == ""
