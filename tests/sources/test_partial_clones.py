"""Sparse checkouts, and clones that lack objects."""

import pytest

from tests.project import git
from tests.worker.test_checkout import fingerprint

READ = "- run: echo $(cat in/* out/*) >> $TRACE"


def clone(project, *options, steps=f"- uses: actions/checkout@v4\n{READ}"):
    """Makes a clone of two commits the project's checkout, and returns its origin."""
    project.steps(steps)
    for version in ("old", "new"):
        project.write("in/a", f"a-{version}\n")
        project.write("out/deep/.keep", version)
        project.write("out/b", f"b-{version}\n")
        project.commit()
    project.git("rm", "-rq", "out/deep")
    project.commit()
    project.git("config", "uploadpack.allowFilter", "true")
    origin, project.root = project.root, project.folder / "clone"
    git(origin, "clone", "-q", "--sparse", *options, origin.as_uri(), project.root)
    project.git("sparse-checkout", "set", ".github", "in")
    return origin


@pytest.mark.parametrize("mode", ["--cone", "--no-cone", "--sparse-index"])
@pytest.mark.parametrize("options", [(), ("--filter=blob:none",), ("--filter=tree:0",)])
def test_jobs_get_the_whole_tree_with_changes_in_and_out_of_the_cone(project, mode, options):
    clone(project, *options)
    project.git("sparse-checkout", "set", mode, ".github", "in")
    project.write("in/a", "a-mine\n")
    project.write("out/c", "c-mine\n")
    before = fingerprint(project.root)
    project.run()
    assert fingerprint(project.root) == before
    project.write("out/b", "b-mine\n")
    project.run()
    assert project.trace == ["a-mine b-new c-mine", "a-mine b-mine c-mine"]


@pytest.mark.parametrize("options", [(), ("--filter=blob:none",), ("--filter=tree:0",)])
def test_workflows_outside_the_cone_are_read_from_git(project, options):
    called = f"on: workflow_call\njobs:\n  b:\n    runs-on: linux\n    steps:\n    {READ}"
    project.workflow(called.replace("$(cat in/* out/*)", "called"), "called.yml")
    project.workflow("on: push\njobs: {c: {uses: ./.github/workflows/called.yml}}", "calls.yaml")
    clone(project, *options)
    project.git("sparse-checkout", "set", "--sparse-index", "in")
    before = fingerprint(project.root)
    project.run("ci")
    project.run(".github/workflows/calls.yaml")
    assert project.trace == ["a-new b-new", "called"]
    assert "calls.yaml" in project.roost("plan").stdout
    assert 'did you mean "calls.yaml"' in project.roost("run", "calls.yam", code=2).stderr
    assert fingerprint(project.root) == before


def test_offline_workflows_outside_the_cone_are_asked_for(project):
    origin = clone(project)
    project.root = project.folder / "bare-bones"
    git(origin, "clone", "-q", "--sparse", "--filter=blob:none", origin.as_uri(), project.root)
    origin.rename(project.folder / "away")
    assert "git sparse-checkout add .github" in project.roost("run", code=2).stderr


@pytest.mark.parametrize("kind", ["blob:none", "tree:0"])
def test_history_is_fetched_for_a_workflow_that_asks_and_then_serves_offline(project, kind):
    steps = f"""
        - {{uses: actions/checkout@v4, with: {{fetch-depth: 0}}}}
        - run: git checkout -q HEAD~2 && rm -r out/deep
        {READ}
    """
    origin = clone(project, f"--filter={kind}", steps=steps)
    assert "fetching them from origin" in project.roost("run").output
    origin.rename(project.folder / "away")
    project.run()
    assert project.trace == ["a-old b-old"] * 2


@pytest.mark.parametrize("kind", ["blob:none", "tree:0"])
def test_offline_a_partial_clone_says_what_it_lacks(project, kind):
    clone(project, f"--filter={kind}").rename(project.folder / "away")
    project.roost("plan")
    message = project.roost("run", code=2).stderr
    assert "partial clone lacks" in message
    assert "does not appear to be a git repository" in message


def test_offline_a_job_that_needs_only_what_is_there_runs(project):
    steps = """
        - {uses: actions/checkout@v4, with: {sparse-checkout: in}}
        - run: cat in/a >> $TRACE
    """
    clone(project, "--filter=blob:none", steps=steps).rename(project.folder / "away")
    project.write("in/a", "mine\n")
    assert "a step that reads one will fail" in project.roost("run").output
    assert project.trace == ["mine"]


def test_a_pull_request_of_a_partial_clone_is_merged(project):
    clone(project, "--filter=blob:none")
    project.git("checkout", "-qb", "feature", "HEAD~2")
    project.write("in/z", "z\n")
    project.run("--event", "pull_request", "--force")
    assert project.trace == ["a-new z b-new"]
