"""How secret files are read, and how long a run's secrets stay on disk."""

import os
import signal
import subprocess

import pytest

from roost.errors import RoostError
from roost.store.secrets import read_secret_file
from tests.project import is_running, statuses, wait_until, write

SECRET = "hunter2-secret"
GATE = 'echo $PPID >> "$TRACE"; until [ -e "$TRACE.go" ]; do sleep 0.05; done'


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("TOKEN=abc123 # prod key", "abc123"),
        ("TOKEN=abc#123", "abc#123"),
        ("TOKEN='abc # 123' # prod key", "abc # 123"),
        ("TOKEN= # not set yet", ""),
        ("\ufeff# keys\r\n\r\n  export token = abc \r\n", "abc"),
        ('TOKEN="one\\ntwo\r\nthree \\"quoted\\""', 'one\ntwo\nthree "quoted"'),
        ("TOKEN=${HOME}$HOME`id`", "${HOME}$HOME`id`"),
        ("TOKEN=old\nTOKEN=a=b==", "a=b=="),
    ],
)
def test_a_secret_file_is_read_as_dotenv_without_interpolation(tmp_path, text, value):
    (tmp_path / "secrets").write_bytes(text.encode())
    assert read_secret_file(tmp_path / "secrets") == {"TOKEN": value}


@pytest.mark.parametrize("line", ["hunter2", "B='hunter2", "B: hunter2", "B='hunter'2", "=hunter2"])
def test_a_bad_line_is_named_by_number_and_never_shown(tmp_path, line):
    file = write(tmp_path / "secrets", f"A=1\n\n# comment\n\n{line}\nC=3\n")
    with pytest.raises(RoostError) as raised:
        read_secret_file(file)
    assert str(raised.value) == f"{file}:5: expected NAME=value, with any quote closed"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "suspended"])
def test_secrets_go_with_the_last_job_when_the_coordinator_is_absent(project, backend, number):
    project.steps(f"- run: {GATE}", "strategy: {matrix: {n: [1, 2]}}")
    process = project.start("run", "--backend", backend, "--secret", "S", S=SECRET)
    wait_until(lambda: len(project.trace) == 2)
    process.send_signal(number)
    project.roost("prune")
    assert project.stored_files_with(SECRET)
    project.release()
    wait_until(lambda: not project.stored_files_with(SECRET))
    process.send_signal(signal.SIGCONT)
    project.roost("attach")  # Nothing is left to start, so it does not ask for the secret.
    assert project.stored_files_with(SECRET) == []


TWO_JOBS = """
    on: push
    jobs:
      a: {runs-on: linux, steps: [run: '%s']}
      b: {runs-on: linux, needs: a, if: always(), steps: [run: 'echo "${{ secrets.S }}" >> $TRACE']}
"""


@pytest.fixture
def idle(project):
    """An interrupted run with a job still to start, whose secrets a prune has removed."""
    project.workflow(TWO_JOBS % GATE)
    process = project.start("run", "--secret", "S", S=SECRET)
    (worker,) = wait_until(lambda: project.trace)
    process.kill()
    process.wait()
    project.release()
    wait_until(lambda: not is_running(worker))
    wait_until(lambda: project.roost("prune") and not project.stored_files_with(SECRET))
    return project


def test_attach_obtains_an_idle_runs_secrets_again(idle):
    assert "S is not set" in idle.roost("attach", code=2).output
    idle.roost("attach", "--secret", "S=given-again")
    assert idle.trace[1:] == ["given-again"]
    assert idle.stored_files_with("given-again") == []


def test_cancel_starts_no_job_without_the_secrets(idle):
    idle.roost("cancel")
    assert statuses(idle.show()) == {"a": "success", "b": "cancelled"}
    assert idle.trace[1:] == []


def test_a_job_pending_in_slurm_keeps_its_run_and_its_secrets(slurm, project):
    project.config('[[runner]]\nname = "held"\nbackend = "slurm"\nsbatch = ["--hold"]')
    project.steps('- run: echo "${{ secrets.S }}" >> "$TRACE"')
    process = project.start("run", "--secret", "S", S=SECRET)
    queue = ["squeue", "--noheader", "--format=%i"]
    held = min(wait_until(lambda: subprocess.check_output(queue, text=True).split()), key=int)
    process.kill()
    process.wait()
    for folder, _, names in os.walk(project.roost_home):
        for name in (".", *names):
            os.utime(os.path.join(folder, name), (0, 0), follow_symlinks=False)
    project.roost("prune", "--keep", "0")
    subprocess.run(["scontrol", "release", held], check=True)
    assert wait_until(lambda: project.trace) == [SECRET]
    wait_until(lambda: not project.stored_files_with(SECRET))
