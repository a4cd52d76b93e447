"""Composite actions and post steps, where failure, cancelling and background steps meet."""

import pytest

from tests.project import job, wait_until
from tests.real_parts import program

AWAIT_GO = 'until [ -e "$TRACE.go" ]; do sleep 0.05; done'
REPORTER = {
    "action.yml": """
        inputs: {word: {}, code: {default: 0}}
        runs: {using: node24, pre: none.js, main: none.js, post: post.js}
    """,
    "none.js": "",
    "post.js": """
        const env = process.env
        require('fs').appendFileSync(env.TRACE, `post ${env.INPUT_WORD} ${env.LATE}\\n`)
        process.exitCode = Number(env.INPUT_CODE)
    """,
}


def composite(*steps):
    return "runs:\n  using: composite\n  steps:\n" + "".join(f"    - {step}\n" for step in steps)


def script(text, condition="success()"):
    return f"{{if: {condition}, shell: bash, run: '{text}'}}"


def cancel_once_started(project):
    process = project.start("run")
    wait_until(lambda: project.trace)
    project.roost("cancel", "--no-wait")
    return process


@pytest.mark.parametrize(
    ("outer", "inner", "ending"), [("success()", "always()", ["ended"]), ("always()", "true", [])]
)
def test_on_a_cancel_the_inner_steps_own_condition_decides(project, outer, inner, ending):
    steps = (
        script(f'echo began >> "$TRACE"; {AWAIT_GO}; echo ended >> "$TRACE"', inner),
        script('echo never >> "$TRACE"'),
        script('echo ${{ github.action_status }} >> "$TRACE"', "cancelled()"),
    )
    project.publish("acme/slow", {"action.yml": composite(*steps)})
    project.publish("acme/tidy", {"action.yml": composite(script('echo tidied >> "$TRACE"'))})
    project.steps(f"""
        - if: always()
          background: true
          run: trap 'touch "$TRACE.seen"; exit' INT; touch "$TRACE.up"; while :; do sleep 0.05; done
        - run: until [ -e "$TRACE.up" ]; do sleep 0.05; done
        - {{if: {outer}, uses: acme/slow@v1}}
        - {{if: always(), uses: acme/tidy@v1}}
    """)
    process = cancel_once_started(project)
    wait_until(project.trace_file.with_suffix(".seen").exists)  # always() does not save that one
    if ending:
        project.release()
    assert process.wait(60) == 1
    assert project.trace == ["began", *ending, "cancelled", "tidied"]


def test_a_condition_that_cannot_be_evaluated_ends_the_action(project):
    steps = (script("true", "fromJSON(env.NONE)"), script('echo never >> "$TRACE"', "always()"))
    project.publish("acme/broken", {"action.yml": composite(*steps)})
    project.steps("- uses: acme/broken@v1")
    assert "fromJSON" in project.roost("run", code=1).output
    assert project.trace == []


def test_inner_steps_are_told_the_callers_deadline(project):
    left = script('echo $((ROOST_DEADLINE - $(date +%s))) >> "$TRACE"')
    project.publish("acme/timed", {"action.yml": composite(left)})
    project.steps("- {uses: acme/timed@v1, timeout-minutes: 10}")
    project.run()
    assert 0 < int(project.trace[0]) <= 600


def test_an_inner_post_step_sees_outputs_and_is_excused_with_its_caller(project):
    program("node")
    project.publish("acme/reporter", REPORTER)
    steps = (
        "{id: s, shell: sh, run: echo word=found >> $GITHUB_OUTPUT}",
        "{uses: acme/reporter@v1, with: {word: '${{ steps.s.outputs.word }}', code: 1}}",
    )
    project.publish("acme/outer", {"action.yml": composite(*steps)})
    project.steps("""
        - {uses: acme/outer@v1, continue-on-error: true, background: true}
        - run: echo LATE=exported >> "$GITHUB_ENV"
    """)
    project.run()
    assert project.trace == ["post found exported"]


def test_a_background_steps_post_step_knows_that_the_job_failed(project):
    project.steps("""
        - {uses: actions/cache@v4, with: {key: k, path: data}, background: true}
        - wait-all:
        - run: touch data; exit 1
    """)
    assert job(project.run(code=1))["steps"][-1]["status"] == "skipped"


def test_an_action_of_the_workflows_own_repository_has_its_pre_stage(project):
    program("node")
    project.write("own/action.yml", "runs: {using: node24, pre: pre.js, main: main.js}")
    for stage in ("pre", "main"):
        say = f"require('fs').appendFileSync(process.env.TRACE, '{stage}\\n')"
        project.write(f"own/{stage}.js", say)
    project.steps('[run: echo first >> "$TRACE", uses: $/own]')
    project.run()
    assert project.trace == ["pre", "first", "main"]


def test_action_yml_may_be_a_link_within_the_repository_only(project):
    text = composite(script('echo ran >> "$TRACE"'))
    project.write("shared.yml", text)
    (project.folder / "outside.yml").write_text(text)
    for name, target in (("near", "../shared.yml"), ("far", project.folder / "outside.yml")):
        (project.root / name).mkdir()
        (project.root / name / "action.yml").symlink_to(target)
    project.steps("[uses: actions/checkout@v4, uses: ./near, uses: ./far]")
    assert "far has no action.yml" in project.roost("run", code=1).output
    assert project.trace == ["ran"]
