import json
import subprocess

import pytest

from tests.project import ROOST, job, statuses, wait_until, write
from tests.real_parts import program
from tests.shared_data import shared_files

FAILING = """
    - run: mkdir sub; echo evidence > sub/left; echo FROM_BEFORE=yes >> "$GITHUB_ENV"
    - name: Test it
      working-directory: sub
      env: {MINE: step, T: '${{ secrets.T }}'}
      run: seq 100; exit 7
"""


def test_a_failed_run_ends_with_the_step_its_place_and_its_last_lines(project):
    project.steps(FAILING)
    ending = project.roost("run", code=1).stdout.rpartition("[a] ")[2]
    assert '.github/workflows/ci.yml:7: step "Test it" of "a" failed' in ending
    assert "│ 100\n  │ Error: exit code 7" in ending


def test_shell_stands_where_the_step_failed(project):
    project.steps(FAILING)
    project.run("--secret", "T", code=1, T="from-environment")
    look = ("shell", "last", "a", "-c", 'echo "$(cat left) $MINE $FROM_BEFORE $T"')
    assert project.roost(*look).stdout == "evidence step yes ***\n"
    assert project.roost(*look, T="again").stdout == "evidence step yes again\n"


def test_a_successful_run_keeps_no_workspace(project):
    project.steps("- run: mkdir locked; touch locked/file; chmod 500 locked")
    project.run()
    assert list((project.roost_home / "work").iterdir()) == []
    assert "only a failed job's workspace is kept" in project.roost("shell", code=2).output


SKIPPED = """
    on: push
    jobs:
      a: {runs-on: ubuntu-latest, if: github.ref_name == 'release' && !vars.OFF, steps: [run: x]}
      b: {runs-on: windows-latest, steps: [run: x]}
"""


@pytest.mark.parametrize("command", ["run", "plan"])
def test_skips_are_explained_and_nothing_running_is_said_loudly(project, command):
    project.workflow(SKIPPED)
    project.workflow("on: fork\njobs: {a: {runs-on: linux, steps: [run: x]}}", "other.yml")
    output = project.roost(command).output
    for text in ("github.ref_name is 'main'", "vars.OFF is null", "needs Windows", "NOTHING"):
        assert text in output
    assert "other.yml is not triggered: it runs on fork" in output
    project.roost(command, "--strict", code=1)


def test_filters_apply_to_a_named_workflow_unless_forced(project):
    steps = "steps: [run: echo ran >> $TRACE]"
    project.workflow(f"on: {{push: {{tags: ['*']}}}}\njobs: {{a: {{runs-on: linux, {steps}}}}}")
    assert project.run("ci.yml")["status"] == "skipped"
    project.run("ci", "--force")
    project.run("--ref", "refs/tags/v1")
    assert project.trace == ["ran", "ran"]


def test_path_filters_see_unpushed_and_uncommitted_changes(project):
    project.workflow(
        "on: {push: {paths: [src/**]}}\njobs: {a: {runs-on: linux, steps: [run: ':']}}"
    )
    project.write("src/a", "")
    project.git("update-ref", "refs/remotes/origin/main", project.commit())
    project.write("notes", "")
    assert project.run()["status"] == "skipped"
    project.write("src/b", "")
    project.commit()
    project.commit()
    assert project.run()["status"] == "success"


def test_payload_schedule_and_environments(project):
    project.workflow("""
        on: {schedule: [cron: '0 3 * * *'], issues: {types: labeled}}
        jobs:
          a:
            runs-on: ubuntu-latest
            environment: Prod
            steps:
              - run: echo "${{ github.event.schedule }}${{ github.event.issue.title }} ${{ vars.V }} ${#S}" >> "$TRACE"
                env: {S: '${{ secrets.S }}'}
    """)
    project.config('[environments.prod]\nvars = {V = "prod"}\nsecrets = {S = "four"}')
    payload = write(project.folder / "e.json", '{"action": "labeled", "issue": {"title": "Bug"}}')
    project.run("--event", "schedule", "--var", "V=plain")
    project.run("--event", "issues", "--payload", payload)
    assert project.trace == ["0 3 * * * prod 4", "Bug prod 4"]


