"""`roost resume`: what a job has when it goes on, and which jobs do."""

import json
import shutil

import pytest

from tests.project import GATE, job, statuses, wait_until
from tests.real_parts import program
from tests.resuming.steps import CHECKOUT, TEST, failing, fix, notices, resume, reused, says

LEAVES_THINGS = """
- name: Install
  id: install
  run: |
    echo install >> $TRACE
    echo "$PWD" > where; echo home > ~/file; echo temp > $RUNNER_TEMP/file
    echo 'WORD = "venv"' > "$(python -c 'import site; print(site.getsitepackages()[0])')/own.py"
    mkdir bin; printf '#!/bin/sh\\necho tool' > bin/tool; chmod +x bin/tool
    echo "$PWD/bin" >> $GITHUB_PATH; echo LEFT=env >> $GITHUB_ENV; echo word=output >> $GITHUB_OUTPUT
    echo "::add-mask::$(echo nedd-ih | rev)"
- name: Test
  run: |
    [ "$(cat where)" = "$PWD" ]
    echo $(cat ~/file $RUNNER_TEMP/file answer) $(tool) $LEFT ${{ steps.install.outputs.word }} \\
      $(python -c 'import own; print(own.WORD)') ${{ vars.V }} $GIVEN >> $TRACE
    echo "it is $(echo nedd-ih | rev)"
    [ "$(git rev-parse HEAD)" = $GITHUB_SHA ] && git diff --quiet HEAD
    grep -qx right answer
"""


@pytest.mark.parametrize("workspace", ["auto", "slot"])
def test_a_job_goes_on_with_all_that_earlier_steps_left_as_often_as_it_fails(
    backend, project, workspace
):
    project.config(f'[host]\nworkspace = "{workspace}"')
    options = ("--backend", backend, "--var", "V=var", "--env", "GIVEN=given")
    first = failing(project, LEAVES_THINGS, options=options)
    project.write("answer", "still wrong\n")
    second = resume(project, code=1)
    assert project.trace == ["home temp still wrong tool env output venv var given"]
    fix(project)
    third = resume(project)
    assert project.trace == ["home temp right tool env output venv var given"]
    assert [run["resumed_from"] for run in (first, second, third)] == [
        *(None, first["id"], second["id"])
    ]
    assert reused(job(third)) == ["Run actions/checkout@v4", "Install"]
    assert "it is ***" in project.roost("logs").stdout
    assert not [path for path in (project.roost_home / "work").rglob("*") if path.is_file()]
    assert f"run {third['id']} has taken the workspace" in project.roost("resume", code=2).stderr


def test_the_edited_workflow_holds_from_the_failed_step_on_and_later_jobs_run(project):
    def workflow(*steps):
        listed = "\n".join(f"      {step}" for step in (CHECKOUT, says("install"), *steps))
        project.workflow(
            "on: push\njobs:\n"
            "  first: {runs-on: linux, outputs: {n: seven}, steps: [run: echo first >> $TRACE]}\n"
            f"  a:\n    needs: first\n    runs-on: linux\n    steps:\n{listed}\n"
            "  last: {runs-on: linux, needs: a, steps: [run: echo last >> $TRACE]}\n"
        )

    workflow(says("test", "false"))
    project.run(code=1)
    workflow(says("added"), says("test", "echo ${{ needs.first.outputs.n }} >> $TRACE"))
    assert statuses(resume(project)) == dict.fromkeys(("first", "a", "last"), "success")
    assert project.trace == ["added", "test", "seven", "last"]


def test_edits_of_every_kind_reach_a_checkout_in_a_subfolder(project):
    for name in ("gone", "becomes-folder", "tool", "modified-by-step"):
        project.write(name, "old\n")
    project.steps("""
        - {uses: actions/checkout@v4, with: {path: inner}}
        - run: for f in */mod*; do echo step > $f; done; echo own > "$(echo renni | rev)/own"
        - working-directory: inner
          run: |
            [ ! -e gone ] && [ -x tool ] && [ -L link ]
            cat becomes-folder/file "né e" modified-by-step own >> $TRACE
    """)
    project.commit()
    project.run(code=1)
    for name in ("gone", "becomes-folder"):
        (project.root / name).unlink()
    project.write("becomes-folder/file", "inside\n")
    project.commit()
    project.write("né e", "untracked\n")
    (project.root / "tool").chmod(0o755)
    (project.root / "link").symlink_to("tool")
    assert len(reused(job(resume(project)))) == 2
    assert project.trace == ["inside", "untracked", "step", "own"]


def test_a_pull_requests_merge_gets_the_edits_and_keeps_the_base(project):
    project.write("answer", "wrong\n")
    steps = [CHECKOUT, says("install"), "- run: cat of-base >> $TRACE; grep -qx right answer"]
    path = project.steps("\n".join(steps))
    path.write_text(path.read_text().replace("on: push", "on: pull_request"))
    project.commit()
    project.git("branch", "topic")
    project.write("of-base", "base\n")
    project.commit()
    project.git("checkout", "-q", "topic")
    project.run("-e", "pull_request", code=1)
    fix(project)
    assert resume(project)["event"] == "pull_request"
    assert project.trace == ["base"]


