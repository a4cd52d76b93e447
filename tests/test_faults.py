"""Hostile surroundings and oversized input end in a clear message."""

import resource
import subprocess

import pytest

from tests.project import ROOST, is_running, wait_until
from tests.real_parts import missing

JOB = "on: push\njobs:\n  a:\n    runs-on: linux\n"
ALIASES = "".join(f"        k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(12))
DOUBLING = "format('{0}{0}{0}{0}{0}{0}{0}{0}', " * 20 + "'x'" + ")" * 20


@pytest.mark.parametrize(
    ("text", "code", "message"),
    [
        (JOB + "#" * 2_000_000, 2, "more than 1048576 characters"),
        (JOB + "    env: " + "[" * 100_000, 2, "nest"),
        (JOB + "    strategy:\n      matrix:\n        k0: &k0 [x]\n" + ALIASES, 2, "too large"),
        (JOB + "    if: " + "(" * 5000 + "1" + ")" * 5000, 2, "nests more than 50 deep"),
        (JOB + f"    if: {DOUBLING}", 1, "builds more text than GitHub allows"),
    ],
    ids=["size", "nesting", "aliases", "expression", "memory"],
)
def test_input_past_a_limit_is_refused_within_a_gigabyte(project, text, code, message):
    project.workflow(text)
    done = project.roost("run", code=None, limit=(resource.RLIMIT_AS, 2**30))
    assert (done.returncode, message in done.stdout + done.stderr) == (code, True)


def on_small_disk(project, options, script):
    """Runs the script with ROOST_HOME on a file system that only it can see."""
    project.roost_home.mkdir()
    private = ["unshare", "--mount", "--map-root-user", "sh", "-c"]
    mount = f'mount -t tmpfs -o {options} tmpfs "$ROOST_HOME"'
    if subprocess.run([*private, mount], env=project.env, capture_output=True).returncode:
        missing("this user cannot make a mount namespace")
    command = [*private, f"{mount}; {script}", "sh", *ROOST]
    done = subprocess.run(
        command, cwd=project.root, env=project.env, capture_output=True, text=True
    )
    assert "Traceback" not in done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    ("options", "filler"),
    [
        ("size=2m", "yes"),
        ("size=2m", "yes > big"),
        ("size=2m", 'yes > "$ELSEWHERE/big"'),
        ("nr_inodes=300", "seq 1000 | xargs touch"),
    ],
    ids=["log", "workspace", "another's file", "inodes"],
)
def test_a_full_disk_fails_the_run_by_name_and_leaves_it_readable(project, options, filler):
    project.steps(f"- run: {filler}\n- run: echo never", "env: {ELSEWHERE: '${{ vars.HOME }}'}")
    script = '"$@" run --var "HOME=$ROOST_HOME" > /dev/null; echo "exit $?"; "$@" show'
    output = on_small_disk(project, options, script)
    assert "exit 1" in output and "FAILURE" in output
    assert "No space left on device" in output and "was killed" not in output


def test_a_disk_that_was_full_while_the_coordinator_was_dead_is_named(project):
    project.config(f'[storage]\nscratch = "{project.folder}/scratch"')
    project.steps("- run: echo >> $TRACE; until [ -e $TRACE.full ]; do sleep 0.05; done; seq 5000")
    script = f"""
        TRACE={project.trace_file}
        "$@" run --env TRACE=$TRACE & coordinator=$!
        until [ -s $TRACE ]; do sleep 0.05; done
        kill -KILL $coordinator; yes > "$ROOST_HOME/big"; touch $TRACE.full
        while [ -e {project.folder}/scratch/*/ci+a/1 ]; do sleep 0.05; done; sleep 3
        rm "$ROOST_HOME/big"; "$@" attach > /dev/null; "$@" show
    """
    output = on_small_disk(project, "size=3m", script)
    assert "ci+a/1: No space left on device" in output and "was killed" not in output


def test_a_disk_too_full_for_the_journal_interrupts_the_run_until_it_is_attached(project):
    project.steps(
        '- run: head -c 4M /dev/zero > "${{ vars.FILE }}"',
        f"strategy: {{fail-fast: false, matrix: {{n: {list(range(40))}}}}}",
    )
    script = """
        "$@" run --parallel 1 --var "FILE=$ROOST_HOME/big"
        ln -sf /dev/null "$ROOST_HOME/big"; "$@" attach
    """
    output = on_small_disk(project, "size=3m", script)
    assert "is interrupted: " in output and "No space left on device; its jobs go on" in output
    assert "FAILURE" in output and "was killed" not in output


def test_a_read_only_home_is_explained(project):
    project.steps("- run: ':'")
    output = on_small_disk(project, "ro", '"$@" run; echo "exit $?"')
    assert "set ROOST_HOME" in output and "exit 2" in output


def test_twenty_runs_at_once_in_one_repository_keep_apart(project):
    project.publish("acme/greet", {"action.yml": "runs: {using: composite, steps: []}"})
    project.commit()
    project.write("uncommitted", "fresh")
    project.steps("""
        - uses: actions/checkout@v4
        - uses: acme/greet@v1
        - {uses: actions/cache@v4, with: {path: uncommitted, key: shared}}
        - run: echo "$GITHUB_RUN_NUMBER $(cat uncommitted)" | tee own >> "$TRACE"
        - {uses: actions/upload-artifact@v4, with: {path: own}}
    """)
    for process in [project.start("run") for _ in range(20)]:
        assert process.wait(280) == 0, process.log.read_text()
    expected = sorted(f"{number} fresh" for number in range(1, 21))
    uploaded = project.roost_home.glob("runs/*/artifacts/*/*/files/own")
    assert (
        sorted(project.trace) == sorted(path.read_text().strip() for path in uploaded) == expected
    )


def test_a_runners_setup_that_hangs_can_be_cancelled(project):
    project.config(f"""
        [[runner]]
        name = "slow"
        setup = "echo $$ >> {project.trace_file}; sleep 600"
    """)
    project.steps("- run: ':'")
    process = project.start("run")
    (pid,) = wait_until(lambda: project.trace)
    project.roost("cancel")
    assert process.wait(90) == 1 and project.show()["status"] == "cancelled"
    assert not is_running(pid)