def test_missing_secrets_and_far_reaching_steps_are_listed_first(project):
    project.steps("""
        - run: |
            # git push
            echo sudo make me a sandwich "${{ secrets.HERE }}"
        - if: false
          run: git -C x push && python -m twine upload ${{ secrets.PYPI }}
    """)
    secrets = write(project.folder / "secrets", "# comment\nexport HERE='two\nlines'\n")
    warnings = project.roost("run", "--secret-file", secrets).stdout.partition("Run 2")[0]
    assert [line.partition("warning: ")[2] for line in warnings.splitlines()] == [
        "the secret PYPI is not set, so it is empty; pass --secret PYPI",
        "this step pushes and publishes",
    ]


DISPATCHED = """
    on: {workflow_dispatch: {inputs: {size: {type: choice, options: [s, l]}, n: {type: number}}}}
    jobs: {build: {runs-on: linux, steps: [run: echo ran >> $TRACE]}}
"""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--input", "size=xl"], "choose from: s, l"),
        (["--input", "n=many"], "pass a number"),
        (["--input", "sise=s"], 'did you mean "size"'),
        (["ci", "--job", "biuld"], 'did you mean "build"'),
        (["cj.yml"], 'did you mean "ci.yml"'),
        (["--event", "pul_request"], 'did you mean "pull_request"'),
        (["ci", "--secret-file", "none.env"], "cannot read the secret file none.env"),
        (["ci", "--secret-file", ".github/workflows/ci.yml"], "ci.yml:1: expected NAME=value"),
        (["ci", "--secret", "UNSET_HERE"], "UNSET_HERE is not set"),
        (["ci", "--payload", ".github/workflows/ci.yml"], "ci.yml:1:1: the payload is not JSON"),
        (["ci", "--payload", "none.json"], "none.json: No such file"),
        (["ci", "--base", "mian"], 'did you mean "main"'),
        (["-C", "nowhere"], "nowhere is not a folder"),
    ],
)
def test_bad_usage_exits_2_before_anything_runs(project, arguments, message):
    project.workflow(DISPATCHED)
    project.commit()
    assert message in project.roost("run", *arguments, code=2).output
    assert project.trace == []


def test_a_broken_workflow_stops_the_run_only_if_the_event_concerns_it(project):
    project.steps("- run: echo ran >> $TRACE")
    project.workflow("on: fork\njobs: {a: {runs-on: linux, stepz: []}}", "broken.yml")
    project.workflow("# on: push\njobs: {a: {runs-on: linux}}", "switched-off.yml")
    assert project.roost("run").output.count("GitHub would refuse this file") == 2
    assert "a runs on this machine" in project.roost("plan", "ci", "broken", code=2).stdout
    output = project.roost("run", "--event", "fork", code=2).output
    assert "broken.yml:2:28: error:" in output and '^^^^^ did you mean "steps"?' in output
    assert project.trace == ["ran"]


@pytest.mark.parametrize("path", shared_files("seeds", "test-example-on-dispatch.yml"))
def test_a_real_workflow_with_an_unknown_need_is_refused(project, path):
    project.workflow(path.read_text())
    output = project.roost("plan", code=2).output
    assert "ci.yml:42:12" in output and 'did you mean "matrix_preparation"?' in output


def test_plan_follows_calls_and_leaves_open_what_only_running_decides(project):
    project.publish("acme/ci", {"w.yml": "on: workflow_call\njobs: {far: {runs-on: [gpu]}}"})
    project.workflow("""
        on: push
        jobs:
          a: {runs-on: linux, outputs: {o: x}, steps: [run: echo ran >> $TRACE]}
          b: {runs-on: linux, needs: a, if: needs.a.outputs.o == 'x'}
          c: {runs-on: linux, needs: a, strategy: {matrix: '${{ fromJSON(needs.a.outputs.o) }}'}}
          d: {uses: acme/ci/w.yml@v1, strategy: {matrix: {n: [1]}}}
          e: {runs-on: linux, needs: a, if: failure()}
    """)
    jobs = json.loads(project.roost("plan", "--json").stdout)["jobs"]
    assert {job["name"]: (job["verdict"], job["gpus"]) for job in jobs} == {
        "a": ("run", 0),
        "b": ("maybe", 0),
        "c": ("run", 0),
        "d (1) / far": ("run", 1),
        "e": ("skip", None),
    }
    assert not list(project.roost_home.glob("runs/*"))