def test_post_steps_get_their_actions_state_also_inside_a_composite(project):
    program("node")
    action = "inputs: {word: {}}\nruns: {using: node20, main: main.js, post: post.js}"
    report = "require('fs').appendFileSync(process.env.{}, `{}\\n`)"
    project.write("js/action.yml", action)
    project.write("js/main.js", report.format("GITHUB_STATE", "k=${process.env.INPUT_WORD}"))
    post = report.format("TRACE", "post ${process.env.STATE_k} ${process.env.INPUT_WORD}")
    project.write("js/post.js", post)
    project.write(
        "outer/action.yml",
        "inputs: {given: {}}\n"
        "runs: {using: composite, steps: [{uses: ./js, with: {word: '${{ inputs.given }}'}}]}",
    )
    uses = ["- {uses: ./js, with: {word: one}}", "- {uses: ./outer, with: {given: two}}"]
    failing(project, *uses, TEST)
    fix(project)
    assert len(reused(job(resume(project)))) == 3
    assert project.trace == ["test right", "post two two", "post one one"]


def test_matchers_and_checkpoints_are_kept(project):
    pattern = {"regexp": "^oops (.*)$", "message": 1}
    matcher = {"problemMatcher": [{"owner": "own", "pattern": [pattern]}]}
    project.write("matcher.json", json.dumps(matcher))
    failing(
        project,
        "- run: echo ::add-matcher::matcher.json",
        "- run: echo 7 > $ROOST_CHECKPOINT_DIR/n; echo $ROOST_CHECKPOINT_DIR > noted",
        "- run: echo oops $(cat $ROOST_CHECKPOINT_DIR/n $(cat noted)/n); grep -qx right answer",
    )
    fix(project)
    assert [note["message"] for note in job(resume(project))["annotations"]] == ["7 7"]
    resumed = project.show()["id"]
    project.roost("prune", "--keep", "0")
    assert [run["id"] for run in json.loads(project.roost("runs", "--json").stdout)] == [resumed]


def test_secrets_are_not_kept_but_obtained_again(project):
    export = "- {name: Log in, run: 'echo \"AUTH=a $S\" >> $GITHUB_ENV; echo in >> $TRACE'}"
    export = export.replace("run:", "env: {S: '${{ secrets.S }}'}, run:")
    test = "- run: echo $AUTH >> $TRACE; git config --list | grep -ci 'basic .' >> $TRACE; false"
    project.env |= {"S": 'hush "hush" é', "GITHUB_TOKEN": "token-token"}
    failing(project, says("install"), export, test, options=("-s", "S", "-s", "GITHUB_TOKEN"))
    assert not project.stored_files_with("hush") + project.stored_files_with("token-token")
    resume(project, code=1)
    assert project.trace == ['a hush "hush" é', "1"]
    changed = resume(project, code=1, S="another")
    assert project.trace == ["in", "a another", "1"]
    assert notices(job(changed)) == [
        'Going back to "Log in", because a secret that it used has changed.'
    ]
    del project.env["S"]
    assert "the secret S is not set" in project.roost("resume", code=2).stderr


def test_from_starts_earlier_without_what_later_steps_exported(project):
    second = says("second", 'echo "had $SET" >> $TRACE; echo SET=it >> $GITHUB_ENV')
    failing(project, says("first"), second, TEST, says("never"))
    assert "did you mean" in project.roost("resume", "--from", "secnd", code=2).stderr
    assert "only start earlier" in project.roost("resume", "--from", "never", code=2).stderr
    resume(project, "--from", "SEC*", code=1)
    assert project.trace == ["second", "had ", "test wrong"]


def test_all_failed_legs_are_resumed_or_only_the_one_that_is_named(project):
    report = "echo test ${{ matrix.n }} >> $TRACE; [ ${{ matrix.n }} = 0 ] || grep -qx right answer"
    strategy = "strategy: {fail-fast: false, matrix: {n: [0, 1, 2, 3]}}"
    failing(project, says("install"), f"- run: {report}", job=strategy)
    fix(project)
    one = resume(project, "a (2)", code=1)
    assert project.trace == ["test 2"]
    assert list(statuses(one).values()) == ["success", "failure", "success", "failure"]
    resume(project)
    assert sorted(project.trace) == ["test 1", "test 3"]


