import hashlib
import json
import signal
import time

import pytest

from tests.project import is_running, job, wait_until


def step_statuses(run):
    return [step["status"] for step in job(run)["steps"]]


def test_shells_defaults_and_working_directories(project):
    project.steps(
        """
        - run: mkdir -p sub
          working-directory: .
        - run: echo "${0##*.} $(basename "$PWD") ${BASH_VERSION:+bash}" >> "$TRACE"
        - shell: python
          run: |
            import os
            if True:
            \topen(os.environ["TRACE"], "a").write("python\\n")
        - shell: perl {0}
          run: open(F, ">>", $ENV{TRACE}); print F "perl\\n";
        """.replace("\t", "  \t"),
        job="defaults: {run: {shell: bash, working-directory: sub}}",
    )
    project.run()
    assert project.trace == ["sh sub bash", "python", "perl"]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("{run: x, shell: 'no-such-shell {0}'}", '"no-such-shell" is not installed'),
        ("{run: x, shell: fish}", '"fish" is not a shell that GitHub knows'),
        ("{run: x, working-directory: nowhere}", "nowhere does not exist"),
        ("uses: ./missing", "actions/checkout runs before"),
        ("uses: no/such@v1", "cannot fetch no/such@v1"),
        ("run: echo ${{ fromJSON('{') }}", "ci.yml:6:23"),
        ('run: echo junk >> "$GITHUB_OUTPUT"', 'malformed line "junk"'),
        ("run: echo '::set-env name=A::b'", "ACTIONS_ALLOW_UNSECURE_COMMANDS"),
    ],
)
def test_a_step_that_cannot_work_names_the_cause(project, step, message):
    project.steps(f"- {step}")
    assert message in project.roost("run", code=1).output


def test_variables_follow_githubs_rules(project):
    project.steps("""
        - run: printf 'NODE_OPTIONS=x\\nGITHUB_JOB=mine\\nKEPT=yes\\n' >> "$GITHUB_ENV"; exit 1
          continue-on-error: true
        - env: {lower: a, ACTIONS_ALLOW_UNSECURE_COMMANDS: true}
          run: |
            echo "[$NODE_OPTIONS] $GITHUB_JOB $KEPT ${{ env.lower }}[${{ env.LOWER }}]" >> "$TRACE"
            echo '::set-env name=OLD::style'
        - run: echo "$OLD $CI $RUNNER_OS $GITHUB_ACTION ${{ github.workspace == env.W }}" >> "$TRACE"
          env:
            W: ${{ runner.workspace }}/my-repo
    """)
    project.run()
    assert project.trace == ["[] a yes a[]", "style true Linux __run_3 true"]


def test_commands_are_read_from_stderr_after_indentation_and_in_the_old_form(project):
    project.steps(
        """
        - id: s
          run: |
            echo '  ::set-output name=a::1' >&2
            printf 'progress\\r::set-output name=b::2\\n'
            echo 'text ##[set-output name=c;]3'
            echo '::warning file=x.py,line=3,title=T%3A::two%0Alines'
            echo '# Heading' >> "$GITHUB_STEP_SUMMARY"
        """,
        job="outputs: {all: \"${{ join(steps.s.outputs.*, '') }}\"}",
    )
    found = job(project.run())
    assert sorted(found["outputs"]["all"]) == ["1", "2", "3"]
    (note,) = found["annotations"]
    assert (note["file"], note["line"], note["title"]) == ("x.py", 3, "T:")
    assert note["message"] == "two\nlines"
    assert "# Heading" in project.roost("show").output


def test_problem_matchers_follow_patterns_over_lines(project):
    patterns = [
        {"regexp": r"^(\S+):$", "file": 1},
        {"regexp": r"^  (\d+) (\w+) (.*)$", "line": 1, "severity": 2, "message": 3, "loop": True},
    ]
    project.write("m.json", json.dumps({"problemMatcher": [{"owner": "x", "pattern": patterns}]}))
    project.steps("""
        - uses: actions/checkout@v4
        - run: echo ::add-matcher::m.json
        - run: printf 'a.py:\\n  1 error one\\n  2 warning two\\nend\\n  3 error stray\\n'
        - run: echo '::remove-matcher owner=x::'; printf 'b.py:\\n  1 error no\\n'
    """)
    notes = job(project.run())["annotations"]
    found = [(n["level"], n["file"], n["line"], n["message"]) for n in notes]
    assert found == [("error", "a.py", 1, "one"), ("warning", "a.py", 2, "two")]


def test_hash_files_hashes_the_digests_of_files_in_the_workspace(project):
    project.steps("""
        - run: mkdir -p d/e; printf 1 > d/a.txt; printf 2 > d/e/.b.txt; printf 3 > d/no.txt
        - run: |
            echo "${{ hashFiles('**/*.txt', '!d/no.txt') }}" >> "$TRACE"
            echo "[${{ hashFiles('/etc/passwd') }}${{ hashFiles('none') }}]" >> "$TRACE"
    """)
    project.run()
    digests = b"".join(hashlib.sha256(content).digest() for content in (b"1", b"2"))
    assert project.trace == [hashlib.sha256(digests).hexdigest(), "[]"]


