"""`--skip-step` and `[actions.replace]`."""

import json

import pytest

from tests.project import job, write
from tests.resuming.steps import TEST, failing, resume, says


def composite(word):
    step = f"{{shell: sh, run: 'echo {word} ${{{{ inputs.x }}}} >> $TRACE'}}"
    return f"inputs: {{x: {{}}}}\nruns: {{using: composite, steps: [{step}]}}"


def test_steps_are_skipped_by_name_or_id_and_listed_before_and_after(project):
    project.steps(
        """
        - {id: lint, run: echo lint >> $TRACE}
        - {name: 'Upload ${{ matrix.n }}', uses: nobody/nothing@v1}
        - run: echo ${{ steps.lint.outcome }} >> $TRACE
        """,
        "strategy: {matrix: {n: [one]}}",
    )
    options = ("--skip-step", "LINT", "--skip-step", "upload o*")
    listed = 'ci.yml:6: warning: "Run echo lint >> $TRACE" is skipped, by --skip-step LINT'
    assert listed in project.roost("plan", *options).stdout
    done = project.roost("run", "--json", *options)
    assert listed in done.stderr
    (result,) = json.loads(done.stdout)["jobs"]
    assert project.trace == ["skipped"]
    assert [step["status"] for step in result["steps"]] == ["skipped", "skipped", "success"]
    assert '"Upload one" is skipped, by --skip-step upload o*' in result["notes"][0]
    assert (
        'did you mean "Upload one"'
        in project.roost("run", "--skip-step", "uplod one", code=2).stderr
    )


def test_a_resume_can_skip_the_step_that_failed(project):
    failing(project, says("install"), TEST, says("rest"))
    resume(project, "--skip-step", "test")
    assert project.trace == ["rest"]


def test_an_action_is_replaced_at_any_version_and_inside_other_actions(project):
    write(project.folder / "stub/action.yml", composite("folder"))
    write(project.folder / "stub/inner/action.yml", composite("inner"))
    project.write("own/action.yml", composite("relative"))
    project.publish("our/copy", {"action.yml": composite("copy")})
    uses = "runs: {using: composite, steps: [uses: their/one@v3, uses: their/noise@v1]}"
    project.publish("their/outer", {"action.yml": uses})
    project.config(f"""
        [actions.replace]
        "Their/One" = "{project.folder}/stub"
        "their/two" = "our/copy@v1"
        "their/noise" = "skip"
        "actions/checkout" = "./own"
    """)
    project.steps("""
        - uses: actions/checkout@v4
        - {uses: their/one@v9, with: {x: 1}}
        - {uses: their/one/inner@main, with: {x: 2}}
        - {uses: their/two@v2, with: {x: 3}}
        - uses: their/noise@v1
        - uses: their/outer@v1
    """)
    done = project.roost("run", "--json")
    assert project.trace == ["relative", "folder 1", "inner 2", "copy 3", "folder"]
    assert 'ci.yml:9: warning: "Run their/two@v2" uses our/copy@v1, by [actions' in done.stderr
    assert '"Run their/noise@v1" is skipped' in job(json.loads(done.stdout))["notes"][0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('"a/b@v1" = "skip"', "write owner/repo, without a version"),
        ('"a/b" = "c/d"', "owner/repo@ref, or a folder"),
        ('"a/b" = false', "expected `str`"),
    ],
)
def test_a_bad_replacement_is_refused_with_its_place(project, line, message):
    project.config(f"[actions.replace]\n{line}")
    project.steps("- uses: a/b@v1")
    error = project.roost("run", code=2).stderr
    assert "roost.toml:" in error and message in error