def test_rerun_failed_keeps_outputs_and_artifacts(project):
    project.workflow("""
        on: push
        jobs:
          a:
            runs-on: linux
            outputs: {o: kept}
            steps: [run: echo a | tee -a $TRACE > f, {uses: actions/upload-artifact@v4, with: {path: f}}]
          b:
            needs: a
            runs-on: linux
            steps:
              - {uses: actions/download-artifact@v4, with: {name: artifact}}
              - run: echo "${{ needs.a.outputs.o }} $(cat f)" >> $TRACE; test $GITHUB_RUN_ATTEMPT = 2
    """)
    first = project.run(code=1)
    second = json.loads(project.roost("rerun", "--failed", "--json").stdout)
    assert statuses(second) == {"a": "success", "b": "success"}
    assert project.trace == ["a", "kept a", "kept a"]
    listed = json.loads(project.roost("runs", "--json").stdout)
    assert [(run["id"], run["status"]) for run in listed] == [
        (second["id"], "success"),
        (first["id"], "failure"),
    ]


def test_a_detached_run_can_be_followed(project):
    project.steps("- run: echo early; until [ -e $TRACE.go ]; do sleep 0.05; done; echo late")
    assert project.run("--detach")["status"] == "running"
    follower = project.start("logs", "-f")
    wait_until(lambda: "[a] early" in follower.log.read_text())
    project.release()
    assert follower.wait(60) == 0
    assert "[a] late\n[a] ✓ success" in follower.log.read_text()


def test_a_closed_output_pipe_does_not_stop_the_run(project):
    project.steps("[run: seq 200000, run: seq 200000]")
    command = ["sh", "-c", '"$@" run | head -1', "sh", *ROOST]
    done = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True)
    assert (done.stderr, project.show()["status"]) == (b"", "success")


def test_an_unusable_roost_home_is_explained(project):
    project.steps("- run: ':'")
    home = str(project.trace_file / "home")
    assert "set ROOST_HOME" in project.roost("run", code=2, ROOST_HOME=home).output


def test_a_terminal_shows_a_live_tree(project):
    tmux = [program("tmux"), "-S", str(project.folder / "tmux"), "-u"]
    wait = f"until [ -e {project.folder}/go ]; do sleep 0.05; done"
    project.steps(f"- {{name: Train, run: 'echo epoch 1; {wait}'}}")

    def screen():
        return subprocess.run([*tmux, "capture-pane", "-p"], capture_output=True, text=True).stdout

    command = ["sh", "-c", '"$@" run; sleep 60', "sh", *ROOST]
    subprocess.run([*tmux, "new", "-d", *command], cwd=project.root, env=project.env, check=True)
    try:
        wait_until(lambda: "└ Train" in (shown := screen()) and "epoch 1" in shown)
        (project.folder / "go").touch()
        final = wait_until(lambda: "SUCCESS" in (shown := screen()) and shown)
    finally:
        subprocess.run([*tmux, "kill-server"], check=False)
    assert "✓ a" in final and "Train" not in final


def test_bash_completes_commands_and_flags(project):
    script = (
        project.roost("completion", "bash").stdout
        + """
        COMP_WORDS=(roost run --secret-f); COMP_CWORD=2; _shtab_roost; echo "${COMPREPLY[@]}"
    """
    )
    done = subprocess.run(["bash"], input=script, capture_output=True, text=True)
    assert done.stdout.split() == ["--secret-file"]


def test_the_example_tests_the_folders_that_it_is_given(project, request):
    example = ("-C", request.config.rootpath / "examples", "test-examples.yml", "--input")
    run = project.run(*example, "folders=ridge, bigrams ridge")
    assert list(statuses(run)) == ["List the examples", "Test ridge", "Test bigrams"]
    run = project.run(*example, "folders=ridge; rm -rf", code=1)
    assert "Unknown example" in job(run, "List the examples")["annotations"][0]["message"]


def test_an_input_dispatches_only_the_workflows_that_declare_it(project):
    project.workflow(DISPATCHED)
    project.workflow("on: workflow_dispatch\njobs: {deploy: {runs-on: linux}}", "deploy.yml")
    assert statuses(project.run("--input", "n=1")) == {"build": "success"}


def test_text_that_is_not_unicode_is_refused_or_replaced(project):
    matrix = r"""strategy: {matrix: {v: "${{ fromJSON('[\"\\ud800\"]') }}"}}"""
    project.steps("- run: echo '${{ matrix.v }}' >> $TRACE", job=matrix)
    assert "not UTF-8" in project.roost("run", "--secret", "S", code=2, S="\udcff").output
    project.run()
    assert project.trace == ["?"]