def test_secrets_are_stored_nowhere_even_when_the_workspace_is_kept(project):
    secret = "s3cr3t-value-123"
    project.steps(
        """
        - id: s
          name: Use ${{ secrets.TOKEN }}
          env: {T: "${{ secrets.TOKEN }}", URL: "https://${{ secrets.TOKEN }}@host"}
          run: |
            echo "leak=x${{ secrets.TOKEN }}" >> "$GITHUB_OUTPUT"
            echo "$T" | tee -a "$GITHUB_STEP_SUMMARY"; echo "::error::$T"
            grep -l "$(printenv T | cut -c1-9)[u]e" /proc/[0-9]*/cmdline >> "$TRACE" 2>/dev/null
            exit 1
        """,
        job="outputs: {leak: '${{ steps.s.outputs.leak }}', fine: ok}",
    )
    done = project.roost("run", "--json", "--secret", f"TOKEN={secret}", code=1)
    assert job(json.loads(done.stdout))["outputs"] == {"fine": "ok"}
    assert secret not in done.output
    assert project.stored_files_with(secret) == []
    assert project.trace == []


def test_background_steps_run_together_and_count_once_waited_for(project):
    project.steps("""
        - id: slow
          background: true
          run: |
            until [ -e go ]; do sleep 0.05; done
            echo v=1 >> "$GITHUB_OUTPUT"; echo E=2 >> "$GITHUB_ENV"
        - run: |
            touch go
            until grep -q 'StepEnded.*"number":1,' "$ROOST_HOME"/runs/2*/jobs/*/1/events.jsonl
            do sleep 0.05; done
        - run: echo "before [${{ steps.slow.outputs.v }}$E]" >> "$TRACE"
        - wait: slow
        - run: echo "after [${{ steps.slow.outputs.v }}$E]" >> "$TRACE"
        - {id: server, background: true, run: exec sleep 600}
        - parallel:
            - run: touch left; until [ -e right ]; do sleep 0.05; done
            - run: touch right; until [ -e left ]; do sleep 0.05; done
        - cancel: server
        - run: echo "${{ steps.server.outcome }}" >> "$TRACE"
    """)
    project.run()
    assert project.trace == ["before []", "after [12]", "cancelled"]


@pytest.mark.parametrize(("wait", "trace"), [("- wait-all:", []), ("", ["went on"])])
def test_a_background_failure_fails_the_job_whether_waited_for_or_not(project, wait, trace):
    project.steps(f"""
        - {{run: exit 3, background: true}}
        {wait}
        - run: echo went on >> "$TRACE"
    """)
    assert job(project.run(code=1))["status"] == "failure"
    assert project.trace == trace


def test_cancelling_sends_int_then_term_then_kill_and_then_cleans_up(project):
    project.steps("""
        - run: |
            trap 'echo INT >> "$TRACE"' INT; trap 'echo TERM >> "$TRACE"' TERM
            echo $$ >> "$TRACE"; while :; do sleep 0.1; done
        - run: echo never >> "$TRACE"
        - if: cancelled()
          run: echo "${{ job.status }}" >> "$TRACE"
    """)
    process = project.start("run")
    (pid,) = wait_until(lambda: project.trace)
    process.send_signal(signal.SIGINT)
    assert process.wait(90) == 130
    assert project.trace == [pid, "INT", "TERM", "cancelled"]
    assert step_statuses(project.show()) == ["cancelled", "skipped", "success"]
    assert not is_running(pid)


def test_an_always_step_survives_a_cancel_but_not_a_forced_one(project):
    project.steps("""
        - if: always()
          run: echo started >> "$TRACE"; until [ -e "$TRACE.go" ]; do sleep 0.05; done
        - if: always()
          run: echo second >> "$TRACE"; sleep 600
        - if: always()
          run: echo third >> "$TRACE"
    """)
    process = project.start("run")
    wait_until(lambda: project.trace)
    project.roost("cancel", "--no-wait")
    [journal] = project.roost_home.glob("runs/*/journal.jsonl")
    wait_until(lambda: "CancelAsked" in journal.read_text())
    project.release()
    wait_until(lambda: "second" in project.trace)
    project.roost("cancel", "--force")
    assert process.wait(60) == 1
    assert step_statuses(project.show()) == ["success", "cancelled", "skipped"]


@pytest.mark.parametrize(
    "step",
    [
        "run: echo ${{ hashFiles('f') }}",
        "{uses: actions/cache@v4, with: {path: f, key: \"${{ hashFiles('f') }}\"}}",
    ],
)
def test_a_cancel_ends_the_hashing_of_files_for_a_step(project, step):
    project.steps(f"""
        - run: truncate -s 1T f; touch small; echo started >> "$TRACE"
        - {step}
        - if: always()
          run: rm f; echo "${{{{ hashFiles('small') != '' }}}}" >> "$TRACE"
    """)
    process = project.start("run")
    wait_until(lambda: project.trace)
    time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    assert project.trace == ["started", "true"]


