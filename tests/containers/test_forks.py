"""What a fork's job can and cannot reach."""

import pytest

from tests.containers.pieces import ACTION
from tests.containers.sandbox import only_on
from tests.project import write

# Only the server starts untrusted runs, so this does to `roost run` what it does.
UNTRUSTED = """
import sys, msgspec
from roost.cli import arguments, main
options = arguments._run_options
arguments._run_options = lambda *given: msgspec.structs.replace(options(*given), trusted=False)
sys.exit(main.main())
"""


def as_fork(project, settings=""):
    network = 'network = "host"' if project.runtime in ("apptainer", "enroot") else ""
    project.config(containers=f"{network}\n{settings}")
    project.entry = ["-c", UNTRUSTED]
    return project


def test_a_fork_gets_only_what_the_site_grants(boxed):
    data = write(boxed.folder / "datasets/mnist", "digits\n").parent
    write(boxed.home / "private", "the user's\n")
    write(boxed.roost_home / "cache/actions/mirror/acme+private/0123/action.yml", "")
    write(boxed.roost_home / "cache/packages/trusted/pip/wheel", "")
    as_fork(boxed, f'fork-mounts = ["{data}:/data"]\nfork-env = {{ GRANTED = "yes" }}')
    boxed.publish("acme/greet", ACTION)
    boxed.write("a.txt", "one\n")
    boxed.steps(
        f"""
        - run: echo installed >/usr/local/bin/earlier
        - uses: actions/checkout@v4
        - uses: acme/greet@v1
        - run: |
            echo "$(cat a.txt /data/mnist /usr/local/bin/earlier | xargs) $GRANTED [$https_proxy$X]"
            git log -1 --format='subject: %s'
            for path in /wanted {boxed.home} $ROOST_HOME/cache/actions/mirror $PIP_CACHE_DIR/wheel
            do test ! -e "$path"; done
            for path in /data/new /__w/new; do if touch "$path"; then exit 1; fi; done
            grep NoNewPrivs /proc/self/status
            mkdir -p "$PIP_CACHE_DIR"; touch "$PIP_CACHE_DIR/planted"
        """,
        f"""
        container:
          image: {boxed.site.image("python")}
          volumes: ["{boxed.home}:/wanted"]
          options: --privileged --pid host -e X=1
        """,
    )
    env = {"https_proxy": "http://user:password@127.0.0.1:9", "APPTAINER_BIND": str(boxed.home)}
    output = boxed.roost("run", **env).output
    assert "one digits installed yes []" in output
    assert "subject: Uncommitted changes" in output
    assert "NoNewPrivs:\t1" in output
    assert f"so not: --volume={boxed.home}:/wanted" in output
    assert "so not: --privileged --pid --env" in output
    assert (boxed.roost_home / "cache/packages/untrusted/pip/planted").exists()
    assert boxed.site.leftovers() == []


def test_the_worker_follows_no_link_out_of_a_forks_folders(boxed):
    private = write(boxed.home / "private", "the user's own words\n")
    data = write(boxed.folder / "datasets/mnist", "digits\n").parent
    as_fork(boxed, f'fork-image = "{boxed.site.image()}"\nfork-mounts = ["{data}:/data"]')
    boxed.steps(f"""
        - run: |
            ln -s {private} file; ln -s /data folder; echo x >plain
            echo '{{"problemMatcher": []}}' >matcher.json; echo ::add-matcher::matcher.json
        - {{uses: actions/upload-artifact@v4, with: {{name: plain, path: plain}}}}
        - {{uses: actions/upload-artifact@v4, with: {{path: file}}, continue-on-error: true}}
        - uses: actions/download-artifact@v4
          with: {{name: plain, path: folder}}
          continue-on-error: true
        - {{run: "echo ::add-matcher::file", continue-on-error: true}}
        - run: ln -sf {private} "$GITHUB_STEP_SUMMARY"
        - run: cd ..; mv "$GITHUB_WORKSPACE" old; ln -s {boxed.home} "$GITHUB_WORKSPACE"
        - {{uses: "docker://{boxed.site.image()}", with: {{args: cat private}}}}
    """)
    output = boxed.roost("run", code=1).output
    assert output.count("exists only inside the container") >= 3
    assert "outside the folders that a fork's job has to itself" in output
    assert all(path.is_symlink() for path in boxed.stored_files_with("the user's own words"))
    assert "the user's own words" not in output
    assert [path.name for path in data.iterdir()] == ["mnist"]


def test_a_fork_cannot_use_an_image_that_took_a_password(boxed, private_image):
    registry = private_image.partition("/")[0]
    login = f'{{"auths": {{"{registry}": {{"auth": "YWRhOm9wZW4tc2VzYW1l"}}}}}}'
    write(boxed.home / ".docker/config.json", login)
    write(boxed.home / ".apptainer/docker-config.json", login)
    netrc = "machine 127.0.0.1 login ada password open-sesame\n"
    write(boxed.home / ".config/enroot/.credentials", netrc)
    boxed.steps("- run: 'true'", f"container: {private_image}")
    boxed.run()
    assert f"cannot get the image {private_image}" in as_fork(boxed).roost("run", code=1).output


@pytest.mark.parametrize(
    ("steps", "job", "arguments", "reason"),
    [
        ("- run: x", "", [], "names no image; set fork-image"),
        ("- run: x", "container: a", ["--containers", "host"], "runs only in a container"),
        (
            "- run: x",
            "container: a",
            ["--containers", "apptainer"],
            "off this machine's own network",
        ),
        ("- run: x", "container: docker-archive:/a.tar", [], "is not the name of an image"),
        ("- {run: x, background: true}", "container: a", [], "cannot have background"),
    ],
)
def test_what_cannot_be_confined_is_refused(podman, steps, job, arguments, reason):
    podman.site.offer_apptainer()
    as_fork(podman).steps(steps, job)
    output = podman.roost("run", *arguments, code=1).output
    assert reason in output
    assert "pass --containers host" not in output


@only_on("podman", "apptainer", "enroot")
def test_the_fork_image_is_fetched_before_a_job_goes_to_slurm(slurm, boxed):
    name = f"fork-image-{boxed.runtime}"
    image = boxed.site.image(name=name)
    log, seen = boxed.site.registry_log(boxed.site.registry), boxed.shared / "seen"
    # A runner's setup is the first thing that the job does on its node.
    setup = f'[ -z "$SLURM_JOB_ID" ] || cp {log} {seen}'
    runner = f"[[runner]]\nname = 'node'\nbackend = 'slurm'\nsetup = '{setup}'"
    as_fork(boxed, f'fork-image = "{image}"\n{runner}').steps("- run: grep bob /etc/passwd")
    output = boxed.roost("run", SLURM_CONF=str(slurm)).output
    assert f"GET /v2/{name}/manifests/" in seen.read_text()
    assert "bob:x:1234" in output
    assert "Pulling" not in output
