"""NFS can show a file's new size before its bytes, as NULs. A crash can leave them for good."""

import os
import subprocess
import sys
from subprocess import PIPE
from types import SimpleNamespace

import pytest

from roost.server.readers.log_file import log_file
from roost.store import logs
from roost.store.events import JobEvent, StepStarted
from roost.store.files import fresh
from roost.store.json_lines import Appender, Follower
from roost.store.logs import LogFollower
from tests.caching import EVERYTHING, LOOKUPS, caching_host
from tests.project import GATE, job, wait_until, write


def zero(path, text):
    """Turns `text` into NULs. Returns a function that undoes that."""
    content = path.read_bytes()
    start, end = content.index(text), content.index(text) + len(text)

    def put(data):
        with open(path, "r+b") as file:
            os.pwrite(file.fileno(), data, start)

    put(bytes(end - start))
    return lambda: put(content[start:end])


@pytest.fixture
def events(tmp_path):
    appender = Appender(tmp_path / "events.jsonl")
    for number, name in enumerate(["one", "two", "three"], 1):
        appender.append(StepStarted(number, name, 1))
    appender.close()
    return tmp_path / "events.jsonl"


def names(entries):
    return [entry.name for entry in entries]


def test_a_line_that_is_not_yet_readable_is_read_again_in_its_place(events):
    follower, fill = Follower(events, JobEvent), zero(events, b"two")
    assert (names(follower.read()), names(follower.read())) == (["one"], [])
    fill()
    assert names(follower.read()) == ["two", "three"] and not follower.is_waiting


@pytest.mark.parametrize("why", ["not waiting", "waited", "long ago"])
def test_a_line_that_stays_zeroed_hides_no_later_one(events, monkeypatch, why):
    zero(events, events.read_bytes().splitlines(keepends=True)[1][5:])
    follower = Follower(events, JobEvent)
    if why == "long ago":
        os.utime(events, (1, 1))
    found = follower.read(wait=why != "not waiting")
    if why == "waited":
        monkeypatch.setattr(logs, "_GAP_SECONDS", 0)
        found += follower.read()
    assert names(found) == ["one", "three"] and not follower.unreadable


def test_a_zeroed_end_is_still_read_once_it_arrives(events):
    follower, fill = Follower(events, JobEvent), zero(events, events.read_bytes()[-20:])
    assert names(follower.read(wait=False)) == ["one", "two"]
    fill()
    assert names(follower.read()) == ["three"]


def test_a_log_is_followed_and_indexed_up_to_a_gap_and_on_from_there(tmp_path):
    log = tmp_path / "1.log"
    log.write_bytes(b"a\nb\nc\nd\n")
    follower, fill = LogFollower(log), zero(log, b"b\nc")
    assert (b"".join(follower.blocks()), log_file(log).outline().lines) == (b"a\n", 1)
    fill()
    assert (b"".join(follower.blocks()), log_file(log).outline().lines) == (b"b\nc\nd\n", 4)


def test_a_gap_that_only_this_hosts_cache_has_is_read_through(tmp_path):
    log = tmp_path / "shared" / "1.log"
    read = (
        "import pathlib, sys; from roost.store.logs import LogFollower\n"
        "sys.stdout.buffer.writelines(LogFollower(pathlib.Path(sys.argv[1])).blocks())"
    )
    with caching_host(log.parent, EVERYTHING) as enter:
        log.write_bytes(b"a\nb\n")
        fill = zero(log, b"b")
        subprocess.check_output([*enter, "cat", log])
        fill()
        assert subprocess.check_output([*enter, "cat", log]) == b"a\n\0\n"
        assert subprocess.check_output([*enter, sys.executable, "-c", read, log]) == b"a\nb\n"