def test_a_cancel_asks_a_running_steps_condition_only_once(project):
    project.steps("""
        - run: touch flag
        - background: true
          run: trap 'touch cancelled; exit' INT; touch ready; while :; do sleep 0.05; done
        - if: always() && hashFiles('flag')
          run: |
            await() { until [ -e "$1" ]; do sleep 0.05; done; }
            await ready; echo started >> "$TRACE"; await cancelled
            sleep 1; rm flag; sleep 1
    """)
    process = project.start("run")
    wait_until(lambda: project.trace)
    process.send_signal(signal.SIGINT)
    assert process.wait(90) == 130
    assert step_statuses(project.show()) == ["success", "cancelled", "success"]


def test_binary_output_an_endless_line_and_a_chatty_daemon_do_no_harm(project):
    project.steps("""
        - run: printf '\\377\\000\\376\\n'; head -c 3000000 /dev/zero | tr '\\0' x
        - run: (while :; do echo tick; touch ticked; sleep 0.1; done) & echo $! > pid
        - run: |
            for twice in 1 2; do
              rm -f ticked; until [ -e ticked ]; do kill -0 "$(cat pid)"; sleep 0.05; done
            done
            cat pid >> "$TRACE"
    """)
    assert f"[a] {'x' * 3_000_000}\n" in project.roost("run").output
    assert not is_running(project.trace[0])


def test_the_github_context_names_the_steps_files_and_output_names_ignore_case(project):
    project.steps("""
        - id: s
          run: |
            echo A=1 >> "${{ github.env }}"
            printf 'n=1\\nN=2\\nn=3\\nm=1\\nM=2\\n' >> "${{ github.output }}"
            test "${{ github.step_summary }}" = "$GITHUB_STEP_SUMMARY"
        - run: set -u; echo "$A ${{ steps.s.outputs.N }} ${{ steps.s.outputs.m }} [$GITHUB_ACTION_REF]" >> "$TRACE"
    """)
    project.run()
    assert project.trace == ["1 3 2 []"]


def test_a_useless_timeout_is_reported_and_the_step_runs(project):
    values = ("github.job", "fromJSON('0')", "NaN", "-Infinity", "Infinity")
    step = "- timeout-minutes: ${{ VALUE }}\n  run: echo ran >> $TRACE\n"
    project.steps("".join(step.replace("VALUE", value) for value in values))
    notes = job(project.run())["annotations"]
    assert ["no time limit" in note["message"] for note in notes] == [True] * 4
    assert project.trace == ["ran"] * 5


def test_commands_that_github_forgives_do_not_fail_the_step(project):
    odd = {"owner": "odd", "pattern": [{"regexp": r"^(\p{L}+)$", "message": 1}]}
    project.write("m.json", json.dumps({"problemMatcher": [odd]}))
    project.steps("""
        - uses: actions/checkout@v4
        - env: {ACTIONS_ALLOW_UNSECURE_STOPCOMMAND_TOKENS: true}
          run: |
            printf '::%s\\n' add-matcher:: remove-matcher:: add-mask:: add-matcher::m.json
            printf '::%s\\n' stop-commands::pause-logging error::quiet pause-logging::
            printf '::%s\\n' echo::on 'set-output name=a::shown' echo::off 'set-output name=a::not'
    """)
    assert [note["level"] for note in job(project.run())["annotations"]] == ["warning"] * 4
    log = project.roost("logs", "last", "a").output
    assert "name=a::shown" in log and "name=a::not" not in log


def test_a_matcher_follows_from_path_and_captures_no_part_of_a_secret(project):
    pattern = {"Regexp": r"^(\S+) (\S+): (\S+)", "fromPath": 1, "file": 2, "message": 3}
    matcher = {"owner": "x", "severity": None, "pattern": [pattern]}
    project.write("m.json", json.dumps({"problemMatcher": [matcher]}))
    project.steps("""
        - uses: actions/checkout@v4
        - env: {KEY: '${{ secrets.KEY }}'}
          run: |
            echo ::add-matcher::m.json; echo "app/one/project ../a.py: $KEY"
    """)
    notes = job(project.run("--secret", "KEY=first-half second-half"))["annotations"]
    assert [(n["level"], n["file"], n["message"]) for n in notes] == [("error", "app/a.py", "***")]
    assert project.stored_files_with("first-half") == []


def test_hash_files_refuses_an_unknown_option(project):
    project.steps("""- run: echo ${{ hashFiles('--follow', '*') }}""")
    assert 'no option "--follow"' in project.roost("run", code=1).output


def test_a_requeued_job_keeps_its_checkpoint_folder_while_the_last_attempt_is_removed(project):
    project.steps("""
        - run: |
            if [ "$ROOST_JOB_ATTEMPT" = 1 ]; then
              cut -d' ' -f4 /proc/$PPID/stat > "$TRACE"  # the keeper, which removes the attempt
              seq 5000 | xargs touch; echo "::roost-requeue limit=1::again"; exit
            fi
            while kill -0 "$(cat "$TRACE")"; do sleep 0.05; done
            test ! -e "$ROOST_CHECKPOINT_DIR/../1"
            touch "$ROOST_CHECKPOINT_DIR/saved"
    """)
    assert job(project.run())["attempts"] == 2
