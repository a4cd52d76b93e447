"""Readers of Roost's output that are slow, gone or on a full disk."""

import json
import os
import signal
import subprocess
import termios
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import psutil
import pytest

from roost.store.lease import HEARTBEAT_SECONDS
from tests.ports import free_port
from tests.project import ROOST, is_running, wait_until

TWO_JOBS = """
    on: push
    jobs:
      a: {runs-on: linux, steps: [run: seq 100000]}
      b: {runs-on: linux, needs: a, steps: [run: echo last; exit 3]}
"""
WAITS = "- {name: Wait, run: 'seq 100000; echo up >> $TRACE; exec sleep 600'}"
GATE = "- {name: Wait, run: 'echo up >> $TRACE; until [ -e $TRACE.go ]; do sleep 0.05; done'}"


def shell(project, script):
    command = ["bash", "-o", "pipefail", "-c", script, "bash", *ROOST]
    return subprocess.run(
        command, cwd=project.root, env=project.env, capture_output=True, text=True, timeout=120
    )


def start(project, *arguments, **streams):
    env = ["--env", f"TRACE={project.trace_file}"] if arguments[0] == "run" else []
    process = subprocess.Popen(
        [*ROOST, *arguments, *env], cwd=project.root, env=project.env, **streams
    )
    project.started.append(process)
    return process


def last_status(project):
    runs = json.loads(project.roost("runs", "--json").stdout)
    return runs[0]["status"] if runs else None