def test_a_job_that_it_needs_runs_again_if_its_text_has_changed(project):
    def workflow(word):
        project.workflow(f"""
            on: push
            jobs:
              build: {{runs-on: linux, steps: [run: echo {word} >> $TRACE]}}
              a:
                runs-on: linux
                needs: build
                steps: [run: echo install >> $TRACE, run: grep -q new $TRACE]
        """)

    workflow("old")
    project.run(code=1)
    workflow("new")
    assert "starts afresh" in job(resume(project))["notes"][0]
    assert project.trace == ["new", "install"]


def test_a_resume_that_is_cancelled_loses_nothing(project):
    failing(project, says("install"), f"- run: grep -qx right answer; echo in >> $TRACE; {GATE}")
    fix(project)
    process = project.start("resume")
    wait_until(lambda: "in" in project.trace)
    project.roost("cancel")
    assert process.wait() == 1
    project.release()
    resume(project)
    assert project.trace == ["in"]


def test_a_resume_whose_worker_is_killed_keeps_the_workspace_and_no_secret(project):
    kill = "- run: 'grep -qx right answer; : ${{ secrets.GITHUB_TOKEN }}; ! rm $TRACE.go || kill -9 $PPID'"
    project.env["GITHUB_TOKEN"] = "token-token"
    failing(project, says("install"), kill, options=("-s", "GITHUB_TOKEN"))
    fix(project)
    project.release()
    assert job(resume(project, code=1))["reason"] == "its worker was killed"
    assert not project.stored_files_with("token-token") + project.stored_files_with("basic ")
    assert len(reused(job(resume(project)))) == 2


def test_of_two_resumes_at_once_one_gets_the_workspace(project):
    run = failing(project, says("install"), TEST)
    fix(project)
    both = [project.start("resume", run["id"]) for _ in range(2)]
    assert sorted(process.wait() == 0 for process in both) == [False, True]
    assert project.trace == ["install", "test wrong", "test right"]


def test_a_resumed_run_is_marked_and_saves_no_cache_or_baseline(project):
    cache = "- {uses: actions/cache@v4, with: {path: made, key: k}}"
    record = "- run: echo '::roost-record kind=throughput::{\"n\":1}'"
    first = failing(project, cache, says("install", "touch made"), TEST, record)
    fix(project)
    output = project.roost("resume").stdout
    assert f"resumed from {first['id']}" in output
    assert "Reused: Run actions/checkout@v4, Run actions/cache@v4, install" in output
    assert "only a new run proves a pass" in output
    assert "The cache is not saved, since this is a resumed run" in output
    assert project.roost("runs").stdout.splitlines()[0].endswith("[resumed]")
    assert json.loads(project.roost("runs", "--json").stdout)[0]["measurements"] == []
    assert json.loads(project.roost("rerun", "--json").stdout)["resumed_from"] is None
    assert "No cache for: k" in project.roost("logs").stdout
    assert json.loads(project.roost("runs", "--json").stdout)[0]["measurements"]


def test_it_refuses_where_the_state_is_of_no_use(project):
    def refusal(*arguments):
        return project.roost("resume", *arguments, code=2).stderr

    project.steps(says("passes"))
    assert "no run of" in refusal()
    project.run()
    assert "nothing to resume" in refusal("last")
    failing(project, TEST, job="strategy: {matrix: {n: [1]}}")
    project.steps(TEST, "strategy: {matrix: {n: [2]}}")
    assert 'ci.yml:7: the matrix of "a (1)" has changed' in refusal()
    project.steps(TEST, "strategy: {matrix: {n: [1]}}\ncontainer: other")
    assert "the container of" in refusal()
    project.workflow("on: push\njobs: {b: {runs-on: linux, steps: [run: ':']}}")
    assert 'no longer has "a (1)"' in refusal()
    project.workflow("on: push\njobs: [")
    assert "ci.yml:" in refusal()
    project.git("checkout", ".")
    shutil.rmtree(project.roost_home / "work")
    assert "is no longer there" in refusal()


def test_each_repository_finds_its_own_failure(project, tmp_path):
    own = failing(project, TEST)
    other = tmp_path / "other"
    shutil.copytree(project.root, other)
    (other / "answer").write_text("right\n")
    project.run("-C", other)
    listed = json.loads(project.roost("runs", "--here", "--json").stdout)
    assert [run["id"] for run in listed] == [own["id"]]
    assert project.roost("shell", "-c", "cat answer").stdout == "wrong\n"
    assert "no run of" in project.roost("resume", "-C", other, code=2).stderr
    assert resume(project, code=1)["resumed_from"] == own["id"]


def test_a_shell_gets_the_edits_and_a_resume_still_knows_of_them(project):
    project.write("requirements.txt", "old\n")
    failing(project, says("install", "cp requirements.txt installed"), TEST)
    fix(project)
    project.write("requirements.txt", "new\n")
    assert project.roost("shell", "-c", "cat answer").stdout == "wrong\n"
    assert project.roost("shell", "--sync", "-c", "cat answer installed").stdout == "right\nold\n"
    resume(project)
    assert project.trace == ["install", "test right"]
