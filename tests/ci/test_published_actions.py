"""Actions from the Marketplace, unchanged, against the stand-in for GitHub."""

import ensurepip
import os
import shutil
import tarfile
from pathlib import Path

import pytest

from tests.ci.serving import ended_runs, logs
from tests.containers import images
from tests.containers.sandbox import container_site, podman  # noqa: F401
from tests.project import git, write
from tests.real_parts import program

# Version 1.2.1 ignores GITHUB_API_URL. This gives all that it sends to the stand-in instead.
REDIRECT = """
    const { hostname, port, pathname } = new URL(process.env.GITHUB_API_URL);
    require("https").request = ({ method, headers, path }) =>
      require("http").request({ method, headers, hostname, port, path: pathname + path });
"""


CLONES = os.environ.get("ROOST_TEST_ACTIONS", "")
pytestmark = pytest.mark.skipif(not CLONES, reason="ROOST_TEST_ACTIONS names no folder of clones")


@pytest.fixture(autouse=True)
def published(project):
    program("node")
    for owner in ("kentaro-m", "peter-evans"):
        (project.mirror / owner).symlink_to(Path(CLONES, owner).absolute())
    for name in [name for name in project.env if name.lower().endswith("_proxy")]:
        del project.env[name]


@pytest.mark.parametrize("version", ["v1.2.1", "v2.0.0"])
def test_auto_assign_requests_reviewers(site, project, github, version):
    options = f"--require {write(project.folder / 'redirect.js', REDIRECT)}"
    project.workflow(f"""
        on: pull_request
        jobs:
          assign:
            runs-on: ubuntu-latest
            if: toJson(github.event.pull_request.requested_reviewers) == '[]'
            steps:
              - uses: kentaro-m/auto-assign-action@{version}
                with:
                  configuration-path: .github/reviewers.yml
                env:
                  NODE_OPTIONS: "{options if version == "v1.2.1" else ""}"
    """)
    project.write(".github/reviewers.yml", "addReviewers: true\nreviewers: [maintainer, reviewer]")
    site.start()
    site.push_pull()
    [run] = ended_runs(project, 1)
    assert run.status == "success", logs(run)
    assert github.pulls[1]["requested_reviewers"] == [{"login": "reviewer"}], logs(run)


def test_create_pull_request_opens_one_as_the_bot(site, project, github):
    project.workflow("""
        on: pull_request
        jobs:
          format:
            runs-on: ubuntu-latest
            steps:
              - uses: actions/checkout@v2
                with:
                  ref: ${{ github.head_ref }}
              - run: echo tidy > train.py
              - uses: peter-evans/create-pull-request@v3
                with:
                  title: Fix the formatting
                  assignees: ${{ github.actor }}
                  reviewers: reviewer
    """)
    project.write("train.py", "untidy\n")
    site.start()
    site.push_pull()
    [run] = ended_runs(project, 1)
    assert run.status == "success", logs(run)
    opened = github.pulls[2]
    assert (opened["user"]["login"], opened["base"]["ref"]) == ("bot", "topic-1")
    assert opened["assignees"] == [{"login": "maintainer"}]
    assert opened["requested_reviewers"] == [{"login": "reviewer"}]
    assert git(github.git_dir, "show", f"{opened['head']['sha']}:train.py") == "tidy"


def test_autoyapf_is_built_from_its_dockerfile(podman):  # noqa: F811
    """On a base image made here, whose pip installs from `pip download -d CLONES/wheels yapf`."""
    if not (wheels := list(Path(CLONES).glob("wheels/*.whl"))):
        pytest.skip("ROOST_TEST_ACTIONS has no folder wheels with yapf in it")
    [pip] = Path(ensurepip.__file__).with_name("_bundled").glob("pip-*.whl")
    launcher = write(podman.folder / "pip", f'#!/bin/sh\nexec python3 /{pip.name}/pip "$@"\n')
    launcher.chmod(0o755)
    images.pack("python", archive := podman.site.folder / "with-pip.tar")
    with tarfile.open(archive, "a") as tar:
        tar.add(launcher, "usr/bin/pip")
        for wheel in (pip, *wheels):
            tar.add(wheel, wheel.name)
    base = podman.site.image("with-pip", changes=["ENV PIP_NO_INDEX=1", "ENV PIP_FIND_LINKS=/"])
    podman.config(f'[containers.images]\n"python:3.8.3-alpine3.10" = "{base}"', 'network = "host"')
    name = "mritunjaysharma394/autoyapf"
    shutil.copytree(Path(CLONES, name), podman.mirror / name)
    podman.write("train.py", "rate=( 1+2 )\n")
    podman.steps(f"""
        - uses: actions/checkout@v2
        - uses: {name}@v2
          with:
            args: --style google --recursive --in-place .
        - run: cat train.py
    """)
    assert "rate = (1 + 2)" in podman.roost("run").output