@contextmanager
def full_pipe():
    """Yields a reader, and the writing end of a pipe that has no room for one more byte."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with suppress(BlockingIOError):
        while True:
            os.write(writing, b"\n")
    os.set_blocking(writing, True)
    with open(reading) as reader, open(writing, "w") as writer:
        yield reader, writer


@pytest.mark.parametrize(
    "redirection",
    [">&-", "<&- >&- 2>&-", ">/dev/full", "&>/dev/full", "| true", "--json 2>&1 | head -1"],
)
def test_a_run_without_a_reader_ends_with_its_own_exit_code(project, redirection):
    project.workflow(TWO_JOBS)
    done = shell(project, f'"$@" run {redirection}')
    said = "roost: going on without standard output: No space left on device\n"
    assert (done.returncode, done.stderr) == (1, said if redirection == ">/dev/full" else "")
    assert [job["status"] for job in project.show()["jobs"]] == ["success", "failure"]


def test_the_json_arrives_though_messages_cannot(project):
    project.workflow(TWO_JOBS)
    for command in ("run --json 2>/dev/full", "rerun --json 2>&-"):
        done = shell(project, f'"$@" {command}')
        assert (done.returncode, json.loads(done.stdout)["status"]) == (1, "failure")


def test_a_detached_run_starts_though_nothing_can_be_printed(project):
    project.steps("- run: ':'")
    assert shell(project, '"$@" run --detach &>/dev/full').returncode == 0
    wait_until(lambda: last_status(project) == "success")


@pytest.mark.parametrize("options", [(), ("--json",)], ids=["text", "json"])
def test_a_stalled_reader_holds_nothing_up_and_gets_every_line(project, options):
    project.workflow(
        TWO_JOBS.replace("echo last; exit 3", "'echo last ${{ secrets.UNSET }}; exit 3'")
    )
    with full_pipe() as (reader, writer):
        process = start(project, "run", *options, stdout=writer, stderr=writer)
        writer.close()
        wait_until(lambda: last_status(project) == "failure")
        assert process.poll() is None
        lines = reader.read().strip().splitlines()
    assert process.wait(60) == 1
    assert "UNSET" in lines[0] and lines[1].startswith("Run ")
    assert [line[4:] for line in lines if line[4:].isdigit()] == [*map(str, range(1, 100001))]
    assert lines.index("[b] last") < next(i for i, x in enumerate(lines) if x.startswith("FAILURE"))


def test_output_that_nobody_reads_stays_out_of_memory(project):
    project.steps("- run: yes $(printf %0999d 0) | head -c 200M")
    process = start(project, "run", stdout=subprocess.PIPE)
    wait_until(lambda: last_status(project) == "success")
    coordinator = psutil.Process(process.pid)
    for each in (coordinator, *coordinator.children()):
        assert each.memory_info().rss < 100 * 2**20
    process.stdout.close()
    assert process.wait(60) == 0


def test_ctrl_c_ends_a_run_whose_reader_has_stalled(project):
    project.steps(WAITS)
    project.env["USER"] = "zoe"
    with full_pipe() as (_, writer):
        process = start(project, "run", stdout=writer, stderr=writer, process_group=0)
        wait_until(lambda: project.trace)
        children = psutil.Process(process.pid).children()
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 130
    assert last_status(project) == "cancelled"
    assert not any(is_running(child.pid) for child in children)
    assert ", started by zoe, cancelled by zoe\n" in project.roost("show", USER="ben").stdout


def test_the_display_ends_with_a_killed_coordinator(project):
    project.steps(WAITS)
    process = start(project, "run", stdout=subprocess.PIPE)
    wait_until(lambda: project.trace)
    children = psutil.Process(process.pid).children
    (display,) = wait_until(lambda: [c for c in children() if os.getsid(c.pid) == os.getsid(0)])
    process.kill()
    wait_until(lambda: not is_running(display.pid))
    process.stdout.close()


def test_the_display_holds_no_place_in_the_queue_for_gpus(project):
    project.config(f'[gpus]\ndevices = ["0"]\nleases = "{project.folder}/leases"')
    project.steps(WAITS, "runs-on: [self-hosted, gpu]")
    project.start("run")
    wait_until(lambda: project.trace)
    waiter = start(project, "run", stdout=subprocess.PIPE)
    wait_until(lambda: b"waiting for 1 GPU" in waiter.stdout.readline())
    (display,) = psutil.Process(waiter.pid).children()
    assert [file for file in display.open_files() if "/leases/" in file.path] == []
    waiter.stdout.close()


def test_a_terminal_stopped_with_ctrl_s_holds_nothing_up(project):
    project.workflow(TWO_JOBS)
    project.env["TERM"] = "xterm"
    keyboard, terminal = os.openpty()
    termios.tcflow(terminal, termios.TCOOFF)
    process = start(project, "run", stdout=terminal, stderr=terminal)
    wait_until(lambda: last_status(project) == "failure")
    termios.tcflow(terminal, termios.TCOON)
    os.close(terminal)
    shown = b""
    with suppress(OSError), open(keyboard, "rb", buffering=0) as screen:
        while block := screen.read(65536):
            shown += block
    assert (process.wait(60), shown.count(b"Run 2"), b"FAILURE" in shown) == (1, 1, True)


def test_a_run_woken_in_the_background_ends_and_draws_no_tree(project):
    project.steps(GATE)
    script = f'stty tostop; set -m; "$@" run --env TRACE={project.trace_file}; echo PROMPT; read'
    keyboard, terminal = os.openpty()
    os.set_blocking(keyboard, False)
    bash = subprocess.Popen(
        ["bash", "-c", script, "bash", *ROOST],
        cwd=project.root,
        env=project.env | {"TERM": "xterm"},
        preexec_fn=lambda: os.login_tty(terminal),
    )
    project.started.append(bash)
    shown = bytearray()

    def shows(text):
        with suppress(BlockingIOError):
            shown.extend(os.read(keyboard, 65536))
        return text in shown

    wait_until(lambda: shows(b"Wait"))
    (coordinator,) = psutil.Process(bash.pid).children()
    os.write(keyboard, b"\x1a")  # Ctrl-Z
    wait_until(lambda: shows(b"PROMPT"))
    coordinator.resume()
    os.killpg(coordinator.pid, signal.SIGTTIN)  # as a pager in its pipeline would cause
    Path(f"{project.trace_file}.go").touch()
    wait_until(lambda: shows(b"SUCCESS"), explain=lambda: shown)
    since = shown.partition(b"PROMPT")[2]
    assert b"\x1b[J" not in since and b"Wait" not in since
    for fd in (keyboard, terminal):
        os.close(fd)


def test_a_run_outlives_its_terminal(project):
    project.steps(f"{GATE}\n- run: seq 100000")
    keyboard, terminal = os.openpty()
    project.env["TERM"] = "xterm"
    process = start(project, "run", preexec_fn=lambda: os.login_tty(terminal))
    os.close(terminal)
    wait_until(lambda: project.trace)
    os.close(keyboard)
    Path(f"{project.trace_file}.go").touch()
    assert (process.wait(60), last_status(project)) == (0, "success")


def test_without_a_terminal_sighup_cancels(project):
    project.steps(WAITS)
    process = start(project, "run", stdout=subprocess.DEVNULL, start_new_session=True)
    wait_until(lambda: project.trace)
    process.send_signal(signal.SIGHUP)
    assert (process.wait(60), last_status(project)) == (130, "cancelled")


@pytest.mark.parametrize("interrupts", [False, True])
def test_a_coordinator_that_lost_its_run_follows_it(project, interrupts):
    project.steps(WAITS if interrupts else f"{GATE}\n- run: echo the last step; exit 3")
    process = project.start("run")
    wait_until(lambda: project.trace)
    process.send_signal(signal.SIGSTOP)
    (lease,) = project.roost_home.glob("runs/*/lease-1")
    lease.write_text(json.dumps(json.loads(lease.read_text()) | {"host": "another"}))
    os.utime(lease, (0, 0))
    project.start("attach")
    wait_until(lease.with_name("lease-3").exists)
    time.sleep(HEARTBEAT_SECONDS)
    process.send_signal(signal.SIGCONT)
    if interrupts:
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), last_status(project)) == (130, "cancelled")
    else:
        Path(f"{project.trace_file}.go").touch()
        assert process.wait(60) == 1
        assert process.log.read_text().count("[a] the last step\n") == 1
        assert "FAILURE" in process.log.read_text()


def test_a_server_answers_and_stops_though_nobody_reads_its_output(project):
    port = free_port()

    def answers():
        with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, timeout=5)) as server:
            server.request("GET", "/")
            return server.getresponse().status < 500

    with full_pipe() as (_, stalled), open("/dev/full", "w") as full:
        for output in (stalled, full):
            process = start(project, "serve", "--port", str(port), stdout=output, stderr=output)
            wait_until(answers)
            process.terminate()
            assert process.wait(60) == 0


@pytest.mark.parametrize("command", ["--help", "plan", "show --json", "logs", "completion bash"])
def test_other_commands_end_quietly_or_with_one_line(project, command):
    project.steps("- run: seq 10000")
    project.run()
    project.env.pop("PYTHONUNBUFFERED", None)
    closed_pipe = "exec 3> >(:); wait $!; "
    assert shell(project, f'{closed_pipe} "$@" {command} >&3').stderr == ""
    assert shell(project, f'"$@" {command} >&-').stderr == ""
    done = shell(project, f'"$@" {command} >/dev/full')
    assert (done.returncode, done.stderr) == (2, "roost: No space left on device\n")
    assert shell(project, f'"$@" {command} &>/dev/full').returncode == 2