@pytest.mark.parametrize("last_look", ["rest", "not waiting"])
def test_the_file_server_is_rarely_asked_for_a_log_that_stays_missing(
    tmp_path, monkeypatch, last_look
):
    asked, clock = [], [0]
    monkeypatch.setattr(logs, "fresh", lambda path: asked.append(clock[0]) or path)
    monkeypatch.setattr(logs, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    follower = LogFollower(tmp_path / "1.log")
    for clock[0] in (0, 0.25, 0.5, 60, 60.25, 61.75, 62):
        list(follower.blocks())
    list(follower.rest() if last_look == "rest" else follower.blocks(wait=False))
    assert asked == [0, 0.25, 0.5, 60, 62, 62]


def test_a_read_only_cached_home_of_another_user_shows_what_is_new(tmp_path):
    look = (
        "import os, pathlib, sys; from roost.store.files import fresh\n"
        "os.chdir(sys.argv[1]); os.setuid(65534); path = pathlib.Path('run/1.log')\n"
        "print(path.exists(), flush=True); input(); print(path.exists(), fresh(path).exists())"
    )
    home = tmp_path / "home"
    home.mkdir(mode=0o755)
    with caching_host(home, f"{LOOKUPS},ro") as enter:
        command = [*enter, sys.executable, "-c", look, home]
        with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as reader:
            assert reader.stdout.readline() == "False\n"
            write(home / "run/1.log", "")
            assert reader.communicate("\n")[0] == "False True\n"


def test_making_a_path_fresh_creates_nothing(tmp_path):
    assert not fresh(tmp_path / "a").exists() and not fresh(tmp_path / "b/c/d").exists()
    assert not os.listdir(tmp_path)


def test_a_steps_own_nuls_hold_nothing_back(project):
    project.steps(f"- run: printf 'a\\0b\\nlater\\n'; echo >> \"$TRACE\"; {GATE}")
    project.start("run")
    wait_until(lambda: project.trace)
    (log,) = wait_until(lambda: list(project.roost_home.glob("runs/*/jobs/*/1/1.log")))
    wait_until(lambda: b"later" in log.read_bytes())
    assert b"".join(LogFollower(log).blocks()).endswith(b"a\0b\nlater\n")


@pytest.mark.parametrize("command", [["logs", "-f"], ["attach"]], ids=["logs", "attach"])
def test_a_followed_run_waits_for_late_lines_of_each_file(project, command):
    project.steps("[run: echo one, run: echo $((1 + 1))x, run: echo three]")
    project.run()
    (run,) = project.roost_home.glob("runs/*")
    (attempt,) = run.glob("jobs/*/1")
    fill_journal = zero(run / "journal.jsonl", b"JobConcluded")
    fill_events = zero(attempt / "events.jsonl", b"Run echo three")
    fill_log = zero(attempt / "2.log", b"2x\n")
    process = project.start(*command)
    wait_until(lambda: "[a] one\n" in process.log.read_text())
    fill_log()
    wait_until(lambda: "[a] 2x\n" in process.log.read_text())
    fill_journal()
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(1)  # The journal has the job's end now, but its events are still late.
    fill_events()
    assert process.wait(60) == 0
    output = process.log.read_text()
    assert "[a] three\n" in output and "success" in output and "\0" not in output


@pytest.mark.slow  # `roost attach` waits for the gap to fill.
def test_a_run_that_a_crash_left_zeroed_is_shown_and_taken_over(project):
    project.workflow(f"""
        on: push
        jobs:
          a: {{runs-on: linux, steps: [run: echo a >> "$TRACE"]}}
          b: {{runs-on: linux, needs: a, steps: [run: 'echo b >> "$TRACE"; {GATE}']}}
          c: {{runs-on: linux, needs: b, steps: [run: echo c >> "$TRACE"]}}
    """)
    process = project.start("run")
    wait_until(lambda: "b" in project.trace)
    process.kill()
    process.wait()
    (journal,) = project.roost_home.glob("runs/*/journal.jsonl")
    zero(journal, b"JobLaunched")
    with journal.open("ab") as file:
        file.write(bytes(100))
    run = project.show()
    assert (run["status"], job(run)["status"]) == ("interrupted", "success")
    project.release()
    project.roost("attach")
    assert project.trace == ["a", "b", "c"]


@pytest.mark.parametrize("seen", ["nothing", "a gap"])
def test_a_keeper_leaves_the_secrets_if_it_cannot_see_the_whole_journal(project, seen):
    project.workflow(f"""
        on: push
        jobs:
          a: {{runs-on: linux, steps: [run: 'echo $PPID >> "$TRACE"; {GATE}']}}
          b: {{runs-on: linux, needs: a, steps: [run: ':']}}
    """)
    process = project.start("run")
    wait_until(lambda: project.trace)
    process.kill()
    process.wait()
    (journal,) = project.roost_home.glob("runs/*/journal.jsonl")
    if seen == "nothing":
        journal.write_bytes(b"")
    else:
        zero(journal, b'"ci/b"')
    project.release()
    wait_until(lambda: not list(project.roost_home.glob("work/*/*/1")))  # the keeper's last deed
    assert list(project.roost_home.glob("secrets/*/run"))
